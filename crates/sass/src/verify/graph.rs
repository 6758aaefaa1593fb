//! The control-flow graph of a function's code, with the functions that lie inside it.

use crate::{BranchMode, Flag, Instruction, Op, Operand, Target};
use std::ops::Range;

pub struct Block {
    pub instructions: Range<usize>,
    pub successors: Vec<usize>,
    /// It ends by calling, or returning to, code that is not in view.
    pub escapes: bool,
}

/// Where an instruction can go, as indices.
#[derive(Default)]
struct Exits {
    falls_through: bool,
    jumps: Vec<usize>,
    calls: Option<usize>,
}

fn exits(code: &[Instruction], index: usize, jump_targets: &dyn Fn(u32) -> Vec<u32>) -> Option<Exits> {
    let instruction = &code[index];
    let inside = |offset: u32| Some((offset / Target::INSTRUCTION_BYTES) as usize).filter(|&index| index < code.len());
    let [target, condition, register, ..] = instruction.operands;
    let guarded = instruction.guard != Operand::PT;
    let falls_through = guarded || condition != Operand::PT;
    Some(match instruction.op {
        Op::Branch => Exits {
            falls_through: falls_through
                || !register.is_hardwired()
                || matches!(instruction.get(), BranchMode::Divergent | BranchMode::Convergent),
            jumps: inside(target.value).into_iter().collect(),
            calls: None,
        },
        Op::BranchIndirect => {
            let jumps = jump_targets(index as u32 * Target::INSTRUCTION_BYTES).into_iter().filter_map(inside).collect();
            Exits { falls_through, jumps, calls: None }
        }
        Op::Call => {
            let direct = register.is_hardwired() && !instruction.has(Flag::Absolute);
            Exits { falls_through, calls: inside(target.value).filter(|_| direct), ..Exits::default() }
        }
        Op::Return => Exits { falls_through, ..Exits::default() },
        Op::Exit => Exits { falls_through: guarded || instruction.operands[0] != Operand::PT, ..Exits::default() },
        Op::Trap => Exits { falls_through: guarded, ..Exits::default() },
        _ => return None,
    })
}

pub fn blocks(code: &[Instruction], jump_targets: &dyn Fn(u32) -> Vec<u32>) -> Vec<Block> {
    let mut starts = vec![0, code.len()];
    for (index, exits) in (0..code.len()).filter_map(|index| Some((index, exits(code, index, jump_targets)?))) {
        starts.extend(exits.jumps.into_iter().chain(exits.calls).chain([index + 1]));
    }
    starts.sort_unstable();
    starts.dedup();
    let count = starts.len() - 1;
    let block_at = |index: usize| starts.partition_point(|&start| start < index);
    let (mut blocks, mut calls) = (Vec::new(), Vec::new());
    for number in 0..count {
        let last = starts[number + 1] - 1;
        let exits = exits(code, last, jump_targets).unwrap_or(Exits { falls_through: true, ..Exits::default() });
        let escapes = exits.calls.is_none() && matches!(code[last].op, Op::Call | Op::Return);
        let continues = exits.falls_through || escapes && code[last].op == Op::Call;
        let next = (continues && number + 1 < count).then_some(number + 1);
        let successors = exits.jumps.into_iter().map(block_at).chain(next).collect();
        blocks.push(Block { instructions: starts[number]..last + 1, successors, escapes });
        calls.push(exits.calls.map(block_at));
    }
    link_calls(code, &mut blocks, &calls);
    blocks
}

/// Joins each call to its callee, and the callee's returns to what follows its calls, through one empty block for each
/// callee so that edges do not multiply. A function is taken to reach up to the next one that is called.
fn link_calls(code: &[Instruction], blocks: &mut Vec<Block>, calls: &[Option<usize>]) {
    let count = blocks.len();
    let mut callees: Vec<usize> = calls.iter().flatten().copied().collect();
    callees.sort_unstable();
    callees.dedup();
    blocks.extend(callees.iter().map(|_| Block { instructions: 0..0, successors: Vec::new(), escapes: false }));
    let exit_of =
        |block: usize| callees.partition_point(|&callee| callee <= block).checked_sub(1).map(|rank| count + rank);
    for (number, &callee) in calls.iter().enumerate() {
        let returns = code[blocks[number].instructions.end - 1].op == Op::Return;
        if let Some((callee, exit)) = callee.and_then(|callee| Some((callee, exit_of(callee)?))) {
            blocks[number].successors.push(callee);
            blocks[exit].successors.extend(Some(number + 1).filter(|&next| next < count));
        } else if let Some(exit) = exit_of(number).filter(|_| returns) {
            blocks[number].successors.push(exit);
            blocks[number].escapes = false;
        }
    }
}
