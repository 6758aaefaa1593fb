//! Streams, and host functions in them.

use std::sync::Arc;

use device::{Result, Status, Stream, Work};
use parking_lot::Mutex;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{capture, check_flags, unknown};
use crate::abi::{In, Out};
use crate::call::{Call, Context};
use crate::entry_points::Registry;
use crate::handles::{Handle, Table};

const LEGACY: Handle = 1;
const PER_THREAD: Handle = 2;
const NON_BLOCKING: u32 = 1;
/// Lower numbers are more urgent. Priorities are only a hint, and have no effect here.
const GREATEST_PRIORITY: i32 = -5;

pub static STREAMS: Table<Stream> = Table::new(Status::InvalidHandle);

/// `CUstreamAttrValue`, by stream id and attribute. These too are hints.
static ATTRIBUTES: Mutex<FxHashMap<(u64, u32), AttributeValue>> = Mutex::new(FxHashMap::with_hasher(FxBuildHasher));
type AttributeValue = [u64; 8];
const PRIORITY: u32 = 8;
const STREAM_ATTRIBUTES: [u32; 5] = [1, 3, PRIORITY, 9, 10];

pub fn register(registry: &mut Registry) {
    registry.add("cudaStreamCreate", |call, out| create(call, out, 0, 0));
    registry.add("cudaStreamCreateWithFlags cuStreamCreate", |call, out, flags| create(call, out, flags, 0));
    registry.add("cudaStreamCreateWithPriority cuStreamCreateWithPriority", create);
    registry.add("cudaStreamDestroy cuStreamDestroy cuStreamDestroy_v2", destroy);
    registry
        .add("cudaStreamSynchronize cuStreamSynchronize", |call: Call, stream| awaited(call, stream)?.synchronize());
    registry.add("cudaStreamQuery cuStreamQuery", |call: Call, stream| ready(awaited(call, stream)?.is_done()?));
    registry.add("cudaStreamGetFlags cuStreamGetFlags", flags);
    registry.add("cudaStreamGetPriority cuStreamGetPriority", priority);
    registry.add("cudaStreamGetId cuStreamGetId", |call: Call, stream, out: Out<u64>| {
        out.set(call.stream(stream)?.id() + 1)
    });
    registry.add("cudaStreamGetDevice cuStreamGetDevice", device);
    registry.add("cuStreamGetCtx", |call, stream, out| context(call, stream, out, Out::DECLINED));
    registry.add("cuStreamGetCtx_v2", context);
    registry.add("cudaDeviceGetStreamPriorityRange cuCtxGetStreamPriorityRange", priority_range);
    registry.add("cudaStreamGetAttribute cuStreamGetAttribute", attribute);
    registry.add("cudaStreamSetAttribute cuStreamSetAttribute", set_attribute);
    registry.add("cudaStreamCopyAttributes cuStreamCopyAttributes", copy_attributes);
    registry.add("cudaLaunchHostFunc cuLaunchHostFunc", launch_host_function);
    registry.add("cudaStreamAddCallback cuStreamAddCallback", add_callback);
}

impl Call {
    pub fn stream(self, handle: Handle) -> Result<Stream> {
        match (handle, self.per_thread) {
            (LEGACY, _) | (0, false) => Ok(self.context()?.default_stream()),
            (PER_THREAD, _) | (0, true) => Ok(self.context()?.thread_stream()),
            _ => {
                let stream = STREAMS.get(handle)?;
                stream.context().check().map(|()| stream)
            }
        }
    }
}

fn awaited(call: Call, handle: Handle) -> Result<Stream> {
    let stream = call.stream(handle)?;
    // That the default stream would wait for a capture is the more telling error.
    if !(is_legacy(&stream) && stream.context().has_blocking_capture()) {
        capture::check_unsafe_call(stream.context())?;
    }
    Ok(stream)
}

pub fn is_legacy(stream: &Stream) -> bool {
    stream.id() == stream.context().default_stream().id()
}

pub fn ready(done: bool) -> Result<()> {
    Status::NotReady.unless(done, "the work is not done yet")
}

fn create(call: Call, out: Out<Handle>, flags: u32, priority: i32) -> Result<()> {
    check_flags(flags, NON_BLOCKING)?;
    let stream = call.context()?.create_stream(flags != NON_BLOCKING);
    out.create(|| {
        let mut value = AttributeValue::default();
        value[0] = (priority.clamp(GREATEST_PRIORITY, 0) as u32).into();
        ATTRIBUTES.lock().extend((priority < 0).then_some(((stream.id(), PRIORITY), value)));
        Ok(STREAMS.add(stream))
    })
}

fn destroy(_: Call, handle: Handle) -> Result<()> {
    let stream = STREAMS.remove(handle)?;
    STREAM_ATTRIBUTES.into_iter().for_each(|attribute| _ = ATTRIBUTES.lock().remove(&(stream.id(), attribute)));
    stream.context().check()
}

fn flags(call: Call, stream: Handle, out: Out<u32>) -> Result<()> {
    out.set(if call.stream(stream)?.is_blocking() { 0 } else { NON_BLOCKING })
}

fn priority(call: Call, stream: Handle, out: Out<u32>) -> Result<()> {
    out.set(stored(call, stream, PRIORITY)?[0] as u32)
}

fn device(call: Call, stream: Handle, out: Out<i32>) -> Result<()> {
    out.set(call.stream(stream)?.context().device().ordinal().into())
}

fn context(call: Call, stream: Handle, out: Out<Handle>, green: Out<Handle>) -> Result<()> {
    let context = Context::with_id(call.stream(stream)?.context().id());
    green.offer(0);
    out.set(context.ok_or(Status::ContextIsDestroyed.because("the stream's context was destroyed"))?.handle)
}

fn priority_range(call: Call, least: Out<i32>, greatest: Out<i32>) -> Result<()> {
    call.context()?;
    least.offer(0);
    greatest.offer(GREATEST_PRIORITY);
    Ok(())
}

fn key(call: Call, stream: Handle, attribute: u32) -> Result<(u64, u32)> {
    Status::InvalidValue.unless(STREAM_ATTRIBUTES.contains(&attribute), "a stream has no such attribute")?;
    Ok((call.stream(stream)?.id(), attribute))
}

fn stored(call: Call, stream: Handle, attribute: u32) -> Result<AttributeValue> {
    let key = key(call, stream, attribute)?;
    Ok(ATTRIBUTES.lock().get(&key).copied().unwrap_or_default())
}

fn attribute(call: Call, stream: Handle, attribute: u32, out: Out<AttributeValue>) -> Result<()> {
    out.set(stored(call, stream, attribute)?)
}

fn set_attribute(call: Call, stream: Handle, attribute: u32, value: In<AttributeValue>) -> Result<()> {
    let (key, value) = (key(call, stream, attribute)?, value.get()?);
    ATTRIBUTES.lock().insert(key, value);
    Ok(())
}

fn copy_attributes(call: Call, to: Handle, from: Handle) -> Result<()> {
    for attribute in STREAM_ATTRIBUTES {
        let (key, value) = (key(call, to, attribute)?, stored(call, from, attribute)?);
        ATTRIBUTES.lock().insert(key, value);
    }
    Ok(())
}

pub type HostFunction = Option<extern "C" fn(usize)>;

/// Unlike a callback, a host function does not run after a fault.
pub fn host_work(function: HostFunction, data: usize) -> Result<Work> {
    let Some(function) = function else { return unknown("the function is null") };
    Ok(Work::Call(function, data))
}

fn launch_host_function(call: Call, stream: Handle, function: HostFunction, data: usize) -> Result<()> {
    call.stream(stream)?.submit(host_work(function, data)?)
}

type Callback = Option<extern "C" fn(Handle, i32, usize)>;

fn add_callback(call: Call, handle: Handle, callback: Callback, data: usize, flags: u32) -> Result<()> {
    let stream = call.stream(handle)?;
    let Some(callback) = callback.filter(|_| flags == 0) else { return unknown("the callback or its flags are wrong") };
    stream.context().forbid_during_capture(|capturing| capturing == stream.id())?;
    let code = move |status: Result<()>| status.map_or_else(|error| call.code(error.status), |()| 0);
    stream.submit(Work::Host(Arc::new(move |status| callback(handle, code(status), data))))
}
