//! CUDA arrays, and the two APIs' ways to spell an element's type.

use device::{Array, ArrayShape, ChannelKind, Error, Place, Result, Status, Texel};

use super::copies::Extent;
use super::{check_flags, unknown};
use crate::abi::{In, Out};
use crate::call::{Api, Call};
use crate::entry_points::Registry;
use crate::handles::{Handle, Table};

const LAYERED: u32 = 1;
const SURFACE: u32 = 2;
const CUBEMAP: u32 = 4;
const GATHER: u32 = 8;

/// `CUarray_format`.
const FORMATS: [(u32, ChannelKind, u32); 8] = [
    (0x01, ChannelKind::Unsigned, 8),
    (0x02, ChannelKind::Unsigned, 16),
    (0x03, ChannelKind::Unsigned, 32),
    (0x08, ChannelKind::Signed, 8),
    (0x09, ChannelKind::Signed, 16),
    (0x0a, ChannelKind::Signed, 32),
    (0x10, ChannelKind::Float, 16),
    (0x20, ChannelKind::Float, 32),
];
/// `cudaChannelFormatKind`.
const KINDS: [ChannelKind; 3] = [ChannelKind::Signed, ChannelKind::Unsigned, ChannelKind::Float];

pub static ARRAYS: Table<Entry> = Table::new(Status::InvalidHandle);
/// The handles of their levels.
static MIPMAPS: Table<Vec<Handle>> = Table::new(Status::InvalidHandle);

#[derive(Clone)]
pub struct Entry {
    pub array: Array,
    /// The id of the context that it was created in.
    pub context: u64,
    flags: u32,
}

/// `cudaChannelFormatDesc`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Channels {
    bits: [u32; 4],
    kind: u32,
}

/// A `CUarray_format` and a number of channels.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Format {
    format: u32,
    channels: u32,
}

/// `CUDA_ARRAY_DESCRIPTOR`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Descriptor2d([u64; 2], Format);

/// `CUDA_ARRAY3D_DESCRIPTOR`, which ends with flags.
#[derive(Clone, Copy)]
#[repr(C)]
struct Descriptor3d([u64; 3], Format, u32);

pub fn register(registry: &mut Registry) {
    registry.add_plain("cudaCreateChannelDesc", create_channels as *const ());
    registry.add("cudaMallocArray", |call, out, channels, width, height, flags| {
        allocate(call, out, channels, Extent([width, height, 0]), flags)
    });
    registry.add("cudaMalloc3DArray", allocate);
    registry.add("cuArrayCreate_v2", |call, out, descriptor: In<Descriptor2d>| {
        let Descriptor2d([width, height], format) = descriptor.get()?;
        create(call, out, format.texel()?, [width, height, 0], 0)
    });
    registry.add("cuArray3DCreate_v2", |call, out, descriptor: In<Descriptor3d>| {
        let Descriptor3d(size, format, flags) = descriptor.get()?;
        create(call, out, format.texel()?, size, flags)
    });
    registry.add("cudaFreeArray cuArrayDestroy", destroy);
    registry.add("cudaMallocMipmappedArray", allocate_mipmap);
    registry.add("cuMipmappedArrayCreate", create_mipmap);
    registry.add("cudaGetMipmappedArrayLevel cuMipmappedArrayGetLevel", level);
    registry.add("cudaFreeMipmappedArray cuMipmappedArrayDestroy", destroy_mipmap);
    registry.add("cudaArrayGetInfo", info);
    registry
        .add("cudaGetChannelDesc", |_: Call, out: Out<Channels>, handle| out.set(array(handle)?.shape().texel.into()));
    registry.add("cuArrayGetDescriptor_v2", |_: Call, out: Out<Descriptor2d>, handle| {
        let ArrayShape { size: [width, height, _], texel, .. } = array(handle)?.shape();
        out.set(Descriptor2d([width, height], texel.into()))
    });
    registry.add("cuArray3DGetDescriptor_v2", |_: Call, out: Out<Descriptor3d>, handle| {
        let Entry { array, flags, .. } = ARRAYS.get(handle)?;
        out.set(Descriptor3d(array.shape().size, array.shape().texel.into(), flags))
    });
}

impl Channels {
    pub fn texel(self) -> Result<Texel> {
        const NONE: u32 = 3;
        let channels = self.bits.iter().take_while(|&&bits| bits == self.bits[0]).count();
        let even = self.bits[channels..].iter().all(|&bits| bits == 0) && self.kind != NONE;
        Status::InvalidChannelDescriptor.unless(even, "the channels differ in size, or have no kind")?;
        let kind =
            KINDS.get(self.kind as usize).ok_or_else(|| Error::unsupported(format!("channel kind {}", self.kind)));
        Texel::new(*kind?, self.bits[0], channels as u32)
    }
}

impl From<Texel> for Channels {
    fn from(texel: Texel) -> Channels {
        let bits = [0, 1, 2, 3].map(|channel| if channel < texel.channels() { texel.bits() } else { 0 });
        Channels { bits, kind: KINDS.iter().take_while(|&&kind| kind != texel.kind()).count() as u32 }
    }
}

impl Format {
    pub fn texel(self) -> Result<Texel> {
        let known = FORMATS.into_iter().find(|&(format, ..)| format == self.format);
        let (_, kind, bits) = known.ok_or_else(|| Error::unsupported(format!("array format {:#x}", self.format)))?;
        Texel::new(kind, bits, self.channels)
    }
}

impl From<Texel> for Format {
    fn from(texel: Texel) -> Format {
        let known = FORMATS.into_iter().find(|&(_, kind, bits)| (kind, bits) == (texel.kind(), texel.bits()));
        Format { format: known.expect("every texel has a format").0, channels: texel.channels() }
    }
}

pub fn array(handle: Handle) -> Result<Array> {
    Ok(ARRAYS.get(handle)?.array)
}

/// The array that a place lies in, with the origin in bytes, rows and slices, and the bytes in an element.
pub fn locate(place: Place) -> Option<(Handle, [u64; 3], u64)> {
    let offset = |array: &Array| place.address().wrapping_sub(array.start().address());
    let (handle, Entry { array, .. }) =
        ARRAYS.find(|it| offset(&it.array) < it.array.shape().extent().iter().product()).ok()?;
    let (offset, [pitch, rows, _]) = (offset(&array), array.shape().extent());
    Some((handle, [offset % pitch, offset / pitch % rows, offset / pitch / rows], array.shape().texel.bytes()))
}

/// The bytes in an element of a copy between two ends, each of which is an array or else null.
pub fn common_element(ends: [Handle; 2]) -> Result<u64> {
    let sizes = ends.into_iter().filter(|&end| end != 0).map(|end| Ok(array(end)?.shape().texel.bytes()));
    let sizes: Vec<u64> = sizes.collect::<Result<_>>()?;
    Status::InvalidValue.unless(sizes.first() == sizes.last(), "the arrays' elements differ in size")?;
    Ok(sizes.first().copied().unwrap_or(1))
}

extern "C" fn create_channels(x: u32, y: u32, z: u32, w: u32, kind: u32) -> Channels {
    Channels { bits: [x, y, z, w], kind }
}

fn allocate(call: Call, out: Out<Handle>, channels: In<Channels>, size: Extent, flags: u32) -> Result<()> {
    create(call, out, channels.get()?.texel()?, size.0, flags)
}

/// Gives the handles of the levels.
fn create_levels(call: Call, texel: Texel, size: [u64; 3], flags: u32, levels: u32) -> Result<Vec<Handle>> {
    let context = call.context_outside_capture()?;
    check_flags(flags, 0x1ff)?;
    if flags & !(LAYERED | SURFACE | CUBEMAP | GATHER) != 0 {
        return Err(Error::unsupported("an array for graphics or with sparse mapping"));
    }
    let shape = ArrayShape { texel, size, layered: flags & LAYERED != 0, cubemap: flags & CUBEMAP != 0 };
    let arrays = context.create_mipmap(shape, levels, call.pick("cudaMallocArray", "cuArrayCreate"))?;
    Ok(arrays.into_iter().map(|array| ARRAYS.add(Entry { array, context: context.id(), flags })).collect())
}

fn create(call: Call, out: Out<Handle>, texel: Texel, size: [u64; 3], flags: u32) -> Result<()> {
    out.create(|| Ok(create_levels(call, texel, size, flags, 1)?[0]))
}

fn allocate_mipmap(
    call: Call,
    out: Out<Handle>,
    channels: In<Channels>,
    size: Extent,
    levels: u32,
    flags: u32,
) -> Result<()> {
    out.create(|| Ok(MIPMAPS.add(create_levels(call, channels.get()?.texel()?, size.0, flags, levels)?)))
}

fn create_mipmap(call: Call, out: Out<Handle>, descriptor: In<Descriptor3d>, levels: u32) -> Result<()> {
    let Descriptor3d(size, format, flags) = descriptor.get()?;
    out.create(|| Ok(MIPMAPS.add(create_levels(call, format.texel()?, size, flags, levels)?)))
}

pub fn levels(mipmap: Handle) -> Result<Vec<Array>> {
    MIPMAPS.get(mipmap)?.into_iter().map(array).collect()
}

fn level(_: Call, out: Out<Handle>, mipmap: Handle, level: u32) -> Result<()> {
    MIPMAPS.get(mipmap)?.get(level as usize).map_or(unknown("there is no such level"), |&handle| out.set(handle))
}

fn destroy(call: Call, handle: Handle) -> Result<()> {
    call.context_outside_capture()?.drain()?;
    if handle == 0 && call.api == Api::Runtime { Ok(()) } else { ARRAYS.remove(handle).map(drop) }
}

fn destroy_mipmap(call: Call, mipmap: Handle) -> Result<()> {
    let levels = if mipmap == 0 { vec![0] } else { MIPMAPS.remove(mipmap)? };
    levels.into_iter().try_for_each(|level| destroy(call, level))
}

fn info(_: Call, channels: Out<Channels>, size: Out<Extent>, flags: Out<u32>, handle: Handle) -> Result<()> {
    let entry = ARRAYS.get(handle)?;
    channels.offer(entry.array.shape().texel.into());
    size.offer(Extent(entry.array.shape().size));
    flags.offer(entry.flags);
    Ok(())
}
