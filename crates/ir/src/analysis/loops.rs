//! The nest of natural loops. A cycle with several entries is no loop of its own.

use cranelift_entity::{PrimaryMap, entity_impl};

use super::graph::{NONE, Tree};
use super::{Cfg, Dominators};
use crate::Block;

/// Inner loops have lower ids than the loops around them.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Loop(u32);
entity_impl!(Loop, "loop");

#[derive(Clone, Copy, Debug)]
pub struct LoopData {
    pub header: Block,
    pub parent: Option<Loop>,
    /// 1 for an outermost loop.
    pub depth: u32,
}

#[derive(Clone, Debug)]
pub struct Loops {
    pub loops: PrimaryMap<Loop, LoopData>,
    /// Some cycle has more than one entry.
    pub irreducible: bool,
    innermost: Vec<Option<Loop>>,
    nest: Tree,
}

impl Loops {
    pub fn new(cfg: &Cfg, dominators: &Dominators) -> Self {
        let mut loops = PrimaryMap::<Loop, LoopData>::new();
        let mut innermost = vec![None; cfg.block_count()];
        // Leads from a loop to the outermost one found around it so far.
        let mut outermost = PrimaryMap::<Loop, Loop>::new();
        let (mut irreducible, mut work) = (false, Vec::new());
        for &header in cfg.reverse_postorder().iter().rev() {
            for &from in cfg.predecessors(header).iter().filter(|&&from| cfg.position(from) >= cfg.position(header)) {
                if dominators.dominates(header, from) { work.push(from) } else { irreducible = true }
            }
            if work.is_empty() {
                continue;
            }
            let current = loops.push(LoopData { header, parent: None, depth: 1 });
            outermost.push(current);
            innermost[header.as_u32() as usize] = Some(current);
            while let Some(block) = work.pop() {
                let Some(mut inner) = innermost[block.as_u32() as usize] else {
                    innermost[block.as_u32() as usize] = Some(current);
                    work.extend(cfg.predecessors(block));
                    continue;
                };
                while outermost[inner] != inner {
                    outermost[inner] = outermost[outermost[inner]];
                    inner = outermost[inner];
                }
                if inner != current {
                    (loops[inner].parent, outermost[inner]) = (Some(current), current);
                    work.extend(cfg.predecessors(loops[inner].header));
                }
            }
        }
        for id in loops.keys().rev() {
            loops[id].depth = loops[id].parent.map_or(1, |parent| loops[parent].depth + 1);
        }
        let parents = loops.values().map(|data| data.parent.map_or(NONE, Loop::as_u32)).collect();
        let nest = Tree::new(parents, (0..loops.len() as u32).rev());
        Self { loops, irreducible, innermost, nest }
    }

    #[inline]
    pub fn innermost(&self, block: Block) -> Option<Loop> {
        self.innermost[block.as_u32() as usize]
    }

    /// How many loops hold the block.
    #[inline]
    pub fn depth(&self, block: Block) -> u32 {
        self.innermost(block).map_or(0, |id| self.loops[id].depth)
    }

    #[inline]
    pub fn is_header(&self, block: Block) -> bool {
        self.innermost(block).is_some_and(|id| self.loops[id].header == block)
    }

    /// In constant time.
    #[inline]
    pub fn contains(&self, id: Loop, block: Block) -> bool {
        self.innermost(block).is_some_and(|inner| self.nest.contains(id.0, inner.0))
    }
}
