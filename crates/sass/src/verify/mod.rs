//! Finds hazards in machine code: places where the control codes let an instruction issue too early.
//!
//! Two forward dataflow analyses run together over the control-flow graph, calls included. [`recent`] follows the
//! accesses of the last few cycles, for minimum distances. [`pending`] follows those that only a counter completes.
//! Both hold a bounded amount for each register. Accesses do not affect one another, so a block that is visited again
//! carries through only those that are new to it, and the time is linear in the code's size.

mod graph;
mod local;
mod pending;
mod recent;
mod stack;

use crate::{Access, Encoding, Instruction, Operand, OperandKind, RegisterFile, Target, Timing};

use pending::Pending;
use recent::Recent;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Dependence {
    ReadAfterWrite,
    WriteAfterWrite,
    WriteAfterRead,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// On some path the stalls between the two add up to `distance`.
    TooClose { dependence: Dependence, register: Access, distance: u32, needed: u32 },
    /// On some path nothing waits for the earlier instruction to finish with the register.
    NoWait { dependence: Dependence, register: Access },
    /// The wait comes before the counter is seen to be raised.
    EarlyWait { counter: u8 },
    /// The same for the wait for a warpgroup's product.
    EarlyGroupWait,
    /// Control passes to code that cannot know of the earlier instruction.
    Escapes { register: Access },
    /// The operand cache holds what the register was before the earlier instruction wrote it.
    StaleReuse { register: Access },
    /// A tuple of registers does not start at a multiple of its size. There is no earlier instruction.
    Misaligned { register: Access, alignment: u32 },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hazard {
    /// The byte offset of the instruction that can issue too early.
    pub offset: u32,
    /// That of the instruction that it depends on.
    pub earlier: u32,
    pub fault: Fault,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verbs = |dependence| match dependence {
            Dependence::ReadAfterWrite => ("reads", "write"),
            Dependence::WriteAfterWrite => ("overwrites", "write"),
            Dependence::WriteAfterRead => ("overwrites", "read"),
        };
        match *self {
            Fault::TooClose { dependence, register, distance, needed } => {
                let (does, earlier) = verbs(dependence);
                write!(f, "{does} {register} at a distance of {distance} from its {earlier}, and needs {needed} cycles")
            }
            Fault::NoWait { dependence, register } => {
                let (does, earlier) = verbs(dependence);
                write!(f, "{does} {register} without waiting for its {earlier}")
            }
            Fault::StaleReuse { register } => {
                write!(f, "takes {register} from the operand cache after it has been overwritten")
            }
            Fault::Misaligned { register, alignment } => {
                write!(f, "needs a multiple of {alignment} in place of {register}")
            }
            Fault::EarlyGroupWait => f.write_str("waits for a product before that is seen to have started"),
            Fault::EarlyWait { counter } => write!(f, "waits on counter {counter} in the cycle after it is raised"),
            Fault::Escapes { register } => write!(f, "leaves the function without waiting for the write of {register}"),
        }
    }
}

/// One instruction, with what both analyses ask about it.
struct Step<'a> {
    index: u32,
    instruction: &'a Instruction,
    timing: Timing,
    encoding: Encoding,
    reads: &'a [Access],
    writes: &'a [Access],
    /// Its own accesses have yet to be passed on.
    first_visit: bool,
}

/// An earlier instruction's guard, for as long as its predicate is unchanged: the register's index, and its sense.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Guard(Option<(u16, bool)>);

impl Guard {
    fn of(guard: Operand) -> Guard {
        let file =
            if guard.kind == OperandKind::Predicate { RegisterFile::Predicate } else { RegisterFile::UniformPredicate };
        let register = Access { file, number: guard.value as u8, slot: Access::GUARD, word: 0 };
        Guard((!guard.is_hardwired()).then(|| (register.index() as u16, guard.is_inverted())))
    }

    /// No lane runs both instructions.
    fn excludes(self, other: Guard) -> bool {
        self.0.zip(other.0).is_some_and(|(first, second)| first == (second.0, !second.1))
    }

    fn forget_if_among(&mut self, writes: &[Access]) {
        self.0 = self.0.filter(|&(index, _)| writes.iter().all(|written| written.index() != usize::from(index)));
    }
}

impl Dependence {
    /// Each of a step's accesses that depends on an earlier access of `register`.
    fn all<'a>(register: Access, was_written: bool, step: &'a Step) -> impl Iterator<Item = (Dependence, Access)> + 'a {
        let rewrite = if was_written { Dependence::WriteAfterWrite } else { Dependence::WriteAfterRead };
        let reads = step.reads.iter().filter(move |_| was_written).map(|&read| (Dependence::ReadAfterWrite, read));
        let all = reads.chain(step.writes.iter().map(move |&written| (rewrite, written)));
        all.filter(move |(_, access)| (access.file, access.number) == (register.file, register.number))
    }
}

/// A set of registers, by [`Access::index`].
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Registers([u64; Access::REGISTERS.div_ceil(64)]);

impl Registers {
    fn insert(&mut self, register: Access) {
        self.0[register.index() / 64] |= 1 << (register.index() % 64);
    }

    fn contains(&self, register: Access) -> bool {
        self.0[register.index() / 64] >> (register.index() % 64) & 1 == 1
    }
}

#[derive(Clone, Default)]
struct State {
    recent: Recent,
    pending: Pending,
}

/// What reaches the start of a block.
#[derive(Clone, Default)]
struct Input {
    known: State,
    /// The part of it that has not been through the block yet.
    fresh: State,
    visited: bool,
}

impl Input {
    /// Returns whether any of it is new.
    fn add(&mut self, state: &State) -> bool {
        self.known.recent.merge(&state.recent, &mut self.fresh.recent)
            | self.known.pending.merge(&state.pending, &mut self.fresh.pending)
    }
}

impl Target {
    /// For each instruction that waits for a token of the reconvergence stack, the index at which its lanes go on. It is
    /// empty for code that pushes none.
    pub fn resumptions(&self, code: &[Instruction], jump_targets: &dyn Fn(u32) -> Vec<u32>) -> Vec<Option<usize>> {
        stack::resumptions(&graph::Code { instructions: code, encoding: self.encoding(), jump_targets })
    }

    /// The hazards in a function that starts at its first instruction, sorted by offset: one for each pair of
    /// instructions. `jump_targets` gives the offsets to which the indirect branch at an offset can go.
    pub fn verify(&self, code: &[Instruction], jump_targets: &dyn Fn(u32) -> Vec<u32>) -> Vec<Hazard> {
        let encoding = self.encoding();
        let blocks = graph::blocks(&graph::Code { instructions: code, encoding, jump_targets });
        let horizons = pending::horizons(code);
        let mut hazards = BTreeMap::new();
        let mut inputs = vec![Input::default(); blocks.len()];
        let mut work: BTreeSet<usize> = (0..blocks.len()).collect();
        let (mut reads, mut writes) = (Vec::new(), Vec::new());
        // Sweeping forwards, rather than always taking the first block, visits each about as often as loops nest.
        let mut position = 0;
        while let Some(&number) = work.range(position..).next().or(work.first()) {
            work.remove(&number);
            position = number + 1;
            let block = &blocks[number];
            let mut state = std::mem::take(&mut inputs[number].fresh);
            let first_visit = !std::mem::replace(&mut inputs[number].visited, true);
            for index in block.instructions.clone() {
                let instruction = &code[index];
                reads.clear();
                writes.clear();
                if instruction.guard != Operand::NOT_PT {
                    instruction.for_each_read(|read| reads.push(read));
                    instruction.for_each_write(|written| writes.push(written));
                }
                let step = Step {
                    index: index as u32,
                    instruction,
                    timing: self.timing(instruction),
                    encoding,
                    reads: &reads,
                    writes: &writes,
                    first_visit,
                };
                let mut report = |earlier: u32, fault| _ = hazards.entry((step.index, earlier)).or_insert(fault);
                if first_visit {
                    local::check(code, &step, &mut report);
                }
                state.pending.advance(&step, &horizons, &mut report);
                // Kepler's stalls guard nothing by themselves: ptxas's fall short for one pair in a thousand.
                if encoding.has_counters() {
                    state.recent.advance(&step, &mut report);
                }
                if block.escapes && index + 1 == block.instructions.end {
                    state.pending.escape(&mut report);
                }
            }
            for &successor in &block.successors {
                if inputs[successor].add(&state) {
                    work.insert(successor);
                }
            }
        }
        hazards
            .into_iter()
            .map(|((index, earlier), fault)| Hazard {
                offset: encoding.offset_of(index),
                earlier: encoding.offset_of(earlier),
                fault,
            })
            .collect()
    }
}
