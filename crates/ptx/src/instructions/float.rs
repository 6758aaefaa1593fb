//! Floating-point arithmetic.

use ir::{Approx, Clamp, FloatCompare, FloatFormat, FloatMode, IntCompare, Op, Rounding, Value, sign_bits};

use crate::body::Lowering;
use crate::error::Result;
use crate::types::Ty;

pub(super) const ROUNDINGS: [(&str, Rounding); 4] =
    [("rn", Rounding::Nearest), ("rz", Rounding::Zero), ("rm", Rounding::Down), ("rp", Rounding::Up)];

const SINGLE_OR_DOUBLE: [Ty; 2] = [Ty::F32, Ty::F64];

pub(super) fn is_arithmetic(ty: Ty) -> bool {
    matches!(ty, Ty::F32 | Ty::F64 | Ty::F16 | Ty::F16x2 | Ty::BF16 | Ty::BF16x2)
}

/// Takes a float type, and the `.ftz` that f32 and f16 allow.
#[inline]
pub(super) fn typed(l: &mut Lowering, allowed: impl Fn(Ty) -> bool) -> Result<(Ty, FloatFormat, bool)> {
    let ty = l.mnemonic.ty(allowed)?;
    let format = ty.float_format().ok_or_else(|| l.mnemonic.refuse(ty))?;
    Ok((ty, format, matches!(format, FloatFormat::F32 | FloatFormat::F16) && l.mnemonic.flag("ftz")))
}

/// Takes the type and modifiers of an addition or multiplication, and tells whether it names a rounding.
#[inline]
fn arithmetic(l: &mut Lowering) -> Result<(Ty, FloatMode, bool)> {
    let (ty, format, ftz) = typed(l, is_arithmetic)?;
    let rounding = l.mnemonic.choice(if format.bits() == 16 { &ROUNDINGS[..1] } else { &ROUNDINGS });
    let saturate = matches!(format, FloatFormat::F32 | FloatFormat::F16) && l.mnemonic.flag("sat");
    let clamp = if saturate { Clamp::Unit } else { Clamp::None };
    Ok((ty, FloatMode { format, rounding: rounding.unwrap_or_default(), ftz, clamp }, rounding.is_some()))
}

pub(super) fn add(l: &mut Lowering, subtract: bool) -> Result<()> {
    let (ty, mode, rounded) = arithmetic(l)?;
    let (destination, [a, b]) = (l.destination(ty)?, l.sources(ty)?);
    let b = if subtract { l.b.emit(Op::FNeg(mode.format), &[b]) } else { b };
    let value = l.b.emit(Op::FAdd { mode, contract: !rounded }, &[a, b]);
    l.write(destination, value)
}

pub(super) fn mul(l: &mut Lowering) -> Result<()> {
    let (ty, mode, rounded) = arithmetic(l)?;
    l.simple::<2>(Op::FMul { mode, contract: !rounded }, ty)
}

pub(super) fn fma(l: &mut Lowering) -> Result<()> {
    let (ty, mut mode, rounded) = arithmetic(l)?;
    if !rounded && l.mnemonic.opcode == "fma" {
        return Err(l.mnemonic.needs("a rounding modifier"));
    }
    if mode.format.bits() == 16 && mode.clamp == Clamp::None && l.mnemonic.flag("relu") {
        mode.clamp = Clamp::Relu;
    }
    if mode.format.bits() != 16 || !l.mnemonic.flag("oob") {
        return l.simple::<3>(Op::Fma(mode), ty);
    }
    let (destination, [a, b, c]) = (l.destination(ty)?, l.sources(ty)?);
    let mut value = l.b.emit(Op::Fma(mode), &[a, b, c]);
    for shift in if ty.is_packed() { &[0, 16][..] } else { &[0] } {
        let [first, second] = [a, b].map(|factor| {
            let magnitude = l.b.and(factor, 0x7fff << shift);
            l.b.compare(IntCompare::Eq, false, magnitude, u64::from(ir::OUT_OF_BOUNDS_NAN) << shift)
        });
        let (either, cleared) = (l.b.or(first, second), l.b.and(value, 0xffff_0000 >> shift));
        value = l.b.select(either, cleared, value);
    }
    l.write(destination, value)
}

pub(super) fn div(l: &mut Lowering) -> Result<()> {
    let (ty, format, ftz) = typed(l, |ty| SINGLE_OR_DOUBLE.contains(&ty))?;
    let full = if ty == Ty::F32 { l.mnemonic.choice(&[("approx", false), ("full", true)]) } else { None };
    let op = match full {
        Some(full) => Op::FDivApprox { full, ftz },
        None => Op::FDiv(FloatMode { format, rounding: l.mnemonic.required(&ROUNDINGS)?, ftz, clamp: Clamp::None }),
    };
    l.simple::<2>(op, ty)
}

/// `rcp` and `sqrt`, which are exact or approximate.
pub(super) fn root(l: &mut Lowering, function: Approx, exact: fn(FloatMode) -> Op) -> Result<()> {
    let Some(rounding) = l.mnemonic.choice(&ROUNDINGS) else { return approximate(l, function) };
    let (ty, format, ftz) = typed(l, |ty| SINGLE_OR_DOUBLE.contains(&ty))?;
    l.simple::<1>(exact(FloatMode { format, rounding, ftz, clamp: Clamp::None }), ty)
}

pub(super) fn approximate(l: &mut Lowering, function: Approx) -> Result<()> {
    l.mnemonic.required(&[("approx", ())])?;
    let ftz = function != Approx::Tanh && l.mnemonic.flag("ftz");
    let (ty, format, _) = typed(l, |ty| match ty {
        Ty::F32 => true,
        Ty::F64 => function == Approx::Rsq || function == Approx::Rcp && ftz,
        _ => is_arithmetic(ty) && matches!(function, Approx::Ex2 | Approx::Tanh),
    })?;
    let op = Op::Approximate { function, format, ftz };
    let (destination, source) = (l.destination(ty)?, l.source(ty)?);
    let mut value = l.b.emit(op, &[source]);
    if ty.is_packed() {
        let high = l.b.shr(false, source, 16);
        let high = l.b.emit(op, &[high]);
        value = l.b.join_words(&[value, high], 2)[0];
    }
    l.write(destination, value)
}

/// Applies a mode's flushing and clamping, by adding a zero that changes nothing else.
pub(super) fn condition(l: &mut Lowering, value: Value, mode: FloatMode) -> Value {
    let (format, mode) = (mode.format, FloatMode { rounding: Rounding::Nearest, ..mode });
    match (format, mode.clamp, mode.ftz) {
        (_, Clamp::None, false) | (FloatFormat::F64, Clamp::None, _) => value,
        (FloatFormat::F64, ..) => {
            let positive = l.b.binary(Op::FMax { format, ftz: false, nan: false }, value, 0);
            l.b.binary(Op::FMin { format, ftz: false, nan: false }, positive, 1f64.to_bits())
        }
        _ => l.b.binary(Op::FAdd { mode, contract: false }, value, sign_bits(format)),
    }
}

/// `abs` and `neg`.
pub(super) fn sign(l: &mut Lowering, op: fn(FloatFormat) -> Op) -> Result<()> {
    let (ty, format, ftz) = typed(l, is_arithmetic)?;
    let (destination, source) = (l.destination(ty)?, l.source(ty)?);
    let value = l.b.emit(op(format), &[source]);
    let value = condition(l, value, FloatMode { ftz, ..FloatMode::nearest(format) });
    l.write(destination, value)
}

pub(super) fn extreme(l: &mut Lowering, maximum: bool) -> Result<()> {
    let (ty, format, ftz) = typed(l, is_arithmetic)?;
    let nan = ty != Ty::F64 && l.mnemonic.flag("NaN");
    let xor_sign = ty != Ty::F64 && l.mnemonic.flag("xorsign");
    let op = if maximum { Op::FMax { format, ftz, nan } } else { Op::FMin { format, ftz, nan } };
    if !xor_sign {
        return l.simple::<2>(op, ty);
    }
    l.mnemonic.required(&[("abs", ())])?;
    let (destination, [a, b]) = (l.destination(ty)?, l.sources(ty)?);
    let magnitudes = [a, b].map(|value| l.b.emit(Op::FAbs(format), &[value]));
    let (magnitude, signs) = (l.b.emit(op, &magnitudes), l.b.xor(a, b));
    let signs = l.b.and(signs, sign_bits(format));
    let signed = l.b.or(magnitude, signs);
    // This leaves numbers alone, and gives a NaN its usual bits back.
    let value = l.b.emit(op, &[signed, signed]);
    l.write(destination, value)
}

pub(super) fn copysign(l: &mut Lowering) -> Result<()> {
    let ty = l.mnemonic.ty_in(&SINGLE_OR_DOUBLE)?;
    let (destination, [sign, magnitude]) = (l.destination(ty)?, l.sources(ty)?);
    let bit = 1 << (ty.bits() - 1);
    let (sign, magnitude) = (l.b.and(sign, bit), l.b.and(magnitude, bit - 1));
    let value = l.b.or(sign, magnitude);
    l.write(destination, value)
}

pub(super) fn testp(l: &mut Lowering) -> Result<()> {
    use FloatCompare::{Eq, Ge, Lt, Nan, Num};
    // Each test compares the magnitude with infinity, or else is about normal numbers.
    let (compare, normal) = l.mnemonic.required(&[
        ("finite", (Lt, None)),
        ("infinite", (Eq, None)),
        ("number", (Num, None)),
        ("notanumber", (Nan, None)),
        ("normal", (Lt, Some(true))),
        ("subnormal", (Lt, Some(false))),
    ])?;
    let ty = l.mnemonic.ty_in(&SINGLE_OR_DOUBLE)?;
    let format = if ty == Ty::F32 { FloatFormat::F32 } else { FloatFormat::F64 };
    let (destination, source) = (l.destination(Ty::Pred)?, l.source(ty)?);
    let (magnitude, least_normal) = (l.b.emit(Op::FAbs(format), &[source]), 1 << format.fraction_bits());
    let mut holds = l.b.float_compare(compare, format, magnitude, sign_bits(format) - least_normal);
    if let Some(normal) = normal {
        // PTX counts zero as normal.
        let (large, bits) = (l.b.float_compare(Ge, format, magnitude, least_normal), l.b.shl(source, 1));
        let zero = l.b.compare(IntCompare::Eq, false, bits, 0);
        let either = l.b.or(large, zero);
        let class = if normal { either } else { l.b.not(either) };
        holds = l.b.and(holds, class);
    }
    l.write(destination, holds)
}
