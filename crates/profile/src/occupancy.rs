//! How many blocks of a kernel fit on one multiprocessor.

use crate::{Profile, WARP_SIZE};

/// What one block takes from a multiprocessor.
#[derive(Clone, Copy, Debug)]
pub struct BlockNeeds {
    pub threads: u32,
    /// Per thread.
    pub registers: u32,
    /// Static and dynamic shared memory, without the part that the system reserves.
    pub shared: u32,
}

/// The blocks that one multiprocessor would hold if each of its resources were the only one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BlockLimits {
    pub threads: u32,
    pub registers: u32,
    /// `u32::MAX` for a block that takes none.
    pub shared: u32,
    pub blocks: u32,
}

impl Profile {
    /// The most threads per block for a kernel with this many registers per thread.
    pub fn max_block_threads(&self, registers: u32) -> u32 {
        self.warps_within(self.launch.registers, registers).saturating_mul(WARP_SIZE).min(self.launch.threads)
    }

    /// The blocks that are resident at once on one multiprocessor; 0 if such a block cannot run.
    pub fn blocks_per_core(&self, needs: BlockNeeds) -> u32 {
        if !(1..=self.max_block_threads(needs.registers)).contains(&needs.threads)
            || needs.shared > self.launch.shared_opt_in
        {
            return 0;
        }
        let BlockLimits { threads, registers, shared, blocks } = self.block_limits(needs);
        threads.min(registers).min(shared).min(blocks)
    }

    pub fn block_limits(&self, needs: BlockNeeds) -> BlockLimits {
        let (core, warps) = (&self.core, needs.threads.div_ceil(WARP_SIZE).max(1));
        let shared = (needs.shared + core.shared_reserved).next_multiple_of(core.shared_granule);
        BlockLimits {
            threads: core.threads / WARP_SIZE / warps,
            registers: self.warps_within(core.registers, needs.registers) / warps,
            shared: core.shared.checked_div(shared).unwrap_or(u32::MAX),
            blocks: core.blocks,
        }
    }

    /// A warp's registers all lie in one partition, so each partition wastes its own remainder.
    fn warps_within(&self, budget: u32, registers_per_thread: u32) -> u32 {
        let per_warp =
            (registers_per_thread.clamp(1, 1 << 16) * WARP_SIZE).next_multiple_of(self.core.register_granule);
        budget / self.core.partitions / per_warp * self.core.partitions
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_resource_can_be_the_limit() {
        let h100 = Profile::default();
        let blocks = |threads, registers, shared| h100.blocks_per_core(BlockNeeds { threads, registers, shared });
        assert_eq!(blocks(32, 16, 0), 32);
        assert_eq!(blocks(256, 32, 0), 8);
        assert_eq!(blocks(256, 33, 0), 6);
        assert_eq!(blocks(128, 32, 48 << 10), 4);
        assert_eq!(blocks(128, 32, 227 << 10), 1);
        assert_eq!(blocks(128, 32, (227 << 10) + 1), 0);
        assert_eq!(blocks(1024, 65, 0), 0);
        assert_eq!(h100.max_block_threads(168), 384);
    }
}
