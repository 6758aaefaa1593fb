//! Turns allocated blocks into one sequence with as few jumps as it can: empty blocks vanish, cold ones go last, and
//! a branch's arm that only exits or only copies runs in place, under the branch's guard.

use crate::machine::{BlockId, Class, Function, InstId, Kind, Place, Traits};

/// The most instructions that run in place to save a jump.
const MOST_IN_PLACE: usize = 6;

/// A physical predicate register or its inverse.
#[derive(Clone, Copy, Debug)]
pub struct Condition {
    pub register: u8,
    pub inverted: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Item {
    Label(BlockId),
    /// With a condition, the instruction has no guard of its own.
    Inst(InstId, Option<Condition>),
    Jump(BlockId, Option<Condition>),
}

pub fn run<O>(function: &Function<O>) -> Vec<Item> {
    let blocks = &function.blocks;
    // Where a jump to each block really goes. An empty block that jumps backwards to an empty one stays.
    let mut destination: Vec<BlockId> = (0..blocks.len()).collect();
    let mut in_place = vec![false; blocks.len()];
    for (id, block) in blocks.iter().enumerate().skip(1).rev() {
        if let ([], &[next]) = (&block.insts[..], &block.successors[..])
            && (next > id || !blocks[next].insts.is_empty())
        {
            destination[id] = destination[next];
        }
    }
    for (id, block) in blocks.iter().enumerate() {
        if let [a, b] = block.successors[..] {
            // The arm that comes next anyway costs no jump, unless it leaves at once.
            let leaves = |arm: BlockId| blocks[arm].successors.first().is_none_or(|&next| next <= id);
            let arm = [a.max(b), a.min(b)].into_iter().find(|&arm| {
                destination[arm] == arm && (arm != id + 1 || leaves(arm)) && can_run_in_place(function, arm)
            });
            arm.into_iter().for_each(|arm| in_place[arm] = true);
        }
    }

    let mut order: Vec<BlockId> = (0..blocks.len()).filter(|&id| destination[id] == id && !in_place[id]).collect();
    order[1..].sort_by_key(|&id| blocks[id].cold);
    let mut items = Vec::with_capacity(function.insts.len() + 2 * order.len());
    for (position, &id) in order.iter().enumerate() {
        let (block, following) = (&blocks[id], order.get(position + 1).copied());
        items.push(Item::Label(id));
        let body = &block.insts[..block.insts.len() - usize::from(block.successors.len() == 2)];
        items.extend(body.iter().map(|&inst| Item::Inst(inst, None)));
        let mut next = block.successors.first().copied();
        if let ([a, b], Some(&branch)) = (&block.successors[..], block.insts.last()) {
            let register = function.guard_ref(branch).expect("a branch has a guard").physical;
            let swap = in_place[*b] || !in_place[*a] && Some(destination[*a]) == following;
            let (taken, other) = if swap { (*b, *a) } else { (*a, *b) };
            let condition = Some(Condition { register, inverted: function.inst(branch).guard_inverted != swap });
            if in_place[taken] && function.only_exits(taken) && Some(destination[other]) != following {
                let inverse = condition.map(|test| Condition { inverted: !test.inverted, ..test });
                items.extend([Item::Jump(destination[other], inverse), Item::Inst(blocks[taken].insts[0], None)]);
                continue;
            }
            let mut target = Some(taken);
            if in_place[taken] {
                items.extend(blocks[taken].insts.iter().map(|&inst| Item::Inst(inst, condition)));
                target = blocks[taken].successors.first().copied();
            }
            items.extend(target.map(|target| Item::Jump(destination[target], condition)));
            next = Some(other);
        }
        let next = next.map(|next| destination[next]).filter(|&next| Some(next) != following);
        items.extend(next.map(|next| Item::Jump(next, None)));
    }
    items
}

fn can_run_in_place<O>(function: &Function<O>, arm: BlockId) -> bool {
    let block = &function.blocks[arm];
    let is_simple = |&inst: &InstId| match function.inst(inst).kind {
        Kind::Move { class: Class::General, to: Place::Register(_), from: Place::Register(_) } => true,
        Kind::Leave { .. } => true,
        Kind::Op(_) if function.inst(inst).traits.has(Traits::CONSTANT) => {
            function.definitions(inst).next().is_some_and(|result| result.is(Class::General))
        }
        _ => false,
    };
    let copies = block.successors.len() == 1 && block.insts.len() <= MOST_IN_PLACE && block.insts.iter().all(is_simple);
    copies || function.only_exits(arm)
}
