//! The quick check, which passes most accesses of a warp by comparing cells with a few bounds, eight at a time.

use exec::Bits;

use crate::cells::{Cells, Plane, SPLIT, STRONG, Shadows, UNWRITTEN, equal};
use crate::{LANES, Row, all_if};

const GROUP: usize = 8;
/// With fewer lanes than this, they go one by one.
const DENSE: u32 = 10;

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
        self.doubt(cell, own) == 0
    }

    /// All ones unless it [allows](Self::allows) the access. Masks vectorise better than truths.
    #[inline(always)]
    fn doubt(&self, cell: u32, own: u32) -> u32 {
        let ([any, warp, thread], other) = (self.spans, (cell ^ own) & self.thread_bits);
        let span = any.max(warp & all_if(other / (2 * LANES as u32) == 0)).max(thread & all_if(other == 0));
        all_if(cell >= self.floor)
            & all_if(cell.wrapping_sub(self.start) >= span)
            & (cell & own & STRONG).wrapping_sub(1)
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
    pub data: Option<[&'a Row; 4]>,
}

/// Whether each word is `step` more than the one before.
#[inline(always)]
fn rises<const N: usize>(low: &[u32; N], step: u32) -> bool {
    equal(*low, std::array::from_fn(|at| low[0].wrapping_add(step * at as u32)))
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

    /// Does the stores of some lanes ahead of the executor, so that no cell names a store whose value is not there to
    /// compare. The lanes' accesses have `BYTES` each, and follow each other.
    #[inline(always)]
    fn preview<const BYTES: usize>(&self, first: usize, lanes: usize) {
        let (Some(data), start) = (self.data, self.host.wrapping_add(self.offset(first))) else { return };
        if BYTES == 4 {
            // SAFETY: the accesses lie inside the stretch.
            unsafe { start.cast::<u32>().copy_from_nonoverlapping(data[0][first..][..lanes].as_ptr(), lanes) };
        }
        for at in (0..lanes).filter(|_| BYTES != 4) {
            let words: [u32; 4] = std::array::from_fn(|word| data[word][(first + at) % LANES]);
            // SAFETY: the access lies inside the stretch.
            unsafe { start.add(at * BYTES).copy_from_nonoverlapping(words.as_ptr().cast(), BYTES) };
        }
        std::sync::atomic::fence(std::sync::atomic::Ordering::Release);
    }

    /// Records the accesses of those `lanes` that are surely right, and gives the rest. If it `may_pack`, lanes that
    /// share a word between them leave it whole, with the cell of the first.
    #[inline(always)]
    pub fn pass(&self, lanes: u32, may_pack: bool) -> u32 {
        match (self.size, self.writes) {
            (4, false) => self.pass_sized::<1, 4>(lanes, false),
            (4, true) => self.pass_sized::<1, 4>(lanes, true),
            (1, writes) => self.pass_narrow::<1>(lanes, writes, may_pack),
            (2, writes) => self.pass_narrow::<2>(lanes, writes, may_pack),
            (8, writes) => self.pass_sized::<2, 8>(lanes, writes),
            (_, writes) => self.pass_sized::<4, 16>(lanes, writes),
        }
    }

    /// Takes eight words from lane `first` on, whose lanes are consecutive.
    #[inline(always)]
    fn pass_words<const BYTES: usize>(&self, first: usize, writes: bool) -> u32 {
        let (lanes, stamps) = (4 * GROUP / BYTES, std::array::from_fn(|word| self.stamp(first + 4 * word / BYTES)));
        let preview = || self.preview::<BYTES>(first, lanes);
        let passed = self.record::<GROUP>(self.shadows.words(), self.offset(first) / 4, stamps, writes, preview);
        if passed { u32::MAX >> (LANES - lanes) << first } else { 0 }
    }

    #[inline(always)]
    fn pass_narrow<const BYTES: usize>(&self, mut lanes: u32, writes: bool, may_pack: bool) -> u32 {
        if may_pack && lanes == !0 && self.offset(0).is_multiple_of(4) && rises(self.low, BYTES as u32) {
            (0..BYTES).for_each(|part| lanes &= !self.pass_words::<BYTES>(part * LANES / BYTES, writes));
        }
        let Some(bytes) = self.shadows.bytes() else { return lanes };
        for lane in Bits(lanes) {
            let (offset, preview) = (self.offset(lane), || self.preview::<BYTES>(lane, 1));
            let is_split = self.shadows.words().get(Plane::Write, offset / 4) == [SPLIT];
            lanes ^=
                u32::from(is_split && self.record(bytes, offset, [self.stamp(lane); BYTES], writes, preview)) << lane;
        }
        lanes
    }

    /// Takes groups of lanes whose accesses are consecutive, or the same, at once.
    #[inline(always)]
    fn pass_sized<const WORDS: usize, const BYTES: usize>(&self, mut lanes: u32, writes: bool) -> u32 {
        let words = self.shadows.words();
        let read = |lane| self.record(words, self.offset(lane) / 4, [self.stamp(lane); WORDS], false, || {});
        // Two readers stand for all: a write that is ordered after both has most likely met them at a barrier.
        if !writes && lanes == !0 && rises(self.low, 0) && read(0) && read(LANES - 1) {
            return 0;
        }
        for (first, low) in (0..LANES).step_by(GROUP).zip(self.low.as_chunks::<GROUP>().0) {
            if (lanes >> first) as u8 != u8::MAX {
                continue;
            } else if rises(low, BYTES as u32) {
                (0..WORDS).for_each(|part| lanes &= !self.pass_words::<BYTES>(first + part * GROUP / WORDS, writes));
            } else if !writes && rises(low, 0) && read(first) && read(first + GROUP - 1) {
                lanes &= !(0xff << first);
            }
        }
        if WORDS == 1 && lanes.count_ones() >= DENSE && self.pass_scattered(lanes, writes) {
            return 0;
        }
        for lane in Bits(lanes) {
            let (offset, stamp, preview) = (self.offset(lane), self.stamp(lane), || self.preview::<BYTES>(lane, 1));
            let as_bytes = |bytes| self.record(bytes, offset, [stamp; BYTES], writes, preview);
            let passed = self.record(words, offset / 4, [stamp; WORDS], writes, preview)
                || equal(words.get::<WORDS>(Plane::Write, offset / 4), [SPLIT; WORDS])
                    && self.shadows.bytes().is_some_and(as_bytes);
            lanes ^= u32::from(passed) << lane;
        }
        lanes
    }

    /// The lane that each stands for: itself, or the first if it is not among `lanes`. And that lane's word.
    #[inline(always)]
    fn gathered(&self, lanes: u32) -> (Row, [usize; LANES]) {
        let (first, is_own) = (lanes.trailing_zeros(), |lane: usize| lanes >> lane & 1 != 0);
        let low: Row =
            std::array::from_fn(|lane| if is_own(lane) { self.low[lane] } else { self.low[first as usize % LANES] });
        let numbers = std::array::from_fn(|lane| if is_own(lane) { lane as u32 } else { first });
        (numbers, std::array::from_fn(|lane| self.bias.wrapping_add(low[lane] as usize) / 4))
    }

    /// Whether all the words that some lanes read have been written before the floor.
    #[inline(always)]
    pub fn reads_old_words(&self, lanes: u32) -> bool {
        let (cells, Trust { written_from, floor, .. }) = (self.shadows.words(), self.trust);
        let oldest = |words: &[u32]| words.iter().fold(0, |oldest, cell| cell.wrapping_sub(written_from).max(oldest));
        let (_, units) = self.gathered(lanes);
        let distance = match self.size {
            ..=4 => oldest(&cells.gather(Plane::Write, &units)),
            8 => units.iter().fold(0, |all, &unit| oldest(&cells.get::<2>(Plane::Write, unit)).max(all)),
            _ => units.iter().fold(0, |all, &unit| oldest(&cells.get::<4>(Plane::Write, unit)).max(all)),
        };
        distance < floor.saturating_sub(written_from)
    }

    /// Takes all of `lanes`, which access a word each, or none.
    #[inline(always)]
    fn pass_scattered(&self, lanes: u32, writes: bool) -> bool {
        let (cells, (numbers, units)) = (self.shadows.words(), self.gathered(lanes));
        let stamps: Row = std::array::from_fn(|lane| self.stamp(numbers[lane] as usize));
        let (written, first) = (cells.gather(Plane::Write, &units), cells.gather(Plane::FirstRead, &units));
        if !self.allow_all(&written, &stamps, self.lowest_write()) {
            return false;
        } else if !writes {
            for lane in 0..LANES {
                let is_free = self.trust.allows(first[lane], stamps[lane]);
                cells.set(if is_free { Plane::FirstRead } else { Plane::LatestRead }, units[lane], [stamps[lane]]);
            }
            return true;
        }
        let may_write = self.allow_all(&first, &stamps, UNWRITTEN)
            && (!self.any_recent(&first)
                || self.allow_all(&cells.gather(Plane::LatestRead, &units), &stamps, UNWRITTEN));
        if !may_write {
            return false;
        }
        Bits(if self.data.is_some() { lanes } else { 0 }).for_each(|lane| self.preview::<4>(lane, 1));
        (0..LANES).for_each(|lane| cells.set(Plane::Write, units[lane], [stamps[lane]]));
        // Weak stores of two lanes to one word need a closer look, which starts again from the old cells.
        let is_alone = self.stamp & STRONG != 0 || equal(cells.gather(Plane::Write, &units), stamps);
        if !is_alone {
            (0..LANES).for_each(|lane| cells.set(Plane::Write, units[lane], [written[lane]]));
        }
        is_alone
    }

    #[inline(always)]
    fn lowest_write(&self) -> u32 {
        if self.reads { self.trust.written_from } else { UNWRITTEN }
    }

    #[inline(always)]
    fn allow_all<const N: usize>(&self, cells: &[u32; N], stamps: &[u32; N], lowest: u32) -> bool {
        let doubt = |at: usize| self.trust.doubt(cells[at], stamps[at]) | all_if(cells[at] < lowest);
        (0..N).fold(0, |doubts, at| doubts | doubt(at)) == 0
    }

    /// There is a latest read only if the first is as recent as the floor.
    #[inline(always)]
    fn any_recent<const N: usize>(&self, first: &[u32; N]) -> bool {
        first.iter().fold(0, |any, &cell| any | all_if(cell >= self.trust.floor)) != 0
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
        let (written, first): ([u32; N], [u32; N]) = (cells.get(Plane::Write, unit), cells.get(Plane::FirstRead, unit));
        let (lowest, old_span) = (self.lowest_write(), self.trust.floor.saturating_sub(self.lowest_write()));
        let is_old = written.iter().fold(0, |any, cell| any | all_if(cell.wrapping_sub(lowest) >= old_span)) == 0;
        if !is_old && !self.allow_all(&written, &stamps, self.lowest_write()) {
            return false;
        }
        let is_recent = self.any_recent(&first);
        let is_free = !is_recent || self.allow_all(&first, &stamps, UNWRITTEN);
        if writes {
            if !is_free || is_recent && !self.allow_all(&cells.get(Plane::LatestRead, unit), &stamps, UNWRITTEN) {
                return false;
            }
            preview();
            cells.set(Plane::Write, unit, stamps);
        } else if is_free {
            cells.set(Plane::FirstRead, unit, stamps);
        } else {
            let free = |at: usize| self.trust.allows(first[at], stamps[at]);
            cells.set::<N>(
                Plane::FirstRead,
                unit,
                std::array::from_fn(|at| if free(at) { stamps[at] } else { first[at] }),
            );
            cells.set(Plane::LatestRead, unit, stamps);
        }
        true
    }
}
