//! Asynchronous copies: `cp.async`, its bulk and tensor forms, `st.async` and `red.async`.

use ir::{AsyncOp, AtomicOp, AtomicType, Direction, Op, Space, Value, Values};

use super::atomic::{OPS, atomic_type, suits};
use super::matrix::shared_address;
use super::memory::{SCOPES, skip_policy, take_l2_hints, take_space};
use crate::body::Lowering;
use crate::declarator::vector_length;
use crate::error::{Result, fail};
use crate::types::Ty;

/// The most groups that a wait can leave unfinished.
const MAX_PENDING: u32 = 62;

/// Takes a state space, and tells whether it is shared memory, of the block or of the cluster.
fn take_side(l: &mut Lowering) -> Result<bool> {
    l.mnemonic.required(&[("global", false), ("shared", true), ("shared::cta", true), ("shared::cluster", true)])
}

fn side_address(l: &mut Lowering, is_shared: bool) -> Result<Value> {
    let address = l.address(if is_shared { Space::Shared } else { Space::Global })?;
    Ok(l.flatten(address))
}

fn wait(l: &mut Lowering, bulk_writes: bool) -> Result<()> {
    let pending = l.immediate(u32::MAX)?.min(MAX_PENDING) as u8;
    l.act(Op::Async(AsyncOp::Wait { pending, bulk_writes }), &[])
}

pub(super) fn cp(l: &mut Lowering) -> Result<()> {
    l.mnemonic.required(&[("async", ())])?;
    let bulk = l.mnemonic.flag("bulk");
    if l.mnemonic.flag("commit_group") {
        l.act(Op::Async(AsyncOp::Commit { bulk }), &[])
    } else if l.mnemonic.flag("wait_group") {
        let writes = bulk && !l.mnemonic.flag("read");
        wait(l, writes)
    } else if bulk {
        bulk_copy(l)
    } else if l.mnemonic.flag("wait_all") {
        l.act(Op::Async(AsyncOp::Commit { bulk }), &[])?;
        l.act(Op::Async(AsyncOp::Wait { pending: 0, bulk_writes: false }), &[])
    } else if l.mnemonic.flag("mbarrier") {
        l.mnemonic.required(&[("arrive", ())])?;
        let (extra, space, _) = (!l.mnemonic.flag("noinc"), take_space(l), l.mnemonic.ty_in(&[Ty::B64])?);
        let barrier = shared_address(l, space)?;
        l.act(Op::Async(AsyncOp::ArriveAfterCopies { extra }), &[barrier])
    } else {
        plain_copy(l)
    }
}

fn plain_copy(l: &mut Lowering) -> Result<()> {
    let (bypass_l1, has_policy) = (l.mnemonic.required(&[("ca", false), ("cg", true)])?, take_l2_hints(l));
    if (take_side(l)?, take_side(l)?) != (true, false) {
        return Err(l.mnemonic.needs("`.shared.global`"));
    }
    let (to, from, at, size) = (side_address(l, true)?, side_address(l, false)?, l.cursor.offset, l.immediate(16)?);
    if !(size == 16 || !bypass_l1 && matches!(size, 4 | 8)) {
        fail!(at, "`cp.async` copies 16 bytes, or with `.ca` also 4 or 8");
    }
    let mut bytes = l.b.b32(size);
    if l.operands_left() > usize::from(has_policy) {
        bytes = if l.next_is_predicate() {
            let (ignore, none) = (l.source(Ty::Pred)?, l.b.b32(0));
            l.b.select(ignore, none, bytes)
        } else {
            l.source(Ty::U32)?
        };
    }
    skip_policy(l, has_policy)?;
    l.act(Op::Async(AsyncOp::Copy { size: size as u8, bypass_l1 }), &[to, from, bytes])
}

fn take_operation(l: &mut Lowering) -> Result<AtomicOp> {
    l.mnemonic.required(&OPS[..8])?.ok_or_else(|| l.mnemonic.needs("an operation"))
}

fn take_reduction(l: &mut Lowering) -> Result<(AtomicOp, AtomicType, Ty)> {
    let op = take_operation(l)?;
    let ty = l.mnemonic.ty(|ty| suits(Some(op), ty, false) || suits(Some(op), ty, true))?;
    l.mnemonic.flag("noftz");
    Ok((op, atomic_type(ty), ty))
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Tile,
    Columns,
    StoredColumns,
}

fn bulk_copy(l: &mut Lowering) -> Result<()> {
    let (reduces, has_policy) = (l.mnemonic.flag("reduce"), take_l2_hints(l));
    let (mut rank, mut mode) = (None, Mode::Tile);
    if l.mnemonic.flag("tensor") {
        let modes = [("tile", Mode::Tile), ("im2col", Mode::Columns), ("im2col_no_offs", Mode::StoredColumns)];
        let ranks = [("1d", 1), ("2d", 2), ("3d", 3), ("4d", 4), ("5d", 5)];
        mode = l.mnemonic.choice(&modes).unwrap_or(mode);
        rank = Some(l.mnemonic.required(&ranks[if mode == Mode::Tile { 0 } else { 2 }..])?);
    }
    let columns = mode != Mode::Tile;
    if l.mnemonic.flag("prefetch") {
        l.mnemonic.required(&[("L2", ())])?;
        take_side(l)?;
        match rank {
            Some(rank) => tensor_place(l, rank).and_then(|_| column_offsets(l, rank, columns)).map(drop)?,
            None => side_address(l, false).and_then(|_| l.source(Ty::U32)).map(drop)?,
        }
        return skip_policy(l, has_policy);
    }
    let (to_shared, from_shared) = (take_side(l)?, take_side(l)?);
    let direction = match (from_shared, to_shared, rank) {
        (false, true, _) if !reduces => Direction::GlobalToShared,
        (true, false, _) => Direction::SharedToGlobal,
        (true, true, None) => Direction::SharedToShared,
        _ => fail!(l.mnemonic.at, "this bulk copy does not go between these state spaces"),
    };
    l.mnemonic.required(&[(if to_shared { "mbarrier::complete_tx::bytes" } else { "bulk_group" }, ())])?;
    let multicast = !from_shared && l.mnemonic.flag("multicast::cluster");
    if mode == if to_shared { Mode::StoredColumns } else { Mode::Columns } {
        fail!(l.mnemonic.at, "a tensor load takes `.im2col`, and a store `.im2col_no_offs`");
    }
    let (op, operands) = match rank {
        Some(rank) if to_shared => {
            let (to, (map, coordinates)) = (side_address(l, true)?, tensor_place(l, rank)?);
            let mut operands = [&[map, to, side_address(l, true)?], &coordinates[..]].concat();
            let mut extra = column_offsets(l, rank, columns)?;
            if multicast {
                let mask = l.source(Ty::B16)?;
                let mask = l.b.shl(mask, 16);
                extra = l.b.or(extra, mask);
            }
            operands.extend((multicast || columns).then_some(extra));
            (AsyncOp::TensorLoad { multicast, columns }, operands)
        }
        Some(rank) => {
            let reduction = if reduces { Some(take_operation(l)?) } else { None };
            let (map, coordinates) = tensor_place(l, rank)?;
            (AsyncOp::TensorStore { reduction, columns }, [&[map, side_address(l, true)?], &coordinates[..]].concat())
        }
        None => {
            let reduction = if reduces { take_reduction(l).map(|(op, ty, _)| Some((op, ty)))? } else { None };
            let mut operands = vec![side_address(l, to_shared)?, side_address(l, from_shared)?, l.source(Ty::U32)?];
            if to_shared {
                operands.push(side_address(l, true)?);
            }
            if multicast {
                operands.push(l.source(Ty::B16)?);
            }
            (AsyncOp::Bulk { direction, multicast, reduction }, operands)
        }
    };
    skip_policy(l, has_policy)?;
    l.act(Op::Async(op), &operands)
}

/// Reads `[map, {coordinates}]`.
fn tensor_place(l: &mut Lowering, rank: u32) -> Result<(Value, Values)> {
    l.next_operand()?;
    l.cursor.expect(b'[')?;
    let map = l.generic_value()?;
    l.cursor.expect(b',')?;
    let coordinates = l.vector_value(Ty::S32, rank)?;
    l.cursor.expect(b']').map(|()| (map, coordinates))
}

/// Reads the offsets of an `.im2col` load, and packs them into a half word. Other loads have none.
fn column_offsets(l: &mut Lowering, rank: u32, columns: bool) -> Result<Value> {
    let zero = l.b.b32(0);
    if !columns {
        return Ok(zero);
    }
    let bits = u64::from(16 / (rank - 2));
    Ok(l.vector_source(Ty::B16, rank - 2)?.into_iter().rev().fold(zero, |packed, offset| {
        let (above, field) = (l.b.shl(packed, bits), l.b.and(offset, (1 << bits) - 1));
        l.b.or(above, field)
    }))
}

/// `st.async` and `red.async`, after `.async`.
pub(super) fn remote_store(l: &mut Lowering, reduces: bool) -> Result<()> {
    l.mnemonic.flag(if reduces { "relaxed" } else { "weak" });
    l.mnemonic.choice(&SCOPES[1..2]);
    l.mnemonic.required(&[("mbarrier::complete_tx::bytes", ())])?;
    let space = if l.mnemonic.flag("shared::cluster") { Space::Shared } else { Space::Generic };
    let (reduction, ty, lanes) = if reduces {
        take_reduction(l).map(|(op, held, ty)| (Some((op, held)), ty, 1))?
    } else {
        let lanes = l.mnemonic.pick(vector_length).unwrap_or(1);
        (None, l.mnemonic.ty(|ty| matches!(ty.bits(), 32 | 64) && ty.bytes() * lanes <= 16)?, lanes)
    };
    let (to, values, barrier) = (shared_address(l, space)?, l.vector_source(ty, lanes)?, shared_address(l, space)?);
    let operands = [&[to, barrier], &l.b.join_words(&values, ty.bytes())[..]].concat();
    l.act(Op::Async(AsyncOp::RemoteStore { reduction }), &operands)
}
