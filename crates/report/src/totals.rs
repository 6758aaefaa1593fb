//! Sums over timed launches.

use profile::{Profile, WARP_SIZE};

use crate::analysis::share;
use crate::{Counts, Launch, MemoryTotals, Stalls, Traffic};

#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    pub launches: u64,
    pub cycles: u64,
    pub sm_cycles: u64,
    pub stalls: Stalls,
    pub counts: Counts,
    pub traffic: Traffic,
    pub memory: MemoryTotals,
}

impl Totals {
    /// A launch that was not timed adds nothing.
    pub fn add(&mut self, launch: &Launch) {
        let (Some(cycles), Some(timing)) = (launch.cycles, &launch.timing) else { return };
        self.launches += 1;
        self.cycles += cycles;
        self.sm_cycles += timing.sm_cycles;
        self.stalls += timing.stalls;
        self.counts += timing.counts;
        self.traffic += timing.traffic;
        self.memory += timing.memory;
    }

    /// The share of the warp slots that were taken, while an SM had a block.
    pub fn occupancy(&self, profile: &Profile) -> f64 {
        share(self.stalls.total(), self.sm_cycles * u64::from(profile.core.threads / WARP_SIZE))
    }

    pub fn l1_hit_rate(&self) -> f64 {
        share(self.traffic.l1_hits, self.traffic.l1_hits + self.traffic.l1_misses)
    }

    pub fn l2_hit_rate(&self) -> f64 {
        let l2 = self.memory.l2();
        share(l2.hits + l2.pending, l2.total())
    }

    pub fn dram_bytes(&self) -> u64 {
        self.memory.dram_read_bytes + self.memory.dram_write_bytes
    }
}
