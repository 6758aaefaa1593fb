//! Floating-point arithmetic. A product has one sign for both factors, and takes no absolute values.

use ir::{Approx, FloatFormat, FloatMode, Op as Ir, Value};
use sass::{Function, Instruction, Op, Operand, Scale};

use crate::nvidia::select::float::{minus_zero, native};
use crate::nvidia::select::{PLAIN, Selector, Source, Word};

const TURNS_PER_RADIAN: f32 = (1.0 / std::f64::consts::TAU) as f32;

impl Selector<'_> {
    /// Leaves the sources of a product, and of what is added to it, only the signs that the instruction has room for.
    pub fn settle_signs(&mut self, format: FloatFormat, sources: &mut [Source]) {
        for source in sources.iter_mut().filter(|source| source.absolute) {
            let absolute = Source { negated: false, ..*source };
            let known = self.recent.absolute.filter(|&(known, _)| known == absolute).map(|(_, size)| size);
            let size = known.unwrap_or_else(|| self.float_add(FloatMode::nearest(format), minus_zero(), absolute));
            self.recent.absolute = Some((absolute, size));
            let size: Source = if format == FloatFormat::F64 { size.into() } else { size[0].into() };
            *source = Source { negated: source.negated, ..size };
        }
        sources[1].negated ^= std::mem::take(&mut sources[0].negated);
        if let (Source { word: Word::Immediate(bits), negated: negated @ true, .. }, FloatFormat::F32) =
            (&mut sources[1], format)
        {
            (*bits, *negated) = (*bits ^ 1 << 31, false);
        }
    }

    /// The factors of a product that is only multiplied by a small power of two, where the two may be contracted.
    pub fn scaled_product(&self, op: Ir, operands: &[Value]) -> Option<([Source; 2], Scale)> {
        let Ir::FMul { mode: mode @ FloatMode { format: FloatFormat::F32, .. }, contract: true } = op else {
            return None;
        };
        let scale = match f32::from_bits(self.source.constant(operands[1])? as u32) {
            0.125 => Scale::Eighth,
            0.25 => Scale::Quarter,
            0.5 => Scale::Half,
            2.0 => Scale::Two,
            4.0 => Scale::Four,
            8.0 => Scale::Eight,
            _ => return None,
        };
        let (inner, &[a, b]) = self.foldable(operands[0])? else { return None };
        (inner == op && mode.clamp == ir::Clamp::None)
            .then(|| ([a, b].map(|factor| self.float_source(factor, mode.format)), scale))
    }

    /// `MUFU` takes its angles and exponents from `RRO`, and has no square root before sm_52.
    pub fn older_native(&mut self, function: Approx, value: Value) -> Word {
        let mut source = self.float_source(value, FloatFormat::F32);
        let mut function = native(function);
        let trial = Instruction::new(Op::Transcendental, &[Operand::RZ; 2]);
        match function {
            Function::Sin | Function::Cos => {
                let radians = match self.producer(value) {
                    Some((Ir::FMul { .. }, &[radians, factor]))
                        if self.word(factor) == Word::Immediate(TURNS_PER_RADIAN.to_bits()) =>
                    {
                        self.float_source(radians, FloatFormat::F32)
                    }
                    _ => {
                        let turn = Word::Immediate(std::f32::consts::TAU.to_bits());
                        self.compute(Op::FloatMul, PLAIN, args![self.word(value), turn]).into()
                    }
                };
                source = self.compute(Op::RangeReduce, PLAIN.with(Function::Sin), args![radians]).into();
            }
            Function::Exp2 => source = self.compute(Op::RangeReduce, PLAIN.with(function), args![source]).into(),
            Function::Sqrt if self.target.fit(trial.with(function)).is_none() => {
                source = self.compute(Op::Transcendental, PLAIN.with(Function::ReciprocalSqrt), args![source]).into();
                function = Function::Reciprocal;
            }
            _ => {}
        }
        self.compute(Op::Transcendental, PLAIN.with(function), args![source])
    }
}
