//! The functions whose results are exact, or rounded once.

use core::num::NonZero;

use crate::{is_ordinary, power_of_two, scaled, split};

/// |x| modulo |y|, and the low bits of the quotient, by long division. `x` is finite and `y` is not zero.
#[inline(always)]
fn divide(x: f64, y: f64) -> (f64, u64) {
    if x.abs() < y.abs() {
        return (x.abs(), 0);
    }
    let digits = |fraction: f64| fraction.to_bits() & ((1 << 52) - 1);
    let ((top, top_twos), (bottom, twos)) = (split(x), split(y));
    let (mut rest, divisor) = (digits(top) | 1 << 52, const { NonZero::new(1u64 << 52).unwrap() } | digits(bottom));
    let (mut quotient, mut left) = (0u64, top_twos - twos);
    loop {
        let step = left.min(11);
        (quotient, rest) = ((quotient << step).wrapping_add((rest << step) / divisor), (rest << step) % divisor);
        left -= step;
        if left == 0 {
            return (scaled(rest as f64 * power_of_two(-52), twos), quotient);
        }
    }
}

fn has_remainder(x: f64, y: f64) -> bool {
    x.is_finite() && y != 0.0 && !y.is_nan()
}

entry_points! {
    fn __nv_fmod(x: f64, y: f64) -> f64 { if has_remainder(x, y) { divide(x, y).0.copysign(x) } else { f64::NAN } }
    fn __nv_remainder(x: f64, y: f64) -> f64 { __nv_remquo(x, y, &mut 0) }
    fn __nv_remquo(x: f64, y: f64, low_bits: &mut i32) -> f64 {
        *low_bits = 0;
        if !has_remainder(x, y) {
            return f64::NAN;
        }
        let (rest, quotient) = divide(x, y);
        let short = y.abs() - rest;
        let rounds_up = rest > short || rest == short && quotient % 2 == 1;
        let (rest, quotient) = (if rounds_up { -short } else { rest }, (quotient as i32 % 8 + i32::from(rounds_up)) & 7);
        *low_bits = if x.is_sign_negative() == y.is_sign_negative() { quotient } else { -quotient };
        if x.is_sign_negative() { -rest } else { rest }
    }

    fn __nv_frexp(x: f64, exponent: &mut i32) -> f64 {
        let (fraction, twos) = if is_ordinary(x) { split(x) } else { (x, -1) };
        *exponent = twos + 1;
        0.5 * fraction
    }
    fn __nv_ldexp(x: f64, exponent: i32) -> f64 {
        let (fraction, twos) = if is_ordinary(x) { split(x) } else { (x, 0) };
        scaled(fraction, twos.saturating_add(exponent).clamp(-1100, 1100))
    }
    fn __nv_scalbn(x: f64, exponent: i32) -> f64 { __nv_ldexp(x, exponent) }
    fn __nv_ilogb(x: f64) -> i32 {
        if is_ordinary(x) { split(x).1 } else if x.is_infinite() { i32::MAX } else { i32::MIN }
    }
    fn __nv_logb(x: f64) -> f64 {
        if is_ordinary(x) { split(x).1.into() } else if x == 0.0 { f64::NEG_INFINITY } else { x.abs() }
    }

    fn __nv_abs(x: i32) -> i32 { x.wrapping_abs() }
    fn __nv_llabs(x: i64) -> i64 { x.wrapping_abs() }
}

macro_rules! for_both_formats {
    ($($ty:ident: $($name:ident)*;)*) => {$(for_both_formats!(@ $ty $($name)*);)*};
    (@ $ty:ident $fabs:ident $copysign:ident $fmin:ident $fmax:ident $fdim:ident $fma:ident $sqrt:ident $floor:ident
        $ceil:ident $trunc:ident $round:ident $llrint:ident $llround:ident $modf:ident $nextafter:ident $isnan:ident
        $isinf:ident $isfinite:ident $signbit:ident) => {
        entry_points! {
            fn $fabs(x: $ty) -> $ty { x.abs() }
            fn $copysign(x: $ty, sign: $ty) -> $ty { x.copysign(sign) }
            fn $fmin(x: $ty, y: $ty) -> $ty { x.min(y) }
            fn $fmax(x: $ty, y: $ty) -> $ty { x.max(y) }
            fn $fdim(x: $ty, y: $ty) -> $ty { if x <= y { 0.0 } else { x - y } }
            fn $fma(x: $ty, y: $ty, z: $ty) -> $ty { core::$ty::math::mul_add(x, y, z) }
            fn $sqrt(x: $ty) -> $ty { core::$ty::math::sqrt(x) }
            fn $floor(x: $ty) -> $ty { core::$ty::math::floor(x) }
            fn $ceil(x: $ty) -> $ty { core::$ty::math::ceil(x) }
            fn $trunc(x: $ty) -> $ty { core::$ty::math::trunc(x) }
            fn $round(x: $ty) -> $ty {
                let whole = core::$ty::math::trunc(x);
                if (x - whole).abs() >= 0.5 { whole + $ty::copysign(1.0, x) } else { whole }
            }
            fn $llrint(x: $ty) -> i64 { core::$ty::math::round_ties_even(x) as i64 }
            fn $llround(x: $ty) -> i64 { $round(x) as i64 }
            fn $modf(x: $ty, whole: &mut $ty) -> $ty {
                *whole = core::$ty::math::trunc(x);
                (if x.is_infinite() { 0.0 } else { x - *whole }).copysign(x)
            }
            fn $nextafter(x: $ty, y: $ty) -> $ty {
                if x < y { x.next_up() } else if x > y { x.next_down() } else if x == y { y } else { x + y }
            }
            fn $isnan(x: $ty) -> i32 { x.is_nan().into() }
            fn $isinf(x: $ty) -> i32 { x.is_infinite().into() }
            fn $isfinite(x: $ty) -> i32 { x.is_finite().into() }
            fn $signbit(x: $ty) -> i32 { x.is_sign_negative().into() }
        }
    };
}

for_both_formats! {
    f64: __nv_fabs __nv_copysign __nv_fmin __nv_fmax __nv_fdim __nv_fma __nv_sqrt __nv_floor __nv_ceil __nv_trunc
        __nv_round __nv_llrint __nv_llround __nv_modf __nv_nextafter __nv_isnand __nv_isinfd __nv_isfinited
        __nv_signbitd;
    f32: __nv_fabsf __nv_copysignf __nv_fminf __nv_fmaxf __nv_fdimf __nv_fmaf __nv_sqrtf __nv_floorf __nv_ceilf
        __nv_truncf __nv_roundf __nv_llrintf __nv_llroundf __nv_modff __nv_nextafterf __nv_isnanf __nv_isinff
        __nv_finitef __nv_signbitf;
}

macro_rules! integer_extremes {
    ($($min:ident $max:ident: $ty:ty;)*) => {$(entry_points! {
        fn $min(x: $ty, y: $ty) -> $ty { x.min(y) }
        fn $max(x: $ty, y: $ty) -> $ty { x.max(y) }
    })*};
}

integer_extremes! {
    __nv_min __nv_max: i32;
    __nv_umin __nv_umax: u32;
    __nv_llmin __nv_llmax: i64;
    __nv_ullmin __nv_ullmax: u64;
}
