//! Stream-ordered allocation. A pool keeps accounts and rights, but no freed memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use exec::{Protection, Rights};

use crate::memory::AddressSpace;
use crate::{Buffer, Context, Device, Result, Status, Stream, Work};

pub struct Pool {
    space: Arc<AddressSpace>,
    rights: Arc<Rights>,
    limit: u64,
    used: AtomicU64,
    peak: AtomicU64,
}

impl Device {
    /// A pool that hands out at most `limit` bytes at a time.
    pub fn create_pool(&self, limit: u64) -> Arc<Pool> {
        let (space, rights) = (self.0.space.clone(), Arc::new(Rights::only(self.ordinal())));
        Arc::new(Pool { space, rights, limit, used: 0.into(), peak: 0.into() })
    }
}

impl Pool {
    /// The ordinal of its device.
    pub fn device(&self) -> u8 {
        self.space.ordinal
    }

    pub fn used(&self) -> u64 {
        self.used.load(Relaxed)
    }

    /// The most that has been used at once.
    pub fn peak(&self) -> u64 {
        self.peak.load(Relaxed)
    }

    pub fn reset_peak(&self) {
        self.peak.store(self.used(), Relaxed);
    }

    pub fn protection(&self, device: &Device) -> Protection {
        self.rights.of(device.ordinal())
    }

    /// Peer access does not cover a pool's memory; this does, for earlier allocations too.
    pub fn protect(&self, device: &Device, protection: Protection) -> Result<()> {
        let allowed = device.ordinal() != self.device() || protection == Protection::ReadWrite;
        Status::InvalidDevice.unless(allowed, "a pool's own device always has full access")?;
        self.space.memory.protect(&self.rights, device.ordinal(), protection);
        Ok(())
    }

    /// Memory for a graph's allocation node, which only counts as used once that has been submitted.
    pub fn set_aside(self: &Arc<Self>, context: &Context, size: u64, label: &str) -> Result<Buffer> {
        context.check()?;
        Status::OutOfMemory.unless(size <= self.limit.saturating_sub(self.used()), "the pool is full")?;
        let buffer = self.space.allocate_with(&self.rights, size, label, context.id())?.unwritten();
        self.space.with_info(buffer.address(), |info| (info.pool, info.in_use) = (Some(self.clone()), false));
        Ok(buffer)
    }

    pub(crate) fn account(&self, size: u64, in_use: bool) {
        if in_use {
            self.peak.fetch_max(self.used.fetch_add(size, Relaxed) + size, Relaxed);
        } else {
            self.used.fetch_sub(size, Relaxed);
        }
    }
}

impl Stream {
    /// Allocates device memory for the work that follows in this stream.
    pub fn allocate(&self, pool: &Arc<Pool>, size: u64, label: &str) -> Result<u64> {
        let allocate = || pool.set_aside(self.context(), size, label);
        if self.capture_info().is_some() {
            let buffer = Arc::new(allocate()?);
            return self.submit(Work::Allocate(buffer.clone())).map(|()| buffer.address());
        }
        // Frees that are still in the stream may make room.
        let buffer = allocate().or_else(|_| self.synchronize().and_then(|()| allocate()))?;
        pool.space.with_info(buffer.address(), |info| info.set_in_use(true));
        Ok(self.context().adopt(buffer))
    }

    /// Frees device memory once the earlier work in this stream is done.
    pub fn free(&self, address: u64) -> Result<()> {
        self.submit(self.context().device().free_work(address)?)
    }
}
