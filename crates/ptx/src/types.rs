//! PTX's types.

use ir::{FloatFormat, IntFormat, Type};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Pred,
    Bits,
    Unsigned,
    Signed,
    Float,
    /// Only the elements of matrices, and what `cvt.pack` packs.
    Element,
}

macro_rules! types {
    ($($variant:ident $name:literal $kind:ident $bits:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Ty {
            $($variant,)*
        }

        impl Ty {
            #[inline]
            pub fn from_name(name: &str) -> Option<Self> {
                match name.as_bytes() {
                    $($name => Some(Self::$variant),)*
                    _ => None,
                }
            }

            fn name(self) -> &'static [u8] {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            #[inline]
            pub const fn kind(self) -> Kind {
                match self {
                    $(Self::$variant => Kind::$kind,)*
                }
            }

            #[inline]
            pub const fn bits(self) -> u32 {
                match self {
                    $(Self::$variant => $bits,)*
                }
            }
        }
    };
}

types! {
    Pred b"pred" Pred 1,
    B1 b"b1" Element 1,
    U4 b"u4" Element 4,
    S4 b"s4" Element 4,
    E4M3 b"e4m3" Element 8,
    E5M2 b"e5m2" Element 8,
    B8 b"b8" Bits 8,
    B16 b"b16" Bits 16,
    B32 b"b32" Bits 32,
    B64 b"b64" Bits 64,
    B128 b"b128" Bits 128,
    U8 b"u8" Unsigned 8,
    U16 b"u16" Unsigned 16,
    U32 b"u32" Unsigned 32,
    U64 b"u64" Unsigned 64,
    U16x2 b"u16x2" Unsigned 32,
    S8 b"s8" Signed 8,
    S16 b"s16" Signed 16,
    S32 b"s32" Signed 32,
    S64 b"s64" Signed 64,
    S16x2 b"s16x2" Signed 32,
    E4M3x2 b"e4m3x2" Float 16,
    E5M2x2 b"e5m2x2" Float 16,
    F16 b"f16" Float 16,
    F16x2 b"f16x2" Float 32,
    BF16 b"bf16" Float 16,
    BF16x2 b"bf16x2" Float 32,
    TF32 b"tf32" Float 32,
    F32 b"f32" Float 32,
    F64 b"f64" Float 64,
}

impl Ty {
    #[inline]
    pub const fn bytes(self) -> u32 {
        self.bits() / 8
    }

    #[inline]
    pub fn is_signed(self) -> bool {
        self.kind() == Kind::Signed
    }

    #[inline]
    pub fn is_integer(self) -> bool {
        matches!(self.kind(), Kind::Signed | Kind::Unsigned)
    }

    #[inline]
    pub fn is_float(self) -> bool {
        self.kind() == Kind::Float
    }

    /// Whether it holds two numbers.
    #[inline]
    pub fn is_packed(self) -> bool {
        matches!(self, Self::U16x2 | Self::S16x2 | Self::E4M3x2 | Self::E5M2x2 | Self::F16x2 | Self::BF16x2)
    }

    /// The IR type that holds it, or each half of a `.b128`.
    #[inline]
    pub fn holder(self) -> Type {
        if self == Self::Pred { Type::Pred } else { Type::holding(self.bits()) }
    }

    /// The format of each number in a float type.
    #[inline]
    pub fn float_format(self) -> Option<FloatFormat> {
        Some(match self {
            Self::E4M3x2 => FloatFormat::E4M3,
            Self::E5M2x2 => FloatFormat::E5M2,
            Self::F16 | Self::F16x2 => FloatFormat::F16,
            Self::BF16 | Self::BF16x2 => FloatFormat::BF16,
            Self::TF32 => FloatFormat::TF32,
            Self::F32 => FloatFormat::F32,
            Self::F64 => FloatFormat::F64,
            _ => return None,
        })
    }

    pub fn int_format(self) -> Option<IntFormat> {
        IntFormat::new(self.bits(), self.is_signed()).filter(|_| self.is_integer() && !self.is_packed())
    }

    /// The untyped type of that width.
    pub fn untyped(bits: u32) -> Option<Self> {
        [Self::B8, Self::B16, Self::B32, Self::B64, Self::B128].into_iter().find(|ty| ty.bits() == bits)
    }
}

impl std::fmt::Display for Ty {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, ".{}", self.name().escape_ascii())
    }
}
