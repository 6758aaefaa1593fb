//! Texture and surface objects.

use device::{Addressing, Error, Resource, Result, Sampling, Status, Texel};
use parking_lot::Mutex;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::arrays::{self, Channels, Format};
use super::unknown;
use crate::abi::{In, Out};
use crate::call::{Api, Call};
use crate::entry_points::Registry;
use crate::handles::Handle;

const ARRAY: u32 = 0;
const ADDRESSING: [Addressing; 4] = [Addressing::Wrap, Addressing::Clamp, Addressing::Mirror, Addressing::Border];

/// The descriptions that objects were made from, as their API spelt them, by context id and handle.
static DESCRIPTIONS: Mutex<FxHashMap<(u64, u64), Description>> = Mutex::new(FxHashMap::with_hasher(FxBuildHasher));

#[derive(Clone)]
struct Description {
    api: Api,
    /// Of the resource, and of the sampling.
    parts: [Vec<u8>; 2],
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

const DRIVER_RESOURCE_SIZE: usize = 144;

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
    registry.add("cudaGetTextureObjectResourceDesc cuTexObjectGetResourceDesc", describe::<0>);
    registry.add("cudaGetSurfaceObjectResourceDesc cuSurfObjectGetResourceDesc", describe::<0>);
    registry.add("cudaGetTextureObjectTextureDesc cuTexObjectGetTextureDesc", describe::<1>);
}

impl<T> ResourceDescription<T> {
    fn resolve(self, texel: fn(T) -> Result<Texel>) -> Result<Resource> {
        let ResourceDescription { handle_or_address: address, width, height, pitch, .. } = self;
        Ok(match self.kind {
            ARRAY => Resource::Arrays(vec![arrays::array(address)?]),
            1 => Resource::Arrays(arrays::levels(address)?),
            2 => Resource::Linear { address, texel: texel(self.texel)?, bytes: width },
            3 => Resource::Pitched { address, texel: texel(self.texel)?, width, height, pitch },
            _ => return unknown("there is no such kind of resource"),
        })
    }
}

fn resource(call: Call, description: In<u8>) -> Result<Resource> {
    match call.api {
        Api::Runtime => description.cast::<ResourceDescription<Channels>>().get()?.resolve(Channels::texel),
        Api::Driver => description.cast::<ResourceDescription<Format>>().get()?.resolve(Format::texel),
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

fn sampling(call: Call, description: In<u8>, resource: &Resource) -> Result<Sampling> {
    let given: RuntimeSampling = match call.api {
        Api::Runtime => description.cast().get()?,
        Api::Driver => in_runtime_terms(description.cast().get()?, resource),
    };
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

fn create(call: Call, out: Out<u64>, resource: Resource, sampling: Sampling, given: [In<u8>; 2]) -> Result<()> {
    let context = call.context()?;
    let runtime_sizes = [size_of::<ResourceDescription<Channels>>(), size_of::<RuntimeSampling>()];
    let sizes = call.pick(runtime_sizes, [DRIVER_RESOURCE_SIZE, size_of::<DriverSampling>()]);
    let parts = [0, 1].map(|part| given[part].slice(sizes[part]).unwrap_or_default().to_vec());
    out.create(|| {
        let handle = context.create_texture(resource, sampling)?;
        DESCRIPTIONS.lock().insert((context.id(), handle), Description { api: call.api, parts });
        Ok(handle)
    })
}

fn create_texture(call: Call, out: Out<u64>, memory: In<u8>, reading: In<u8>, view: In<u8>) -> Result<()> {
    let resource = resource(call, memory)?;
    if !view.is_null() {
        return Err(Error::unsupported("a texture with a resource view"));
    }
    let sampling = sampling(call, reading, &resource)?;
    create(call, out, resource, sampling, [memory, reading])
}

fn create_surface(call: Call, out: Out<u64>, memory: In<u8>) -> Result<()> {
    Status::InvalidValue.unless(memory.cast::<u32>().get()? == ARRAY, "a surface is made of an array")?;
    create(call, out, resource(call, memory)?, Sampling::default(), [memory, In::ABSENT])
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

fn describe<const PART: usize>(call: Call, out: Out<u8>, handle: Handle) -> Result<()> {
    let key = (call.context()?.id(), handle);
    match DESCRIPTIONS.lock().get(&key).filter(|description| !description.parts[PART].is_empty()) {
        Some(description) if description.api == call.api => out.set_all(description.parts[PART].iter().copied()),
        Some(_) => Err(Error::unsupported("describing a texture object in the API that did not make it")),
        None => unknown("there is no such texture or surface object"),
    }
}
