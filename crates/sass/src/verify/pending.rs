//! The accesses that are not known to be complete until a counter has been waited on.

use super::{Dependence, Fault, Guard, Registers, Step};
use crate::{Access, Flag, Instruction, Op, Pipe, Queue};

/// The six counters, and the one for warpgroup products or, on Kepler, for textures.
const COUNTERS: usize = 7;
const GROUP_COUNTER: usize = 6;

/// How many ways of covering one access are told apart. More are merged, which can only add reports.
const MAX_VARIANTS: usize = 16;

#[derive(Clone, Copy)]
struct Entry {
    origin: u32,
    register: Access,
    written: bool,
    guard: Guard,
    order: Order,
    /// For each counter, zero if it says nothing of this access. Else it has been raised for this access, and then
    /// one time fewer than this for later ones.
    raised: [u8; COUNTERS],
}

/// Which later instructions finish after an access.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Order {
    Unordered,
    Queued(Queue),
    GroupProducts,
}

impl Order {
    fn of(step: &Step) -> Order {
        match step.timing.queue {
            _ if step.instruction.is_group_product() => Order::GroupProducts,
            Some(queue) => Order::Queued(queue),
            None => Order::Unordered,
        }
    }

    /// Whether a later instruction reads its sources after this one has.
    fn reads_before(self, later: Order) -> bool {
        matches!((self, later), (Order::Queued(first), Order::Queued(second)) if first.reads_in_order_with(second))
    }

    /// Whether a later instruction writes its results after this one has.
    fn writes_before(self, later: Order) -> bool {
        self == later && self != Order::Unordered && !matches!(self, Order::Queued(queue) if !queue.returns_in_order())
    }
}

impl Entry {
    fn key(&self) -> (usize, bool, Guard, Order) {
        (self.register.index(), self.written, self.guard, self.order)
    }

    /// Whether this is outstanding whenever `other`, of the same key, is.
    fn outlasts(&self, other: &Entry) -> bool {
        self.raised.iter().zip(other.raised).all(|(&own, other)| own <= other)
    }
}

/// How far each counter's raises need counting: past the largest count that a wait on it allows.
pub fn horizons(code: &[Instruction]) -> [u8; COUNTERS] {
    let mut horizons = [1; COUNTERS];
    for (counter, count) in code.iter().filter_map(counted_wait) {
        horizons[counter] = horizons[counter].max(count + 1);
    }
    horizons
}

/// The counter of a wait that lets some raises stay outstanding, and how many.
fn counted_wait(instruction: &Instruction) -> Option<(usize, u8)> {
    match (instruction.op, instruction.operands.map(|operand| operand.value)) {
        (Op::WaitCounter, [counter @ ..6, count @ ..63, ..]) => Some((counter as usize, count as u8)),
        (Op::GroupWait | Op::TextureBarrier, [count, ..]) => Some((GROUP_COUNTER, count as u8)),
        _ => None,
    }
}

#[derive(Clone, Default)]
pub struct Pending {
    /// Sorted by key. None outlasts another of its key.
    entries: Vec<Entry>,
}

impl Pending {
    pub fn advance(&mut self, step: &Step, horizons: &[u8; COUNTERS], report: &mut impl FnMut(u32, Fault)) {
        self.wait(step);
        self.check(step, report);
        if step.timing.flushes_reads {
            self.entries.retain(|entry| entry.written || !entry.order.reads_before(Order::Queued(Queue::Shared)));
        }
        let (order, control) = (Order::of(step), step.instruction.control);
        let ends_group = order == Order::GroupProducts && step.instruction.has(Flag::EndsGroup)
            || step.timing.writes_late && !step.encoding.has_counters();
        let write_counter = control.write_counter.map(usize::from).or(ends_group.then_some(GROUP_COUNTER));
        let read_counter = control.read_counter.map(usize::from);
        for (counter, covers_writes) in [(write_counter, true), (read_counter, false)] {
            let Some(counter) = counter else { continue };
            for entry in &mut self.entries {
                let covered = if entry.written {
                    covers_writes && entry.order.writes_before(order)
                } else {
                    entry.order.reads_before(order)
                };
                if entry.raised[counter] > 0 || covered {
                    entry.raised[counter] = horizons[counter].min(entry.raised[counter] + 1);
                }
            }
        }
        let is_group = order == Order::GroupProducts;
        let guard = Guard::of(step.instruction.guard);
        let entry = |register, written: bool| {
            let early = !written || step.timing.writes_while_reading(register);
            let covers = |counter| Some(counter) == write_counter || early && Some(counter) == read_counter;
            Entry {
                origin: step.index,
                register,
                written,
                guard,
                order,
                raised: std::array::from_fn(|counter| covers(counter).into()),
            }
        };
        for &register in step.writes.iter().filter(|_| step.first_visit && (step.timing.writes_late || is_group)) {
            self.insert(entry(register, true));
        }

        for &register in step.reads.iter().filter(|&&read| step.first_visit && step.timing.reads_late(read)) {
            self.insert(entry(register, false));
        }
        if step.writes.iter().any(|written| written.file.holds_predicates()) {
            self.forget_guards(step.writes);
        }
    }

    fn wait(&mut self, step: &Step) {
        let instruction = step.instruction;
        let others = if instruction.op == Op::WaitCounter { instruction.operands[2].value as u8 } else { 0 };
        let mask = instruction.control.wait_mask | others;
        if mask != 0 && step.encoding.has_counters() {
            self.entries.retain(|entry| {
                (0..GROUP_COUNTER).all(|counter| mask >> counter & 1 == 0 || entry.raised[counter] == 0)
            });
        }
        if let Some((counter, count)) = counted_wait(instruction) {
            self.entries.retain(|entry| entry.raised[counter] <= count);
        }
    }

    fn check(&self, step: &Step, report: &mut impl FnMut(u32, Fault)) {
        let (guard, order) = (Guard::of(step.instruction.guard), Order::of(step));
        let mut seen = Registers::default();
        for &register in step.reads.iter().chain(step.writes) {
            if seen.contains(register) {
                continue;
            }
            seen.insert(register);
            let start = self.entries.partition_point(|entry| entry.register.index() < register.index());
            let entries = self.entries[start..].iter().take_while(|entry| entry.register.index() == register.index());
            for entry in entries.filter(|entry| !entry.guard.excludes(guard)) {
                let in_order = entry.order.writes_before(order);
                for (dependence, register) in Dependence::all(entry.register, entry.written, step) {
                    let safe = match dependence {
                        // Products that follow one another hand on their accumulator inside the pipe.
                        Dependence::ReadAfterWrite => {
                            in_order && step.timing.pipe == Pipe::Tensor && register.slot == 3
                        }
                        Dependence::WriteAfterWrite => in_order,
                        Dependence::WriteAfterRead => entry.order.reads_before(order),
                    };
                    if !safe {
                        report(entry.origin, Fault::NoWait { dependence, register });
                    }
                }
            }
        }
    }

    /// Reports the writes that code out of view could not know to wait for.
    pub fn escape(&self, report: &mut impl FnMut(u32, Fault)) {
        for entry in self.entries.iter().filter(|entry| entry.written) {
            report(entry.origin, Fault::Escapes { register: entry.register });
        }
    }

    fn forget_guards(&mut self, writes: &[Access]) {
        let forgotten = |mut guard: Guard| {
            let before = guard;
            guard.forget_if_among(writes);
            guard != before
        };
        let changed: Vec<Entry> = self.entries.extract_if(.., |entry| forgotten(entry.guard)).collect();
        changed.into_iter().for_each(|entry| _ = self.insert(Entry { guard: Guard(None), ..entry }));
    }

    /// Returns the entry as it was stored, if it adds anything.
    fn insert(&mut self, mut entry: Entry) -> Option<Entry> {
        let start = self.entries.partition_point(|known| known.key() < entry.key());
        let end = start + self.entries[start..].iter().take_while(|known| known.key() == entry.key()).count();
        let rivals = &self.entries[start..end];
        if rivals.iter().any(|known| known.outlasts(&entry)) {
            return None;
        }
        if rivals.len() >= MAX_VARIANTS {
            entry.raised = std::array::from_fn(|counter| {
                rivals.iter().fold(entry.raised[counter], |least, known| least.min(known.raised[counter]))
            });
        }
        self.entries.extract_if(start..end, |known| entry.outlasts(known)).for_each(drop);
        self.entries.insert(start, entry);
        Some(entry)
    }

    /// Adds what is new in `other` to this and to `fresh`, and returns whether there was any.
    pub fn merge(&mut self, other: &Pending, fresh: &mut Pending) -> bool {
        other.entries.iter().filter_map(|&entry| fresh.insert(self.insert(entry)?)).count() > 0
    }
}
