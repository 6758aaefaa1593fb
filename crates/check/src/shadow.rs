//! The cells of one allocation, and what the host's copies and fills do to them.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use exec::AllocationInfo;
use parking_lot::Mutex;

use crate::cells::{LONG_AGO, Plane, Shadows, UNWRITTEN};

pub(crate) struct Shadow {
    address: u64,
    size: u64,
    /// Every byte counts as written, whatever its cell says.
    written: AtomicBool,
    cells: OnceLock<Shadows>,
    /// That of the tickets in the cells, if there are any.
    era: Mutex<Option<u32>>,
}

impl Shadow {
    pub fn new(allocation: &AllocationInfo, written: bool) -> Self {
        let &AllocationInfo { address, size, .. } = allocation;
        Self { address, size, written: written.into(), cells: OnceLock::new(), era: Mutex::default() }
    }

    pub fn is_written(&self) -> bool {
        self.written.load(Relaxed)
    }

    #[inline]
    pub fn cells(&self) -> &Shadows {
        self.cells.get_or_init(|| Shadows::new(self.size as usize))
    }

    /// Forgets the tickets of earlier eras.
    pub fn enter(&self, era: u32) {
        let mut last = self.era.lock();
        if last.replace(era).is_some_and(|last| last != era) {
            self.cells().sweep(LONG_AGO);
        }
    }

    /// The offsets of as many of the bytes as lie inside.
    fn offsets(&self, address: u64, length: u64) -> Range<usize> {
        let start = (address - self.address).min(self.size);
        start as usize..start.saturating_add(length).min(self.size) as usize
    }

    pub fn write(&self, address: u64, length: u64) {
        let bytes = self.offsets(address, length);
        if bytes.len() as u64 == self.size {
            self.written.store(true, Relaxed);
        } else if !bytes.is_empty() {
            self.cells().set_writes(bytes, LONG_AGO);
        }
    }

    /// A copy of unwritten bytes leaves them unwritten.
    pub fn copy(&self, address: u64, source: &Shadow, source_address: u64, length: u64) {
        let (from, mut gaps) = (source.offsets(source_address, length), Vec::<Range<usize>>::new());
        source.cells().each_unit(from.clone(), |cells, unit, bytes| match gaps.last_mut() {
            _ if cells.get(Plane::Write, unit) != [UNWRITTEN] => {}
            Some(gap) if gap.end == bytes.start => gap.end = bytes.end,
            _ => gaps.push(bytes),
        });
        if gaps.is_empty() {
            return self.write(address, length);
        }
        self.cells().set_writes(self.offsets(address, length), LONG_AGO);
        for gap in gaps {
            let bytes = self.offsets(address + (gap.start - from.start) as u64, gap.len() as u64);
            self.cells().set_writes(bytes, UNWRITTEN);
        }
    }
}
