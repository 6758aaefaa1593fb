//! The instructions from before Volta. Most become one or two later ones, and so need no steps of their own.

mod codes;
mod float;
mod flow;
mod integer;
mod video;

pub(crate) use codes::{Codes, needed as needed_codes};
use sass::{
    Bitwise, Flag, Instruction, IntType, Merge, Modifiers, Op, Operand, ResultTest, SpecialRegister, Truth, WordOfMany,
};

use super::bits::{A, B};
use super::compare::combination;
use super::{Lowered, Lowering, Refused, STAGED, condition, flag};
use crate::engine::registers::Condition;
use codes::Code;

/// A register and a predicate that no instruction names.
const SCRATCH: Operand = Operand::gpr(STAGED);
const TRUTH: Operand = Operand::predicate(Operand::PT.value + 1);

/// Another op with the same modifiers.
fn like(i: &Instruction, op: Op, operands: &[Operand]) -> Instruction {
    Instruction { modifiers: i.modifiers, ..Instruction::new(op, operands) }
}

fn bitwise(i: &Instruction, a: u8, b: u8) -> u8 {
    match i.get() {
        Bitwise::And => a & b,
        Bitwise::Or => a | b,
        Bitwise::Xor => a ^ b,
        Bitwise::Second => b,
    }
}

impl Lowering<'_> {
    /// Adds the steps of an instruction that is not control flow.
    pub(super) fn older_effect(&mut self, index: usize, i: &Instruction) -> Lowered {
        let [d, a, b, c, ..] = i.operands;
        match i.op {
            // These set the codes themselves.
            Op::IntAdd | Op::ScaledAdd | Op::AddressAdd | Op::WordMulAdd => return self.older_sum(i),
            Op::IntAdd3 => return self.older_add3(i),
            Op::ShortMulAdd => return self.multiply_halves(i),
            Op::IntMinMax if !i.has(WordOfMany::Only) => return self.wide_min_max(i),
            Op::RegisterToPredicates | Op::PredicatesToRegister if codes::among_predicates(i).is_some() => {
                self.effect(index, i)?;
                let mut rest = *i;
                rest.operands[i.op.definitions()] = d;
                self.move_codes(&rest);
                return Ok(());
            }
            Op::RegisterToPredicates if i.has(Flag::SetsCodes) => {
                self.move_codes(i);
                return Ok(());
            }

            Op::PredicatesToRegister if i.has(Flag::ReadsCodes) => self.move_codes(i),
            Op::WordMul => _ = self.product(i, Some(d)),
            Op::Logic | Op::Logic3 => self.older_logic(i),
            Op::ShiftLeft | Op::ShiftRight if i.has(Flag::ReadsCodes) => return Err(Refused),
            Op::ShiftLeft | Op::ShiftRight => self.shift(i)?,
            Op::ExtractField => self.extract_field(i),
            Op::InsertField => self.insert_field(i),
            Op::MaskedPopCount => {
                let both = like(i, Op::Logic, &[SCRATCH, Operand::PT, a, b]);
                self.older_logic(&Instruction { modifiers: Modifiers::NONE, ..both });
                self.count_bits(&Instruction::new(Op::PopCount, &[d, SCRATCH]));
            }
            Op::IntCompare | Op::IntSet => self.older_compare(i, Op::IntCompare, i.sources()),
            Op::FloatSet => self.older_compare(i, Op::FloatCompare, i.sources()),
            Op::DoubleSet => self.older_compare(i, Op::DoubleCompare, i.sources()),
            Op::SelectByInt | Op::SelectByFloat => {
                let op = if i.op == Op::SelectByInt { Op::IntCompare } else { Op::FloatCompare };
                self.compare_into([TRUTH, Operand::PT], i, op, &[c, Operand::RZ, Operand::PT]);
                self.select(&Instruction::new(Op::Select, &[d, a, b, TRUTH]));
            }
            Op::PredicateLogic | Op::PredicateSet => {
                let inputs = [i.sources()[0], i.sources()[2], i.sources()[1]].map(condition);
                self.combine(i, inputs, bitwise(i, A, super::bits::C));
            }
            Op::CodeCompare | Op::CodeSet => {
                self.combine(i, [codes::test(i), i.sources()[0], Operand::PT].map(condition), A)
            }
            Op::ConvertInt => self.convert_integer(i),
            Op::Video | Op::VideoMulAdd | Op::VideoCompare => self.video(i),
            Op::VideoLanes => self.video_lanes(i)?,
            Op::DoubleMinMax => self.min_max_doubles(i),
            Op::RangeReduce => self.reduce_range(i),
            Op::IntToFloat if a.is_negated() || a.is_absolute() => self.signed_integer_to_float(i)?,
            Op::HalfAdd | Op::HalfMul | Op::HalfMulAdd if !i.has(Merge::None) => self.merge_halves(i),
            Op::Transcendental | Op::FloatToFloat | Op::FloatRound if i.has(Flag::Saturate) => {
                self.effect(index, i)?;
                self.saturate_result(i);
            }
            Op::LoadLocked | Op::StoreUnlocked => self.locked_access(i),
            // Performance counters stand still.
            Op::ReadSpecial | Op::ReadSpecialPair
                if matches!(a.special_register(), SpecialRegister(4..12 | 72..80)) =>
            {
                self.copy_operand(d, Operand::RZ);
            }
            Op::TextureBarrier => {}
            _ => self.effect(index, i)?,
        }
        if self.codes != Codes::default() {
            // The codes of a float tell -0 and NaN apart, which nothing here does.
            let is_float =
                i.op >= Op::FloatAdd && i.op <= Op::FloatRound && !matches!(i.op, Op::FloatSet | Op::FloatToInt);
            if is_float || i.width(0) > 1 {
                return Err(Refused);
            }
            let result = self.result(d).into();
            self.set_codes(i, result);
        }
        Ok(())
    }

    fn older_logic(&mut self, i: &Instruction) {
        let [d, p, a, b, ..] = i.operands;
        let signed = |table: u8, operand: Operand| if operand.is_inverted() { !table } else { table };
        let (c, table) = match i.op {
            Op::Logic => (Operand::RZ, Operand::immediate(bitwise(i, signed(A, a), signed(B, b)).into())),
            _ => (i.operands[4], i.operands[5]),
        };
        self.logic3(&Instruction::new(Op::Logic3, &[d, Operand::PT, a, b, c, table, Operand::NOT_PT]));
        let (result, zero, p) = (self.result(d).into(), self.immediate(0), flag(p));
        match i.get() {
            _ if p == Condition::DISCARD => {}
            test @ (ResultTest::True | ResultTest::False) => {
                self.predicate_logic(p.inverted_if(test == ResultTest::False), [Condition::TRUE; 3], A);
            }
            test => {
                let p = p.inverted_if(test == ResultTest::NonZero);
                self.test_equal(p, result, zero);
                if i.has(Flag::ReadsCodes) {
                    self.predicate_logic(p, [p, Code::Zero.condition(), p], A & B);
                }
            }
        }
    }

    fn shift(&mut self, i: &Instruction) -> Lowered {
        let [d, a, count, ..] = i.operands;
        let a = self.in_bit_order(i, a);
        self.funnel_shift(&match i.op {
            Op::ShiftLeft => like(i, Op::FunnelShift, &[d, a, count, Operand::RZ]).with(IntType::U32),
            _ => like(i, Op::FunnelShift, &[d, Operand::RZ, count, a]).with((Flag::Right, Flag::High)),
        })
    }

    fn compare_into(&mut self, [p, q]: [Operand; 2], i: &Instruction, op: Op, sources: &[Operand]) {
        let operands = [p, q, sources[0], sources[1], sources[2], codes::low_comparison(i)];
        let comparison = like(i, op, &operands[..op.slots().len()]);
        match op {
            Op::IntCompare => {
                self.compare_integers(&comparison.with(i.has(Flag::ReadsCodes).then_some(Flag::Extended)))
            }
            // For doubles these two would mean a minimum and a maximum.
            Op::DoubleCompare if !i.has(sass::Compare::False) && !i.has(sass::Compare::True) => {
                self.compare_doubles(&comparison);
            }
            _ => self.compare_floats(&Instruction { op: Op::FloatCompare, ..comparison }),
        }
    }

    fn older_compare(&mut self, i: &Instruction, op: Op, sources: &[Operand]) {
        if let [p, q] = *i.definitions() {
            return self.compare_into([p, q], i, op, sources);
        }
        self.compare_into([TRUTH, Operand::PT], i, op, sources);
        self.write_truth(i);
    }

    /// Combines the function `table` of the inputs with the second of them, into two predicates or a register.
    fn combine(&mut self, i: &Instruction, inputs: [Condition; 3], table: u8) {
        let tables = [combination(i, table), combination(i, !table)];
        if let [p, q] = *i.definitions() {
            return self.two_predicates([p, q], inputs, tables);
        }
        self.two_predicates([TRUTH, Operand::PT], inputs, tables);
        self.write_truth(i);
    }

    fn write_truth(&mut self, i: &Instruction) {
        let truth = Operand::immediate(if i.has(Truth::Float) { lanes::f32::ONE } else { !0 });
        self.select(&Instruction::new(Op::Select, &[i.operands[0], truth, Operand::RZ, TRUTH]));
    }
}
