//! The kinds of graph node. Each has a function that turns its C description into work, and from that come the calls
//! that add such a node, change it in a graph and change it in an executable graph.

use std::sync::Arc;

use device::{Condition, Conditional, Control, Error, Fill, Graph, Launch, Place, Result, Shape, Status, Work};

use super::{Borrower, EdgeData, executables, node};
use crate::abi::{Dim3, In, Out};
use crate::api::copies::{self, Direction, Request};
use crate::api::events::EVENTS;
use crate::api::launches::{self, Arguments};
use crate::api::pointers::Access;
use crate::api::streams::{HostFunction, host_work};
use crate::api::{check_flags, driver_copies, graphs, pools, signals, unknown};
use crate::call::{Api, Call};
use crate::entry_points::Registry;
use crate::handles::Handle;

/// `CUgraphNodeType`.
pub mod kind {
    pub const KERNEL: u32 = 0;
    pub const COPY: u32 = 1;
    pub const FILL: u32 = 2;
    pub const HOST: u32 = 3;
    pub const CHILD: u32 = 4;
    pub const EMPTY: u32 = 5;
    pub const WAIT: u32 = 6;
    pub const RECORD: u32 = 7;
    pub const ALLOCATE: u32 = 10;
    pub const FREE: u32 = 11;
    pub const SIGNALS: u32 = 12;
    pub const CONDITIONAL: u32 = 13;
}

/// Registers the calls that add a kind of node, and optionally the two that change it.
macro_rules! kind {
    ($registry:ident, $work:ident($($argument:ident),*), $add:literal $(, $set:literal, $set_later:literal)?) => {
        $registry.add($add, |call, out, graph, after, count $(, $argument)*| {
            add(out, graph, after, In::ABSENT, count, $work(call $(, $argument)*)?)
        });
        kind!(@change $registry, $work($($argument),*) $(, $set, $set_later)?);
    };
    (@change $registry:ident, $work:ident($($argument:ident),*)) => {};
    (@change $registry:ident, $work:ident($($argument:ident),*), $set:literal, $set_later:literal) => {
        $registry.add($set, |call, handle $(, $argument)*| set(handle, $work(call $(, $argument)*)?));
        $registry.add($set_later, |call, executable, handle $(, $argument)*| {
            executables::set_work(executable, handle, $work(call $(, $argument)*)?)
        });
    };
}

#[rustfmt::skip]
pub fn register(registry: &mut Registry) {
    kind!(registry, kernel(description),
        "cudaGraphAddKernelNode cuGraphAddKernelNode cuGraphAddKernelNode_v2",
        "cudaGraphKernelNodeSetParams cuGraphKernelNodeSetParams cuGraphKernelNodeSetParams_v2",
        "cudaGraphExecKernelNodeSetParams cuGraphExecKernelNodeSetParams cuGraphExecKernelNodeSetParams_v2");
    kind!(registry, copy(description),
        "cudaGraphAddMemcpyNode cuGraphAddMemcpyNode",
        "cudaGraphMemcpyNodeSetParams cuGraphMemcpyNodeSetParams",
        "cudaGraphExecMemcpyNodeSetParams cuGraphExecMemcpyNodeSetParams");
    kind!(registry, linear_copy(to, from, bytes, direction),
        "cudaGraphAddMemcpyNode1D", "cudaGraphMemcpyNodeSetParams1D", "cudaGraphExecMemcpyNodeSetParams1D");
    kind!(registry, to_symbol(symbol, from, bytes, offset, direction),
        "cudaGraphAddMemcpyNodeToSymbol",
        "cudaGraphMemcpyNodeSetParamsToSymbol",
        "cudaGraphExecMemcpyNodeSetParamsToSymbol");
    kind!(registry, from_symbol(to, symbol, bytes, offset, direction),
        "cudaGraphAddMemcpyNodeFromSymbol",
        "cudaGraphMemcpyNodeSetParamsFromSymbol",
        "cudaGraphExecMemcpyNodeSetParamsFromSymbol");
    kind!(registry, fill(description),
        "cudaGraphAddMemsetNode cuGraphAddMemsetNode",
        "cudaGraphMemsetNodeSetParams cuGraphMemsetNodeSetParams",
        "cudaGraphExecMemsetNodeSetParams cuGraphExecMemsetNodeSetParams");
    kind!(registry, host(description),
        "cudaGraphAddHostNode cuGraphAddHostNode",
        "cudaGraphHostNodeSetParams cuGraphHostNodeSetParams",
        "cudaGraphExecHostNodeSetParams cuGraphExecHostNodeSetParams");
    kind!(registry, record(event),
        "cudaGraphAddEventRecordNode cuGraphAddEventRecordNode",
        "cudaGraphEventRecordNodeSetEvent cuGraphEventRecordNodeSetEvent",
        "cudaGraphExecEventRecordNodeSetEvent cuGraphExecEventRecordNodeSetEvent");
    kind!(registry, wait(event),
        "cudaGraphAddEventWaitNode cuGraphAddEventWaitNode",
        "cudaGraphEventWaitNodeSetEvent cuGraphEventWaitNodeSetEvent",
        "cudaGraphExecEventWaitNodeSetEvent cuGraphExecEventWaitNodeSetEvent");
    kind!(registry, child(inner), "cudaGraphAddChildGraphNode cuGraphAddChildGraphNode");
    kind!(registry, empty(), "cudaGraphAddEmptyNode cuGraphAddEmptyNode");
    kind!(registry, allocate(description), "cudaGraphAddMemAllocNode cuGraphAddMemAllocNode");
    kind!(registry, free(address), "cudaGraphAddMemFreeNode cuGraphAddMemFreeNode");
    kind!(registry, signal(description),
        "cuGraphAddBatchMemOpNode", "cuGraphBatchMemOpNodeSetParams", "cuGraphExecBatchMemOpNodeSetParams");
    registry.add("cudaGraphExecChildGraphNodeSetParams cuGraphExecChildGraphNodeSetParams", |call, within, at, graph| {
        executables::set_work(within, at, child(call, graph)?)
    });

    registry.add("cudaGraphAddNode_v2 cuGraphAddNode_v2", add_any);
    registry.add("cudaGraphAddNode cuGraphAddNode", |call, out, graph, after, count, description| {
        add_any(call, out, graph, after, In::ABSENT, count, description)
    });
    registry.add("cudaGraphNodeSetParams cuGraphNodeSetParams", |call, handle, given| set(handle, changed(call, given)?));
    registry.add("cudaGraphExecNodeSetParams cuGraphExecNodeSetParams", |call, executable, handle, given| {
        executables::set_work(executable, handle, changed(call, given)?)
    });
    registry.add("cudaGraphConditionalHandleCreate", create_condition);
    registry.add("cuGraphConditionalHandleCreate", |call, out, graph, _context: Handle, default, flags| {
        create_condition(call, out, graph, default, flags)
    });
}

fn add(out: Out<Handle>, graph: Handle, after: In<Handle>, data: In<EdgeData>, count: usize, work: Work) -> Result<()> {
    let (entry, after) = (graphs::entry(graph)?, graphs::nodes(after, count)?);
    let data = entry.edge_data(data, &after, |_| matches!(work, Work::Launch(_)))?;
    out.create(|| {
        let node = entry.graph.add(work, &after)?;
        after.into_iter().zip(data).for_each(|(from, data)| entry.note_edge((from, node), data));
        Ok(graphs::node_handle(node))
    })
}

/// A kernel node keeps its attributes.
fn set(handle: Handle, mut work: Work) -> Result<()> {
    let graph = &graphs::owner(handle)?.graph;
    let old = graph.work(node(handle))?;
    if let (Work::Launch(old), Work::Launch(new)) = (&old, &mut work) {
        let Shape { cluster, cooperative, .. } = old.shape();
        *new = reshaped(new, Shape { cluster: new.shape().cluster.or(cluster), cooperative, ..new.shape() })?;
    }
    graph.set_work(node(handle), work).map(|()| graphs::forget_nested(&old))
}

pub fn reshaped(launch: &Launch, shape: Shape) -> Result<Launch> {
    Launch::new(launch.kernel(), shape, launch.parameters().to_vec())
}

/// The work of a `CUgraphNodeParams`: a kind, and from its third word on that kind's description.
fn any(call: Call, description: Out<u64>) -> Result<Work> {
    let own = description.at(2);
    match description.cast().input().get()? {
        kind::KERNEL => kernel(call, own.cast().input()),
        kind::COPY => copy(call, own.at(2).cast().input()),
        kind::FILL => fill(call, own.cast().input()),
        kind::HOST => host(call, own.cast().input()),
        kind::CHILD if own.at(1).cast::<u32>().input().get()? != 0 => Err(Error::unsupported("moving a child graph")),
        kind::CHILD => child(call, own.input().get()?),
        kind::EMPTY => empty(call),
        kind::WAIT => wait(call, own.input().get()?),
        kind::RECORD => record(call, own.input().get()?),
        8 | 9 => Err(Error::unsupported("an external semaphore")),
        kind::ALLOCATE => allocate(call, own.cast()),
        kind::FREE => free(call, own.input().get()?),
        kind::SIGNALS => signal(call, own.cast().input()),
        kind::CONDITIONAL => conditional(own.cast().input().get()?),
        _ => unknown("there is no such kind of node"),
    }
}

fn changed(call: Call, description: Out<u64>) -> Result<Work> {
    let fixed = matches!(description.cast().input().get()?, kind::ALLOCATE | kind::FREE | kind::CONDITIONAL);
    Status::InvalidValue.unless(!fixed, "that kind of node cannot be changed").and_then(|()| any(call, description))
}

fn add_any(
    call: Call,
    out: Out<Handle>,
    graph: Handle,
    after: In<Handle>,
    data: In<EdgeData>,
    count: usize,
    description: Out<u64>,
) -> Result<()> {
    let (entry, work) = (graphs::entry(graph)?, any(call, description)?);
    add(out, graph, after, data, count, work.clone())?;
    let Work::Conditional(Conditional { bodies, .. }) = work else { return Ok(()) };
    let handles: Vec<Handle> = bodies.iter().map(|body| graphs::publish(body, Some(&entry.graph))).collect();
    let fill = |_, array: &mut [u64]| array.copy_from_slice(&handles);
    let own = description.at(2).cast::<ConditionalNode>();
    let bodies = entry.lend(Borrower::Node(node(out.input().get()?)), handles.len(), fill);
    own.set(ConditionalNode { bodies, ..own.input().get()? })
}

/// `cudaConditionalNodeParams` and the start of `CUDA_CONDITIONAL_NODE_PARAMS`.
#[derive(Clone, Copy)]
#[repr(C)]
struct ConditionalNode {
    handle: u64,
    control: u32,
    count: u32,
    /// Receives the address of an array of graphs.
    bodies: u64,
}

fn conditional(ConditionalNode { handle, control, count, .. }: ConditionalNode) -> Result<Work> {
    let control = match (control, count) {
        (0, 1 | 2) => Control::If,
        (1, 1) => Control::While,
        (2, 1..=0xffff) => Control::Switch,
        _ => return unknown("no conditional node is of this type and size"),
    };
    graphs::GRAPHS.find(|entry| entry.graph.has_condition(handle))?;
    Ok(Work::Conditional(Conditional { control, handle, bodies: (0..count).map(|_| Graph::default()).collect() }))
}

fn create_condition(call: Call, out: Out<u64>, graph: Handle, default: u32, flags: u32) -> Result<()> {
    const ASSIGN_DEFAULT: u32 = 1;
    let entry = check_flags(flags, ASSIGN_DEFAULT).and(graphs::entry(graph))?;
    let condition = Condition::new(&*call.context()?, (flags == ASSIGN_DEFAULT).then_some(default))?;
    out.set(condition.handle()).map(|()| entry.graph.add_condition(condition))
}

/// `cudaKernelNodeParams` and `CUDA_KERNEL_NODE_PARAMS_v1`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct KernelNode<A = Arguments, E = In<In<u8>>> {
    pub function: Handle,
    pub grid: Dim3,
    pub block: Dim3,
    pub dynamic_shared: u32,
    pub arguments: A,
    pub extra: E,
}

/// `CUDA_KERNEL_NODE_PARAMS_v2`, whose kernel counts if its function is null.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct KernelNodeV2 {
    pub common: KernelNode<u64, u64>,
    pub kernel: Handle,
    pub context: Handle,
}

fn kernel(call: Call, description: In<KernelNode>) -> Result<Work> {
    let KernelNode { mut function, grid, block, dynamic_shared, arguments, extra } = description.get()?;
    if function == 0 && call.api == Api::Driver {
        function = description.cast::<KernelNodeV2>().get()?.kernel;
    }
    let shape = Shape { dynamic_shared: dynamic_shared.into(), ..Shape::new(grid.0, block.0) };
    launches::work(&**call.context()?, function, shape, arguments, extra)
}

fn copy(call: Call, description: In<u8>) -> Result<Work> {
    let request = match call.api {
        Api::Runtime => description.cast::<copies::Copy3d>().get()?.request(),
        Api::Driver => description.cast::<driver_copies::Copy3d>().get()?.request(),
    };
    request?.node(call)
}

fn linear_copy(call: Call, to: u64, from: u64, bytes: u64, direction: Direction) -> Result<Work> {
    Request::between(to, from, bytes, direction)?.node(call)
}

fn to_symbol(call: Call, symbol: u64, from: u64, bytes: u64, offset: u64, direction: Direction) -> Result<Work> {
    Request::to_symbol(call, symbol, from, bytes, offset, direction)?.node(call)
}

fn from_symbol(call: Call, to: u64, symbol: u64, bytes: u64, offset: u64, direction: Direction) -> Result<Work> {
    Request::from_symbol(call, to, symbol, bytes, offset, direction)?.node(call)
}

/// `cudaMemsetParams` and `CUDA_MEMSET_NODE_PARAMS`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct FillNode {
    pub address: u64,
    pub pitch: u64,
    pub value: u32,
    pub value_size: u32,
    /// In values.
    pub width: u64,
    pub rows: u64,
}

fn fill(call: Call, description: In<FillNode>) -> Result<Work> {
    let FillNode { address, pitch, value, value_size, width, rows } = description.get()?;
    let (place, extent) =
        (Place::device(address).pitched(pitch, 0), [width.saturating_mul(value_size.into()), rows, 1]);
    Fill::new(call.device()?, place, value, value_size, extent).map(Work::Fill)
}

/// `cudaHostNodeParams` and `CUDA_HOST_NODE_PARAMS`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct HostNode(pub HostFunction, pub usize);

fn host(_: Call, description: In<HostNode>) -> Result<Work> {
    description.get().and_then(|HostNode(function, data)| host_work(function, data))
}

fn record(_: Call, event: Handle) -> Result<Work> {
    Ok(Work::Record(EVENTS.get(event)?.event))
}

fn wait(_: Call, event: Handle) -> Result<Work> {
    Ok(Work::Wait(EVENTS.get(event)?.event))
}

fn child(_: Call, graph: Handle) -> Result<Work> {
    let entry = graphs::entry(graph)?;
    entry.check_copyable().map(|()| Work::Child(entry.graph.duplicate().0))
}

fn empty(_: Call) -> Result<Work> {
    Ok(Work::Nothing)
}

/// `cudaMemAllocNodeParams` and `CUDA_MEM_ALLOC_NODE_PARAMS`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct AllocationNode {
    pub pool: pools::Properties,
    pub accesses: In<Access>,
    pub access_count: usize,
    pub size: u64,
    pub address: u64,
}

fn allocate(call: Call, description: Out<AllocationNode>) -> Result<Work> {
    let given = description.input().get()?;
    let pool = pools::graph_pool(given.pool.device(call)?);
    for access in given.accesses.slice(given.access_count)? {
        access.resolve(call).and_then(|(device, protection)| pool.protect(device, protection))?;
    }
    let buffer = pool.set_aside(&*call.context()?, given.size, "a graph's allocation node")?;
    description.set(AllocationNode { address: buffer.address(), ..given })?;
    Ok(Work::Allocate(Arc::new(buffer)))
}

/// `CUDA_BATCH_MEM_OP_NODE_PARAMS`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct SignalNode<P = In<signals::Operation>> {
    pub context: Handle,
    pub count: u32,
    pub operations: P,
    pub flags: u32,
}

fn signal(call: Call, description: In<SignalNode>) -> Result<Work> {
    let SignalNode { count, operations, flags, .. } = description.get()?;
    signals::work(call, operations.slice(count as usize)?, flags)
}

fn free(call: Call, address: u64) -> Result<Work> {
    call.device()?.free_work(address)
}
