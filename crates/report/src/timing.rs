//! What the cycle-level model found out about one launch.

use std::collections::BTreeMap;
use std::ops::{AddAssign, Index, IndexMut, Range};

use serde::{Deserialize, Serialize};

use crate::{MemoryTotals, Traffic};

macro_rules! stalls {
    ($($(#[doc = $doc:literal])+ $variant:ident $name:literal,)*) => {
        /// What a resident warp does in one cycle. Each cycle has exactly one of these.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub enum Stall {
            #[default]
            $($(#[doc = $doc])+ #[serde(rename = $name)] $variant,)*
        }

        impl Stall {
            pub const ALL: &[Stall] = &[$(Stall::$variant),*];

            /// Its key in a statistics file.
            pub const fn name(self) -> &'static str {
                [$($name),*][self as usize]
            }

            /// What it means, in a sentence.
            pub fn meaning(self) -> &'static str {
                [$(concat!($($doc),+)),*][self as usize].trim_start()
            }
        }
    };
}

stalls! {
    /// It issues an instruction.
    Issued "issued",
    /// It could issue, and the scheduler takes another warp.
    NotSelected "not_selected",
    /// Its instruction's pipe or register bank is busy.
    PipeBusy "pipe_busy",
    /// The queue of the load/store unit is full.
    MemoryThrottle "memory_throttle",
    /// It waits out a stall count, or for a result of fixed latency.
    FixedLatency "fixed_latency",
    /// It waits for shared memory, a constant, a special function or another unit inside the SM.
    ShortLatency "short_latency",
    /// It waits for global, local or texture memory.
    LongLatency "long_latency",
    /// It waits for a warpgroup's matrix products.
    Tensor "tensor",
    /// It waits for other warps at a barrier.
    Barrier "barrier",
    /// It waits at a memory fence.
    Fence "fence",
    /// It waits for a jump, or for a switch to another path.
    Branch "branch",
    /// Its instruction misses the instruction cache.
    Fetch "fetch",
    /// An operand misses the constant cache.
    Constant "constant",
    /// It sleeps.
    Sleep "sleep",
    /// It has exited, and waits for what it has in flight.
    Drain "drain",
}

/// Warp-cycles by [`Stall`]. A file holds those that are not zero, by name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "BTreeMap<Stall, u64>", into = "BTreeMap<Stall, u64>")]
pub struct Stalls([u64; Stall::ALL.len()]);

impl Stalls {
    pub fn total(&self) -> u64 {
        self.0.iter().sum()
    }

    /// The reasons that occur, in the order of [`Stall::ALL`].
    pub fn iter(&self) -> impl Iterator<Item = (Stall, u64)> + use<> {
        Stall::ALL.iter().copied().zip(self.0).filter(|&(_, cycles)| cycles > 0)
    }
}

impl Index<Stall> for Stalls {
    type Output = u64;

    #[inline]
    fn index(&self, stall: Stall) -> &u64 {
        &self.0[stall as usize]
    }
}

impl IndexMut<Stall> for Stalls {
    #[inline]
    fn index_mut(&mut self, stall: Stall) -> &mut u64 {
        &mut self.0[stall as usize]
    }
}

impl AddAssign for Stalls {
    fn add_assign(&mut self, other: Self) {
        self.0.iter_mut().zip(other.0).for_each(|(sum, cycles)| *sum += cycles);
    }
}

impl From<BTreeMap<Stall, u64>> for Stalls {
    fn from(map: BTreeMap<Stall, u64>) -> Self {
        let mut stalls = Stalls::default();
        map.into_iter().for_each(|(stall, cycles)| stalls[stall] = cycles);
        stalls
    }
}

impl From<Stalls> for BTreeMap<Stall, u64> {
    fn from(stalls: Stalls) -> Self {
        stalls.iter().collect()
    }
}

/// What instructions did, with no time in it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Counts {
    /// Once for each warp or divergent part of one, whatever the guard.
    pub issued: u64,
    /// Lanes whose guard held.
    pub lanes: u64,
    /// Issues of a branch whose lanes went different ways.
    pub divergent: u64,
    /// Issues that reached memory with at least one lane.
    pub requests: u64,
    /// Sectors of global or local memory, and the fewest that could hold those bytes.
    pub sectors: u64,
    pub ideal_sectors: u64,
    /// Passes through the banks of shared memory, and as many as there would be without conflicts.
    pub wavefronts: u64,
    pub ideal_wavefronts: u64,
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.issued += other.issued;
        self.lanes += other.lanes;
        self.divergent += other.divergent;
        self.requests += other.requests;
        self.sectors += other.sectors;
        self.ideal_sectors += other.ideal_sectors;
        self.wavefronts += other.wavefronts;
        self.ideal_wavefronts += other.ideal_wavefronts;
    }
}

/// One instruction that ran.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct InstructionStatistics {
    /// Its code address.
    pub pc: u64,
    pub counts: Counts,
    /// The cycles in which it was a warp's next instruction.
    pub stalls: Stalls,
    pub traffic: Traffic,
}

/// The books of one table of a dependence policy. It holds registers, or under control codes, counters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reservations {
    pub reserves: u64,
    pub releases: u64,
    /// Held when their warp ended. Anything but zero fails the launch.
    pub remaining: u64,
    /// The sum of the holds, in cycles.
    pub held: u64,
    pub longest_hold: u64,
}

impl Reservations {
    pub fn mean_hold(&self) -> f64 {
        self.held as f64 / self.releases.max(1) as f64
    }
}

impl AddAssign for Reservations {
    fn add_assign(&mut self, other: Self) {
        self.reserves += other.reserves;
        self.releases += other.releases;
        self.remaining += other.remaining;
        self.held += other.held;
        self.longest_hold = self.longest_hold.max(other.longest_hold);
    }
}

/// Look-ups in a cache.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Lookups {
    pub hits: u64,
    pub misses: u64,
}

/// The part of a launch for which a timeline is kept.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Watch {
    pub sm: u32,
    /// Counted from the start of the launch.
    pub cycles: Range<u64>,
}

/// Cycles in which one warp did one thing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    /// The warp's place in the SM. Its sub-core is the remainder by their number.
    pub slot: u32,
    pub block: [u32; 3],
    /// The warp's index in its block.
    pub warp: u32,
    /// The code address of the instruction that issues, or waits to.
    pub pc: u64,
    pub lanes: u32,
    /// Counted from the start of the launch. `end` is exclusive.
    pub start: u64,
    pub end: u64,
    pub state: Stall,
}

/// Why a launch took its cycles.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Timing {
    /// The device's clock when the launch began.
    pub start: u64,
    /// Warp instructions per cycle, over the whole GPU.
    pub ipc: f64,
    /// The share of the warp slots that were taken, while an SM had any warp.
    pub occupancy: f64,
    /// The cycles in which an SM had a block, summed over SMs.
    pub sm_cycles: u64,
    /// The cycles in which a warp was resident, summed over warps. `stalls` adds up to it.
    pub warp_cycles: u64,
    pub stalls: Stalls,
    /// The sums over all instructions.
    pub counts: Counts,
    pub traffic: Traffic,
    pub memory: MemoryTotals,
    /// How many issues had 0, 1, ... 32 lanes whose guard held.
    pub active_lanes: Vec<u64>,
    /// Instructions that issued in the same cycle as another of their warp: on a second path, or as a dual issue.
    pub co_issued: u64,
    /// Busy cycles of each pipe, summed over sub-cores.
    pub pipes: BTreeMap<String, u64>,
    /// Cycles that operands waited for a register bank.
    pub register_bank_conflicts: u64,
    /// Lines looked up in the sub-cores' instruction caches, and their misses in the SMs'.
    pub instruction_l0: Lookups,
    pub instruction_l1: Lookups,
    /// The primary table and the secondary one, or the two slots'.
    pub reservations: [Reservations; 2],
    /// Empty unless they were asked for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub instructions: Vec<InstructionStatistics>,
    /// Empty without a [`Watch`].
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub timeline: Vec<Span>,
}
