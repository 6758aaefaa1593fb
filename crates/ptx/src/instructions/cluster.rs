//! Clusters of blocks, and dependences between grids.
//!
//! A shared address holds its block's rank in its top byte, and is also the low word of the generic address.

use ir::{AsyncOp, BarrierKind, IntCompare, Op, Space, Special, Type, Value};

use crate::body::Lowering;
use crate::error::Result;
use crate::types::Ty;

/// The high word of every generic address in the cluster's shared memory.
pub(super) fn window(l: &mut Lowering) -> Value {
    let zero = l.b.b32(0);
    let start = l.b.emit(Op::ToGeneric(Space::Shared), &[zero]);
    l.b.high(start)
}

/// The generic address of a `.shared::cluster` one.
pub(super) fn to_generic(l: &mut Lowering, address: Value) -> Value {
    let high = window(l);
    l.b.pack(address, high)
}

/// Takes the modifiers of `mapa` and `getctarank`, and gives the type of their address.
fn take_address_type(l: &mut Lowering) -> Result<Ty> {
    l.mnemonic.flag("shared::cluster");
    l.mnemonic.ty_in(&[Ty::U32, Ty::U64])
}

pub(super) fn mapa(l: &mut Lowering) -> Result<()> {
    let ty = take_address_type(l)?;
    let (destination, address, rank) = (l.destination(ty)?, l.source(ty)?, l.source(Ty::U32)?);
    let low = l.resize(address, Type::B32);
    let mut mapped = l.b.merge(low, 3, 1, rank);
    if ty == Ty::U64 {
        let high = l.b.high(address);
        mapped = l.b.pack(mapped, high);
    }
    l.write(destination, mapped)
}

pub(super) fn getctarank(l: &mut Lowering) -> Result<()> {
    let ty = take_address_type(l)?;
    let (destination, address) = (l.destination(Ty::U32)?, l.source(ty)?);
    let low = l.resize(address, Type::B32);
    let rank = l.b.shr(false, low, 24);
    l.write(destination, rank)
}

/// `barrier.cluster`. In a launch without clusters, a block is its own, and its barrier serves.
pub(super) fn barrier(l: &mut Lowering) -> Result<()> {
    let (waits, aligned) = (l.mnemonic.required(&[("arrive", false), ("wait", true)])?, l.mnemonic.flag("aligned"));
    let orderings = [("acquire", true), ("release", true), ("relaxed", false)];
    let release = l.mnemonic.choice(if waits { &orderings[..1] } else { &orderings[1..] }).unwrap_or(true);
    let (explicit, everyone) = (l.b.emit(Op::Special(Special::ExplicitCluster), &[]), l.b.b32(u32::MAX));
    l.act(Op::WarpSync, &[everyone])?;
    let explicit = l.b.compare(IntCompare::Ne, false, explicit, 0);
    let op = if waits { AsyncOp::ClusterWait } else { AsyncOp::ClusterArrive { release } };
    l.only_if(explicit, |l| l.act(Op::Async(op), &[]))?;
    if !waits {
        return Ok(());
    }
    let (alone, first) = (l.b.not(explicit), l.b.b32(0));
    l.only_if(alone, |l| l.act(Op::Barrier { kind: BarrierKind::Sync, counted: false, aligned }, &[first]))
}

pub(super) fn griddepcontrol(l: &mut Lowering) -> Result<()> {
    let ops = [("launch_dependents", AsyncOp::ReleaseDependents), ("wait", AsyncOp::AwaitPrerequisites)];
    let op = l.mnemonic.required(&ops)?;
    l.act(Op::Async(op), &[])
}

pub(super) fn setmaxnreg(l: &mut Lowering) -> Result<()> {
    super::matrix::take_sync(l)?;
    let grows = l.mnemonic.required(&[("inc", true), ("dec", false)])?;
    l.mnemonic.ty_in(&[Ty::U32])?;
    let count = l.immediate(256)? as u16;
    l.act(Op::SetRegisterCount { count, grows }, &[])
}
