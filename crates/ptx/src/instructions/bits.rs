//! Logic, shifts and bit fields.

use ir::{IntCompare, Op, Type, Value};
use lanes::int::PermuteMode;

use crate::body::Lowering;
use crate::error::Result;
use crate::types::Ty;

const UNTYPED: [Ty; 3] = [Ty::B32, Ty::B64, Ty::B16];
const LOGICAL: [Ty; 4] = [Ty::B32, Ty::B64, Ty::Pred, Ty::B16];
const WORDS: [Ty; 4] = [Ty::U32, Ty::S32, Ty::U64, Ty::S64];
pub(super) const WRAPS: [(&str, bool); 2] = [("clamp", false), ("wrap", true)];

pub(super) fn logic(l: &mut Lowering, op: Op) -> Result<()> {
    let ty = l.mnemonic.ty_in(&LOGICAL)?;
    l.simple::<2>(op, ty)
}

pub(super) fn not(l: &mut Lowering) -> Result<()> {
    let ty = l.mnemonic.ty_in(&LOGICAL)?;
    l.simple::<1>(Op::Not, ty)
}

pub(super) fn cnot(l: &mut Lowering) -> Result<()> {
    let ty = l.mnemonic.ty_in(&UNTYPED)?;
    let (destination, source) = (l.destination(ty)?, l.extended_source(ty)?);
    let (is_zero, one) = (l.b.compare(IntCompare::Eq, false, source, 0), l.b.constant(ty.holder(), 1));
    let value = l.b.select(is_zero, one, 0);
    l.write(destination, value)
}

pub(super) fn lop3(l: &mut Lowering) -> Result<()> {
    let (combine, ty) = (l.mnemonic.choice(&[("and", Op::And), ("or", Op::Or)]), l.mnemonic.ty_in(&[Ty::B32])?);
    let (destination, predicate) = (l.destination(ty)?, l.second_destination()?);
    // A table that is written with `~` has higher bits set too.
    let (sources, table) = (l.sources::<3>(ty)?, l.next_operand().and_then(|()| l.cursor.integer())?);
    let value = l.b.emit(Op::Logic3(table as u8), &sources);
    if let Some(combine) = combine {
        let (other, non_zero) = (l.source(Ty::Pred)?, l.b.compare(IntCompare::Ne, false, value, 0));
        let both = l.b.emit(combine, &[non_zero, other]);
        l.write(predicate, both)?;
    }
    l.write(destination, value)
}

pub(super) fn shl(l: &mut Lowering) -> Result<()> {
    let ty = l.mnemonic.ty_in(&UNTYPED)?;
    let (destination, source, amount) = (l.destination(ty)?, l.source(ty)?, l.source(Ty::U32)?);
    let value = l.b.shl(source, amount);
    l.write(destination, value)
}

pub(super) fn shr(l: &mut Lowering) -> Result<()> {
    let ty = l.mnemonic.ty(|ty| UNTYPED.contains(&ty) || super::integer::is_scalar(ty))?;
    let (destination, source, amount) = (l.destination(ty)?, l.extended_source(ty)?, l.source(Ty::U32)?);
    let value = l.b.shr(ty.is_signed(), source, amount);
    l.write(destination, value)
}

pub(super) fn shf(l: &mut Lowering) -> Result<()> {
    let (left, wrap) = (l.mnemonic.required(&[("l", true), ("r", false)])?, l.mnemonic.required(&WRAPS)?);
    let ty = l.mnemonic.ty_in(&[Ty::B32])?;
    l.simple::<3>(Op::Funnel { left, wrap }, ty)
}

pub(super) fn prmt(l: &mut Lowering) -> Result<()> {
    let ty = l.mnemonic.ty_in(&[Ty::B32])?;
    let mode = l.mnemonic.choice(&[
        ("f4e", PermuteMode::Forward4),
        ("b4e", PermuteMode::Backward4),
        ("rc8", PermuteMode::Replicate8),
        ("ecl", PermuteMode::EdgeClampLeft),
        ("ecr", PermuteMode::EdgeClampRight),
        ("rc16", PermuteMode::Replicate16),
    ]);
    let (destination, [a, b, mut selector]) = (l.destination(ty)?, l.sources(ty)?);
    if let Some(mode) = mode {
        // The mode's four selectors fill eight bytes, from which a first permutation picks two.
        let [low, high] = [0, 2].map(|row| l.b.b32(mode.index_selector(row) | mode.index_selector(row + 1) << 16));
        let row = l.b.and(selector, 3);
        let scaled = l.b.mul(row, 0x22);
        let bytes = l.b.add(scaled, 0x10);
        selector = l.b.emit(Op::Permute, &[low, high, bytes]);
    }
    let value = l.b.emit(Op::Permute, &[a, b, selector]);
    l.write(destination, value)
}

/// Reads a destination and one source, whose 32-bit words are given.
fn on_words(l: &mut Lowering, result: Ty, ty: Ty, compute: impl Fn(&mut Lowering, &[Value]) -> Value) -> Result<()> {
    let (destination, source) = (l.destination(result)?, l.source(ty)?);
    let words = l.b.join_words(&[source], ty.bytes());
    let value = compute(l, &words);
    l.write(destination, value)
}

pub(super) fn popc(l: &mut Lowering) -> Result<()> {
    let ty = l.mnemonic.ty_in(&UNTYPED[..2])?;
    on_words(l, Ty::U32, ty, |l, words| {
        let low = l.b.emit(Op::PopCount, &words[..1]);
        let Some(&high) = words.get(1) else { return low };
        let high = l.b.emit(Op::PopCount, &[high]);
        l.b.add(low, high)
    })
}

pub(super) fn brev(l: &mut Lowering) -> Result<()> {
    let ty = l.mnemonic.ty_in(&UNTYPED[..2])?;
    on_words(l, ty, ty, |l, words| {
        let reversed = l.b.emit(Op::BitReverse, &words[..1]);
        let Some(&high) = words.get(1) else { return reversed };
        let low = l.b.emit(Op::BitReverse, &[high]);
        l.b.pack(low, reversed)
    })
}

/// The position of the highest one, or -1.
fn leading_one(l: &mut Lowering, words: &[Value]) -> Value {
    const FIND: Op = Op::FindLeadingOne { signed: false, from_top: false };
    let &[low, high] = words else { return l.b.emit(FIND, words) };
    let in_high = l.b.compare(IntCompare::Ne, false, high, 0);
    let (word, half) = (l.b.select(in_high, high, low), l.b.b32(32));
    let (position, base) = (l.b.emit(FIND, &[word]), l.b.select(in_high, half, 0));
    l.b.add(position, base)
}

pub(super) fn clz(l: &mut Lowering) -> Result<()> {
    let ty = l.mnemonic.ty_in(&UNTYPED[..2])?;
    on_words(l, Ty::U32, ty, |l, words| {
        let (position, top) = (leading_one(l, words), l.b.b32(ty.bits() - 1));
        l.b.sub(top, position)
    })
}

pub(super) fn bfind(l: &mut Lowering) -> Result<()> {
    let (from_top, ty) = (l.mnemonic.flag("shiftamt"), l.mnemonic.ty_in(&WORDS)?);
    on_words(l, Ty::U32, ty, |l, words| {
        let &[low, high] = words else {
            return l.b.emit(Op::FindLeadingOne { signed: ty.is_signed(), from_top }, words);
        };
        let sign = if ty.is_signed() { l.b.shr(true, high, 31) } else { l.b.b32(0) };
        let words = [l.b.xor(low, sign), l.b.xor(high, sign)];
        let position = leading_one(l, &words);
        if !from_top {
            return position;
        }
        let (none, flipped) = (l.b.compare(IntCompare::Lt, true, position, 0), l.b.xor(position, 63));
        l.b.select(none, position, flipped)
    })
}

/// Finds the n-th set bit from a base, upwards or downwards, by halving.
pub(super) fn fns(l: &mut Lowering) -> Result<()> {
    let ty = l.mnemonic.ty_in(&[Ty::B32])?;
    let (destination, [mask, base, offset]) = (l.destination(ty)?, l.sources(ty)?);
    let down = l.b.compare(IntCompare::Lt, true, offset, 0);
    let (reversed, top) = (l.b.emit(Op::BitReverse, &[mask]), l.b.b32(31));
    let (mask, flip) = (l.b.select(down, reversed, mask), l.b.select(down, top, 0));
    let start = l.b.xor(base, flip);
    let (shifted, wanted) = (l.b.shr(false, mask, start), l.b.emit(Op::Abs, &[offset]));
    // An offset of zero asks about the base itself.
    let (only_base, first) = (l.b.compare(IntCompare::Eq, false, offset, 0), l.b.and(shifted, 1));
    let (candidates, wanted) =
        (l.b.select(only_base, first, shifted), l.b.binary(Op::Max { signed: false }, wanted, 1));
    let mut skipped = l.b.b32(0);
    for step in [16, 8, 4, 2, 1] {
        let further = l.b.add(skipped, step);
        let below = low_mask(l, Type::B32, further);
        let passed = l.b.and(candidates, below);
        let count = l.b.emit(Op::PopCount, &[passed]);
        let too_few = l.b.compare(IntCompare::Lt, false, count, wanted);
        skipped = l.b.select(too_few, further, skipped);
    }
    let (total, position) = (l.b.emit(Op::PopCount, &[candidates]), l.b.add(skipped, start));
    let (found, position) = (l.b.compare(IntCompare::Ge, false, total, wanted), l.b.xor(position, flip));
    let value = l.b.select(found, position, u64::MAX);
    l.write(destination, value)
}

/// That many ones at the bottom.
fn low_mask(l: &mut Lowering, ty: Type, length: Value) -> Value {
    let ones = l.b.constant(ty, u64::MAX);
    let above = l.b.shl(ones, length);
    l.b.not(above)
}

/// Reads a field's position and length. The 32-bit forms use the low byte of each, and ptxas's 64-bit forms all of it.
fn field(l: &mut Lowering, ty: Ty) -> Result<[Value; 2]> {
    Ok(l.sources(Ty::U32)?.map(|value| if ty.bits() == 32 { l.b.and(value, 0xff) } else { value }))
}

/// Keeps the low `length` bits, and extends them.
fn extend_field(l: &mut Lowering, value: Value, length: Value, signed: bool) -> Value {
    let ty = l.b.ty(value);
    if !signed {
        let mask = low_mask(l, ty, length);
        return l.b.and(value, mask);
    }
    let width = l.b.b32(ty.bits());
    let kept = l.b.emit(Op::Min { signed: false }, &[length, width]);
    let spare = l.b.sub(width, kept);
    let raised = l.b.shl(value, spare);
    l.b.shr(true, raised, spare)
}

pub(super) fn bfe(l: &mut Lowering) -> Result<()> {
    let ty = l.mnemonic.ty_in(&WORDS)?;
    let (destination, source, [position, length]) = (l.destination(ty)?, l.source(ty)?, field(l, ty)?);
    let lowered = l.b.shr(ty.is_signed(), source, position);
    let value = extend_field(l, lowered, length, ty.is_signed());
    l.write(destination, value)
}

pub(super) fn bfi(l: &mut Lowering) -> Result<()> {
    let ty = l.mnemonic.ty_in(&UNTYPED[..2])?;
    let (destination, [new, old], [position, length]) = (l.destination(ty)?, l.sources(ty)?, field(l, ty)?);
    let mask = low_mask(l, ty.holder(), length);
    let (mask, new) = (l.b.shl(mask, position), l.b.shl(new, position));
    let outside = l.b.not(mask);
    let (new, old) = (l.b.and(new, mask), l.b.and(old, outside));
    let value = l.b.or(new, old);
    l.write(destination, value)
}

pub(super) fn bmsk(l: &mut Lowering) -> Result<()> {
    let (wrap, ty) = (l.mnemonic.required(&WRAPS)?, l.mnemonic.ty_in(&[Ty::B32])?);
    let destination = l.destination(ty)?;
    let [position, length] = l.sources(ty)?.map(|value| if wrap { l.b.and(value, 31) } else { value });
    let mask = low_mask(l, Type::B32, length);
    let value = l.b.shl(mask, position);
    l.write(destination, value)
}

pub(super) fn szext(l: &mut Lowering) -> Result<()> {
    let (wrap, ty) = (l.mnemonic.required(&WRAPS)?, l.mnemonic.ty_in(&WORDS[..2])?);
    let (destination, [source, length]) = (l.destination(ty)?, l.sources(ty)?);
    let length = if wrap { l.b.and(length, 31) } else { length };
    let value = extend_field(l, source, length, ty.is_signed());
    l.write(destination, value)
}
