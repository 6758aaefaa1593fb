//! Texture and surface objects.

use device::{Addressing, ChannelKind, Error, Resource, Result, Sampling, Status, Texel};
use parking_lot::Mutex;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::arrays::{self, Channels, Format};
use super::unknown;
use crate::abi::{In, Out};
use crate::call::{Api, Call};
use crate::entry_points::Registry;
use crate::handles::Handle;

const ARRAY: u32 = 0;
const MIPMAP: u32 = 1;
const LINEAR: u32 = 2;
const PITCHED: u32 = 3;
const ADDRESSING: [Addressing; 4] = [Addressing::Wrap, Addressing::Clamp, Addressing::Mirror, Addressing::Border];

/// What objects were made from, by context id and handle.
static DESCRIPTIONS: Mutex<FxHashMap<(u64, u64), Description>> = Mutex::new(FxHashMap::with_hasher(FxBuildHasher));

#[derive(Clone, Copy)]
struct Description {
    /// Arrays have their own type of element.
    resource: ResourceDescription<Option<Texel>>,
    /// A surface has none.
    sampling: Option<RuntimeSampling>,
}

/// `cudaResourceDesc` with `Channels`, and the start of `CUDA_RESOURCE_DESC` with `Format`.
#[derive(Clone, Copy)]
#[repr(C)]
struct ResourceDescription<T> {
    kind: u32,
    handle_or_address: u64,
    texel: T,
    /// In bytes for linear memory, and in elements for pitched.
    width: u64,
    height: u64,
    pitch: u64,
}

/// `cudaTextureDesc`.
#[derive(Clone, Copy)]
#[repr(C)]
struct RuntimeSampling {
    addressing: [u32; 3],
    linear: u32,
    normalized_values: u32,
    srgb: u32,
    border: [u32; 4],
    normalized_coordinates: u32,
    levels: Levels,
    exact_trilinear: u32,
    seamless_cubemap: u32,
}

/// `CUDA_TEXTURE_DESC`.
#[derive(Clone, Copy)]
#[repr(C)]
struct DriverSampling {
    addressing: [u32; 3],
    linear: u32,
    flags: u32,
    levels: Levels,
    border: [u32; 4],
    reserved: [u32; 12],
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Levels {
    most_anisotropy: u32,
    linear: u32,
    bias: f32,
    range: [f32; 2],
}

pub fn register(registry: &mut Registry) {
    registry.add("cudaCreateTextureObject cuTexObjectCreate", create_texture);
    registry.add("cudaCreateSurfaceObject cuSurfObjectCreate", create_surface);
    registry.add("cudaDestroyTextureObject cudaDestroySurfaceObject cuTexObjectDestroy cuSurfObjectDestroy", destroy);
    registry.add("cudaGetTextureObjectResourceDesc cuTexObjectGetResourceDesc", describe_resource);
    registry.add("cudaGetSurfaceObjectResourceDesc cuSurfObjectGetResourceDesc", describe_resource);
    registry.add("cudaGetTextureObjectTextureDesc cuTexObjectGetTextureDesc", describe_sampling);
}

impl<T> ResourceDescription<T> {
    fn with<U>(self, texel: U) -> ResourceDescription<U> {
        let ResourceDescription { kind, handle_or_address, width, height, pitch, .. } = self;
        ResourceDescription { kind, handle_or_address, texel, width, height, pitch }
    }
}

impl ResourceDescription<Option<Texel>> {
    fn read(call: Call, given: In<u8>) -> Result<Self> {
        fn read_as<T: Copy>(
            given: In<u8>,
            texel: fn(T) -> Result<Texel>,
        ) -> Result<ResourceDescription<Option<Texel>>> {
            let given: ResourceDescription<T> = given.cast().get()?;
            Ok(given.with(matches!(given.kind, LINEAR | PITCHED).then(|| texel(given.texel)).transpose()?))
        }
        match call.api {
            Api::Runtime => read_as(given, Channels::texel),
            Api::Driver => read_as(given, Format::texel),
        }
    }

    fn resolve(self) -> Result<Resource> {
        let ResourceDescription { handle_or_address: address, width, height, pitch, .. } = self;
        Ok(match (self.kind, self.texel) {
            (ARRAY, _) => Resource::Arrays(vec![arrays::array(address)?]),
            (MIPMAP, _) => Resource::Arrays(arrays::levels(address)?),
            (LINEAR, Some(texel)) => Resource::Linear { address, texel, bytes: width },
            (PITCHED, Some(texel)) => Resource::Pitched { address, texel, width, height, pitch },
            _ => return unknown("there is no such kind of resource"),
        })
    }
}

/// The driver normalises what can be, unless it is told not to.
fn in_runtime_terms(given: DriverSampling, resource: &Resource) -> RuntimeSampling {
    let DriverSampling { addressing, linear, flags, levels, border, .. } = given;
    RuntimeSampling {
        addressing,
        linear,
        normalized_values: u32::from(flags & 1 == 0 && resource.texel().is_some_and(|texel| texel.bits() < 32)),
        srgb: flags & 0x10,
        border,
        normalized_coordinates: flags & 2,
        levels,
        exact_trilinear: flags & 0x20,
        seamless_cubemap: flags & 0x40,
    }
}

fn in_driver_terms(given: RuntimeSampling, resource: &Resource) -> DriverSampling {
    let RuntimeSampling { addressing, linear, levels, border, .. } = given;
    let is_integer = resource.texel().is_some_and(|texel| texel.kind() != ChannelKind::Float);
    let switches = [
        (u32::from(is_integer && given.normalized_values == 0), 1),
        (given.normalized_coordinates, 2),
        (given.srgb, 0x10),
        (given.exact_trilinear, 0x20),
    ];
    let flags = switches.into_iter().filter(|&(set, _)| set != 0).map(|(_, flag)| flag).sum();
    DriverSampling { addressing, linear, flags, levels, border, reserved: [0; _] }
}

fn sampling(given: RuntimeSampling) -> Result<Sampling> {
    let known = given.addressing.iter().all(|&mode| mode < 4) && (given.linear | given.normalized_values) <= 1;
    Status::InvalidValue.unless(known, "there is no such address, filter or read mode")?;
    if given.seamless_cubemap != 0 {
        return Err(Error::unsupported("seamless filtering of a cubemap"));
    }
    Ok(Sampling {
        addressing: given.addressing.map(|mode| ADDRESSING[mode as usize]),
        linear: given.linear == 1,
        normalized_coordinates: given.normalized_coordinates != 0,
        normalized_values: given.normalized_values == 1,
        srgb: given.srgb != 0,
        border: given.border,
        linear_between_levels: given.levels.linear == 1,
        level_bias: given.levels.bias,
        level_range: given.levels.range,
    })
}

fn create(call: Call, out: Out<u64>, description: Description) -> Result<()> {
    let (context, sampling) = (call.context()?, description.sampling.map(sampling).transpose()?);
    out.create(|| {
        let handle = context.create_texture(description.resource.resolve()?, sampling.unwrap_or_default())?;
        DESCRIPTIONS.lock().insert((context.id(), handle), description);
        Ok(handle)
    })
}

fn create_texture(call: Call, out: Out<u64>, memory: In<u8>, reading: In<u8>, view: In<u8>) -> Result<()> {
    let resource = ResourceDescription::read(call, memory)?;
    if !view.is_null() {
        return Err(Error::unsupported("a texture with a resource view"));
    }
    let sampling = match call.api {
        Api::Runtime => reading.cast().get()?,
        Api::Driver => in_runtime_terms(reading.cast().get()?, &resource.resolve()?),
    };
    let is_wide = resource.resolve()?.texel().is_some_and(|texel| texel.bits() == 32);
    Status::InvalidNormSetting
        .unless(!is_wide || sampling.normalized_values != 1, "32-bit values are not normalised")?;
    create(call, out, Description { resource, sampling: Some(sampling) })
}

fn create_surface(call: Call, out: Out<u64>, memory: In<u8>) -> Result<()> {
    let resource = ResourceDescription::read(call, memory)?;
    Status::InvalidValue.unless(resource.kind == ARRAY, "a surface is made of an array")?;
    create(call, out, Description { resource, sampling: None })
}

/// On a GPU, launches that are already on their way tend to get away with using the object, and programs rely on it.
fn destroy(call: Call, handle: Handle) -> Result<()> {
    let context = call.context()?;
    if handle == 0 {
        return Ok(());
    }
    DESCRIPTIONS.lock().remove(&(context.id(), handle));
    context.drain().and_then(|()| context.destroy_texture(handle))
}

fn description(call: Call, handle: Handle) -> Result<Description> {
    let key = (call.context()?.id(), handle);
    DESCRIPTIONS.lock().get(&key).copied().map_or(unknown("there is no such texture or surface object"), Ok)
}

fn describe_resource(call: Call, out: Out<u8>, handle: Handle) -> Result<()> {
    let resource = description(call, handle)?.resource;
    match call.api {
        Api::Runtime => out.cast().set(resource.with(resource.texel.map(Channels::from).unwrap_or_default())),
        Api::Driver => out.cast().set(resource.with(resource.texel.map(Format::from).unwrap_or_default())),
    }
}

fn describe_sampling(call: Call, out: Out<u8>, handle: Handle) -> Result<()> {
    let Description { resource, sampling: Some(sampling) } = description(call, handle)? else {
        return unknown("that is a surface object");
    };
    match call.api {
        Api::Runtime => out.cast().set(sampling),
        Api::Driver => out.cast().set(in_driver_terms(sampling, &resource.resolve()?)),
    }
}
