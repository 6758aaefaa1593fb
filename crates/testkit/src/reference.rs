//! IEEE 754 arithmetic on raw bits, from `rustc_apfloat`. Which NaN comes out is left open.

use rustc_apfloat::ieee::{self, IeeeFloat, Quad, Semantics};
use rustc_apfloat::{Float, FloatConvert, Round};

use crate::Type;

pub const NEAREST: Round = Round::NearestTiesToEven;

/// PTX's names for the directions.
pub const ROUNDINGS: [(&str, Round); 4] =
    [("rn", NEAREST), ("rm", Round::TowardNegative), ("rp", Round::TowardPositive), ("rz", Round::TowardZero)];

struct TensorFloat;

impl Semantics for TensorFloat {
    const BITS: usize = 19;
    const EXP_BITS: usize = 8;
}

/// Evaluates `$body` with `$float` naming the oracle's type for `$ty`.
macro_rules! with_float {
    ($ty:expr, $float:ident => $body:expr) => {
        with_float!($ty, $float => $body; E4M3 ieee::Float8E4M3FN, E5M2 ieee::Float8E5M2, F16 ieee::Half,
            BF16 ieee::BFloat, TF32 IeeeFloat<TensorFloat>, F32 ieee::Single, F64 ieee::Double)
    };
    ($ty:expr, $float:ident => $body:expr; $($name:ident $oracle:ty),*) => {
        match $ty {
            $(Type::$name => {
                type $float = $oracle;
                $body
            })*
            other => panic!("{other} is not a float"),
        }
    };
}

fn padding(ty: Type) -> u32 {
    if ty == Type::TF32 { 13 } else { 0 }
}

fn exact(ty: Type, x: u64) -> Quad {
    with_float!(ty, F => F::from_bits(((x & ty.mask()) >> padding(ty)).into()).convert(&mut false).value)
}

fn rounded(ty: Type, x: Quad, round: Round) -> u64 {
    with_float!(ty, F => (FloatConvert::<F>::convert_r(x, round, &mut false).value.to_bits() as u64) << padding(ty))
}

pub fn convert(from: Type, to: Type, x: u64, round: Round) -> u64 {
    rounded(to, exact(from, x), round)
}

/// The host float that equals `x`.
pub fn value(ty: Type, x: u64) -> f64 {
    match ty {
        Type::F32 => f32::from_bits(x as u32).into(),
        Type::F64 => f64::from_bits(x),
        _ => f64::from_bits(convert(ty, Type::F64, x, NEAREST)),
    }
}

/// The float of type `ty` nearest to `value`.
pub fn nearest(ty: Type, value: f64) -> u64 {
    convert(Type::F64, ty, value.to_bits(), NEAREST)
}

/// Equal bits, or NaN on both sides.
pub fn same(ty: Type, a: u64, b: u64) -> bool {
    match ty.half() {
        Some(half) => same(half, a, b) && same(half, a >> half.bits(), b >> half.bits()),
        None => (a ^ b) & ty.mask() == 0 || ty.is_float() && value(ty, a).is_nan() && value(ty, b).is_nan(),
    }
}

/// A subnormal becomes a zero of its sign.
pub fn flush(ty: Type, x: u64) -> u64 {
    if with_float!(ty, F => F::from_bits((x & ty.mask()).into()).is_denormal()) { x & ty.sign_bit() } else { x }
}

pub fn add(ty: Type, a: u64, b: u64, round: Round) -> u64 {
    with_float!(ty, F => F::from_bits(a.into()).add_r(F::from_bits(b.into()), round).value.to_bits() as u64)
}

pub fn mul(ty: Type, a: u64, b: u64, round: Round) -> u64 {
    with_float!(ty, F => F::from_bits(a.into()).mul_r(F::from_bits(b.into()), round).value.to_bits() as u64)
}

pub fn div(ty: Type, a: u64, b: u64, round: Round) -> u64 {
    with_float!(ty, F => F::from_bits(a.into()).div_r(F::from_bits(b.into()), round).value.to_bits() as u64)
}

/// The result of an `.ftz` operation, given also the result on operands that make it twice as large. A GPU flushes
/// what is below the normal range after rounding to full precision.
pub fn flush_result(ty: Type, result: u64, doubled: u64) -> u64 {
    let least_normal = value(ty, 1 << ty.fraction_bits().expect("a float"));
    if value(ty, doubled).abs() < 2.0 * least_normal { result & ty.sign_bit() } else { result }
}

pub fn twice(ty: Type, x: u64) -> u64 {
    add(ty, x, x, NEAREST)
}

pub fn fma(ty: Type, a: u64, b: u64, c: u64, round: Round) -> u64 {
    with_float!(ty, F => {
        let [a, b, c] = [a, b, c].map(|x| F::from_bits(x.into()));
        a.mul_add_r(b, c, round).value.to_bits() as u64
    })
}

pub fn sqrt(ty: Type, x: u64, round: Round) -> u64 {
    let host = value(ty, x);
    if !(host > 0.0 && host.is_finite()) {
        return nearest(ty, host.sqrt());
    }
    // Scaled by an even power to an integer of about 120 bits, whose root has 60, and one more for any remainder.
    let x = exact(ty, x);
    let half_scale = (120 - x.ilogb()).div_euclid(2);
    let square = x.scalbn(2 * half_scale).to_u128(128).value;
    let root = square.isqrt();
    rounded(ty, Quad::from_u128(root << 1 | u128::from(root * root != square)).value.scalbn(-half_scale - 1), round)
}

pub fn round_to_integer(ty: Type, x: u64, round: Round) -> u64 {
    rounded(ty, exact(ty, x).round_to_integral(round).value, round)
}

pub fn from_integer(to: Type, x: i128, round: Round) -> u64 {
    rounded(to, Quad::from_i128(x).value, round)
}

/// As PTX's `cvt` defines it: saturating, with a NaN result that depends on the types.
pub fn to_integer(from: Type, to: Type, x: u64, round: Round) -> u64 {
    let x = exact(from, x);
    match x.is_nan() {
        true if from == Type::F64 || to.bits() == 64 => to.sign_bit(),
        true => 0,
        false => to.saturate(x.to_i128_r(128, round, &mut false).value),
    }
}
