//! Reverse postorder and predecessors.

use super::graph::{Lists, NONE};
use crate::{Block, Function};

/// The control-flow graph of the blocks that the entry reaches.
#[derive(Clone, Debug)]
pub struct Cfg {
    order: Vec<Block>,
    positions: Vec<u32>,
    predecessors: Lists<Block>,
}

impl Cfg {
    pub fn new(function: &Function) -> Self {
        Self::from_successors(function.blocks.len(), |block| function.successors(block))
    }

    /// For any graph whose blocks are numbered from 0, the entry.
    pub fn from_successors<I: Iterator<Item = Block>>(blocks: usize, successors: impl Fn(Block) -> I) -> Self {
        let mut positions = vec![NONE; blocks];
        let mut order = Vec::with_capacity(positions.len());
        let mut stack = vec![(Function::ENTRY, false)];
        while let Some((block, finished)) = stack.pop() {
            if finished {
                order.push(block);
            } else if std::mem::replace(&mut positions[block.as_u32() as usize], 0) == NONE {
                stack.push((block, true));
                let first = stack.len();
                stack.extend(successors(block).map(|next| (next, false)));
                // The successor with the highest number is explored first, and so comes last.
                stack[first..].sort_unstable();
            }
        }
        order.reverse();
        let mut edges = Vec::with_capacity(order.len() * 2);
        for (position, &block) in order.iter().enumerate() {
            positions[block.as_u32() as usize] = position as u32;
            edges.extend(successors(block).map(|next| (next.as_u32(), block)));
        }
        Self { order, predecessors: Lists::new(positions.len(), &edges), positions }
    }

    /// The entry first. Where there is a choice, lower block numbers come first. A loop's blocks need not be adjacent.
    #[inline]
    pub fn reverse_postorder(&self) -> &[Block] {
        &self.order
    }

    /// A reachable block's index in reverse postorder.
    #[inline]
    pub fn position(&self, block: Block) -> u32 {
        self.positions[block.as_u32() as usize]
    }

    #[inline]
    pub fn is_reachable(&self, block: Block) -> bool {
        self.position(block) != NONE
    }

    /// One entry for each incoming edge, in reverse postorder.
    #[inline]
    pub fn predecessors(&self, block: Block) -> &[Block] {
        self.predecessors.get(block.as_u32())
    }

    /// The edges into each block, as their source and their index in its terminator.
    pub(crate) fn incoming_edges(&self, function: &Function) -> Lists<(Block, u32)> {
        let mut edges = Vec::with_capacity(self.order.len() * 2);
        for &from in &self.order {
            edges.extend(function.successors(from).zip(0..).map(|(to, index)| (to.as_u32(), (from, index))));
        }
        Lists::new(self.block_count(), &edges)
    }

    /// A bound on block ids.
    pub(crate) fn block_count(&self) -> usize {
        self.positions.len()
    }

    pub(super) fn edges(&self) -> impl Iterator<Item = (u32, u32)> {
        self.order.iter().flat_map(|&to| self.predecessors(to).iter().map(move |from| (from.as_u32(), to.as_u32())))
    }
}
