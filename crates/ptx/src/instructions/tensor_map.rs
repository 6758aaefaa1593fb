//! `tensormap`: edits a tensor map in memory. The fields lie where ptxas 12.9 writes them.

use ir::{Access, Atomic, AtomicOp, AtomicType, Op, Ordering, Space, Special, Value};

use super::matrix::take_sync;
use super::memory::{SCOPES, take_space};
use crate::body::{Address, Lowering};
use crate::error::Result;
use crate::types::Ty;

/// The word that holds the rank, the element type and the modes.
const FORMAT: u32 = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Field {
    Address,
    Rank,
    BoxSize,
    Size,
    Stride,
    ElementStride,
    ElementType,
    Interleave,
    Swizzle,
    Fill,
}

pub(super) fn tensormap(l: &mut Lowering) -> Result<()> {
    if l.mnemonic.required(&[("replace", true), ("cp_fenceproxy", false)])? { replace(l) } else { copy(l) }
}

/// Sets `width` bits at a bit position in the word at a byte offset.
fn set_bits(l: &mut Lowering, map: Address, offset: u32, (position, width): (u32, u32), value: Value) {
    let (base, access) = (l.flatten(map), Access { offset: offset as i32, ..Access::new(map.space, 4) });
    let mut word = l.b.shl(value, u64::from(position));
    if width < 32 {
        let (old, mask) = (l.b.emit(Op::Load(access), &[base]), ((1 << width) - 1) << position);
        let (kept, field) = (l.b.and(old, !mask), l.b.and(word, mask));
        word = l.b.or(kept, field);
    }
    l.b.inst(Op::Store(access), &[base, word], &[]);
}

fn replace(l: &mut Lowering) -> Result<()> {
    use Field::*;
    l.mnemonic.required(&[("tile", ())])?;
    l.mnemonic.required(&[("b1024", ())])?;
    let field = l.mnemonic.required(&[
        ("global_address", Address),
        ("rank", Rank),
        ("box_dim", BoxSize),
        ("global_dim", Size),
        ("global_stride", Stride),
        ("element_stride", ElementStride),
        ("elemtype", ElementType),
        ("interleave_layout", Interleave),
        ("swizzle_mode", Swizzle),
        ("fill_mode", Fill),
    ])?;
    let (space, ty) =
        (take_space(l), l.mnemonic.ty_in(if matches!(field, Address | Stride) { &[Ty::B64] } else { &[Ty::B32] })?);
    let map = l.address(space)?;
    let axis = match field {
        Stride => l.immediate(3)?,
        BoxSize | Size | ElementStride => l.immediate(4)?,
        _ => 0,
    };
    if field == ElementType {
        // The two tf32 types are the f32 ones with a flag.
        let number = l.immediate(12)?;
        let [code, flag] =
            [if number > 10 { number - 4 } else { number }, (number > 10).into()].map(|bits| l.b.b32(bits));
        set_bits(l, map, FORMAT, (7, 4), code);
        set_bits(l, map, FORMAT, (16, 1), flag);
        return Ok(());
    }
    let mut value = l.source(ty)?;
    if matches!(field, BoxSize | Size | ElementStride) {
        value = l.b.add(value, u64::MAX);
    }
    let (offset, bits) = match field {
        Address | Stride => {
            let scaled = l.b.shr(false, value, if field == Stride { 4 } else { 0 });
            let low = l.b.low(scaled);
            set_bits(l, map, if field == Stride { 0xc + 4 * axis } else { 0 }, (0, 32), low);
            value = l.b.high(scaled);
            if field == Stride { (0x1c, (4 * axis, 4)) } else { (4, (0, 32)) }
        }
        BoxSize => ((0x37 + axis) & !3, ((0x37 + axis) % 4 * 8, 8)),
        Size => (0x20 + 4 * axis, (0, 32)),
        ElementStride => (0x34, (3 * axis, 3)),
        Rank => (FORMAT, (4, 3)),
        Interleave => (FORMAT, (11, 2)),
        Swizzle => (FORMAT, (13, 2)),
        Fill | ElementType => (FORMAT, (15, 1)),
    };
    set_bits(l, map, offset, bits, value);
    Ok(())
}

/// Each thread of the warp copies one word from shared to global memory.
fn copy(l: &mut Lowering) -> Result<()> {
    take_sync(l)?;
    for name in ["global", "shared::cta", "tensormap::generic", "release"] {
        l.mnemonic.required(&[(name, ())])?;
    }
    let scope = l.mnemonic.required(&SCOPES)?;
    let (to, from, everyone) = (l.address(Space::Global)?, l.address(Space::Shared)?, l.b.b32(u32::MAX));
    l.immediate(128)?;
    l.act(Op::WarpSync, &[everyone])?;
    let lane = l.b.emit(Op::Special(Special::LaneId), &[]);
    let offset = l.b.shl(lane, 2);
    let [to, from] = [to, from].map(|map| {
        let (base, offset) = (l.flatten(map), l.resize(offset, map.space.address_type()));
        l.b.add(base, offset)
    });
    let word = l.b.emit(Op::Load(Access::new(Space::Shared, 4)), &[from]);
    let (space, op, ordering) = (Space::Global, Some(AtomicOp::Exch), Ordering::Relaxed);
    l.b.emit(Op::Atomic(Atomic { space, op, ty: AtomicType::U32, ordering, scope, offset: 0 }), &[to, word]);
    Ok(())
}
