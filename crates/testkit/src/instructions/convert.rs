//! Every form of `cvt`.

use super::float::Limits;
use super::{Table, optional};
use crate::Round;
use crate::Type::{self, *};
use crate::reference::{self, NEAREST, ROUNDINGS};

const FLOATS: [Type; 4] = [F16, BF16, F32, F64];

pub(super) fn add(table: &mut Table) {
    for integer in Type::INTEGERS {
        for other in Type::INTEGERS {
            between_integers(table, other, integer);
        }
        // PTX converts bf16 only to and from 16 bits and more.
        for float in FLOATS.into_iter().filter(|&float| float != BF16 || integer.bits() > 8) {
            integer_and_float(table, integer, float);
        }
    }
    for (from, to) in FLOATS.into_iter().flat_map(|from| FLOATS.map(|to| (from, to))) {
        between_floats(table, from, to);
    }
    for (modifier, relu) in optional(".relu") {
        packing(table, modifier, Limits { relu, ..Limits::default() });
    }
    for (ty, name) in [(U16, "u16"), (S16, "s16")] {
        let pack = move |[a, b]: [i128; 2]| ty.saturate(a) << 16 | ty.saturate(b);
        table.whole(format!("cvt.pack.sat.{name}.s32"), [S32; 2], B32, pack).since(72);
    }
    for (bits, (letter, signed)) in [2, 4, 8].into_iter().flat_map(|bits| [(bits, ('u', 0)), (bits, ('s', 1))]) {
        let least = -signed << (bits - 1);
        let narrow = move |x: i128| x.clamp(least, least + (1 << bits) - 1) & ((1 << bits) - 1);
        let pack = move |[a, b, c]: [i128; 3]| (c << bits | narrow(a)) << bits | narrow(b);
        table.whole(format!("cvt.pack.sat.{letter}{bits}.s32.b32"), [S32, S32, B32], B32, pack).since(75);
    }
}

fn between_integers(table: &mut Table, from: Type, to: Type) {
    // A destination register that is wider than the type gets the result extended.
    let register = if to.bits() < 32 { B32 } else { to };
    table.whole(format!("cvt.{to}.{from}"), [from], register, move |[a]| to.integer(a as u64));
    let fits = |raw| to.integer(to.saturate(from.integer(raw))) == from.integer(raw);
    if ![from.sign_bit(), from.sign_bit() - 1, from.mask()].into_iter().all(fits) {
        table.whole(format!("cvt.sat.{to}.{from}"), [from], to, move |[a]| to.saturate(a));
    }
}

fn integer_and_float(table: &mut Table, integer: Type, float: Type) {
    let since = if float == BF16 { 90 } else { 0 };
    for (name, round) in ROUNDINGS {
        let to_float = move |[a]: [i128; 1]| reference::from_integer(float, a, round);
        table.whole(format!("cvt.{name}.{float}.{integer}"), [integer], float, to_float).since(since);
        for limits in Limits::of(float, false).into_iter().filter(|limits| float == F32 || !limits.ftz) {
            let to_integer = move |[a]: [u64; 1]| reference::to_integer(float, integer, limits.flush(float, a), round);
            table.raw(format!("cvt.{name}i{limits}.{integer}.{float}"), [float], integer, to_integer).since(since);
        }
    }
    if float != BF16 {
        let saturated = move |[a]: [i128; 1]| reference::from_integer(float, a.clamp(0, 1), NEAREST);
        table.whole(format!("cvt.rn.sat.{float}.{integer}"), [integer], float, saturated);
    }
}

fn between_floats(table: &mut Table, from: Type, to: Type) {
    let brain = from == BF16 || to == BF16;
    let mut forms: Vec<(String, Round, bool)> = Vec::new();
    if from == to || to.bits() > from.bits() {
        forms.push((String::new(), NEAREST, false));
    }
    if to.bits() <= from.bits() {
        let suffix = if from == to { "i" } else { "" };
        forms.extend(ROUNDINGS.map(|(name, round)| (format!(".{name}{suffix}"), round, from == to)));
    }
    for (rounding, round, whole) in forms {
        for limits in Limits::of(F32, !brain).into_iter().filter(|limits| !limits.ftz || from == F32 || to == F32) {
            // Only an f32 is flushed.
            let flush = move |ty, x| if ty == F32 { limits.flush(ty, x) } else { x };
            let convert = move |[a]: [u64; 1]| {
                // ptxas ignores `.ftz` on the way to f16, against the PTX reference.
                if to == F16 && flush(from, a) != a {
                    return None;
                }
                let a = flush(from, a);
                let result = if whole {
                    reference::round_to_integer(to, a, round)
                } else {
                    reference::convert(from, to, a, round)
                };
                Some(limits.clamp(to, flush(to, result)))
            };
            table.raw(format!("cvt{rounding}{limits}.{to}.{from}"), [from], to, convert).since(if brain {
                90
            } else {
                0
            });
        }
    }
}

/// With `finite`, what would round beyond the largest number becomes that number.
fn narrow(from: Type, to: Type, x: u64, round: Round, finite: bool, limits: Limits) -> u64 {
    let (exact, mut result) = (reference::value(from, x), reference::convert(from, to, x, round));
    if finite && !exact.is_nan() && !reference::value(to, result).is_finite() {
        let largest = match to {
            E4M3 => reference::nearest(to, 448.0),
            _ => reference::convert(F64, to, f64::MAX.to_bits(), Round::TowardZero),
        };
        result = largest | if exact < 0.0 { to.sign_bit() } else { 0 };
    }
    limits.clamp(to, result)
}

fn packing(table: &mut Table, relu: &str, limits: Limits) {
    for (satfinite, finite) in optional(".satfinite") {
        for (name, round) in [ROUNDINGS[0], ROUNDINGS[3]] {
            let one = move |to, x| narrow(F32, to, x, round, finite, limits);
            let opcode = format!("cvt.{name}{relu}{satfinite}");
            for (half, pair) in [(F16, F16x2), (BF16, BF16x2)] {
                if finite || limits.relu {
                    table.raw(format!("{opcode}.{half}.f32"), [F32], half, move |[a]| one(half, a)).since(80);
                }
                table
                    .raw(format!("{opcode}.{pair}.f32"), [F32; 2], pair, move |[a, b]| {
                        one(half, a) << 16 | one(half, b)
                    })
                    .since(80);
            }
            if !finite {
                table.raw(format!("{opcode}.tf32.f32"), [F32], TF32, move |[a]| one(TF32, a)).since(90);
            }
        }
        if !limits.relu {
            // ptxas cuts a NaN short, which can leave an infinity.
            let away = move |[a]: [u64; 1]| {
                (!reference::value(F32, a).is_nan())
                    .then(|| narrow(F32, TF32, a, Round::NearestTiesToAway, finite, limits))
            };
            table.raw(format!("cvt.rna{satfinite}.tf32.f32"), [F32], TF32, away).since(80);
        }
    }
    for (byte, pair) in [(E4M3, E4M3x2), (E5M2, E5M2x2)] {
        let two = move |from, high, low| {
            narrow(from, byte, high, NEAREST, true, limits) << 8 | narrow(from, byte, low, NEAREST, true, limits)
        };
        let opcode = format!("cvt.rn.satfinite{relu}.{pair}");
        table.raw(format!("{opcode}.f32"), [F32; 2], pair, move |[a, b]| two(F32, a, b)).since(89);
        table.raw(format!("{opcode}.f16x2"), [F16x2], pair, move |[a]| two(F16, a >> 16, a)).since(89);
        let widen = move |x| narrow(byte, F16, x, NEAREST, false, limits);
        table
            .raw(format!("cvt.rn{relu}.f16x2.{pair}"), [pair], F16x2, move |[a]| widen(a >> 8) << 16 | widen(a))
            .since(89);
    }
}
