//! Contexts, their limits and their hints.

use device::{Error, Limit, Result, Status};

use super::{arrays, capture, check_flags, events, ipc, peers, streams, unknown};
use crate::abi::{In, Out};
use crate::call::{CONTEXTS, CURRENT, Call, Context, Primary, hold_primary, set_current};
use crate::entry_points::Registry;
use crate::handles::{Handle, PRIMARY_CONTEXTS, ThreadStack, new_handle};
use crate::library::Library;

const KNOWN_FLAGS: u32 = 0xff;
const MAP_HOST: u32 = 0x08;
/// The version of the context ABI, which has not changed since CUDA 3.2.
const API_VERSION: u32 = 3020;
const FOUR_BYTE_BANKS: u32 = 1;

pub fn register(registry: &mut Registry) {
    registry.add("cuDevicePrimaryCtxRetain", retain_primary);
    registry.add("cuDevicePrimaryCtxRelease cuDevicePrimaryCtxRelease_v2", release_primary);
    registry.add("cuDevicePrimaryCtxReset cuDevicePrimaryCtxReset_v2", reset_primary);
    registry.add("cuDevicePrimaryCtxSetFlags cuDevicePrimaryCtxSetFlags_v2", set_primary_flags);
    registry.add("cuDevicePrimaryCtxGetState", primary_state);
    registry.add("cudaDeviceReset cudaThreadExit", |call| reset_primary(call, current_ordinal(call)?));
    registry.add("cudaInitDevice", init_device);
    registry.add("cudaSetDeviceFlags", |call, flags| set_primary_flags(call, current_ordinal(call)?, flags));
    registry.add("cudaGetDeviceFlags", device_flags);

    registry.add("cuCtxCreate_v2", create);
    registry.add("cuCtxCreate_v3", create_with_affinity);
    registry.add("cuCtxCreate_v4", create_with_parameters);
    registry.add("cuCtxDestroy cuCtxDestroy_v2", destroy);
    registry.add("cuCtxAttach", attach);
    registry.add("cuCtxDetach", detach);
    registry.add("cuCtxPushCurrent cuCtxPushCurrent_v2", push);
    registry.add("cuCtxPopCurrent cuCtxPopCurrent_v2", pop);
    registry.add("cuCtxSetCurrent", make_current);
    registry.add("cuCtxGetCurrent", current);
    registry.add("cuCtxGetDevice", |call, out| device_of(call, out, 0));
    registry.add("cuCtxGetDevice_v2", device_of);
    registry.add("cuCtxGetId", |call, handle, out: Out<u64>| out.set(named(call, handle)?.id()));
    registry.add("cuCtxGetApiVersion", |call, handle, out: Out<u32>| named(call, handle).and(out.set(API_VERSION)));
    registry.add("cuCtxGetFlags", |call: Call, out: Out<u32>| out.set(call.context()?.hints.lock().flags));
    registry.add("cuCtxSetFlags", set_flags);
    registry.add("cudaDeviceSynchronize cudaThreadSynchronize cuCtxSynchronize", |call| synchronize(call, 0));
    registry.add("cuCtxSynchronize_v2", synchronize);

    registry.add("cudaDeviceGetLimit cudaThreadGetLimit cuCtxGetLimit", get_limit);
    registry.add("cudaDeviceSetLimit cudaThreadSetLimit cuCtxSetLimit", set_limit);
    registry.add("cudaDeviceGetCacheConfig cudaThreadGetCacheConfig cuCtxGetCacheConfig", cache_config);
    registry.add("cudaDeviceSetCacheConfig cudaThreadSetCacheConfig cuCtxSetCacheConfig", set_cache_config);
    registry.add("cudaDeviceGetSharedMemConfig cuCtxGetSharedMemConfig", bank_size);
    registry.add("cudaDeviceSetSharedMemConfig cuCtxSetSharedMemConfig", set_bank_size);
    // There is no cache to reset, and with no profiler attached a GPU does nothing for the others either.
    registry.add("cudaCtxResetPersistingL2Cache cuCtxResetPersistingL2Cache", |call: Call| call.context().map(drop));
    registry.add("cudaProfilerStart cudaProfilerStop cuProfilerStart cuProfilerStop", |call: Call| {
        call.context().map(drop)
    });
}

/// The context with this handle, or the current one for null.
fn named(call: Call, handle: Handle) -> Result<std::sync::Arc<Context>> {
    if handle == 0 { call.context_even_if_failed() } else { CONTEXTS.get(handle) }
}

fn current_ordinal(call: Call) -> Result<i32> {
    Ok(call.device()?.ordinal().into())
}

fn device_of(call: Call, out: Out<i32>, handle: Handle) -> Result<()> {
    out.set(named(call, handle)?.device().ordinal().into())
}

/// Ends a context and all that belongs to it.
fn tear_down(handle: Handle) -> Result<()> {
    let context = CONTEXTS.remove(handle)?;
    context.destroy();
    Library::leave(&context);
    ipc::leave(&context);
    peers::leave(&context);
    streams::STREAMS.retain(|stream| stream.context().id() != context.id());
    arrays::ARRAYS.retain(|entry| entry.context != context.id());
    events::EVENTS.retain(|entry| entry.context.id() != context.id());
    Ok(())
}

fn retain_primary(call: Call, out: Out<Handle>, ordinal: i32) -> Result<()> {
    let device = call.device_at(ordinal)?;
    out.create(|| {
        let mut primary = Primary::of(device);
        primary.retained += 1;
        Ok(primary.activate(device).handle)
    })
}

fn release_primary(call: Call, ordinal: i32) -> Result<()> {
    let device = call.device_at(ordinal)?;
    let mut primary = Primary::of(device);
    Status::InvalidContext.unless(primary.retained > 0, "the primary context was not retained")?;
    primary.retained -= 1;
    if primary.retained == 0 && !primary.held_by_runtime {
        // A reset may have ended it already.
        let _ = tear_down(PRIMARY_CONTEXTS.of(device.ordinal()));
    }
    Ok(())
}

fn reset_primary(call: Call, ordinal: i32) -> Result<()> {
    let device = call.device_at(ordinal)?;
    let mut primary = Primary::of(device);
    (primary.held_by_runtime, primary.flags) = (false, 0);
    // It need not be active.
    let _ = tear_down(PRIMARY_CONTEXTS.of(device.ordinal()));
    Ok(())
}

fn check_context_flags(flags: u32) -> Result<()> {
    check_flags(flags, KNOWN_FLAGS)?;
    Status::InvalidValue.unless((flags & 7).count_ones() <= 1, "more than one way of waiting is chosen")
}

fn set_primary_flags(call: Call, ordinal: i32, flags: u32) -> Result<()> {
    let device = call.device_at(ordinal)?;
    check_context_flags(flags)?;
    Primary::of(device).flags = flags;
    CONTEXTS.get(PRIMARY_CONTEXTS.of(device.ordinal())).iter().for_each(|context| context.hints.lock().flags = flags);
    Ok(())
}

fn primary_state(call: Call, ordinal: i32, flags: Out<u32>, active: Out<i32>) -> Result<()> {
    let device = call.device_at(ordinal)?;
    flags.set(Primary::of(device).flags)?;
    active.set(CONTEXTS.get(PRIMARY_CONTEXTS.of(device.ordinal())).is_ok().into())
}

fn init_device(call: Call, ordinal: i32, device_flags: u32, flags: u32) -> Result<()> {
    const USE_DEVICE_FLAGS: u32 = 1;
    let device = call.device_at(ordinal)?;
    check_flags(flags, USE_DEVICE_FLAGS)?;
    if flags == USE_DEVICE_FLAGS {
        set_primary_flags(call, ordinal, device_flags)?;
    }
    hold_primary(device);
    Ok(())
}

fn device_flags(call: Call, out: Out<u32>) -> Result<()> {
    let device = call.device()?;
    out.set(
        MAP_HOST | Context::current().map_or_else(|| Primary::of(device).flags, |context| context.hints.lock().flags),
    )
}

fn create(call: Call, out: Out<Handle>, flags: u32, ordinal: i32) -> Result<()> {
    let device = call.device_at(ordinal)?;
    check_context_flags(flags)?;
    out.create(|| {
        let handle = Context::create(device, new_handle(), flags).handle;
        push(call, handle).map(|()| handle)
    })
}

fn create_with_affinity(call: Call, out: Out<Handle>, _: In<u8>, count: i32, flags: u32, ordinal: i32) -> Result<()> {
    if count != 0 {
        return Err(Error::unsupported("a context with execution affinity"));
    }
    create(call, out, flags, ordinal)
}

/// `CUctxCreateParams`.
#[derive(Clone, Copy)]
#[repr(C)]
struct CreateParameters {
    affinities: In<u8>,
    affinity_count: i32,
    graphics: In<u8>,
}

fn create_with_parameters(
    call: Call,
    out: Out<Handle>,
    given: In<CreateParameters>,
    flags: u32,
    ordinal: i32,
) -> Result<()> {
    match given.get() {
        Ok(given) if !given.graphics.is_null() => Err(Error::unsupported("a context inside a graphics queue")),
        Ok(given) => create_with_affinity(call, out, given.affinities, given.affinity_count, flags, ordinal),
        Err(_) => create(call, out, flags, ordinal),
    }
}

fn destroy(call: Call, handle: Handle) -> Result<()> {
    call.device()?;
    Status::InvalidValue.unless(handle != 0, "the context is null")?;
    Status::InvalidContext
        .unless(PRIMARY_CONTEXTS.device(handle).is_none(), "a primary context is released, not destroyed")?;
    tear_down(handle)?;
    if CURRENT.with_borrow(ThreadStack::top) == Some(handle) {
        set_current(None);
    }
    Ok(())
}

fn attach(call: Call, out: Out<Handle>, flags: u32) -> Result<()> {
    let context = call.context()?;
    check_flags(flags, 0).and_then(|()| out.set(context.handle))?;
    context.hints.lock().extra_users += 1;
    Ok(())
}

fn detach(call: Call, handle: Handle) -> Result<()> {
    let context = call.devices().and(CONTEXTS.get(handle))?;
    let mut hints = context.hints.lock();
    let Some(others) = hints.extra_users.checked_sub(1) else { return destroy(call, handle) };
    hints.extra_users = others;
    Ok(())
}

/// A primary context's handle stays valid while it is inactive.
fn check_handle(call: Call, handle: Handle) -> Result<()> {
    let count = call.devices()?.len();
    let is_primary = PRIMARY_CONTEXTS.device(handle).is_some_and(|ordinal| usize::from(ordinal) < count);
    if is_primary { Ok(()) } else { CONTEXTS.get(handle).map(drop) }
}

fn push(call: Call, handle: Handle) -> Result<()> {
    Status::InvalidValue.unless(handle != 0, "the context is null")?;
    check_handle(call, handle).map(|()| CURRENT.with_borrow_mut(|stack| stack.push(handle)))
}

fn pop(call: Call, out: Out<Handle>) -> Result<()> {
    call.device()?;
    let popped = CURRENT.with_borrow_mut(ThreadStack::pop);
    out.offer(popped.unwrap_or(0));
    Status::InvalidContext.unless(popped.is_some(), "the thread has no current context")
}

fn make_current(call: Call, handle: Handle) -> Result<()> {
    check_handle(call, if handle == 0 { PRIMARY_CONTEXTS.of(0) } else { handle })?;
    set_current((handle != 0).then_some(handle));
    Ok(())
}

fn current(call: Call, out: Out<Handle>) -> Result<()> {
    call.device()?;
    out.set(CURRENT.with_borrow(ThreadStack::top).unwrap_or(0))
}

fn set_flags(call: Call, flags: u32) -> Result<()> {
    check_context_flags(flags)?;
    call.context()?.hints.lock().flags = flags;
    Ok(())
}

fn synchronize(call: Call, handle: Handle) -> Result<()> {
    let context = named(call, handle)?;
    capture::check_unsafe_call(&context).and_then(|()| context.synchronize())
}

fn limit(number: u32) -> Result<Limit> {
    match number {
        0 => Ok(Limit::Stack),
        1 => Ok(Limit::PrintfBuffer),
        2 => Ok(Limit::Heap),
        4 => Ok(Limit::PendingLaunches),
        5 => Ok(Limit::FetchGranularity),
        6 => Ok(Limit::PersistingL2),
        3 | 7..=9 => Err(Status::UnsupportedLimit.because("the device has no such limit")),
        _ => unknown("there is no such limit"),
    }
}

fn get_limit(call: Call, out: Out<u64>, number: u32) -> Result<()> {
    let context = call.context()?;
    out.set(match number {
        // These two can only be read: the most shared memory of a block, and whether it runs in a graphics queue.
        7 => context.device().profile().launch.shared_opt_in.into(),
        8 => 0,
        _ => context.limit(limit(number)?),
    })
}

fn set_limit(call: Call, number: u32, value: u64) -> Result<()> {
    call.context()?.set_limit(limit(number)?, value)
}

fn cache_config(call: Call, out: Out<u32>) -> Result<()> {
    out.set(call.context()?.hints.lock().cache_config)
}

pub fn check_cache_config(config: u32) -> Result<()> {
    Status::InvalidValue.unless(config <= 3, "there is no such cache configuration")
}

fn set_cache_config(call: Call, config: u32) -> Result<()> {
    check_cache_config(config)?;
    call.context()?.hints.lock().cache_config = config;
    Ok(())
}

fn bank_size(call: Call, out: Out<u32>) -> Result<()> {
    call.context().and_then(|_| out.set(FOUR_BYTE_BANKS))
}

/// On a GPU whose banks have a fixed size, this does nothing.
pub fn set_bank_size(call: Call, config: u32) -> Result<()> {
    call.context().and(Status::InvalidValue.unless(config <= 2, "there is no such bank size"))
}
