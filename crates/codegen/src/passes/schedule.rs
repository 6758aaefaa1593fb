//! Orders each block to hide latency, within a budget of registers.
//!
//! This is list scheduling by critical path, over a window that slides along the original order, which keeps the work
//! linear. Instructions run ahead only while the budget allows. If that still ends over budget, the block is tried
//! with a smaller one, and in the end keeps its order.

use super::liveness::{Lifetimes, LiveIn, Pressure};
use crate::machine::{BlockId, Class, Function, InstId, Reg, State, Traits};

/// How far ahead of the oldest waiting instruction another may be taken from.
const WINDOW: usize = 160;
/// How many ready instructions are compared for each place.
const CANDIDATES: usize = 20;
/// An instruction that takes a register runs ahead only if it is within this many cycles of the critical path.
const SLACK: u32 = 24;
const NONE: u32 = u32::MAX;

#[derive(Clone, Copy, Default)]
struct Node {
    inst: InstId,
    /// How many of the nodes that it depends on are still to come.
    waiting_for: u32,
    /// The head of its list in `edges`.
    dependents: u32,
    /// Cycles from its issue to the end of the longest chain that starts with it.
    height: u32,
    latency: u32,
    ready_at: u32,
    results: [u8; Class::COUNT],
    pipe: u8,
    interval: u8,
    placed: bool,
}

#[derive(Clone, Copy)]
struct Edge {
    to: u32,
    delay: u32,
    next: u32,
}

struct Scheduler<'f, O> {
    function: &'f Function<O>,
    nodes: Vec<Node>,
    edges: Vec<Edge>,
    /// The node that defines each register, if its instruction is still the one in that node.
    producers: Vec<(u32, InstId)>,
    /// How many reads of each register are still to come in this block. A live-out register has one extra.
    reads_left: Vec<u32>,
    readers: [Vec<u32>; State::COUNT],
    /// The parameter of a loop that each register becomes in the next iteration.
    carried_into: Vec<Reg>,
    /// The reads of such parameters so far in this run.
    parameter_reads: Vec<(Reg, u32)>,
    /// Sorted, which is the original order.
    ready: Vec<u32>,
    pressure: Pressure,
    peak: Pressure,
}

/// How many values fit in that many registers, with some left to align tuples.
pub fn room(registers: u32) -> u32 {
    registers - registers.div_ceil(10)
}

pub fn run<O>(function: &mut Function<O>, live_in: &LiveIn, before: &Lifetimes, budget: Pressure) {
    let mut scheduler = Scheduler {
        function,
        nodes: Vec::new(),
        edges: Vec::new(),
        producers: vec![(NONE, 0); function.register_count()],
        reads_left: vec![0; function.register_count()],
        readers: Default::default(),
        carried_into: carried_values(function),
        parameter_reads: Vec::new(),
        ready: Vec::new(),
        pressure: Pressure::default(),
        peak: Pressure::default(),
    };
    let mut orders = Vec::new();
    for (id, block) in function.blocks.iter().enumerate().filter(|(_, block)| block.insts.len() > 2 && !block.cold) {
        let mut order = Vec::with_capacity(block.insts.len());
        let mut budget = budget;
        budget[Class::General as usize] = budget[Class::General as usize].min(block.ceiling.map_or(u32::MAX, room));
        let mut aim = budget;
        for _ in 0..2 {
            scheduler.schedule_block(id, live_in, aim, &mut order);
            let excess: Pressure = std::array::from_fn(|class| {
                scheduler.peak[class].saturating_sub(budget[class].max(before.pressure[id][class]))
            });
            if excess == Pressure::default() {
                orders.push((id, order));
                break;
            }
            aim = std::array::from_fn(|class| aim[class].saturating_sub(2 * excess[class]));
        }
    }
    for (id, order) in orders {
        function.blocks[id].insts = order;
    }
}

/// Marks the parameters themselves too, as carried into themselves.
fn carried_values<O>(function: &Function<O>) -> Vec<Reg> {
    let mut carried = vec![Reg::UNDEFINED; if function.loops.is_empty() { 0 } else { function.register_count() }];
    for header in function.loops.iter().map(|around| &function.blocks[around.header]) {
        let latch = &function.blocks[header.predecessors[header.predecessors.len() - 1]];
        for (&argument, &parameter) in latch.arguments.iter().zip(&header.parameters).filter(|pair| pair.0.is_defined())
        {
            (carried[argument.index()], carried[parameter.index()]) = (parameter, parameter);
        }
    }
    carried
}

impl<O> Scheduler<'_, O> {
    fn schedule_block(&mut self, id: BlockId, live_in: &LiveIn, budget: Pressure, order: &mut Vec<InstId>) {
        let function = self.function;
        let block = &function.blocks[id];
        let uses = block.insts.iter().flat_map(|&inst| function.uses(inst));
        uses.chain(live_in.out_of(function, id)).for_each(|reg| self.reads_left[reg.index()] += 1);
        self.pressure = Pressure::default();
        live_in.of(id).iter().chain(&block.parameters).for_each(|reg| self.pressure[reg.class() as usize] += 1);
        self.peak = self.pressure;

        order.clear();
        for run in block.insts.split_inclusive(|&inst| function.inst(inst).traits.has(Traits::FENCE)) {
            self.build_graph(run);
            self.place_nodes(budget, order);
        }
        live_in.out_of(function, id).for_each(|reg| self.reads_left[reg.index()] = 0);
    }

    fn depend(&mut self, from: u32, to: u32, delay: u32) {
        let next = std::mem::replace(&mut self.nodes[from as usize].dependents, self.edges.len() as u32);
        self.edges.push(Edge { to, delay, next });
        self.nodes[to as usize].waiting_for += 1;
    }

    /// `run` holds no fence, except perhaps at its end.
    fn build_graph(&mut self, run: &[InstId]) {
        let function = self.function;
        self.nodes.clear();
        self.edges.clear();
        self.parameter_reads.clear();
        self.readers.iter_mut().for_each(Vec::clear);
        let mut writers = [NONE; State::COUNT];
        for (node, &inst) in (0..).zip(run) {
            let traits = function.inst(inst).traits;
            let (pipe, interval, height) = (traits.pipe, traits.interval, traits.latency.into());
            self.nodes.push(Node {
                inst,
                dependents: NONE,
                height,
                latency: height,
                pipe,
                interval,
                ..Node::default()
            });
            for reg in function.uses(inst) {
                let (producer, made_by) = self.producers[reg.index()];
                if producer < node && self.nodes[producer as usize].inst == made_by {
                    self.depend(producer, node, delay(function, made_by, reg, inst));
                }
            }
            for result in function.definitions(inst) {
                self.producers[result.index()] = (node, inst);
                let count = &mut self.nodes[node as usize].results[result.class() as usize];
                *count = count.saturating_add(1);
            }
            if !self.carried_into.is_empty() {
                self.order_carried(node, inst);
            }
            if traits.reads.0 | traits.writes.0 != 0 {
                self.order_accesses(node, traits, &mut writers);
            }
        }
        for node in (0..self.nodes.len()).rev() {
            let mut edge = self.nodes[node].dependents;
            while let Some(&Edge { to, delay, next }) = self.edges.get(edge as usize) {
                self.nodes[node].height = self.nodes[node].height.max(delay + self.nodes[to as usize].height);
                edge = next;
            }
        }
    }

    /// Keeps a loop parameter's next value behind the reads of its present one, so that both can have one register.
    fn order_carried(&mut self, node: u32, inst: InstId) {
        let function = self.function;
        for result in function.definitions(inst) {
            let parameter = self.carried_into[result.index()];
            let mut reads = std::mem::take(&mut self.parameter_reads);
            if parameter.is_defined() {
                reads.extract_if(.., |read| read.0 == parameter).for_each(|(_, reader)| self.depend(reader, node, 1));
            }
            self.parameter_reads = reads;
        }
        for reg in function.uses(inst).filter(|reg| self.carried_into[reg.index()] == *reg) {
            if self.parameter_reads.len() == WINDOW {
                self.parameter_reads.drain(..WINDOW / 2);
            }
            self.parameter_reads.push((reg, node));
        }
    }

    fn order_accesses(&mut self, node: u32, traits: Traits, writers: &mut [u32; State::COUNT]) {
        for (bit, writer) in writers.iter_mut().enumerate() {
            let state = State(1 << bit);
            if *writer != NONE && (traits.reads.overlaps(state) || traits.writes.overlaps(state)) {
                self.depend(*writer, node, 1);
            }
            if traits.writes.overlaps(state) {
                while let Some(reader) = self.readers[bit].pop() {
                    self.depend(reader, node, 1);
                }
                *writer = node;
            } else if traits.reads.overlaps(state) {
                self.readers[bit].push(node);
            }
        }
    }

    fn place_nodes(&mut self, budget: Pressure, order: &mut Vec<InstId>) {
        let count = self.nodes.len();
        // A closing fence is admitted only once everything else is placed.
        let movable = count - usize::from(self.function.inst(self.nodes[count - 1].inst).traits.has(Traits::FENCE));
        let (mut oldest, mut admitted, mut now) = (0, 0, 0);
        let mut pipe_free = [0u32; 16];
        while oldest < count {
            let horizon = if oldest < movable { movable.min(oldest + WINDOW) } else { count };
            let newly_seen = (admitted..horizon).filter(|&node| self.nodes[node].waiting_for == 0);
            self.ready.extend(newly_seen.map(|node| node as u32));
            admitted = horizon;

            let start = |node: &Node| node.ready_at.max(pipe_free[node.pipe as usize % 16]).max(now);
            let rank = |node: &Node| u64::from(start(node)) << 32 | u64::from(!node.height);
            let mut best = (rank(&self.nodes[oldest]), 0);
            let critical = self.ready.iter().take(CANDIDATES).map(|&node| self.nodes[node as usize].height).max();
            for (position, &node) in self.ready.iter().enumerate().take(CANDIDATES).skip(1) {
                let node = &self.nodes[node as usize];
                let is_urgent = Some(node.height + node.latency + SLACK) >= critical;
                if rank(node) < best.0 && self.fits(node, if is_urgent { budget } else { Pressure::default() }) {
                    best = (rank(node), position);
                }
            }

            let chosen = self.ready.remove(best.1) as usize;
            let node = self.nodes[chosen];
            now = start(&node);
            pipe_free[node.pipe as usize % 16] = now + u32::from(node.interval);
            self.nodes[chosen].placed = true;
            self.release_dependents(node.dependents, now, admitted);
            self.account(node.inst);
            order.push(node.inst);
            now += 1;
            while self.nodes.get(oldest).is_some_and(|node| node.placed) {
                oldest += 1;
            }
        }
    }

    fn release_dependents(&mut self, mut edge: u32, now: u32, admitted: usize) {
        while let Some(&Edge { to, delay, next }) = self.edges.get(edge as usize) {
            let dependent = &mut self.nodes[to as usize];
            dependent.ready_at = dependent.ready_at.max(now + delay);
            dependent.waiting_for -= 1;
            if dependent.waiting_for == 0 && (to as usize) < admitted {
                self.ready.insert(self.ready.partition_point(|&other| other < to), to);
            }
            edge = next;
        }
    }

    /// Whether an instruction stays within the budget, or at least frees as much as it takes.
    fn fits(&self, node: &Node, budget: Pressure) -> bool {
        (0..Class::COUNT).all(|class| {
            let takes = u32::from(node.results[class]);
            let frees = |reg: &Reg| reg.class() as usize == class && self.reads_left[reg.index()] == 1;
            takes == 0
                || self.pressure[class] + takes <= budget[class]
                || self.function.uses(node.inst).filter(frees).count() as u32 >= takes
        })
    }

    fn account(&mut self, inst: InstId) {
        for reg in self.function.uses(inst) {
            self.reads_left[reg.index()] -= 1;
            self.pressure[reg.class() as usize] -= u32::from(self.reads_left[reg.index()] == 0);
        }
        for result in self.function.definitions(inst) {
            let class = result.class() as usize;
            self.pressure[class] += u32::from(self.reads_left[result.index()] != 0);
            self.peak[class] = self.peak[class].max(self.pressure[class]);
        }
    }
}

/// A guard is read at issue, several cycles before ordinary sources.
fn delay<O>(function: &Function<O>, producer: InstId, reg: Reg, consumer: InstId) -> u32 {
    let guards = reg.is(Class::Predicate) && function.guard_ref(consumer).is_some_and(|guard| guard.reg == reg);
    u32::from(function.inst(producer).traits.latency) + if guards { 8 } else { 0 }
}
