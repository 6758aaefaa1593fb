//! Puts the blocks in the order that all later passes rely on.
//!
//! Afterwards a block comes after its predecessors, but for back edges; each loop is a run of blocks that starts with
//! its header; and a header has two predecessors, its preheader and its latch.

use ir::analysis::{Cfg, Dominators, Loops};

use super::{Block, BlockId, Function};

#[derive(Clone, Copy, Debug)]
pub struct Loop {
    pub header: BlockId,
    pub last: BlockId,
    pub parent: Option<usize>,
}

impl Loop {
    #[inline]
    pub fn contains(&self, block: BlockId) -> bool {
        (self.header..=self.last).contains(&block)
    }
}

fn index(block: ir::Block) -> BlockId {
    block.as_u32() as BlockId
}

impl<O> Function<O> {
    /// Renumbers the blocks, drops the unreachable ones, and finds predecessors, dominators and loops.
    pub fn arrange(&mut self) {
        let mut cfg = self.cfg();
        if self.funnel_loop_edges(&cfg) {
            cfg = self.cfg();
        }
        let dominators = Dominators::new(&cfg);
        let loops = Loops::new(&cfg, &dominators);
        let mut order = loop_contiguous_order(&cfg, &loops);
        if loops.irreducible {
            self.close_cycles_early(&mut order, &cfg, &loops);
        }
        let mut number = vec![0; self.blocks.len()];
        for (position, &block) in order.iter().enumerate() {
            number[index(block)] = position;
        }

        let mut blocks = Vec::with_capacity(order.len());
        for &old in &order {
            let mut block = std::mem::take(&mut self.blocks[index(old)]);
            block.successors.iter_mut().for_each(|next| *next = number[*next]);
            block.predecessors = cfg.predecessors(old).iter().map(|&from| number[index(from)]).collect();
            block.predecessors.sort_unstable();
            block.dominator = dominators.immediate(old).map_or(0, |above| number[index(above)]);
            block.innermost_loop = loops.innermost(old).map(|id| id.as_u32() as usize);
            blocks.push(block);
        }
        self.loops = (loops.loops.values())
            .map(|data| Loop {
                header: number[index(data.header)],
                last: 0,
                parent: data.parent.map(|id| id.as_u32() as usize),
            })
            .collect();
        for (position, block) in blocks.iter().enumerate() {
            if let Some(id) = block.innermost_loop {
                self.loops[id].last = position;
            }
        }
        for id in 0..self.loops.len() {
            if let Some(parent) = self.loops[id].parent {
                self.loops[parent].last = self.loops[parent].last.max(self.loops[id].last);
            }
        }
        (self.blocks, self.irreducible) = (blocks, loops.irreducible);
    }

    pub fn nests_deeper_than(&self, limit: usize) -> bool {
        self.loops.len() > limit && self.loops.iter().any(|inner| self.loops_around(inner.header).nth(limit).is_some())
    }

    /// The loops around a block, from the innermost outwards.
    pub fn loops_around(&self, block: BlockId) -> impl Iterator<Item = usize> {
        std::iter::successors(self.blocks[block].innermost_loop, |&id| self.loops[id].parent)
    }

    /// The loop whose header this block is.
    pub fn loop_headed_by(&self, block: BlockId) -> Option<usize> {
        self.blocks[block].innermost_loop.filter(|&id| self.loops[id].header == block)
    }

    /// A range for each block, which holds the start of another block's exactly if it dominates that block.
    pub fn dominator_subtrees(&self) -> Vec<std::ops::Range<u32>> {
        let mut sizes = vec![1; self.blocks.len()];
        (1..sizes.len()).rev().for_each(|block| sizes[self.blocks[block].dominator] += sizes[block]);
        let (mut subtrees, mut next_child) = (Vec::with_capacity(sizes.len()), vec![0; sizes.len()]);
        for (id, block) in self.blocks.iter().enumerate() {
            let start = next_child[block.dominator];
            next_child[block.dominator] += sizes[id];
            next_child[id] = start + 1;
            subtrees.push(start..start + sizes[id]);
        }
        subtrees
    }

    /// Moves the ways out of each cycle with several entries behind it, so that what follows it comes after all of it.
    /// That only lets threads meet sooner, so it stops where overlapping cycles would take quadratic time.
    fn close_cycles_early(&self, order: &mut [ir::Block], cfg: &Cfg, loops: &Loops) {
        let (mut positions, mut reaches) = (vec![0; self.blocks.len()], vec![None; self.blocks.len()]);
        order.iter().enumerate().for_each(|(position, &block)| positions[index(block)] = position);
        let mut budget = 100_000 + 16 * order.len();
        for &last in cfg.reverse_postorder() {
            let [first] = self.blocks[index(last)].successors[..] else { continue };
            let span = positions[first]..positions[index(last)] + 1;
            if span.is_empty() || loops.is_header(ir::Block::from_u32(first as u32)) {
                continue;
            }
            let Some(rest) = budget.checked_sub(span.len()) else { return };
            budget = rest;
            let mut work = vec![last];
            while let Some(block) = work.pop() {
                if span.contains(&positions[index(block)]) && reaches[index(block)].replace(last) != Some(last) {
                    work.extend(cfg.predecessors(block));
                }
            }
            order[span.clone()].sort_by_key(|&block| reaches[index(block)] != Some(last));
            span.for_each(|position| positions[index(order[position])] = position);
        }
    }

    fn cfg(&self) -> Cfg {
        Cfg::from_successors(self.blocks.len(), |block| {
            self.blocks[index(block)].successors.iter().map(|&next| ir::Block::from_u32(next as u32))
        })
    }

    /// Gives each cycle's entry one edge from before it and one from behind, so that threads can meet there.
    fn funnel_loop_edges(&mut self, cfg: &Cfg) -> bool {
        let before = self.blocks.len();
        for &block in cfg.reverse_postorder() {
            let predecessors = cfg.predecessors(block);
            let forward = predecessors.partition_point(|&from| cfg.position(from) < cfg.position(block));
            if forward < predecessors.len() {
                self.funnel(&predecessors[..forward], index(block));
                self.funnel(&predecessors[forward..], index(block));
            }
        }
        self.blocks.len() > before
    }

    fn funnel(&mut self, sources: &[ir::Block], target: BlockId) {
        if sources.len() < 2 {
            return;
        }
        let mut parameters = self.blocks[target].parameters.clone();
        parameters.iter_mut().for_each(|parameter| *parameter = self.new_register(parameter.class()));
        let (arguments, cold) = (parameters.clone(), self.blocks[target].cold);
        let funnel = self.add_block(Block { parameters, arguments, cold, ..Block::default() });
        self.blocks[funnel].successors.push(target);
        for &source in sources {
            self.blocks[index(source)].successors[0] = funnel;
        }
    }
}

/// Reverse postorder, with each loop gathered at its header.
fn loop_contiguous_order(cfg: &Cfg, loops: &Loops) -> Vec<ir::Block> {
    let list_of = |id: Option<ir::analysis::Loop>| id.map_or(0, |id| id.as_u32() as usize + 1);
    let mut members = vec![Vec::new(); loops.loops.len() + 1];
    for &block in cfg.reverse_postorder() {
        let own = loops.innermost(block);
        let around = if loops.is_header(block) { own.and_then(|id| loops.loops[id].parent) } else { own };
        members[list_of(around)].push(block);
    }
    let mut order = Vec::with_capacity(cfg.reverse_postorder().len());
    let mut open = vec![members[0].iter()];
    while let Some(list) = open.last_mut() {
        let Some(&block) = list.next() else {
            open.pop();
            continue;
        };
        order.push(block);
        if loops.is_header(block) {
            open.push(members[list_of(loops.innermost(block))].iter());
        }
    }
    order
}
