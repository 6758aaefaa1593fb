//! Atomics, reductions and fences.

use ir::{
    Access, AsyncOp, Atomic, AtomicOp, AtomicType, Edge, FloatMode, IntCompare, Op, Ordering, Scope, Space, Type, Value,
};

use super::memory::{SCOPES, skip_policy, take_l2_hints, take_wide_space, through_cluster};
use crate::body::{Address, Destinations, Lowering};
use crate::declarator::vector_length;
use crate::error::{Result, fail};
use crate::types::Ty;

pub(super) const ORDERINGS: [(&str, Ordering); 4] = [
    ("relaxed", Ordering::Relaxed),
    ("release", Ordering::Release),
    ("acquire", Ordering::Acquire),
    ("acq_rel", Ordering::AcquireRelease),
];

pub(super) const OPS: [(&str, Option<AtomicOp>); 10] = [
    ("add", Some(AtomicOp::Add)),
    ("min", Some(AtomicOp::Min)),
    ("max", Some(AtomicOp::Max)),
    ("inc", Some(AtomicOp::Inc)),
    ("dec", Some(AtomicOp::Dec)),
    ("and", Some(AtomicOp::And)),
    ("or", Some(AtomicOp::Or)),
    ("xor", Some(AtomicOp::Xor)),
    ("exch", Some(AtomicOp::Exch)),
    ("cas", None),
];

pub(super) fn suits(op: Option<AtomicOp>, ty: Ty, is_vector: bool) -> bool {
    let is_half = matches!(ty, Ty::F16 | Ty::F16x2 | Ty::BF16 | Ty::BF16x2);
    match op {
        Some(AtomicOp::Add) if is_vector => is_half || ty == Ty::F32,
        Some(AtomicOp::Min | AtomicOp::Max) if is_vector => is_half,
        _ if is_vector => false,
        Some(AtomicOp::Add) => is_half || matches!(ty, Ty::U32 | Ty::S32 | Ty::U64 | Ty::S64 | Ty::F32 | Ty::F64),
        Some(AtomicOp::Min | AtomicOp::Max) => matches!(ty, Ty::U32 | Ty::S32 | Ty::U64 | Ty::S64),
        Some(AtomicOp::Inc | AtomicOp::Dec) => ty == Ty::U32,
        Some(_) => matches!(ty, Ty::B32 | Ty::B64) || (op, ty) == (Some(AtomicOp::Exch), Ty::B128),
        None => matches!(ty, Ty::B16 | Ty::B32 | Ty::B64 | Ty::B128),
    }
}

pub(super) fn atomic_type(ty: Ty) -> AtomicType {
    match ty {
        Ty::S32 => AtomicType::S32,
        Ty::S64 => AtomicType::S64,
        Ty::F32 => AtomicType::F32,
        Ty::F64 => AtomicType::F64,
        Ty::F16 | Ty::F16x2 => AtomicType::F16x2,
        Ty::BF16 | Ty::BF16x2 => AtomicType::BF16x2,
        _ if ty.bits() == 64 => AtomicType::U64,
        _ => AtomicType::U32,
    }
}

pub(super) fn atom(l: &mut Lowering, returns: bool) -> Result<()> {
    let ordering = l.mnemonic.choice(if returns { &ORDERINGS } else { &ORDERINGS[..2] }).unwrap_or(Ordering::Relaxed);
    let (scope, (space, in_cluster)) = (l.mnemonic.choice(&SCOPES).unwrap_or(Scope::Gpu), take_wide_space(l));
    let (op, lanes) = (l.mnemonic.required(if returns { &OPS } else { &OPS[..8] })?, l.mnemonic.pick(vector_length));
    let (ty, lanes) = (l.mnemonic.ty(|ty| suits(op, ty, lanes.is_some()))?, lanes.unwrap_or(1));
    if ty.float_format().is_some_and(|format| format.bits() == 16) {
        l.mnemonic.required(&[("noftz", ())])?;
    }
    let has_policy = take_l2_hints(l);
    let destinations = if returns { l.vector_destination(ty, lanes)? } else { Destinations::new() };
    let (at, mut address) = (l.cursor.offset, l.address(space)?);
    if in_cluster {
        address = through_cluster(l, address);
    }
    if !matches!(address.space, Space::Generic | Space::Global | Space::Shared) {
        fail!(at, "atomics work only on global and shared memory");
    }
    if ty == Ty::B128 {
        let mut operands = vec![l.flatten(address)];
        for _ in 0..if op.is_none() { 2 } else { 1 } {
            operands.extend(l.vector_source(ty, 1)?);
        }
        skip_policy(l, has_policy)?;
        let atomic = Atomic { space: address.space, op, ty: AtomicType::U64, ordering, scope, offset: 0 };
        let (low, high) = l.b.pair(Op::WideAtomic(atomic), &operands, [Type::B64; 2]);
        return destinations.into_iter().zip([low, high]).try_for_each(|(place, half)| l.write(place, half));
    }
    let (values, new) = (l.vector_source(ty, lanes)?, if op.is_none() { Some(l.source(ty)?) } else { None });
    skip_policy(l, has_policy)?;
    // Each element of a vector is atomic on its own.

    for (index, value) in values.into_iter().enumerate() {
        let atomic = Atomic { space: address.space, op, ty: atomic_type(ty), ordering, scope, offset: address.offset };
        let old = match (new, ty.float_format()) {
            (Some(new), _) if ty == Ty::B16 => by_swapping(l, atomic, address, ty, |l, old| {
                let (old, expected) = (l.extend(old, ty), l.extend(value, ty));
                let same = l.b.compare(IntCompare::Eq, false, old, expected);
                l.b.select(same, new, old)
            }),
            (Some(new), _) => l.b.emit(Op::Atomic(atomic), &[address.value, value, new]),
            (_, Some(format)) if ty.bits() == 16 || op != Some(AtomicOp::Add) => {
                let combine = match op {
                    Some(AtomicOp::Min) => Op::FMin { format, ftz: false, nan: false },
                    Some(AtomicOp::Max) => Op::FMax { format, ftz: false, nan: false },
                    _ => Op::FAdd { mode: FloatMode::nearest(format), contract: false },
                };
                by_swapping(l, atomic, address, ty, |l, old| l.b.emit(combine, &[old, value]))
            }
            _ => l.b.emit(Op::Atomic(atomic), &[address.value, value]),
        };
        if let Some(&destination) = destinations.get(index) {
            l.write_extended(destination, old, ty)?;
        }
        if lanes > 1 {
            address.value = l.b.add(address.value, u64::from(ty.bytes()));
        }
    }
    Ok(())
}

/// Updates 16 or 32 bits by a loop that swaps the word around them, and gives their old value.
fn by_swapping(
    l: &mut Lowering,
    atomic: Atomic,
    address: Address,
    ty: Ty,
    update: impl FnOnce(&mut Lowering, Value) -> Value,
) -> Value {
    let exact = l.flatten(address);
    let (word, low) = (l.b.and(exact, !3), l.resize(exact, Type::B32));
    let upper = l.b.and(low, if ty.bits() == 16 { 2 } else { 0 });
    let access = Access { ordering: Ordering::Relaxed, scope: atomic.scope, ..Access::new(address.space, 4) };
    let (shift, first) = (l.b.shl(upper, 3), l.b.emit(Op::Load(access), &[word]));
    let (again, done) = (l.b.function.add_block(), l.b.function.add_block());
    l.b.jump(again, &[first]);
    l.b.block = again;
    let expected = l.b.function.add_parameter(again, Type::B32);
    let (old, mask) = (l.b.shr(false, expected, shift), l.b.b32(u32::MAX >> (32 - ty.bits())));
    let new = update(l, old);
    let (new, mask) = (l.b.shl(new, shift), l.b.shl(mask, shift));
    let merged = l.b.emit(Op::Logic3(0xf0 & 0xcc | !0xf0 & 0xaa), &[mask, new, expected]);
    let swap = Op::Atomic(Atomic { op: None, ty: AtomicType::U32, offset: 0, ..atomic });
    let found = l.b.emit(swap, &[word, expected, merged]);
    let changed = l.b.compare(IntCompare::Ne, false, found, expected);
    l.b.branch(changed, Edge::new(again, &[found]), done);
    l.b.block = done;
    old
}

pub(super) fn membar(l: &mut Lowering) -> Result<()> {
    if l.mnemonic.flag("proxy") {
        return proxy_fence(l);
    }
    let scope = l.mnemonic.required(&[("cta", Scope::Block), ("gl", Scope::Gpu), ("sys", Scope::System)])?;
    l.act(Op::Fence { scope, sequential: true }, &[])
}

pub(super) fn fence(l: &mut Lowering) -> Result<()> {
    if l.mnemonic.flag("proxy") {
        return proxy_fence(l);
    }
    // A fence in one direction, or for some accesses only, is served by the full one.
    let sequential = l.mnemonic.choice(&ORDERINGS[1..]).is_none() && l.mnemonic.flag("sc");
    l.mnemonic.pick(|name| name.starts_with("sync_restrict::").then_some(()));
    let scope = l.mnemonic.required(&SCOPES)?;
    // Setting up a barrier is already ordered with what follows.
    if l.mnemonic.flag("mbarrier_init") {
        return Ok(());
    }
    l.act(Op::Fence { scope, sequential }, &[])
}

fn proxy_fence(l: &mut Lowering) -> Result<()> {
    if l.mnemonic.flag("alias") {
        return l.act(Op::Fence { scope: Scope::System, sequential: true }, &[]);
    }
    if l.mnemonic.flag("tensormap::generic") {
        let (acquires, scope) =
            (l.mnemonic.required(&[("acquire", true), ("release", false)])?, l.mnemonic.required(&SCOPES)?);
        if !acquires {
            return l.act(Op::Fence { scope, sequential: false }, &[]);
        }
        l.next_operand()?;
        l.cursor.expect(b'[')?;
        let map = l.generic_value()?;
        l.cursor.expect(b']')?;
        l.immediate(128)?;
        return l.act(Op::Async(AsyncOp::ForgetTensorMap), &[map]);
    }
    if l.mnemonic.flag("async::generic") {
        return fence(l).and_then(|()| l.act(Op::Async(AsyncOp::ProxyFence(Space::Shared)), &[]));
    }
    l.mnemonic.required(&[("async", ())])?;
    let (scope, space) = match take_wide_space(l) {
        (Space::Global, _) => (None, Space::Global),
        (Space::Shared, false) => (Some(Scope::Block), Space::Shared),
        _ => (Some(Scope::Gpu), Space::Shared),
    };
    if let Some(scope) = scope {
        l.act(Op::Fence { scope, sequential: false }, &[])?;
    }
    l.act(Op::Async(AsyncOp::ProxyFence(space)), &[])
}
