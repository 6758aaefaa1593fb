//! Graphs: their structure, and the executable graphs made from them.

use std::sync::Arc;

use device::{Error, Graph, Node, Result, Schedule, Status, UpdateFailure, Work};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::check_flags;
use crate::abi::{In, Out};
use crate::call::Call;
use crate::entry_points::Registry;
use crate::handles::{Handle, SPACING, Table};

/// Captures make nodes that no table has seen, so the handles of graphs and nodes are computed from their ids.
const FIRST_HANDLE: Handle = 2 << 56;

static GRAPHS: Table<Arc<Entry>> = Table::new(Status::InvalidValue);
pub static EXECUTABLES: Table<Executable> = Table::new(Status::InvalidValue);

pub struct Entry {
    pub graph: Graph,
    /// If it is a clone, its copy of each of the original's nodes.
    copies: FxHashMap<Node, Node>,
    /// Arrays that the program was given pointers to, by the id of the node or stream that they describe.
    lent: Mutex<FxHashMap<Borrower, Vec<u64>>>,
}

#[derive(PartialEq, Eq, Hash)]
pub enum Borrower {
    Node(Node),
    Stream(u64),
}

#[derive(Clone)]
pub struct Executable {
    pub schedule: Schedule,
    flags: u64,
}

pub fn register(registry: &mut Registry) {
    registry.add("cudaGraphCreate cuGraphCreate", create);
    registry.add("cudaGraphDestroy cuGraphDestroy", |_: Call, graph| forget(graph));
    registry.add("cudaGraphClone cuGraphClone", clone);
    registry.add("cudaGraphNodeFindInClone cuGraphNodeFindInClone", find_in_clone);
    registry
        .add("cudaGraphDestroyNode cuGraphDestroyNode", |_: Call, handle| owner(handle)?.graph.remove(node(handle)));
    registry.add("cudaGraphGetNodes cuGraphGetNodes", |_: Call, graph, out, count| {
        list(entry(graph)?.graph.nodes(), out, count)
    });
    registry.add("cudaGraphGetRootNodes cuGraphGetRootNodes", roots);
    registry.add("cudaGraphGetEdges cuGraphGetEdges", edges);
    registry.add("cudaGraphNodeGetDependencies cuGraphNodeGetDependencies", neighbours::<true>);
    registry.add("cudaGraphNodeGetDependentNodes cuGraphNodeGetDependentNodes", neighbours::<false>);
    registry.add("cudaGraphAddDependencies cuGraphAddDependencies", set_edges::<true>);
    registry.add("cudaGraphRemoveDependencies cuGraphRemoveDependencies", set_edges::<false>);

    registry.add("cudaGraphInstantiate cudaGraphInstantiateWithFlags cuGraphInstantiateWithFlags", instantiate);
    registry.add("cuGraphInstantiate cuGraphInstantiate_v2", |call, out, graph| instantiate(call, out, graph, 0));
    registry.add("cudaGraphInstantiateWithParams cuGraphInstantiateWithParams", instantiate_with_parameters);
    registry.add("cudaGraphExecDestroy cuGraphExecDestroy", |_: Call, handle| EXECUTABLES.remove(handle).map(drop));
    registry.add("cudaGraphExecGetFlags cuGraphExecGetFlags", |_: Call, handle, out: Out<u64>| {
        out.set(EXECUTABLES.get(handle)?.flags)
    });
    registry.add("cudaGraphUpload cuGraphUpload", |call: Call, handle, stream| {
        call.stream(stream).and(EXECUTABLES.get(handle)).map(drop)
    });
    registry.add("cudaGraphLaunch cuGraphLaunch", launch);
    registry.add("cudaGraphExecUpdate cuGraphExecUpdate_v2", update);
    registry.add("cudaGraphNodeSetEnabled cuGraphNodeSetEnabled", set_enabled);
    registry.add("cudaGraphNodeGetEnabled cuGraphNodeGetEnabled", is_enabled);
    // A graph's memory goes back to the device with the graph, so there is never any to trim.
    registry
        .add("cudaDeviceGraphMemTrim cuDeviceGraphMemTrim", |call: Call, ordinal| call.device_at(ordinal).map(drop));
}

pub fn node(handle: Handle) -> Node {
    Node(handle.wrapping_sub(FIRST_HANDLE) / SPACING)
}

pub fn node_handle(node: Node) -> Handle {
    FIRST_HANDLE + node.0 * SPACING
}

pub fn graph_handle(graph: &Graph) -> Handle {
    FIRST_HANDLE + graph.id() * SPACING
}

pub fn nodes(handles: In<Handle>, count: usize) -> Result<Vec<Node>> {
    Ok(handles.slice(count)?.iter().copied().map(node).collect())
}

pub fn entry(graph: Handle) -> Result<Arc<Entry>> {
    GRAPHS.get(graph)
}

/// The graph that a node is in.
pub fn owner(handle: Handle) -> Result<Arc<Entry>> {
    GRAPHS.find(|entry| entry.graph.contains(node(handle))).map(|(_, entry)| entry)
}

/// Gives a graph its handle.
pub fn publish(graph: Graph, copies: FxHashMap<Node, Node>) -> Handle {
    let handle = graph_handle(&graph);
    GRAPHS.insert(handle, Arc::new(Entry { graph, copies, lent: Mutex::default() }));
    handle
}

pub fn forget(graph: Handle) -> Result<()> {
    GRAPHS.remove(graph).map(drop)
}

impl Entry {
    /// Keeps an array until the same borrower asks again, and gives its address. `fill` is told that address.
    pub fn lend(&self, borrower: Borrower, length: usize, fill: impl FnOnce(u64, &mut [u64])) -> u64 {
        let mut array = vec![0; length];
        let address = array.as_mut_ptr() as u64;
        fill(address, &mut array);
        self.lent.lock().insert(borrower, array);
        address
    }
}

/// Edges of a special kind only relax the order, but would have to be kept and reported.
pub fn check_plain_edges(data: In<u64>, count: usize) -> Result<()> {
    let plain = data.is_null() || data.cast::<[u8; 8]>().slice(count)?.iter().all(|edge| *edge == [0; 8]);
    if plain { Ok(()) } else { Err(Error::unsupported("a graph edge with data")) }
}

/// With no array, gives the length. Otherwise fills the array, with nulls after the end.
fn list(nodes: Vec<Node>, out: Out<Handle>, count: Out<usize>) -> Result<()> {
    if out.is_null() {
        return count.set(nodes.len());
    }
    let room = count.input().get()?;
    out.set_all(nodes.iter().copied().map(node_handle).chain(std::iter::repeat(0)).take(room))?;
    count.set(room.min(nodes.len()))
}

fn create(call: Call, out: Out<Handle>, flags: u32) -> Result<()> {
    call.device().and(check_flags(flags, 0))?;
    out.create(|| Ok(publish(Graph::default(), FxHashMap::default())))
}

fn clone(_: Call, out: Out<Handle>, original: Handle) -> Result<()> {
    let (graph, copies) = entry(original)?.graph.duplicate();
    out.create(|| Ok(publish(graph, copies)))
}

fn find_in_clone(_: Call, out: Out<Handle>, original: Handle, clone: Handle) -> Result<()> {
    let clone = entry(clone)?;
    let copy = clone.copies.get(&node(original)).filter(|&&copy| clone.graph.contains(copy));
    out.set(node_handle(*copy.ok_or(Status::InvalidValue.because("the clone has no copy of this node"))?))
}

fn roots(_: Call, graph: Handle, out: Out<Handle>, count: Out<usize>) -> Result<()> {
    list(entry(graph)?.graph.roots(), out, count)
}

fn edges(_: Call, graph: Handle, from: Out<Handle>, to: Out<Handle>, count: Out<usize>) -> Result<()> {
    Status::InvalidValue.unless(from.is_null() == to.is_null(), "only one end of the edges was asked for")?;
    let (sources, targets) = entry(graph)?.graph.edges().into_iter().unzip();
    let room = count.input().get()?;
    list(sources, from, count).and(count.set(room)).and(list(targets, to, count))
}

fn neighbours<const EARLIER: bool>(_: Call, handle: Handle, out: Out<Handle>, count: Out<usize>) -> Result<()> {
    let edges =
        owner(handle)?.graph.edges().into_iter().map(|(from, to)| if EARLIER { (to, from) } else { (from, to) });
    list(edges.filter(|&(own, _)| own == node(handle)).map(|(_, other)| other).collect(), out, count)
}

fn set_edges<const PRESENT: bool>(
    _: Call,
    graph: Handle,
    from: In<Handle>,
    to: In<Handle>,
    count: usize,
) -> Result<()> {
    let entry = entry(graph)?;
    let mut pairs = nodes(from, count)?.into_iter().zip(nodes(to, count)?);
    pairs.try_for_each(|(from, to)| entry.graph.set_edge(from, to, PRESENT))
}

fn instantiate(call: Call, out: Out<Handle>, graph: Handle, flags: u64) -> Result<()> {
    const DEVICE_LAUNCH: u64 = 4;
    call.context().and(check_flags(flags.try_into().unwrap_or(u32::MAX), 0b1111))?;
    if flags & DEVICE_LAUNCH != 0 {
        return Err(Error::unsupported("launching a graph from a kernel"));
    }
    out.create(|| Ok(EXECUTABLES.add(Executable { schedule: entry(graph)?.graph.schedule()?, flags })))
}

/// `CUDA_GRAPH_INSTANTIATE_PARAMS`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Instantiation {
    flags: u64,
    upload_stream: Handle,
    culprit: Handle,
    failed: u32,
}

fn instantiate_with_parameters(call: Call, out: Out<Handle>, graph: Handle, how: Out<Instantiation>) -> Result<()> {
    let given = how.input().get()?;
    let outcome = instantiate(call, out, graph, given.flags);
    how.set(Instantiation { culprit: 0, failed: outcome.is_err().into(), ..given }).and(outcome)
}

fn launch(call: Call, executable: Handle, stream: Handle) -> Result<()> {
    call.stream(stream)?.submit(Work::Graph(EXECUTABLES.get(executable)?.schedule))
}

/// `CUgraphExecUpdateResultInfo`.
#[repr(C)]
struct UpdateResult {
    result: u32,
    culprit: Handle,
    culprit_source: Handle,
}

fn update(_: Call, executable: Handle, graph: Handle, out: Out<UpdateResult>) -> Result<()> {
    let new = entry(graph)?.graph.schedule()?;
    let (result, culprit) = match EXECUTABLES.change(executable, |old| old.schedule.update(&new))? {
        Ok(()) => (0, 0),
        Err(UpdateFailure::Topology) => (2, 0),
        Err(UpdateFailure::KindOfNode(node)) => (3, node_handle(node)),
    };
    out.offer(UpdateResult { result, culprit, culprit_source: 0 });
    Status::GraphUpdateFailure.unless(result == 0, "the graphs differ in more than their parameters")
}

fn set_enabled(_: Call, executable: Handle, handle: Handle, enabled: u32) -> Result<()> {
    EXECUTABLES.change(executable, |executable| executable.schedule.set_enabled(node(handle), enabled != 0))?
}

fn is_enabled(_: Call, executable: Handle, handle: Handle, out: Out<u32>) -> Result<()> {
    out.set(EXECUTABLES.get(executable)?.schedule.is_enabled(node(handle))?.into())
}
