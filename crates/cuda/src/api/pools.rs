//! Stream-ordered allocation and its pools.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use device::{Error, Location, Pool, Result, Status};

use super::pointers::MemoryLocation;
use super::unknown;
use crate::abi::{In, Out};
use crate::call::Call;
use crate::entry_points::Registry;
use crate::handles::{DEFAULT_POOL, Handle, Table};

pub const READ_WRITE: u32 = 3;

static CURRENT: AtomicU64 = AtomicU64::new(DEFAULT_POOL);
static POOLS: LazyLock<Table<Entry>> = LazyLock::new(|| {
    let pools = Table::new(Status::InvalidValue);
    pools.insert(DEFAULT_POOL, Entry::new());
    pools
});

#[derive(Clone)]
struct Entry {
    pool: Arc<Pool>,
    /// The three reuse switches and the release threshold. Freed memory is never kept, so they have no effect.
    hints: [u64; 4],
}

impl Entry {
    fn new() -> Entry {
        Entry { pool: Arc::default(), hints: [1, 1, 1, 0] }
    }
}

pub fn register(registry: &mut Registry) {
    registry.add("cudaMallocAsync cuMemAllocAsync", |call, out, size, on| {
        allocate(call, out, size, CURRENT.load(Relaxed), on)
    });
    registry.add("cudaMallocFromPoolAsync cuMemAllocFromPoolAsync", allocate);
    registry.add("cudaFreeAsync cuMemFreeAsync", free);
    registry.add("cudaDeviceGetDefaultMemPool cuDeviceGetDefaultMemPool", default_pool);
    registry.add("cudaDeviceGetMemPool cuDeviceGetMemPool", current_pool);
    registry.add("cudaDeviceSetMemPool cuDeviceSetMemPool", set_current_pool);
    registry.add("cudaMemPoolCreate cuMemPoolCreate", create);
    registry.add("cudaMemPoolDestroy cuMemPoolDestroy", destroy);
    registry.add("cudaMemPoolTrimTo cuMemPoolTrimTo", |_: Call, pool| POOLS.get(pool).map(drop));
    registry.add("cudaMemPoolGetAttribute cuMemPoolGetAttribute", attribute);
    registry.add("cudaMemPoolSetAttribute cuMemPoolSetAttribute", set_attribute);
    registry.add("cudaMemPoolGetAccess cuMemPoolGetAccess", access);
    registry.add("cudaMemPoolSetAccess cuMemPoolSetAccess", set_access);
}

pub fn handle_of(pool: &Arc<Pool>) -> Handle {
    POOLS.find(|entry| Arc::ptr_eq(&entry.pool, pool)).map_or(0, |(handle, _)| handle)
}

fn allocate(call: Call, out: Out<u64>, size: u64, pool: Handle, stream: Handle) -> Result<()> {
    let (stream, pool) = (call.stream(stream)?, POOLS.get(pool)?.pool);
    let label = call.pick("cudaMallocAsync", "cuMemAllocAsync");
    out.create(|| if size == 0 { Ok(0) } else { stream.allocate(&pool, size, label) })
}

fn free(call: Call, address: u64, stream: Handle) -> Result<()> {
    let stream = call.stream(stream)?;
    if address == 0 { Ok(()) } else { stream.free(address) }
}

fn default_pool(call: Call, out: Out<Handle>, ordinal: i32) -> Result<()> {
    call.device_at(ordinal).and_then(|_| out.set(DEFAULT_POOL))
}

fn current_pool(call: Call, out: Out<Handle>, ordinal: i32) -> Result<()> {
    call.device_at(ordinal).and_then(|_| out.set(CURRENT.load(Relaxed)))
}

fn set_current_pool(call: Call, ordinal: i32, pool: Handle) -> Result<()> {
    call.device_at(ordinal).and(POOLS.get(pool)).map(|_| CURRENT.store(pool, Relaxed))
}

/// The start of `CUmemPoolProps`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Properties {
    allocation_type: u32,
    handle_types: u32,
    location: MemoryLocation,
}

fn create(call: Call, out: Out<Handle>, properties: In<Properties>) -> Result<()> {
    let properties = properties.get()?;
    Status::InvalidValue.unless(properties.allocation_type == 1, "a pool holds pinned allocations")?;
    if properties.location.resolve(call)? == Location::Host || properties.handle_types != 0 {
        return Err(Error::unsupported("a memory pool that is on the host or can be exported"));
    }
    out.create(|| Ok(POOLS.add(Entry::new())))
}

fn destroy(_: Call, pool: Handle) -> Result<()> {
    Status::InvalidValue.unless(pool != DEFAULT_POOL, "the default pool cannot be destroyed")?;
    let _ = CURRENT.compare_exchange(pool, DEFAULT_POOL, Relaxed, Relaxed);
    POOLS.remove(pool).map(drop)
}

fn attribute(_: Call, pool: Handle, attribute: u32, out: Out<u64>) -> Result<()> {
    let Entry { pool, hints } = POOLS.get(pool)?;
    match attribute {
        switch @ 1..=3 => out.cast().set(hints[switch as usize - 1] as i32),
        4 => out.set(hints[3]),
        5 | 7 => out.set(pool.used.load(Relaxed)),
        6 | 8 => out.set(pool.peak.load(Relaxed)),
        _ => unknown("there is no such pool attribute"),
    }
}

fn set_attribute(_: Call, pool: Handle, attribute: u32, value: In<u64>) -> Result<()> {
    POOLS.change(pool, |entry| {
        match attribute {
            1..=3 => entry.hints[attribute as usize - 1] = u64::from(value.cast::<i32>().get()? != 0),
            4 => entry.hints[3] = value.get()?,
            6 | 8 if value.get()? == 0 => entry.pool.peak.store(entry.pool.used.load(Relaxed), Relaxed),
            _ => return unknown("that pool attribute cannot be set to this"),
        }
        Ok(())
    })?
}

fn access(call: Call, out: Out<u32>, pool: Handle, location: In<MemoryLocation>) -> Result<()> {
    POOLS.get(pool)?;
    out.set(if location.get()?.resolve(call)? == Location::Device { READ_WRITE } else { 0 })
}

/// `CUmemAccessDesc`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Access {
    location: MemoryLocation,
    flags: u32,
}

fn set_access(call: Call, pool: Handle, accesses: In<Access>, count: usize) -> Result<()> {
    POOLS.get(pool)?;
    accesses.slice(count)?.iter().try_for_each(|access| {
        let unchanged = access.location.resolve(call)? == Location::Device && access.flags == READ_WRITE;
        Status::InvalidDevice.unless(unchanged, "a pool's own device always has full access, and nothing else can")
    })
}
