//! Reads nodes back: turns their work into the C descriptions that would make it.

use device::{Launch, Result, Shape, Status, Work};

use super::nodes::{AllocationNode, FillNode, HostNode, KernelNode, KernelNodeV2, SignalNode, kind, reshaped};
use super::{Borrower, node, owner, publish};
use crate::abi::{Dim3, In, Out};
use crate::api::events::EVENTS;
use crate::api::launches::Attribute;
use crate::api::signals::Operation;
use crate::api::{copies, driver_copies, pools, unknown};
use crate::call::{Api, Call};
use crate::entry_points::Registry;
use crate::handles::Handle;
use crate::library::FUNCTIONS;

type AttributeValue = [u64; 8];

/// The launch attributes that a kernel node has.
const ATTRIBUTES: [u32; 9] = [1, Attribute::COOPERATIVE, Attribute::CLUSTER, 5, 8, 9, 10, 11, 14];

pub fn register(registry: &mut Registry) {
    registry.add("cudaGraphNodeGetType cuGraphNodeGetType", node_type);
    registry.add("cudaGraphKernelNodeGetParams cuGraphKernelNodeGetParams", kernel);
    registry.add("cuGraphKernelNodeGetParams_v2", kernel_v2);
    registry.add("cudaGraphMemcpyNodeGetParams cuGraphMemcpyNodeGetParams", copy);
    registry.add("cudaGraphMemsetNodeGetParams cuGraphMemsetNodeGetParams", fill);
    registry.add("cudaGraphHostNodeGetParams cuGraphHostNodeGetParams", host);
    registry.add("cudaGraphChildGraphNodeGetGraph cuGraphChildGraphNodeGetGraph", child);
    registry.add("cudaGraphEventRecordNodeGetEvent cuGraphEventRecordNodeGetEvent", event::<true>);
    registry.add("cudaGraphEventWaitNodeGetEvent cuGraphEventWaitNodeGetEvent", event::<false>);
    registry.add("cudaGraphMemAllocNodeGetParams cuGraphMemAllocNodeGetParams", allocation);
    registry.add("cudaGraphMemFreeNodeGetParams cuGraphMemFreeNodeGetParams", free);
    registry.add("cuGraphBatchMemOpNodeGetParams", signals);
    registry
        .add("cudaGraphKernelNodeGetAttribute cuGraphKernelNodeGetAttribute", |_: Call, handle, id, out: Out<_>| {
            out.set(attribute(handle, id)?)
        });
    registry
        .add("cudaGraphKernelNodeSetAttribute cuGraphKernelNodeSetAttribute", |_: Call, handle, id, value: In<_>| {
            set_attribute(handle, id, value.get()?)
        });
    registry.add("cudaGraphKernelNodeCopyAttributes cuGraphKernelNodeCopyAttributes", |_: Call, to, from| {
        ATTRIBUTES.into_iter().try_for_each(|id| set_attribute(to, id, attribute(from, id)?))
    });
}

fn work_of(handle: Handle) -> Result<Work> {
    owner(handle)?.graph.work(node(handle))
}

fn another_kind<T>() -> Result<T> {
    unknown("the node is of another kind")
}

fn launch_of(handle: Handle) -> Result<Launch> {
    if let Work::Launch(launch) = work_of(handle)? { Ok(launch) } else { another_kind() }
}

fn node_type(_: Call, handle: Handle, out: Out<u32>) -> Result<()> {
    out.set(match work_of(handle)? {
        Work::Launch(_) => kind::KERNEL,
        Work::Copy(_) => kind::COPY,
        Work::Fill(_) => kind::FILL,
        Work::Host(_) | Work::Call(..) => kind::HOST,
        Work::Graph(_) | Work::Child(_) => kind::CHILD,
        Work::Nothing => kind::EMPTY,
        Work::Wait(_) => kind::WAIT,
        Work::Record(_) => kind::RECORD,
        Work::Allocate(_) => kind::ALLOCATE,
        Work::Free(_) => kind::FREE,
        Work::Signals(_) => kind::SIGNALS,
        Work::Conditional(_) | Work::Branch(_) => kind::CONDITIONAL,
    })
}

fn kernel(_: Call, handle: Handle, out: Out<KernelNode<u64, u64>>) -> Result<()> {
    let launch = launch_of(handle)?;
    let (function, _) = FUNCTIONS.find(|function| function.is(launch.kernel()))?;
    // The pointers, and after them a copy of the values, which programs edit and hand back.
    let (parameters, bytes) = (&launch.kernel().function().parameters, launch.parameters());
    let first_value = parameters.len().next_multiple_of(2);
    let arguments =
        owner(handle)?.lend(Borrower::Node(node(handle)), first_value + bytes.len().div_ceil(8), |address, array| {
            let (pointers, values) = array.split_at_mut(first_value);
            for (pointer, parameter) in pointers.iter_mut().zip(parameters) {
                *pointer = address + first_value as u64 * 8 + u64::from(parameter.offset);
            }
            bytemuck::cast_slice_mut(values)[..bytes.len()].copy_from_slice(bytes);
        });
    let Shape { grid, block, dynamic_shared, .. } = launch.shape();
    let (grid, block, dynamic_shared) = (Dim3(grid), Dim3(block), dynamic_shared as u32);
    out.set(KernelNode { function, grid, block, dynamic_shared, arguments, extra: 0 })
}

fn kernel_v2(call: Call, handle: Handle, out: Out<KernelNodeV2>) -> Result<()> {
    kernel(call, handle, out.cast())?;
    let common: KernelNode<u64, u64> = out.cast().input().get()?;
    out.set(KernelNodeV2 { common, kernel: common.function, context: call.context()?.handle })
}

fn attribute(handle: Handle, id: u32) -> Result<AttributeValue> {
    Status::InvalidValue.unless(ATTRIBUTES.contains(&id), "a kernel node has no such attribute")?;
    let (shape, mut words) = (launch_of(handle)?.shape(), [0; 16]);
    match id {
        Attribute::COOPERATIVE => words[0] = shape.cooperative.into(),
        Attribute::CLUSTER => words[..3].copy_from_slice(&shape.cluster.unwrap_or_default()),
        _ => return Ok(owner(handle)?.hints.lock().attributes.get(&(node(handle), id)).copied().unwrap_or_default()),
    }
    Ok(bytemuck::cast::<[u32; 16], _>(words))
}

fn set_attribute(handle: Handle, id: u32, value: AttributeValue) -> Result<()> {
    let (entry, launch) = (attribute(handle, id).and(owner(handle))?, launch_of(handle)?);
    let mut shape = launch.shape();
    Attribute::new(id, bytemuck::cast(value)).apply(&mut shape)?;
    entry.graph.set_work(node(handle), Work::Launch(reshaped(&launch, shape)?))?;
    entry.hints.lock().attributes.insert((node(handle), id), value);
    Ok(())
}

fn copy(call: Call, handle: Handle, out: Out<u8>) -> Result<()> {
    let Work::Copy(transfer) = work_of(handle)? else { return another_kind() };
    match call.api {
        Api::Runtime => out.cast().set(copies::Copy3d::describe(call.device()?, &transfer)),
        Api::Driver => out.cast().set(driver_copies::Copy3d::describe(call.device()?, &transfer)),
    }
}

fn fill(_: Call, handle: Handle, out: Out<FillNode>) -> Result<()> {
    let Work::Fill(fill) = work_of(handle)? else { return another_kind() };
    let (place, value, value_size, [bytes, rows, _]) = fill.parts();
    let width = bytes / u64::from(value_size);
    out.set(FillNode { address: place.address(), pitch: place.pitch(), value, value_size, width, rows })
}

fn host(_: Call, handle: Handle, out: Out<HostNode>) -> Result<()> {
    let Work::Call(function, data) = work_of(handle)? else { return another_kind() };
    out.set(HostNode(Some(function), data))
}

fn child(_: Call, handle: Handle, out: Out<Handle>) -> Result<()> {
    let Work::Child(child) = work_of(handle)? else { return another_kind() };
    out.set(publish(&child, Some(&owner(handle)?.graph)))
}

fn event<const RECORD: bool>(_: Call, handle: Handle, out: Out<Handle>) -> Result<()> {
    match (work_of(handle)?, RECORD) {
        (Work::Record(event), true) | (Work::Wait(event), false) => out.set(EVENTS.find(|it| it.event == event)?.0),
        _ => another_kind(),
    }
}

fn allocation(call: Call, handle: Handle, out: Out<AllocationNode>) -> Result<()> {
    let Work::Allocate(buffer) = work_of(handle)? else { return another_kind() };
    let info = call.device()?.memory_at(buffer.address()).expect("a buffer is described while it lives");
    let pool = pools::Properties::of(info.device);
    out.set(AllocationNode { pool, accesses: In::ABSENT, access_count: 0, size: info.size, address: info.address })
}

fn free(_: Call, handle: Handle, out: Out<u64>) -> Result<()> {
    if let Work::Free(address) = work_of(handle)? { out.set(address) } else { another_kind() }
}

fn signals(call: Call, handle: Handle, out: Out<SignalNode<u64>>) -> Result<()> {
    let Work::Signals(signals) = work_of(handle)? else { return another_kind() };
    let words: Vec<u64> = signals.iter().flat_map(|&signal| Operation::words(signal)).collect();
    let operations =
        owner(handle)?.lend(Borrower::Node(node(handle)), words.len(), |_, lent| lent.copy_from_slice(&words));
    out.set(SignalNode { context: call.context()?.handle, count: signals.len() as u32, operations, flags: 0 })
}
