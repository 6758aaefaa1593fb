//! Logic without truth tables. An instruction combines two words, or three predicates.

use ir::{Op as Ir, Value};
use sass::{Bitwise, Op, ResultTest};

use crate::nvidia::gates::Gates;
use crate::nvidia::op::SOURCE_TABLES;
use crate::nvidia::select::logic::compose;
use crate::nvidia::select::operands::register_first;
use crate::nvidia::select::{PLAIN, Selector, Source, Word};

impl Selector<'_> {
    /// Gives nothing where `LOP3` does better.
    pub fn gated_words(&mut self, table: u8, sources: [Word; 3]) -> Option<Word> {
        let gates = Gates::of(table);
        if gates.is_none_or(|gates| gates.inputs[2].is_some()) && self.target.has(Op::Logic3) {
            return None;
        }
        let Some(gates) = gates else { return Some(self.in_two_steps(table, sources, Self::bitwise)) };
        let [a, b, c] = gate_inputs(gates, sources);
        let first = self.gate(gates.functions[0], a.unwrap_or(Word::ZERO.into()), b.unwrap_or(Word::ZERO.into()));
        Some(c.map_or(first, |c| self.gate(gates.functions[1], first.into(), c)))
    }

    fn gate(&mut self, function: Bitwise, a: Source, b: Source) -> Word {
        let (a, b, _) = if function == Bitwise::Second { (a, b, false) } else { register_first(a, b) };
        self.compute(Op::Logic, PLAIN.with(function), args![a, b])
    }

    /// Any function is `f(a, b, 0) ^ c & (f(a, b, 0) ^ f(a, b, 1))`, and each part of that has its gates.
    pub fn in_two_steps(
        &mut self,
        table: u8,
        [a, b, c]: [Word; 3],
        apply: fn(&mut Self, u8, [Word; 3]) -> Word,
    ) -> Word {
        let [x, y, z] = SOURCE_TABLES;
        let [without, with] = [0, 0xff].map(|third| compose(table, [x, y, third]));
        let change = apply(self, (without ^ with) & z, [a, b, c]);
        apply(self, without ^ z, [a, b, change])
    }

    /// Whether a function of two words has any bit set, where `LOP` can say.
    pub fn any_bits(&mut self, table: u8, sources: [Word; 3]) -> Option<Word> {
        let gates = Gates::of(table).filter(|_| self.target.has(Op::Logic3))?;
        let [Some(a), Some(b), None] = gate_inputs(gates, sources) else { return None };
        let (a, b, _) = register_first(a, b);
        let modifiers = PLAIN.with(gates.functions[0]).with(ResultTest::NonZero);
        Some(self.compute_and_test(Op::Logic, modifiers, args![a, b]).1)
    }

    /// A mask of the low bits of a shifted word.
    pub fn masked_field(&mut self, op: Ir, operands: &[Value]) -> Option<Word> {
        let (Ir::And, &[shifted, mask]) = (op, operands) else { return None };
        let (Ir::Shr { .. }, &[whole, start]) = self.foldable(shifted)? else { return None };
        let (mask, start) = (self.source.constant(mask)?, self.source.constant(start)?);
        let is_field = mask != 0 && (mask + 1).is_power_of_two() && start + u64::from(mask.count_ones()) <= 32;
        is_field.then(|| self.bit_field(self.word(whole), start as u32, mask.count_ones()))
    }
}

fn gate_inputs(gates: Gates, sources: [Word; 3]) -> [Option<Source>; 3] {
    gates.inputs.map(|input| {
        input.map(
            |(index, inverted)| {
                if inverted { Source::from(sources[index]).complement() } else { sources[index].into() }
            },
        )
    })
}
