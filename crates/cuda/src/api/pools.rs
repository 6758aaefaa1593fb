//! Stream-ordered allocation and its pools.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use device::{Device, Error, MOST_DEVICES, MemoryKind, Pool, Result, Status};

use super::pointers::{Access, MemoryLocation};
use super::unknown;
use crate::abi::{In, Out};
use crate::call::Call;
use crate::entry_points::Registry;
use crate::handles::{DEFAULT_POOLS, Handle, Table};

const PINNED: u32 = 1;
/// An H100's pools take memory in multiples of this.
const RESERVED_GRANULE: u64 = 32 << 20;

static POOLS: Table<Entry> = Table::new(Status::InvalidValue);
static DEVICES: [OnceLock<DevicePools>; MOST_DEVICES as usize] = [const { OnceLock::new() }; _];

#[derive(Clone)]
struct Entry {
    pool: Arc<Pool>,
    /// The three reuse switches and the release threshold. Freed memory is never kept, so they have no effect.
    hints: [u64; 4],
}

struct DevicePools {
    default: Handle,
    current: AtomicU64,
    /// For the allocation nodes of graphs.
    graphs: Arc<Pool>,
}

impl Entry {
    fn new(device: &Device, limit: u64) -> Entry {
        Entry { pool: device.create_pool(limit), hints: [1, 1, 1, 0] }
    }
}

pub fn register(registry: &mut Registry) {
    registry.add("cudaMallocAsync cuMemAllocAsync", |call: Call, out, size, stream| {
        allocate(call, out, size, pools(call.stream(stream)?.context().device()).current.load(Relaxed), stream)
    });
    registry.add("cudaMallocFromPoolAsync cuMemAllocFromPoolAsync", allocate);
    registry.add("cudaFreeAsync cuMemFreeAsync", free);
    registry.add("cudaDeviceGetDefaultMemPool cuDeviceGetDefaultMemPool", |call: Call, out: Out<Handle>, ordinal| {
        out.set(pools(call.device_at(ordinal)?).default)
    });
    registry.add("cudaDeviceGetMemPool cuDeviceGetMemPool", |call: Call, out: Out<Handle>, ordinal| {
        out.set(pools(call.device_at(ordinal)?).current.load(Relaxed))
    });
    registry
        .add("cudaDeviceSetMemPool cuDeviceSetMemPool", |call: Call, at, pool| set_current(call.device_at(at)?, pool));
    registry.add("cudaMemGetDefaultMemPool cuMemGetDefaultMemPool", |call, out: Out<Handle>, at: In<_>, kind| {
        out.set(pools(home(call, at.get()?, kind)?).default)
    });
    registry.add("cudaMemGetMemPool cuMemGetMemPool", |call, out: Out<Handle>, at: In<_>, kind| {
        out.set(pools(home(call, at.get()?, kind)?).current.load(Relaxed))
    });
    registry.add("cudaMemSetMemPool cuMemSetMemPool", |call, at: In<_>, kind, pool| {
        set_current(home(call, at.get()?, kind)?, pool)
    });
    registry.add("cudaMemPoolCreate cuMemPoolCreate", create);
    registry.add("cudaMemPoolDestroy cuMemPoolDestroy", destroy);
    registry.add("cudaMemPoolTrimTo cuMemPoolTrimTo", |_: Call, pool| POOLS.get(pool).map(drop));
    registry.add("cudaMemPoolGetAttribute cuMemPoolGetAttribute", attribute);
    registry.add("cudaMemPoolSetAttribute cuMemPoolSetAttribute", set_attribute);
    registry.add("cudaMemPoolGetAccess cuMemPoolGetAccess", access);
    registry.add("cudaMemPoolSetAccess cuMemPoolSetAccess", set_access);

    registry.add("cudaDeviceGetGraphMemAttribute cuDeviceGetGraphMemAttribute", graph_attribute);
    registry.add("cudaDeviceSetGraphMemAttribute cuDeviceSetGraphMemAttribute", set_graph_attribute);
    // A graph's memory goes back to the device with the graph, so there is never any to trim.
    registry
        .add("cudaDeviceGraphMemTrim cuDeviceGraphMemTrim", |call: Call, ordinal| call.device_at(ordinal).map(drop));
}

fn pools(device: &Device) -> &'static DevicePools {
    DEVICES[usize::from(device.ordinal())].get_or_init(|| {
        let default = DEFAULT_POOLS.of(device.ordinal());
        POOLS.insert(default, Entry::new(device, u64::MAX));
        DevicePools { default, current: default.into(), graphs: device.create_pool(u64::MAX) }
    })
}

pub fn graph_pool(device: &Device) -> &'static Arc<Pool> {
    &pools(device).graphs
}

pub fn handle_of(pool: &Arc<Pool>) -> Handle {
    POOLS.find(|entry| Arc::ptr_eq(&entry.pool, pool)).map_or(0, |(handle, _)| handle)
}

/// The device of a pool with this location and type of allocation.
fn home(call: Call, location: MemoryLocation, kind: u32) -> Result<&'static Device> {
    Status::InvalidValue.unless(matches!(kind, 1 | 2), "there is no such type of allocation")?;
    let device =
        location.device(call).map_err(|error| Status::InvalidValue.because(error.message))?.filter(|_| kind == PINNED);
    device.ok_or_else(|| Error::unsupported("a pool of host or managed memory"))
}

fn allocate(call: Call, out: Out<u64>, size: u64, pool: Handle, stream: Handle) -> Result<()> {
    let (stream, mut pool) = (call.stream(stream)?, &POOLS.get(pool)?.pool);
    if stream.capture_info().is_some() {
        pool = graph_pool(call.device_at(pool.device().into())?);
    }
    let label = call.pick("cudaMallocAsync", "cuMemAllocAsync");
    out.create(|| if size == 0 { Ok(0) } else { stream.allocate(pool, size, label) })
}

fn free(call: Call, address: u64, stream: Handle) -> Result<()> {
    let stream = call.stream(stream)?;
    let Some(info) = stream.context().device().memory_at(address) else {
        return Status::InvalidValue.unless(address == 0, "nothing is allocated there");
    };
    Status::NotSupportedByGpu.unless(info.kind != MemoryKind::Managed, "managed memory is not freed in a stream")?;
    let graphs = graph_pool(call.device_at(info.device.into())?);
    let of_graph = info.pool.is_some_and(|pool| Arc::ptr_eq(&pool, graphs));
    Status::InvalidValue
        .unless(of_graph || stream.capture_info().is_none(), "a graph only frees what a graph allocated")?;
    stream.free(address)
}

fn set_current(device: &Device, pool: Handle) -> Result<()> {
    Status::InvalidValue.unless(POOLS.get(pool)?.pool.device() == device.ordinal(), "the pool is on another device")?;
    pools(device).current.store(pool, Relaxed);
    Ok(())
}

/// `CUmemPoolProps`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Properties {
    kind: u32,
    handle_types: u32,
    location: MemoryLocation,
    windows: u64,
    limit: u64,
    rest: [u64; 7],
}

impl Properties {
    pub fn of(ordinal: u8) -> Properties {
        let location = MemoryLocation::of(ordinal.into());
        Properties { kind: PINNED, handle_types: 0, location, windows: 0, limit: 0, rest: [0; 7] }
    }

    pub fn device(self, call: Call) -> Result<&'static Device> {
        let device = home(call, self.location, self.kind)?;
        if self.handle_types == 0 { Ok(device) } else { Err(Error::unsupported("a memory pool that can be exported")) }
    }
}

fn create(call: Call, out: Out<Handle>, properties: In<Properties>) -> Result<()> {
    let properties = properties.get()?;
    let limit = if properties.limit == 0 { u64::MAX } else { properties.limit };
    out.create(|| Ok(POOLS.add(Entry::new(properties.device(call)?, limit))))
}

fn destroy(call: Call, handle: Handle) -> Result<()> {
    Status::InvalidValue.unless(DEFAULT_POOLS.device(handle).is_none(), "a default pool cannot be destroyed")?;
    let pools = pools(call.device_at(POOLS.remove(handle)?.pool.device().into())?);
    let _ = pools.current.compare_exchange(handle, pools.default, Relaxed, Relaxed);
    Ok(())
}

fn attribute(_: Call, pool: Handle, attribute: u32, out: Out<u64>) -> Result<()> {
    let Entry { pool, hints } = POOLS.get(pool)?;
    match attribute {
        switch @ 1..=3 => out.cast().set(hints[switch as usize - 1] as i32),
        4 => out.set(hints[3]),
        5 => out.set(pool.used().next_multiple_of(RESERVED_GRANULE)),
        6 => out.set(pool.peak().next_multiple_of(RESERVED_GRANULE)),
        7 => out.set(pool.used()),
        8 => out.set(pool.peak()),
        _ => unknown("there is no such pool attribute"),
    }
}

fn set_attribute(_: Call, pool: Handle, attribute: u32, value: In<u64>) -> Result<()> {
    POOLS.change(pool, |entry| {
        match attribute {
            1..=3 => entry.hints[attribute as usize - 1] = u64::from(value.cast::<i32>().get()? != 0),
            4 => entry.hints[3] = value.get()?,
            6 | 8 if value.get()? == 0 => entry.pool.reset_peak(),
            _ => return unknown("that pool attribute cannot be set to this"),
        }
        Ok(())
    })?
}

fn access(call: Call, out: Out<u32>, pool: Handle, location: In<MemoryLocation>) -> Result<()> {
    let pool = POOLS.get(pool)?.pool;
    out.set(location.get()?.device(call)?.map_or(0, |device| pool.protection(device) as u32))
}

fn set_access(call: Call, pool: Handle, accesses: In<Access>, count: usize) -> Result<()> {
    let pool = POOLS.get(pool)?.pool;
    let set = |access: &Access| access.resolve(call).and_then(|(device, protection)| pool.protect(device, protection));
    accesses.slice(count)?.iter().try_for_each(set)
}

fn graph_attribute(call: Call, ordinal: i32, attribute: u32, out: Out<u64>) -> Result<()> {
    let pool = graph_pool(call.device_at(ordinal)?);
    match attribute {
        0 | 2 => out.set(pool.used()),
        1 | 3 => out.set(pool.peak()),
        _ => unknown("there is no such attribute of graphs' memory"),
    }
}

fn set_graph_attribute(call: Call, ordinal: i32, attribute: u32, value: In<u64>) -> Result<()> {
    let pool = graph_pool(call.device_at(ordinal)?);
    let resets = matches!(attribute, 1 | 3) && value.get()? == 0;
    Status::InvalidValue.unless(resets, "only a peak can be set, and only to 0").map(|()| pool.reset_peak())
}
