//! Dominators.

use super::Cfg;
use super::graph::{Tree, immediate_dominators};
use crate::Block;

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
