//! What the memory system counts.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

macro_rules! counters {
    ($(#[$about:meta])* $name:ident { $($(#[$doc:meta])* $field:ident: $type:ty,)* }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(default)]
        pub struct $name {
            $($(#[$doc])* pub $field: $type,)*
        }

        impl AddAssign for $name {
            #[inline]
            fn add_assign(&mut self, other: Self) {
                $(self.$field += other.$field;)*
            }
        }
    };
}

counters! {
    /// What an instruction's loads found in the L1 cache, in sectors. One that is on its way counts as a hit.
    Traffic {
        l1_hits: u64,
        l1_misses: u64,
    }
}

counters! {
    /// Sectors, by what a cache knew of them.
    Sectors {
        hits: u64,
        /// An earlier miss had asked for them, and they had not arrived.
        pending: u64,
        misses: u64,
    }
}

impl Sectors {
    pub fn total(&self) -> u64 {
        self.hits + self.pending + self.misses
    }
}

counters! {
    /// What a launch did in each level of memory.
    MemoryTotals {
        l1_global_reads: Sectors,
        l1_global_writes: Sectors,
        l1_local_reads: Sectors,
        l1_local_writes: Sectors,
        /// Lookups in the first level of the constant cache, by operands and by indexed loads.
        constant_hits: u64,
        constant_misses: u64,
        /// A sector that either partition holds is a hit.
        l2_reads: Sectors,
        l2_writes: Sectors,
        l2_atomics: Sectors,
        /// Sectors that crossed from one partition of the L2 to the other.
        l2_far_sectors: u64,
        dram_read_bytes: u64,
        dram_write_bytes: u64,
        /// Accesses to DRAM that found their row open, and those that had to open it.
        row_hits: u64,
        row_misses: u64,
    }
}

impl MemoryTotals {
    /// Reads, writes and atomics together.
    pub fn l2(&self) -> Sectors {
        let mut all = self.l2_reads;
        all += self.l2_writes;
        all += self.l2_atomics;
        all
    }
}
