//! Executable graphs.

use device::{Error, Result, Schedule, Status, UpdateFailure, Work};

use super::{entry, node, node_handle};
use crate::abi::Out;
use crate::api::check_flags;
use crate::call::Call;
use crate::entry_points::Registry;
use crate::handles::{Handle, Table};

const FREE_ON_LAUNCH: u64 = 1;
const DEVICE_LAUNCH: u64 = 4;

static EXECUTABLES: Table<Executable> = Table::new(Status::InvalidValue);

#[derive(Clone)]
struct Executable {
    schedule: Schedule,
    flags: u64,
}

pub fn register(registry: &mut Registry) {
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
    registry.add("cudaGraphExecUpdate cuGraphExecUpdate_v2", |_: Call, executable, graph, out: Out<UpdateResult>| {
        update(executable, graph, |result, culprit| out.offer(UpdateResult { result, culprit, culprit_source: 0 }))
    });
    registry.add("cuGraphExecUpdate", |_: Call, executable, graph, node: Out<Handle>, out: Out<u32>| {
        update(executable, graph, |result, culprit| {
            out.offer(result);
            node.offer(culprit);
        })
    });
    registry.add("cudaGraphNodeSetEnabled cuGraphNodeSetEnabled", |_: Call, executable, handle, enabled: u32| {
        EXECUTABLES.change(executable, |executable| executable.schedule.set_enabled(node(handle), enabled != 0))?
    });
    registry.add("cudaGraphNodeGetEnabled cuGraphNodeGetEnabled", |_: Call, executable, handle, out: Out<u32>| {
        out.set(EXECUTABLES.get(executable)?.schedule.is_enabled(node(handle))?.into())
    });
}

pub fn set_work(executable: Handle, handle: Handle, work: Work) -> Result<()> {
    EXECUTABLES.change(executable, |executable| executable.schedule.set_work(node(handle), work))?
}

fn instantiate(call: Call, out: Out<Handle>, graph: Handle, flags: u64) -> Result<()> {
    call.context().and(check_flags(flags.try_into().unwrap_or(u32::MAX), 0b1111))?;
    if flags & DEVICE_LAUNCH != 0 {
        Status::InvalidValue.unless(flags & FREE_ON_LAUNCH == 0, "a kernel cannot launch a graph that frees")?;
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
    let (stream, Executable { schedule, flags }) = (call.stream(stream)?, EXECUTABLES.get(executable)?);
    stream.context().forbid_during_capture(|capturing| capturing == stream.id())?;
    let in_use = |address| stream.context().device().memory_at(address).is_some_and(|info| info.in_use);
    let unfreed = schedule.steps().any(|work| matches!(work, Work::Allocate(buffer) if in_use(buffer.address())));
    Status::InvalidValue.unless(!unfreed || flags & FREE_ON_LAUNCH != 0, "what it allocated last time is not freed")?;
    stream.submit(Work::Graph(schedule))
}

/// `CUgraphExecUpdateResultInfo`.
#[repr(C)]
struct UpdateResult {
    result: u32,
    culprit: Handle,
    culprit_source: Handle,
}

/// `tell` is given a `CUgraphExecUpdateResult` and the node to blame.
fn update(executable: Handle, graph: Handle, tell: impl FnOnce(u32, Handle)) -> Result<()> {
    let new = entry(graph)?.graph.schedule()?;
    let (result, culprit) = match EXECUTABLES.change(executable, |old| old.schedule.update(&new))? {
        Ok(()) => (0, 0),
        Err(UpdateFailure::Topology) => (2, 0),
        Err(UpdateFailure::KindOfNode(node)) => (3, node_handle(node)),
    };
    tell(result, culprit);
    Status::GraphUpdateFailure.unless(result == 0, "the graphs differ in more than their parameters")
}
