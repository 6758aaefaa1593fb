//! Puts several rounds of a loop that only reads into one, so that their loads are in flight together.
//!
//! Such a round can be run twice to no effect. So where the loop should have ended, the copies that follow repeat its
//! last round, and neither a count of rounds nor a second loop for the rest is needed.

use rustc_hash::FxHashMap;

use crate::substitution::Substitution;
use crate::{Block, Builder, Effect, Function, Op, Space, Terminator, Value, Values};

const ROUNDS: usize = 4;
/// In a longer loop, arithmetic hides the loads.
const MAX_INSTS: usize = 32;

/// The condition, which of the edges goes round again, and what that passes.
fn back_edge(function: &Function, block: Block) -> Option<(Value, usize, Values)> {
    let data = &function.blocks[block];
    let Terminator::Branch { condition, edges, .. } = &data.terminator else { return None };
    let again = edges.iter().position(|edge| edge.target == block)?;
    let ops = || data.insts.iter().map(|&inst| function.op(inst));
    let loads =
        ops().any(|op| matches!(op, Op::Load(access) if matches!(access.space, Space::Global | Space::Generic)));
    let only_reads = ops().all(|op| op.effect() != Effect::Writes && !op.is_convergent());
    let is_wanted = loads && only_reads && data.insts.len() <= MAX_INSTS && !data.no_unroll;
    (is_wanted && edges[1 - again].target != block).then(|| (*condition, again, edges[again].arguments.clone()))
}

pub(crate) fn overlap_loads(function: &mut Function) -> bool {
    let mut substitution = Substitution::default();
    for block in function.blocks.keys() {
        let Some((condition, again, passed)) = back_edge(function, block) else { continue };
        let data = &mut function.blocks[block];
        let (insts, parameters) = (std::mem::take(&mut data.insts), std::mem::take(&mut data.parameters));
        let mut inputs: Values =
            parameters.iter().map(|&old| function.add_parameter(block, function.ty(old))).collect();
        let mut b = Builder::new(function, block);
        for _ in 1..ROUNDS {
            let mut copies: FxHashMap<Value, Value> = parameters.iter().copied().zip(inputs.iter().copied()).collect();
            for &inst in &insts {
                let operands: Values =
                    b.function.operands(inst).iter().map(|old| *copies.get(old).unwrap_or(old)).collect();
                let types: Vec<_> = b.function.results(inst).iter().map(|&old| b.ty(old)).collect();
                b.location = b.function.location(inst);
                let copy = b.inst(b.function.op(inst), &operands, &types);
                copies.extend(b.function.results(inst).iter().copied().zip(b.function.results(copy).iter().copied()));
            }
            let copy_of = |old: &Value| *copies.get(old).unwrap_or(old);
            for (input, next) in inputs.iter_mut().zip(passed.iter().map(copy_of)) {
                let choices = [next, *input];
                *input = b.select(copy_of(&condition), choices[again], choices[1 - again]);
            }
        }
        // The original is the last round, so what follows the loop still uses its values.
        parameters.into_iter().zip(inputs).for_each(|(old, new)| substitution.replace(old, new));
        function.blocks[block].insts.extend(insts);
    }
    substitution.apply(function)
}
