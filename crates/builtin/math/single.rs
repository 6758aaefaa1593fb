//! The float versions.

use core::arch::asm;
use core::f32::consts;
use core::f32::math::{mul_add, round_ties_even, sqrt};

use crate::circular::*;
use crate::exact::*;
use crate::exponential::*;
use crate::special::*;
use crate::{inverse_factorials, odd_reciprocals};

/// As sums of floats.
const LN_2: [f32; 2] = [consts::LN_2, -1.9046542e-9];
const HALF_PI: [f32; 3] = [consts::FRAC_PI_2, -4.371139e-8, -1.7151245e-15];

#[inline(always)]
fn polynomial<const N: usize>(x: f32, coefficients: [f64; N]) -> f32 {
    let lower = coefficients[..N - 1].iter();
    lower.rfold(coefficients[N - 1] as f32, |sum, &coefficient| mul_add(sum, x, coefficient as f32))
}

/// e^rest * 2^twos, where `rest` is at most ln(2) / 2 in size and `twos` at most 250.
#[inline(always)]
fn exp(rest: f32, twos: f32) -> f32 {
    let power_of_two = |exponent: i32| f32::from_bits(((exponent + 127) as u32) << 23);
    let grown = mul_add(rest * rest, polynomial(rest, const { inverse_factorials::<6>(2, 1, 1.0) }), rest);
    (1.0 + grown) * power_of_two(twos as i32 >> 1) * power_of_two(twos as i32 - (twos as i32 >> 1))
}

/// It keeps a NaN.
#[inline(always)]
fn limited(x: f32, limit: f32) -> f32 {
    if x.abs() > limit { limit.copysign(x) } else { x }
}

/// `finish` is given a power of two, and the natural logarithm of the rest.
#[inline(always)]
fn logarithm(x: f32, finish: impl Fn(f32, f32) -> f32) -> f32 {
    let (normal, bias) = if x < f32::MIN_POSITIVE { (x * 16777216.0, 24) } else { (x, 0) };
    let twos = normal.to_bits().wrapping_sub(consts::FRAC_1_SQRT_2.to_bits()) as i32 >> 23;
    let excess = f32::from_bits(normal.to_bits().wrapping_sub((twos << 23) as u32)) - 1.0;
    // ln(1 + e) = 2 atanh(s), and 2s = e - se, so an error in s hardly matters.
    let s = __nv_fast_fdividef(excess, 2.0 + excess);
    let series = 2.0 * s * s * polynomial(s * s, const { odd_reciprocals::<4>(3) });
    let ordinary = finish((twos - bias) as f32, mul_add(s, series - excess, excess));
    let other = if x == 0.0 { f32::NEG_INFINITY } else { x + if x < 0.0 { f32::NAN } else { 0.0 } };
    if x > 0.0 && x < f32::INFINITY { ordinary } else { other }
}

#[inline(never)]
#[cold]
fn reduce_large(x: f32) -> (f32, i32) {
    let Reduced { quadrant, rest } = reduce(x.into());
    (rest.0 as f32, quadrant)
}

/// The sine and cosine.
#[inline(always)]
fn circular(x: f32) -> (f32, f32) {
    let count = round_ties_even(x * consts::FRAC_2_PI);
    let (rest, quadrant) = if x.abs() < 16384.0 {
        (HALF_PI.into_iter().fold(x, |rest, part| mul_add(-count, part, rest)), count as i32)
    } else {
        reduce_large(x)
    };
    let square = rest * rest;
    let sine = mul_add(-rest * square, polynomial(square, const { inverse_factorials::<4>(3, 2, -1.0) }), rest);
    let cosine = mul_add(-square, polynomial(square, const { inverse_factorials::<5>(2, 2, -1.0) }), 1.0);
    let turned = |quadrant: i32| {
        let size = if quadrant & 1 == 0 { sine } else { cosine };
        f32::from_bits(size.to_bits() ^ (quadrant as u32 & 2) << 30)
    };
    (if x == 0.0 { x } else { turned(quadrant) }, turned(quadrant + 1))
}

macro_rules! approximations {
    ($($name:ident = $instruction:literal;)*) => {$(
        #[inline(always)]
        fn $name(mut x: f32) -> f32 {
            // SAFETY: the instruction only computes.
            unsafe { asm!(concat!($instruction, ".approx.f32 {0}, {0};"), inout(reg32) x, options(pure, nomem)) };
            x
        }
    )*};
}

approximations! {
    quick_sin = "sin";
    quick_cos = "cos";
    quick_log2 = "lg2";
    quick_exp2 = "ex2";
}

entry_points! {
    fn __nv_expf(x: f32) -> f32 {
        let x = limited(x, 120.0);
        let twos = round_ties_even(x * consts::LOG2_E);
        exp(mul_add(-twos, LN_2[1], mul_add(-twos, LN_2[0], x)), twos)
    }
    fn __nv_exp2f(x: f32) -> f32 {
        let x = limited(x, 160.0);
        let twos = round_ties_even(x);
        exp((x - twos) * LN_2[0], twos)
    }
    fn __nv_logf(x: f32) -> f32 { logarithm(x, |twos, rest| mul_add(twos, LN_2[0], mul_add(twos, LN_2[1], rest))) }
    fn __nv_log2f(x: f32) -> f32 { logarithm(x, |twos, rest| mul_add(rest, consts::LOG2_E, twos)) }
    fn __nv_sinf(x: f32) -> f32 { circular(x).0 }
    fn __nv_cosf(x: f32) -> f32 { circular(x).1 }
    fn __nv_sincosf(x: f32, sine: &mut f32, cosine: &mut f32) { (*sine, *cosine) = circular(x) }
    fn __nv_rsqrtf(x: f32) -> f32 { 1.0 / sqrt(x) }

    // What clang's headers call under -ffast-math.
    fn __nv_fast_sinf(x: f32) -> f32 { quick_sin(x) }
    fn __nv_fast_cosf(x: f32) -> f32 { quick_cos(x) }
    fn __nv_fast_sincosf(x: f32, sine: &mut f32, cosine: &mut f32) { (*sine, *cosine) = (quick_sin(x), quick_cos(x)) }
    fn __nv_fast_log2f(x: f32) -> f32 { quick_log2(x) }
    fn __nv_fast_logf(x: f32) -> f32 { quick_log2(x) * consts::LN_2 }
    fn __nv_fast_expf(x: f32) -> f32 { quick_exp2(x * consts::LOG2_E) }
    fn __nv_fast_fdividef(x: f32, y: f32) -> f32 {
        let mut quotient = x;
        // SAFETY: the instruction only computes.
        unsafe { asm!("div.approx.f32 {0}, {0}, {1};", inout(reg32) quotient, in(reg32) y, options(pure, nomem)) };
        quotient
    }

    fn __nv_float2ll_rn(x: f32) -> i64 { __nv_llrintf(x) }
    fn __nv_ilogbf(x: f32) -> i32 { __nv_ilogb(x.into()) }
    fn __nv_sincospif(x: f32, sine: &mut f32, cosine: &mut f32) { (*sine, *cosine) = (__nv_sinpif(x), __nv_cospif(x)) }
    fn __nv_remquof(x: f32, y: f32, low_bits: &mut i32) -> f32 { __nv_remquo(x.into(), y.into(), low_bits) as f32 }
}

macro_rules! through_double {
    ($($name:ident = $double:ident($($argument:ident: $ty:ty),*);)*) => {entry_points! {
        $(fn $name(x: f32, $($argument: $ty),*) -> f32 { $double(x.into(), $($argument.into()),*) as f32 })*
    }};
}

through_double! {
    __nv_exp10f = __nv_exp10();
    __nv_expm1f = __nv_expm1();
    __nv_log10f = __nv_log10();
    __nv_log1pf = __nv_log1p();
    __nv_powf = __nv_pow(y: f32);
    __nv_powif = __nv_powi(y: i32);
    __nv_cbrtf = __nv_cbrt();
    __nv_hypotf = __nv_hypot(y: f32);
    __nv_sinhf = __nv_sinh();
    __nv_coshf = __nv_cosh();
    __nv_tanhf = __nv_tanh();
    __nv_asinhf = __nv_asinh();
    __nv_acoshf = __nv_acosh();
    __nv_atanhf = __nv_atanh();
    __nv_tanf = __nv_tan();
    __nv_sinpif = __nv_sinpi();
    __nv_cospif = __nv_cospi();
    __nv_asinf = __nv_asin();
    __nv_acosf = __nv_acos();
    __nv_atanf = __nv_atan();
    __nv_atan2f = __nv_atan2(y: f32);
    __nv_erff = __nv_erf();
    __nv_erfcf = __nv_erfc();
    __nv_lgammaf = __nv_lgamma();
    __nv_tgammaf = __nv_tgamma();
    __nv_fmodf = __nv_fmod(y: f32);
    __nv_remainderf = __nv_remainder(y: f32);
    __nv_frexpf = __nv_frexp(exponent: &mut i32);
    __nv_ldexpf = __nv_ldexp(exponent: i32);
    __nv_scalbnf = __nv_ldexp(exponent: i32);
    __nv_logbf = __nv_logb();
}
