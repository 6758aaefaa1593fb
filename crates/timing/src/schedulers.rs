//! Warp schedulers: which of a sub-core's warps issues in a cycle.
//!
//! A set of warps is a `u64` with a bit for each of the SM's warp slots.

use std::any::Any;

use crate::sm::MOST_WARPS;

/// What a scheduler sees of its sub-core.
pub struct Candidates<'a> {
    /// The warps that can issue in this cycle. It is never empty.
    pub ready: u64,
    /// The warps that wait for global memory or at a barrier, and the slots that have no warp.
    pub dormant: u64,
    pub(crate) older: &'a [u64; MOST_WARPS],
    /// The slot after that of the SM's youngest warp. Going round from there, warps mostly get younger.
    pub(crate) turn: u32,
}

impl Candidates<'_> {
    /// The one that started first, of a set of resident warps that is not empty.
    #[inline(always)]
    pub fn oldest(&self, mut set: u64) -> usize {
        loop {
            let warp = (self.turn + set.rotate_right(self.turn).trailing_zeros()) as usize % MOST_WARPS;
            set &= self.older[warp];
            if set == 0 {
                return warp;
            }
        }
    }

    /// The one that started last.
    #[inline(always)]
    pub fn youngest(&self, mut set: u64) -> usize {
        loop {
            let warp = (self.turn + (set.rotate_right(self.turn) | 1).ilog2()) as usize % MOST_WARPS;
            set &= !(self.older[warp] | 1 << warp);
            if set == 0 {
                return warp;
            }
        }
    }
}

pub trait Scheduler: Any + Send {
    /// The warp that issues, which must be ready. With none, the sub-core idles for a cycle.
    fn pick(&mut self, candidates: &Candidates<'_>) -> Option<usize>;
}

pub(crate) fn named(name: profile::Scheduler, active_warps: u32) -> Box<dyn Scheduler> {
    match name {
        profile::Scheduler::GreedyYoungest => Box::new(Greedy { youngest: true, last: 0 }),
        profile::Scheduler::Gto => Box::new(Greedy { youngest: false, last: 0 }),
        profile::Scheduler::Lrr => Box::<RoundRobin>::default(),
        profile::Scheduler::TwoLevel => Box::new(TwoLevel { capacity: active_warps, ..TwoLevel::default() }),
    }
}

/// Stays with a warp for as long as it can, and then takes the youngest or the oldest.
#[derive(Clone, Copy)]
pub(crate) struct Greedy {
    youngest: bool,
    /// A set of one warp, or none at first.
    last: u64,
}

impl Scheduler for Greedy {
    #[inline(always)]
    fn pick(&mut self, candidates: &Candidates<'_>) -> Option<usize> {
        let set = if candidates.ready & self.last != 0 { self.last } else { candidates.ready };
        let warp = if self.youngest { candidates.youngest(set) } else { candidates.oldest(set) };
        self.last = 1 << warp;
        Some(warp)
    }
}

#[derive(Default)]
struct RoundRobin {
    next: u32,
}

impl RoundRobin {
    fn turn(&mut self, set: u64) -> Option<usize> {
        let warp = (set != 0).then(|| (self.next + set.rotate_right(self.next).trailing_zeros()) % u64::BITS)?;
        self.next = warp + 1;
        Some(warp as usize)
    }
}

impl Scheduler for RoundRobin {
    fn pick(&mut self, candidates: &Candidates<'_>) -> Option<usize> {
        self.turn(candidates.ready)
    }
}

/// Takes turns among a few active warps. One that goes dormant makes room for the next that is ready.
#[derive(Default)]
struct TwoLevel {
    capacity: u32,
    active: u64,
    issue: RoundRobin,
    promotion: RoundRobin,
    picks: u32,
}

impl TwoLevel {
    /// After this many cycles all make room, so that warps which spin cannot shut out the one that they wait for.
    const TERM: u32 = 1024;
}

impl Scheduler for TwoLevel {
    fn pick(&mut self, candidates: &Candidates<'_>) -> Option<usize> {
        self.picks = (self.picks + 1) % Self::TERM;
        self.active &= if self.picks == 0 { 0 } else { !candidates.dormant };
        while self.active.count_ones() < self.capacity
            && let Some(warp) = self.promotion.turn(candidates.ready & !self.active)
        {
            self.active |= 1 << warp;
        }
        self.issue.turn(candidates.ready & self.active)
    }
}
