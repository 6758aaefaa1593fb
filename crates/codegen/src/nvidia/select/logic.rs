//! Bitwise logic, predicates, comparisons and selects.
//!
//! Any tree of logic over three values is one truth table, and so one instruction.

use ir::{FloatFormat, IntCompare, Op as Ir, Type, Value};
use sass::{BoolOp, Choice, Compare, Flag, Op, Operand};
use smallvec::SmallVec;

use super::integer::int32;
use super::operands::register_first;
use super::wide::Pair;
use super::{Arg, PLAIN, Selector, Source, Word};
use crate::machine::Class;
use crate::nvidia::gates::Gates;
use crate::nvidia::op::SOURCE_TABLES;

type Leaves = SmallVec<[Value; 3]>;

/// How a comparison's result is combined with another predicate.
pub type Combine = Option<(BoolOp, Word)>;

/// How deep a tree of logic is followed.
const DEEPEST: u32 = 4;

/// The table of `table`'s function, applied to three functions.
pub fn compose(table: u8, [a, b, c]: [u8; 3]) -> u8 {
    (0..8).map(|bit| (table >> ((a >> bit & 1) << 2 | (b >> bit & 1) << 1 | c >> bit & 1) & 1) << bit).sum()
}

fn table_of(op: Ir) -> Option<u8> {
    let [a, b, _] = SOURCE_TABLES;
    match op {
        Ir::And => Some(a & b),
        Ir::Or => Some(a | b),
        Ir::Xor => Some(a ^ b),
        Ir::Not => Some(!a),
        Ir::Logic3(table) => Some(table),
        _ => None,
    }
}

impl Selector<'_> {
    pub(super) fn logic(&mut self, result: Value) {
        let (op, operands) = self.producer(result).expect("a result has its instruction");
        if self.source.ty(result) == Type::Pred
            && let Some(word) = self.combined_comparison(op, operands)
        {
            return self.define(result, word);
        }
        if self.is_older
            && self.source.ty(result) == Type::B32
            && let Some(word) = self.masked_field(op, operands)
        {
            return self.define(result, word);
        }
        let (table, leaves) = self.truth_table(op, operands);
        let mut words = [Word::ZERO; 2];
        for (half, word) in words.iter_mut().enumerate().take(super::word_count(self.source.ty(result))) {
            let sources =
                std::array::from_fn(|index| leaves.get(index).map_or(Word::ZERO, |&leaf| self.pair(leaf)[half]));
            *word = match self.source.ty(result) {
                Type::Pred => self.predicate_logic(table, sources),
                _ => self.bitwise(table, sources),
            };
        }
        self.define_pair(result, words);
    }

    /// The function that an op and as much of its operands' logic as fits make of up to three values.
    fn truth_table(&self, op: Ir, operands: &[Value]) -> (u8, Leaves) {
        for depth in (0..DEEPEST).rev() {
            let mut leaves = Leaves::new();
            let has_tables =
                self.target.has(Op::Logic3) && (!self.is_older || self.source.ty(operands[0]) != Type::Pred);
            let is_cheap = |&table: &u8| has_tables || depth == 0 || Gates::of(table).is_some();
            if let Some(table) = self.grow_table(op, operands, depth, &mut leaves).filter(is_cheap) {
                return (table, leaves);
            }
        }
        unreachable!("an op has at most three operands")
    }

    fn grow_table(&self, op: Ir, operands: &[Value], depth: u32, leaves: &mut Leaves) -> Option<u8> {
        let mut tables = [0; 3];
        for (index, &operand) in operands.iter().enumerate() {
            let inverse = self.producer(operand).filter(|&(inner, _)| inner == Ir::Not);
            let inner = inverse.or(self.foldable(operand)).filter(|&(inner, _)| depth > 0 && table_of(inner).is_some());
            let (before, later) = (leaves.len(), operands.len() - index - 1);
            let grown = inner.and_then(|(inner, sources)| self.grow_table(inner, sources, depth - 1, leaves));
            let unseen = operands[index + 1..].iter().filter(|value| !leaves.contains(value)).count().min(later);
            let constants =
                leaves.iter().chain(&operands[index + 1..]).filter(|&&leaf| self.costs_a_move(leaf)).count();
            tables[index] = match grown.filter(|_| leaves.len() + unseen <= 3 && constants <= 1) {
                Some(table) => table,
                None => {
                    leaves.truncate(before);
                    let known = leaves.iter().position(|&leaf| leaf == operand);
                    let position = known.unwrap_or(leaves.len());
                    let table = *SOURCE_TABLES.get(position)?;
                    leaves.extend(known.is_none().then_some(operand));
                    table
                }
            };
        }
        Some(compose(table_of(op)?, tables))
    }

    fn costs_a_move(&self, value: Value) -> bool {
        self.source.ty(value) != Type::Pred && !self.word(value).is_register()
    }

    /// One word of bitwise logic, with what its constant sources decide worked out.
    pub(super) fn bitwise(&mut self, table: u8, sources: [Word; 3]) -> Word {
        let (table, [a, b, c]) = fit_table(table, sources);
        match table {
            0 => Word::ZERO,
            0xff => Word::Immediate(u32::MAX),
            _ => match SOURCE_TABLES.iter().position(|&alone| alone == table) {
                Some(index) => [a, b, c][index],
                None if self.is_older
                    && let Some(word) = self.gated_words(table, [a, b, c]) =>
                {
                    word
                }
                None => self.compute(Op::Logic3, PLAIN, args![a, b, c, u32::from(table), Operand::NOT_PT]),
            },
        }
    }

    pub(super) fn and(&mut self, a: Word, b: Word) -> Word {
        self.bitwise(SOURCE_TABLES[0] & SOURCE_TABLES[1], [a, b, Word::ZERO])
    }

    pub(super) fn or(&mut self, a: Word, b: Word) -> Word {
        self.bitwise(SOURCE_TABLES[0] | SOURCE_TABLES[1], [a, b, Word::ZERO])
    }

    pub(super) fn predicate_logic(&mut self, table: u8, sources: [Word; 3]) -> Word {
        let known = |index: usize| match sources[index] {
            Word::ZERO => 0,
            Word::TRUE => 0xff,
            _ => SOURCE_TABLES[index],
        };
        let table = compose(table, std::array::from_fn(known));
        for (&alone, source) in SOURCE_TABLES.iter().zip(sources).chain([(&0xff, Word::TRUE)]) {
            if table == alone || table == !alone {
                return if table == alone { source } else { source.inverse() };
            }
        }
        if self.is_older && Gates::of(table).is_none() {
            return self.in_two_steps(table, sources, Self::predicate_logic);
        }
        let [a, b, c] = sources.map(Arg::Test);
        self.test(Op::PredicateLogic3, PLAIN, args![a, b, c, u32::from(table), 0])
    }

    /// A comparison instruction can combine its answer with another predicate.
    fn combined_comparison(&mut self, op: Ir, operands: &[Value]) -> Option<Word> {
        let how = match op {
            Ir::And => BoolOp::And,
            Ir::Or => BoolOp::Or,
            Ir::Xor => BoolOp::Xor,
            _ => return None,
        };
        [(1, 0), (0, 1)].into_iter().find_map(|(compared, other)| match self.foldable(operands[compared])? {
            (op @ (Ir::Compare { .. } | Ir::FCompare { format: FloatFormat::F32 | FloatFormat::F64, .. }), sources) => {
                Some(self.comparison(op, sources, Some((how, self.word(operands[other])))))
            }
            _ => None,
        })
    }

    pub(super) fn compare(&mut self, op: Ir, operands: &[Value], results: &[Value]) {
        let words = match (op, results) {
            (Ir::FCompare { compare, format, ftz }, [_, _]) => self.compare_halves(compare, format, ftz, operands),
            _ => [self.comparison(op, operands, None); 2],
        };
        self.define_all(results, words);
    }

    fn comparison(&mut self, op: Ir, operands: &[Value], combine: Combine) -> Word {
        match op {
            Ir::Compare { compare, signed } => {
                let words = super::word_count(self.source.ty(operands[0]));
                let (a, b) = (self.pair(operands[0]), self.pair(operands[1]));
                let bits = (words == 1 && b[0] == Word::ZERO && combine.is_none()).then_some(operands[0]);
                bits.and_then(|bits| self.test_bits(compare, bits))
                    .unwrap_or_else(|| self.compare_words(compare, signed, &a[..words], &b[..words], combine))
            }
            Ir::FCompare { compare, format, ftz } => self.compare_floats(compare, format, ftz, operands, combine),
            _ => unreachable!("{op:?} is not a comparison"),
        }
    }

    /// `LOP3` can say whether its result is zero.
    fn test_bits(&mut self, compare: IntCompare, bits: Value) -> Option<Word> {
        let is_test = |&(op, _): &(Ir, _)| table_of(op).is_some() && matches!(compare, IntCompare::Eq | IntCompare::Ne);
        let (op, operands) = self.foldable(bits).filter(is_test)?;
        let (table, leaves) = self.truth_table(op, operands);
        let sources = std::array::from_fn(|index| leaves.get(index).map_or(Word::ZERO, |&leaf| self.word(leaf)));
        let (table, [a, b, c]) = fit_table(table, sources);
        let any = match self.is_older {
            true => self.any_bits(table, [a, b, c])?,
            false => self.compute_and_test(Op::Logic3, PLAIN, args![a, b, c, u32::from(table), Operand::NOT_PT]).1,
        };
        Some(if compare == IntCompare::Ne { any } else { any.inverse() })
    }

    /// Compares integers of one or two words.
    pub(super) fn compare_words(
        &mut self,
        compare: IntCompare,
        signed: bool,
        a: &[Word],
        b: &[Word],
        combine: Combine,
    ) -> Word {
        if let ([a, Word::ZERO], [b, Word::ZERO]) = (a, b) {
            return self.compare_words(compare, false, &[*a], &[*b], combine);
        }
        if let ([Word::ZERO, a], [Word::ZERO, b]) = (a, b) {
            return self.compare_words(compare, signed, &[*a], &[*b], combine);
        }
        let (_, _, swapped) = register_first(a[0], b[0]);
        let (a, b, compare) = if swapped { (b, a, compare.swapped()) } else { (a, b, compare) };
        let relation = if compare == IntCompare::True { Compare::True } else { Compare::from_index(compare as usize) };
        let (how, other) = combine.unwrap_or((BoolOp::And, Word::TRUE));
        let mut modifiers = int32(signed).with(relation).with(how);
        let mut low = Word::TRUE;
        if a.len() == 2 && self.is_older {
            return self.compare_pairs(modifiers, a, b, other);
        } else if a.len() == 2 {
            low = self.test(Op::IntCompare, int32(false).with(relation), args![a[0], b[0], Operand::PT, Operand::PT]);
            modifiers = modifiers.with(Flag::Extended);
        }
        self.test(Op::IntCompare, modifiers, args![a[a.len() - 1], b[b.len() - 1], Arg::Test(other), Arg::Test(low)])
    }

    pub(super) fn choose(&mut self, result: Value, operands: &[Value]) {
        let (condition, a, b) = (self.word(operands[0]), self.pair(operands[1]), self.pair(operands[2]));
        let [x, y, z] = SOURCE_TABLES;
        let words = match self.source.ty(result) {
            Type::Pred => [self.predicate_logic(x & y | !x & z, [condition, a[0], b[0]]), Word::ZERO],
            Type::B32 => [self.select_word(condition, a[0], b[0]), Word::ZERO],
            Type::B64 => self.select_pair(condition, a, b),
        };
        self.define_pair(result, words);
    }

    pub(super) fn select_pair(&mut self, condition: Word, a: Pair, b: Pair) -> Pair {
        [0, 1].map(|half| self.select_word(condition, a[half], b[half]))
    }

    pub(super) fn select_word(&mut self, condition: Word, a: Word, b: Word) -> Word {
        match condition {
            Word::ZERO => b,
            _ if a == b || condition == Word::TRUE => a,
            _ => {
                let (a, b, swapped) = register_first(a, b);
                let condition = if swapped { condition.inverse() } else { condition };
                self.compute(Op::Select, PLAIN, args![a, b, Arg::Test(condition)])
            }
        }
    }

    /// Emits a comparison of two sources that gives two predicates.
    pub(super) fn test_both(&mut self, op: Op, modifiers: sass::Modifiers, a: Source, b: Source) -> [Word; 2] {
        let [first, second] = self.new_registers(Class::Predicate);
        self.emit_into(op, modifiers, &[&[first], &[second]], args![a, b, Operand::PT]);
        [first, second].map(Word::Reg)
    }
}

/// Drops the sources that are all zeros, all ones or of no effect, and puts any other constant in the middle.
fn fit_table(table: u8, mut sources: [Word; 3]) -> (u8, [Word; 3]) {
    let known = |index: usize| match sources[index] {
        Word::ZERO => 0,
        Word::Immediate(u32::MAX) => 0xff,
        _ => SOURCE_TABLES[index],
    };
    let mut table = compose(table, std::array::from_fn(known));
    for (index, source) in sources.iter_mut().enumerate() {
        let mut without = SOURCE_TABLES;
        without[index] = 0;
        if compose(table, without) == table {
            *source = Word::ZERO;
        }
    }
    if let Some(index) = sources.iter().position(|source| !source.is_register()).filter(|_| sources[1].is_register()) {
        let mut order = SOURCE_TABLES;
        order.swap(index, 1);
        sources.swap(index, 1);
        table = compose(table, order);
    }
    (table, sources)
}
