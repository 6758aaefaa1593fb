//! When an SM's warps wake, and when their pipes open.

use crate::{Cycle, UNKNOWN};

const SLOTS: u64 = u64::BITS as u64;

/// What happens to a set of warps.
#[derive(Clone, Copy)]
pub(crate) enum Event {
    /// Their next instructions have their operands.
    Wake,
    /// Their pipe is free.
    Open,
}

/// The sets of each event in each of the next 64 cycles, and a list of those that come later.
pub(crate) struct Wheel {
    slots: [[u64; 2]; SLOTS as usize],
    /// The slots that are not empty.
    occupied: u64,
    first_distant: Cycle,
    distant: Vec<(Cycle, Event, u64)>,
}

impl Wheel {
    pub fn new() -> Self {
        Wheel { slots: [[0; 2]; _], occupied: 0, first_distant: UNKNOWN, distant: Vec::new() }
    }

    /// `time` is `now` or later, and every cycle before `now` has been taken.
    #[inline(always)]
    pub fn insert(&mut self, event: Event, warps: u64, time: Cycle, now: Cycle) {
        if time - now < SLOTS {
            self.slots[(time % SLOTS) as usize][event as usize] |= warps;
            self.occupied |= u64::from(warps != 0) << (time % SLOTS);
        } else {
            self.distant.push((time, event, warps));
            self.first_distant = self.first_distant.min(time);
        }
    }

    /// The sets of each event at `now`. No cycle that has one may be skipped.
    #[inline(always)]
    pub fn take(&mut self, now: Cycle) -> [u64; 2] {
        if now >= self.first_distant {
            self.approach(now);
        }
        self.occupied &= !(1 << (now % SLOTS));
        std::mem::take(&mut self.slots[(now % SLOTS) as usize])
    }

    #[inline(never)]
    fn approach(&mut self, now: Cycle) {
        let Wheel { slots, occupied, first_distant, distant } = self;
        *first_distant = UNKNOWN;
        distant.retain(|&(time, event, warps)| {
            let is_near = time - now < SLOTS;
            slots[(time % SLOTS) as usize][event as usize] |= if is_near { warps } else { 0 };
            *occupied |= u64::from(is_near) << (time % SLOTS);
            *first_distant = (*first_distant).min(if is_near { UNKNOWN } else { time });
            !is_near
        });
    }

    /// The first cycle from `now` on that has an event.
    #[inline(always)]
    pub fn next(&self, now: Cycle) -> Cycle {
        let ahead = self.occupied.rotate_right((now % SLOTS) as u32).trailing_zeros();
        self.first_distant.min(if self.occupied == 0 { UNKNOWN } else { now + u64::from(ahead) })
    }
}

/// The members of a set, lowest first.
#[inline(always)]
pub(crate) fn bits(mut set: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let first = (set != 0).then(|| set.trailing_zeros() as usize);
        set &= set.wrapping_sub(1);
        first
    })
}
