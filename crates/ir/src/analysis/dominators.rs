//! Dominators.

use super::Cfg;
use super::graph::{Lists, Tree, immediate_dominators};
use crate::{Block, EntityRef};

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

    /// The places, in a preorder walk of the tree, of a reachable block and of all that it dominates.
    #[inline]
    pub(crate) fn span(&self, block: Block) -> std::ops::Range<u32> {
        self.0.span(block.as_u32())
    }

    /// Lists whose closure is each block's iterated dominance frontier. They leave out some blocks that the closure adds
    /// anyway, which keeps them small for deep nests of loops and for ladders of forward branches.
    pub(crate) fn frontiers(&self, cfg: &Cfg) -> Lists<Block> {
        let (mut frontiers, mut latest) = (Vec::new(), vec![None; cfg.block_count()]);
        let joins = cfg.reverse_postorder().iter().copied().filter(|&block| cfg.predecessors(block).len() > 1);
        for (join, backward) in joins.clone().rev().map(|join| (join, true)).chain(joins.map(|join| (join, false))) {
            let is_below_top =
                |&block: &Block| self.immediate(join).is_some_and(|top| top != block && self.dominates(top, block));
            for &from in cfg.predecessors(join).iter().rev().filter(|&&from| self.dominates(join, from) == backward) {
                let mut runner = Some(from);
                while let Some(block) = runner.filter(is_below_top) {
                    runner = match latest[block.index()] {
                        Some(other) if other == join => None,
                        // The blocks from here up to that one's dominator have it in their frontier, and it has this join.
                        Some(other) if other != block && self.dominates(other, block) && is_below_top(&other) => {
                            Some(other)
                        }
                        Some(other) if latest[other.index()] == Some(join) => self.immediate(other),
                        _ => {
                            latest[block.index()] = Some(join);
                            frontiers.push((block.as_u32(), join));
                            self.immediate(block)
                        }
                    };
                }
            }
        }
        Lists::new(latest.len(), &frontiers)
    }

    /// In constant time. A reachable block dominates itself.
    #[inline]
    pub fn dominates(&self, a: Block, b: Block) -> bool {
        self.0.contains(a.as_u32(), b.as_u32())
    }
}
