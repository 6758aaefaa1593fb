//! Texture and surface objects: a resource, a way to read it, and the handle by which kernels name the two.

mod array;
mod sampler;

use std::sync::Arc;

use parking_lot::RwLock;
use rustc_hash::FxHashMap;

pub use array::{Array, ArrayShape, ChannelKind, Texel};
use sampler::{Plane, Sampler};

use crate::{Context, Result, Status};

/// Where a texture in plain memory must start, and what its pitch must be a multiple of.
pub const TEXTURE_ALIGNMENT: u64 = 512;
pub const TEXTURE_PITCH_ALIGNMENT: u64 = 32;
pub const MAX_LINEAR_TEXELS: u64 = 1 << 28;
/// Machine code has this many bits for a handle.
const HANDLE_BITS: u32 = 20;

/// The memory that a texture reads.
#[derive(Clone)]
pub enum Resource {
    /// An array, or the levels of a mipmap from the largest on.
    Arrays(Vec<Array>),
    Linear {
        address: u64,
        texel: Texel,
        bytes: u64,
    },
    Pitched {
        address: u64,
        texel: Texel,
        width: u64,
        height: u64,
        pitch: u64,
    },
}

impl Resource {
    pub fn texel(&self) -> Option<Texel> {
        match *self {
            Resource::Arrays(ref levels) => levels.first().map(|array| array.shape().texel),
            Resource::Linear { texel, .. } | Resource::Pitched { texel, .. } => Some(texel),
        }
    }
}

/// What a coordinate outside the texture reads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Addressing {
    /// Without normalised coordinates, this and `Mirror` act as `Clamp`.
    Wrap,
    #[default]
    Clamp,
    Mirror,
    Border,
}

/// How a texture is read.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sampling {
    pub addressing: [Addressing; 3],
    /// Blend the texels around a point, and not take the nearest.
    pub linear: bool,
    /// Coordinates run from 0 to 1.
    pub normalized_coordinates: bool,
    /// Integers of 8 or 16 bits are read as floats from 0 or -1 to 1.
    pub normalized_values: bool,
    pub srgb: bool,
    /// The bits of what `Addressing::Border` reads.
    pub border: [u32; 4],
    /// Blend the two nearest mipmap levels.
    pub linear_between_levels: bool,
    pub level_bias: f32,
    pub level_range: [f32; 2],
}

/// The live objects of a context.
#[derive(Default)]
pub(crate) struct Textures(RwLock<(FxHashMap<u32, Arc<Sampler>>, u32)>);

impl Textures {
    pub fn get(&self, handle: u32) -> Option<Arc<dyn exec::Texture>> {
        Some(self.0.read().0.get(&handle)?.clone())
    }

    /// Handles go round, so that a stale one is unlikely to name another object.
    fn add(&self, sampler: Sampler) -> Result<u64> {
        let (objects, last) = &mut *self.0.write();
        let mut candidates = (*last + 1..1 << HANDLE_BITS).chain(1..=*last);
        let handle = candidates.find(|handle| !objects.contains_key(handle));
        *last = handle.ok_or(Status::OutOfMemory.because("there are too many texture and surface objects"))?;
        objects.insert(*last, Arc::new(sampler));
        Ok(u64::from(*last))
    }
}

impl Context {
    /// Makes a texture object. A surface object is one of an array, with the default sampling.
    pub fn create_texture(&self, resource: Resource, mut sampling: Sampling) -> Result<u64> {
        let memory = &self.device().0.space.memory;
        let flat = |address: u64, texel: Texel, size: [u64; 3], pitch: u64| {
            let aligned = address.is_multiple_of(TEXTURE_ALIGNMENT) && size[0] > 0;
            Status::InvalidValue.unless(aligned, "a texture is empty, or does not start on a multiple of 512 bytes")?;
            Plane::new(memory, address, ArrayShape { texel, size, layered: false, cubemap: false }, pitch)
        };
        let levels = match resource {
            Resource::Arrays(arrays) => {
                let plane =
                    |array: &Array| Plane::new(memory, array.start().address(), array.shape(), array.start().pitch());
                arrays.iter().map(plane).collect::<Result<_>>()?
            }
            Resource::Linear { address, texel, bytes } => {
                let width = bytes / texel.bytes();
                Status::InvalidValue.unless(width <= MAX_LINEAR_TEXELS, "the texture has too many elements")?;
                sampling = Sampling {
                    normalized_values: sampling.normalized_values,
                    srgb: sampling.srgb,
                    ..Sampling::default()
                };
                vec![flat(address, texel, [width, 0, 0], bytes)?]
            }
            Resource::Pitched { address, texel, width, height, pitch } => {
                let fits = width.saturating_mul(texel.bytes()) <= pitch && width.max(height) <= MAX_LINEAR_TEXELS;
                let possible = fits && height > 0 && pitch.is_multiple_of(TEXTURE_PITCH_ALIGNMENT);
                Status::InvalidValue.unless(possible, "the texture's size or pitch is not possible")?;
                vec![flat(address, texel, [width, height, 0], pitch)?]
            }
        };
        self.0.textures.add(Sampler::new(levels, sampling)?)
    }

    /// Takes effect at once. Kernels that use the object must have ended.
    pub fn destroy_texture(&self, handle: u64) -> Result<()> {
        let removed = u32::try_from(handle).ok().and_then(|handle| self.0.textures.0.write().0.remove(&handle));
        Status::InvalidValue.unless(removed.is_some(), "there is no such texture or surface object")
    }
}
