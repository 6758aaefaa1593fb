//! Finds where each `SYNC`, `BRK` and their like lead, by following the reconvergence stack through the code.

use super::graph::{Code, Exits};
use crate::{Flag, Instruction, Op, Token};

/// A stack is the index of its top entry, if it has one.
struct Entry {
    token: Token,
    target: usize,
    below: Option<usize>,
}

/// The kind of token that an instruction waits for.
pub fn popped(instruction: &Instruction) -> Option<Token> {
    match instruction.op {
        Op::PopToken => Some(instruction.get()),
        _ => instruction.has(Flag::ThenSyncs).then_some(Token::Sync),
    }
}

/// For each instruction, the target of the token that it waits for. For an indirect jump it is that of a `PRET` on top,
/// which makes the jump a call. Compilers keep the stack the same on every path to an instruction.
pub fn resumptions(code: &Code) -> Vec<Option<usize>> {
    let instructions = code.instructions;
    if !instructions.iter().any(|instruction| instruction.op == Op::PushToken) {
        return Vec::new();
    }
    let (mut targets, mut seen) = (vec![None; instructions.len()], vec![false; instructions.len()]);
    let mut entries: Vec<Entry> = Vec::new();
    // What the first instruction does not reach is a function, which starts with a stack of its own.
    let mut work: Vec<_> = (0..instructions.len()).rev().map(|index| (index, None)).collect();
    while let Some((index, mut stack)) = work.pop() {
        if seen.get_mut(index).is_none_or(|seen| std::mem::replace(seen, true)) {
            continue;
        }
        let instruction = &instructions[index];
        let mut enclosing = std::iter::successors(stack, |&top: &usize| entries[top].below).map(|top| &entries[top]);
        let resumed = match popped(instruction) {
            Some(token) => enclosing.find(|entry| entry.token == token),
            None if instruction.op == Op::BranchIndirect => {
                enclosing.next().filter(|entry| (entry.token, entry.target) == (Token::Return, index + 1))
            }
            None => None,
        };
        targets[index] = resumed.map(|entry| entry.target);
        work.extend(resumed.map(|entry| (entry.target, entry.below)));
        if let Some(target) = code.inside(instruction.operands[0].value).filter(|_| instruction.op == Op::PushToken) {
            entries.push(Entry { token: instruction.get(), target, below: stack });
            stack = Some(entries.len() - 1);
        }
        let exits = code.exits(index, targets[index]).unwrap_or(Exits { falls_through: true, ..Exits::default() });
        if targets[index].is_none() {
            work.extend(exits.jumps.into_iter().map(|target| (target, stack)));
        }
        work.extend((exits.falls_through || instruction.op == Op::StackCall).then_some((index + 1, stack)));
    }
    targets
}
