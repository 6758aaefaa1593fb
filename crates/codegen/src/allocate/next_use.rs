//! How far away the next use of a value is, counted along the block order and around the loops that it is in.

use crate::machine::{BlockId, Class, Function, Reg};

/// Added for each loop that ends before the next use.
const LOOP_EXIT: u32 = 1 << 16;

pub struct NextUses {
    /// Where each block starts, and where the last one ends.
    pub block_starts: Vec<u32>,
    definitions: Vec<u32>,
    /// The positions of each register's uses, in order: `uses[starts[index]..starts[index + 1]]`.
    starts: Vec<u32>,
    uses: Vec<u32>,
    /// For each register, a position and the first use from there on. Every eviction asks about every held value.
    latest: Vec<(u32, u32)>,
}

impl NextUses {
    pub fn new<O>(function: &Function<O>, class: Class) -> Self {
        let mut definitions = vec![0; function.register_count()];
        let mut block_starts = Vec::with_capacity(function.blocks.len() + 1);
        let mut found: Vec<(Reg, u32)> = Vec::new();
        let mut position = 0;
        for block in &function.blocks {
            block_starts.push(position);
            block.parameters.iter().for_each(|parameter| definitions[parameter.index()] = position);
            for &inst in &block.insts {
                function.definitions(inst).for_each(|result| definitions[result.index()] = position);
                found.extend(function.uses(inst).filter(|reg| reg.is(class)).map(|reg| (reg, position)));
                position += 1;
            }
            found.extend(block.arguments.iter().filter(|reg| reg.is(class)).map(|&reg| (reg, position)));
            position += 1;
        }
        block_starts.push(position);

        let mut starts = vec![0; definitions.len() + 1];
        found.iter().for_each(|(reg, _)| starts[reg.index()] += 1);
        for index in 1..starts.len() {
            starts[index] += starts[index - 1];
        }
        let mut uses = vec![0; found.len()];
        for &(reg, position) in found.iter().rev() {
            starts[reg.index()] -= 1;
            uses[starts[reg.index()] as usize] = position;
        }
        Self { block_starts, latest: vec![(1, 0); definitions.len()], definitions, starts, uses }
    }

    fn uses_of(&self, reg: Reg) -> &[u32] {
        &self.uses[self.starts[reg.index()] as usize..self.starts[reg.index() + 1] as usize]
    }

    /// From its definition to its last use.
    pub fn extent(&self, reg: Reg) -> (u32, u32) {
        let definition = self.definitions[reg.index()];
        (definition, self.uses_of(reg).last().map_or(definition, |&last| last.max(definition)))
    }

    /// Whether the use that [`Self::distance`] found lies after the innermost loop.
    pub fn leaves_loop(distance: u32) -> bool {
        distance >= LOOP_EXIT
    }

    fn first_from(&self, reg: Reg, position: u32) -> u32 {
        let uses = self.uses_of(reg);
        uses.get(uses.partition_point(|&at| at < position)).copied().unwrap_or(u32::MAX)
    }

    #[inline]
    pub fn distance<O>(&mut self, function: &Function<O>, reg: Reg, block: BlockId, position: u32) -> u32 {
        let (asked, mut next) = self.latest[reg.index()];
        if !(asked..=next).contains(&position) {
            next = self.first_from(reg, position);
            self.latest[reg.index()] = (position, next);
        }
        let mut exits = 0u32;
        for id in function.loops_around(block) {
            let around = function.loops[id];
            let (start, end) = (self.block_starts[around.header], self.block_starts[around.last + 1]);
            if next < end {
                break;
            }
            let again = self.first_from(reg, start);
            if self.definitions[reg.index()] < start && again < end {
                return exits.saturating_add(end - position + again - start);
            }
            exits = exits.saturating_add(LOOP_EXIT);
        }
        exits.saturating_add(next - position)
    }
}
