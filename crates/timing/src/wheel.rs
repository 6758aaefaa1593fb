//! When each of an SM's warps wakes.

use crate::sm::MOST_WARPS;
use crate::{Cycle, UNKNOWN};

const SLOTS: u64 = u64::BITS as u64;

/// A set of warps for each of the next 64 cycles, and a list for those that sleep longer.
pub(crate) struct Wheel {
    slots: [u64; SLOTS as usize],
    /// The slots that are not empty.
    occupied: u64,
    distant: u64,
    distant_times: [Cycle; MOST_WARPS],
    first_distant: Cycle,
}

impl Wheel {
    pub fn new() -> Self {
        Wheel { slots: [0; _], occupied: 0, distant: 0, distant_times: [0; _], first_distant: UNKNOWN }
    }

    /// `time` is `now` or later, and every cycle before `now` has been taken.
    #[inline(always)]
    pub fn insert(&mut self, warp: usize, time: Cycle, now: Cycle) {
        if time - now < SLOTS {
            self.slots[(time % SLOTS) as usize] |= 1 << warp;
            self.occupied |= 1 << (time % SLOTS);
        } else {
            self.distant |= 1 << warp;
            self.distant_times[warp % MOST_WARPS] = time;
            self.first_distant = self.first_distant.min(time);
        }
    }

    /// The warps that wake at `now`. No cycle at which one wakes may be skipped.
    #[inline(always)]
    pub fn take(&mut self, now: Cycle) -> u64 {
        if now >= self.first_distant {
            self.approach(now);
        }
        self.occupied &= !(1 << (now % SLOTS));
        std::mem::take(&mut self.slots[(now % SLOTS) as usize])
    }

    #[inline(never)]
    fn approach(&mut self, now: Cycle) {
        self.first_distant = UNKNOWN;
        for warp in bits(std::mem::take(&mut self.distant)) {
            self.insert(warp, self.distant_times[warp], now);
        }
    }

    /// The first cycle from `now` on at which a warp wakes.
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
