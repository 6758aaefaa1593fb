//! Correctly rounded square roots.
//!
//! A Newton step that is aimed slightly low gives the nearest root or the number below it. Tuckerman's test then
//! decides exactly: the upper of two neighbours is nearer just when their product is less than the operand.

use super::floats::{Floats, power_of_two};
use crate::{Approx, FloatCompare, FloatMode, Rounding, Value};

pub(super) fn square_root(floats: &mut Floats, mode: FloatMode, x: Value) -> Value {
    let (lower, root) = moderate_root(floats, mode.rounding, x);
    // Below this a residual could underflow. A special or subnormal operand has left a NaN, which fails too.
    let least_root = power_of_two(floats.least_exponent() / 2 + floats.precision());
    let valid = floats.compare(lower, FloatCompare::Ge, least_root);
    floats.or_else(valid, root, |floats| {
        let shift = 2 * floats.precision();
        let scale = floats.constant(power_of_two(2 * shift));
        let x = floats.mul_in(FloatMode { ftz: mode.ftz, ..FloatMode::nearest(mode.format) }, x, scale);
        let (lower, root) = moderate_root(floats, mode.rounding, x);
        let root = floats.times(root, power_of_two(-shift));
        let own_root = floats.compare(x, FloatCompare::Ge, 0.0);
        let special = floats.builder.select(own_root, x, lower);
        let ordinary = floats.compare(lower, FloatCompare::Gt, 0.0);
        floats.builder.select(ordinary, root, special)
    })
}

/// The lower candidate, which is NaN unless `x` is positive and normal, and the rounded root.
fn moderate_root(floats: &mut Floats, rounding: Rounding, x: Value) -> (Value, Value) {
    let estimate = floats.estimate(Approx::Rsq, x);
    // The estimate for a negative subnormal is minus infinity, whose sign would keep the NaN from arising.
    let magnitude = floats.abs(estimate);
    let (mut root, mut slope) = (floats.mul(x, estimate), floats.times(magnitude, 0.5));
    if floats.is_double() {
        let half = floats.constant(0.5);
        let error = floats.residual(half, root, slope);
        (root, slope) = (floats.fma(root, error, root), floats.fma(slope, error, slope));
    }
    let residual = floats.residual(x, root, root);
    // Far above the step's own error, and far below an ulp.
    let bias = floats.constant(-power_of_two(-floats.precision() - 8));
    let residual = floats.fma(x, bias, residual);
    let lower = floats.fma(residual, slope, root);

    let upper = floats.builder.add(lower, 1);
    let minus_x = floats.neg(x);
    let excess = floats.fma(lower, upper, minus_x);
    let falls_short = floats.builder.shr(false, excess, u64::from(floats.format.bits() - 1));
    let nearest = floats.builder.add(lower, falls_short);
    if rounding == Rounding::Nearest {
        return (lower, nearest);
    }
    let residual = floats.residual(x, nearest, nearest);
    (lower, floats.fma_rounding(rounding, residual, slope, nearest))
}
