//! The rules that need only an instruction and the one before it.

use super::{Fault, Step};
use crate::timing::GROUP_WAIT_DELAY;
use crate::{Access, COUNTER_DELAY, Flag, Instruction, Op, RegisterFile};

pub fn check(code: &[Instruction], step: &Step, report: &mut impl FnMut(u32, Fault)) {
    let instruction = step.instruction;
    for &register in
        step.reads.iter().chain(step.writes).filter(|access| access.word == 1 && access.file == RegisterFile::Gpr)
    {
        let first = Access { number: register.number - 1, word: 0, ..register };
        let alignment = instruction.width(register.slot.into()).next_power_of_two().min(4);
        if !u32::from(first.number).is_multiple_of(alignment) {
            report(step.index, Fault::Misaligned { register: first, alignment });
        }
    }
    let Some(earlier) = step.index.checked_sub(1) else { return };
    let before = &code[earlier as usize];
    if (1..COUNTER_DELAY).contains(&before.control.stall) {
        let mut raised = [before.control.write_counter, before.control.read_counter].into_iter().flatten();
        if let Some(counter) = raised.find(|counter| instruction.control.wait_mask >> counter & 1 == 1) {
            report(earlier, Fault::EarlyWait { counter });
        }
    }
    let is_near = (1..GROUP_WAIT_DELAY).contains(&before.control.stall);
    if instruction.op == Op::GroupWait && before.has(Flag::EndsGroup) && is_near {
        report(earlier, Fault::EarlyGroupWait);
    }
    // The cache has an entry for each place among the sources, which only the same op is sure to share.
    for &read in step.reads.iter().filter(|read| before.op == instruction.op && read.file == RegisterFile::Gpr) {
        let slot = usize::from(read.slot);
        if before.operands[slot].is_reused() && before.operands[slot].value == instruction.operands[slot].value {
            before.for_each_write(|written| {
                if written.index() == read.index() {
                    report(earlier, Fault::StaleReuse { register: read });
                }
            });
        }
    }
}
