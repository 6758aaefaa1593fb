//! What NVIDIA's hardware does: it obeys the compiler's stall counts and counters, and looks at no register.

use std::collections::VecDeque;

use report::{Reservations, Stall};

use super::{Dependencies, Issue, Times, Wait, release};
use crate::code::{GROUP_COUNTER, NO_COUNTER};
use crate::wheel::bits;
use crate::{Cycle, UNKNOWN};

const COUNTERS: usize = 8;

/// One warp's counters, which its paths share.
#[derive(Clone, Default)]
#[repr(C, align(64))]
struct Counters {
    /// When each has fallen to zero, leaving out the raises whose end is not known.
    zero: [Cycle; COUNTERS],
    reasons: [Stall; COUNTERS],
    unknown: [u16; COUNTERS],
    /// The recent raises of the counters that are waited on by count, each with its end.
    raises: VecDeque<(u8, Cycle)>,
}

pub struct ControlCodes {
    warps: Vec<Counters>,
    books: Reservations,
}

impl ControlCodes {
    pub fn new(warps: usize) -> Self {
        ControlCodes { warps: vec![Counters::default(); warps], books: Reservations::default() }
    }

    #[inline(always)]
    fn raise(&mut self, issue: &Issue<'_>, counter: u8, now: Cycle, until: Cycle, reason: Stall) {
        let (counters, index) = (&mut self.warps[issue.warp], usize::from(counter) % COUNTERS);
        self.books.reserves += 1;
        if until == UNKNOWN {
            counters.unknown[index] += 1;
        } else {
            release(&mut self.books, now, until);
        }
        if until > counters.zero[index] && (until == UNKNOWN || counters.unknown[index] == 0) {
            counters.reasons[index] = reason;
        }
        if until != UNKNOWN {
            counters.zero[index] = counters.zero[index].max(until);
        }
        if issue.code.counted >> counter & 1 != 0 {
            while counters.raises.pop_front_if(|&mut (_, end)| end <= now).is_some() {}
            counters.raises.push_back((counter, until));
        }
    }
}

impl Counters {
    #[inline(always)]
    fn zero_at(&self, counter: usize) -> Cycle {
        if self.unknown[counter % COUNTERS] == 0 { self.zero[counter % COUNTERS] } else { UNKNOWN }
    }

    /// When all but the last `count` raises have ended.
    fn at_most(&self, counter: u8, count: u8) -> Cycle {
        let ends = self.raises.iter().rev().filter(|raise| raise.0 == counter).map(|raise| raise.1);
        ends.skip(count.into()).max().unwrap_or(0)
    }
}

impl Dependencies for ControlCodes {
    #[inline(always)]
    fn wait(&self, issue: &Issue<'_>) -> Wait {
        let (counters, decoded, mut wait) = (&self.warps[issue.warp], issue.decoded, Wait::default());
        for counter in bits(decoded.wait_mask.into()) {
            wait = wait.or(counters.zero_at(counter), counters.reasons[counter % COUNTERS]);
        }
        if decoded.counted != NO_COUNTER {
            let reason = counters.reasons[usize::from(decoded.counted)];
            wait = wait.or(counters.at_most(decoded.counted, decoded.count), reason);
        }
        wait
    }

    #[inline(always)]
    fn reserve(&mut self, issue: &Issue<'_>, times: Times) -> u8 {
        let decoded = issue.decoded;
        if decoded.write_counter != NO_COUNTER {
            self.raise(issue, decoded.write_counter, times.issued, times.written, decoded.reason);
        }
        if decoded.read_counter != NO_COUNTER {
            let (until, reason) = match decoded.is_asynchronous {
                true => (times.written, decoded.reason),
                false => (times.read, Stall::ShortLatency),
            };
            self.raise(issue, decoded.read_counter, times.issued, until, reason);
        }
        decoded.stall
    }

    fn resolve(&mut self, issue: &Issue<'_>, times: Times) {
        let (counters, decoded) = (&mut self.warps[issue.warp], issue.decoded);
        let read_counter = if decoded.is_asynchronous { decoded.read_counter } else { NO_COUNTER };
        for counter in [decoded.write_counter, read_counter].into_iter().filter(|&counter| counter != NO_COUNTER) {
            let index = usize::from(counter) % COUNTERS;
            counters.unknown[index] -= 1;
            counters.zero[index] = counters.zero[index].max(times.written);
            release(&mut self.books, times.issued, times.written);
            if let Some(raise) = counters.raises.iter_mut().find(|raise| **raise == (counter, UNKNOWN)) {
                raise.1 = times.written;
            }
        }
    }

    fn finish(&mut self, warp: usize) -> Option<String> {
        let counters = &mut self.warps[warp];
        counters.raises.clear();
        self.books.remaining += counters.unknown.iter().map(|&raises| u64::from(raises)).sum::<u64>();
        counters.unknown.iter().position(|&raises| raises > 0).map(name)
    }

    fn describe(&self, issue: &Issue<'_>) -> String {
        let counters = &self.warps[issue.warp];
        let awaited = bits(u64::from(issue.decoded.wait_mask) | 1 << issue.decoded.counted);
        awaited.filter(|&counter| counters.unknown[counter] > 0).map(name).collect::<Vec<_>>().join(" and ")
    }

    fn books(&self) -> [Reservations; 2] {
        [self.books, Reservations::default()]
    }
}

fn name(counter: usize) -> String {
    if counter == usize::from(GROUP_COUNTER) { "its group's products".into() } else { format!("counter {counter}") }
}
