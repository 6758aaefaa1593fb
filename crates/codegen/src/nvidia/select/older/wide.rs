//! Arithmetic on 64-bit integers.

use ir::{IntCompare, Op as Ir, Value};
use sass::{Addend, Flag, IntType, Modifiers, Op, Operand, Product, Sum};

use super::integer::{factors, lower_half, upper_half};
use crate::nvidia::select::integer::arrange;
use crate::nvidia::select::operands::register_first;
use crate::nvidia::select::wide::Pair;
use crate::nvidia::select::{Arg, PLAIN, Selector, Source, Word};

const ZERO: Pair = [Word::ZERO; 2];
const NO_CARRY: Operand = Operand::NOT_PT;

impl Selector<'_> {
    pub fn older_add_pairs(&mut self, terms: &[(Pair, bool)]) -> Pair {
        if let [(a, false), (b, false), (c, false)] = *terms
            && self.target.has(Op::IntAdd3)
        {
            let [[a, b, c], [x, y, z]] = [0, 1].map(|half| arrange([a, b, c].map(|pair| pair[half].into())));
            let (low, carry) = self.carry_out(Op::IntAdd3, PLAIN, args![a, b, c, NO_CARRY, NO_CARRY], None);
            return [low, self.carry_in(Op::IntAdd3, PLAIN, args![x, y, z, NO_CARRY, NO_CARRY], carry)];
        }
        let first = terms.iter().position(|&(_, subtracted)| !subtracted);
        let others = terms.iter().enumerate().filter(|&(index, _)| Some(index) != first);
        others.fold(first.map_or(ZERO, |first| terms[first].0), |sum, (_, &(term, subtracted))| {
            self.add_two_pairs(sum, term, subtracted)
        })
    }

    fn add_two_pairs(&mut self, a: Pair, b: Pair, subtracted: bool) -> Pair {
        let [low, mut high] = b.map(|word| if subtracted { Source::from(word).minus() } else { word.into() });
        if b[0] == Word::ZERO || a[0] == Word::ZERO && !subtracted {
            return [self.add_words(&[a[0].into(), low]), self.add_words(&[a[1].into(), high])];
        }
        if subtracted && matches!(b[1], Word::Immediate(_)) {
            high = Source::from(b[1]).complement();
        }
        let ((x, low, _), (y, high, _)) = (register_first(a[0], low), register_first(a[1], high));
        let (low, carry) = self.carry_out(Op::IntAdd, PLAIN, args![x, low], None);
        [low, self.carry_in(Op::IntAdd, PLAIN, args![y, high], carry)]
    }

    /// A scaled index plus a base, where that takes fewer instructions than the two apart.
    pub fn older_scaled_sum(&mut self, scaled: Value, addend: Pair) -> Option<Pair> {
        let (op, &[a, b]) = self.producer(scaled)? else { return None };
        let (a, b, multiplies) = (self.pair(a), self.pair(b), !self.target.has(Op::ShortMulAdd));
        // The word above the index, unless it would have to be computed.
        let (shift, above) = match (op, b[0]) {
            (Ir::MulWide { signed }, Word::Immediate(factor @ 2..0x8000_0000)) if factor.is_power_of_two() => {
                (factor.ilog2(), (!signed).then_some(Word::ZERO))
            }
            (Ir::Shl, Word::Immediate(count @ 1..32)) => (count, Some(a[1])),
            (Ir::MulWide { signed }, _) if multiplies => return Some(self.wide_product(a[0], b[0], addend, signed)),
            (Ir::Mul, _) if multiplies && self.foldable(scaled).is_some() => {
                return Some(self.low_product(a, b, addend));
            }
            _ => return None,
        };
        let (low, carry) = self.carry_out(Op::ScaledAdd, PLAIN, args![a[0], addend[0], shift], None);
        let high = match (op, above) {
            (_, Some(above)) if self.target.has(Op::AddressAdd) => {
                self.add_high_word(a[0], addend[1].into(), above, shift, Some(carry))
            }
            (Ir::MulWide { signed }, _) if multiplies && addend[1].is_register() => self.carry_in(
                Op::WordMulAdd,
                word_factors(signed).with(Flag::High),
                args![a[0], b[0], addend[1]],
                carry,
            ),
            _ => self.carry_in(Op::IntAdd, PLAIN, args![self.pair(scaled)[1], addend[1]], carry),
        };
        Some([low, high])
    }

    pub fn older_wide_product(&mut self, a: Word, b: Word, addend: Pair, signed: bool) -> Pair {
        let (a, b) = if register_first(a, b).2 { (b, a) } else { (a, b) };
        let types = word_factors(signed);
        let product = match b {
            Word::Immediate(factor @ ..0x8000_0000) if factor.is_power_of_two() => {
                let high = match (factor.ilog2(), signed) {
                    (0, false) => Word::ZERO,
                    (shift, _) => self.shift_right(a, Word::Immediate(32 - shift.max(1)), signed),
                };
                [self.shift_left(a, Word::Immediate(factor.ilog2())), high]
            }
            _ if self.target.has(Op::ShortMulAdd) => self.product_of_halves(a, b, signed),
            _ if addend == ZERO => {
                [types, types.with(Flag::High)].map(|half| self.compute(Op::WordMul, half, args![a, b]))
            }
            _ => {
                let (low, carry) = self.carry_out(Op::WordMulAdd, types, args![a, b, addend[0]], None);
                return [low, self.carry_in(Op::WordMulAdd, types.with(Flag::High), args![a, b, addend[1]], carry)];
            }
        };
        self.add_two_pairs(product, addend, false)
    }

    fn product_of_halves(&mut self, a: Word, b: Word, signed: bool) -> Pair {
        let (plain, top) = (IntType::U16, if signed { IntType::S16 } else { IntType::U16 });
        let (shifted, is_short) = (factors(plain, plain).with(Product::Shifted), self.is_short(b));
        // The signs are fixed from both halves of `b`, and an immediate is only one.
        let needs_register = signed && !is_short && matches!(b, Word::Immediate(_));
        let b = if needs_register { Word::Reg(self.general_registers(&[b])[0]) } else { b };
        let lowest = self.multiply_halves(factors(plain, plain), a, lower_half(b), Word::ZERO);
        let cross = self.multiply_halves(factors(top, plain).with(Addend::High), upper_half(a), lower_half(b), lowest);
        let low = self.multiply_halves(shifted, upper_half(a), lower_half(b), lowest);
        if is_short {
            return [low, self.shift_right(cross, Word::Immediate(16), signed)];
        }
        let other = self.multiply_halves(factors(plain, top), a, upper_half(b), Word::ZERO);
        // The sum below takes the cross products for unsigned, and `SignFixed` makes up for that.
        let types = factors(top, top).with_if(signed, Addend::SignFixed);
        let highest = self.multiply_halves(types, upper_half(a), upper_half(b), Word::ZERO);
        let high =
            self.compute(Op::IntAdd3, PLAIN.with(Sum::ShiftedRight), args![cross, other, highest, NO_CARRY, NO_CARRY]);
        [self.compute(Op::ScaledAdd, PLAIN, args![other, low, 16]), high]
    }

    /// Subtracts the low words, and compares the high ones with the borrow.
    pub fn compare_pairs(&mut self, modifiers: Modifiers, a: &[Word], b: &[Word], combine: Word) -> Word {
        // Negating an immediate zero would not carry.
        let low = if b[0] == Word::ZERO { Source { negated: true, ..b[0].into() } } else { Source::from(b[0]).minus() };
        let (_, borrow) = self.carry_out(Op::IntAdd, PLAIN, args![a[0], low], None);
        self.carry_in(Op::IntCompare, modifiers, args![a[1], b[1], Arg::Test(combine), Operand::PT], borrow)
    }

    /// The word of a 64-bit shift that takes bits from both, without a funnel shift.
    pub fn shift_between(&mut self, [low, high]: Pair, count: Word, left: bool, signed: bool) -> Word {
        let near = self.shift_across([low, high], count, left);
        if let Word::Immediate(_) = count {
            return near;
        }
        let beyond = self.add_words(&[count.into(), Word::Immediate(32u32.wrapping_neg()).into()]);
        let far = if left { self.shift_left(low, beyond) } else { self.shift_right(high, beyond, signed) };
        let is_near = self.compare_words(IntCompare::Lt, false, &[count], &[Word::Immediate(32)], None);
        self.select_word(is_near, near, far)
    }
}

fn word_factors(signed: bool) -> Modifiers {
    let ty = if signed { IntType::S32 } else { IntType::U32 };
    factors(ty, ty)
}
