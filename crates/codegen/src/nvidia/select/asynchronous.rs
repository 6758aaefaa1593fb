//! Asynchronous copies, transaction barriers and cluster barriers.
//!
//! Several of these take their operands in uniform registers, and run once for the warp. Legalisation has arranged
//! that the lanes which reach one together agree on its operands.

use ir::{Arrival, AsyncOp, Direction, IntCompare, Op as Ir, Ordering, Scope, Space, Value};
use sass::{Arch, AtomicOp, BulkDirection, CacheOp, Flag, Modifiers, Op, Operand, TensorRank};

use super::address::memory_size;
use super::atomic::{operand_type, operation};
use super::matrix::Regs;
use super::{Arg, Out, PLAIN, Selector, Word};
use crate::Error;
use crate::machine::{Class, State, Traits};

/// A barrier counts its arrivals up to this, in two fields.
const ARRIVAL_LIMIT: u32 = 1 << 20;

fn uniform(regs: &[crate::machine::Reg]) -> Arg<'_> {
    Arg::Held(regs, Operand::URZ)
}

fn reducing(reduction: Option<(ir::AtomicOp, ir::AtomicType)>) -> Modifiers {
    reduction.map_or(PLAIN, |(op, ty)| PLAIN.with(operation(Some(op))).with(operand_type(Some(op), ty)))
}

impl Selector<'_> {
    /// Uniform registers with the words of the first active lane.
    pub(super) fn uniform_tuple(&mut self, words: &[Word]) -> Regs {
        let uniform = |&word: &Word| {
            let to = self.new_registers::<1>(Class::Uniform);
            if let Word::Immediate(bits) = word {
                self.emit(Op::Move, PLAIN, args![Out(&to), bits]);
                self.last_traits().flags |= Traits::UNGUARDED;
            } else {
                self.emit(Op::ToUniform, PLAIN, args![Out(&to), Operand::PT, Arg::Tuple(&[word])]);
            }
            // Another path of the warp may use the same register whenever this one waits.
            self.last_traits().reads = State::WARP;
            self.last_traits().flags |= if matches!(word, Word::Immediate(_)) { 0 } else { Traits::NEEDS_GUARD };
            to[0]
        };
        words.iter().map(uniform).collect()
    }

    pub(super) fn first_active(&mut self, value: Value, result: Value) {
        let held = self.uniform_tuple(&[self.word(value)]);
        let word = self.compute(Op::Move, PLAIN, &[uniform(&held)]);
        self.mark_access(State::WARP, State::NONE, Traits::VARYING);
        self.define(result, word);
    }

    /// Emits an instruction that runs once for the warp, and so can take no lane's guard.
    fn once(&mut self, op: Op, modifiers: Modifiers, args: &[Arg]) {
        self.emit(op, modifiers, args);
        self.mark_access(State::NONE, State::MEMORY, Traits::FENCE | Traits::UNGUARDED);
    }

    pub(super) fn asynchronous(&mut self, op: AsyncOp, operands: &[Value], results: &[Value]) -> Result<(), Error> {
        let (needed, name) = match op {
            AsyncOp::Copy { .. } | AsyncOp::Commit { bulk: false } | AsyncOp::Wait { .. } => {
                (Op::CopyAsync, "`cp.async`")
            }
            AsyncOp::ArriveAfterCopies { .. } | AsyncOp::Arrive { arrival: Arrival::Count, .. } => {
                (Op::CopyArrive, "`mbarrier`")
            }
            AsyncOp::Init
            | AsyncOp::Invalidate
            | AsyncOp::Arrive { .. }
            | AsyncOp::Test { .. }
            | AsyncOp::PendingCount => (Op::TransactionArrive, "this form of `mbarrier`"),
            _ => (Op::BulkCopy, "a bulk copy, a proxy fence or an operation on a cluster"),
        };
        self.require(needed, name)?;
        let words = self.all_words(operands);
        match op {
            AsyncOp::Copy { size, bypass_l1 } => self.copy_async(size.into(), bypass_l1, operands),
            AsyncOp::Commit { bulk: true } => self.once(Op::CommitBulk, PLAIN, &[]),
            AsyncOp::Commit { bulk: false } => {
                self.emit(Op::CommitCopies, PLAIN, &[]);
                self.mark_access(State::NONE, State::SHARED, 0);
            }
            AsyncOp::Wait { pending, bulk_writes } => {
                self.emit(Op::WaitCounter, PLAIN, args![0, u32::from(pending), 0]);
                self.mark_access(State::NONE, State::MEMORY, Traits::FENCE);
                if bulk_writes {
                    self.drop_cached_reads(Scope::Gpu, &[]);
                }
            }
            AsyncOp::ArriveAfterCopies { extra } => {
                let barrier = self.uniform_tuple(&words);
                if extra {
                    let expecting = PLAIN.with(sass::Arrival::ExpectOne).with(Flag::NoResult);
                    self.once(
                        Op::TransactionArrive,
                        expecting,
                        args![Operand::RZ, Operand::RZ, uniform(&barrier), 0, Operand::RZ],
                    );
                }
                self.once(
                    Op::CopyArrive,
                    PLAIN.with_if(extra, Flag::Transaction),
                    args![Operand::RZ, uniform(&barrier), 0],
                );
            }
            AsyncOp::Init => {
                let left =
                    self.add_words(&[Word::Immediate(ARRIVAL_LIMIT).into(), super::Source::from(words[1]).minus()]);
                let state = [1, 11].map(|shift| self.shift_left(left, Word::Immediate(shift)));
                let (barrier, state) = (self.uniform_tuple(&words[..1]), self.uniform_tuple(&state));
                self.once(Op::AsyncFence, PLAIN.with(sass::Space::Shared), &[]);
                self.once(
                    Op::TransactionInit,
                    PLAIN,
                    args![Operand::URZ, Operand::RZ, uniform(&barrier), 0, uniform(&state)],
                );
            }
            AsyncOp::Invalidate => {
                let place = self.shared_place(operands[0]);
                self.emit(Op::TransactionInvalidate, PLAIN, &place.args());
                self.note(place.note);
                self.mark_access(State::NONE, State::SHARED, 0);
            }
            AsyncOp::Arrive { arrival, leave, ordering, scope } => {
                // The barrier's own unit keeps an arrival behind the block's earlier accesses, from Hopper on.
                if scope != Scope::Block || self.target.arch() < Arch::SM90 {
                    self.release(ordering, scope);
                }
                self.arrive_at_barrier(arrival, leave, operands, results);
            }
            AsyncOp::Test { wait, ordering, scope } => {
                let place = self.shared_place(operands[0]);
                let [base, uniform, offset] = place.args();
                let sources = [base, uniform, offset, Arg::Tuple(&words[1..])];
                let ended = self.test(Op::TransactionTest, PLAIN.with_if(wait, Flag::TryWait), &sources);
                self.note(place.note);
                self.mark_access(State::SHARED, State::MEMORY, Traits::POLLS | Traits::VARYING);
                if ordering == Ordering::Acquire && scope != Scope::Block {
                    // A general register is what later instructions can be made to wait for.
                    self.select_word(ended, Word::TRUE, Word::ZERO);
                    self.acquire(ordering, scope);
                }
                self.define(results[0], ended);
            }
            AsyncOp::PendingCount => {
                let field = self.shift_right(words[1], Word::Immediate(11), false);
                let field = self.and(field, Word::Immediate(ARRIVAL_LIMIT - 1));
                let count =
                    self.add_words(&[Word::Immediate(ARRIVAL_LIMIT).into(), super::Source::from(field).minus()]);
                self.define(results[0], count);
            }
            AsyncOp::Bulk { direction, multicast, reduction } => {
                self.bulk_copy(direction, multicast, reduction, operands)
            }
            AsyncOp::TensorLoad { multicast, columns } => {
                let (arguments, extra) = words[2..].split_at(words.len() - 2 - usize::from(multicast || columns));
                let modifiers = PLAIN.with_if(multicast, Flag::Multicast).with_if(columns, Flag::ImageToColumns);
                self.tensor_copy(Op::TensorLoad, modifiers, &words[..2], arguments, extra);
            }
            AsyncOp::TensorStore { reduction, columns } => {
                let op = if reduction.is_some() { Op::TensorReduce } else { Op::TensorStore };
                let modifiers =
                    PLAIN.with(reduction.map(|op| operation(Some(op)))).with_if(columns, Flag::ImageToColumns);
                self.tensor_copy(op, modifiers, &words[..2], &words[2..], &[]);
            }
            AsyncOp::ForgetTensorMap => {
                let map = self.uniform_tuple(&words);
                self.once(Op::TensorMapControl, PLAIN.with(CacheOp::Invalidate), &[uniform(&map)]);
            }
            AsyncOp::RemoteStore { reduction } => {
                let (op, modifiers) = match reduction {
                    Some(_) => (Op::ReduceAsync, reducing(reduction)),
                    None => (Op::StoreAsync, PLAIN.with(memory_size(4 * (words.len() as u32 - 2), false))),
                };
                self.emit(op, modifiers, args![Arg::Tuple(&words[..2]), Operand::URZ, 0, Arg::Tuple(&words[2..])]);
                self.mark_access(State::NONE, State::MEMORY, 0);
            }
            AsyncOp::ProxyFence(space) => {
                let space = if space == Space::Global { sass::Space::Global } else { sass::Space::Shared };
                self.once(Op::AsyncFence, PLAIN.with(space), &[]);
            }
            AsyncOp::ClusterArrive { release } => {
                self.release(if release { Ordering::Release } else { Ordering::Relaxed }, Scope::Cluster);
                self.collective(Op::ClusterArrive, PLAIN, &[], Word::Immediate(u32::MAX), State::ALL);
            }
            AsyncOp::ClusterWait => {
                self.collective(Op::ClusterWait, PLAIN, &[], Word::Immediate(u32::MAX), State::ALL);
                self.drop_cached_reads(Scope::Cluster, &[]);
            }
            AsyncOp::ReleaseDependents => self.once(Op::ReleaseDependents, PLAIN, &[]),
            AsyncOp::AwaitPrerequisites => self.once(Op::AwaitPrerequisites, PLAIN, &[]),
        }
        Ok(())
    }

    fn copy_async(&mut self, size: u32, bypass_l1: bool, operands: &[Value]) {
        let is = |value, bytes: u32| self.source.constant(value) == Some(bytes.into());
        let valid = match (self.word(operands[2]), self.producer(operands[2])) {
            (Word::Immediate(bytes), _) if bytes == 0 || bytes >= size => Some(Word::Immediate((bytes != 0).into())),
            (_, Some((Ir::Select, &[all, a, b]))) if is(a, size) && is(b, 0) => Some(self.word(all)),
            (_, Some((Ir::Select, &[none, a, b]))) if is(a, 0) && is(b, size) => Some(self.word(none).inverse()),
            _ => None,
        };
        let (to, to_offset) = self.without_offset(operands[0], 20);
        let (from, from_offset) = if valid.is_some() { self.without_offset(operands[1], 12) } else { (operands[1], 0) };
        let place = self.place(Space::Global, from, from_offset, true);
        let marked;
        let [mut base, uniform, offset] = place.args();
        let modifiers = PLAIN
            .with(memory_size(size, false))
            .with_if(bypass_l1, Flag::Bypass)
            .with_if(valid.is_none(), Flag::ZeroFill);
        let valid = match valid {
            Some(valid) => valid,
            None => {
                // The address is aligned, and its low bits say how many bytes at the end are zeroed.
                let (bytes, [low, high]) = (self.word(operands[2]), self.pair(from));
                let negated = self.add_words(&[Word::ZERO.into(), super::Source::from(bytes).minus()]);
                let [own, spare, mask] = crate::nvidia::op::SOURCE_TABLES;
                marked = [self.bitwise(own | spare & mask, [low, negated, Word::Immediate(size - 1)]), high];
                base = Arg::Tuple(&marked);
                self.compare_words(IntCompare::Ne, false, &[bytes], &[Word::ZERO], None)
            }
        };
        let to = [Word::Reg(self.general_registers(&[self.word(to)])[0])];
        self.emit(
            Op::CopyAsync,
            modifiers,
            args![Arg::Tuple(&to), Operand::URZ, to_offset as u32, base, uniform, offset, Arg::Test(valid)],
        );
        self.mark_access(State::GLOBAL, State::SHARED, 0);
    }

    fn arrive_at_barrier(&mut self, arrival: Arrival, leave: bool, operands: &[Value], results: &[Value]) {
        let (state, mut operand) = (self.new_tuple(2 * results.len()), [self.word(operands[1])]);
        let (place, result) =
            (self.shared_place(operands[0]), if results.is_empty() { Operand::RZ.into() } else { Arg::Out(&state) });
        let [base, uniform, offset] = place.args();
        if self.target.arch() < Arch::SM90 {
            let modifiers = PLAIN.with(AtomicOp::Arrive).with(sass::AtomicType::U64);
            self.emit(
                Op::AtomicShared,
                modifiers,
                args![result, Operand::PT, base, uniform, offset, Operand::RZ, Operand::RZ],
            );
        } else {
            let kind = match arrival {
                Arrival::Count if operand == [Word::Immediate(1)] => sass::Arrival::One,
                Arrival::Count | Arrival::CountIncomplete => sass::Arrival::Count,
                Arrival::ExpectAndArrive => sass::Arrival::OneAndExpect,
                Arrival::Expect => sass::Arrival::Expect,
                Arrival::Complete => sass::Arrival::Complete,
            };
            if kind == sass::Arrival::One {
                operand = [Word::ZERO];
            }
            let answer = if results.is_empty() {
                Some(Flag::NoResult)
            } else {
                (arrival == Arrival::CountIncomplete).then_some(Flag::NoComplete)
            };
            let modifiers = PLAIN.with(kind).with(answer).with_if(leave, Flag::OptOut);
            self.emit(Op::TransactionArrive, modifiers, &[result, base, uniform, offset, Arg::Tuple(&operand)]);
        }
        self.note(place.note);
        self.mark_access(State::NONE, State::MEMORY, Traits::VARYING);
        self.define_all(results, state.into_iter().map(Word::Reg));
    }

    fn bulk_copy(
        &mut self,
        direction: Direction,
        multicast: bool,
        reduction: Option<(ir::AtomicOp, ir::AtomicType)>,
        operands: &[Value],
    ) {
        let (mut to, from) = (self.all_words(&operands[..1]), self.all_words(&operands[1..2]));
        to.extend(operands.get(3).map(|&barrier| self.word(barrier)));
        let mut size = self.shift_right(self.word(operands[2]), Word::Immediate(4), false);
        if multicast {
            let mask = self.shift_left(self.word(operands[4]), Word::Immediate(16));
            size = self.add_words(&[size.into(), mask.into()]);
        }
        let [to, from, size] = [&to[..], &from, &[size]].map(|words| self.uniform_tuple(words));
        let modifiers = reducing(reduction).with_if(multicast, Flag::Multicast).with(match direction {
            Direction::GlobalToShared => BulkDirection::GlobalToShared,
            Direction::SharedToGlobal => BulkDirection::SharedToGlobal,
            Direction::SharedToShared => BulkDirection::SharedToShared,
        });
        let op = if reduction.is_some() { Op::BulkReduce } else { Op::BulkCopy };
        self.once(op, modifiers, args![uniform(&to), uniform(&from), uniform(&size), Operand::URZ]);
    }

    fn tensor_copy(&mut self, op: Op, modifiers: Modifiers, map: &[Word], arguments: &[Word], extra: &[Word]) {
        use TensorRank::*;
        let rank = [One, Two, Three, Four, Five][arguments.len() - if op == Op::TensorLoad { 3 } else { 2 }];
        let [map, arguments, extra] = [map, arguments, extra].map(|words| self.uniform_tuple(words));
        let extra = if extra.is_empty() { Operand::URZ.into() } else { uniform(&extra) };
        self.once(op, modifiers.with(rank), args![uniform(&arguments), uniform(&map), extra, Operand::URZ]);
    }
}
