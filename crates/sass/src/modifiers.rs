//! An instruction's modifiers, packed in one integer and read by type.
//!
//! ```
//! use warpsmith_sass::{Flag, Modifiers, Rounding};
//! let modifiers = Modifiers::NONE.with(Rounding::Zero).with(Flag::FlushToZero);
//! assert_eq!(modifiers.get::<Rounding>(), Rounding::Zero);
//! assert!(modifiers.has(Flag::FlushToZero));
//! ```
//!
//! Each enum's first variant is its default. Enums that no op uses together share a field.

const FIELD_BITS: u32 = 5;
const FIELDS: u32 = 11;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Modifiers(pub(crate) u128);

/// A flag, or a value of one of this module's enums.
pub trait Modifier: Copy {
    /// The bits of [`Modifiers`] that it occupies, and their value.
    fn placed(self) -> (u128, u128);
}

/// An enum of which an instruction has exactly one value.
pub trait Choice: Modifier {
    const SHIFT: u32;
    fn from_index(index: usize) -> Self;
}

impl Modifiers {
    pub const NONE: Modifiers = Modifiers(0);

    #[inline]
    #[must_use]
    pub fn with(self, modifier: impl Modifier) -> Modifiers {
        let (mask, bits) = modifier.placed();
        Modifiers(self.0 & !mask | bits)
    }

    #[inline]
    #[must_use]
    pub fn with_if(self, condition: bool, modifier: impl Modifier) -> Modifiers {
        if condition { self.with(modifier) } else { self }
    }

    /// Whether a flag is set, or an enum has this value.
    #[inline]
    pub fn has(self, modifier: impl Modifier) -> bool {
        let (mask, bits) = modifier.placed();
        self.0 & mask == bits
    }

    #[inline]
    pub fn get<T: Choice>(self) -> T {
        T::from_index((self.0 >> T::SHIFT) as usize % (1 << FIELD_BITS))
    }

    /// The type of the sources, where it differs from the result's.
    #[inline]
    pub fn source<T>(self) -> T
    where
        Source<T>: Choice,
    {
        self.get::<Source<T>>().0
    }
}

macro_rules! choices {
    ($($(#[$doc:meta])* $name:ident in $field:literal {
        $(#[$first_doc:meta])* $first:ident $(, $(#[$variant_doc:meta])* $variant:ident)* $(,)?
    })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        pub enum $name {
            $(#[$first_doc])* #[default] $first,
            $($(#[$variant_doc])* $variant,)*
        }

        impl Modifier for $name {
            #[inline]
            fn placed(self) -> (u128, u128) {
                (((1 << FIELD_BITS) - 1) << Self::SHIFT, (self as u128) << Self::SHIFT)
            }
        }

        impl Choice for $name {
            const SHIFT: u32 = $field * FIELD_BITS;

            #[inline]
            fn from_index(index: usize) -> Self {
                [Self::$first, $(Self::$variant),*].get(index).copied().unwrap_or_default()
            }
        }
    )*};
}

choices! {
    /// For conversions to an integer these print as nothing, `FLOOR`, `CEIL` and `TRUNC`.
    Rounding in 0 { Nearest, Down, Up, Zero }
    /// The `U` variants are also true if an operand is NaN. Integers use the first seven and `True`.
    Compare in 1 { False, Lt, Eq, Le, Gt, Ne, Ge, Ordered, Unordered, LtU, EqU, LeU, GtU, NeU, GeU, True }
    BoolOp in 2 { And, Or, Xor }
    IntType in 3 { S32, U32, S64, U64, S16, U16, S8, U8, S16x2, U16x2, S4, U4, S2, U2 }
    FloatType in 4 { F32, F64, F16, Bf16, Tf32, E4m3, E5m2 }
    /// Which byte, or for a 16-bit type which half, of a register an op works on.
    Part in 7 { First, Second, Third, Fourth }
    /// What `FMUL` multiplies its first source by.
    Scale in 8 { One, Half, Quarter, Eighth, Two, Four, Eight }
    /// `MUFU`'s function. Sine and cosine take turns, not radians. The `64` ones map an f64's high word to another.
    Function in 8 { Cos, Sin, Exp2, Log2, Reciprocal, ReciprocalSqrt, Reciprocal64, ReciprocalSqrt64, Sqrt, Tanh }
    /// PTX's `prmt` modes: none, `f4e`, `b4e`, `rc8`, `ecl`, `ecr`, `rc16`.
    PermuteMode in 8 { Index, Forward, Backward, Replicate8, ClampLeft, ClampRight, Replicate16 }
    /// `dp4a`, `dp2a.lo` and `dp2a.hi`.
    DotMode in 8 { Four, TwoLow, TwoHigh }
    /// What `F2FP` does. See [`Op::FloatPack`](crate::Op::FloatPack).
    PackMode in 8 { PackAB, PackB, MergeC, PackABMergeC, UnpackB, UnpackBMergeC }

    MemSize in 7 { B32, B64, B128, U8, S8, U16, S16 }
    /// `Constant` is a non-coherent load. `Strong` is a relaxed or volatile access within its [`Scope`].
    Order in 0 { Weak, Constant, Strong, Mmio }
    /// Leave it at the default for weak and constant accesses. `Sm` is what a `.cta` access uses from sm_80 on.
    /// `Context` (`MEMBAR.VC`) is the GPU and the other engines that work for the same process.
    Scope in 1 { Cta, Sm, Gpu, System, Context }
    Eviction in 2 { Normal, First, Last, LastUse, Unchanged, NoAllocate }
    /// How many bytes around a load go to L2.
    Prefetch in 9 { None, B64, B128, B256 }
    /// What a shared access multiplies its base register by.
    AddressScale in 9 { X1, X4, X8, X16 }
    /// `CompareStore` (`CAST`) stores like `CompareSwap`, but returns 1 if it stored and 0 if not.
    /// `Count` (`POPC.INC`) adds 1 for each active lane and reads no data. `Arrive` is sm_80's `mbarrier.arrive`.
    AtomicOp in 8 { Add, Min, Max, Increment, Decrement, And, Or, Xor, Exchange, CompareSwap, CompareStore, Count, Arrive }
    /// The f32 types flush subnormals. The wide vectors take two or four registers.
    AtomicType in 7 { U32, S32, U64, S64, F32, F16x2, F64, Bf16x2, B128, F32x2, F32x4, F16x4, F16x8, Bf16x4, Bf16x8 }
    Space in 8 { Global, Local, Shared, ClusterShared }
    CacheOp in 8 { PrefetchL1, PrefetchL2, WriteBack, Invalidate, InvalidateAll, Reset, ResetL2, DemoteL2, PromoteL2 }

    ShuffleMode in 8 { Index, Up, Down, Butterfly }
    VoteMode in 8 { All, Any, Equal }
    /// `REDUX`'s function.
    Reduction in 8 { And, Or, Xor, Sum, Min, Max }
    /// `Count`, `And` and `Or` wait like `Sync`, and reduce a predicate over the threads.
    BarrierMode in 8 { Sync, Arrive, Count, And, Or }
    /// A further condition on a branch. `Divergent` is taken only if the active lanes are not all of the warp's live
    /// lanes (or of those in the mask operand), `Convergent` only if they are, `Uniform` only if all active lanes
    /// agree.
    BranchMode in 8 { Plain, Uniform, Divergent, Convergent }

    /// M, N and K of a warp's matrix product.
    MatrixShape in 8 {
        M16N8K8, M16N8K16, M16N8K4, M16N8K32, M16N8K64, M16N8K128, M16N8K256, M8N8K4, M8N8K16, M8N8K32, M8N8K128
    }
    /// Which part of Volta's `HMMA.884` this is.
    MatrixStep in 7 { First, Second, Third, Fourth }
    /// How many 8 by 8 matrices move.
    MatrixCount in 7 { One, Two, Four }

    Dimension in 9 { D1, D2, D3, Cube, Array1D, Array2D, ArrayCube }
    /// Where a texture's level of detail comes from.
    LevelMode in 8 { Automatic, Zero, Bias, Explicit }
    /// What `TXQ` gives: width, height, depth and levels; the format and sample count; a sample's position.
    TextureQuery in 8 { Dimensions, Format, SamplePosition }
    /// What a surface access does out of range: clamp the coordinates, read zero and write nothing, or trap.
    OutOfRange in 9 { Clamp, Ignore, Trap }
    /// A surface's `Dimension`, in a field apart from `MemSize` and `AtomicType`.
    SurfaceShape in 10 { D1, D2, D3, Array1D, Array2D, Buffer }

    /// What an arrival adds to a transaction barrier, where `n` is its operand: one arrival and `n` expected bytes,
    /// one arrival (`A1T0`), one expected byte (`A0T1`), `n` expected bytes (`A0TR`), `n` completed bytes (`A0TX`),
    /// or `n` arrivals (`ART0`).
    Arrival in 8 { OneAndExpect, One, ExpectOne, Expect, Complete, Count }
    /// Where a bulk copy reads and writes.
    BulkDirection in 9 { GlobalToShared, SharedToGlobal, SharedToShared }

    TensorRank in 10 { One, Two, Three, Four, Five }

    /// Before Volta: `.PO` adds one more. `IADD3` can shift `a + b`, with its carry, by 16 before it adds `c`.
    Sum in 8 { Plain, PlusOne, ShiftedRight, ShiftedLeft }
    /// What `XMAD` adds: `c`, a half of it, `c` less 65536 for each negative cross product (`CSFU`), or `c + (b << 16)`.
    Addend in 8 { Whole, Low, High, SignFixed, PlusShiftedB }
    /// `XMAD.PSL` shifts the product left by 16.
    Product in 9 { Plain, Shifted }
    /// Which half of the result a packed op writes, from the same half of what it computes, keeping the other.
    Merge in 10 { None, Low, High }
    Bitwise in 8 { And, Or, Xor, Second }
    /// What a logic op says of its result. Under `ReadsCodes`, zero means that the lower word was zero too.
    ResultTest in 9 { NonZero, Zero, True, False }
    BitOrder in 8 { Plain, Reversed }
    /// What true is in a register: 1.0, or all ones.
    Truth in 10 { Float, Mask }
    /// Which word of a wider minimum or maximum this is. The top one goes first, and sets the codes.
    WordOfMany in 8 { Only, Low, Middle, High }
    /// A test of the condition codes: zero, sign, carry and overflow.
    CodeTest in 9 {
        True, False, Lt, Eq, Le, Gt, Ne, Ge, Ordered, Unordered, LtU, EqU, LeU, GtU, NeU, GeU,
        NoOverflow, NoCarry, NoSign, NotAbove, Above, Sign, Carry, Overflow
    }
    /// A kind of entry of the reconvergence stack.
    Token in 8 { Sync, Break, Continue, Return, LongJump }
    VideoOp in 8 { Add, AddPlusOne, Average, Difference, Min, Max, ShiftLeft, ShiftRight, Compare }
    /// What a video op does with its result and `c`: nothing, combine them, or put it in a part of `c`.
    SecondOp in 9 { None, Add, Min, Max, LowHalf, HighHalf, FirstByte, ThirdByte }
    Signedness in 10 { Signed, Unsigned }
    ResultShift in 9 { None, By7, By15 }
    /// Where a texture op has its results and arguments. `Joined` puts all results in `d`. `Packed` does too, and
    /// fills `a` with four arguments, the handle first, before it uses `b`.
    TextureLayout in 10 { Split, Joined, Packed }
}

/// A modifier of an op that is only ever assembled, by its code in the word.
#[derive(Clone, Copy)]
pub(crate) struct Setting {
    pub field: u32,
    pub code: u64,
}

impl Modifier for Setting {
    fn placed(self) -> (u128, u128) {
        let shift = self.field * FIELD_BITS;
        (((1 << FIELD_BITS) - 1) << shift, u128::from(self.code) << shift)
    }
}

/// N of a warpgroup's matrix product: a multiple of 8, up to 256.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Columns(pub u32);

impl Modifier for Columns {
    fn placed(self) -> (u128, u128) {
        (((1 << FIELD_BITS) - 1) << Self::SHIFT, u128::from(self.0 / 8 - 1) << Self::SHIFT)
    }
}

impl Choice for Columns {
    const SHIFT: u32 = 8 * FIELD_BITS;

    fn from_index(index: usize) -> Self {
        Columns(8 * (index as u32 + 1))
    }
}

impl<A: Modifier, B: Modifier> Modifier for (A, B) {
    fn placed(self) -> (u128, u128) {
        let (first, second) = (self.0.placed(), self.1.placed());
        (first.0 | second.0, first.1 | second.1)
    }
}

impl<T: Modifier> Modifier for Option<T> {
    fn placed(self) -> (u128, u128) {
        self.map_or((0, 0), T::placed)
    }
}

/// Marks a type as that of the sources: `Source(FloatType::F64)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Source<T>(pub T);

/// Source types lie two fields above result types.
const SOURCE_SHIFT: u32 = 2 * FIELD_BITS;

impl<T: Choice> Modifier for Source<T> {
    #[inline]
    fn placed(self) -> (u128, u128) {
        let (mask, bits) = self.0.placed();
        (mask << SOURCE_SHIFT, bits << SOURCE_SHIFT)
    }
}

impl<T: Choice> Choice for Source<T> {
    const SHIFT: u32 = T::SHIFT + SOURCE_SHIFT;

    #[inline]
    fn from_index(index: usize) -> Self {
        Source(T::from_index(index))
    }
}

/// A modifier that is on or off. Each [`Op`](crate::Op) says which it takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Flag {
    /// `.FTZ`: subnormal sources and results become zero.
    FlushToZero,
    /// `.FMZ`: flushes, and zero times anything is zero.
    ZeroTimesAnything,
    /// `.SAT`: clamps to [0, 1], NaN to 0; for integers, to the type's range.
    Saturate,
    /// `.SATFINITE`: infinities become the largest finite value.
    SaturateFinite,
    /// `.RELU`: negative results become zero.
    Relu,
    /// `.NAN`: a NaN source gives NaN.
    PropagateNan,
    /// `.XORSIGN`: the result's sign is the XOR of the sources' signs.
    XorSign,
    /// `.NTZ`, which ptxas sets on each 32-bit `F2I`: NaN converts to zero.
    NanToZero,
    /// `.BF`: true is 1.0, not all ones.
    BoolFloat,
    /// `.BF16_V2`: the halves are bfloat16.
    Bfloat,
    /// `.F32`: a packed op gives one f32, from its low lanes.
    WideResult,
    /// `.MMA`: the same result from another pipe.
    MatrixPipe,
    /// `.X` or `.EX`: the upper part of a wider operation, with carries in.
    Extended,
    /// `.HI`.
    High,
    /// `.R`.
    Right,
    /// `.W`: counts are taken modulo the width, not clamped to it.
    Wrap,
    /// `.SX32`.
    SignExtend,
    /// `FLO.SH`.
    ShiftAmount,
    /// `.ACC`.
    Accumulate,
    /// `.PAND`, or `HSETP2.H_AND`.
    PredicateAnd,
    /// `CS2R.32`, or `[R2.U32+UR4]`: one register where a pair is usual.
    Narrow,
    /// `MATCH.ALL`, `NANOSLEEP.WARP`.
    All,
    /// A `CALL` without `.NOINC`, or a `RET` without `.NODEC`: keeps count of the depth for the debugger.
    CountsDepth,
    /// `BMOV.CLEAR`.
    Clear,
    /// `.ABS`: an address in place of a target.
    Absolute,
    /// `WARPSYNC.EXCLUSIVE`.
    Exclusive,
    /// `WARPSYNC.COLLECTIVE`.
    Collective,
    /// `BAR` without `.DEFER_BLOCKING`.
    BlockAtOnce,
    /// `MEMBAR.SC`.
    SequentiallyConsistent,
    /// `CAST.SPIN`: of the lanes that share a bank only one tries.
    Spin,
    /// `LDGSTS.BYPASS`: L1 keeps no copy.
    Bypass,
    /// `LDGSTS.ZFILL`.
    ZeroFill,
    Transpose,
    Sparse,
    /// `.AOFFI`: texel offsets.
    Offsets,
    /// `.DC`: depth comparison.
    DepthCompare,
    /// `.NODEP`.
    NoDependence,
    /// The other of two encodings that mean the same, such as `[R2+URZ]` for `[R2]`.
    Alternate,
    /// An unused register field holds RZ, not zero, which changes nothing.
    FilledGap,
    /// Reuse bits on an instruction that has no operand cache, which change nothing. cuBLAS has them.
    IdleReuse,
    /// In the reuse bits, the first and the last of a run of texture fetches that are issued together.
    BatchStart,
    BatchEnd,
    /// Before sm_90, a descriptor that is not the kernel's default one.
    ExplicitDescriptor,
    /// `LDS.U`: a hint that the lanes may share addresses.
    SameAddressHint,
    /// `BRA.U.ANY`: all active lanes jump if any would. `R2UR.OR`: `p` is only ever set.
    Any,
    /// `HFMA2.OOB`: PTX's `fma.oob`.
    OutOfBounds,
    /// `BMOV.PQUAD`: the mask grows to whole quads.
    WholeQuads,
    /// `NANOSLEEP.SYNCS`: a transaction barrier may end the sleep.
    WakeOnBarrier,
    /// `TEX.SCR`: the arguments, at most four, are split evenly between `a` and `b`, with the odd one in `a`.
    SplitArguments,
    /// `.NDV`: the lanes of a quad are taken to be converged.
    NoDivergence,
    /// `TLD.MS`: the last argument is a sample's index.
    Multisample,
    /// `TLD.CL`: coordinates are clamped.
    Clamp,
    /// `.BA`: a surface's x coordinate counts bytes.
    ByteAddress,
    /// `SUST.P`: converts the channels, as many as `MemSize` has words, to the surface's format.
    Formatted,
    /// `SURED.SD32`: the surface's format says whether it is signed.
    SignFromSurface,
    /// Of two 8-bit float matrices, the second has the other format.
    MixedFormats,
    NegateA,
    NegateB,
    TransposeA,
    TransposeB,
    /// `gsb0`: the last warpgroup product of a group.
    EndsGroup,
    /// `SYNCS.TRYWAIT`: may wait a while for the phase to end.
    TryWait,
    /// `SYNCS.RED`: gives no result, and may reach another block's barrier.
    NoResult,
    /// `SYNCS.OPTOUT`: later phases expect that many fewer arrivals.
    OptOut,
    /// `SYNCS.TMASK`: PTX's `.noComplete`.
    NoComplete,
    /// `ARRIVES.TRANSCNT`: counts as a finished transaction, not as an arrival.
    Transaction,
    Multicast,
    /// `.IM2COL`.
    ImageToColumns,
    /// `.CC`: writes the condition codes.
    SetsCodes,
    /// `.X` before Volta, or a [`CodeTest`]: reads them.
    ReadsCodes,
    /// `.S` before Maxwell: afterwards the lanes do as at a `SYNC`.
    ThenSyncs,
}

impl Modifier for Flag {
    #[inline]
    fn placed(self) -> (u128, u128) {
        let bit = 1 << (FIELDS * FIELD_BITS + self as u32);
        (bit, bit)
    }
}

impl IntType {
    /// Of one element.
    pub const fn bits(self) -> u32 {
        use IntType::*;
        match self {
            S64 | U64 => 64,
            S32 | U32 => 32,
            S16 | U16 | S16x2 | U16x2 => 16,
            S8 | U8 => 8,
            S4 | U4 => 4,
            S2 | U2 => 2,
        }
    }

    pub const fn is_signed(self) -> bool {
        use IntType::*;
        matches!(self, S64 | S32 | S16 | S16x2 | S8 | S4 | S2)
    }
}

impl MemSize {
    pub const fn bytes(self) -> u32 {
        match self {
            MemSize::U8 | MemSize::S8 => 1,
            MemSize::U16 | MemSize::S16 => 2,
            MemSize::B32 => 4,
            MemSize::B64 => 8,
            MemSize::B128 => 16,
        }
    }
}

impl AtomicType {
    pub const fn bytes(self) -> u32 {
        use AtomicType::*;
        match self {
            U32 | S32 | F32 | F16x2 | Bf16x2 => 4,
            U64 | S64 | F64 | F32x2 | F16x4 | Bf16x4 => 8,
            B128 | F32x4 | F16x8 | Bf16x8 => 16,
        }
    }
}

impl MatrixShape {
    pub const fn dimensions(self) -> (u32, u32, u32) {
        use MatrixShape::*;
        match self {
            M16N8K4 => (16, 8, 4),
            M16N8K8 => (16, 8, 8),
            M16N8K16 => (16, 8, 16),
            M16N8K32 => (16, 8, 32),
            M16N8K64 => (16, 8, 64),
            M16N8K128 => (16, 8, 128),
            M16N8K256 => (16, 8, 256),
            M8N8K4 => (8, 8, 4),
            M8N8K16 => (8, 8, 16),
            M8N8K32 => (8, 8, 32),
            M8N8K128 => (8, 8, 128),
        }
    }
}
