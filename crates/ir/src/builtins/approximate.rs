//! PTX's approximate instructions. The special-function unit flushes subnormals, so without `.ftz` an operand that is
//! one, or whose result would be, is scaled first.

use super::floats::{Floats, power_of_two};
use crate::{Approx, FloatCompare, FloatFormat, FloatMode, Op, Value};

/// An even number of binades that makes any f32 subnormal normal.
const LIFT: i32 = 24;

fn is_subnormal(floats: &mut Floats, x: Value) -> Value {
    floats.compare_magnitude(x, FloatCompare::Lt, power_of_two(floats.least_exponent()))
}

fn times_if(floats: &mut Floats, condition: Value, x: Value, factor: f64) -> Value {
    let scaled = floats.times(x, factor);
    floats.builder.select(condition, scaled, x)
}

/// A factor that makes the divisor normal if `small`, and its reciprocal normal if `large`.
fn divisor_scale(floats: &mut Floats, b: Value, small: bool, large: bool) -> Value {
    let mut scale = floats.constant(1.0);
    if small {
        let subnormal = is_subnormal(floats, b);
        scale = floats.choose(subnormal, power_of_two(LIFT), 1.0);
    }
    if large {
        let huge = floats.compare_magnitude(b, FloatCompare::Ge, power_of_two(126));
        let eighth = floats.constant(0.125);
        scale = floats.builder.select(huge, eighth, scale);
    }
    scale
}

/// `div.full`, or `div.approx`, which may give zero for a divisor above 2^126.
pub(super) fn divide(floats: &mut Floats, full: bool, ftz: bool, mut a: Value, mut b: Value) -> Value {
    let mode = FloatMode { ftz, ..FloatMode::F32 };
    if let Some(divisor) =
        floats.known(b).filter(|divisor| (power_of_two(-126)..power_of_two(126)).contains(&divisor.abs()))
    {
        let reciprocal = floats.constant(1.0 / divisor);
        return floats.mul_in(mode, a, reciprocal);
    }
    if full || !ftz {
        let scale = divisor_scale(floats, b, !ftz, full);
        (a, b) = (floats.mul_in(mode, a, scale), floats.mul_in(mode, b, scale));
    }
    let reciprocal = floats.estimate(Approx::Rcp, b);
    floats.mul_in(mode, a, reciprocal)
}

pub(super) fn evaluate(floats: &mut Floats, function: Approx, ftz: bool, x: Value) -> Value {
    match function {
        Approx::Rsq if floats.is_double() && !ftz => double_reciprocal_root(floats, x),
        Approx::Sin | Approx::Cos => {
            let turns = floats.times(x, 1.0 / std::f64::consts::TAU);
            floats.estimate(function, turns)
        }
        _ if ftz || floats.format != FloatFormat::F32 => floats.estimate(function, x),
        Approx::Rcp => {
            let scale = divisor_scale(floats, x, true, true);
            let scaled = floats.mul(x, scale);
            let reciprocal = floats.estimate(function, scaled);
            floats.mul(reciprocal, scale)
        }
        Approx::Ex2 => {
            let low = floats.compare(x, FloatCompare::Lt, -126.0);
            let exponent = times_if(floats, low, x, 0.5);
            let power = floats.estimate(function, exponent);
            let square = floats.mul(power, power);
            floats.builder.select(low, square, power)
        }
        Approx::Lg2 | Approx::Rsq | Approx::Sqrt => {
            let subnormal = is_subnormal(floats, x);
            let lifted = times_if(floats, subnormal, x, power_of_two(LIFT));
            let result = floats.estimate(function, lifted);
            let restored = match function {
                Approx::Rsq => floats.times(result, power_of_two(LIFT / 2)),
                Approx::Sqrt => floats.times(result, power_of_two(-LIFT / 2)),
                _ => {
                    let lift = floats.constant((-LIFT).into());
                    floats.builder.emit(Op::FAdd { mode: FloatMode::F32, contract: false }, &[result, lift])
                }
            };
            floats.builder.select(subnormal, restored, result)
        }
        Approx::Tanh | Approx::Rcp64H | Approx::Rsq64H => floats.estimate(function, x),
    }
}

/// `rsqrt.approx.f64`, to one ulp: a single step of the third order.
fn double_reciprocal_root(floats: &mut Floats, x: Value) -> Value {
    let subnormal = is_subnormal(floats, x);
    let scale = floats.choose(subnormal, power_of_two(32), 1.0);
    // Multiplying also quiets a NaN, so that the estimate sees it in the high word.
    let halfway = floats.mul(x, scale);
    let x = floats.mul(halfway, scale);
    let estimate = floats.estimate(Approx::Rsq, x);
    let root = floats.mul(x, estimate);
    let [one, half, three_eighths] = [1.0, 0.5, 0.375].map(|value| floats.constant(value));
    let error = floats.residual(one, root, estimate);
    let series = floats.fma(error, three_eighths, half);
    let step = floats.mul(error, estimate);
    let refined = floats.fma(step, series, estimate);
    let ordinary = floats.compare(refined, FloatCompare::Gt, 0.0);
    let result = floats.builder.select(ordinary, refined, estimate);
    floats.mul(result, scale)
}
