//! A context: the streams, limits and allocations that live and fail together.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use profile::Profile;

use crate::capture::Captures;
use crate::queue::Queue;
use crate::services::Services;
use crate::texture::Textures;
use crate::{Device, Error, Kernel, Launch, Place, Result, Shape, Status, Transfer, Work};

/// A size that a program may set for its context.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    /// Each thread's stack.
    Stack,
    /// Output that is kept until the host waits. More than this is printed early.
    PrintfBuffer,
    /// What `malloc` in kernels may hand out.
    Heap,
    /// A hint for the L2 cache.
    FetchGranularity,
    /// A hint for the L2 cache.
    PersistingL2,
    /// For launches from kernels, which are refused.
    PendingLaunches,
}

/// As an H100 has them, scaled by the profile.
fn default_limits(profile: &Profile) -> [u64; 6] {
    let persisting = if profile.arch.sm >= 80 { u64::from(profile.memory.l2) * 3 / 16 } else { 0 };
    [1024, u64::from(profile.core.count) << 16, 8 << 20, 64, persisting, 2048]
}

/// The state of one user of a device. After a kernel faults, every use of its context gives that fault.
#[derive(Clone)]
pub struct Context(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub id: u64,
    pub device: Device,
    pub queue: Queue,
    pub services: Services,
    pub textures: Textures,
    pub captures: Mutex<Captures>,
    pub launches: AtomicU64,
    limits: [AtomicU64; 6],
    failure: OnceLock<Error>,
    destroyed: AtomicBool,
}

impl Device {
    pub fn create_context(&self) -> Context {
        static IDS: AtomicU64 = AtomicU64::new(1);
        Context(Arc::new(Shared {
            id: IDS.fetch_add(1, Ordering::Relaxed),
            device: self.clone(),
            queue: Queue::default(),
            services: Services::default(),
            textures: Textures::default(),
            captures: Mutex::default(),
            launches: AtomicU64::new(0),
            limits: default_limits(self.profile()).map(AtomicU64::new),
            failure: OnceLock::new(),
            destroyed: AtomicBool::new(false),
        }))
    }
}

impl Context {
    /// A number that no other context in the process has.
    pub fn id(&self) -> u64 {
        self.0.id
    }

    pub fn device(&self) -> &Device {
        &self.0.device
    }

    /// The fault that ended this context, if there was one.
    pub fn check(&self) -> Result<()> {
        Status::ContextIsDestroyed.unless(!self.0.destroyed.load(Ordering::Relaxed), "the context was destroyed")?;
        self.0.failure.get().map_or(Ok(()), |error| Err(error.clone()))
    }

    /// Ends the context with a fault. Only the first one counts.
    pub(crate) fn fail(&self, error: Error) {
        self.0.failure.get_or_init(|| {
            let problem = report::Problem::fatal(error.message.clone());
            let ours = matches!(error.status, Status::NotSupported | Status::Unknown);
            self.device().record(|| if ours { report::Event::Refusal(problem) } else { report::Event::Fault(problem) });
            error
        });
    }

    /// Waits for the work in all streams.
    pub fn synchronize(&self) -> Result<()> {
        self.forbid_during_capture(|_| true)?;
        self.drain()
    }

    /// Waits for the work in all streams, and leaves captures alone.
    pub fn drain(&self) -> Result<()> {
        self.0.queue.wait_for_all(self);
        self.waited()
    }

    /// What follows every wait of the host.
    pub(crate) fn waited(&self) -> Result<()> {
        self.0.services.flush(self);
        self.check()
    }

    /// Waits for all work and frees all allocations. Every later use of the context fails.
    pub fn destroy(&self) {
        // A fault has been recorded already, and destruction is the way to recover from it.
        let _ = self.drain();
        self.record_leaks();
        self.0.destroyed.store(true, Ordering::Relaxed);
        self.0.services.clear();
        self.0.device.0.owners.release_all(self.id());
    }

    /// How many kernels were submitted and have not ended.
    pub fn unfinished_launches(&self) -> usize {
        self.0.queue.unfinished_launches()
    }

    pub fn limit(&self, limit: Limit) -> u64 {
        self.0.limits[limit as usize].load(Ordering::Relaxed)
    }

    pub fn set_limit(&self, limit: Limit, value: u64) -> Result<()> {
        self.synchronize()?;
        let profile = self.device().profile();
        let (most, granule) = match limit {
            Limit::Stack => (profile.launch.local.into(), 16),
            Limit::PrintfBuffer | Limit::Heap | Limit::PendingLaunches => (profile.memory.size, 1),
            Limit::FetchGranularity => (128, 32),
            Limit::PersistingL2 => (profile.memory.l2.into(), 1),
        };
        let too_large = if limit == Limit::Heap { Status::OutOfMemory } else { Status::InvalidValue };
        too_large.unless(value <= most, "the limit is larger than the GPU allows")?;
        let settled = limit == Limit::Heap && self.0.services.has_used_heap() && value != self.limit(limit);
        Status::InvalidValue.unless(!settled, "the heap cannot change size once a kernel has used it")?;
        self.0.limits[limit as usize].store(value.next_multiple_of(granule), Ordering::Relaxed);
        Ok(())
    }

    /// Puts a launch in the default stream, with one slice of bytes for each parameter.
    pub fn launch(&self, kernel: &Kernel, shape: Shape, arguments: &[&[u8]]) -> Result<()> {
        self.default_stream().submit(Work::Launch(Launch::new(kernel, shape, kernel.pack(arguments)?)?))
    }

    /// Copies to the device, after the work in the default stream.
    pub fn write(&self, address: u64, bytes: &[u8]) -> Result<()> {
        // SAFETY: the slice outlives the copy, which is waited for, and is only read.
        let source = unsafe { Place::anywhere(bytes.as_ptr() as u64) };
        self.copy_now(Place::device(address), source, bytes.len())
    }

    /// Copies from the device, after the work in the default stream.
    pub fn read(&self, address: u64, bytes: &mut [u8]) -> Result<()> {
        // SAFETY: the slice outlives the copy, which is waited for.
        let target = unsafe { Place::anywhere(bytes.as_mut_ptr() as u64) };
        self.copy_now(target, Place::device(address), bytes.len())
    }

    fn copy_now(&self, target: Place, source: Place, length: usize) -> Result<()> {
        let transfer = Transfer::new(self.device(), target, source, [length as u64, 1, 1])?;
        self.default_stream().submit_and_wait(Work::Copy(transfer))
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.device.0.owners.release_all(self.id);
    }
}
