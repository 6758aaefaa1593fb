//! Moves the constants that selection left in loops to the front of their outermost loop, merging equal ones.
//!
//! A hoisted uniform constant gets a register that nothing else in the function uses. That makes it safe whichever of
//! the warp's paths writes it, and whenever.

use rustc_hash::FxHashMap;

use crate::machine::{Class, Function, InstId, Kind, MachineOp, Ref, Reg, RegisterSet, Traits};

/// How many general registers the constants of one nest of loops may hold.
const MOST_GENERAL_REGISTERS: usize = 8;

pub fn run<O: MachineOp>(function: &mut Function<O>, mut dedicated: RegisterSet) {
    if function.loops.is_empty() {
        return;
    }
    let mut replacements: Vec<Option<Ref>> = vec![None; function.register_count()];
    let mut hoisted: FxHashMap<(usize, O), InstId> = FxHashMap::default();
    let mut dedicated_to: FxHashMap<O, u8> = FxHashMap::default();
    let mut general_left = vec![MOST_GENERAL_REGISTERS; function.loops.len()];

    // The deepest loops choose first.
    let mut blocks: Vec<_> = (0..function.blocks.len())
        .filter(|&block| !function.blocks[block].cold)
        .filter_map(|block| function.loops_around(block).enumerate().last().map(|(depth, nest)| (depth, block, nest)))
        .collect();
    blocks.sort_by_key(|&(depth, ..)| std::cmp::Reverse(depth));

    for &(_, block, nest) in &blocks {
        let preheader = function.blocks[function.loops[nest].header].predecessors[0];
        let mut insts = std::mem::take(&mut function.blocks[block].insts);
        insts.retain(|&inst| {
            let data = *function.inst(inst);
            let (Kind::Op(op), true) = (data.kind, data.traits.has(Traits::SHAREABLE)) else { return true };
            let (op, width) = (function.ops[op as usize], data.results().len());
            let own: smallvec::SmallVec<[Reg; 2]> = function.definitions(inst).collect();
            let mut kept = hoisted.get(&(nest, op)).copied();
            if kept.is_none() {
                if own[0].is(Class::Uniform) {
                    let known = dedicated_to.get(&op).copied();
                    let Some(base) = known.or(dedicated.tuple_starts(width).first()) else { return true };
                    dedicated_to.insert(op, base);
                    for (result, register) in function.refs[data.results()].iter_mut().zip(base..) {
                        (result.reg, result.physical) = (Reg::UNDEFINED, register);
                        dedicated.remove(register);
                    }
                } else if let Some(left) = general_left[nest].checked_sub(width) {
                    general_left[nest] = left;
                } else {
                    return true;
                }
                function.blocks[preheader].insts.push(inst);
                hoisted.insert((nest, op), inst);
                kept = Some(inst);
            }
            for (reg, &result) in own.iter().zip(function.results(kept.unwrap_or(inst))) {
                replacements[reg.index()] = Some(result);
            }
            false
        });
        function.blocks[block].insts = insts;
    }

    for source in &mut function.refs {
        if let Some(Some(replacement)) = replacements.get(source.reg.index()) {
            (source.reg, source.physical) = (replacement.reg, replacement.physical);
        }
    }
}
