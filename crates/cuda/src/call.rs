//! What differs between the two APIs: when the device and a context come to exist, and what becomes of an error.

use std::cell::{Cell, RefCell};
use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use device::{Device, Error, MOST_DEVICES, Result, Status};
use parking_lot::{Mutex, MutexGuard};
use report::Problem;

use crate::handles::{Handle, PRIMARY_CONTEXTS, Table, ThreadStack};
use crate::process;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Api {
    Runtime,
    Driver,
}

/// How a handler was reached.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Call {
    pub api: Api,
    /// Stream 0 is the thread's own stream, and not the legacy one.
    pub per_thread: bool,
}

/// A context of the device, with what only the C API keeps for it.
pub struct Context {
    pub handle: Handle,
    inner: device::Context,
    pub hints: Mutex<Hints>,
}

/// Settings that have no effect here, but that a program can read back.
#[derive(Clone, Copy, Default)]
pub struct Hints {
    pub flags: u32,
    pub cache_config: u32,
    /// By `cuCtxAttach`.
    pub extra_users: u32,
}

/// A primary context is in the table only while it is active.
pub static CONTEXTS: Table<Arc<Context>> = Table::new(Status::InvalidContext);
static PRIMARIES: [Mutex<Primary>; MOST_DEVICES as usize] =
    [const { Mutex::new(Primary { retained: 0, held_by_runtime: false, flags: 0 }) }; _];

/// What outlasts a device's primary context.
pub struct Primary {
    pub retained: u32,
    pub held_by_runtime: bool,
    pub flags: u32,
}

thread_local! {
    pub static CURRENT: RefCell<ThreadStack<Handle>> = const { RefCell::new(ThreadStack::EMPTY) };
    pub static LAST_ERROR: Cell<i32> = const { Cell::new(0) };
}

impl Deref for Context {
    type Target = device::Context;

    fn deref(&self) -> &device::Context {
        &self.inner
    }
}

impl Context {
    pub fn create(device: &Device, handle: Handle, flags: u32) -> Arc<Context> {
        let hints = Mutex::new(Hints { flags, ..Hints::default() });
        let context = Arc::new(Context { handle, inner: device.create_context(), hints });
        CONTEXTS.insert(handle, context.clone());
        context
    }

    /// The calling thread's context, if it has one that is alive.
    pub fn current() -> Option<Arc<Context>> {
        CONTEXTS.get(CURRENT.with_borrow(ThreadStack::top)?).ok()
    }

    pub fn with_id(id: u64) -> Option<Arc<Context>> {
        CONTEXTS.find(|context| context.id() == id).ok().map(|(_, context)| context)
    }
}

impl Primary {
    pub fn of(device: &Device) -> MutexGuard<'static, Primary> {
        PRIMARIES[usize::from(device.ordinal())].lock()
    }

    pub fn activate(&self, device: &Device) -> Arc<Context> {
        let handle = PRIMARY_CONTEXTS.of(device.ordinal());
        CONTEXTS.get(handle).unwrap_or_else(|_| Context::create(device, handle, self.flags))
    }
}

/// Replaces the calling thread's context.
pub fn set_current(handle: Option<Handle>) {
    CURRENT.with_borrow_mut(|stack| {
        stack.pop();
        handle.into_iter().for_each(|handle| stack.push(handle));
    });
}

impl Call {
    pub const RUNTIME: Call = Call { api: Api::Runtime, per_thread: false };

    /// Runs a handler, and turns whatever comes of it into an error code.
    pub fn serve(self, handler: &dyn Fn(Call) -> Result<()>) -> i32 {
        let guarded = || catch_unwind(AssertUnwindSafe(|| handler(self)));
        let outcome =
            process::check_not_forked().and_then(|()| guarded().unwrap_or_else(|p| Err(Error::from_panic(p))));
        let Err(error) = outcome else { return 0 };
        if error.status != Status::NotReady && process::check_not_forked().is_ok() {
            crate::api::log(&error);
        }
        match error.status {
            Status::NotSupported => process::refuse(Problem::new(error.message)),
            Status::Unknown => process::refuse(Problem::fatal(error.message)),
            _ => {}
        }
        let code = self.code(error.status);
        if self.api == Api::Runtime && error.status != Status::NotReady {
            LAST_ERROR.set(code);
        }
        code
    }

    /// The driver API has fewer codes than the runtime.
    pub fn code(self, status: Status) -> i32 {
        use Status::*;
        let status = match (self.api, status) {
            (Api::Driver, InvalidConfiguration | InvalidPitch | InvalidChannelDescriptor) => InvalidValue,
            (Api::Driver, InvalidFilterSetting | InvalidNormSetting) => InvalidValue,
            (_, NotSupportedByGpu) => NotSupported,
            (Api::Driver, InvalidDeviceFunction) => InvalidHandle,
            _ => status,
        };
        status as i32
    }

    /// The first of the two in the runtime API, and the second in the driver API.
    pub fn pick<T>(self, runtime: T, driver: T) -> T {
        if self.api == Api::Runtime { runtime } else { driver }
    }

    pub fn devices(self) -> Result<&'static [Device]> {
        let ready = self.api == Api::Runtime || process::is_initialised();
        Status::NotInitialized.unless(ready, "cuInit has not been called")?;
        process::devices()
    }

    /// The device of the calling thread's context, or else the first.
    pub fn device(self) -> Result<&'static Device> {
        let ordinal = |handle| PRIMARY_CONTEXTS.device(handle).or_else(|| Some(Context::current()?.device().ordinal()));
        self.device_at(CURRENT.with_borrow(ThreadStack::top).and_then(ordinal).unwrap_or(0).into())
    }

    pub fn device_at(self, ordinal: i32) -> Result<&'static Device> {
        self.devices()?.get(ordinal as usize).ok_or(Status::InvalidDevice.because("there is no such device"))
    }

    /// The calling thread's context, unless a fault has ended it.
    pub fn context(self) -> Result<Arc<Context>> {
        let context = self.context_even_if_failed()?;
        context.check().map(|()| context)
    }

    /// The runtime gives a thread that has no context the primary one.
    pub fn context_even_if_failed(self) -> Result<Arc<Context>> {
        if let Some(context) = Context::current() {
            return Ok(context);
        }
        let device = self.device()?;
        match (self.api, CURRENT.with_borrow(ThreadStack::top)) {
            (Api::Runtime, top) if top.is_none_or(|top| PRIMARY_CONTEXTS.device(top).is_some()) => {
                Ok(bind_primary(device))
            }
            (Api::Driver, None) => Err(Status::InvalidContext.because("the thread has no current context")),
            _ => Err(Status::ContextIsDestroyed.because("the thread's context was destroyed")),
        }
    }
}

/// Keeps a device's primary context active on behalf of the runtime.
pub fn hold_primary(device: &Device) -> Arc<Context> {
    let mut primary = Primary::of(device);
    primary.held_by_runtime = true;
    primary.activate(device)
}

/// Makes a device's primary context the calling thread's, on behalf of the runtime.
pub fn bind_primary(device: &Device) -> Arc<Context> {
    let context = hold_primary(device);
    set_current(Some(context.handle));
    context
}
