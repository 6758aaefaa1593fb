//! Keeps instructions clear of work that runs on without a counter to wait for.
//!
//! A warpgroup's product owns its registers until it is waited for. The allocator knows nothing of that, so the waits
//! are placed here, on real registers: before anything else touches one, and before control flow.

use sass::{Access, Flag, Instruction, Op, Operand, RegisterFile};

use super::{Expander, Mark};
use crate::machine::{Inst, Kind, RegisterSet};

#[derive(Default)]
pub struct InFlight {
    /// The line of the latest product, while any is running.
    product: Option<usize>,
    /// The accumulators of the running products, and their other general registers.
    sums: RegisterSet,
    factors: RegisterSet,
    /// No general register has been touched since the last `WARPGROUP.ARRIVE`, except these.
    touched: RegisterSet,
    /// No load from shared memory can be ahead of a copy into it.
    loads_drained: bool,
}

/// The general registers that an instruction reads, and those that it writes.
pub(super) fn general_registers(instruction: &Instruction) -> [RegisterSet; 2] {
    let (mut read, mut written) = (RegisterSet::EMPTY, RegisterSet::EMPTY);
    let add = |set: &mut RegisterSet, access: Access| {
        if access.file == RegisterFile::Gpr {
            set.insert(access.number);
        }
    };
    instruction.for_each_read(|access| add(&mut read, access));
    instruction.for_each_write(|access| add(&mut written, access));
    [read, written]
}

fn is_product(op: Op) -> bool {
    matches!(op, Op::GroupFloatMatrixMulAdd | Op::GroupIntMatrixMulAdd | Op::GroupBitMatrixMulAdd)
}

impl Expander<'_> {
    /// Forgets what a jump may not bring with it.
    pub(super) fn settle(&mut self) {
        self.finish_products();
        self.finish_fetches(self.fetches.len());
        self.in_flight.loads_drained = false;
    }

    /// What counts its own lines, or jumps, must have nothing put inside it.
    #[inline]
    pub(super) fn settle_before(&mut self, inst: &Inst) {
        let is_plain = |op: Op| !matches!(op, Op::Call | Op::Return | Op::Exit | Op::Trap);
        let goes_on = match inst.kind {
            Kind::Op(op) => {
                is_plain(self.function.ops[op as usize].instruction.op)
                    && !inst.traits.has(crate::machine::Traits::MEETS_ELSEWHERE)
            }
            Kind::Move { .. } | Kind::Swap { .. } => true,
            _ => false,
        };
        if !goes_on {
            self.settle();
        }
    }

    fn finish_products(&mut self) {
        if let Some(last) = self.in_flight.product.take() {
            self.lines[last].instruction = self.lines[last].instruction.with(Flag::EndsGroup);
            self.append(Instruction::new(Op::GroupWait, &[Operand::immediate(0)]), Mark::None);
        }
    }

    /// Adds what must come before the instruction, and tells whether that is still needed itself.
    #[inline]
    pub(super) fn keep_clear(&mut self, instruction: &Instruction) -> bool {
        match instruction.op {
            Op::GroupWait => {
                self.finish_products();
                return false;
            }
            Op::CopyAsync if !std::mem::replace(&mut self.in_flight.loads_drained, true) => {
                // ptxas spaces a copy from earlier loads with these, which never run.
                let filler =
                    Instruction::new(Op::LoadShared, &[Operand::RZ, Operand::RZ, Operand::URZ, Operand::immediate(0)]);
                (0..3).for_each(|_| self.append(filler.guarded(Operand::NOT_PT), Mark::None));
            }
            Op::LoadShared | Op::LoadGeneric | Op::LoadMatrix => self.in_flight.loads_drained = false,
            _ => {}
        }
        if is_product(instruction.op) {
            self.start_product(instruction);
        } else if self.in_flight.product.is_some() {
            let ([read, written], InFlight { sums, factors, .. }) = (general_registers(instruction), &self.in_flight);
            if (read | written) & *sums != RegisterSet::EMPTY || written & *factors != RegisterSet::EMPTY {
                self.finish_products();
            }
            self.in_flight.touched |= read | written;
        }
        true
    }

    fn start_product(&mut self, product: &Instruction) {
        let [read, sums] = general_registers(product);
        let factors = read - sums;
        // Products of one shape may follow each other on the same accumulators.
        let continues = self.in_flight.product.map(|last| &self.lines[last].instruction).is_some_and(|last| {
            (last.op, last.operands[0], last.width(0)) == (product.op, product.operands[0], product.width(0))
        });
        let InFlight { sums: busy, factors: held, .. } = self.in_flight;
        if factors & busy != RegisterSet::EMPTY || !continues && sums & (busy | held) != RegisterSet::EMPTY {
            self.finish_products();
        }
        if self.in_flight.product.is_none() {
            (self.in_flight.sums, self.in_flight.factors, self.in_flight.touched) =
                (RegisterSet::EMPTY, RegisterSet::EMPTY, RegisterSet::ALL);
        }
        if (read | sums) & self.in_flight.touched != RegisterSet::EMPTY {
            self.append(Instruction::new(Op::GroupArrive, &[]), Mark::None);
            self.in_flight.touched = RegisterSet::EMPTY;
        }
        self.in_flight.sums |= sums;
        self.in_flight.factors |= factors;
        self.in_flight.product = Some(self.lines.len());
    }
}
