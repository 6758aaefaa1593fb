//! The last changes to code from before Volta, once its stalls and counters are known.

use sass::{Op, OperandKind, Target};

use super::Facts;
use crate::nvidia::expand::Line;

/// A jump to an instruction that waits for a token can wait for the token itself.
pub fn pop_in_place(target: &Target, lines: &mut [Line]) {
    for at in 0..lines.len() {
        let jump = lines[at].instruction;
        let Some(pop) = (jump.op == Op::Branch).then(|| lines[jump.operands[0].value as usize].instruction) else {
            continue;
        };
        if pop.op == Op::PopToken && !pop.has(sass::Token::Return) && pop.control.wait_mask == 0 {
            let stall = jump.control.stall.max(target.timing(&pop).minimum_stall);
            lines[at].instruction =
                sass::Instruction { control: sass::Control { stall, ..jump.control }, ..pop }.guarded(jump.guard);
        }
    }
}

/// Marks the registers that the next instruction reads in the same place, which then spares their banks.
pub fn reuse_operands(target: &Target, lines: &mut [Line], facts: &Facts) {
    for at in 1..lines.len() {
        let (first, next) = (lines[at - 1].instruction, lines[at].instruction);
        let is_alike = first.op == next.op && first.guard == next.guard && !facts.timings[at].writes_late;
        if !is_alike || first.control.yields || next.control.wait_mask != 0 || lines[at].is_target {
            continue;
        }
        let (mut marked, mut changed) = (first, false);
        for (slot, (own, other)) in marked.operands.iter_mut().zip(next.operands).enumerate() {
            if own.kind != other.kind {
                changed = false;
                break;
            }
            let is_kept = || facts.writes(at - 1).iter().all(|written| u32::from(written.number) != own.value);
            let is_register = slot >= first.op.definitions() && own.kind == OperandKind::Gpr && !own.is_hardwired();
            if is_register && own.value == other.value && is_kept() {
                (*own, changed) = (own.reused(), true);
            }
        }
        if changed && first.op != Op::ScaledAdd && target.encode(&marked, 0).is_ok() {
            lines[at - 1].instruction = marked;
        }
    }
}
