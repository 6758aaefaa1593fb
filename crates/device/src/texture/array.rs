//! CUDA arrays: the memory behind textures and surfaces. Their layout is ours to choose, and is dense rows.

use std::sync::Arc;

use crate::{Buffer, Context, MemoryKind, Place, Result, Status};

/// The largest sizes of arrays of one, two and three dimensions, and the most layers.
const LIMITS: [[u64; 3]; 3] = [[131072, 0, 0], [131072, 65536, 0], [16384, 16384, 32768]];
const MOST_LAYERS: u64 = 2048;
const FACES: u64 = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChannelKind {
    Signed,
    Unsigned,
    Float,
}

/// The type of an element.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Texel {
    kind: ChannelKind,
    bits: u32,
    channels: u32,
}

impl Texel {
    pub fn new(kind: ChannelKind, bits: u32, channels: u32) -> Result<Texel> {
        let sized = matches!(bits, 16 | 32) || bits == 8 && kind != ChannelKind::Float;
        let exists = sized && matches!(channels, 1 | 2 | 4);
        Status::InvalidChannelDescriptor
            .unless(exists, "an element has 1, 2 or 4 equal channels of 8, 16 or 32 bits")?;
        Ok(Texel { kind, bits, channels })
    }

    pub fn kind(self) -> ChannelKind {
        self.kind
    }

    /// Per channel.
    pub fn bits(self) -> u32 {
        self.bits
    }

    pub fn channels(self) -> u32 {
        self.channels
    }

    pub fn bytes(self) -> u64 {
        (self.bits / 8 * self.channels).into()
    }
}

/// The size and kind of an array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ArrayShape {
    pub texel: Texel,
    /// In elements, with 0 for a dimension that it lacks. Layers and the faces of cubes count as depth.
    pub size: [u64; 3],
    pub layered: bool,
    pub cubemap: bool,
}

#[derive(Clone)]
pub struct Array {
    buffer: Arc<Buffer>,
    shape: ArrayShape,
}

impl ArrayShape {
    fn check(&self) -> Result<()> {
        let [width, height, depth] = self.size;
        let stacked = self.layered || self.cubemap;
        let mut limits = LIMITS[if depth > 0 && !stacked { 2 } else { usize::from(height > 0) }];
        limits[2] = if stacked { MOST_LAYERS * if self.cubemap { FACES } else { 1 } } else { limits[2] };
        let within = width > 0 && (0..3).all(|axis| self.size[axis] <= limits[axis]);
        let complete = if stacked { depth > 0 } else { depth == 0 || height > 0 };
        let cubes = width == height && depth.is_multiple_of(FACES) && (self.layered || depth == FACES);
        Status::InvalidValue.unless(within && complete && (cubes || !self.cubemap), "no array can have this size")
    }

    /// Bytes per row, rows and slices.
    pub fn extent(&self) -> [u64; 3] {
        [self.size[0] * self.texel.bytes(), self.size[1].max(1), self.size[2].max(1)]
    }
}

impl Context {
    fn create_array(&self, shape: ArrayShape, label: &str) -> Result<Array> {
        shape.check()?;
        let buffer = self.allocate_buffer(MemoryKind::Device, shape.extent().iter().product(), label)?;
        Ok(Array { buffer: Arc::new(buffer), shape })
    }

    /// At least one and at most `count` levels, each half as large as the last, down to one element.
    pub fn create_mipmap(&self, shape: ArrayShape, count: u32, label: &str) -> Result<Vec<Array>> {
        let halved = if shape.layered || shape.cubemap { 2 } else { 3 };
        let possible = shape.size[..halved].iter().map(|size| u64::BITS - size.leading_zeros()).max().unwrap_or(0);
        let level = |level: u32| {
            let mut size = shape.size;
            size[..halved].iter_mut().filter(|size| **size > 0).for_each(|size| *size = (*size >> level).max(1));
            self.create_array(ArrayShape { size, ..shape }, label)
        };
        (0..count.min(possible).max(1)).map(level).collect()
    }
}

impl Array {
    pub fn shape(&self) -> ArrayShape {
        self.shape
    }

    /// Its first element, with its pitches.
    pub fn start(&self) -> Place {
        let [pitch, rows, _] = self.shape.extent();
        Place::device(self.buffer.address()).pitched(pitch, rows)
    }

    /// The place of a box that must lie inside. Its origin and extent count bytes, rows and slices.
    pub fn region(&self, origin: [u64; 3], extent: [u64; 3]) -> Result<Place> {
        let inside = (0..3).all(|axis| origin[axis].saturating_add(extent[axis]) <= self.shape.extent()[axis]);
        Status::InvalidValue.unless(inside, "the copy does not fit in the array")?;
        Ok(self.start().offset(origin))
    }
}
