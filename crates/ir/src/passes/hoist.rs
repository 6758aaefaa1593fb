//! Moves invariant instructions out of loops.
//!
//! Whatever wrote the PTX has already hoisted what it thought worth a register. So this moves only what expansion
//! added, such as the reciprocal of a divisor.

use crate::analysis::{Cfg, Dominators, Loops};
use crate::{Block, EntityRef, Function, Op};

/// `first_new` is the lowest id that an added instruction can have.
pub(crate) fn hoist(function: &mut Function, first_new: usize) {
    let cfg = Cfg::new(function);
    let dominators = Dominators::new(&cfg);
    let loops = Loops::new(&cfg, &dominators);
    if loops.loops.is_empty() {
        return;
    }
    // Constants count as defined at the entry.
    let mut homes = vec![Function::ENTRY; function.value_count()];
    for &block in cfg.reverse_postorder() {
        function.blocks[block].parameters.iter().for_each(|value| homes[value.index()] = block);
        let mut insts = std::mem::take(&mut function.blocks[block].insts);
        insts.retain(|&inst| {
            let op = function.op(inst);
            let is_free = matches!(op, Op::Parameter { .. } | Op::Low | Op::High | Op::Pack);
            let moves = op.is_pure() && (is_free || inst.index() >= first_new) && !function.blocks[block].cold;
            let out_of_loop = |from: &Block| {
                let inner = loops.innermost(*from).filter(|_| moves)?;
                let varies = function.operands(inst).iter().any(|value| loops.contains(inner, homes[value.index()]));
                let above = dominators.immediate(loops.loops[inner].header).filter(|_| !varies)?;
                // The block above may end an earlier loop, where the instruction would run again and again.
                (loops.innermost(above) == loops.loops[inner].parent).then_some(above)
            };
            let home = std::iter::successors(Some(block), out_of_loop).take(4).last().unwrap_or(block);
            function.results(inst).iter().for_each(|value| homes[value.index()] = home);
            if home != block {
                function.blocks[home].insts.push(inst);
            }
            home == block
        });
        function.blocks[block].insts = insts;
    }
}
