//! PTX's scalar types.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    Pred,
    B16,
    B32,
    B64,
    U8,
    U16,
    U32,
    U64,
    S8,
    S16,
    S32,
    S64,
    E4M3,
    E5M2,
    F16,
    BF16,
    TF32,
    F32,
    F64,
    U16x2,
    S16x2,
    E4M3x2,
    E5M2x2,
    F16x2,
    BF16x2,
}

use Type::*;

impl Type {
    pub const INTEGERS: [Self; 8] = [U8, S8, U16, S16, U32, S32, U64, S64];

    pub fn bits(self) -> u32 {
        match self {
            Pred => 1,
            U8 | S8 | E4M3 | E5M2 => 8,
            B16 | U16 | S16 | F16 | BF16 | E4M3x2 | E5M2x2 => 16,
            B32 | U32 | S32 | TF32 | F32 | U16x2 | S16x2 | F16x2 | BF16x2 => 32,
            B64 | U64 | S64 | F64 => 64,
        }
    }

    pub fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    pub fn sign_bit(self) -> u64 {
        1 << (self.bits() - 1)
    }

    pub fn is_signed(self) -> bool {
        matches!(self, S8 | S16 | S32 | S64)
    }

    /// The type of each half of a packed pair.
    pub fn half(self) -> Option<Self> {
        Some(match self {
            U16x2 => U16,
            S16x2 => S16,
            E4M3x2 => E4M3,
            E5M2x2 => E5M2,
            F16x2 => F16,
            BF16x2 => BF16,
            _ => return None,
        })
    }

    /// The width of a scalar float's fraction field, TF32's padding included.
    pub fn fraction_bits(self) -> Option<u32> {
        Some(match self {
            E5M2 => 2,
            E4M3 => 3,
            BF16 => 7,
            F16 => 10,
            TF32 | F32 => 23,
            F64 => 52,
            _ => return None,
        })
    }

    pub fn is_float(self) -> bool {
        self.fraction_bits().is_some()
    }

    /// The number that the low bits of `raw` stand for as an integer of this type.
    pub fn integer(self, raw: u64) -> i128 {
        let value = i128::from(raw & self.mask());
        if self.is_signed() && raw & self.sign_bit() != 0 { value - (1 << self.bits()) } else { value }
    }

    /// The bits of the integer of this type that is closest to `value`.
    pub fn saturate(self, value: i128) -> u64 {
        let least = if self.is_signed() { self.integer(self.sign_bit()) } else { 0 };
        value.clamp(least, least + i128::from(self.mask())) as u64 & self.mask()
    }
}

/// As PTX spells it, without the dot.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}
