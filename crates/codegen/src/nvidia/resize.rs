//! `setmaxnreg`: the warps of a block trade registers, so that each part of a kernel has its own number of them.

use super::op::Template;
use super::{Needs, abi};
use crate::machine::Function;

/// `EIATTR_REG_RECONFIG`, which tells the driver that a kernel does this.
pub const ATTRIBUTE: u8 = 0x54;

/// Gives each block the registers that it starts with, and gives the most that any part of the function declares.
///
/// It is a hint, and is dropped where the count cannot be followed: in a cycle, with calls, or, as by ptxas, in a
/// kernel with no limit to start from.
pub fn follow(function: &mut Function<Template>, needs: &mut Needs, is_kernel: bool, limit: u32) -> u32 {
    if !needs.resizes {
        return limit;
    }
    let (insts, clobbers) = (&function.insts, &function.clobbers);
    let leaves = |inst: &u32| clobbers[insts[*inst as usize].traits.clobbers as usize].leaves;
    let mut in_loops = function.blocks.iter().filter(|block| block.innermost_loop.is_some());
    let repeats = function.irreducible || in_loops.any(|block| block.insts.iter().any(|inst| leaves(inst).is_some()));
    needs.resizes = is_kernel && needs.is_leaf() && limit < abi::MOST_REGISTERS && !repeats;
    if !needs.resizes {
        function.blocks.iter_mut().for_each(|block| block.insts.retain(|inst| leaves(inst).is_none()));
        return limit;
    }

    let mut at_ends: Vec<u32> = Vec::with_capacity(function.blocks.len());
    for block in &mut function.blocks {
        let arriving = block.predecessors.iter().filter_map(|&from| at_ends.get(from).copied()).min();
        let start = arriving.unwrap_or(abi::nameable(limit));
        block.ceiling = Some(start);
        at_ends.push(block.insts.iter().rev().find_map(leaves).unwrap_or(start));
    }
    let most = clobbers.iter().filter_map(|clobbers| clobbers.leaves).max();
    limit.max(most.unwrap_or(0) + abi::UNNAMED_REGISTERS).min(abi::MOST_REGISTERS)
}
