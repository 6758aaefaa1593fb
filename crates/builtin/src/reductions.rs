//! Replaces a reduction across teams by one atomic for each team and variable, where the GPU has such an atomic.
//!
//! clang asks the runtime to combine all teams' results in one thread, which then updates the originals. That takes
//! fences, a counter, and a second pass by the last team. Here the first thread of every team updates them instead.

use ir::{
    Access, Atomic, AtomicOp, AtomicType, Block, Builder, Declaration, FloatMode, Function, FunctionId, Inst,
    IntCompare, Linkage, Module, Op, Ordering, Scope, Signature, Space, Terminator, Type, Value,
};

use crate::kernels::only_call;

pub const ACROSS_TEAMS: &str = "__kmpc_nvptx_teams_reduce_nowait_v2";
const LEADS_TEAM: &str = "__warpsmith_omp_leads_team";
/// The GPU's own atomic flushes subnormal floats.
const ADD_FLOAT: &str = "__warpsmith_omp_add_float";

/// A store of an original combined with a private copy.
struct Update {
    store: Inst,
    atomic: Atomic,
    address: Value,
    private: Value,
}

/// The block that only the thread runs to which the call gave 1. Nothing that it computes is used after it.
fn guarded_block(body: &Function, call: Inst) -> Option<Block> {
    let data = body.blocks.values().find(|block| block.insts.contains(&call))?;
    let Terminator::Branch { condition, edges, .. } = &data.terminator else { return None };
    let (Op::Compare { compare, .. }, &[answer, one]) = body.producer(*condition)? else { return None };
    let taken = [IntCompare::Eq, IntCompare::Ne].iter().position(|&own| own == compare)?;
    let (guarded, after) = (edges[taken].target, edges[1 - taken].target);
    let is_plain = body.results(call) == [answer]
        && body.constant(one) == Some(1)
        && body.blocks[guarded].terminator == Terminator::Jump(after.into())
        && body.blocks.keys().flat_map(|block| body.successors(block)).filter(|&next| next == guarded).count() == 1;
    is_plain.then_some(guarded)
}

fn atomic_for(op: Op, ty: Type) -> Option<(AtomicOp, AtomicType)> {
    let integer = |signed| match (ty, signed) {
        (Type::B64, true) => AtomicType::S64,
        (Type::B64, false) => AtomicType::U64,
        (_, true) => AtomicType::S32,
        (_, false) => AtomicType::U32,
    };
    Some(match op {
        Op::Add => (AtomicOp::Add, integer(false)),
        Op::And => (AtomicOp::And, integer(false)),
        Op::Or => (AtomicOp::Or, integer(false)),
        Op::Xor => (AtomicOp::Xor, integer(false)),
        Op::Min { signed } => (AtomicOp::Min, integer(signed)),
        Op::Max { signed } => (AtomicOp::Max, integer(signed)),
        Op::FAdd { mode: FloatMode::F32, .. } => (AtomicOp::Add, AtomicType::F32),
        Op::FAdd { mode: FloatMode::F64, .. } => (AtomicOp::Add, AtomicType::F64),
        _ => return None,
    })
}

fn update(body: &Function, block: Block, store: Inst) -> Option<Update> {
    let (Op::Store(access), &[address, combined]) = (body.op(store), body.operands(store)) else { return None };
    let (op, &[a, b]) = body.producer(combined)? else { return None };
    let is_original = |value| {
        let is_here = body.defining_inst(value).is_some_and(|load| body.blocks[block].insts.contains(&load));
        is_here && body.producer(value) == Some((Op::Load(access), &[address]))
    };
    let is_private = |value| matches!(body.producer(value), Some((Op::Load(own), _)) if own.space != Space::Global);
    let (_, private) = [(a, b), (b, a)].into_iter().find(|&(a, b)| is_original(a) && is_private(b))?;
    let (op, ty) = atomic_for(op, body.ty(combined))?;
    let Access { space, size, ordering, offset, .. } = access;
    let atomic = Atomic { space, op: Some(op), ty, ordering: Ordering::Relaxed, scope: Scope::Gpu, offset };
    (space == Space::Global && size >= 4 && ordering == Ordering::Weak).then_some(Update {
        store,
        atomic,
        address,
        private,
    })
}

/// The kernel must have been simplified.
pub fn use_atomics(module: &mut Module, kernel: FunctionId) -> Option<()> {
    let (body, call) = only_call(module, kernel, ACROSS_TEAMS)?;
    let block = guarded_block(body, call)?;
    let effects = body.blocks[block].insts.iter().filter(|&&inst| body.op(inst).effect() == ir::Effect::Writes);
    let updates: Vec<_> = effects.map(|&inst| update(body, block, inst)).collect::<Option<_>>()?;

    let add_float = declare(module, ADD_FLOAT, &[Type::B64, Type::B32], &[]);
    let leads_team = declare(module, LEADS_TEAM, &[], &[Type::B32]);
    let body = module.functions[kernel].body.as_mut()?;
    body.blocks[block].insts.retain(|&inst| updates.iter().all(|update| update.store != inst));
    let mut b = Builder { location: body.location(call), function: body, block };
    for Update { atomic, address, private, .. } in updates {
        if atomic.ty == AtomicType::F32 {
            let address = b.add(address, i64::from(atomic.offset) as u64);
            b.inst(Op::Call(add_float), &[address, private], &[]);
        } else {
            b.emit(Op::Atomic(atomic), &[address, private]);
        }
    }
    body.rewrite(call, Op::Call(leads_team), &[]);
    Some(())
}

fn declare(module: &mut Module, name: &str, arguments: &[Type], results: &[Type]) -> FunctionId {
    let known = module.functions.iter().find(|(_, function)| function.name == name).map(|(id, _)| id);
    known.unwrap_or_else(|| {
        let signature = Signature { arguments: arguments.into(), results: results.into() };
        module.functions.push(Declaration {
            name: name.into(),
            linkage: Linkage::Extern,
            signature,
            ..Default::default()
        })
    })
}
