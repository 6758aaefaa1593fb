//! Graphs of work, and the schedules that they are turned into for launching.

use std::collections::{BTreeMap, BinaryHeap};
use std::mem::discriminant;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Error, Result, Status, Work};

/// A node of a graph. Its number is unique in the process, and rises in order of creation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Node(pub u64);

/// Work with dependencies. A clone is the same graph.
#[derive(Clone)]
pub struct Graph {
    id: u64,
    nodes: Arc<Mutex<BTreeMap<Node, Entry>>>,
}

#[derive(Clone)]
struct Entry {
    work: Work,
    after: Vec<Node>,
}

/// A graph as it was at one moment, in an order in which it can run. A clone does not see later changes.
#[derive(Clone)]
pub struct Schedule(Arc<Vec<Scheduled>>);

#[derive(Clone)]
struct Scheduled {
    node: Node,
    work: Work,
    /// Positions in the schedule.
    after: Vec<usize>,
    enabled: bool,
}

/// Why a schedule cannot take its work from another graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UpdateFailure {
    Topology,
    KindOfNode(Node),
}

fn next_id() -> u64 {
    static IDS: AtomicU64 = AtomicU64::new(1);
    IDS.fetch_add(1, Ordering::Relaxed)
}

fn no_such_node() -> Error {
    Status::InvalidValue.because("the node is not in the graph")
}

impl Default for Graph {
    fn default() -> Graph {
        Graph { id: next_id(), nodes: Arc::default() }
    }
}

impl Graph {
    /// A number that no other graph, and no node, has.
    pub fn id(&self) -> u64 {
        self.id
    }

    pub fn add(&self, work: Work, after: &[Node]) -> Result<Node> {
        let mut nodes = self.nodes.lock();
        let distinct: FxHashSet<_> = after.iter().filter(|node| nodes.contains_key(node)).collect();
        Status::InvalidValue.unless(distinct.len() == after.len(), "a dependency is repeated or not in the graph")?;
        let node = Node(next_id());
        nodes.insert(node, Entry { work, after: after.into() });
        Ok(node)
    }

    pub fn remove(&self, node: Node) -> Result<()> {
        let mut nodes = self.nodes.lock();
        nodes.remove(&node).ok_or_else(no_such_node)?;
        nodes.values_mut().for_each(|entry| entry.after.retain(|&other| other != node));
        Ok(())
    }

    /// Makes `to` depend on `from`, or removes that edge. It must not be so already.
    pub fn set_edge(&self, from: Node, to: Node, present: bool) -> Result<()> {
        let mut nodes = self.nodes.lock();
        nodes.get(&from).ok_or_else(no_such_node)?;
        let after = &mut nodes.get_mut(&to).ok_or_else(no_such_node)?.after;
        Status::InvalidValue.unless(from != to && after.contains(&from) != present, "the edge cannot be changed so")?;
        after.retain(|&other| other != from);
        after.extend(present.then_some(from));
        Ok(())
    }

    /// In order of creation.
    pub fn nodes(&self) -> Vec<Node> {
        self.nodes.lock().keys().copied().collect()
    }

    pub fn contains(&self, node: Node) -> bool {
        self.nodes.lock().contains_key(&node)
    }

    /// The nodes that depend on no other.
    pub fn roots(&self) -> Vec<Node> {
        self.nodes.lock().iter().filter(|(_, entry)| entry.after.is_empty()).map(|(&node, _)| node).collect()
    }

    /// Pairs of a node and one that depends on it.
    pub fn edges(&self) -> Vec<(Node, Node)> {
        self.nodes.lock().iter().flat_map(|(&to, entry)| entry.after.iter().map(move |&from| (from, to))).collect()
    }

    pub fn work(&self, node: Node) -> Result<Work> {
        self.nodes.lock().get(&node).map(|entry| entry.work.clone()).ok_or_else(no_such_node)
    }

    /// Gives a node other work of the same kind.
    pub fn set_work(&self, node: Node, work: Work) -> Result<()> {
        replace(&mut self.nodes.lock().get_mut(&node).ok_or_else(no_such_node)?.work, work)
    }

    /// A separate graph with the same work, and the copy that it has of each node.
    pub fn duplicate(&self) -> (Graph, FxHashMap<Node, Node>) {
        let nodes = self.nodes.lock();
        let copies: FxHashMap<Node, Node> = nodes.keys().map(|&node| (node, Node(next_id()))).collect();
        let copy = |(node, entry): (&Node, &Entry)| {
            let after = entry.after.iter().map(|other| copies[other]).collect();
            (copies[node], Entry { work: entry.work.clone(), after })
        };
        (Graph { id: next_id(), nodes: Arc::new(Mutex::new(nodes.iter().map(copy).collect())) }, copies)
    }

    /// These nodes and all that they depend on.
    pub(crate) fn reachable_from(&self, ends: &[Node]) -> FxHashSet<Node> {
        let nodes = self.nodes.lock();
        let (mut seen, mut pending) = (FxHashSet::default(), ends.to_vec());
        while let Some(node) = pending.pop() {
            if seen.insert(node) {
                pending.extend(nodes.get(&node).iter().flat_map(|entry| &entry.after));
            }
        }
        seen
    }

    /// Of the nodes that are ready, the newest goes first, so that a missing edge shows.
    pub fn schedule(&self) -> Result<Schedule> {
        let mut dependents: FxHashMap<Node, Vec<Node>> = FxHashMap::default();
        let nodes = self.nodes.lock();
        for (&node, entry) in nodes.iter() {
            entry.after.iter().for_each(|&from| dependents.entry(from).or_default().push(node));
        }
        let mut waiting: FxHashMap<Node, usize> =
            nodes.iter().map(|(&node, entry)| (node, entry.after.len())).collect();
        let mut ready: BinaryHeap<Node> = nodes.keys().copied().filter(|node| waiting[node] == 0).collect();
        let (mut order, mut positions) = (Vec::new(), FxHashMap::default());
        while let Some(node) = ready.pop() {
            let Entry { work, after } = &nodes[&node];
            positions.insert(node, order.len());
            let after = after.iter().map(|from| positions[from]).collect();
            order.push(Scheduled { node, work: work.clone(), after, enabled: true });
            for &dependent in dependents.get(&node).into_iter().flatten() {
                let count = waiting.entry(dependent).or_default();
                *count -= 1;
                ready.extend((*count == 0).then_some(dependent));
            }
        }
        Status::InvalidValue.unless(order.len() == nodes.len(), "the graph has a cycle")?;
        Ok(Schedule(Arc::new(order)))
    }
}

fn replace(old: &mut Work, new: Work) -> Result<()> {
    Status::InvalidValue.unless(discriminant(old) == discriminant(&new), "the node does another kind of work")?;
    *old = new;
    Ok(())
}

impl Schedule {
    pub(crate) fn steps(&self) -> impl Iterator<Item = &Work> {
        self.0.iter().filter(|step| step.enabled).map(|step| &step.work)
    }

    fn position(&self, node: Node) -> Result<usize> {
        self.0.iter().position(|step| step.node == node).ok_or_else(no_such_node)
    }

    /// Gives a node other work of the same kind.
    pub fn set_work(&mut self, node: Node, work: Work) -> Result<()> {
        let position = self.position(node)?;
        replace(&mut Arc::make_mut(&mut self.0)[position].work, work)
    }

    pub fn is_enabled(&self, node: Node) -> Result<bool> {
        Ok(self.0[self.position(node)?].enabled)
    }

    pub fn set_enabled(&mut self, node: Node, enabled: bool) -> Result<()> {
        let position = self.position(node)?;
        Arc::make_mut(&mut self.0)[position].enabled = enabled;
        Ok(())
    }

    /// Takes all work from a schedule of the same shape, or changes nothing.
    pub fn update(&mut self, from: &Schedule) -> std::result::Result<(), UpdateFailure> {
        let pairs = || self.0.iter().zip(from.0.iter());
        if self.0.len() != from.0.len() || pairs().any(|(old, new)| old.after != new.after) {
            return Err(UpdateFailure::Topology);
        }
        if let Some((_, new)) = pairs().find(|(old, new)| discriminant(&old.work) != discriminant(&new.work)) {
            return Err(UpdateFailure::KindOfNode(new.node));
        }
        for (old, new) in Arc::make_mut(&mut self.0).iter_mut().zip(from.0.iter()) {
            old.work = new.work.clone();
        }
        Ok(())
    }
}
