//! Which devices' kernels may reach an allocation.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// How many devices can share an address space.
pub const MOST_DEVICES: u8 = 32;

/// What a device's kernels may do with some memory. The numbers are CUDA's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protection {
    None = 0,
    Read = 1,
    ReadWrite = 3,
}

/// A protection for each device, which any number of allocations may share. By default no device has access.
#[derive(Debug, Default)]
pub struct Rights(AtomicU64);

impl Rights {
    pub fn only(device: u8) -> Rights {
        Rights(((Protection::ReadWrite as u64) << (2 * device)).into())
    }

    pub fn of(&self, device: u8) -> Protection {
        match self.0.load(Relaxed) >> (2 * device) & 3 {
            0 => Protection::None,
            1 => Protection::Read,
            _ => Protection::ReadWrite,
        }
    }

    pub fn are_none(&self) -> bool {
        self.0.load(Relaxed) == 0
    }

    pub(super) fn set(&self, device: u8, protection: Protection) {
        self.0.update(Relaxed, Relaxed, |bits| bits & !(3 << (2 * device)) | (protection as u64) << (2 * device));
    }
}
