//! What selection does differently before Volta.
//!
//! The carry is one flag of the condition codes, not a predicate. Here it is a dedicated register, and its writers and
//! readers keep their order. An immediate has 20 bits, or 32 in a few forms, and a kernel keeps others in a constant bank.

mod float;
mod integer;
mod logic;
mod memory;
mod wide;

use sass::{Flag, Instruction, Modifiers, Op, Operand, OperandKind};
use smallvec::SmallVec;

use super::operands::is_bank_pair;
use super::{Arg, Selector, Source, Word};
use crate::machine::{Class, Ref, Reg, State};

/// Stands for a value that the linker supplies, and which only a long immediate is sure to hold.
const ANY_ADDRESS: u32 = 0x7654_3211;
const MOST_LITERALS: usize = 2048;

impl Selector<'_> {
    /// The one source that need not go through a register, and what it is instead. It may change the form.
    pub fn fitting_operand(&self, op: Op, modifiers: &mut Modifiers, args: &[Arg]) -> Option<(usize, OperandKind)> {
        let constant =
            |arg: &Arg| if let &Arg::Source(source) = arg { Some(source).filter(|s| !s.is_register()) } else { None };
        args.iter().find_map(constant)?;
        let mut trial =
            Instruction { modifiers: *modifiers, ..Instruction::new(op, &[Operand::NONE; 8][..args.len()]) };
        for (operand, arg) in trial.operands.iter_mut().zip(args) {
            *operand = match *arg {
                // Not RZ, or it would pass for a form that adds to its own result.
                Arg::Out(regs) if regs[0].is(Class::General) => Operand::gpr(0),
                Arg::Out(_) => Operand::predicate(0),
                Arg::Test(_) => Operand::PT,
                Arg::Tuple(_) => Operand::RZ,
                Arg::Source(source) => source.applied_to(Operand::RZ),
                Arg::Literal(operand) | Arg::Held(_, operand) => operand,
            };
        }
        [OperandKind::Immediate, OperandKind::Constant].into_iter().find_map(|kind| {
            args.iter().enumerate().find_map(|(slot, arg)| {
                let (source, mut trial) = (constant(arg)?, trial);
                trial.operands[slot] = source.applied_to(self.stand_in(op, source, kind)?);
                *modifiers = self.target.fit(trial)?.modifiers;
                Some((slot, kind))
            })
        })
    }

    /// An operand of that kind which fits wherever the source would.
    fn stand_in(&self, op: Op, source: Source, kind: OperandKind) -> Option<Operand> {
        use Word::*;
        if kind == OperandKind::Constant {
            let is_in_bank = match (source.word, source.high) {
                (Driver(_) | Constant(_), high) => high.is_none_or(|high| is_bank_pair(source.word, high)),
                (Immediate(_), None | Some(Immediate(_))) => {
                    self.declaration.is_kernel && self.needs.literals.len() < MOST_LITERALS
                }
                _ => false,
            };
            return is_in_bank.then_some(Operand::constant(0, 0));
        }
        let is_double = matches!(op, Op::DoubleAdd | Op::DoubleMul | Op::DoubleMulAdd | Op::DoubleCompare);
        let bits = match (source.word, source.high) {
            (Immediate(bits), None) => bits,
            (Word::ZERO, Some(Immediate(bits))) if is_double => bits,
            (ConstantAddress(_) | SharedAddress(_) | LowAddress(_) | HighAddress(_), None) => ANY_ADDRESS,
            _ => return None,
        };
        source.is_plain().then_some(Operand::immediate(bits))
    }

    /// The place of one or two immediate words in the kernel's own constant bank.
    pub fn literal(&mut self, words: &[Word]) -> Operand {
        let bits = |word: &Word| if let Word::Immediate(bits) = *word { bits } else { unreachable!("it is a literal") };
        let (words, pool): (SmallVec<[u32; 2]>, _) = (words.iter().map(bits).collect(), &mut self.needs.literals);
        let index = *self.literals.entry(words.clone()).or_insert_with(|| {
            pool.resize(pool.len().next_multiple_of(words.len()), 0);
            pool.extend(&words);
            pool.len() - words.len()
        });
        Operand::constant(object::FUNCTION_BANK, 4 * index as u32)
    }

    /// As [`Self::compute`], and gives the carry out too. It sets the codes only if that is used.
    fn carry_out(&mut self, op: Op, modifiers: Modifiers, sources: &[Arg], carry_in: Option<Reg>) -> (Word, Reg) {
        let ([sum], [carry]) = (self.new_registers(Class::General), self.new_registers(Class::Dedicated));
        self.emit_on_codes(op, modifiers, &[&[sum]], sources, [carry_in, Some(carry)]);
        self.recent.carry = None;
        (Word::Reg(sum), carry)
    }

    /// As [`Self::compute`], for an op that reads the carry. No other may have been made since.
    fn carry_in(&mut self, op: Op, modifiers: Modifiers, sources: &[Arg], carry: Reg) -> Word {
        let [result] = self.new_registers(if op == Op::IntCompare { Class::Predicate } else { Class::General });
        self.emit_on_codes(op, modifiers, &[&[result]], sources, [Some(carry), None]);
        Word::Reg(result)
    }

    fn emit_on_codes(
        &mut self,
        op: Op,
        modifiers: Modifiers,
        results: &[&[Reg]],
        sources: &[Arg],
        codes: [Option<Reg>; 2],
    ) {
        let mut args: SmallVec<[Arg; sass::MAX_OPERANDS]> = results.iter().copied().map(Arg::Out).collect();
        args.resize(op.definitions(), Operand::PT.into());
        args.extend(sources.iter().copied());
        let [read, written] = codes.map(|carry| carry.map(|carry| Ref::fixed(carry, 0)));
        let modifiers = modifiers.with_if(read.is_some(), Flag::ReadsCodes);
        self.emit_with(op, modifiers, &args, written.as_slice(), read.as_slice());
        let traits = self.last_traits();
        [traits.reads, traits.writes] = codes.map(|carry| if carry.is_some() { State::CARRY } else { State::NONE });
    }
}
