//! How many warps an SM can hold of a launch, and why no more.

use profile::{BlockLimits, BlockNeeds, Profile, WARP_SIZE};

use crate::Launch;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limiter {
    Threads,
    Shared,
    Registers,
    Blocks,
}

pub struct Occupancy {
    pub needs: BlockNeeds,
    pub limits: BlockLimits,
    pub limiter: Limiter,
    /// Resident blocks of one SM, at most.
    pub blocks: u32,
    /// The share of an SM's warp slots that those take.
    pub possible: f64,
    /// The blocks of the whole grid.
    pub grid: u64,
}

impl Occupancy {
    pub(super) fn new(profile: &Profile, launch: &Launch) -> Occupancy {
        let threads = launch.block.into_iter().fold(1, u32::saturating_mul);
        let needs = BlockNeeds { threads, registers: launch.registers, shared: launch.shared_bytes };
        let limits = profile.block_limits(needs);
        let all = [
            (Limiter::Threads, limits.threads),
            (Limiter::Shared, limits.shared),
            (Limiter::Registers, limits.registers),
            (Limiter::Blocks, limits.blocks),
        ];
        let (limiter, blocks) = all.into_iter().min_by_key(|&(_, blocks)| blocks).expect("there are four");
        let possible = f64::from(blocks * threads.next_multiple_of(WARP_SIZE)) / f64::from(profile.core.threads);
        let grid = launch.grid.into_iter().map(u64::from).fold(1, u64::saturating_mul);
        Occupancy { needs, limits, limiter, blocks, possible, grid }
    }

    /// What a block would have to make do with for twice as many to fit.
    pub(super) fn halved_needs(&self, profile: &Profile) -> BlockNeeds {
        let (core, wanted) = (&profile.core, 2 * self.blocks.max(1));
        let fits = |&registers: &u32| profile.block_limits(BlockNeeds { registers, ..self.needs }).registers >= wanted;
        let shared = core.shared / wanted / core.shared_granule * core.shared_granule;
        BlockNeeds {
            threads: self.needs.threads,
            registers: (1..=self.needs.registers.min(255)).rev().find(fits).unwrap_or(1),
            shared: shared.saturating_sub(core.shared_reserved),
        }
    }
}
