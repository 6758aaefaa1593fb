//! A shorthand for building arithmetic in one float format.

use crate::{Approx, Builder, Edge, FloatCompare, FloatFormat, FloatMode, Op, Rounding, Type, Value};

/// Operations round to nearest and keep subnormals unless they take a mode, and never fuse.
pub(super) struct Floats<'a, 'f> {
    pub builder: &'a mut Builder<'f>,
    pub format: FloatFormat,
}

/// `2^exponent`, for an exponent in f64's normal range.
pub(super) const fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((1023 + exponent) as u64) << 52)
}

impl<'a, 'f> Floats<'a, 'f> {
    pub fn new(builder: &'a mut Builder<'f>, format: FloatFormat) -> Self {
        Self { builder, format }
    }

    pub fn is_double(&self) -> bool {
        self.format == FloatFormat::F64
    }

    /// The significand's bits, with the implied one.
    pub fn precision(&self) -> i32 {
        self.format.fraction_bits() as i32 + 1
    }

    /// The exponent of the least normal number.
    pub fn least_exponent(&self) -> i32 {
        2 - (1 << (self.format.exponent_bits() - 1))
    }

    pub fn rounding(&self, rounding: Rounding) -> FloatMode {
        FloatMode { rounding, ..FloatMode::nearest(self.format) }
    }

    pub fn constant(&mut self, value: f64) -> Value {
        if self.is_double() { self.builder.b64(value.to_bits()) } else { self.builder.b32((value as f32).to_bits()) }
    }

    pub fn known(&self, x: Value) -> Option<f64> {
        let bits = self.builder.function.constant(x)?;
        Some(if self.is_double() { f64::from_bits(bits) } else { f32::from_bits(bits as u32).into() })
    }

    pub fn neg(&mut self, x: Value) -> Value {
        self.builder.emit(Op::FNeg(self.format), &[x])
    }

    pub fn abs(&mut self, x: Value) -> Value {
        self.builder.emit(Op::FAbs(self.format), &[x])
    }

    pub fn mul_in(&mut self, mode: FloatMode, a: Value, b: Value) -> Value {
        self.builder.emit(Op::FMul { mode, contract: false }, &[a, b])
    }

    pub fn mul(&mut self, a: Value, b: Value) -> Value {
        self.mul_in(FloatMode::nearest(self.format), a, b)
    }

    pub fn times(&mut self, x: Value, factor: f64) -> Value {
        let factor = self.constant(factor);
        self.mul(x, factor)
    }

    pub fn fma_rounding(&mut self, rounding: Rounding, a: Value, b: Value, c: Value) -> Value {
        self.builder.emit(Op::Fma(self.rounding(rounding)), &[a, b, c])
    }

    pub fn fma(&mut self, a: Value, b: Value, c: Value) -> Value {
        self.fma_rounding(Rounding::Nearest, a, b, c)
    }

    /// `target - a * b`, rounded once.
    pub fn residual(&mut self, target: Value, a: Value, b: Value) -> Value {
        let a = self.neg(a);
        self.fma(a, b, target)
    }

    pub fn compare(&mut self, x: Value, compare: FloatCompare, bound: f64) -> Value {
        let bound = self.constant(bound);
        self.builder.float_compare(compare, self.format, x, bound)
    }

    pub fn compare_magnitude(&mut self, x: Value, compare: FloatCompare, bound: f64) -> Value {
        let magnitude = self.abs(x);
        self.compare(magnitude, compare, bound)
    }

    pub fn choose(&mut self, condition: Value, if_true: f64, if_false: f64) -> Value {
        let (if_true, if_false) = (self.constant(if_true), self.constant(if_false));
        self.builder.select(condition, if_true, if_false)
    }

    /// The f64 with this high word and no other bits.
    pub fn with_high_word(&mut self, high: Value) -> Value {
        let zero = self.builder.b32(0);
        self.builder.pack(zero, high)
    }

    /// The special-function unit's answer. For an f64 it has only `Rcp` and `Rsq`, good to about 19 bits.
    pub fn estimate(&mut self, function: Approx, x: Value) -> Value {
        if !self.is_double() {
            return self.builder.emit(Op::Native { function, format: self.format }, &[x]);
        }
        let function = if function == Approx::Rcp { Approx::Rcp64H } else { Approx::Rsq64H };
        let high = self.builder.high(x);
        let high = self.builder.emit(Op::Native { function, format: FloatFormat::F32 }, &[high]);
        self.with_high_word(high)
    }

    /// Improves an estimate of `1 / b` to little more than half an ulp of error.
    pub fn refine_reciprocal(&mut self, b: Value, estimate: Value) -> Value {
        let one = self.constant(1.0);
        let error = self.residual(one, b, estimate);
        let series = if self.is_double() { self.fma(error, error, error) } else { error };
        self.fma(estimate, series, estimate)
    }

    /// `common` where `valid` holds, and elsewhere what `rare` builds in a cold block.
    pub fn or_else(&mut self, valid: Value, common: Value, rare: impl FnOnce(&mut Self) -> Value) -> Value {
        let function = &mut *self.builder.function;
        let (cold, join) = (function.add_block(), function.add_block());
        function.blocks[cold].cold = true;
        function.blocks[join].cold = function.blocks[self.builder.block].cold;
        let result = function.add_parameter(join, Type::of_float(self.format));
        self.builder.branch(valid, Edge::new(join, &[common]), cold);
        self.builder.block = cold;
        let value = rare(self);
        self.builder.jump(join, &[value]);
        self.builder.block = join;
        result
    }
}
