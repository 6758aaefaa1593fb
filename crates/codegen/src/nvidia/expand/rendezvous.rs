//! Collectives whose members are on different paths, as when both arms of a divergent `if` shuffle with a full mask.
//!
//! The hardware runs one instruction at a time, so the members have to come to the same one. Where the warp is not
//! together, each site takes a detour: it borrows a few registers, and calls a routine that all sites of its kind share.

use sass::{Arch, BranchMode, Instruction, Op, Operand, OperandKind};

use super::{Expander, Mark, warp_sync};
use crate::nvidia::abi;
use crate::nvidia::op::SOURCE_TABLES;

/// Three sources, the member mask, and the return address. The results come back in the first two.
pub const BORROWED: std::ops::Range<u32> = 4..10;
pub const FRAME_BYTES: u32 = 4 * (BORROWED.end - BORROWED.start);
const WORDS: [Operand; 3] = [Operand::gpr(4), Operand::gpr(5), Operand::gpr(6)];
const MASK: u8 = 7;
const RETURN_ADDRESS: [Operand; 2] = [Operand::gpr(8), Operand::gpr(9)];
const PREDICATE: Operand = Operand::predicate(0);

pub struct Detour {
    /// The line that branches to it. The collective follows, and then the line to come back to.
    branch: usize,
    instruction: Instruction,
    mask: Option<u8>,
    location: ir::Location,
}

/// The instruction as the shared routine runs it.
fn shared_form(mut instruction: Instruction) -> Instruction {
    let [first, second, third] = WORDS;
    let operands: &[Operand] = match instruction.op {
        Op::Shuffle => &[first, PREDICATE, first, second, third],
        Op::Vote => &[first, PREDICATE, PREDICATE],
        Op::Match if instruction.has(sass::Flag::All) => &[first, PREDICATE, first],
        Op::Match => &[first, Operand::PT, first],
        Op::WarpReduce => &[abi::UNIFORM_SCRATCH, first],
        _ => {
            let threads =
                if instruction.operands[1] == Operand::immediate(0) { instruction.operands[1] } else { first };
            let reduces = !matches!(instruction.get(), sass::BarrierMode::Sync | sass::BarrierMode::Arrive);
            &[first, threads, if reduces { PREDICATE } else { Operand::PT }]
        }
    };
    instruction.operands[..operands.len()].copy_from_slice(operands);
    instruction
}

impl Expander<'_> {
    /// Comes right before the collective, which runs as it is if all of the warp's live threads are here.
    pub(super) fn branch_to_detour(&mut self, instruction: Instruction, mask: Option<u8>) {
        let mut members = Operand::URZ;
        if self.target.arch() >= Arch::SM80 {
            members = abi::UNIFORM_SCRATCH;
            self.push_op(Op::Move, &[members, Operand::immediate(u32::MAX)]);
        }
        self.detours.push(Detour { branch: self.lines.len(), instruction, mask, location: self.location });
        self.push(
            Instruction::new(Op::Branch, &[Operand::target(0), Operand::PT, members]).with(BranchMode::Divergent),
        );
    }

    pub(super) fn add_detours(&mut self) {
        let mut routines: Vec<(Instruction, usize)> = Vec::new();
        for detour in std::mem::take(&mut self.detours) {
            self.location = detour.location;
            let shared = shared_form(detour.instruction);
            let known = routines.iter().find(|routine| routine.0 == shared).map(|routine| routine.1);
            let routine = known.unwrap_or_else(|| self.add_routine(shared));
            routines.extend(known.is_none().then_some((shared, routine)));
            self.add_detour(&detour, routine);
        }
    }

    /// Gives its first line.
    fn add_routine(&mut self, instruction: Instruction) -> usize {
        let (start, [word, flag, _], spare) = (self.lines.len(), WORDS, Operand::gpr(MASK.into()));
        self.push(warp_sync(Some(MASK)));
        self.predicate_to_word(spare, PREDICATE);
        self.word_to_predicate(PREDICATE, WORDS[2]);
        self.push(instruction);
        if instruction.op == Op::WarpReduce {
            self.push_op(Op::Move, &[word, abi::UNIFORM_SCRATCH]);
        }
        self.predicate_to_word(flag, PREDICATE);
        self.word_to_predicate(PREDICATE, spare);
        self.push_op(Op::Return, &[Operand::target(0), Operand::PT, RETURN_ADDRESS[0]]);
        start
    }

    fn add_detour(&mut self, detour: &Detour, routine: usize) {
        let (start, instruction) = (self.lines.len(), detour.instruction);
        self.lines[detour.branch].instruction.operands[0].value = start as u32;
        BORROWED.for_each(|number| self.store(self.kept_at(number), Operand::gpr(number)));
        self.lines[start].is_target = true;

        let mut words = WORDS.into_iter();
        for (slot, &source) in (instruction.op.definitions()..).zip(instruction.sources()) {
            if source.kind == OperandKind::Predicate {
                self.predicate_to_word(WORDS[2], source);
                continue;
            }
            for (word, to) in (0..instruction.width(slot)).zip(&mut words) {
                self.fetch(
                    to,
                    if word == 0 || source.is_hardwired() { source } else { Operand::gpr(source.value + word) },
                );
            }
        }
        if instruction.op == Op::Barrier && instruction.operands[0] != instruction.operands[1] {
            self.pack_barrier_operands();
        }
        let mask = detour.mask.map_or(Operand::immediate(u32::MAX), |number| Operand::gpr(number.into()));
        self.fetch(Operand::gpr(MASK.into()), mask);
        let back = Operand::immediate(self.lines.len() as u32 + 3);
        self.push_marked(Instruction::new(Op::Move, &[RETURN_ADDRESS[0], back]), Mark::OffsetOfLine);
        self.push_op(Op::Move, &[RETURN_ADDRESS[1], Operand::RZ]);
        self.push_op(Op::Call, &[Operand::target(routine as u32), Operand::PT, Operand::RZ]);

        for &result in instruction.definitions().iter().filter(|result| !result.is_hardwired()) {
            match result.kind {
                OperandKind::Predicate => self.word_to_predicate(result, WORDS[1]),
                OperandKind::UniformGpr => self.push_op(Op::ToUniform, &[result, Operand::PT, WORDS[0]]),
                _ if BORROWED.contains(&result.value) => self.store(self.kept_at(result.value), WORDS[0]),
                _ => self.push_op(Op::Move, &[result, WORDS[0]]),
            }
        }
        BORROWED.for_each(|number| self.load(Operand::gpr(number), self.kept_at(number)));
        self.lines[detour.branch + 2].is_target = true;
        self.push_op(Op::Branch, &[Operand::target(detour.branch as u32 + 2), Operand::PT, Operand::URZ]);
    }

    /// One register holds a barrier's number, and its thread count in the upper half.
    fn pack_barrier_operands(&mut self) {
        let ([id, threads, _], yes, no) = (WORDS, Operand::PT, Operand::NOT_PT);
        let table = Operand::immediate((SOURCE_TABLES[0] & SOURCE_TABLES[1]).into());
        self.push_op(Op::Logic3, &[id, yes, id, Operand::immediate(0xf), Operand::RZ, table, no]);
        self.push_op(Op::ShiftAdd, &[id, yes, threads, id, Operand::RZ, Operand::immediate(16), no]);
    }

    fn kept_at(&self, number: u32) -> u32 {
        self.frame.borrowed + 4 * (number - BORROWED.start)
    }

    /// Copies an operand as it was before any register was borrowed.
    fn fetch(&mut self, to: Operand, from: Operand) {
        if from.kind == OperandKind::Gpr && BORROWED.contains(&from.value) {
            self.load(to, self.kept_at(from.value));
        } else {
            self.push_op(Op::Move, &[to, from]);
        }
    }
}
