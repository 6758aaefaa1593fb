//! Comparison and selection.

use ir::{FloatCompare, FloatFormat, IntCompare, Op, Type, Value};

use super::float;
use crate::body::Lowering;
use crate::error::Result;
use crate::types::{Kind, Ty};

pub(super) fn int_compare(name: &str) -> Option<IntCompare> {
    Some(match name.as_bytes() {
        b"eq" => IntCompare::Eq,
        b"ne" => IntCompare::Ne,
        b"lt" | b"lo" => IntCompare::Lt,
        b"le" | b"ls" => IntCompare::Le,
        b"gt" | b"hi" => IntCompare::Gt,
        b"ge" | b"hs" => IntCompare::Ge,
        _ => return None,
    })
}

fn float_compare(name: &str) -> Option<FloatCompare> {
    const NAMES: [&str; 14] =
        ["lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu", "equ", "leu", "gtu", "neu", "geu"];
    NAMES.iter().position(|&known| known == name).map(|index| FloatCompare::ALL[index + 1])
}

fn is_selectable(ty: Ty) -> bool {
    matches!(ty.bits(), 16 | 32 | 64) && !ty.is_packed()
}

struct Comparison {
    op: Op,
    ty: Ty,
    combine: Option<Op>,
}

impl Comparison {
    fn take(l: &mut Lowering) -> Result<Self> {
        let (op, ty) = if l.is_float() {
            let (ty, format, ftz) = float::typed(l, float::is_arithmetic)?;
            (l.mnemonic.pick(float_compare).map(|compare| Op::FCompare { compare, format, ftz }), ty)
        } else {
            let ty = l.mnemonic.ty(is_selectable)?;
            let allowed = |name: &str| match ty.kind() {
                Kind::Bits => matches!(name, "eq" | "ne"),
                Kind::Signed => !matches!(name, "lo" | "ls" | "hi" | "hs"),
                _ => true,
            };
            let compare = l.mnemonic.pick(|name| int_compare(name).filter(|_| allowed(name)));
            let signed = ty.is_signed() && !matches!(compare, Some(IntCompare::Eq | IntCompare::Ne));
            (compare.map(|compare| Op::Compare { compare, signed }), ty)
        };
        let op = op.ok_or_else(|| l.mnemonic.needs("a comparison that suits its type"))?;
        Ok(Self { op, ty, combine: l.mnemonic.choice(&[("and", Op::And), ("or", Op::Or), ("xor", Op::Xor)]) })
    }

    /// Reads the sources. The second answer is the upper halves' for a packed type, and otherwise the opposite one.
    fn evaluate(&self, l: &mut Lowering, second: bool) -> Result<(Value, Value)> {
        let mut sources = l.sources::<2>(self.ty)?;
        let (mut first, mut other) = match self.op {
            Op::FCompare { format, .. } if format.bits() == 16 => l.b.pair(self.op, &sources, [Type::Pred; 2]),
            _ => {
                let signed = matches!(self.op, Op::Compare { signed: true, .. });
                sources = sources.map(|value| l.b.extend(value, self.ty.bytes(), signed));
                let holds = l.b.typed(self.op, &sources, Type::Pred);
                (holds, holds)
            }
        };
        if second && !self.ty.is_packed() {
            other = l.b.not(first);
        }
        if let Some(combine) = self.combine {
            let with = l.source(Ty::Pred)?;
            first = l.b.emit(combine, &[first, with]);
            other = if second { l.b.emit(combine, &[other, with]) } else { first };
        }
        Ok((first, other))
    }
}

pub(super) fn setp(l: &mut Lowering) -> Result<()> {
    let comparison = Comparison::take(l)?;
    let (first, has_second, second) = (l.destination(Ty::Pred)?, l.cursor.peek() == b'|', l.second_destination()?);
    let (holds, other) = comparison.evaluate(l, has_second)?;
    l.write(first, holds)?;
    l.write(second, other)
}

pub(super) fn set(l: &mut Lowering) -> Result<()> {
    let ty = l.mnemonic.ty(|ty| ty != Ty::F64 && float::is_arithmetic(ty) || ty.is_integer() && ty.bits() <= 32)?;
    let comparison = Comparison::take(l)?;
    let packed = comparison.ty.is_packed();
    if ty.is_float() && ty.is_packed() != packed {
        return Err(l.mnemonic.refuse(ty));
    }
    let (destination, (low, high)) = (l.destination(ty)?, comparison.evaluate(l, packed)?);
    let truth = match ty.float_format() {
        Some(FloatFormat::F16) => 0x3c00,
        Some(FloatFormat::BF16) => 0x3f80,
        Some(_) => 1f32.to_bits(),
        None if packed => 0xffff,
        None => u32::MAX,
    };
    let bits = l.b.b32(truth);
    let mut value = l.b.select(low, bits, 0);
    if packed {
        let bits = l.b.b32(truth << 16);
        let high = l.b.select(high, bits, 0);
        value = l.b.or(value, high);
    }
    l.write(destination, value)
}

pub(super) fn selp(l: &mut Lowering) -> Result<()> {
    let ty = l.mnemonic.ty(is_selectable)?;
    let (destination, [a, b], condition) = (l.destination(ty)?, l.sources(ty)?, l.source(Ty::Pred)?);
    let value = l.b.select(condition, a, b);
    l.write(destination, value)
}

pub(super) fn slct(l: &mut Lowering) -> Result<()> {
    let (ty, tested) = (l.mnemonic.ty(is_selectable)?, l.mnemonic.ty_in(&[Ty::S32, Ty::F32])?);
    let op = match tested {
        Ty::F32 => Op::FCompare { compare: FloatCompare::Ge, format: FloatFormat::F32, ftz: l.mnemonic.flag("ftz") },
        _ => Op::Compare { compare: IntCompare::Ge, signed: true },
    };
    let (destination, [a, b], selector) = (l.destination(ty)?, l.sources(ty)?, l.source(tested)?);
    let condition = l.b.binary(op, selector, 0);
    let value = l.b.select(condition, a, b);
    l.write(destination, value)
}
