//! What is remembered of each word of memory, and the quick check that passes most accesses.
//!
//! A word has three cells: its last write, and the first and the latest read since. Once part of a word is accessed
//! alone, each of its bytes has three. A cell is a ticket plus twice a thread's number, plus [`STRONG`].
//!
//! Host threads share the cells of global memory without locks, as they share the memory itself. They can only lose
//! each other's updates where the kernel's own accesses collide, and then a race is missed, never invented.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Release};

use exec::Bits;
use memmap2::{Advice, MmapOptions, MmapRaw};

use crate::{LANES, Row};

pub(crate) const UNWRITTEN: u32 = 0;
/// Written by the host, or before anyone remembers.
pub(crate) const LONG_AGO: u32 = 1;
/// The access races with no other that is strong. For a weak store: it agreed with another about the value.
pub(crate) const STRONG: u32 = 1;
/// In place of a word's write: its bytes have cells, or are getting them.
const SPLIT: u32 = u32::MAX - 1;
const SPLITTING: u32 = u32::MAX - 3;
const SMALLEST_MAPPING: usize = 1 << 16;
const HUGE_PAGE: usize = 2 << 20;
const GROUP: usize = 8;

/// The writes, the first reads and the latest reads of some units of memory.
#[derive(Clone, Copy)]
pub(crate) struct Cells {
    start: *mut u32,
    count: usize,
}

#[derive(Clone, Copy)]
pub(crate) enum Plane {
    Write,
    FirstRead,
    LatestRead,
}

impl Cells {
    #[inline(always)]
    fn place<const N: usize>(self, plane: Plane, unit: usize) -> *mut [u32; N] {
        assert!(unit + N <= self.count);
        self.start.wrapping_add(plane as usize * self.count + unit).cast()
    }

    #[inline(always)]
    pub fn get<const N: usize>(self, plane: Plane, unit: usize) -> [u32; N] {
        // SAFETY: the place is inside the storage, which its `Shadows` keep while cells are used.
        unsafe { self.place(plane, unit).read() }
    }

    #[inline(always)]
    pub fn set<const N: usize>(self, plane: Plane, unit: usize, cells: [u32; N]) {
        // SAFETY: as above.
        unsafe { self.place(plane, unit).write(cells) }
    }

    /// Forgets all accesses, but not that cells from `written_from` on were written. Untouched pages stay so.
    fn sweep(self, written_from: u32) {
        for plane in [Plane::Write, Plane::FirstRead, Plane::LatestRead] {
            for unit in 0..self.count {
                let [cell] = self.get(plane, unit);
                if cell != UNWRITTEN && cell != SPLIT {
                    self.set(plane, unit, [if cell >= written_from { LONG_AGO } else { UNWRITTEN }]);
                }
            }
        }
    }
}

struct Storage {
    cells: Cells,
    _owner: Result<MmapRaw, Vec<u32>>,
}

// SAFETY: the pointer is to the storage's own memory; see the module for how threads share it.
unsafe impl Send for Storage {}
// SAFETY: as above.
unsafe impl Sync for Storage {}

impl Storage {
    fn new(units: usize) -> Self {
        // The padding keeps the planes of a unit from sharing a set of the cache.
        let count = units.next_multiple_of(16) + 80;
        if 12 * count < SMALLEST_MAPPING {
            let mut cells = vec![UNWRITTEN; 3 * count];
            return Self { cells: Cells { start: cells.as_mut_ptr(), count }, _owner: Err(cells) };
        }
        let pages = MmapOptions::new().len(12 * count).no_reserve_swap().map_anon();
        let pages = MmapRaw::from(pages.expect("the host has no addresses left for the checker"));
        if 4 * count >= HUGE_PAGE / 2 {
            // Only advice, which a host may not take.
            let _ = pages.advise(Advice::HugePage);
        }
        Self { cells: Cells { start: pages.as_mut_ptr().cast(), count }, _owner: Ok(pages) }
    }
}

/// The cells of one stretch of memory.
pub(crate) struct Shadows {
    words: Storage,
    bytes: OnceLock<Storage>,
}

impl Shadows {
    pub fn new(bytes: usize) -> Self {
        Self { words: Storage::new(bytes.div_ceil(4)), bytes: OnceLock::new() }
    }

    #[inline(always)]
    pub fn is_split(&self, word: usize) -> bool {
        self.words.cells.get::<1>(Plane::Write, word)[0] >= SPLITTING
    }

    pub fn any_split(&self) -> bool {
        self.bytes.get().is_some()
    }

    /// The cells of bytes, once those of this word are there.
    #[inline(always)]
    fn split(&self, word: usize) -> Cells {
        // SAFETY: the place is valid and aligned.
        let write = unsafe { AtomicU32::from_ptr(self.words.cells.place::<1>(Plane::Write, word).cast()) };
        let bytes = self.bytes.get_or_init(|| Storage::new(4 * self.words.cells.count)).cells;
        loop {
            let old = write.load(Acquire);
            if old == SPLIT {
                return bytes;
            } else if old != SPLITTING && write.compare_exchange(old, SPLITTING, Acquire, Acquire).is_ok() {
                bytes.set(Plane::Write, 4 * word, [old; 4]);
                for plane in [Plane::FirstRead, Plane::LatestRead] {
                    let [read] = self.words.cells.get(plane, word);
                    if read != UNWRITTEN {
                        bytes.set(plane, 4 * word, [read; 4]);
                    }
                }
                write.store(SPLIT, Release);
            }
        }
    }

    /// Visits the units that make up some bytes: their cells, their number there, and their bytes.
    #[inline]
    pub fn each_unit(&self, bytes: Range<usize>, mut visit: impl FnMut(Cells, usize, Range<usize>)) {
        for word in bytes.start / 4..bytes.end.div_ceil(4) {
            let part = bytes.start.max(4 * word)..bytes.end.min(4 * word + 4);
            if part.len() == 4 && !self.is_split(word) {
                visit(self.words.cells, word, part);
            } else {
                let cells = self.split(word);
                part.for_each(|byte| visit(cells, byte, byte..byte + 1));
            }
        }
    }

    pub fn set_writes(&self, bytes: Range<usize>, cell: u32) {
        self.each_unit(bytes, |cells, unit, _| cells.set(Plane::Write, unit, [cell]));
    }

    pub fn sweep(&self, written_from: u32) {
        [Some(&self.words), self.bytes.get()]
            .into_iter()
            .flatten()
            .for_each(|storage| storage.cells.sweep(written_from));
    }
}

/// What one warp can tell of a cell from its value alone.
#[derive(Clone, Copy)]
pub(crate) struct Trust {
    /// A write below this is none.
    pub written_from: u32,
    /// Any access below this is ordered before the warp's.
    pub floor: u32,
    /// And those from `start` on for so many values, if they are of any thread, of the same warp, or the same thread.
    pub start: u32,
    pub spans: [u32; 3],
    /// The bits of a cell that name its thread.
    pub thread_bits: u32,
}

impl Trust {
    /// Whether the access `own` surely does not race with that in `cell`.
    #[inline(always)]
    pub fn allows(&self, cell: u32, own: u32) -> bool {
        let other = (cell ^ own) & self.thread_bits;
        let of_warp = if other == 0 { self.spans[2] } else { self.spans[1] };
        let span = if other < 2 * LANES as u32 { of_warp } else { self.spans[0] };
        (cell < self.floor) | (cell.wrapping_sub(self.start) < span) | (cell & own & STRONG != 0)
    }
}

/// The aligned accesses of some lanes of a warp, which lie inside one stretch of memory.
pub(crate) struct Batch<'a> {
    pub shadows: &'a Shadows,
    /// Added to a lane's word in `low`, this gives its offset in the stretch.
    pub bias: usize,
    pub low: &'a Row,
    pub size: u32,
    /// The cell for lane 0.
    pub stamp: u32,
    pub trust: Trust,
    pub reads: bool,
    pub writes: bool,
    /// Where the host has the stretch.
    pub host: *mut u8,
    /// What a weak store writes.
    pub data: Option<&'a [Row; 4]>,
}

impl Batch<'_> {
    #[inline(always)]
    pub fn offset(&self, lane: usize) -> usize {
        self.bias.wrapping_add(self.low[lane % LANES] as usize)
    }

    #[inline(always)]
    pub fn stamp(&self, lane: usize) -> u32 {
        self.stamp + 2 * lane as u32
    }

    /// Does a lane's store ahead of the executor. A cell then never names a store whose value is not there to compare.
    #[inline(always)]
    pub fn preview(&self, lane: usize, size: usize) {
        let Some(data) = self.data else { return };
        let words = [0, 1, 2, 3].map(|word| data[word][lane % LANES]);
        // SAFETY: the access lies inside the stretch, and has at most 16 bytes.
        unsafe { self.host.add(self.offset(lane)).copy_from_nonoverlapping(words.as_ptr().cast(), size.min(16)) };
    }

    /// Records the accesses of those `lanes` that are surely right, and gives the rest.
    #[inline(always)]
    pub fn pass(&self, lanes: u32) -> u32 {
        match (self.size, self.writes) {
            (4, false) => self.pass_words::<false>(lanes),
            (4, true) => self.pass_words::<true>(lanes),
            (1, _) => self.pass_each::<0, 1>(lanes),
            (2, _) => self.pass_each::<0, 2>(lanes),
            (8, _) => self.pass_each::<2, 8>(lanes),
            _ => self.pass_each::<4, 16>(lanes),
        }
    }

    /// Takes groups of lanes whose words are consecutive, or the same, at once.
    #[inline(always)]
    fn pass_words<const WRITES: bool>(&self, mut lanes: u32) -> u32 {
        let cells = self.shadows.words.cells;
        for (first, low) in (0..LANES).step_by(GROUP).zip(self.low.as_chunks::<GROUP>().0) {
            if (lanes >> first) as u8 != u8::MAX {
                continue;
            }
            let (unit, apart) =
                (self.offset(first) / 4, |step| std::array::from_fn(|at| low[0].wrapping_add(step * at as u32)));
            let passed = if equal(*low, apart(4)) {
                let stamps: [u32; GROUP] = std::array::from_fn(|at| self.stamp(first + at));
                self.record(cells, unit, stamps, WRITES, || {
                    if let Some(data) = self.data {
                        // SAFETY: the group lies inside the stretch.
                        unsafe { self.host.add(4 * unit).cast::<u32>().copy_from(data[0][first..].as_ptr(), GROUP) };
                    }
                })
            } else {
                // Two readers stand for all: a write that is ordered after both has most likely met them at a barrier.
                let read = |lane| self.record(cells, unit, [self.stamp(lane)], false, || {});
                !WRITES && equal(*low, apart(0)) && read(first) && read(first + GROUP - 1)
            };
            lanes &= !(if passed { 0xff } else { 0 } << first);
        }
        if lanes == 0 { 0 } else { self.pass_each::<1, 4>(lanes) }
    }

    #[inline(always)]
    fn pass_each<const WORDS: usize, const BYTES: usize>(&self, lanes: u32) -> u32 {
        let (shadows, mut left) = (self.shadows, 0);
        for lane in Bits(lanes) {
            let (offset, stamp, preview) = (self.offset(lane), self.stamp(lane), || self.preview(lane, BYTES));
            let word = offset / 4;
            let passed = WORDS > 0 && self.record(shadows.words.cells, word, [stamp; WORDS], self.writes, preview)
                || shadows.words.cells.get::<WORDS>(Plane::Write, word) == [SPLIT; WORDS]
                    && self.record(shadows.split(word), offset, [stamp; BYTES], self.writes, preview);
            left |= u32::from(!passed) << lane;
        }
        left
    }

    /// Puts `stamps` in consecutive cells, if all that those hold allow it.
    #[inline(always)]
    fn record<const N: usize>(
        &self,
        cells: Cells,
        unit: usize,
        stamps: [u32; N],
        writes: bool,
        preview: impl Fn(),
    ) -> bool {
        let trust = &self.trust;
        let (written, first): ([u32; N], [u32; N]) = (cells.get(Plane::Write, unit), cells.get(Plane::FirstRead, unit));
        let lowest = if self.reads { trust.written_from } else { UNWRITTEN };
        let (mut fine, mut all_free, mut free) = (true, true, [false; N]);
        for at in 0..N {
            free[at] = trust.allows(first[at], stamps[at]);
            all_free &= free[at];
            fine &= trust.allows(written[at], stamps[at]) & (written[at] >= lowest);
        }
        if !fine {
            return false;
        } else if !writes && all_free {
            cells.set(Plane::FirstRead, unit, stamps);
            return true;
        }
        // There is a latest read only if the first is as recent as the floor.
        let mut is_recent = false;
        (0..N).for_each(|at| is_recent |= first[at] >= trust.floor);
        let latest: [u32; N] = if is_recent { cells.get(Plane::LatestRead, unit) } else { [UNWRITTEN; N] };
        if !writes {
            let choose =
                |new: bool, old: [u32; N]| std::array::from_fn(|at| if free[at] == new { stamps[at] } else { old[at] });
            cells.set::<N>(Plane::FirstRead, unit, choose(true, first));
            cells.set::<N>(Plane::LatestRead, unit, choose(false, latest));
            return true;
        }
        (0..N).for_each(|at| all_free &= trust.allows(latest[at], stamps[at]));
        if all_free {
            preview();
            std::sync::atomic::fence(Release);
            cells.set(Plane::Write, unit, stamps);
        }
        all_free
    }
}

/// Without an early exit, so that it is a few vector instructions.
#[inline(always)]
pub(crate) fn equal<const N: usize>(a: [u32; N], b: [u32; N]) -> bool {
    (0..N).fold(0, |difference, at| difference | a[at] ^ b[at]) == 0
}
