//! The formats, rounding modes and comparisons that PTX, the IR and the instruction sets share.

/// An IEEE 754 rounding direction. The order is that of NVIDIA's two-bit field.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Rounding {
    /// To nearest, ties to even (`rn`).
    #[default]
    Nearest,
    /// Towards minus infinity (`rm`).
    Down,
    /// Towards plus infinity (`rp`).
    Up,
    /// Towards zero (`rz`).
    Zero,
}

impl Rounding {
    pub const ALL: [Self; 4] = [Self::Nearest, Self::Down, Self::Up, Self::Zero];
}

const LESS: u8 = 1;
const EQUAL: u8 = 2;
const GREATER: u8 = 4;
const UNORDERED: u8 = 8;

/// Methods of an enum whose discriminants are sets of outcomes, and which lists them in `ALL`.
macro_rules! related_comparisons {
    () => {
        /// The comparison that holds exactly when this one does not.
        pub const fn negated(self) -> Self {
            Self::ALL[self as usize ^ Self::True as usize]
        }

        /// The comparison that gives the same answer with its operands exchanged.
        pub const fn swapped(self) -> Self {
            let set = self as u8;
            Self::ALL[(set & (EQUAL | UNORDERED) | (set & LESS) << 2 | (set & GREATER) >> 2) as usize]
        }
    };
}

/// An integer comparison; signedness is given beside it. The discriminant is NVIDIA's field: the set of outcomes
/// (less 1, equal 2, greater 4) for which the comparison holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum IntCompare {
    False,
    Lt,
    Eq,
    Le,
    Gt,
    Ne,
    Ge,
    True,
}

impl IntCompare {
    /// Indexed by discriminant.
    pub const ALL: [Self; 8] = [Self::False, Self::Lt, Self::Eq, Self::Le, Self::Gt, Self::Ne, Self::Ge, Self::True];

    related_comparisons!();

    /// Compares as `T` does, so the type carries width and signedness.
    #[inline(always)]
    pub fn holds<T: Ord>(self, a: T, b: T) -> bool {
        let set = self as u8;
        (set & LESS != 0) & (a < b) | (set & EQUAL != 0) & (a == b) | (set & GREATER != 0) & (a > b)
    }
}

/// A floating-point comparison. The discriminant is NVIDIA's field: the set of outcomes (less 1, equal 2, greater 4,
/// unordered 8) for which the comparison holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum FloatCompare {
    False,
    Lt,
    Eq,
    Le,
    Gt,
    Ne,
    Ge,
    Num,
    Nan,
    Ltu,
    Equ,
    Leu,
    Gtu,
    Neu,
    Geu,
    True,
}

impl FloatCompare {
    /// Indexed by discriminant.
    pub const ALL: [Self; 16] = {
        use FloatCompare::*;
        [False, Lt, Eq, Le, Gt, Ne, Ge, Num, Nan, Ltu, Equ, Leu, Gtu, Neu, Geu, True]
    };

    related_comparisons!();

    /// Compares two host floats.
    #[inline(always)]
    pub fn holds<T: PartialOrd>(self, a: T, b: T) -> bool {
        let set = self as u8;
        let (less, equal, greater) = (a < b, a == b, a > b);
        (set & LESS != 0) & less
            | (set & EQUAL != 0) & equal
            | (set & GREATER != 0) & greater
            | (set & UNORDERED != 0) & !(less | equal | greater)
    }
}

/// An integer's width and signedness.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum IntFormat {
    U8,
    S8,
    U16,
    S16,
    U32,
    S32,
    U64,
    S64,
}

impl IntFormat {
    pub const ALL: [Self; 8] = [Self::U8, Self::S8, Self::U16, Self::S16, Self::U32, Self::S32, Self::U64, Self::S64];

    /// The format of 8, 16, 32 or 64 bits; `None` for another width.
    pub const fn new(bits: u32, signed: bool) -> Option<Self> {
        match bits {
            8 | 16 | 32 | 64 => Some(Self::ALL[(bits.ilog2() as usize - 3) * 2 + signed as usize]),
            _ => None,
        }
    }

    #[inline(always)]
    pub const fn bits(self) -> u32 {
        8 << (self as u32 / 2)
    }

    #[inline(always)]
    pub const fn is_signed(self) -> bool {
        self as u32 % 2 == 1
    }

    #[inline(always)]
    pub const fn min(self) -> i64 {
        if self.is_signed() { i64::MIN >> (64 - self.bits()) } else { 0 }
    }

    #[inline(always)]
    pub const fn max(self) -> u64 {
        u64::MAX >> (64 - self.bits() + self.is_signed() as u32)
    }

    /// Sign- or zero-extends the low bits of `raw` to 64.
    #[inline(always)]
    pub const fn extend(self, raw: u64) -> u64 {
        let unused = 64 - self.bits();
        if self.is_signed() { ((raw << unused) as i64 >> unused) as u64 } else { raw << unused >> unused }
    }
}

/// A floating-point format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FloatFormat {
    /// Eight bits. It has no infinity, and its only NaNs have every other bit set.
    E4M3,
    E5M2,
    F16,
    BF16,
    /// Stored as an f32 whose low 13 bits are zero.
    TF32,
    F32,
    F64,
}

impl FloatFormat {
    /// The width in a register or in memory.
    #[inline(always)]
    pub const fn bits(self) -> u32 {
        match self {
            Self::E4M3 | Self::E5M2 => 8,
            Self::F16 | Self::BF16 => 16,
            Self::TF32 | Self::F32 => 32,
            Self::F64 => 64,
        }
    }

    #[inline(always)]
    pub const fn exponent_bits(self) -> u32 {
        match self {
            Self::E4M3 => 4,
            Self::E5M2 | Self::F16 => 5,
            Self::BF16 | Self::TF32 | Self::F32 => 8,
            Self::F64 => 11,
        }
    }

    /// The significand's bits, without the implied one.
    #[inline(always)]
    pub const fn fraction_bits(self) -> u32 {
        match self {
            Self::TF32 => 10,
            _ => self.bits() - 1 - self.exponent_bits(),
        }
    }
}

/// A function of the special-function unit (MUFU). Its answers are approximate, so they are never constant-folded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Approx {
    /// Takes its angle in turns (radians / 2 pi), as the hardware does from Volta on.
    Cos,
    /// Takes its angle in turns.
    Sin,
    Ex2,
    Lg2,
    Rcp,
    Rsq,
    /// From the high word of an f64 to the high word of its reciprocal.
    Rcp64H,
    /// From the high word of an f64 to the high word of its reciprocal square root.
    Rsq64H,
    Sqrt,
    Tanh,
}

/// How an atomic or a reduction combines the value in memory with its operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AtomicOp {
    Add,
    Min,
    Max,
    /// Adds one, wrapping to zero once the operand is reached.
    Inc,
    /// Subtracts one, wrapping to the operand at zero or above it.
    Dec,
    And,
    Or,
    Xor,
    Exch,
}

/// What an atomic works on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AtomicType {
    U32,
    S32,
    U64,
    S64,
    /// Flushes subnormals, as the hardware's adder in the memory system does.
    F32,
    F64,
    F16x2,
    BF16x2,
}
