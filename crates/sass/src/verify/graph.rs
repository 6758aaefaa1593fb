//! The control-flow graph of a function's code, with the functions that lie inside it.

use super::stack;
use crate::{BranchMode, Encoding, Flag, Instruction, Op, Operand, OperandKind, Token};
use std::ops::Range;

pub struct Block {
    pub instructions: Range<usize>,
    pub successors: Vec<usize>,
    /// It ends by calling, or returning to, code that is not in view.
    pub escapes: bool,
}

/// Where an instruction can go, as indices.
#[derive(Default)]
pub struct Exits {
    pub falls_through: bool,
    pub jumps: Vec<usize>,
    pub calls: Option<usize>,
    pub transfer: Option<Transfer>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Transfer {
    Call,
    Return,
}

pub struct Code<'a> {
    pub instructions: &'a [Instruction],
    pub encoding: Encoding,
    /// The offsets to which the indirect branch at an offset can go.
    pub jump_targets: &'a dyn Fn(u32) -> Vec<u32>,
}

impl Code<'_> {
    pub fn inside(&self, offset: u32) -> Option<usize> {
        Some(self.encoding.index_of(offset) as usize).filter(|&index| index < self.instructions.len())
    }

    /// `resumes` is what [`stack::resumptions`] gives for the instruction.
    pub fn exits(&self, index: usize, resumes: Option<usize>) -> Option<Exits> {
        let instruction = &self.instructions[index];
        let [target, condition, register, ..] = instruction.operands;
        let tests_codes = instruction.has(Flag::ReadsCodes) && !instruction.has(Flag::ThenSyncs);
        let guarded = instruction.guard != Operand::PT || tests_codes;
        let falls_through = guarded || condition != Operand::PT;
        let direct = (target.kind == OperandKind::Target).then(|| self.inside(target.value)).flatten();
        let plain = Exits { falls_through, ..Exits::default() };
        let call = |calls, falls_through| Exits { falls_through, calls, transfer: Some(Transfer::Call), jumps: vec![] };
        Some(match instruction.op {
            Op::Branch => Exits {
                falls_through: falls_through
                    || !register.is_hardwired()
                    || !instruction.has(BranchMode::Plain) && {
                        self.encoding != Encoding::Volta || !instruction.has(BranchMode::Uniform)
                    },
                jumps: direct.into_iter().collect(),
                ..plain
            },
            Op::BranchIndirect if resumes.is_some() => call(None, falls_through),
            Op::BranchIndirect => {
                let offsets = (self.jump_targets)(self.encoding.offset_of(index as u32));
                Exits { jumps: offsets.into_iter().filter_map(|offset| self.inside(offset)).collect(), ..plain }
            }
            Op::Call => call(direct.filter(|_| register.is_hardwired()), falls_through),
            Op::StackCall => call(direct, false),
            Op::Return => Exits { transfer: Some(Transfer::Return), ..plain },
            Op::Exit => Exits { falls_through: guarded || target != Operand::PT, ..plain },
            Op::Trap => Exits { falls_through: guarded, ..plain },
            _ => {
                let returns = stack::popped(instruction)? == Token::Return && resumes.is_none();
                let transfer = returns.then_some(Transfer::Return);
                Exits { falls_through: guarded, jumps: resumes.into_iter().collect(), calls: None, transfer }
            }
        })
    }
}

pub fn blocks(code: &Code) -> Vec<Block> {
    let (resumptions, length) = (stack::resumptions(code), code.instructions.len());
    let exits = |index: usize| code.exits(index, resumptions.get(index).copied().flatten());
    let mut starts = vec![0, length];
    for (index, exits) in (0..length).filter_map(|index| Some((index, exits(index)?))) {
        starts.extend(exits.jumps.into_iter().chain(exits.calls).chain([index + 1]));
    }
    starts.sort_unstable();
    starts.dedup();
    let count = starts.len() - 1;
    let block_at = |index: usize| starts.partition_point(|&start| start < index);
    let (mut blocks, mut calls) = (Vec::new(), Vec::new());
    for number in 0..count {
        let last = starts[number + 1] - 1;
        let exits = exits(last).unwrap_or(Exits { falls_through: true, ..Exits::default() });
        let escapes = exits.calls.is_none() && exits.transfer.is_some();
        let continues = exits.falls_through || escapes && exits.transfer == Some(Transfer::Call);
        let next = (continues && number + 1 < count).then_some(number + 1);
        let successors = exits.jumps.into_iter().map(block_at).chain(next).collect();
        blocks.push(Block { instructions: starts[number]..last + 1, successors, escapes });
        calls.push((exits.calls.map(block_at), exits.transfer == Some(Transfer::Return)));
    }
    link_calls(&mut blocks, &calls);
    blocks
}

/// Joins each call to its callee, and the callee's returns to what follows its calls, through one empty block for each
/// callee so that edges do not multiply. A function is taken to reach up to the next one that is called.
fn link_calls(blocks: &mut Vec<Block>, calls: &[(Option<usize>, bool)]) {
    let count = blocks.len();
    let mut callees: Vec<usize> = calls.iter().filter_map(|call| call.0).collect();
    callees.sort_unstable();
    callees.dedup();
    blocks.extend(callees.iter().map(|_| Block { instructions: 0..0, successors: Vec::new(), escapes: false }));
    let exit_of =
        |block: usize| callees.partition_point(|&callee| callee <= block).checked_sub(1).map(|rank| count + rank);
    for (number, &(callee, returns)) in calls.iter().enumerate() {
        if let Some((callee, exit)) = callee.and_then(|callee| Some((callee, exit_of(callee)?))) {
            blocks[number].successors.push(callee);
            blocks[exit].successors.extend(Some(number + 1).filter(|&next| next < count));
        } else if let Some(exit) = exit_of(number).filter(|_| returns) {
            blocks[number].successors.push(exit);
            blocks[number].escapes = false;
        }
    }
}
