//! The host program's ordinary memory, for a GPU whose kernels may use it.

use super::Memory;
use super::translations::Extent;

impl Memory {
    /// Lets kernels reach whatever the host can, at the same addresses. Call it before each launch, since the program
    /// may have unmapped what an earlier one used.
    ///
    /// # Safety
    ///
    /// A kernel with a stray pointer can then overwrite anything in this process.
    pub unsafe fn lend_pageable(&self) {
        self.table_mut().is_pageable_lent = true;
        self.invalidate();
    }

    /// The readable mapping of this process that holds `address`, if kernels may use it.
    pub(super) fn find_pageable(&self, address: u64) -> Option<Extent> {
        if !self.table().is_pageable_lent || self.is_device_address(address) {
            return None;
        }
        let maps = std::fs::read("/proc/self/maps").ok()?;
        String::from_utf8_lossy(&maps).lines().find_map(|line| {
            let (range, rights) = line.split_once(' ')?;
            let (start, end) = range.split_once('-')?;
            let (start, end) = (u64::from_str_radix(start, 16).ok()?, u64::from_str_radix(end, 16).ok()?);
            let (size, host) = (end - start, std::ptr::with_exposed_provenance_mut(start as usize));
            let writable = if rights.starts_with("rw") { size } else { 0 };
            let is_wanted = (start..end).contains(&address) && rights.starts_with('r');
            is_wanted.then_some(Extent { address: start, size, readable: size, writable, host })
        })
    }
}
