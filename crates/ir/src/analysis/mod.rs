//! Facts about a function. Each is a snapshot: compute it again after changing what it describes.

mod cfg;
mod dominators;
mod graph;
mod loops;

pub use cfg::Cfg;
pub use dominators::Dominators;
pub(crate) use graph::Lists;
pub use loops::{Loop, LoopData, Loops};

use crate::{Function, SecondaryMap, Value};

/// How often the reachable blocks use each value: as an operand, in a terminator or on an edge.
pub fn use_counts(function: &Function, cfg: &Cfg) -> SecondaryMap<Value, u32> {
    let mut counts = SecondaryMap::new();
    counts.resize(function.value_count());
    for &block in cfg.reverse_postorder() {
        let block = &function.blocks[block];
        for &inst in &block.insts {
            function.operands(inst).iter().for_each(|&value| counts[value] += 1);
        }
        block.terminator.uses().for_each(|value| counts[value] += 1);
    }
    counts
}
