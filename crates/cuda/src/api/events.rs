//! Events.

use device::{Event, Result, Status, Stream, Work};

use super::{capture, check_flags, streams};
use crate::abi::Out;
use crate::call::{Call, Context};
use crate::entry_points::Registry;
use crate::handles::{Handle, Table};

const DISABLE_TIMING: u32 = 2;
const INTERPROCESS: u32 = 4;
/// During a capture, the record or the wait becomes a node of the graph.
const EXTERNAL: u32 = 1;

pub static EVENTS: Table<Entry> = Table::new(Status::InvalidHandle);

#[derive(Clone)]
pub struct Entry {
    pub event: Event,
    pub context: device::Context,
    timed: bool,
}

pub fn register(registry: &mut Registry) {
    registry.add("cudaEventCreate", |call, out| create(call, out, 0));
    registry.add("cudaEventCreateWithFlags cuEventCreate", create);
    registry.add("cudaEventDestroy cuEventDestroy cuEventDestroy_v2", |_: Call, event| {
        EVENTS.remove(event)?.context.check()
    });
    registry.add("cudaEventRecord cuEventRecord", |call, event, stream| record(call, event, stream, 0));
    registry.add("cudaEventRecordWithFlags cuEventRecordWithFlags", record);
    registry.add("cudaStreamWaitEvent cuStreamWaitEvent", wait);
    registry.add("cudaEventSynchronize cuEventSynchronize", |_: Call, event| awaited(event)?.synchronize());
    registry.add("cudaEventQuery cuEventQuery", |_: Call, event| streams::ready(awaited(event)?.is_done()?));
    registry.add("cudaEventElapsedTime cudaEventElapsedTime_v2 cuEventElapsedTime cuEventElapsedTime_v2", elapsed);
}

fn create(call: Call, out: Out<Handle>, flags: u32) -> Result<()> {
    let (context, timed) = (call.context()?, flags & DISABLE_TIMING == 0);
    check_flags(flags, if timed { 0b011 } else { 0b111 })?;
    out.create(|| Ok(add(&context, if flags & INTERPROCESS != 0 { Event::shared()? } else { Event::default() }, timed)))
}

pub fn add(context: &Context, event: Event, timed: bool) -> Handle {
    EVENTS.add(Entry { event, context: (**context).clone(), timed })
}

fn awaited(handle: Handle) -> Result<Event> {
    let Entry { event, context, .. } = EVENTS.get(handle)?;
    context.check().and_then(|()| event.check_not_captured()).and_then(|()| capture::check_unsafe_call(&context))?;
    Ok(event)
}

fn add_node(stream: &Stream, work: Work) -> Result<()> {
    Status::IllegalState.unless(stream.capture_info().is_some(), "that flag is only for a capturing stream")?;
    stream.submit(work)
}

pub fn record(call: Call, event: Handle, stream: Handle, flags: u32) -> Result<()> {
    check_flags(flags, EXTERNAL)?;
    let (stream, Entry { event, context, .. }) = (call.stream(stream)?, EVENTS.get(event)?);
    Status::InvalidHandle.unless(context.id() == stream.context().id(), "the event belongs to another context")?;
    if flags == EXTERNAL { add_node(&stream, Work::Record(event)) } else { stream.record(&event) }
}

fn wait(call: Call, stream: Handle, event: Handle, flags: u32) -> Result<()> {
    check_flags(flags, EXTERNAL)?;
    let (stream, event) = (call.stream(stream)?, EVENTS.get(event)?.event);
    if flags == EXTERNAL { add_node(&stream, Work::Wait(event)) } else { stream.wait(&event) }
}

fn elapsed(_: Call, milliseconds: Out<f32>, start: Handle, end: Handle) -> Result<()> {
    let (start, end) = (EVENTS.get(start)?, EVENTS.get(end)?);
    Status::InvalidHandle.unless(start.timed && end.timed, "an event was created without timing")?;
    milliseconds.set((end.event.seconds_since(&start.event)? * 1000.0) as f32)
}
