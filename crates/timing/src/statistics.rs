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
}

pub(crate) struct Tally {
    /// One for each instruction.
    pub rows: Vec<Row>,
    pub active_lanes: [u64; 33],
    pub co_issued: u64,
    pub bank_conflicts: u64,
}

impl Tally {
    pub fn new(code: &Code<'_>) -> Self {
        Tally { rows: vec![Row::default(); code.decoded.len()], active_lanes: [0; _], co_issued: 0, bank_conflicts: 0 }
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
    tallies: &[&Tally],
    sms: impl Iterator<Item = SmTotals>,
    per_instruction: bool,
) -> Timing {
    let mut timing = Timing { active_lanes: vec![0; 33], ..Timing::default() };
    let mut busy = [0; Unit::NAMES.len()];
    for (index, decoded) in code.decoded.iter().enumerate() {
        let mut sum = Row::default();
        for row in tallies
            .iter()
            .map(|tally| &tally.rows[index])
            .filter(|row| row.counts != Counts::default() || row.stalls.total() > 0)
        {
            sum.stalls += row.stalls;
            sum.counts += row.counts;
            sum.traffic += row.traffic;
        }
        let Row { stalls, counts, traffic } = sum;
        timing.stalls += stalls;
        timing.counts += counts;
        timing.traffic += traffic;
        busy[decoded.unit as usize] += counts.issued * u64::from(decoded.interval);
        if per_instruction && (counts.issued > 0 || stalls[Stall::Issued] > 0) {
            let pc = code.program.address_of(index as u32);
            timing.instructions.push(InstructionStatistics { pc, counts, stalls, traffic });
        }
    }
    timing.pipes = Unit::NAMES.into_iter().map(String::from).zip(busy).filter(|&(_, cycles)| cycles > 0).collect();
    for tally in tallies {
        timing.active_lanes.iter_mut().zip(tally.active_lanes).for_each(|(sum, issues)| *sum += issues);
        timing.co_issued += tally.co_issued;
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
