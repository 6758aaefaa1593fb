//! C's `<math.h>` under the names that clang's headers call, for builds without NVIDIA's libdevice.
//!
//! A function reduces its argument, sums a Taylor series, and carries the parts that matter in two doubles. Most then
//! round only once. The float versions round the double's result, but for the most used, which need no doubles.

#![no_std]
#![feature(asm_experimental_arch, core_float_math)]
#![allow(clippy::missing_safety_doc)]

/// Defines functions that C can call.
macro_rules! entry_points {
    ($($(#[$attribute:meta])* fn $name:ident($($argument:tt: $ty:ty),* $(,)?) $(-> $result:ty)? $body:block)*) => {$(
        $(#[$attribute])*
        #[unsafe(no_mangle)]
        #[inline(never)]
        pub extern "C" fn $name($($argument: $ty),*) $(-> $result)? $body
    )*};
}

mod circular;
mod exact;
mod exponential;
mod single;
mod special;
mod wide;

use core::f64::math::mul_add;

/// The polynomial with these coefficients, the constant first.
#[inline(always)]
fn polynomial<const N: usize>(x: f64, coefficients: [f64; N]) -> f64 {
    coefficients[..N - 1].iter().rfold(coefficients[N - 1], |sum, &coefficient| mul_add(sum, x, coefficient))
}

/// `1 / n!` for `n` from `first` in steps of `step`. Each is `sign` times the one before in sign.
const fn inverse_factorials<const N: usize>(first: usize, step: usize, sign: f64) -> [f64; N] {
    let (mut terms, mut factorial, mut n) = ([0.0; N], 1.0, 1);
    while n <= first + step * (N - 1) {
        factorial *= n as f64;
        if n >= first && (n - first).is_multiple_of(step) {
            terms[(n - first) / step] = 1.0 / factorial;
            factorial *= sign;
        }
        n += 1;
    }
    terms
}

/// 1/first, 1/(first + 2), and so on: the series of the inverse tangents.
const fn odd_reciprocals<const N: usize>(first: usize) -> [f64; N] {
    let (mut terms, mut index) = ([0.0; N], 0);
    while index < N {
        terms[index] = 1.0 / (first + 2 * index) as f64;
        index += 1;
    }
    terms
}

/// For exponents from -1022 to 1023.
#[inline(always)]
const fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// `x * 2^exponent` for an `x` near one, and exponents up to 2044 either way.
#[inline(always)]
fn scaled(x: f64, exponent: i32) -> f64 {
    x * power_of_two(exponent >> 1) * power_of_two(exponent - (exponent >> 1))
}

/// A finite number other than zero, as one of size 1 to 2 and an exponent.
#[inline(always)]
fn split(x: f64) -> (f64, i32) {
    const EXPONENT: u64 = 0x7ff << 52;
    let (normal, bias) = if x.abs() < f64::MIN_POSITIVE { (x * power_of_two(54), 1023 + 54) } else { (x, 1023) };
    let bits = normal.to_bits();
    (f64::from_bits(bits & !EXPONENT | 1023 << 52), ((bits & EXPONENT) >> 52) as i32 - bias)
}

#[inline(always)]
fn is_ordinary(x: f64) -> bool {
    x != 0.0 && x.is_finite()
}
