//! Floating-point immediates as nvdisasm writes them.

use super::Spelling;
use half::{bf16, f16};
use std::fmt::Write;

#[derive(Clone, Copy)]
pub(super) enum Format {
    F16,
    Bf16,
    F32,
    F64High,
}

impl Format {
    fn value(self, bits: u32) -> f64 {
        match self {
            Format::F16 => f16::from_bits(bits as u16).to_f64(),
            Format::Bf16 => bf16::from_bits(bits as u16).to_f64(),
            Format::F32 => f32::from_bits(bits).into(),
            Format::F64High => f64::from_bits(u64::from(bits) << 32),
        }
    }

    /// The sign bit, and the bits that make a NaN quiet.
    fn sign_and_quiet(self) -> (u32, u32) {
        match self {
            // nvdisasm calls every NaN but an f64's quiet.
            Format::F16 => (1 << 15, 0x3ff),
            Format::Bf16 => (1 << 15, 0x7f),
            Format::F32 => (1 << 31, 0x7f_ffff),
            Format::F64High => (1 << 31, 1 << 19),
        }
    }

    pub fn print(self, bits: u32, spelling: Spelling, out: &mut String) {
        let value = self.value(bits);
        let (sign, quiet) = self.sign_and_quiet();
        let sign = if bits & sign == 0 { '+' } else { '-' };
        let space = if spelling == Spelling::Plain { " " } else { "" };
        let _ = match value {
            _ if value.is_nan() && spelling != Spelling::Plain => write!(out, "{bits:#x}"),
            _ if value.is_nan() => write!(out, "{sign}{}NAN ", if bits & quiet == 0 { 'S' } else { 'Q' }),
            _ if value.is_infinite() => write!(out, "{sign}INF{space}"),
            0.0 if sign == '-' => write!(out, "-0.0{space}"),
            _ if value.abs() < 1e9 && value.fract() == 0.0 => write!(out, "{}", value as i32),
            _ => print_finite(value, out),
        };
    }

    /// Reads a decimal number, an infinity, or the bits in hexadecimal.
    pub fn parse(self, text: &str) -> Option<u32> {
        let (sign, _) = self.sign_and_quiet();
        if let Some(digits) = text.strip_prefix("0x") {
            return u32::from_str_radix(digits, 16).ok().filter(|&bits| bits / 2 < sign);
        }
        let value: f64 = text.parse().ok().filter(|value: &f64| !value.is_nan())?;
        let bits = match self {
            Format::F16 => f16::from_f64(value).to_bits().into(),
            Format::Bf16 => bf16::from_f64(value).to_bits().into(),
            Format::F32 => text.parse::<f32>().ok()?.to_bits(),
            // Dropping the low word would change the number by far more than its writer expects.
            Format::F64High => {
                Some(value.to_bits()).filter(|&bits| bits as u32 == 0).map(|bits| (bits >> 32) as u32)?
            }
        };
        Some(bits).filter(|&bits| self.value(bits).is_finite() == value.is_finite())
    }
}

/// C's `%.20e` from a thousand million up, and `%.20g` below.
fn print_finite(value: f64, out: &mut String) -> std::fmt::Result {
    let large = value.abs() >= 1e9;
    let scientific = format!("{value:.*e}", if large { 20 } else { 19 });
    let (digits, exponent) = scientific.split_once('e').expect("the format has an exponent");
    let exponent: i32 = exponent.parse().expect("the exponent is a number");
    let trimmed = |digits: &str| digits.trim_end_matches('0').trim_end_matches('.').to_owned();
    match exponent {
        _ if large => write!(out, "{digits}e{exponent:+03}"),
        ..-4 => write!(out, "{}e{exponent:+03}", trimmed(digits)),
        _ => write!(out, "{}", trimmed(&format!("{value:.*}", (19 - exponent) as usize))),
    }
}
