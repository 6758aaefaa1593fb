//! Exponentials, logarithms, powers and the hyperbolic functions.

use core::f64::consts;
use core::f64::math::{mul_add, round_ties_even, sqrt, trunc};

use crate::wide::Wide;
use crate::{inverse_factorials, is_ordinary, odd_reciprocals, polynomial, power_of_two, scaled, split};

const LN_2: Wide = Wide(consts::LN_2, 2.3190468138462996e-17);
const LN_10: Wide = Wide(consts::LN_10, -2.1707562233822494e-16);
const LOG2_E: Wide = Wide(consts::LOG2_E, 2.0355273740931033e-17);
const LOG10_E: Wide = Wide(consts::LOG10_E, 1.098319650216765e-17);
const THIRD: Wide = Wide(1.0 / 3.0, 1.850371707708594e-17);

/// Beyond this, e^x is zero or infinite even when it has been scaled by a small factor.
const LARGEST_EXPONENT: f64 = 760.0;
/// Below this, an odd function whose slope at zero is one rounds to its argument.
pub const TINY: f64 = power_of_two(-28);

/// e^x as a number near one and a power of two.
#[inline(always)]
pub fn exp_parts(x: Wide) -> (Wide, i32) {
    let twos = round_ties_even(x.0 * LOG2_E.0);
    let rest = Wide::ordered_sum(mul_add(-twos, LN_2.0, x.0), mul_add(-twos, LN_2.1, x.1));
    let higher_terms = rest.0 * rest.0 * polynomial(rest.0, const { inverse_factorials::<12>(2, 1, 1.0) });
    let head = Wide::ordered_sum(1.0, rest.0);
    (Wide::ordered_sum(head.0, head.1 + (mul_add(rest.1, rest.0, rest.1) + higher_terms)), twos as i32)
}

#[inline(always)]
pub fn exp(x: Wide) -> f64 {
    let (fraction, twos) =
        exp_parts(if x.0.abs() > LARGEST_EXPONENT { LARGEST_EXPONENT.copysign(x.0).into() } else { x });
    scaled(fraction.0, twos)
}

/// e^(a * b). A product that overflows must not be taken apart.
#[inline(always)]
fn exp_of_product(a: Wide, b: f64) -> f64 {
    exp(if (a.0 * b).abs() > LARGEST_EXPONENT { (a.0 * b).into() } else { a * b })
}

/// e^x - 1, for an `x` that is neither tiny nor above 700 in size.
#[inline(always)]
fn exp_minus_one(x: f64) -> Wide {
    let (fraction, twos) = exp_parts(x.into());
    fraction.times_exactly(power_of_two(twos)) + -1.0
}

/// The logarithm of a positive finite number, to about 65 bits.
#[inline(always)]
pub fn ln(x: f64) -> Wide {
    let (fraction, twos) = split(x);
    let (fraction, twos) = if fraction > consts::SQRT_2 { (0.5 * fraction, twos + 1) } else { (fraction, twos) };
    // ln(f) = 2 atanh(s)
    let s = Wide::from(fraction - 1.0) / Wide::sum(fraction, 1.0);
    let square = s * s;
    let series = THIRD + square.0 * polynomial(square.0, const { odd_reciprocals::<11>(5) });
    LN_2 * f64::from(twos) + (s + s * square * series).times_exactly(2.0)
}

#[inline(always)]
pub fn ln_wide(x: Wide) -> Wide {
    let ratio = x.1 / x.0;
    ln(x.0) + mul_add(-0.5 * ratio, ratio, ratio)
}

/// Handles the arguments whose logarithm is not finite.
#[inline(always)]
fn logarithm(x: f64, ordinary: impl Fn() -> Wide) -> f64 {
    if x > 0.0 && x.is_finite() {
        ordinary().0
    } else if x == 0.0 {
        f64::NEG_INFINITY
    } else {
        // Infinity stays, and all else gives NaN.
        if x > 0.0 { x } else { f64::NAN }
    }
}

/// ln(x + sqrt(x^2 + offset)), for a positive `x` and an offset of 1 or -1.
#[inline(always)]
fn inverse_hyperbolic(x: f64, offset: f64) -> f64 {
    let is_large = x > 1.0 / TINY;
    let sum = if is_large { x.into() } else { (Wide::product(x, x) + offset).sqrt() + x };
    (ln_wide(sum) + if is_large { LN_2 } else { 0.0.into() }).0
}

/// (e^x + sign * e^-x) / 2, for a positive `x`.
#[inline(always)]
fn hyperbolic(x: f64, sign: f64) -> f64 {
    let (fraction, twos) = exp_parts(if x > LARGEST_EXPONENT { LARGEST_EXPONENT } else { x }.into());
    let inverse = (Wide::from(sign) / fraction).times_exactly(power_of_two(-2 * twos.min(64)));
    scaled((fraction + inverse).0, twos - 1)
}

entry_points! {
    fn __nv_exp(x: f64) -> f64 { exp(x.into()) }
    fn __nv_exp2(x: f64) -> f64 { exp_of_product(LN_2, x) }
    fn __nv_exp10(x: f64) -> f64 { exp_of_product(LN_10, x) }
    fn __nv_expm1(x: f64) -> f64 {
        if x.abs() < TINY * TINY {
            x
        } else if x.abs() < 64.0 {
            exp_minus_one(x).0
        } else {
            __nv_exp(x) - 1.0
        }
    }

    fn __nv_log(x: f64) -> f64 { logarithm(x, || ln(x)) }
    fn __nv_log2(x: f64) -> f64 { logarithm(x, || ln(x) * LOG2_E) }
    fn __nv_log10(x: f64) -> f64 { logarithm(x, || ln(x) * LOG10_E) }
    fn __nv_log1p(x: f64) -> f64 {
        if x.abs() < TINY * TINY { x } else { logarithm(1.0 + x, || ln_wide(Wide::sum(1.0, x))) }
    }

    fn __nv_pow(x: f64, y: f64) -> f64 {
        let (size, is_whole) = (x.abs(), trunc(y) == y);
        let magnitude = if y == 0.0 || x == 1.0 || x == -1.0 && is_whole {
            1.0
        } else if x.is_nan() || y.is_nan() || x < 0.0 && x.is_finite() && !is_whole {
            return f64::NAN;
        } else if is_ordinary(x) {
            exp_of_product(ln(size), y)
        } else if (x == 0.0) == (y < 0.0) {
            f64::INFINITY
        } else {
            0.0
        };
        if is_whole && trunc(0.5 * y) != 0.5 * y { magnitude.copysign(x) } else { magnitude }
    }
    fn __nv_powi(x: f64, y: i32) -> f64 { __nv_pow(x, y.into()) }
    fn __nv_cbrt(x: f64) -> f64 { if is_ordinary(x) { exp(ln(x.abs()) * THIRD).copysign(x) } else { x } }
    fn __nv_rsqrt(x: f64) -> f64 { 1.0 / sqrt(x) }

    fn __nv_hypot(x: f64, y: f64) -> f64 {
        let larger = x.abs().max(y.abs());
        if larger == f64::INFINITY || larger == 0.0 || x.is_nan() || y.is_nan() {
            return if larger == f64::INFINITY { larger } else { x.abs() + y.abs() };
        }
        let twos = split(larger).1;
        let (x, y) = (scaled(x, -twos), scaled(y, -twos));
        scaled((Wide::product(x, x) + Wide::product(y, y)).sqrt().0, twos)
    }

    fn __nv_sinh(x: f64) -> f64 { if x.abs() < TINY { x } else { hyperbolic(x.abs(), -1.0).copysign(x) } }
    fn __nv_cosh(x: f64) -> f64 { hyperbolic(x.abs(), 1.0) }
    fn __nv_tanh(x: f64) -> f64 {
        if x.abs() < TINY || x.is_nan() {
            return x;
        }
        let grown = exp_minus_one(2.0 * x.abs().min(32.0));
        (grown / (grown + 2.0)).0.copysign(x)
    }

    fn __nv_asinh(x: f64) -> f64 {
        if x.abs() < TINY || !x.is_finite() { x } else { inverse_hyperbolic(x.abs(), 1.0).copysign(x) }
    }
    fn __nv_acosh(x: f64) -> f64 {
        if x < 1.0 { f64::NAN } else if x.is_finite() { inverse_hyperbolic(x, -1.0) } else { x }
    }
    fn __nv_atanh(x: f64) -> f64 {
        let size = x.abs();
        if size < TINY {
            x
        } else if size < 1.0 {
            (0.5 * ln_wide(Wide::sum(1.0, size) / Wide::sum(1.0, -size)).0).copysign(x)
        } else if size == 1.0 {
            x * f64::INFINITY
        } else {
            f64::NAN
        }
    }
}
