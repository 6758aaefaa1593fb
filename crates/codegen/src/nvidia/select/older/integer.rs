//! Arithmetic on 32-bit integers. Maxwell multiplies halves of words, as its full multiplier is slow.

use ir::{Op as Ir, Value};
use sass::{Addend, BitOrder, Flag, IntType, Merge, Modifiers, Op, Operand, Product, Swizzle};

use crate::nvidia::select::integer::{Term, arrange, int32};
use crate::nvidia::select::operands::register_first;
use crate::nvidia::select::{Arg, PLAIN, Selector, Source, Word};

const HALF: u32 = 0xffff;

pub fn factors(a: IntType, b: IntType) -> Modifiers {
    PLAIN.with(a).with(sass::Source(b))
}

pub fn upper_half(word: Word) -> Source {
    match word {
        Word::Immediate(bits) => Word::Immediate(bits >> 16).into(),
        _ => Source { swizzle: Swizzle::High, ..word.into() },
    }
}

pub fn lower_half(word: Word) -> Word {
    if let Word::Immediate(bits) = word { Word::Immediate(bits & HALF) } else { word }
}

impl Selector<'_> {
    /// Gives nothing for an op that is the same as later.
    pub fn older_integer(&mut self, op: Ir, [a, b, c]: [Word; 3]) -> Option<Word> {
        Some(match op {
            Ir::Abs => {
                let source = Source { absolute: true, ..a.into() };
                self.compute(Op::ConvertInt, factors(IntType::S32, IntType::S32), args![source])
            }
            Ir::BitReverse => self.compute(
                Op::ExtractField,
                int32(false).with(BitOrder::Reversed),
                args![a, Word::Immediate(32 << 8)],
            ),
            Ir::PopCount if self.target.has(Op::MaskedPopCount) => self.compute(Op::MaskedPopCount, PLAIN, args![a, a]),
            Ir::Funnel { left, wrap } if !self.target.has(Op::FunnelShift) => {
                let count = match c {
                    Word::Immediate(count) => Word::Immediate(if wrap { count % 32 } else { count.min(32) }),
                    _ if wrap => self.and(c, Word::Immediate(31)),
                    _ => self.compute(Op::IntMinMax, int32(false), args![c, Word::Immediate(32), Operand::PT]),
                };
                self.shift_across([a, b], count, left)
            }
            _ => return None,
        })
    }

    /// A funnel shift by at most 32, made of two plain ones.
    pub fn shift_across(&mut self, [low, high]: [Word; 2], count: Word, left: bool) -> Word {
        let rest = self.add_words(&[Word::Immediate(32).into(), Source::from(count).minus()]);
        let [up, down] = if left { [count, rest] } else { [rest, count] };
        let parts = [self.shift_left(high, up), self.shift_right(low, down, false)];
        self.or(parts[0], parts[1])
    }

    /// The sum of one to three sources, none of them zero.
    pub fn older_sum(&mut self, terms: &[Source]) -> Word {
        let (a, b) = match *terms {
            [a, b, c] if self.target.has(Op::IntAdd3) => {
                let [a, b, c] = arrange([a, b, c]);
                return self.compute(Op::IntAdd3, PLAIN, args![a, b, c, Operand::NOT_PT, Operand::NOT_PT]);
            }
            [a, b, c] => (self.older_sum(&[a, b]).into(), c),
            _ => (terms[0], terms.get(1).copied().unwrap_or(Word::ZERO.into())),
        };
        let (a, b, _) = register_first(a, b);
        self.compute(Op::IntAdd, PLAIN, args![a, b])
    }

    /// Whether folding a product into each sum that needs it saves instructions.
    pub fn is_worth_scaling(&self, (value, _): Term, op: Ir, factor: Word) -> bool {
        let is_shift = op != Ir::Mul || matches!(factor, Word::Immediate(bits) if bits.is_power_of_two());
        let is_cheap = is_shift || !self.target.has(Op::ShortMulAdd) || self.foldable(value).is_some();
        is_cheap
            && (matches!(op, Ir::Mul | Ir::Shl) || op == Ir::Shr { signed: false } && self.target.has(Op::AddressAdd))
    }

    pub fn older_multiply_add(&mut self, a: Word, b: Word, c: Source) -> Word {
        let (a, b) = if register_first(a, b).2 { (b, a) } else { (a, b) };
        if let Word::Immediate(factor) = b {
            let (size, is_negative) = ((factor as i32).unsigned_abs(), (factor as i32) < 0);
            if size.is_power_of_two() && !(is_negative && c.negated) {
                let a = Source { negated: is_negative, ..a.into() };
                return self.compute(Op::ScaledAdd, PLAIN, args![a, c, size.ilog2()]);
            }
        }
        if !self.target.has(Op::ShortMulAdd) {
            let types = factors(IntType::S32, IntType::S32);
            return match c.word {
                Word::ZERO => self.compute(Op::WordMul, types, args![a, b]),
                _ => self.compute(Op::WordMulAdd, types, args![a, b, c]),
            };
        }
        if c.negated {
            let product = self.older_multiply_add(a, b, Word::ZERO.into());
            return self.add_words(&[product.into(), c]);
        }
        let unsigned = factors(IntType::U16, IntType::U16);
        let shifted = unsigned.with(Product::Shifted);
        let low = self.multiply_halves(unsigned, a, lower_half(b), c);
        if self.is_short(b) {
            self.multiply_halves(shifted, upper_half(a), b, low)
        } else if let Word::Immediate(_) = b {
            let partial = self.multiply_halves(shifted, upper_half(a), lower_half(b), low);
            self.multiply_halves(shifted, a, upper_half(b), partial)
        } else {
            // One cross product goes below the low half of `b`, so that the last step can add both.
            let merged = self.multiply_halves(unsigned.with(Merge::High), a, upper_half(b), Word::ZERO);
            self.multiply_halves(shifted.with(Addend::PlusShiftedB), upper_half(a), upper_half(merged), low)
        }
    }

    /// Whether a word is known to be below 2^16.
    pub fn is_short(&self, word: Word) -> bool {
        let sizes = self.target.arch().driver_constants().block_size;
        matches!(word, Word::Immediate(..=HALF))
            || matches!(word, Word::Driver(at) if (sizes..sizes + 12).contains(&at))
    }

    pub fn multiply_halves(
        &mut self,
        modifiers: Modifiers,
        a: impl Into<Source>,
        b: impl Into<Source>,
        c: impl Into<Source>,
    ) -> Word {
        self.compute(Op::ShortMulAdd, modifiers, args![a.into(), b.into(), c.into()])
    }

    /// `b` is a register's inverse or any word.
    pub fn older_add_with_carry(&mut self, summands: [Source; 2], carry: Value, results: &[Value]) {
        let (chained, word) = (self.recent.carry.filter(|&(value, _)| value == carry), self.word(carry));
        // An inverted source is written as a negated one. With no carry in, that adds the one as well.
        let is_inverted = summands.iter().any(|summand| summand.inverted);
        let carry_in = match chained {
            Some((_, codes)) => Some(codes),
            None if word == Word::Immediate(is_inverted.into()) => None,
            None => {
                let (one, all) = (self.select_word(word, Word::TRUE, Word::ZERO), Word::Immediate(u32::MAX));
                Some(self.carry_out(Op::IntAdd, PLAIN, args![one, all], None).1)
            }
        };
        let [a, b] = summands.map(|summand| Source { negated: summand.inverted, ..summand.word.into() });
        let (sum, codes) = self.carry_out(Op::IntAdd, PLAIN, args![a, b], carry_in);
        let sources = args![Operand::RZ, Operand::RZ, Arg::Test(Word::TRUE), Operand::PT];
        let carries = self.carry_in(Op::IntCompare, int32(false).with(sass::Compare::Ge), sources, codes);
        self.define_all(results, [sum, carries]);
        self.recent.carry = Some((results[1], codes));
    }

    /// The high word of `c:a << shift`, plus `b`.
    pub fn add_high_word(
        &mut self,
        a: Word,
        b: Source,
        c: Word,
        shift: u32,
        carry: Option<crate::machine::Reg>,
    ) -> Word {
        let (high, c) = (PLAIN.with(Flag::High), [c]);
        let sources = args![a, b, Arg::Tuple(&c), shift];
        match carry {
            Some(carry) => self.carry_in(Op::AddressAdd, high, sources, carry),
            None => self.compute(Op::AddressAdd, high, sources),
        }
    }

    /// A field of bits in a special register.
    pub fn bit_field(&mut self, word: Word, start: u32, length: u32) -> Word {
        self.compute(Op::ExtractField, int32(false), args![word, Word::Immediate(length << 8 | start)])
    }
}
