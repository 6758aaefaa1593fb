//! Builds SSA from registers that may be assigned many times.
//!
//! A read that its own block does not answer gets a placeholder. When the control flow is complete, each placeholder is
//! traced to the nearest dominator that assigns or merges its register. A block parameter is added only where one is met on a register's iterated dominance
//! frontier, so none is dead or redundant from the start.

use crate::analysis::{Cfg, Dominators, Lists};
use crate::substitution::Substitution;
use crate::{Block, Definition, EntityRef, Function, Type, Value};

const NONE: u32 = u32::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Register(u32);

impl Register {
    /// The one that many further on in the same declaration.
    #[inline]
    pub fn nth(self, index: u32) -> Self {
        Self(self.0 + index)
    }
}

#[derive(Clone, Copy)]
struct State {
    ty: Type,
    /// The last block to use the register, and its value there.
    block: u32,
    value: Value,
    /// The last entry for it in `writes`.
    write: u32,
}

/// A register's value at the end of a block that assigns it.
#[derive(Clone, Copy)]
struct Write {
    block: Block,
    value: Value,
    previous: u32,
}

/// All reads and writes of one block must come together, in order.
#[derive(Default)]
pub struct SsaBuilder {
    states: Vec<State>,
    writes: Vec<Write>,
    placeholders: Vec<(u32, (Block, Value))>,
}

impl SsaBuilder {
    /// Declares `count` registers in a row, and gives the first. One that is read before it is written is undefined.
    pub fn declare(&mut self, ty: Type, count: u32) -> Register {
        let first = self.states.len();
        self.states.resize(first + count as usize, State { ty, block: NONE, value: Value::new(0), write: NONE });
        Register(first as u32)
    }

    #[inline]
    pub fn read(&mut self, function: &mut Function, block: Block, register: Register) -> Value {
        let state = &mut self.states[register.0 as usize];
        if state.block != block.as_u32() {
            (state.block, state.value) = (block.as_u32(), function.add_value(state.ty, Definition::Parameter(block)));
            self.placeholders.push((register.0, (block, state.value)));
        }
        state.value
    }

    #[inline]
    pub fn write(&mut self, block: Block, register: Register, value: Value) {
        let state = &mut self.states[register.0 as usize];
        (state.block, state.value) = (block.as_u32(), value);
        match self.writes.get_mut(state.write as usize) {
            Some(write) if write.block == block => write.value = value,
            _ => {
                let previous = std::mem::replace(&mut state.write, self.writes.len() as u32);
                self.writes.push(Write { block, value, previous });
            }
        }
    }

    /// Whether the block that is being filled has assigned a register.
    pub fn has_written(&self, block: Block) -> bool {
        self.writes.last().is_some_and(|write| write.block == block)
    }

    /// Adds block parameters, and replaces the placeholders. Unreachable blocks are emptied.
    pub fn finish(self, function: &mut Function) {
        let cfg = Cfg::new(function);
        let dominators = Dominators::new(&cfg);
        for (_, data) in function.blocks.iter_mut().filter(|&(block, _)| !cfg.is_reachable(block)) {
            *data = Default::default();
        }
        let mut substitution = Substitution::default();
        let mut open = Vec::new();
        for &(register, (block, placeholder)) in self.placeholders.iter().filter(|read| cfg.is_reachable(read.1.0)) {
            match self.writes.get(self.states[register as usize].write as usize) {
                Some(only)
                    if only.previous == NONE && only.block != block && dominators.dominates(only.block, block) =>
                {
                    substitution.replace(placeholder, only.value);
                }
                _ => open.push((register, (block, placeholder))),
            }
        }
        if !open.is_empty() {
            open.sort_unstable();
            let mut tracer = Tracer::new(function, &cfg, &dominators);
            for reads in open.chunk_by(|a, b| a.0 == b.0) {
                let state = self.states[reads[0].0 as usize];
                let writes = std::iter::successors(self.writes.get(state.write as usize), |write| {
                    self.writes.get(write.previous as usize)
                });
                tracer.start(reads[0].0, state.ty, writes);
                for &(_, (block, placeholder)) in reads {
                    substitution.replace(placeholder, tracer.on_entry(function, block));
                }
                tracer.add_arguments(function);
            }
        }
        substitution.apply(function);
    }
}

/// What is known of one register in one block. Each fact holds only while its stamp is that register's number.
#[derive(Clone, Copy)]
struct Facts {
    merges: u32,
    parameter: (u32, Value),
    on_exit: (u32, Value),
}

struct Tracer<'a> {
    dominators: &'a Dominators,
    frontiers: Lists<Block>,
    /// The edges into each block, as their source and index.
    incoming: Lists<(Block, u32)>,
    facts: Vec<Facts>,
    register: u32,
    ty: Type,
    /// Blocks with a new parameter that their incoming edges do not pass yet.
    unfilled: Vec<Block>,
    /// The blocks that assign or merge the register.
    sources: Vec<Block>,
    /// From each of these places in the dominator tree's preorder on, the nearest of those blocks above.
    nearest: Vec<(u32, Option<Block>)>,
    enclosing: Vec<Block>,
}

impl<'a> Tracer<'a> {
    fn new(function: &Function, cfg: &Cfg, dominators: &'a Dominators) -> Self {
        let count = function.blocks.len();
        let unknown = (NONE, Value::new(0));
        Self {
            dominators,
            frontiers: dominators.frontiers(cfg),
            incoming: cfg.incoming_edges(function),
            facts: vec![Facts { merges: NONE, parameter: unknown, on_exit: unknown }; count],
            register: NONE,
            ty: Type::Pred,
            unfilled: Vec::new(),
            sources: Vec::new(),
            nearest: Vec::new(),
            enclosing: Vec::new(),
        }
    }

    fn start<'w>(&mut self, register: u32, ty: Type, writes: impl Iterator<Item = &'w Write>) {
        (self.register, self.ty) = (register, ty);
        self.sources.clear();
        for write in writes {
            self.facts[write.block.index()].on_exit = (register, write.value);
            self.sources.extend(self.dominators.dominates(Function::ENTRY, write.block).then_some(write.block));
        }
        let mut next = 0;
        while let Some(block) = self.sources.get(next) {
            for &merge in self.frontiers.get(block.as_u32()) {
                let facts = &mut self.facts[merge.index()];
                if std::mem::replace(&mut facts.merges, register) != register && facts.on_exit.0 != register {
                    self.sources.push(merge);
                }
            }
            next += 1;
        }
        self.sources.sort_unstable_by_key(|&block| self.dominators.span(block).start);
        self.nearest.clear();
        self.nearest.push((0, None));
        for source in self.sources.iter().copied().map(Some).chain([None]) {
            let start = source.map_or(u32::MAX, |block| self.dominators.span(block).start);
            while let Some(left) = self.enclosing.pop_if(|&mut block| self.dominators.span(block).end <= start) {
                self.nearest.push((self.dominators.span(left).end, self.enclosing.last().copied()));
            }
            self.nearest.push((start, source));
            self.enclosing.extend(source);
        }
    }

    fn on_entry(&mut self, function: &mut Function, block: Block) -> Value {
        let facts = &mut self.facts[block.index()];
        if facts.merges != self.register {
            return self.on_exit(function, self.dominators.immediate(block));
        }
        if facts.parameter.0 != self.register {
            facts.parameter = (self.register, function.add_parameter(block, self.ty));
            self.unfilled.push(block);
        }
        facts.parameter.1
    }

    fn on_exit(&mut self, function: &mut Function, block: Option<Block>) -> Value {
        let place = block.map(|block| self.dominators.span(block).start);
        let source = place.and_then(|place| self.nearest[self.nearest.partition_point(|from| from.0 <= place) - 1].1);
        let Some(source) = source else { return function.add_undefined(self.ty) };
        match self.facts[source.index()].on_exit {
            (register, value) if register == self.register => value,
            _ => self.on_entry(function, source),
        }
    }

    fn add_arguments(&mut self, function: &mut Function) {
        while let Some(block) = self.unfilled.pop() {
            for index in 0..self.incoming.get(block.as_u32()).len() {
                let (from, edge) = self.incoming.get(block.as_u32())[index];
                let value = self.on_exit(function, Some(from));
                function.blocks[from].terminator.edges_mut()[edge as usize].arguments.push(value);
            }
        }
    }
}
