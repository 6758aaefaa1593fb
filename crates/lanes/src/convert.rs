//! Conversions between formats. Operands are read from their low bits. Float results are zero-extended, and integer
//! results are extended to 64 bits as their format says.

use crate::common::two_sum;
use crate::{FloatFormat, IntFormat, Rounding, f32 as single, f64 as double};

/// The f32 that equals a value of a format no wider. NaNs stay NaNs, with their payload where there is one.
#[inline(always)]
pub fn widen(x: u32, from: FloatFormat) -> u32 {
    let (width, fraction) = (from.bits(), from.fraction_bits());
    if from.exponent_bits() >= 8 {
        return x << 32u32.saturating_sub(width);
    }
    let sign = x << (32 - width) & single::SIGN;
    let magnitude = x & ((1 << (width - 1)) - 1);
    let rebias = (127 - bias(from)) << 23;
    let aligned = magnitude << (23 - fraction);
    // Going through the integer keeps subnormals, which are slow on many hosts, out of the multiplier.
    let subnormal = (magnitude as i32 as f32 * f32::from_bits(rebias + (1 << 23) - (fraction << 23))).to_bits();
    let finite = if magnitude < 1 << fraction { subnormal } else { aligned + rebias };
    sign | if magnitude > largest(from) { aligned | single::INFINITY } else { finite }
}

#[inline(always)]
const fn bias(format: FloatFormat) -> u32 {
    (1 << (format.exponent_bits() - 1)) - 1
}

/// The largest finite magnitude of a format narrower than f32, without TF32's padding.
#[inline(always)]
const fn largest(format: FloatFormat) -> u32 {
    match format {
        FloatFormat::E4M3 => 0x7e,
        _ => (((1 << format.exponent_bits()) - 1) << format.fraction_bits()) - 1,
    }
}

/// Rounds an f32 to a narrower format. With `finite`, infinity and overflow give the largest number (`.satfinite`);
/// without it E4M3, which has no infinity, gives NaN. The NaN has every bit set but the sign.
#[inline(always)]
pub fn narrow(x: u32, to: FloatFormat, rounding: Rounding, finite: bool) -> u32 {
    let (fraction, magnitude_bits) = (to.fraction_bits(), to.fraction_bits() + to.exponent_bits());
    let (negative, magnitude) = (x >> 31, x & !single::SIGN);
    // Below the target's normal range the exponent stays at its least, and more bits are dropped instead.
    let (field, least) = ((magnitude >> 23).max(1), 128 - bias(to));
    let scaled = magnitude - ((field.min(least) - 1) << 23);
    let dropped = (23 - fraction + least - field.min(least)).min(25);
    let away = match rounding {
        Rounding::Nearest => true,
        Rounding::Down => negative == 1,
        Rounding::Up => negative == 0,
        Rounding::Zero => false,
    };
    let increment = match rounding {
        Rounding::Nearest => (1 << (dropped - 1)) - 1 + (scaled >> dropped & 1),
        _ => (u32::from(away) << dropped) - u32::from(away),
    };
    let may_overflow = !finite & (away | (magnitude == single::INFINITY));
    let rounded = ((scaled + increment) >> dropped).min(largest(to) + u32::from(may_overflow));
    let bits = if single::is_nan(x) { (1 << magnitude_bits) - 1 } else { negative << magnitude_bits | rounded };
    bits << (to.bits() - 1 - magnitude_bits)
}

/// The host f64 that equals `x`.
#[inline(always)]
fn exact(x: u64, from: FloatFormat) -> f64 {
    match from {
        FloatFormat::F64 => f64::from_bits(x),
        _ => single::wide(widen(x as u32, from)),
    }
}

/// Rounds a number that is exact, or rounded to odd, to a format narrower than f64.
#[inline(always)]
fn narrow_double(value: f64, to: FloatFormat, rounding: Rounding) -> u64 {
    if to == FloatFormat::F32 {
        return single::narrow(value, rounding).to_bits().into();
    }
    let near = value as f32;
    narrow(single::round_to_odd(near, value - f64::from(near)).to_bits(), to, rounding, false).into()
}

/// To or from f64 a NaN keeps its sign and the top of its payload; otherwise it becomes the target's own.
#[inline(always)]
pub fn float_to_float(x: u64, from: FloatFormat, to: FloatFormat, rounding: Rounding) -> u64 {
    use FloatFormat::{F32, F64};
    match (from, to) {
        (F64, F64) => x | if double::is_nan(x) { double::QUIET } else { 0 },
        (F64, _) => {
            let nan = (x >> 32 & u64::from(single::SIGN) | 0x7fc0_0000 | x >> 29 & 0x7f_ffff) as u32;
            // An f16 has three exponent bits fewer, and the other formats are the top of an f32.
            let nan = if to == FloatFormat::F16 { nan & single::SIGN | nan << 3 & !single::SIGN } else { nan };
            if double::is_nan(x) {
                (nan >> (32 - to.bits())).into()
            } else {
                narrow_double(f64::from_bits(x), to, rounding)
            }
        }
        (_, F64) => {
            let x = widen(x as u32, from);
            let nan = u64::from(x & single::SIGN) << 32 | double::INFINITY | double::QUIET | u64::from(x << 1) << 28;
            if single::is_nan(x) { nan } else { single::wide(x).to_bits() }
        }
        (_, F32) => single::canonical(f32::from_bits(widen(x as u32, from))).into(),
        _ => narrow(widen(x as u32, from), to, rounding, false).into(),
    }
}

/// Saturates. NaN gives zero, or only the top bit where the source or the target has 64 bits.
#[inline(always)]
pub fn float_to_int(x: u64, from: FloatFormat, to: IntFormat, rounding: Rounding) -> u64 {
    let whole = match from {
        FloatFormat::F64 => double::whole(exact(x, from), rounding),
        _ => single::whole(f32::from_bits(widen(x as u32, from)), rounding).into(),
    };
    let number = match to {
        IntFormat::S64 => whole as i64 as u64,
        IntFormat::U64 => whole as u64,
        _ => {
            // Rust's saturating cast does not vectorise. Adding 1.5 * 2^52 leaves the integer in the low bits.
            let (low, high) = (to.min() as f64, to.max() as f64);
            let raised = if whole > low { whole } else { low };
            let clamped = if raised < high { raised } else { high };
            (clamped + (3u64 << 51) as f64).to_bits()
        }
    };
    let nan = u64::from(from.bits() == 64 || to.bits() == 64) << (to.bits() - 1);
    to.extend(if whole.is_nan() { nan } else { number })
}

#[inline(always)]
pub fn int_to_float(x: u64, from: IntFormat, to: FloatFormat, rounding: Rounding) -> u64 {
    let x = from.extend(x);
    let word = |bits: u32| if from.is_signed() { f64::from(bits as i32) } else { f64::from(bits) };
    if from.bits() <= 32 {
        return match (to, rounding) {
            (FloatFormat::F64, _) => word(x as u32).to_bits(),
            (FloatFormat::F32, Rounding::Nearest) if from != IntFormat::U32 => (x as i32 as f32).to_bits().into(),
            _ => narrow_double(word(x as u32), to, rounding),
        };
    }
    let (near, error) = two_sum(word((x >> 32) as u32) * (1u64 << 32) as f64, f64::from(x as u32));
    match to {
        FloatFormat::F64 => double::redirect(near, error, rounding).to_bits(),
        _ => narrow_double(double::round_to_odd(near, error), to, rounding),
    }
}
