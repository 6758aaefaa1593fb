//! One instruction, independent of its encoding.

use crate::*;

pub const MAX_OPERANDS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Instruction {
    pub op: Op,
    /// The lanes where it holds take part. An op on uniform registers has a uniform guard; PT serves for both.
    pub guard: Operand,
    pub modifiers: Modifiers,
    /// The op's list, then [`Operand::NONE`].
    pub operands: [Operand; MAX_OPERANDS],
    pub control: Control,
}

impl Instruction {
    /// An unguarded instruction with default modifiers. `operands` is the op's whole list.
    #[inline]
    pub fn new(op: Op, operands: &[Operand]) -> Instruction {
        debug_assert_eq!(operands.len(), op.slots().len(), "{op:?} takes {:?}", op.slots());
        let mut all = [Operand::NONE; MAX_OPERANDS];
        all[..operands.len()].copy_from_slice(operands);
        Instruction { op, guard: Operand::PT, modifiers: Modifiers::NONE, operands: all, control: Control::default() }
    }

    #[inline]
    #[must_use]
    pub fn with(self, modifier: impl Modifier) -> Instruction {
        Instruction { modifiers: self.modifiers.with(modifier), ..self }
    }

    #[inline]
    #[must_use]
    pub fn guarded(self, guard: Operand) -> Instruction {
        Instruction { guard, ..self }
    }

    #[inline]
    pub fn has(&self, modifier: impl Modifier) -> bool {
        self.modifiers.has(modifier)
    }

    #[inline]
    pub fn get<T: Choice>(&self) -> T {
        self.modifiers.get()
    }

    #[inline]
    pub fn definitions(&self) -> &[Operand] {
        &self.operands[..self.op.definitions()]
    }

    #[inline]
    pub fn sources(&self) -> &[Operand] {
        &self.operands[self.op.definitions()..self.op.slots().len()]
    }

    /// How many consecutive registers the operand in `slot` covers. Two are aligned to two, and more to four.
    pub fn width(&self, slot: usize) -> u32 {
        use Op::*;
        let pair_if = |wide: bool| 1 + u32::from(wide);
        let data = || self.get::<MemSize>().bytes().div_ceil(4);
        let atomic = || self.get::<AtomicType>().bytes() / 4;
        let base = || pair_if(!self.has(Flag::Narrow));
        match (self.op, slot) {
            (ReadSpecialPair, 0) => base(),
            (IntMulAddWide, 0 | 4) | (IntMulAddHigh, 4) => 2,
            (DoubleAdd | DoubleMul | DoubleMulAdd, _) | (DoubleCompare, 2 | 3) => 2,
            (FloatToFloat | IntToFloat, 0) | (FloatToInt, 1) | (FloatRound, _) => pair_if(self.has(FloatType::F64)),
            (FloatToFloat, 1) => pair_if(self.has(Source(FloatType::F64))),
            (FloatToInt, 0) | (IntToFloat, 1) | (Match, 2) => pair_if(self.get::<IntType>().bits() == 64),
            (LoadGlobal | LoadGeneric | LoadShared | LoadLocal | LoadConstant, 0) => data(),
            (StoreGlobal | StoreGeneric | StoreShared | StoreLocal, 3) => data(),
            (AtomicGlobal | AtomicGeneric | AtomicShared, 0) if self.has(AtomicOp::CompareStore) => 1,
            (AtomicGlobal | AtomicGeneric | AtomicShared, 0 | 5 | 6) | (ReduceGlobal, 3) => atomic(),
            (LoadGlobal | LoadGeneric, 1) | (AtomicGlobal | AtomicGeneric | QuerySpace, 2) | (CopyAsync, 3) => base(),
            (StoreGlobal | StoreGeneric | ReduceGlobal | CacheControl, 0) => base(),
            (LoadGlobal | LoadGeneric, 2) | (AtomicGlobal | AtomicGeneric | QuerySpace, 3) | (CopyAsync, 4) => 2,
            (StoreGlobal | StoreGeneric | ReduceGlobal | CacheControl, 1) => 2,
            (LoadMatrix, 0) | (StoreMatrix, 3) => 1 << self.get::<MatrixCount>() as u32,
            (FloatMatrixMulAdd | IntMatrixMulAdd | DoubleMatrixMulAdd, 0..=3) => self.fragment_width(slot),
            (TextureSample | TextureLoad | TextureGather, 0 | 1 | 3 | 4) => self.texture_width(slot),
            (BranchIndirect | Call | Return, 2) | (LoadAddress, 0) => 2,
            _ => 1,
        }
    }

    fn fragment_width(&self, slot: usize) -> u32 {
        let (m, n, k) = self.get::<MatrixShape>().dimensions();
        let float_bits = |float| match float {
            FloatType::F64 => 64,
            FloatType::F32 | FloatType::Tf32 => 32,
            FloatType::F16 | FloatType::Bf16 => 16,
            FloatType::E4m3 | FloatType::E5m2 => 8,
        };
        let (source_bits, result_bits) = match self.op {
            Op::FloatMatrixMulAdd => (float_bits(self.modifiers.source()), float_bits(self.get())),
            Op::IntMatrixMulAdd => (self.get::<IntType>().bits(), 32),
            _ => (64, 64),
        };
        let bits = match slot {
            1 => (m * k * source_bits) >> u32::from(self.has(Flag::Sparse)),
            2 => k * n * source_bits,
            _ => m * n * result_bits,
        };
        bits.div_ceil(32 * 32)
    }

    fn texture_width(&self, slot: usize) -> u32 {
        let channels = self.operands[6].value.count_ones();
        let coordinates = match self.get() {
            Dimension::D1 => 1,
            Dimension::D2 | Dimension::Array1D => 2,
            Dimension::D3 | Dimension::Cube | Dimension::Array2D => 3,
            Dimension::ArrayCube => 4,
        };
        let level = matches!(self.get(), LevelMode::Bias | LevelMode::Explicit);
        match slot {
            0 => channels.min(2),
            1 => channels.saturating_sub(2),
            3 => coordinates,
            _ => u32::from(level) + u32::from(self.has(Flag::Offsets)) + u32::from(self.has(Flag::DepthCompare)),
        }
    }
}
