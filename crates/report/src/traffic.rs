//! What the memory system counts.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

/// What an instruction's requests did in the L1 cache, in sectors.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Traffic {
    pub l1_hits: u64,
    pub l1_misses: u64,
}

impl AddAssign for Traffic {
    fn add_assign(&mut self, other: Self) {
        self.l1_hits += other.l1_hits;
        self.l1_misses += other.l1_misses;
    }
}

/// What a launch did beyond the SMs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct MemoryTotals {
    /// In sectors.
    pub l2_hits: u64,
    pub l2_misses: u64,
    pub dram_read_bytes: u64,
    pub dram_write_bytes: u64,
}
