//! Allocations of every kind, and who keeps them alive.
//!
//! A [`Buffer`] is freed when its last owner lets go. A module owns its variables and a graph its allocation nodes;
//! what a program allocates is owned by its context until the program frees it.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use exec::Allocation;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::{Context, Device, Result, Status, Stream, Work};

/// A GPU hands out memory in multiples of this, and starts the rows of pitched memory on it.
const GRANULE: u64 = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryKind {
    /// For kernels and copies only: the host crashes if it touches it.
    Device,
    /// For the host and kernels alike.
    Managed,
    /// Host memory that kernels can reach.
    Pinned,
    /// The program's own memory, which it has let kernels reach.
    Registered,
}

/// What is known about one allocation.
#[derive(Clone)]
pub struct MemoryInfo {
    pub id: u64,
    pub address: u64,
    pub size: u64,
    pub kind: MemoryKind,
    /// The id of the context that allocated it; 0 for a module's variables.
    pub context: u64,
    /// The program's own flags, kept for it to ask for.
    pub flags: u32,
    pub pool: Option<Arc<Pool>>,
    advice: Vec<(Range<u64>, Advice)>,
}

/// A hint about managed memory. It changes nothing, as all memory is the host's, but can be asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Advice {
    ReadMostly(bool),
    PreferredLocation(Option<Location>),
    AccessedBy(Location, bool),
    PrefetchedTo(Location),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    Host,
    Device,
}

/// The accounts of a pool for stream-ordered allocations. It keeps no freed memory.
#[derive(Debug, Default)]
pub struct Pool {
    pub used: AtomicU64,
    /// The most that `used` has been.
    pub peak: AtomicU64,
}

pub(crate) struct AddressSpace {
    pub memory: exec::Memory,
    capacity: u64,
    used: AtomicU64,
    infos: Mutex<FxHashMap<u64, MemoryInfo>>,
}

/// An allocation, which is freed when this is dropped.
pub struct Buffer {
    space: Arc<AddressSpace>,
    address: u64,
}

/// The allocations that contexts own, by address, each with its context's id.
#[derive(Default)]
pub(crate) struct Owners(Mutex<FxHashMap<u64, (u64, Arc<Buffer>)>>);

impl AddressSpace {
    pub fn new(capacity: u64) -> Result<AddressSpace> {
        Ok(AddressSpace { memory: exec::Memory::new()?, capacity, used: AtomicU64::new(0), infos: Mutex::default() })
    }

    pub fn allocate(self: &Arc<Self>, kind: MemoryKind, size: u64, label: &str, context: u64) -> Result<Buffer> {
        let charge = charge(kind, size);
        let fits = |used: u64| used.checked_add(charge).filter(|&total| total <= self.capacity);
        if let Err(used) = self.used.fetch_update(Relaxed, Relaxed, fits) {
            let free = self.capacity - used;
            return Err(Status::OutOfMemory.because(format!("{label} needs {size} bytes, but the GPU has {free} free")));
        }
        let allocation = match kind {
            MemoryKind::Device => self.memory.allocate(size, label),
            _ => self.memory.allocate_host(size, label),
        };
        let allocation = allocation.inspect_err(|_| _ = self.used.fetch_sub(charge, Relaxed))?;
        Ok(self.describe(&allocation, kind, context))
    }

    fn describe(self: &Arc<Self>, allocation: &Allocation, kind: MemoryKind, context: u64) -> Buffer {
        let &exec::AllocationInfo { id, address, size, .. } = allocation.info();
        let info = MemoryInfo { id, address, size, kind, context, flags: 0, pool: None, advice: Vec::new() };
        self.infos.lock().insert(address, info);
        Buffer { space: self.clone(), address }
    }

    /// Visits the description of the allocation that holds `address`.
    pub fn with_info<T>(&self, address: u64, visit: impl FnOnce(&mut MemoryInfo) -> T) -> Option<T> {
        let start = self.memory.find(address)?.info().address;
        self.infos.lock().get_mut(&start).map(visit)
    }
}

/// Only device memory counts against the GPU's size: managed memory may exceed it.
fn charge(kind: MemoryKind, size: u64) -> u64 {
    if kind == MemoryKind::Device { size.checked_next_multiple_of(GRANULE).unwrap_or(u64::MAX) } else { 0 }
}

impl Buffer {
    pub fn address(&self) -> u64 {
        self.address
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let info = self.space.infos.lock().remove(&self.address).expect("a buffer is described while it lives");
        self.space.memory.free(self.address).expect("only its buffer frees an allocation");
        self.space.used.fetch_sub(charge(info.kind, info.size), Relaxed);
        if let Some(pool) = info.pool {
            pool.used.fetch_sub(info.size, Relaxed);
        }
    }
}

impl Owners {
    pub fn adopt(&self, context: &Context, buffer: Arc<Buffer>) -> u64 {
        let address = buffer.address;
        self.0.lock().insert(address, (context.id(), buffer));
        address
    }

    pub fn release(&self, address: u64) -> Result<()> {
        let buffer = self.0.lock().remove(&address);
        buffer.map(drop).ok_or_else(|| Status::InvalidValue.because(format!("{address:#x} is not allocated")))
    }

    pub fn release_all(&self, context: u64) {
        self.0.lock().retain(|_, &mut (owner, _)| owner != context);
    }
}

impl Device {
    /// The bytes of device memory that are not allocated.
    pub fn free_memory(&self) -> u64 {
        self.0.space.capacity - self.0.space.used.load(Relaxed)
    }

    /// The allocation that holds `address`.
    pub fn memory_at(&self, address: u64) -> Option<MemoryInfo> {
        self.0.space.with_info(address, |info| info.clone())
    }

    /// Keeps the program's flags with the allocation that holds `address`.
    pub fn set_memory_flags(&self, address: u64, flags: u32) {
        self.0.space.with_info(address, |info| info.flags = flags);
    }

    /// The work of freeing the device memory that starts at `address`.
    pub fn free_work(&self, address: u64) -> Result<Work> {
        let known =
            self.memory_at(address).is_some_and(|info| info.address == address && info.kind == MemoryKind::Device);
        Status::InvalidValue.unless(known, "no device allocation starts at this address").map(|()| Work::Free(address))
    }

    /// The distance between rows of `width` bytes in pitched memory.
    pub fn pitch_for(&self, width: u64) -> Result<u64> {
        width.checked_next_multiple_of(GRANULE).ok_or(Status::OutOfMemory.because("the rows are too wide"))
    }

    /// Notes a hint about a range of managed memory.
    pub fn advise(&self, address: u64, size: u64, advice: Advice) -> Result<()> {
        self.with_managed(address, size, |info, range| {
            // Dropping what the new hint hides keeps the list short.
            let hidden = |old: &Range<u64>| range.start <= old.start && old.end <= range.end;
            info.advice.retain(|(old, hint)| !(hint.same_subject(advice) && hidden(old)));
            info.advice.push((range, advice));
        })
    }

    /// The hint on the same subject as `like` that holds for all of a range of managed memory.
    pub fn advice(&self, address: u64, size: u64, like: Advice) -> Result<Option<Advice>> {
        self.with_managed(address, size, |info, range| {
            let hints = || info.advice.iter().filter(|(_, hint)| hint.same_subject(like));
            let at = |address| hints().rev().find(|(part, _)| part.contains(&address)).map(|&(_, hint)| hint);
            let mut edges = hints().flat_map(|(part, _)| [part.start, part.end]).filter(|edge| range.contains(edge));
            at(range.start).filter(|&first| edges.all(|edge| at(edge) == Some(first)))
        })
    }

    fn with_managed<T>(
        &self,
        address: u64,
        size: u64,
        visit: impl FnOnce(&mut MemoryInfo, Range<u64>) -> T,
    ) -> Result<T> {
        let found = self.0.space.with_info(address, |info| {
            let inside = size > 0 && size <= info.size - (address - info.address);
            (info.kind == MemoryKind::Managed && inside).then(|| visit(info, address..address + size))
        });
        found.flatten().ok_or(Status::InvalidValue.because("the range is not managed memory"))
    }
}

impl Advice {
    fn same_subject(self, other: Advice) -> bool {
        match (self, other) {
            (Advice::AccessedBy(a, _), Advice::AccessedBy(b, _)) => a == b,
            _ => std::mem::discriminant(&self) == std::mem::discriminant(&other),
        }
    }
}

impl Context {
    /// Allocates zeroed memory and gives its address. The `label` names it in fault messages.
    pub fn allocate(&self, kind: MemoryKind, size: u64, label: &str) -> Result<u64> {
        Status::InvalidValue.unless(kind != MemoryKind::Registered, "registered memory is the program's own")?;
        Ok(self.adopt(self.allocate_buffer(kind, size, label)?))
    }

    /// Allocates memory that the caller owns.
    pub fn allocate_buffer(&self, kind: MemoryKind, size: u64, label: &str) -> Result<Buffer> {
        self.check()?;
        self.device().0.space.allocate(kind, size, label, self.id())
    }

    fn adopt(&self, buffer: Buffer) -> u64 {
        self.device().0.owners.adopt(self, Arc::new(buffer))
    }

    /// Lets kernels reach a range of the program's own memory.
    ///
    /// # Safety
    ///
    /// The range must stay readable and writable until [`Context::free`] has been called for it.
    pub unsafe fn register(&self, start: *mut u8, size: u64, label: &str) -> Result<()> {
        self.check()?;
        let space = &self.device().0.space;
        // SAFETY: the caller keeps the range valid, and `free` waits for all work.
        let allocation = unsafe { space.memory.register(start, size, label) }?;
        self.adopt(space.describe(&allocation, MemoryKind::Registered, self.id()));
        Ok(())
    }

    /// Waits for all work, then frees the allocation that starts at `address`.
    pub fn free(&self, address: u64) -> Result<()> {
        self.drain()?;
        self.device().0.owners.release(address)
    }
}

impl Stream {
    /// Allocates device memory for the work that follows in this stream.
    pub fn allocate(&self, pool: &Arc<Pool>, size: u64, label: &str) -> Result<u64> {
        let context = self.context();
        let allocate = || context.allocate_buffer(MemoryKind::Device, size, label);
        if self.capture_info().is_some() {
            let buffer = Arc::new(allocate()?);
            return self.submit(Work::Allocate(buffer.clone())).map(|()| buffer.address);
        }
        // Frees that are still in the stream may make room.
        let buffer = allocate().or_else(|_| self.synchronize().and_then(|()| allocate()))?;
        buffer.space.with_info(buffer.address, |info| info.pool = Some(pool.clone()));
        pool.peak.fetch_max(pool.used.fetch_add(size, Relaxed) + size, Relaxed);
        Ok(context.adopt(buffer))
    }

    /// Frees device memory once the earlier work in this stream is done.
    pub fn free(&self, address: u64) -> Result<()> {
        self.submit(self.context().device().free_work(address)?)
    }
}
