//! Textures and surfaces, named by the low word of their object's handle.

use crate::{AtomicOp, AtomicType};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Geometry {
    /// How many coordinates, from 1 to 3.
    pub dimensions: u8,
    /// The three coordinates are a direction, whose largest component is 1 or -1.
    pub cube: bool,
    /// A layer's number comes before the coordinates.
    pub layered: bool,
}

impl Geometry {
    /// The number of operands that give a place.
    pub fn operands(self) -> usize {
        usize::from(self.dimensions) + usize::from(self.layered)
    }
}

/// How a texture is read, and the operands that this adds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Lookup {
    /// Filters at f32 coordinates. Adds the level of detail, an f32.
    Level,
    /// Filters at f32 coordinates. Adds two derivatives for each of one or two coordinates.
    Gradient,
    /// Reads one texel at integer coordinates. With `level`, adds the level's number.
    Fetch { level: bool },
    /// Gives this channel of the four texels that filtering would use.
    Gather(u8),
}

/// What a surface access does outside the surface.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Outside {
    Trap,
    Clamp,
    /// Reads zero, and writes nothing.
    Ignore,
}

/// All operands are B32, and the first is the handle. A surface's first coordinate counts bytes, unless `formatted`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ImageOp {
    /// `(handle, place, the lookup's operands, [offsets], [depth to compare]) -> (4 channels, resident: Pred)`. A layer
    /// is below 2^16. Offsets are 4 bits each, side by side; in a gather they are 6 bits each, 8 apart.
    Texture { geometry: Geometry, lookup: Lookup, offsets: bool, depth: bool },
    /// `(handle, level) -> B32`: the size along an axis.
    Size { axis: u8 },
    /// `(handle, place) -> words`: reads `size` bytes, zero-extended if under 4.
    Load { geometry: Geometry, size: u8, outside: Outside },
    /// `(handle, place, words) -> ()`. With `formatted`, each word is a channel to convert.
    Store { geometry: Geometry, size: u8, outside: Outside, formatted: bool },
    /// `(handle, place, 1 or 2 words) -> ()`. With `formatted`, the surface says whether they are signed.
    Reduce { geometry: Geometry, op: AtomicOp, ty: AtomicType, outside: Outside, formatted: bool },
}
