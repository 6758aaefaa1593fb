//! The special-function unit (MUFU).
//!
//! NVIDIA documents only error bounds. Reciprocals and square roots are modelled as correctly rounded, because ptxas's
//! exact sequences depend on more than the bounds promise; the rest are polynomials well within them. All but `tanh`
//! flush subnormal operands and results.

use crate::f32::{INFINITY, NAN, SIGN, canonical, ftz};
use crate::{Approx, FloatFormat, Rounding, convert, f64 as double};

/// The texture unit's level of detail is the logarithm of the longest of these mixtures of two gradients. Like the
/// weights below, they are fitted to the samples that an H100 gave.
pub const FOOTPRINT_DIRECTIONS: [(f32, f32); 4] = [(1.0, 0.0), (0.0, 1.0), (0.6875, 0.6875), (0.6875, -0.6875)];
/// For the length it takes this sum of the magnitudes, from the least up.
pub const LENGTH_WEIGHTS: [f32; 3] = [0.25, 0.34375, 1.0];

#[inline(always)]
pub fn evaluate(function: Approx, x: u32) -> u32 {
    match function {
        Approx::Cos => cos(x),
        Approx::Sin => sin(x),
        Approx::Ex2 => ex2(x),
        Approx::Lg2 => lg2(x),
        Approx::Rcp => rcp(x),
        Approx::Rsq => rsq(x),
        Approx::Rcp64H => rcp64h(x),
        Approx::Rsq64H => rsq64h(x),
        Approx::Sqrt => sqrt(x),
        Approx::Tanh => tanh(x),
    }
}

/// The f16 and bf16 forms.
#[inline(always)]
pub fn evaluate_half(function: Approx, format: FloatFormat, x: u16) -> u16 {
    convert::narrow(evaluate(function, convert::widen(x.into(), format)), format, Rounding::Nearest, false) as u16
}

#[inline(always)]
fn operand(x: u32) -> f32 {
    f32::from_bits(ftz(x))
}

/// Coefficients run from the constant term up. Those below are Chebyshev fits.
#[inline(always)]
fn polynomial<const N: usize>(x: f32, coefficients: [f32; N]) -> f32 {
    let mut sum = coefficients[N - 1];
    for index in (0..N - 1).rev() {
        sum = sum.mul_add(x, coefficients[index]);
    }
    sum
}

#[inline(always)]
pub fn rcp(x: u32) -> u32 {
    ftz(canonical(1.0 / operand(x)))
}

#[inline(always)]
pub fn sqrt(x: u32) -> u32 {
    // LLVM takes a test of the root for NaN to be redundant, and drops it with the hardware's NaN. It keeps this one.
    let x = ftz(x);
    let root = f32::from_bits(x & !SIGN).sqrt().to_bits() | x & SIGN;
    if (x > INFINITY) & (x != SIGN) { NAN } else { root }
}

#[inline(always)]
pub fn rsq(x: u32) -> u32 {
    let x = operand(x);
    let guess = 1.0 / x.sqrt();
    // One step on the exact residual costs far less than a square root and a division in f64.
    let root = x * guess;
    let residual = (-x.mul_add(guess, -root)).mul_add(guess, (-root).mul_add(guess, 1.0));
    let refined = guess.mul_add(residual.mul_add(0.5, residual * residual * 0.375), guess);
    if refined.is_nan() { canonical(guess) } else { refined.to_bits() }
}

#[inline(always)]
fn on_high_word(x: u32, function: impl Fn(f64) -> f64) -> u32 {
    let value = function(f64::from_bits(double::ftz(u64::from(x) << 32)));
    if value.is_nan() { NAN } else { (double::ftz(value.to_bits()) >> 32) as u32 }
}

#[inline(always)]
pub fn rcp64h(x: u32) -> u32 {
    on_high_word(x, |x| 1.0 / x)
}

#[inline(always)]
pub fn rsq64h(x: u32) -> u32 {
    on_high_word(x, |x| 1.0 / x.sqrt())
}

#[inline(always)]
pub fn ex2(x: u32) -> u32 {
    // Adding this rounds to an integer, and leaves it in the low bits.
    const SHIFTER: f32 = (3 << 22) as f32;
    let x = f32::from_bits(x);
    let shifted = x + SHIFTER;
    let power = polynomial(
        x - (shifted - SHIFTER),
        [1.0, std::f32::consts::LN_2, 0.2402265, 0.05550357, 0.009618057, 0.0013390867, 0.00015461448],
    );
    let scaled = power.to_bits().wrapping_add(shifted.to_bits() << 23);
    let beyond = if x >= 128.0 { INFINITY } else { 0 };
    let number = if (-126.0..128.0).contains(&x) { scaled } else { beyond };
    if x.is_nan() { NAN } else { number }
}

#[inline(always)]
pub fn lg2(x: u32) -> u32 {
    let exponent = x.wrapping_sub(std::f32::consts::FRAC_1_SQRT_2.to_bits()) as i32 >> 23;
    let excess = f32::from_bits(x.wrapping_sub((exponent << 23) as u32)) - 1.0;
    let slope = polynomial(
        excess,
        [
            std::f32::consts::LOG2_E,
            -0.72134733,
            0.4808982,
            -0.36069664,
            0.28856888,
            -0.23961905,
            0.20457529,
            -0.19102497,
            0.1863121,
            -0.1102016,
        ],
    );
    let number = if x == INFINITY { x } else { slope.mul_add(excess, exponent as f32).to_bits() };
    let defined = if x > INFINITY { NAN } else { number };
    if x & INFINITY == 0 { SIGN | INFINITY } else { defined }
}

/// The sine of at most a quarter turn either way.
#[inline(always)]
fn quarter_sine(turns: f32) -> u32 {
    let sine = turns * polynomial(turns * turns, [std::f32::consts::TAU, -41.341682, 81.60248, -76.58128, 39.760723]);
    canonical(sine.clamp(-1.0, 1.0))
}

#[inline(always)]
pub fn sin(turns: u32) -> u32 {
    let turns = operand(turns);
    let reduced = if turns.abs() < 0.5 { turns } else { turns - turns.round_ties_even() };
    quarter_sine(if reduced.abs() > 0.25 { 0.5f32.copysign(reduced) - reduced } else { reduced })
}

#[inline(always)]
pub fn cos(turns: u32) -> u32 {
    let turns = operand(turns);
    quarter_sine(0.25 - (turns - turns.round_ties_even()).abs())
}

#[inline(always)]
pub fn tanh(x: u32) -> u32 {
    let x = f32::from_bits(x);
    let near_zero = x * polynomial(x * x, [1.0, -1.0 / 3.0, 2.0 / 15.0, -17.0 / 315.0]);
    let growth = f32::from_bits(ex2((x.abs() * (2.0 * std::f32::consts::LOG2_E)).to_bits()));
    canonical(if x.abs() < 0.25 { near_zero } else { (1.0 - 2.0 / (growth + 1.0)).copysign(x) })
}
