//! Dominators and post-dominators.

use super::Cfg;
use super::graph::{Lists, Tree, immediate_dominators};
use crate::{Block, Function};

#[derive(Clone, Debug)]
pub struct Dominators(Tree);

impl Dominators {
    pub fn new(cfg: &Cfg) -> Self {
        let parents = immediate_dominators(cfg.block_count(), 0, &cfg.edges().collect::<Vec<_>>());
        Self(Tree::new(parents, cfg.reverse_postorder().iter().map(|block| block.as_u32())))
    }

    /// `None` for the entry and for unreachable blocks.
    #[inline]
    pub fn immediate(&self, block: Block) -> Option<Block> {
        self.0.parent(block.as_u32()).map(Block::from_u32)
    }

    /// In constant time. A reachable block dominates itself.
    #[inline]
    pub fn dominates(&self, a: Block, b: Block) -> bool {
        self.0.contains(a.as_u32(), b.as_u32())
    }
}

#[derive(Clone, Debug)]
pub struct PostDominators(Tree);

impl PostDominators {
    /// Towards the blocks that have no successor.
    pub fn new(function: &Function, cfg: &Cfg) -> Self {
        Self::towards(cfg, |block| function.successors(block).len() == 0)
    }

    /// Towards the chosen blocks. Paths that reach none of them are ignored.
    pub fn towards(cfg: &Cfg, is_end: impl Fn(Block) -> bool) -> Self {
        let end = cfg.block_count() as u32;
        let ends = cfg.reverse_postorder().iter().filter(|&&block| is_end(block)).map(|block| (end, block.as_u32()));
        let edges: Vec<_> = cfg.edges().map(|(from, to)| (to, from)).chain(ends).collect();
        let parents = immediate_dominators(end as usize + 1, end, &edges);
        let links = (0..end).map(|node| (parents[node as usize], node)).filter(|&(parent, _)| parent <= end);
        let children = Lists::new(parents.len(), &links.collect::<Vec<_>>());
        let mut order = vec![end];
        let mut next = 0;
        while let Some(&node) = order.get(next) {
            order.extend(children.get(node));
            next += 1;
        }
        Self(Tree::new(parents, order.into_iter()))
    }

    /// `None` if its paths meet only by ending, or never end.
    #[inline]
    pub fn immediate(&self, block: Block) -> Option<Block> {
        self.0.parent(block.as_u32()).filter(|&parent| parent as usize + 1 != self.0.parents.len()).map(Block::from_u32)
    }

    /// Whether every path from `b` to an end passes `a`, in constant time. False if there is no such path.
    #[inline]
    pub fn post_dominates(&self, a: Block, b: Block) -> bool {
        self.0.contains(a.as_u32(), b.as_u32())
    }
}
