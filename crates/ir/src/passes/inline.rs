//! Inlines calls to functions that are not recursive, within a bound on growth.

use rustc_hash::FxHashMap;

use super::compact::Copier;
use super::expand::expand_insts;
use crate::{Block, Edge, Function, FunctionId, Inlining, Module, Op, SecondaryMap, Terminator, Values};

/// A callee this small costs less than calling it.
const ALWAYS: usize = 24;
/// A callee with several call sites is inlined up to this size.
const SHARED: usize = 600;
/// Any caller may grow by this many instructions, and a large one by its own size.
const GROWTH: usize = 6000;
/// Callees that ask to be inlined may add this many.
const REQUESTED_GROWTH: usize = 60_000;
/// Longer chains of calls are cut, which bounds how often one instruction is copied.
const LEVELS: u32 = 24;

#[derive(Clone, Copy, Default)]
struct Node {
    /// One more than the highest level among its callees, leaving out calls that close a cycle. Zero until known.
    level: u32,
    visited: bool,
    recursive: bool,
    /// It uses the stack below its frame, so it must keep a frame of its own, and so must its callees.
    allocates: bool,
    call_sites: u32,
}

pub(crate) struct CallGraph {
    nodes: SecondaryMap<FunctionId, Node>,
    levels: Vec<Vec<FunctionId>>,
}

impl CallGraph {
    pub fn new(module: &Module) -> Self {
        let (mut nodes, mut levels) = (SecondaryMap::<FunctionId, Node>::new(), Vec::new());
        if module.functions.values().all(|data| data.is_kernel || data.body.is_none()) {
            return Self { nodes, levels };
        }
        // An address counts as a call, which it may become once its user has been inlined.
        let calls = |id: FunctionId| {
            let callees = module.functions[id].body.iter().flat_map(Function::callees);
            callees.filter(|&callee| !module.functions[callee].is_kernel).collect::<Vec<_>>()
        };
        for root in module.functions.keys() {
            let mut stack = Vec::new();
            if !std::mem::replace(&mut nodes[root].visited, true) {
                stack.push((root, calls(root), 0));
            }
            while let Some((id, callees, next)) = stack.last_mut() {
                if let Some(&callee) = callees.get(*next) {
                    *next += 1;
                    let node = &mut nodes[callee];
                    node.call_sites += 1;
                    node.recursive |= node.visited && node.level == 0;
                    if !std::mem::replace(&mut node.visited, true) {
                        stack.push((callee, calls(callee), 0));
                    }
                    continue;
                }
                let below = callees.iter().map(|&callee| nodes[callee].level).max().unwrap_or(0);
                nodes[*id].level = below + 1;
                nodes[*id].allocates =
                    module.functions[*id].body.iter().flat_map(Function::ops).any(|op| op == Op::FrameBottom);

                levels.resize(levels.len().max(below as usize + 1), Vec::new());
                levels[below as usize].push(*id);
                stack.pop();
            }
        }
        for level in &mut levels {
            level.retain(|&id| nodes[id].call_sites > 0 && module.functions[id].body.is_some());
        }
        Self { nodes, levels }
    }

    pub fn is_called(&self, id: FunctionId) -> bool {
        self.nodes[id].call_sites > 0
    }

    /// The functions that are called, in groups that inline only from earlier groups.
    pub fn levels(&self) -> &[Vec<FunctionId>] {
        &self.levels
    }
}

pub(crate) fn inline(function: &mut Function, caller: FunctionId, module: &Module, graph: &CallGraph) {
    if graph.levels.is_empty() || graph.nodes[caller].allocates {
        return;
    }
    let (mut budget, mut requested) = (GROWTH.max(function.size()), REQUESTED_GROWTH);
    // Two copies of one callee never run at once, so they share its stack slots.
    let mut slots = FxHashMap::default();
    let is_call = |op| matches!(op, Op::Call(_));
    expand_insts(function, is_call, |b, op, arguments, types| {
        let Op::Call(id) = op else { return None };
        let (callee, node) = (module.functions[id].body.as_ref()?, graph.nodes[id]);
        let size = callee.inst_count() + callee.blocks.len();
        let (fits, budget) = match module.functions[id].attributes.inlining {
            Inlining::Never => return None,
            Inlining::Always => (size <= requested, &mut requested),
            Inlining::BySize => (size <= budget && (size <= SHARED || node.call_sites == 1), &mut budget),
        };
        let fits = fits || size <= ALWAYS;
        if !fits || node.recursive || node.allocates || node.level >= graph.nodes[caller].level.min(LEVELS) {
            return None;
        }
        *budget = budget.saturating_sub(size);
        let entry = b.function.add_block();
        b.jump(entry, arguments);
        Copier::new(callee, slots.entry(id).or_default()).copy(b.function, entry);
        b.block = b.function.add_block();
        for block in (entry.as_u32()..b.block.as_u32()).map(Block::from_u32) {
            let terminator = &mut b.function.blocks[block].terminator;
            if let Terminator::Return(values) = terminator {
                *terminator = Terminator::Jump(Edge::new(b.block, values));
            }
        }
        Some(types.iter().map(|&ty| b.function.add_parameter(b.block, ty)).collect::<Values>())
    });
}
