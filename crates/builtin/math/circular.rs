//! The trigonometric functions and their inverses.

use core::f64::consts;
use core::f64::math::{mul_add, round_ties_even};

use crate::exponential::TINY;
use crate::wide::Wide;
use crate::{inverse_factorials, odd_reciprocals, polynomial, power_of_two, scaled, split};

const PI: Wide = Wide(consts::PI, 1.2246467991473532e-16);
const HALF_PI: Wide = Wide(0.5 * PI.0, 0.5 * PI.1);
/// What those two parts leave out.
const HALF_PI_REST: f64 = -1.4973849048591698e-33;

/// 2/π in binary, with one word before the point.
#[rustfmt::skip]
static TWO_OVER_PI: [u64; 20] = [
    0, 0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041, 0xfe5163abdebbc561, 0xb7246e3a424dd2e0,
    0x06492eea09d1921c, 0xfe1deb1cb129a73e, 0xe88235f52ebb4484, 0xe99c7026b45f7e41, 0x3991d639835339f4,
    0x9c845f8bbdf9283b, 0x1ff897ffde05980f, 0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7, 0x4f463f669e5fea2d,
    0x7527bac7ebe5f17b, 0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b6bab,
];

/// A number of right angles, and at most half of one more.
pub struct Reduced {
    pub quadrant: i32,
    pub rest: Wide,
}

/// Multiplies by those bits of 2/π that give neither whole turns nor too little to matter.
#[inline(never)]
#[cold]
fn reduce_large(x: f64) -> Reduced {
    if !x.is_finite() {
        return Reduced { quadrant: 0, rest: f64::NAN.into() };
    }
    let (digits, twos) = (u128::from(x.to_bits() & ((1 << 52) - 1) | 1 << 52), split(x).1 - 52);
    let first = (twos + 62) as usize;
    let word = |index: usize| TWO_OVER_PI.get(first / 64 + index).copied().unwrap_or(0);
    let bits = |index: usize| u128::from(word(index) << (first % 64) | word(index + 1) >> 1 >> (63 - first % 64));
    // In units of a turn divided by 2^128.
    let angle = ((digits * bits(0)) << 64).wrapping_add(digits * bits(1)).wrapping_add((digits * bits(2)) >> 64);
    let (quadrant, rest) = ((angle.wrapping_add(1 << 125) >> 126) as i32, (angle << 2) as i128);
    let piece = |shift: i32| ((rest >> shift) as i64 & ((1 << 43) - 1)) as f64 * power_of_two(shift - 128);
    let rest = (Wide::sum((rest >> 86) as i64 as f64 * power_of_two(86 - 128), piece(43)) + piece(0)) * HALF_PI;
    if x < 0.0 { Reduced { quadrant: -quadrant, rest: -rest } } else { Reduced { quadrant, rest } }
}

#[inline(always)]
pub fn reduce(x: f64) -> Reduced {
    if x.abs() >= power_of_two(30) {
        return reduce_large(x);
    }
    let count = round_ties_even(x * consts::FRAC_2_PI);
    let (exact, second) = (mul_add(-count, HALF_PI.0, x), Wide::product(-count, HALF_PI.1));
    Reduced { quadrant: count as i32, rest: Wide(second.0, mul_add(-count, HALF_PI_REST, second.1)) + exact }
}

/// Reduces πx.
#[inline(always)]
fn reduce_half_turns(x: f64) -> Reduced {
    let within_turn = x - 2.0 * round_ties_even(0.5 * x);
    let count = round_ties_even(2.0 * within_turn);
    Reduced { quadrant: count as i32, rest: PI * mul_add(-0.5, count, within_turn) }
}

impl Reduced {
    /// The sine of this angle plus some right angles.
    #[inline(always)]
    fn sine(&self, right_angles: i32) -> Wide {
        let (Wide(x, small), quadrant) = (self.rest, self.quadrant + right_angles);
        let square = Wide::product(x, x);
        let value = if quadrant & 1 == 0 {
            let cubic = x * square.0 * polynomial(square.0, const { inverse_factorials::<8>(3, 2, -1.0) });
            Wide::ordered_sum(x, mul_add(-0.5 * square.0, small, small) - cubic)
        } else {
            let quartic = square.0 * square.0 * polynomial(square.0, const { inverse_factorials::<7>(4, 2, -1.0) });
            let head = Wide::ordered_sum(1.0, -0.5 * square.0);
            Wide::ordered_sum(head.0, head.1 + (quartic - mul_add(x, small, 0.5 * square.1)))
        };
        if quadrant & 2 == 0 { value } else { -value }
    }
}

#[inline(always)]
pub fn sin_pi(x: f64) -> Wide {
    reduce_half_turns(x).sine(0)
}

/// The angle of a point in the first quadrant, whose larger coordinate is near one.
#[inline(always)]
fn angle(y: Wide, x: Wide) -> Wide {
    /// atan(1/4), atan(2/4) and so on.
    static KNOWN: [Wide; 5] = [
        Wide(0.0, 0.0),
        Wide(0.24497866312686414, 1.0698755618734451e-17),
        Wide(0.4636476090008061, 2.2698777452961687e-17),
        Wide(0.6435011087932844, 1.5834785051444286e-17),
        Wide(0.25 * PI.0, 0.25 * PI.1),
    ];
    let is_steep = y.0 > x.0;
    let (y, x) = if is_steep { (x, y) } else { (y, x) };
    let quarters = [0.125, 0.375, 0.625, 0.875].into_iter().filter(|slope| y.0 > slope * x.0).count().min(4);
    // Turning back by a known angle leaves a slope of at most 1/8.
    let known = 0.25 * f64::from(quarters as i32);
    let slope = (y - x * known) / (x + y * known);
    let square = slope.0 * slope.0;
    let flat = KNOWN[quarters] + (slope + -slope.0 * square * polynomial(-square, const { odd_reciprocals::<9>(3) }));
    if is_steep { HALF_PI - flat } else { flat }
}

#[inline(always)]
fn other_side(x: f64) -> Wide {
    (Wide::product(-x, x) + 1.0).sqrt()
}

entry_points! {
    fn __nv_sin(x: f64) -> f64 { if x == 0.0 { x } else { reduce(x).sine(0).0 } }
    fn __nv_cos(x: f64) -> f64 { reduce(x).sine(1).0 }
    fn __nv_sincos(x: f64, sine: &mut f64, cosine: &mut f64) {
        let reduced = reduce(x);
        (*sine, *cosine) = (if x == 0.0 { x } else { reduced.sine(0).0 }, reduced.sine(1).0);
    }
    fn __nv_tan(x: f64) -> f64 {
        let reduced = reduce(x);
        if x.abs() < TINY { x } else { (reduced.sine(0) / reduced.sine(1)).0 }
    }

    fn __nv_sinpi(x: f64) -> f64 { if x - round_ties_even(x) == 0.0 { 0.0 * x } else { sin_pi(x).0 } }
    // Adding zero turns -0 into 0.
    fn __nv_cospi(x: f64) -> f64 { reduce_half_turns(x).sine(1).0 + 0.0 }
    fn __nv_sincospi(x: f64, sine: &mut f64, cosine: &mut f64) { (*sine, *cosine) = (__nv_sinpi(x), __nv_cospi(x)) }

    fn __nv_asin(x: f64) -> f64 { angle(x.abs().into(), other_side(x)).0.copysign(x) }
    fn __nv_acos(x: f64) -> f64 {
        let acute = angle(other_side(x), x.abs().into());
        if x < 0.0 { (PI - acute).0 } else { acute.0 }
    }
    fn __nv_atan(x: f64) -> f64 {
        let size = if x.abs() > power_of_two(64) { power_of_two(64) } else { x.abs() };
        angle(size.into(), 1.0.into()).0.copysign(x)
    }
    fn __nv_atan2(y: f64, x: f64) -> f64 {
        let larger = x.abs().max(y.abs());
        let (height, width) = if x.is_nan() || y.is_nan() {
            return f64::NAN;
        } else if larger == f64::INFINITY {
            (y.is_infinite().into(), x.is_infinite().into())
        } else if larger == 0.0 {
            (0.0, 1.0)
        } else {
            // With room below, so that a quotient which is subnormal is rounded once.
            let twos = 64 - split(larger).1;
            (scaled(y.abs(), twos), scaled(x.abs(), twos))
        };
        let acute = angle(Wide(height, 0.0), Wide(width, 0.0));
        (if x.is_sign_negative() { PI - acute } else { acute }).0.copysign(y)
    }
}
