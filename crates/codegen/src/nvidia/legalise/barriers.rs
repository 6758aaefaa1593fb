//! Transaction barriers before Hopper, which has instructions for them.
//!
//! As ptxas 12.9 lays one out, its low word holds `2^30 - count`. Its high word counts arrivals up to 2^31, so that the
//! last one carries into the phase, which is the top bit. Only a single arrival has an instruction of its own.

use ir::{
    Access, Arrival, AsyncOp, Atomic, AtomicOp, AtomicType, Builder, IntCompare, Op, Ordering, Scope, Space, Type,
    Value, Values,
};

const EXPECTED: i32 = 0;
const PENDING: i32 = 4;
const PHASE: u32 = 1 << 31;

fn add(b: &mut Builder, barrier: Value, offset: i32, amount: Value, ordering: Ordering) -> Value {
    let (space, op, ty, scope) = (Space::Shared, Some(AtomicOp::Add), AtomicType::U32, Scope::Block);
    b.emit(Op::Atomic(Atomic { space, op, ty, ordering, scope, offset }), &[barrier, amount])
}

/// Makes the current phase wait for one more arrival.
pub fn expect_arrival(b: &mut Builder, barrier: Value) {
    let less = b.b32(u32::MAX);
    add(b, barrier, PENDING, less, Ordering::Relaxed);
}

fn from(b: &mut Builder, limit: u32, count: Value) -> Value {
    let limit = b.b32(limit);
    b.sub(limit, count)
}

pub fn expand(b: &mut Builder, op: AsyncOp, operands: &[Value], results: &[Type]) -> Option<Values> {
    let result = match (op, operands) {
        (AsyncOp::Init, &[barrier, count]) => {
            let words = [barrier, from(b, 1 << 30, count), from(b, PHASE, count)];
            b.inst(Op::Store(Access { count: 2, ..Access::new(Space::Shared, 4) }), &words, &[]);
            None
        }
        (AsyncOp::Invalidate, _) => None,
        (AsyncOp::Arrive { arrival: Arrival::Count, leave: true, ordering, scope }, &[barrier, count]) => {
            add(b, barrier, EXPECTED, count, ordering);
            let op = AsyncOp::Arrive { arrival: Arrival::Count, leave: false, ordering, scope };
            return expand(b, op, operands, results).or_else(|| {
                let inst = b.inst(Op::Async(op), operands, results);
                Some(b.function.results(inst).into())
            });
        }
        (AsyncOp::Arrive { arrival: Arrival::Count, ordering, .. }, &[barrier, count])
            if b.function.constant(count) != Some(1) =>
        {
            // All but the last leave the phase open.
            let (others, one) = (b.add(count, u64::MAX), b.b32(1));
            add(b, barrier, PENDING, others, ordering);
            let inst = b.inst(Op::Async(op), &[barrier, one], results);
            return Some(b.function.results(inst).into());
        }
        (AsyncOp::Arrive { arrival: Arrival::CountIncomplete, leave, ordering, .. }, &[barrier, count]) => {
            if leave {
                add(b, barrier, EXPECTED, count, Ordering::Relaxed);
            }
            let before = add(b, barrier, PENDING, count, ordering);
            Some(b.pack(before, before))
        }
        (AsyncOp::Test { ordering, scope, .. }, &[barrier, phase]) => {
            let access = Access { ordering, scope, offset: PENDING, ..Access::new(Space::Shared, 4) };
            let pending = b.emit(Op::Load(access), &[barrier]);
            let changed = b.xor(pending, phase);
            Some(b.compare(IntCompare::Lt, true, changed, 0))
        }
        (AsyncOp::PendingCount, &[state]) => {
            let pending = b.high(state);
            let counted = b.and(pending, u64::from(!PHASE));
            Some(from(b, PHASE, counted))
        }
        _ => return None,
    };
    Some(result.into_iter().collect())
}
