//! Adds the instructions that bring a warp's threads together again, and those that let a spinning thread give way.
//! It also marks the collective instructions that need no synchronisation of their own.

use super::divergence::Divergence;
use crate::machine::{BlockId, Function, Inst, InstId, Kind, MachineOp, Traits};

pub struct Convergence {
    /// The barriers in use, one bit each.
    pub barriers: u16,
    /// Threads that start the function together end it together.
    pub ends_together: bool,
    /// The most tokens that it keeps on a reconvergence stack.
    pub depth: usize,
}

/// `starts_converged` is true for a kernel.
pub fn run<O: MachineOp>(function: &mut Function<O>, starts_converged: bool) -> Convergence {
    let blocks = 0..function.blocks.len();
    let analysis = Divergence::new(function, false);
    let spinning: Vec<BlockId> = blocks.clone().filter(|&block| analysis.may_spin(block)).collect();
    let scatters = |&block: &BlockId| {
        function.blocks[block].insts.iter().any(|&inst| function.inst(inst).traits.has(Traits::SCATTERS))
    };
    // Threads that wait at a barrier go on without one that yields, so from there on none is certain.
    let certain_before = match spinning.first().copied().into_iter().chain(blocks.clone().find(scatters)).min() {
        _ if function.irreducible => 0,
        Some(block) => function.loops_around(block).last().map_or(block, |id| function.loops[id].header),
        None => blocks.end,
    };
    let converged: Vec<bool> = blocks.clone().map(|id| id < certain_before && analysis.is_converged(id)).collect();
    let mut ends = blocks.clone().filter(|&block| function.blocks[block].successors.is_empty());
    let ends_together = ends.all(|block| converged[block]);
    let shared_kinds = kinds_on_both_sides(function, &analysis);
    let Divergence { regions, busy_barriers, .. } = analysis;

    let mut used = 0;
    for block in blocks {
        used |= settle_collectives(
            function,
            block,
            starts_converged && converged[block],
            busy_barriers[block],
            shared_kinds[block],
        );
    }
    for block in spinning {
        prepend(function, block, Kind::Yield);
    }
    for region in &regions {
        let barrier = region.barrier;
        let wait = prepend(function, region.join, Kind::Wait { barrier });
        let head = &function.blocks[region.head];
        let end = head.insts.len() + 1 - head.successors.len();
        insert(function, region.head, end, Kind::Enlist { barrier, wait });
        used |= 1 << barrier;
    }
    // A thread leaves before it waits anywhere else, or the two barriers could wait for each other.
    for region in &regions {
        for &escape in &region.escapes {
            prepend(function, escape, Kind::Leave { barrier: region.barrier });
        }
    }
    Convergence { barriers: used, ends_together, depth: 0 }
}

fn collective_kind<O: MachineOp>(function: &Function<O>, inst: InstId) -> u32 {
    match function.inst(inst) {
        &Inst { kind: Kind::Op(op), traits, .. } if traits.has(Traits::COLLECTIVE) => {
            function.ops[op as usize].collective_kind()
        }
        _ => 0,
    }
}

/// For each block, the kinds of collective that it may have to run together with another block, because a split
/// above them both leads to each.
fn kinds_on_both_sides<O: MachineOp>(function: &Function<O>, analysis: &Divergence<O>) -> Vec<u32> {
    let blocks = &function.blocks;
    let (mut below, mut shared) = (vec![0; blocks.len()], vec![0; blocks.len()]);
    for (id, block) in blocks.iter().enumerate().skip(1).rev() {
        let own =
            block.insts.iter().filter(|_| !analysis.is_converged(id)).map(|&inst| collective_kind(function, inst));
        let kinds = own.fold(below[id], |all, kind| all | kind);
        shared[block.dominator] |= if analysis.splits(block.dominator) { below[block.dominator] & kinds } else { 0 };
        below[block.dominator] |= kinds;
    }
    let mut inherited = vec![0; blocks.len()];
    for (id, block) in blocks.iter().enumerate().skip(1).filter(|&(id, _)| !analysis.is_converged(id)) {
        inherited[id] = inherited[block.dominator] | shared[block.dominator];
    }
    inherited
}

/// Marks a block's collective instructions, and puts a barrier around each instruction that splits the warp.
fn settle_collectives<O: MachineOp>(
    function: &mut Function<O>,
    block: BlockId,
    mut converged: bool,
    busy: u16,
    shared_kinds: u32,
) -> u16 {
    let free = Some(busy.trailing_ones() as u8).filter(|&barrier| barrier < 16);
    let (mut at, mut used) = (0, 0);
    while let Some(&inst) = function.blocks[block].insts.get(at) {
        let meets_elsewhere = shared_kinds != 0 && collective_kind(function, inst) & shared_kinds != 0;
        let traits = &mut function.inst_mut(inst).traits;
        if traits.has(Traits::COLLECTIVE) {
            // Waiting for other threads lets their paths run, and overwrite the uniform registers.
            traits.flags |= match (converged, meets_elsewhere) {
                (true, _) => Traits::CONVERGED,
                (false, true) => Traits::FENCE | Traits::MEETS_ELSEWHERE,
                (false, false) => Traits::FENCE,
            };
            converged |= traits.has(Traits::WHOLE_WARP) && !meets_elsewhere;
        }
        converged &= !traits.has(Traits::SCATTERS);
        if traits.has(Traits::SPLITS) {
            converged &= free.is_some();
            if let Some(barrier) = free {
                let wait = insert(function, block, at + 1, Kind::Wait { barrier });
                insert(function, block, at, Kind::Enlist { barrier, wait });
                used |= 1 << barrier;
                at += 2;
            }
        }
        at += 1;
    }
    used
}

fn prepend<O>(function: &mut Function<O>, block: BlockId, kind: Kind) -> InstId {
    insert(function, block, 0, kind)
}

pub(super) fn insert<O>(function: &mut Function<O>, block: BlockId, at: usize, kind: Kind) -> InstId {
    let insts = &function.blocks[block].insts;
    let location = insts.get(at).or(insts.last()).map(|&near| function.inst(near).location).unwrap_or_default();
    let inst = function.add_inst(kind, Traits::flags(Traits::FENCE), location, &[], &[]);
    function.blocks[block].insts.insert(at, inst);
    inst
}
