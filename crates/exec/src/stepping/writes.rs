//! Writes to global memory that are held back, in order, with an index through which their maker reads them.
//!
//! Every pointer here has passed the checks of its instruction, and stays valid because the worker's translations are
//! not refreshed while any write is held.

use std::ops::Range;

use crate::access::atomic::Update;
use crate::engine::masks::{Bits, LANES};
use crate::engine::registers::Row;

/// A write lies within one aligned stretch of this many bytes of host memory.
const LINE: usize = 128;
const BUCKETS: usize = 1024;
/// The most that one lane moves. Storage is padded and aligned to it.
const CHUNK: usize = 16;

#[derive(Clone, Copy)]
struct Write {
    place: *mut u8,
    /// Where its bytes start in `data`. An update has its operands there, a chunk each.
    data: u32,
    /// The number, from 1, of the write before it in its bucket.
    previous: u32,
    bytes: u8,
    update: Option<Update>,
}

pub(crate) struct Writes {
    writes: Vec<Write>,
    data: Vec<u8>,
    /// The number, from 1, of each bucket's last write.
    buckets: [u32; BUCKETS],
    /// The host addresses that the writes lie between.
    lowest: usize,
    highest: usize,
}

// SAFETY: the pointers are to guest memory, which belongs to no thread.
unsafe impl Send for Writes {}

impl Default for Writes {
    fn default() -> Self {
        Self { writes: Vec::new(), data: Vec::new(), buckets: [0; BUCKETS], lowest: usize::MAX, highest: 0 }
    }
}

fn bucket(address: usize) -> usize {
    ((address / LINE) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) as usize >> (usize::BITS - BUCKETS.ilog2())
}

impl Writes {
    pub fn is_empty(&self) -> bool {
        self.writes.is_empty()
    }

    pub fn count(&self) -> u32 {
        self.writes.len() as u32
    }

    fn push(&mut self, place: *mut u8, data: usize, bytes: usize, update: Option<Update>) {
        let number = self.count() + 1;
        let previous = std::mem::replace(&mut self.buckets[bucket(place.addr())], number);
        self.writes.push(Write { place, data: data as u32, previous, bytes: bytes as u8, update });
        (self.lowest, self.highest) = (self.lowest.min(place.addr()), self.highest.max(place.addr() + bytes));
    }

    /// Holds a store of the bytes that `data` has in a range.
    fn push_store(&mut self, mut place: *mut u8, mut range: Range<usize>) {
        while !range.is_empty() {
            let bytes = range.len().min(LINE - place.addr() % LINE);
            self.push(place, range.start, bytes, None);
            (place, range.start) = (place.wrapping_add(bytes), range.start + bytes);
        }
    }

    pub fn store(&mut self, place: *mut u8, bytes: &[u8]) {
        self.data.extend_from_slice(bytes);
        self.push_store(place, self.data.len() - bytes.len()..self.data.len());
    }

    /// Holds a warp's store. `elements` has every lane's bytes.
    #[inline(never)]
    pub fn store_lanes(&mut self, host: *mut u8, offsets: &Row, mut lanes: u32, elements: &[u8]) {
        let bytes = elements.len() / LANES;
        let mut follows = 0u32;
        for lane in 1..LANES {
            follows |= u32::from(offsets.0[lane].wrapping_sub(offsets.0[lane - 1]) == bytes as u32) << lane;
        }
        follows &= lanes & lanes << 1;
        let start = self.data.len();
        self.data.extend_from_slice(elements);
        lanes &= !follows;
        for first in Bits(lanes) {
            let end = first + 1 + (follows >> first >> 1).trailing_ones() as usize;
            self.push_store(host.wrapping_add(offsets.0[first] as usize), start + first * bytes..start + end * bytes);
        }
    }

    /// Holds an atomic whose result nobody wants.
    pub fn update(&mut self, place: *mut u8, update: Update, data: &[u32], swap: &[u32]) {
        let mut operands = [[0; CHUNK / 4]; 2];
        operands[0][..data.len()].copy_from_slice(data);
        operands[1][..swap.len()].copy_from_slice(swap);
        self.push(place, self.data.len(), size_of_val(data), Some(update));
        self.data.extend_from_slice(bytemuck::bytes_of(&operands));
    }

    /// The writes in the line of an address, last first.
    fn in_line(&self, address: usize) -> impl Iterator<Item = &Write> {
        let numbered = |number: u32| self.writes.get((number as usize).wrapping_sub(1));
        std::iter::successors(numbered(self.buckets[bucket(address)]), move |write| numbered(write.previous))
            .filter(move |write| write.place.addr() / LINE == address / LINE)
    }

    /// Whether any write lies in a stretch of host memory.
    #[inline(always)]
    pub fn reach(&self, host: *mut u8, bytes: usize) -> bool {
        self.lowest < host.addr() + bytes && host.addr() < self.highest
    }

    /// Whether a write shares its line with one of the lanes.
    #[inline(never)]
    pub fn touch(&self, host: *mut u8, offsets: &Row, lanes: u32) -> bool {
        let mut last = 0;
        Bits(lanes).any(|lane| {
            let address = host.addr().wrapping_add(offsets.0[lane] as usize);
            std::mem::replace(&mut last, address / LINE) != address / LINE && self.in_line(address).next().is_some()
        })
    }

    /// The aligned `bytes` at `place`, as they will be.
    pub fn read(&self, place: *mut u8, bytes: usize) -> [u32; CHUNK / 4] {
        #[repr(align(16))]
        struct Line([u8; LINE]);
        let (offset, mut line) = (place.addr() % LINE, Line([0; LINE]));
        let chunk = offset / CHUNK * CHUNK;
        // SAFETY: see the module, and `CHUNK`.
        unsafe { place.sub(offset - chunk).copy_to_nonoverlapping(line.0[chunk..].as_mut_ptr(), CHUNK) };
        let overlaps = |write: &&Write| {
            write.place.addr() < place.addr() + bytes && place.addr() < write.place.addr() + usize::from(write.bytes)
        };
        let writes: Vec<_> = self.in_line(place.addr()).filter(overlaps).collect();
        for write in writes.into_iter().rev() {
            self.make(write, line.0[write.place.addr() % LINE..].as_mut_ptr(), false);
        }
        let mut words = [0; CHUNK / 4];
        bytemuck::bytes_of_mut(&mut words)[..bytes].copy_from_slice(&line.0[offset..][..bytes]);
        words
    }

    /// Makes a write at its own place, or in a copy of its line.
    fn make(&self, write: &Write, place: *mut u8, is_global: bool) {
        let data = &self.data[write.data as usize..];
        let Some(update) = write.update else {
            // SAFETY: see the module.
            return unsafe { place.copy_from_nonoverlapping(data.as_ptr(), write.bytes.into()) };
        };
        let [a, b]: [[u32; 4]; 2] = bytemuck::pod_read_unaligned(&data[..2 * CHUNK]);
        match write.bytes {
            4 => _ = update.apply(place, is_global, [a[0]], [b[0]]),
            8 => _ = update.apply(place, is_global, [a[0], a[1]], [b[0], b[1]]),
            _ => _ = update.apply(place, is_global, a, b),
        }
    }

    /// Makes the writes with these numbers. After the last, all are forgotten.
    pub fn commit(&mut self, numbers: Range<u32>) {
        for write in &self.writes[numbers.start as usize..numbers.end as usize] {
            self.make(write, write.place, true);
        }
        if numbers.end == self.count() {
            self.writes.drain(..).for_each(|write| self.buckets[bucket(write.place.addr())] = 0);
            self.data.clear();
            (self.lowest, self.highest) = (usize::MAX, 0);
        }
    }
}
