//! Bypasses empty blocks, turns short branches into selects, and joins blocks that always follow each other.

use crate::analysis::Cfg;
use crate::substitution::Substitution;
use crate::{Block, Builder, Definition, Edge, EntityRef, Function, Op, Terminator, Type, Value};

/// What running both arms of a branch may cost, selects included. A divergent branch costs about three instructions
/// itself, and runs both arms anyway.
const SPECULATION: usize = 7;

struct Cleaner<'a> {
    function: &'a mut Function,
    cfg: Cfg,
    /// How many edges lead to each block, kept up to date.
    incoming: Vec<u32>,
    /// A block that was joined to its predecessor, and so on; its instructions are moved at the end.
    followers: Vec<Option<Block>>,
    substitution: Substitution,
    /// Something was made that is not in its simplest form.
    unfinished: bool,
}

pub(crate) fn simplify_control_flow(function: &mut Function, selects: bool) -> bool {
    if function.blocks.len() == 1 {
        return false;
    }
    let cfg = Cfg::new(function);
    let incoming = function.blocks.keys().map(|block| cfg.predecessors(block).len() as u32).collect();
    let (followers, substitution) = (vec![None; function.blocks.len()], Substitution::default());
    let mut cleaner = Cleaner { function, cfg, incoming, followers, substitution, unfinished: false };

    // From the end backwards, so that inner branches become selects before outer ones are looked at.
    for index in (0..cleaner.cfg.reverse_postorder().len()).rev() {
        let block = cleaner.cfg.reverse_postorder()[index];
        cleaner.bypass_successors(block);
        if selects {
            cleaner.convert(block);
        }
        cleaner.join(block);
    }
    cleaner.finish()
}

impl Cleaner<'_> {
    /// The edge that leaves a block which does nothing else.
    fn forwarding(&self, block: Block) -> Option<&Edge> {
        let data = &self.function.blocks[block];
        let Terminator::Jump(edge) = &data.terminator else { return None };
        // Paths that meet before going round a loop again should still meet.
        let forward = self.cfg.position(edge.target) > self.cfg.position(block);
        let is_empty = data.insts.is_empty() && data.parameters.is_empty() && self.followers[block.index()].is_none();
        (is_empty && (forward || self.incoming[block.index()] == 1) && edge.target != block).then_some(edge)
    }

    fn bypass_successors(&mut self, block: Block) {
        for index in 0..self.function.blocks[block].terminator.edges().len() {
            let empty = self.function.blocks[block].terminator.edges()[index].target;
            if self.cfg.position(empty) > self.cfg.position(block)
                && let Some(edge) = self.forwarding(empty).cloned()
            {
                self.incoming[edge.target.index()] += 1;
                self.function.blocks[edge.target].no_unroll |= self.function.blocks[empty].no_unroll;
                self.function.blocks[block].terminator.edges_mut()[index] = edge;
                self.unlink(empty);
            }
        }
    }

    /// Notes that one edge into a block that ends in a jump has gone.
    fn unlink(&mut self, block: Block) {
        self.incoming[block.index()] -= 1;
        if self.incoming[block.index()] == 0 {
            let data = std::mem::take(&mut self.function.blocks[block]);
            data.terminator.edges().iter().for_each(|edge| self.incoming[edge.target.index()] -= 1);
        }
    }

    /// The cost of running a block that only this edge leads to whether or not the edge is taken, and its way out.
    fn arm(&self, edge: &Edge) -> Option<(usize, &Edge)> {
        let data = &self.function.blocks[edge.target];
        let Terminator::Jump(exit) = &data.terminator else { return None };
        let is_plain = self.incoming[edge.target.index()] == 1 && data.parameters.is_empty() && !data.cold;
        if !is_plain || data.insts.len() > 4 * SPECULATION || self.followers[edge.target.index()].is_some() {
            return None;
        }
        let cost = |&inst| match self.function.op(inst) {
            op if !op.is_pure() || matches!(op, Op::Div { .. } | Op::Rem { .. }) => None,
            Op::Low | Op::High | Op::Pack | Op::FNeg(_) | Op::FAbs(_) | Op::Parameter { .. } => Some(0),
            _ => Some(words(self.function, self.function.result(inst))),
        };
        Some((data.insts.iter().map(cost).sum::<Option<usize>>()?, exit))
    }

    fn convert(&mut self, block: Block) {
        let Terminator::Branch { condition, edges, .. } = &self.function.blocks[block].terminator else { return };
        let arms = edges.each_ref().map(|edge| self.arm(edge));
        let ways = |side: usize| {
            arms[side].map(|(cost, exit)| (cost, exit, true)).into_iter().chain([(0, &edges[side], false)])
        };
        let pairs = || ways(0).flat_map(|first| ways(1).map(move |second| [first, second]));
        let Some([first, second]) = pairs().find(|[first, second]| first.1.target == second.1.target) else {
            return;
        };
        let differing = first.1.arguments.iter().zip(&second.1.arguments).filter(|(a, b)| a != b);
        let cost = first.0 + second.0 + differing.map(|(&value, _)| words(self.function, value)).sum::<usize>();
        if cost > SPECULATION {
            return;
        }
        let (condition, mut exit, others) = (*condition, first.1.clone(), second.1.arguments.clone());
        let hoisted = [(edges[0].target, first.2), (edges[1].target, second.2)];
        self.incoming[exit.target.index()] -= 1;
        for (arm, _) in hoisted.into_iter().filter(|&(_, is_arm)| is_arm) {
            let data = std::mem::take(&mut self.function.blocks[arm]);
            self.function.blocks[block].insts.extend(data.insts);
        }
        let mut b = Builder { location: self.function.blocks[block].location, function: self.function, block };
        for (argument, other) in exit.arguments.iter_mut().zip(others).filter(|(a, b)| **a != *b) {
            let is_undefined = |value| b.function.definition(value) == Definition::Undefined;
            self.unfinished |= b.ty(other) == Type::Pred || is_undefined(other) || is_undefined(*argument);
            *argument = b.select(condition, *argument, other);
        }
        b.terminate(Terminator::Jump(exit));
    }

    fn join(&mut self, block: Block) {
        let Terminator::Jump(edge) = &self.function.blocks[block].terminator else { return };
        let (next, arguments) = (edge.target, edge.arguments.clone());
        if self.incoming[next.index()] != 1 || self.cfg.position(next) <= self.cfg.position(block) {
            return;
        }
        let mut data = std::mem::take(&mut self.function.blocks[next]);
        data.parameters.iter().zip(arguments).for_each(|(&old, new)| self.substitution.replace(old, new));
        let own = &mut self.function.blocks[block];
        (own.terminator, own.location) = (std::mem::take(&mut data.terminator), data.location);
        own.no_unroll |= data.no_unroll;
        // Moving a long tail at every step backwards would take quadratic time.
        if data.insts.len() <= 4 * SPECULATION && self.followers[next.index()].is_none() {
            own.insts.extend(data.insts);
        } else {
            self.function.blocks[next].insts = data.insts;
            self.followers[block.index()] = Some(next);
        }
    }

    fn finish(mut self) -> bool {
        for &block in self.cfg.reverse_postorder() {
            let mut follower = self.followers[block.index()].take();
            while let Some(next) = follower {
                let insts = std::mem::take(&mut self.function.blocks[next].insts);
                self.function.blocks[block].insts.extend(insts);
                follower = self.followers[next.index()].take();
            }
        }
        self.substitution.apply(self.function);
        self.unfinished
    }
}

fn words(function: &Function, value: Value) -> usize {
    1 + usize::from(function.ty(value) == Type::B64)
}
