//! Stream capture, and its modes, which say in which threads unsafe calls spoil a capture.

use std::cell::Cell;
use std::sync::Arc;

use device::{Graph, Result, Status};
use parking_lot::Mutex;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::graphs::{self, Borrower, EdgeData};
use super::{check_flags, streams};
use crate::abi::{In, Out};
use crate::call::{Call, Context};
use crate::entry_points::Registry;
use crate::handles::Handle;

const GLOBAL: u32 = 0;
const RELAXED: u32 = 2;

/// By the id of the stream that began the capture.
static CAPTURES: Mutex<FxHashMap<u64, Capture>> = Mutex::new(FxHashMap::with_hasher(FxBuildHasher));

thread_local!(static MODE: Cell<u32> = const { Cell::new(GLOBAL) });

#[derive(Clone, Copy)]
struct Capture {
    mode: u32,
    thread: libc::pthread_t,
    /// A graph that the program only comes to own if the capture ends well.
    own_graph: Option<Handle>,
}

pub fn register(registry: &mut Registry) {
    registry.add("cuStreamBeginCapture", |call, stream| begin(call, stream, GLOBAL));
    registry.add("cudaStreamBeginCapture cuStreamBeginCapture_v2", begin);
    registry.add("cudaStreamBeginCaptureToGraph cuStreamBeginCaptureToGraph", begin_in_graph);
    registry.add("cudaStreamEndCapture cuStreamEndCapture", end);
    registry
        .add("cudaStreamIsCapturing cuStreamIsCapturing", |call, stream, out| status(call, stream, out, Out::DECLINED));
    registry.add("cudaStreamGetCaptureInfo cuStreamGetCaptureInfo", status);
    registry
        .add("cudaStreamGetCaptureInfo_v2 cuStreamGetCaptureInfo_v2", |call, on, status, id, graph, nodes, count| {
            info(call, on, status, id, graph, nodes, Out::DECLINED, count)
        });
    registry.add("cudaStreamGetCaptureInfo_v3 cuStreamGetCaptureInfo_v3", info);
    registry.add(
        "cudaStreamUpdateCaptureDependencies cuStreamUpdateCaptureDependencies",
        |call, on, nodes, count, flags| update_dependencies(call, on, nodes, In::ABSENT, count, flags),
    );
    registry.add("cudaStreamUpdateCaptureDependencies_v2 cuStreamUpdateCaptureDependencies_v2", update_dependencies);
    registry.add("cudaThreadExchangeStreamCaptureMode cuThreadExchangeStreamCaptureMode", exchange_mode);
}

fn this_thread() -> libc::pthread_t {
    // SAFETY: this call has no preconditions.
    unsafe { libc::pthread_self() }
}

/// Whether a capture has made this graph and not yet ended.
pub fn is_target(graph: Handle) -> bool {
    CAPTURES.lock().values().any(|capture| capture.own_graph == Some(graph))
}

fn check_mode(mode: u32) -> Result<()> {
    Status::InvalidValue.unless(mode <= RELAXED, "there is no such capture mode")
}

/// For a call that waits or allocates: a graph would not replay it, and a host function must not make it.
pub fn check_unsafe_call(context: &device::Context) -> Result<()> {
    Status::NotPermitted.unless(!device::is_in_host_function(), "a host function cannot call CUDA")?;
    let (own_mode, captures) = (MODE.get(), CAPTURES.lock());
    let forbids = |capture: &Capture| {
        let in_this_thread = capture.thread == this_thread() && capture.mode != RELAXED;
        own_mode != RELAXED && in_this_thread || own_mode == GLOBAL && capture.mode == GLOBAL
    };
    context.forbid_during_capture(|stream| captures.get(&stream).is_some_and(forbids))
}

impl Call {
    /// The context, for a call such as `cudaMalloc`.
    pub fn context_outside_capture(self) -> Result<Arc<Context>> {
        let context = self.context()?;
        check_unsafe_call(&context).map(|()| context)
    }
}

fn begin(call: Call, stream: Handle, mode: u32) -> Result<()> {
    let (stream, graph) = (call.stream(stream)?, Graph::default());
    check_mode(mode).and_then(|()| stream.begin_capture(&graph, &[]))?;
    let own_graph = Some(graphs::publish(&graph, None));
    CAPTURES.lock().insert(stream.id(), Capture { mode, thread: this_thread(), own_graph });
    Ok(())
}

fn begin_in_graph(
    call: Call,
    stream: Handle,
    graph: Handle,
    after: In<Handle>,
    edges: In<EdgeData>,
    count: usize,
    mode: u32,
) -> Result<()> {
    let stream = call.stream(stream)?;
    check_mode(mode).and(graphs::check_plain_edges(edges, count))?;
    stream.begin_capture(&graphs::entry(graph)?.graph, &graphs::nodes(after, count)?)?;
    CAPTURES.lock().insert(stream.id(), Capture { mode, thread: this_thread(), own_graph: None });
    Ok(())
}

fn end(call: Call, stream: Handle, out: Out<Handle>) -> Result<()> {
    let stream = call.stream(stream)?;
    out.offer(0);
    let capture = CAPTURES.lock().remove(&stream.id());
    let allowed = capture.is_none_or(|it| it.mode == RELAXED || it.thread == this_thread());
    // From the wrong thread it ends too, but gives no graph.
    let ended = stream.end_capture();
    let graph = Status::CaptureWrongThread.unless(allowed, "the capture began in another thread").and(ended);
    let graph = graph.inspect_err(|_| drop(capture.and_then(|capture| capture.own_graph).map(graphs::forget)))?;
    out.offer(graphs::graph_handle(&graph));
    Ok(())
}

fn status(call: Call, stream: Handle, status: Out<u32>, id: Out<u64>) -> Result<()> {
    info(call, stream, status, id, Out::DECLINED, Out::DECLINED, Out::DECLINED, Out::DECLINED)
}

fn info(
    call: Call,
    stream: Handle,
    status: Out<u32>,
    id: Out<u64>,
    graph: Out<Handle>,
    nodes: Out<u64>,
    edges: Out<u64>,
    count: Out<usize>,
) -> Result<()> {
    let stream = call.stream(stream)?;
    let Some(info) = stream.capture_info() else {
        let implicit = streams::is_legacy(&stream) && stream.context().has_blocking_capture();
        return Status::CaptureImplicit
            .unless(!implicit, "a blocking stream is capturing")
            .and_then(|()| status.set(0));
    };
    let handle = graphs::graph_handle(&info.graph);
    id.offer(info.graph.id());
    graph.offer(handle);
    count.offer(info.dependencies.len());
    if !nodes.is_null() {
        let handles: Vec<Handle> = info.dependencies.into_iter().map(graphs::node_handle).collect();
        // The edges' data follows the nodes, and is all zeros.
        let fill = |_, array: &mut [u64]| array[..handles.len()].copy_from_slice(&handles);
        let address = graphs::entry(handle)?.lend(Borrower::Stream(stream.id()), 2 * handles.len(), fill);
        nodes.set(address)?;
        edges.offer(address + size_of_val(&handles[..]) as u64);
    }
    status.set(if info.valid { 1 } else { 2 })
}

fn update_dependencies(
    call: Call,
    stream: Handle,
    nodes: In<Handle>,
    edges: In<EdgeData>,
    count: usize,
    flags: u32,
) -> Result<()> {
    const REPLACE: u32 = 1;
    check_flags(flags, REPLACE).and(graphs::check_plain_edges(edges, count))?;
    call.stream(stream)?.set_capture_dependencies(&graphs::nodes(nodes, count)?, flags == REPLACE)
}

fn exchange_mode(_: Call, mode: Out<u32>) -> Result<()> {
    let new = mode.input().get()?;
    check_mode(new).and_then(|()| mode.set(MODE.replace(new)))
}
