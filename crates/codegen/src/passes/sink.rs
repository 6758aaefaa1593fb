//! Lowers register pressure by moving an instruction down its block, to just before its first reader, wherever its
//! results take more registers than the sources that this keeps alive. The scheduler moves it back up if there is room.

use super::liveness::LiveIn;
use crate::machine::{Class, Function, InstId, Reg, State};

const NONE: u32 = u32::MAX;

/// With `loads`, those move too, though not past a write. That gives up latency, and so is for when spills are near.
pub fn run<O>(function: &mut Function<O>, live_in: &LiveIn, loads: bool) {
    // Positions count through the whole function. A result has no first read yet unless its own block has one.
    let mut reads = vec![(NONE, 0); function.register_count()];
    let mut waiting = vec![NONE; function.register_count()];
    let (mut start, mut stack) = (1, Vec::new());
    for id in 0..function.blocks.len() {
        let insts = std::mem::take(&mut function.blocks[id].insts);
        let end = start + insts.len() as u32;
        for (position, &inst) in (start..).zip(&insts) {
            function.uses(inst).for_each(|reg| reads[reg.index()] = (reads[reg.index()].0.min(position), position));
        }
        live_in.out_of(function, id).for_each(|reg| reads[reg.index()].1 = end);

        let mut order = Vec::with_capacity(insts.len());
        let mut waiting_loads = Vec::new();
        for &inst in &insts {
            let traits = function.inst(inst).traits;
            if (loads || traits.reads == State::NONE) && is_better_later(function, inst, &reads) {
                function.definitions(inst).for_each(|result| waiting[result.index()] = inst);
                waiting_loads.extend((traits.reads != State::NONE).then_some(inst));
                continue;
            }
            stack.push(inst);
            if traits.has_effect() {
                for load in waiting_loads.drain(..).rev() {
                    let results =
                        function.definitions(load).map(|result| std::mem::replace(&mut waiting[result.index()], NONE));
                    stack.extend(results.last().filter(|&maker| maker != NONE));
                }
            }
            while let Some(&top) = stack.last() {
                match function.uses(top).map(|reg| waiting[reg.index()]).find(|&maker| maker != NONE) {
                    Some(maker) => {
                        function.definitions(maker).for_each(|result| waiting[result.index()] = NONE);
                        stack.push(maker);
                    }
                    None => order.extend(stack.pop()),
                }
            }
        }
        function.blocks[id].insts = order;
        start = end + 1;
    }
}

/// `reads` has the positions of each register's first and last readers.
fn is_better_later<O>(function: &Function<O>, inst: InstId, reads: &[(u32, u32)]) -> bool {
    let traits = function.inst(inst).traits;
    let first_read = function.definitions(inst).map(|result| reads[result.index()].0).min().unwrap_or(NONE);
    if traits.has_effect() || traits.reads == State::CARRY || first_read == NONE {
        return false;
    }
    let is_general = |reg: &Reg| reg.is(Class::General);
    let prolonged = || function.uses(inst).filter(|reg| reads[reg.index()].1 < first_read);
    // A uniform register must not be kept across a fence, and predicates are too few to keep at all.
    let is_movable = function.definitions(inst).all(|result| is_general(&result))
        && function.uses(inst).all(|reg| !reg.is(Class::Uniform))
        && prolonged().all(|reg| !reg.is(Class::Predicate));
    is_movable && prolonged().filter(is_general).count() < function.definitions(inst).count()
}
