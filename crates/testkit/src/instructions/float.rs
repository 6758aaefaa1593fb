//! Floating-point arithmetic, from f16 to f64.

use super::{Case, Expected, Table, each_half, optional};
use crate::Type::{self, *};
use crate::reference::{self, ROUNDINGS, value};

/// The modifiers that act on an operation's operands and result.
#[derive(Clone, Copy, Default)]
pub(super) struct Limits {
    pub ftz: bool,
    pub sat: bool,
    pub relu: bool,
}

impl Limits {
    pub fn flush(self, ty: Type, x: u64) -> u64 {
        if self.ftz { reference::flush(ty, x) } else { x }
    }

    pub fn clamp(self, ty: Type, x: u64) -> u64 {
        match if self.sat || self.relu { value(ty, x) } else { return x } {
            ..=0.0 => 0,
            1.0.. if self.sat => reference::nearest(ty, 1.0),
            number if number.is_nan() && self.sat => 0,
            _ => x,
        }
    }

    /// An operation whose result doubles with its first operand, and its third if it has one.
    fn flushing<const N: usize>(
        self,
        meaning: impl Fn(Type, [u64; N]) -> u64 + Copy,
    ) -> impl Fn(Type, [u64; N]) -> u64 + Copy {
        move |ty, operands| {
            let doubled =
                || std::array::from_fn(|at| if at == 1 { operands[at] } else { reference::twice(ty, operands[at]) });
            let result = meaning(ty, operands);
            if self.ftz { reference::flush_result(ty, result, meaning(ty, doubled())) } else { result }
        }
    }

    /// `.ftz`, and `.sat` if wanted, in every combination that the type has.
    pub fn of(ty: Type, with_sat: bool) -> Vec<Self> {
        let choices: &[bool] = if matches!(ty, F32 | F16 | F16x2) { &[false, true] } else { &[false] };
        let all = choices.iter().flat_map(|&ftz| choices.iter().map(move |&sat| Self { ftz, sat, relu: false }));
        all.filter(|limits| with_sat || !limits.sat).collect()
    }
}

impl std::fmt::Display for Limits {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let modifiers = [(self.ftz, ".ftz"), (self.sat, ".sat"), (self.relu, ".relu")];
        modifiers.iter().filter(|(set, _)| *set).try_for_each(|(_, name)| f.write_str(name))
    }
}

pub(super) fn is_brain(ty: Type) -> bool {
    matches!(ty, BF16 | BF16x2)
}

/// `name`, then the limits, then `rest` and the type.
fn operation<'t, const N: usize>(
    table: &'t mut Table,
    (name, limits, rest): (&str, Limits, &str),
    ty: Type,
    meaning: impl Fn(Type, [u64; N]) -> u64 + Send + Sync + 'static,
) -> &'t mut Case {
    let scalar = move |ty, operands: [u64; N]| {
        limits.clamp(ty, limits.flush(ty, meaning(ty, operands.map(|x| limits.flush(ty, x)))))
    };
    let case = table.raw(format!("{name}{limits}{rest}.{ty}"), [ty; N], ty, move |raw| each_half(ty, raw, &scalar));
    case.since(if is_brain(ty) { 80 } else { 0 })
}

pub(super) fn add(table: &mut Table) {
    for ty in [F32, F64, F16, F16x2, BF16, BF16x2] {
        rounded(table, ty);
        unrounded(table, ty);
    }
    for ty in [F32, F64] {
        classes(table, ty);
    }
    approximations(table);
}

fn rounded(table: &mut Table, ty: Type) {
    let full = matches!(ty, F32 | F64);
    for &(name, round) in &ROUNDINGS[..if full { 4 } else { 1 }] {
        let fma = move |ty, [a, b, c]: [u64; 3]| reference::fma(ty, a, b, c, round);
        let since = if is_brain(ty) { 90 } else { 0 };
        for limits in Limits::of(ty, true) {
            let add = move |ty, [a, b]: [u64; 2]| reference::add(ty, a, b, round);
            let sub = move |ty: Type, [a, b]: [u64; 2]| add(ty, [a, b ^ ty.sign_bit()]);
            let (mul, fma) = (limits.flushing(move |ty, [a, b]| reference::mul(ty, a, b, round)), limits.flushing(fma));
            operation(table, (&format!("add.{name}"), limits, ""), ty, add).since(since);
            operation(table, (&format!("sub.{name}"), limits, ""), ty, sub).since(since);
            operation(table, (&format!("mul.{name}"), limits, ""), ty, mul).since(since);
            operation(table, (&format!("fma.{name}"), limits, ""), ty, fma);
            if limits.ftz && !limits.sat && ty.half().is_none() {
                underflows(table, &format!("{name}.ftz.{ty}"), ty, mul, fma);
            }
        }
        for limits in Limits::of(ty, false) {
            let fma = limits.flushing(fma);
            if !full {
                operation(table, ("fma.rn", Limits { relu: true, ..limits }, ""), ty, fma).since(80);
                continue;
            }
            let div = limits.flushing(move |ty, [a, b]| reference::div(ty, a, b, round));
            let one = reference::nearest(ty, 1.0);
            operation(table, (&format!("mad.{name}"), limits, ""), ty, fma);
            operation(table, (&format!("div.{name}"), limits, ""), ty, div);
            operation(table, (&format!("rcp.{name}"), limits, ""), ty, move |ty, [b]| div(ty, [one, b]));
            operation(table, (&format!("sqrt.{name}"), limits, ""), ty, move |ty, [a]| reference::sqrt(ty, a, round));
        }
    }
}

/// Products within a few ulps of the least normal number, where it matters how `.ftz` and rounding combine.
fn underflows(
    table: &mut Table,
    modifiers: &str,
    ty: Type,
    mul: impl Fn(Type, [u64; 2]) -> u64 + Send + Sync + 'static,
    fma: impl Fn(Type, [u64; 3]) -> u64 + Send + Sync + 'static,
) {
    let (least, almost_one) = (1 << ty.fraction_bits().expect("a float"), reference::nearest(ty, 1.0) - 8);
    let (bits, sign) = (ty.bits(), ty.sign_bit());
    let text = format!(
        ".reg .b{bits} %small, %factor, %zero; or.b{bits} %small, $a, {least}; or.b{bits} %factor, $b, {almost_one}; \
         mov.b{bits} %zero, 0; mul.{modifiers} $x, %small, %factor; fma.{modifiers} $y, %factor, %small, %zero;"
    );
    let meaning = move |[a, b]: [u64; 2]| {
        [mul(ty, [a | least, b | almost_one]), fma(ty, [b | almost_one, a | least, 0])].map(|x| reference::flush(ty, x))
    };
    table.text(text, [ty; 2], [ty; 2], meaning).mask(0, sign | 3).mask(1, 7);
}

fn unrounded(table: &mut Table, ty: Type) {
    for limits in Limits::of(ty, false) {
        operation(table, ("abs", limits, ""), ty, |ty, [a]| a & !ty.sign_bit());
        operation(table, ("neg", limits, ""), ty, |ty, [a]| a ^ ty.sign_bit());
        let variants = ["", ".NaN", ".xorsign.abs", ".NaN.xorsign.abs"];
        for (name, greater) in [("min", false), ("max", true)] {
            for rest in &variants[..if ty == F64 { 1 } else { 4 }] {
                let (nan, xorsign) = (rest.contains("NaN"), rest.contains("xorsign"));
                let choose = move |ty: Type, [a, b]: [u64; 2]| {
                    let sign = if xorsign { ty.sign_bit() } else { 0 };
                    let (x, y) = (value(ty, a & !sign), value(ty, b & !sign));
                    let first =
                        if x.is_nan() || y.is_nan() { x.is_nan() == nan } else { x.total_cmp(&y).is_gt() == greater };
                    (if first { a } else { b }) & !sign | (a ^ b) & sign
                };
                let since = if xorsign { 86 } else { 80 * u32::from(nan || !matches!(ty, F32 | F64)) };
                operation(table, (name, limits, rest), ty, choose).since(since);
            }
        }
    }
}

fn classes(table: &mut Table, ty: Type) {
    table.raw(format!("copysign.{ty}"), [ty; 2], ty, move |[a, b]| a & ty.sign_bit() | b & !ty.sign_bit());
    for class in ["finite", "infinite", "number", "notanumber", "normal", "subnormal"] {
        table.raw(format!("testp.{class}.{ty}"), [ty], Pred, move |[a]| {
            let (number, subnormal) = (value(ty, a), reference::flush(ty, a) != a);
            match class {
                "finite" => number.is_finite(),
                "infinite" => number.is_infinite(),
                "number" => !number.is_nan(),
                "notanumber" => number.is_nan(),
                // PTX counts zero as normal.
                "normal" => number.is_finite() && !subnormal,
                _ => subnormal,
            }
        });
    }
}

/// A result within a relative error. At the ends of the range, that error can decide between a number and zero or
/// infinity.
fn near(ty: Type, ftz: bool, exact: f64, relative: f64) -> Expected {
    let least = value(ty, if ftz { 1 << ty.fraction_bits().unwrap_or(0) } else { 1 });
    let overflows = |scale: f64| value(ty, reference::nearest(ty, exact * scale)).is_infinite();
    if overflows(1.0 + relative) != overflows(1.0 - relative) {
        return Expected::Unspecified;
    }
    let lost = if !ftz || exact.abs() < least * (1.0 + relative) { least } else { 0.0 };
    Expected::Near { value: exact, error: exact.abs() * relative + lost }
}

/// The bounds are those of the PTX reference.
fn approximations(table: &mut Table) {
    type Function = fn(f64) -> f64;
    let ulp = f64::from(f32::EPSILON);
    let rsqrt: Function = |x| x.sqrt().recip();
    for (modifier, ftz) in optional(".ftz") {
        let read = move |x| value(F32, Limits { ftz, ..Limits::default() }.flush(F32, x));
        let relative: [(&str, Function, f64); 4] =
            [("rcp", f64::recip, 1.0), ("sqrt", f64::sqrt, 1.0), ("rsqrt", rsqrt, 1.1), ("ex2", f64::exp2, 2.0)];
        for (name, function, ulps) in relative {
            table.raw(format!("{name}.approx{modifier}.f32"), [F32], F32, move |[a]| {
                near(F32, ftz, function(read(a)), ulps * ulp)
            });
        }
        table.raw(format!("lg2.approx{modifier}.f32"), [F32], F32, move |[a]| Expected::Near {
            value: read(a).log2(),
            error: 2.0 * ulp * read(a).log2().abs().max(1.0),
        });
        for (name, function) in [("sin", f64::sin as Function), ("cos", f64::cos)] {
            table.raw(format!("{name}.approx{modifier}.f32"), [F32], F32, move |[a]| {
                let half_turns = read(a).abs() / std::f64::consts::PI;
                let error = if half_turns <= 2.0 { -20.5f64 } else { -14.7 }.exp2();
                (half_turns <= 100.0 || !half_turns.is_finite())
                    .then_some(Expected::Near { value: function(read(a)), error })
            });
        }
        table.raw(format!("div.full{modifier}.f32"), [F32; 2], F32, move |[a, b]| {
            near(F32, ftz, read(a) / read(b), 2.0 * ulp)
        });
        table.raw(format!("div.approx{modifier}.f32"), [F32; 2], F32, move |[a, b]| {
            let huge = read(b).is_finite() && read(b).abs() > 126f64.exp2();
            (!huge).then(|| near(F32, ftz, read(a) / read(b), 2.0 * ulp))
        });
    }
    for (name, function) in [("rcp", f64::recip as Function), ("rsqrt", rsqrt)] {
        table.raw(format!("{name}.approx.ftz.f64"), [F64], F64, move |[a]| {
            near(F64, true, function(value(F64, reference::flush(F64, a >> 32 << 32))), 16.0 * ulp)
        });
    }
    table.raw("rsqrt.approx.f64", [F64], F64, move |[a]| near(F64, false, rsqrt(value(F64, a)), 2.0 * f64::EPSILON));
    for (ty, relative) in [(F32, -11.0), (F16, -9.9), (F16x2, -9.9), (BF16, -7.0), (BF16x2, -7.0)] {
        let (half, relative) = (ty.half().unwrap_or(ty), f64::exp2(relative));
        let since = if is_brain(ty) { 90 } else { 75 };
        table
            .raw(format!("tanh.approx.{ty}"), [ty], ty, move |[a]| near(half, false, value(half, a).tanh(), relative))
            .since(since);
        if ty != F32 {
            let (modifier, ftz) = optional(".ftz")[usize::from(is_brain(ty))];
            let ex2 = move |[a]: [u64; 1]| near(half, ftz, value(half, a).exp2(), relative);
            table.raw(format!("ex2.approx{modifier}.{ty}"), [ty], ty, ex2).since(since);
        }
    }
}
