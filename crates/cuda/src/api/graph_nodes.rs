//! The kinds of graph node. Each has a function that turns its C description into work, and from that come the calls
//! that add such a node, change it in a graph and change it in an executable graph.

use std::sync::Arc;

use device::{Fill, MemoryKind, Place, Result, Shape, Work};

use super::copies::{self, Direction, Request};
use super::events::EVENTS;
use super::graphs::{self, Borrower, EXECUTABLES, node};
use super::launches::{self, Arguments};
use super::streams::{HostFunction, host_work};
use super::{driver_copies, unknown};
use crate::abi::{Dim3, In, Out};
use crate::call::{Api, Call};
use crate::entry_points::Registry;
use crate::handles::Handle;
use crate::library::FUNCTIONS;

/// Registers the calls that add a kind of node, and optionally the two that change it.
macro_rules! kind {
    ($registry:ident, $work:ident($($argument:ident),*), $add:literal $(, $set:literal, $set_later:literal)?) => {
        $registry.add($add, |call, out, graph, after, count $(, $argument)*| {
            add(out, graph, after, count, $work(call $(, $argument)*)?)
        });
        kind!(@change $registry, $work($($argument),*) $(, $set, $set_later)?);
    };
    (@change $registry:ident, $work:ident($($argument:ident),*)) => {};
    (@change $registry:ident, $work:ident($($argument:ident),*), $set:literal, $set_later:literal) => {
        $registry.add($set, |call, handle $(, $argument)*| {
            graphs::owner(handle)?.graph.set_work(node(handle), $work(call $(, $argument)*)?)
        });
        $registry.add($set_later, |call, executable, handle $(, $argument)*| {
            set_in_executable(executable, handle, $work(call $(, $argument)*)?)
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
    registry.add("cudaGraphExecChildGraphNodeSetParams cuGraphExecChildGraphNodeSetParams", set_child);
    registry.add("cudaGraphNodeGetType cuGraphNodeGetType", node_type);
    registry.add("cudaGraphKernelNodeGetParams cuGraphKernelNodeGetParams", describe_kernel);
    registry.add("cuGraphKernelNodeGetParams_v2", describe_kernel_v2);
    registry.add("cudaGraphMemsetNodeGetParams cuGraphMemsetNodeGetParams", describe_fill);
}

fn add(out: Out<Handle>, graph: Handle, after: In<Handle>, count: usize, work: Work) -> Result<()> {
    out.create(|| graphs::entry(graph)?.graph.add(work, &graphs::nodes(after, count)?).map(graphs::node_handle))
}

fn set_in_executable(executable: Handle, handle: Handle, work: Work) -> Result<()> {
    EXECUTABLES.change(executable, |executable| executable.schedule.set_work(node(handle), work))?
}

fn work_of(handle: Handle) -> Result<Work> {
    graphs::owner(handle)?.graph.work(node(handle))
}

fn node_type(_: Call, handle: Handle, out: Out<u32>) -> Result<()> {
    out.set(match work_of(handle)? {
        Work::Launch(_) => 0,
        Work::Copy(_) => 1,
        Work::Fill(_) => 2,
        Work::Host(_) => 3,
        Work::Graph(_) => 4,
        Work::Nothing => 5,
        Work::Wait(_) => 6,
        Work::Record(_) => 7,
        Work::Allocate(_) => 10,
        Work::Free(_) => 11,
    })
}

/// `cudaKernelNodeParams` and `CUDA_KERNEL_NODE_PARAMS_v1`.
#[derive(Clone, Copy)]
#[repr(C)]
struct KernelNode<A = Arguments, E = In<In<u8>>> {
    function: Handle,
    grid: Dim3,
    block: Dim3,
    dynamic_shared: u32,
    arguments: A,
    extra: E,
}

/// `CUDA_KERNEL_NODE_PARAMS_v2`, whose kernel counts if its function is null.
#[derive(Clone, Copy)]
#[repr(C)]
struct KernelNodeV2 {
    common: KernelNode<u64, u64>,
    kernel: Handle,
    context: Handle,
}

fn kernel(call: Call, description: In<KernelNode>) -> Result<Work> {
    let KernelNode { mut function, grid, block, dynamic_shared, arguments, extra } = description.get()?;
    if function == 0 && call.api == Api::Driver {
        function = description.cast::<KernelNodeV2>().get()?.kernel;
    }
    let shape = Shape { dynamic_shared: dynamic_shared.into(), ..Shape::new(grid.0, block.0) };
    launches::work(&**call.context()?, function, shape, arguments, extra)
}

fn describe_kernel(_: Call, handle: Handle, out: Out<KernelNode<u64, u64>>) -> Result<()> {
    let Work::Launch(launch) = work_of(handle)? else { return unknown("the node is not a kernel") };
    let (function, _) = FUNCTIONS.find(|function| function.is(launch.kernel()))?;
    // The pointers, and after them a copy of the values, which programs edit and hand back.
    let (parameters, bytes) = (&launch.kernel().function().parameters, launch.parameters());
    let first_value = parameters.len().next_multiple_of(2);
    let arguments = graphs::owner(handle)?.lend(
        Borrower::Node(node(handle)),
        first_value + bytes.len().div_ceil(8),
        |address, array| {
            let (pointers, values) = array.split_at_mut(first_value);
            for (pointer, parameter) in pointers.iter_mut().zip(parameters) {
                *pointer = address + first_value as u64 * 8 + u64::from(parameter.offset);
            }
            bytemuck::cast_slice_mut(values)[..bytes.len()].copy_from_slice(bytes);
        },
    );
    let Shape { grid, block, dynamic_shared, .. } = launch.shape();
    let (grid, block, dynamic_shared) = (Dim3(grid), Dim3(block), dynamic_shared as u32);
    out.set(KernelNode { function, grid, block, dynamic_shared, arguments, extra: 0 })
}

fn describe_kernel_v2(call: Call, handle: Handle, out: Out<KernelNodeV2>) -> Result<()> {
    describe_kernel(call, handle, out.cast())?;
    let common: KernelNode<u64, u64> = out.cast().input().get()?;
    out.set(KernelNodeV2 { common, kernel: common.function, context: call.context()?.handle })
}

fn copy(call: Call, description: In<u8>) -> Result<Work> {
    let request = match call.api {
        Api::Runtime => description.cast::<copies::Copy3d>().get()?.request(),
        Api::Driver => description.cast::<driver_copies::Copy3d>().get()?.request(),
    };
    request?.check(call).map(Work::Copy)
}

fn linear_copy(call: Call, to: u64, from: u64, bytes: u64, direction: Direction) -> Result<Work> {
    Request::between(to, from, bytes, direction)?.check(call).map(Work::Copy)
}

fn to_symbol(call: Call, symbol: u64, from: u64, bytes: u64, offset: u64, direction: Direction) -> Result<Work> {
    Request::to_symbol(call, symbol, from, bytes, offset, direction)?.check(call).map(Work::Copy)
}

fn from_symbol(call: Call, to: u64, symbol: u64, bytes: u64, offset: u64, direction: Direction) -> Result<Work> {
    Request::from_symbol(call, to, symbol, bytes, offset, direction)?.check(call).map(Work::Copy)
}

/// `cudaMemsetParams` and `CUDA_MEMSET_NODE_PARAMS`.
#[derive(Clone, Copy)]
#[repr(C)]
struct FillNode {
    address: u64,
    pitch: u64,
    value: u32,
    value_size: u32,
    /// In values.
    width: u64,
    rows: u64,
}

fn fill(call: Call, description: In<FillNode>) -> Result<Work> {
    let FillNode { address, pitch, value, value_size, width, rows } = description.get()?;
    let (place, extent) =
        (Place::device(address).pitched(pitch, 0), [width.saturating_mul(value_size.into()), rows, 1]);
    Fill::new(call.device()?, place, value, value_size, extent).map(Work::Fill)
}

fn describe_fill(_: Call, handle: Handle, out: Out<FillNode>) -> Result<()> {
    let Work::Fill(fill) = work_of(handle)? else { return unknown("the node is not a memset") };
    let (place, value, value_size, [bytes, rows, _]) = fill.parts();
    let width = bytes / u64::from(value_size);
    out.set(FillNode { address: place.address(), pitch: place.pitch(), value, value_size, width, rows })
}

/// `cudaHostNodeParams` and `CUDA_HOST_NODE_PARAMS`.
#[derive(Clone, Copy)]
#[repr(C)]
struct HostNode(HostFunction, usize);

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
    graphs::entry(graph)?.graph.schedule().map(Work::Graph)
}

fn set_child(call: Call, executable: Handle, handle: Handle, graph: Handle) -> Result<()> {
    set_in_executable(executable, handle, child(call, graph)?)
}

fn empty(_: Call) -> Result<Work> {
    Ok(Work::Nothing)
}

/// `cudaMemAllocNodeParams` and `CUDA_MEM_ALLOC_NODE_PARAMS`.
#[derive(Clone, Copy)]
#[repr(C)]
struct AllocationNode {
    pool_properties: [u64; 11],
    peer_accesses: [u64; 2],
    size: u64,
    address: u64,
}

fn allocate(call: Call, description: Out<AllocationNode>) -> Result<Work> {
    let given = description.input().get()?;
    let buffer = call.context()?.allocate_buffer(MemoryKind::Device, given.size, "a graph's allocation node")?;
    description.set(AllocationNode { address: buffer.address(), ..given })?;
    Ok(Work::Allocate(Arc::new(buffer)))
}

fn free(call: Call, address: u64) -> Result<Work> {
    call.device()?.free_work(address)
}
