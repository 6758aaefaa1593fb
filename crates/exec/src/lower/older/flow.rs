//! Control flow on the reconvergence stack, and the locks of shared memory.

use sass::{BarrierMode, BranchMode, Flag, Instruction, MemSize, Op, Operand, Token};

use super::{codes, like};
use crate::access::AddressSpace;
use crate::engine::masks::Bits;
use crate::engine::operation::{Action, Control, Operation};
use crate::engine::registers::{At, Condition};
use crate::engine::stack::Stacked;
use crate::fault::AccessKind;
use crate::lower::{Lowering, Refused, condition, flag};
use crate::program::index_of;

fn stacked(control: Stacked, condition: Condition) -> Action {
    Action::Other(Box::new(Control::Stacked(control)), condition)
}

impl Lowering<'_> {
    /// The operation for an instruction that is control flow.
    pub(in crate::lower) fn older_control(
        &mut self,
        index: usize,
        i: &Instruction,
    ) -> Result<Option<Operation>, Refused> {
        let ([first, second, third, ..], mut guard, test) = (i.operands, condition(i.guard), codes::test(i));
        let target = || index_of(self.sections, self.address(first));
        let action = match i.op {
            Op::Branch if i.has(BranchMode::Uniform) => {
                let conditions = [std::mem::replace(&mut guard, Condition::TRUE), condition(test), Condition::TRUE];
                let (target, mode) = (target().ok_or(Refused)?, BranchMode::Uniform);
                Action::Other(Box::new(Control::BranchIf { target, mode, any: false, lanes: None, conditions }), guard)
            }
            Op::Branch => return self.control(index, &like(i, Op::Branch, &[first, test, third]).guarded(i.guard)),
            Op::Exit => Action::Exit { condition: condition(test) },
            Op::PushToken => {
                stacked(Stacked::Push { token: i.get(), target: target().ok_or(Refused)? }, Condition::TRUE)
            }
            Op::PopToken => stacked(Stacked::Pop { token: i.get(), first: None }, condition(test)),
            Op::StackCall if let Some(target) = target() => stacked(Stacked::Call { target }, Condition::TRUE),
            Op::StackCall | Op::BranchIndirect => {
                let (base, offset) = (self.address(first), self.sources([third, Operand::RZ]));
                let jump = Control::Jump { base, offset, is_call: i.op == Op::StackCall };
                Action::Other(Box::new(jump), condition(test))
            }
            Op::BarrierReduce => {
                let [.., id, threads, vote, _, _, _] = i.operands;
                let ([id, threads], mode) = (self.sources([id, threads]), i.get::<BarrierMode>());
                let barrier = Box::new(Control::Barrier { id, threads, packed: false, mode, vote: condition(vote) });
                self.barrier_result(&Instruction::new(Op::BarrierResult, &[first, second]));
                if i.has(Flag::ThenSyncs) {
                    return Err(Refused);
                }
                stacked(Stacked::Reduce { barrier, deliver: self.finish() }, Condition::TRUE)
            }
            Op::Barrier if i.has(Flag::ThenSyncs) => return Err(Refused),
            _ if i.has(Flag::ThenSyncs) => {
                self.older_effect(index, i)?;
                stacked(Stacked::Pop { token: Token::Sync, first: Some(self.finish()) }, Condition::TRUE)
            }
            _ => return self.control(index, i),
        };
        Ok(Some(Operation { guard, action }))
    }

    /// Words that are a multiple of 4 KB apart share a lock. Of the lanes that ask for one, the lowest gets it.
    pub(super) fn locked_access(&mut self, i: &Instruction) {
        let (loads, size) = (i.op == Op::LoadLocked, i.get::<MemSize>());
        let (place, kind) =
            (*i.sources().first_chunk().expect("an address"), if loads { AccessKind::Load } else { AccessKind::Store });
        let reference = self.reference(i, AddressSpace::Shared, kind, size.bytes(), place);
        // To an observer, the two are one atomic.
        self.references.iter_mut().for_each(|observed| observed.reference.kind = AccessKind::Atomic);
        let p = flag(i.operands[usize::from(loads)]);
        self.push_plain(move |gang, active, context| {
            let addresses = reference.addresses(&gang.registers);
            for warp in active.each_warp() {
                let locks = &mut context.blocks[gang.seats[warp].block].locks;
                let changed = Bits(active.masks[warp]).fold(0, |changed, lane| {
                    let word = addresses.of_lane(At::warp(warp), lane) as usize / 4;
                    let (set, bit) = (&mut locks[word / 64 % locks.len()], 1 << (word % 64));
                    let changes = (*set & bit == 0) == loads;
                    *set ^= if changes { bit } else { 0 };
                    changed | u32::from(changes) << lane
                });
                gang.registers.assign_warp(p, warp, active.masks[warp], changed);
            }
            Ok(())
        });
        if loads { self.load_into(i.operands[0], size, reference) } else { self.store_from(i.operands[4], reference) }
    }
}
