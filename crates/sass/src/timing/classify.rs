//! Each instruction's pipe, class and costs.

use super::{Class, Generation, Pipe, Queue, Timing};
use crate::{
    Arch, BarrierMode, Flag, FloatType, Instruction, MatrixShape, Op, Operand, OperandKind, RegisterFile, Target,
};

impl Target {
    /// Looks at the op, the modifiers, the guard and the kinds of operand, so registers may still be virtual.
    pub fn timing(&self, instruction: &Instruction) -> Timing {
        let arch = self.arch();
        let generation = match arch.number() {
            90.. => Generation::Hopper,
            80.. => Generation::Ampere,
            70.. => Generation::Turing,
            50.. => Generation::Maxwell,
            30.. => Generation::Kepler,
            _ => Generation::Fermi,
        };
        let base = Timing {
            pipe: Pipe::Control,
            issue_interval: 1,
            latency: 1,
            writes_late: false,
            queue: None,
            minimum_stall: 1,
            drains: false,
            flushes_reads: false,
            late_file: None,
            class: Class::Unit,
            depth: 0,
            generation,
            guarded: instruction.guard != Operand::PT,
            wide: false,
        };
        if generation < Generation::Turing {
            return base.older(instruction, arch);
        }
        let uniform_result = instruction.op.definitions() > 0
            && matches!(instruction.operands[0].kind, OperandKind::UniformGpr | OperandKind::UniformPredicate);
        let uniform = uniform_result
            || instruction.op == Op::RegisterToPredicates && instruction.operands[0].kind != OperandKind::Gpr;
        if uniform { base.uniform(instruction) } else { base.per_lane(instruction, arch) }
    }
}

impl Timing {
    pub(super) fn fixed(self, pipe: Pipe, class: Class, issue_interval: u8, latency: u16) -> Timing {
        Timing { pipe, class, issue_interval, latency, ..self }
    }

    fn variable(self, pipe: Pipe, class: Class, issue_interval: u8, latency: u16) -> Timing {
        self.fixed(pipe, class, issue_interval, latency).counted()
    }

    pub(super) fn counted(self) -> Timing {
        Timing { writes_late: true, late_file: Some(RegisterFile::Gpr), ..self }
    }

    pub(super) fn queued(self, queue: Queue) -> Timing {
        Timing { queue: Some(queue), ..self }
    }

    pub(super) fn stalling(self, minimum_stall: u8) -> Timing {
        Timing { minimum_stall, ..self }
    }

    fn uniform(self, instruction: &Instruction) -> Timing {
        match instruction.op {
            Op::Move => self.fixed(Pipe::Uniform, Class::UniformMove, 1, 2),
            Op::LoadConstant => self.fixed(Pipe::Uniform, Class::UniformLoad, 1, 2),
            Op::Vote | Op::Elect => self.fixed(Pipe::Uniform, Class::UniformVote, 1, 2),
            Op::ToUniform if self.generation == Generation::Hopper => self.fixed(Pipe::Alu, Class::ToUniform, 2, 13),
            Op::ToUniform => self.variable(Pipe::Control, Class::Unit, 2, 13),
            Op::WarpReduce => self.variable(Pipe::Control, Class::Unit, 8, 24).queued(Queue::Reduction),
            Op::ReadSpecial => self.variable(Pipe::Control, Class::Unit, 2, 24).queued(Queue::UniformSpecial),
            Op::GrowRegisters => self.variable(Pipe::Control, Class::Unit, 2, 24),
            Op::TransactionInit => Timing {
                late_file: Some(RegisterFile::UniformGpr),
                ..self.variable(Pipe::Memory, Class::UniformLoad, 2, 30).queued(Queue::Shared)
            },
            _ => self.fixed(Pipe::Uniform, Class::Uniform, 2, 6),
        }
    }

    fn per_lane(self, instruction: &Instruction, arch: Arch) -> Timing {
        use Op::*;
        let turing = self.generation == Generation::Turing;
        let half = |class| self.fixed(Pipe::Half, class, 2, if turing { 6 } else { 4 });
        let memory = |queue, latency| self.variable(Pipe::Memory, Class::Address, 2, latency).queued(queue);
        let control = self.fixed(Pipe::Control, Class::Branch, 1, 1);
        match instruction.op {
            FloatAdd | FloatMul | FloatMulAdd | QuadAdd => {
                self.fixed(Pipe::Fma, Class::Fma, if arch >= Arch::SM86 { 1 } else { 2 }, 4)
            }
            IntMulAdd | IntAdd | DotProduct => self.fixed(Pipe::Fma, Class::Fma, 2, 4),
            IntMulAddWide => self.fixed(Pipe::Fma, Class::Wide, 4, 5),
            IntMulAddHigh => self.fixed(Pipe::Fma, Class::High, 4, 5),
            HalfMulAdd if instruction.has(Flag::MatrixPipe) => self.fixed(Pipe::Double, Class::Double, 2, 10),
            HalfAdd if instruction.has(Flag::WideResult) && !turing => half(Class::HalfWide),
            HalfAdd | HalfMul | HalfMulAdd => half(Class::Half),
            HalfMinMax | HalfSet | HalfCompare => half(if turing { Class::Half } else { Class::HalfCompare }),
            // Code for an earlier architecture also runs on chips with next to no f64 units, and so needs counters.
            DoubleAdd | DoubleMul | DoubleMulAdd | DoubleCompare => match arch.number() {
                90.. => self.fixed(Pipe::Double, Class::Double, 2, 8),
                70 | 80 => self.variable(Pipe::Double, Class::Double, 4, 10).queued(Queue::Double),
                _ => self.variable(Pipe::Double, Class::Double, 16, 48).queued(Queue::Double),
            },
            FloatMatrixMulAdd | IntMatrixMulAdd | BitMatrixMulAdd | DoubleMatrixMulAdd | QuadMatrixMulAdd => {
                self.tensor(instruction, arch)
            }
            // `WARPGROUP.DEPBAR` waits for these, not a counter.
            GroupFloatMatrixMulAdd | GroupIntMatrixMulAdd | GroupBitMatrixMulAdd => self
                .fixed(Pipe::Tensor, Class::Unit, 4, 128)
                .stalling(if instruction.has(Flag::EndsGroup) { super::GROUP_WAIT_DELAY } else { 1 }),
            Vote => self.fixed(Pipe::Alu, Class::Vote, 2, 4),
            ReadSpecialPair if instruction.has(Flag::Narrow) => self.fixed(Pipe::Alu, Class::Alu, 2, 4),
            ReadSpecialPair => self.fixed(Pipe::Alu, Class::Pair, 2, 6),
            LoadAddress => self.fixed(Pipe::Alu, Class::Pair, 2, 6).stalling(7),
            Transcendental | FloatToFloat | FloatToInt | IntToFloat | FloatRound | FloatCheckDivide | PopCount
            | FindLeadingOne | BitReverse => {
                self.variable(Pipe::Transcendental, Class::Unit, 4, 18).queued(Queue::Transcendental)
            }
            LoadShared | StoreShared | AtomicShared | LoadMatrix | StoreMatrix | Shuffle | TransposeMatrix => {
                memory(Queue::Shared, 24)
            }
            TransactionArrive | TransactionTest | TransactionInvalidate | StoreAsync | ReduceAsync => {
                Timing { class: Class::Unit, ..memory(Queue::Shared, 30) }
            }
            LoadLocal | StoreLocal | LocalCacheControl | QuerySpace => memory(Queue::Global, 34),
            CacheControl => memory(Queue::Global, 34).stalling(11),
            LoadGlobal | LoadGlobalIf | LoadGeneric | StoreGlobal | StoreGeneric | AtomicGlobal | AtomicGeneric
            | ReduceGlobal | CopyAsync | CommitCopies | CopyArrive => memory(Queue::Global, 260),
            LoadConstant => self.variable(Pipe::Constant, Class::Unit, 2, 28).queued(Queue::Constant),
            TextureSample | TextureLoad | TextureGather | TextureGradient | TextureInfo | SurfaceLoad
            | SurfaceStore | SurfaceReduce => self.variable(Pipe::Texture, Class::Unit, 4, 280).queued(Queue::Texture),
            BulkCopy | BulkReduce | BulkPrefetch | TensorLoad | TensorStore | TensorReduce | TensorPrefetch
            | TensorMapControl | CommitBulk => Timing {
                late_file: Some(RegisterFile::UniformGpr),
                ..self.variable(Pipe::Memory, Class::Unit, 2, 600).queued(Queue::Bulk)
            },
            ReadSpecial | Match | BarrierResult => self.variable(Pipe::Control, Class::Unit, 2, 24),
            AsyncFence | ShrinkRegisters => self.variable(Pipe::Control, Class::Unit, 2, 24).stalling(2),
            Barrier => {
                let deferred =
                    if turing { instruction.has(Flag::Alternate) } else { !instruction.has(Flag::BlockAtOnce) };
                let flushes_reads = !(deferred || self.guarded || instruction.has(BarrierMode::Arrive));
                Timing {
                    flushes_reads,
                    ..self.variable(Pipe::Control, Class::Address, 1, 1).stalling(if turing { 5 } else { 6 })
                }
            }
            MemoryFence => self.stalling(if turing { 5 } else { 6 }).queued(Queue::Global),
            ErrorBarrier | ClusterErrorBarrier => Timing { drains: true, ..self },
            ConvergenceMove => Timing { latency: 12, ..control.counted().stalling(5) },
            ReadResumeAddress | WriteResumeAddress => self.fixed(Pipe::Control, Class::Pair, 6, 11).stalling(11),
            Branch | BranchIndirect | Call | Return | Exit | Trap | ConvergenceWait | ConvergenceBreak | WarpSync
            | EndCollective | Yield | Sleep => control.stalling(5),
            ConvergenceSetup => control,
            WaitCounter => self.stalling(4),
            GroupArrive => self.stalling(6),
            GroupWait => self.stalling(2),
            ClusterArrive | ClusterWait | ReleaseDependents | AwaitPrerequisites | SetSharedSize | ProfilerEvent
            | Nop => self,
            Move | MoveInQuad | Select | Permute | PredicatesToRegister | RegisterToPredicates | IntAdd3 | ShiftAdd
            | IntCompare | IntMinMax | IntAddMinMax | IntMinMax3 | IntAbs | AbsDifference | AbsDifference4 | Logic3
            | PredicateLogic3 | FunnelShift | BitMask | ExtendBits | FloatMinMax | FloatCompare | FloatSet
            | FloatSelect | IntToFloatFast | FloatPack | FloatToIntPack | IntToInt | IntPack => {
                self.fixed(Pipe::Alu, Class::Alu, 2, 4)
            }
            ToUniform | WarpReduce | Elect | GrowRegisters | TransactionInit | LongAdd3 => self.uniform(instruction),
            // The ops from before Volta have no form here.
            _ => self,
        }
    }

    fn tensor(self, instruction: &Instruction, arch: Arch) -> Timing {
        let turing = self.generation == Generation::Turing;
        let (rows, ..) = instruction.get::<MatrixShape>().dimensions();
        let double = instruction.op == Op::DoubleMatrixMulAdd;
        let depth = match instruction.op {
            Op::QuadMatrixMulAdd if instruction.has(FloatType::F16) => 13,
            Op::QuadMatrixMulAdd => 10,
            // On Hopper only its counter says when it is done.
            Op::DoubleMatrixMulAdd if arch >= Arch::SM90 => 0,
            Op::DoubleMatrixMulAdd => 25,
            _ if rows == 8 => {
                if turing {
                    10
                } else {
                    13
                }
            }
            _ if turing => 14,
            // The longer products are those whose B takes more than one register.
            _ if instruction.width(2) > 1 => 24,
            _ => 16,
        };
        let fixed = Timing {
            depth,
            ..self.fixed(Pipe::Tensor, Class::Tensor, (depth / 3).max(4), if double { 32 } else { depth.into() })
        };
        let counted = match arch.number() {
            70 | 72 => false,
            80.. => double,
            _ => true,
        };
        if counted { fixed.counted().queued(if double { Queue::Double } else { Queue::Tensor }) } else { fixed }
    }
}
