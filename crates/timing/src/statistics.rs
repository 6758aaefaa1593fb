//! What is counted while a launch runs. Each host thread has its own sums, so their order does not matter.

use report::{
    Counts, InstructionStatistics, Lookups, MemoryTotals, Reservations, Span, Stall, Stalls, Timing, Traffic,
};

use crate::Code;
use crate::code::Unit;

#[derive(Clone, Default)]
pub(crate) struct Row {
    pub stalls: Stalls,
    pub counts: Counts,
    pub traffic: Traffic,
    /// The issues that took no cycle of their own.
    pub co_issued: u64,
    /// Those that became part of another, and the lanes whose guard was false.
    pub joined: u64,
    pub idle_lanes: u64,
}

/// The sums of `changes` and `active_lanes` wrap, as they can pass through negative values.
pub(crate) struct Tally {
    /// One for each instruction.
    pub rows: Vec<Row>,
    /// How many more runs, and lanes of runs, hold each instruction than hold the one before it.
    pub changes: Vec<[u64; 2]>,
    pub active_lanes: [u64; 33],
    pub bank_conflicts: u64,
}

impl Tally {
    pub fn new(code: &Code<'_>) -> Self {
        let (rows, changes) = (vec![Row::default(); code.decoded.len()], vec![[0; 2]; code.decoded.len() + 1]);
        Tally { rows, changes, active_lanes: [0; _], bank_conflicts: 0 }
    }

    /// Moves one issue in the histogram of active lanes.
    #[inline(always)]
    pub fn recount(&mut self, from: u32, to: u32) {
        let [from, to] = [from, to].map(|lanes| lanes.count_ones() as usize);
        self.active_lanes[from] = self.active_lanes[from].wrapping_sub(1);
        self.active_lanes[to] = self.active_lanes[to].wrapping_add(1);
    }
}

/// What one SM counts for itself.
#[derive(Default)]
pub(crate) struct SmTotals {
    pub busy_cycles: u64,
    pub warp_cycles: u64,
    pub lookups: [Lookups; 2],
    pub reservations: [Reservations; 2],
    pub memory: MemoryTotals,
    pub timeline: Vec<Span>,
}

pub(crate) fn gather(
    code: &Code<'_>,
    tallies: &[Tally],
    sms: impl Iterator<Item = SmTotals>,
    per_instruction: bool,
) -> Timing {
    let mut timing = Timing { active_lanes: vec![0; 33], ..Timing::default() };
    let (mut busy, mut runs, mut lanes) = ([0; Unit::NAMES.len()], 0u64, 0u64);
    for (index, decoded) in code.decoded.iter().enumerate() {
        let Row { mut stalls, mut counts, mut traffic, mut co_issued, mut joined, mut idle_lanes } = Row::default();
        for change in tallies.iter().map(|tally| tally.changes[index]) {
            (runs, lanes) = (runs.wrapping_add(change[0]), lanes.wrapping_add(change[1]));
        }
        if runs == 0 {
            continue;
        }
        for row in tallies.iter().map(|tally| &tally.rows[index]) {
            stalls += row.stalls;
            counts += row.counts;
            traffic += row.traffic;
            (co_issued, joined, idle_lanes) =
                (co_issued + row.co_issued, joined + row.joined, idle_lanes + row.idle_lanes);
        }
        (counts.issued, counts.lanes) = (runs - joined, lanes - idle_lanes);
        stalls[Stall::Issued] = counts.issued - co_issued;
        timing.co_issued += co_issued;
        timing.stalls += stalls;
        timing.counts += counts;
        timing.traffic += traffic;
        busy[decoded.unit as usize] += counts.issued * u64::from(decoded.interval);
        if per_instruction {
            let pc = code.program.address_of(index as u32);
            timing.instructions.push(InstructionStatistics { pc, counts, stalls, traffic });
        }
    }
    timing.pipes = Unit::NAMES.into_iter().map(String::from).zip(busy).filter(|&(_, cycles)| cycles > 0).collect();
    for tally in tallies {
        timing
            .active_lanes
            .iter_mut()
            .zip(tally.active_lanes)
            .for_each(|(sum, issues)| *sum = sum.wrapping_add(issues));
        timing.register_bank_conflicts += tally.bank_conflicts;
    }
    for sm in sms {
        timing.sm_cycles += sm.busy_cycles;
        timing.warp_cycles += sm.warp_cycles;
        for (sum, lookups) in [&mut timing.instruction_l0, &mut timing.instruction_l1].into_iter().zip(sm.lookups) {
            (sum.hits, sum.misses) = (sum.hits + lookups.hits, sum.misses + lookups.misses);
        }
        timing.reservations.iter_mut().zip(sm.reservations).for_each(|(sum, books)| *sum += books);
        timing.memory += sm.memory;
        timing.timeline.extend(sm.timeline);
    }
    timing
}
