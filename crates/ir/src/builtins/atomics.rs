//! Atomics that shared memory lacks: on floats, and all on 64 bits but exchange. They become compare-and-swap loops.

use crate::{
    Access, Atomic, AtomicOp, AtomicType, Builder, Edge, FloatFormat, FloatMode, IntCompare, Op, Ordering, Space, Value,
};

pub(super) fn expand(builder: &mut Builder, atomic: Atomic, address: Value, operand: Value) -> Option<Value> {
    let combine = missing_operation(atomic)?;
    match atomic.space {
        Space::Shared => Some(retry_loop(builder, atomic, combine, address, operand)),
        Space::Generic => {
            let address = builder.add(address, i64::from(atomic.offset) as u64);
            let [shared, global, join] = [(); 3].map(|()| builder.function.add_block());
            let old = builder.function.add_parameter(join, builder.ty(operand));
            let is_shared = builder.emit(Op::IsSpace(Space::Shared), &[address]);
            builder.branch(is_shared, shared, global);
            let within = |space| Atomic { space, offset: 0, ..atomic };

            builder.block = shared;
            let window = builder.emit(Op::FromGeneric(Space::Shared), &[address]);
            let value = retry_loop(builder, within(Space::Shared), combine, window, operand);
            builder.jump(join, &[value]);

            builder.block = global;
            let value = builder.emit(Op::Atomic(within(Space::Global)), &[address, operand]);
            builder.jump(join, &[value]);
            builder.block = join;
            Some(old)
        }
        _ => None,
    }
}

/// What combines the two values, if shared memory cannot do it.
fn missing_operation(atomic: Atomic) -> Option<Op> {
    let signed = atomic.ty == AtomicType::S64;
    let add = |format| Op::FAdd { mode: FloatMode::nearest(format), contract: false };
    Some(match (atomic.ty, atomic.op?) {
        (AtomicType::U32 | AtomicType::S32, _) => return None,
        (AtomicType::F32, AtomicOp::Add) => add(FloatFormat::F32),
        (AtomicType::F64, AtomicOp::Add) => add(FloatFormat::F64),
        (AtomicType::F16x2, AtomicOp::Add) => add(FloatFormat::F16),
        (AtomicType::BF16x2, AtomicOp::Add) => add(FloatFormat::BF16),
        (_, AtomicOp::Add) => Op::Add,
        (AtomicType::U64 | AtomicType::S64, AtomicOp::Min) => Op::Min { signed },
        (AtomicType::U64 | AtomicType::S64, AtomicOp::Max) => Op::Max { signed },
        (_, AtomicOp::And) => Op::And,
        (_, AtomicOp::Or) => Op::Or,
        (_, AtomicOp::Xor) => Op::Xor,
        _ => return None,
    })
}

fn retry_loop(builder: &mut Builder, atomic: Atomic, combine: Op, address: Value, operand: Value) -> Value {
    let ty = builder.ty(operand);
    let access = Access::new(atomic.space, (ty.bits() / 8) as u8);
    let first =
        builder.emit(Op::Load(Access { ordering: Ordering::Volatile, offset: atomic.offset, ..access }), &[address]);
    let (attempt, done) = (builder.function.add_block(), builder.function.add_block());
    builder.function.blocks[attempt].no_unroll = true;
    let expected = builder.function.add_parameter(attempt, ty);
    builder.jump(attempt, &[first]);

    builder.block = attempt;
    let new = builder.emit(combine, &[expected, operand]);
    let bits = if ty.bits() == 64 { AtomicType::U64 } else { AtomicType::U32 };
    let found = builder.emit(Op::Atomic(Atomic { op: None, ty: bits, ..atomic }), &[address, expected, new]);
    let beaten = builder.compare(IntCompare::Ne, false, found, expected);
    builder.branch(beaten, Edge::new(attempt, &[found]), done);
    builder.block = done;
    found
}
