//! The second half of `cp.async`. Data reaches shared memory only when the warp waits for it, which is the latest
//! that a GPU allows, so a kernel that forgets to wait reads what was there before.

use std::collections::VecDeque;

use super::span::Spans;
use super::{Lane, Reference};
use crate::engine::gang::Gang;
use crate::engine::masks::{Active, Bits};
use crate::engine::registers::{At, Source};
use crate::engine::step::{Outcome, Step};
use crate::engine::team::Context;
use crate::simd::Simd;

/// A GPU has few copies in flight, so it too finishes some before it starts more.
const MOST_PENDING: usize = 1 << 13;

struct Copy {
    /// In the team's shared memory, checked and aligned.
    to: *mut u32,
    words: [u32; 4],
    count: u32,
}

/// One warp's copies that have not arrived.
#[derive(Default)]
pub(crate) struct PendingCopies {
    copies: VecDeque<Copy>,
    /// How many are in each committed group, oldest first, and how many are in none yet.
    groups: VecDeque<usize>,
    uncommitted: usize,
}

impl PendingCopies {
    pub fn commit(&mut self) {
        self.groups.push_back(std::mem::take(&mut self.uncommitted));
        self.wait(MOST_PENDING);
    }

    /// Finishes all but the newest `groups`.
    pub fn wait(&mut self, groups: usize) {
        let count = self.groups.drain(..self.groups.len().saturating_sub(groups)).sum();
        self.finish_oldest(count);
    }

    /// Finishes every copy. The groups remain, empty.
    pub fn finish(&mut self) {
        if !self.copies.is_empty() {
            self.finish_oldest(self.copies.len());
            self.groups.iter_mut().chain([&mut self.uncommitted]).for_each(|count| *count = 0);
        }
    }

    /// Forgets what an earlier block left.
    pub fn clear(&mut self) {
        self.copies.clear();
        self.groups.clear();
        self.uncommitted = 0;
    }

    fn finish_oldest(&mut self, count: usize) {
        for Copy { to, words, count } in self.copies.drain(..count) {
            // SAFETY: see the field.
            unsafe {
                match count {
                    1 => *to = words[0],
                    2 => *to.cast() = [words[0], words[1]],
                    _ => *to.cast() = words,
                }
            }
        }
    }
}

/// Checks where the loaded `data` is to go, and holds it back.
pub(crate) struct HoldCopies {
    pub reference: Reference,
    pub data: [Source; 4],
}

impl Step for HoldCopies {
    #[inline(always)]
    fn run<S: Simd>(&self, gang: &mut Gang, active: &Active, context: &mut Context<'_>) -> Outcome {
        let Reference { space, bytes, kind, .. } = self.reference;
        let (mut spans, data) = (Spans::<false>::new(&self.reference, gang, bytes), gang.registers.views(&self.data));
        for warp in active.each_warp() {
            let (at, mask) = (At::warp(warp), active.masks[warp]);
            let span = spans.of_warp(gang, context, warp, at, mask);
            for index in Bits(mask) {
                let to = match span.and_then(|span| spans.checked_place(&span, at, index)) {
                    Some(place) => place,
                    None => {
                        let place = (space, spans.addresses.of_lane(at, index));
                        Lane { warp, index }.resolve(gang, context, place, bytes, kind)?.pointer.cast()
                    }
                };
                let words = [
                    data[0].lane(at, index),
                    data[1].lane(at, index),
                    data[2].lane(at, index),
                    data[3].lane(at, index),
                ];
                gang.copies[warp].copies.push_back(Copy { to, words, count: bytes / 4 });
            }
            let pending = &mut gang.copies[warp];
            pending.uncommitted += mask.count_ones() as usize;
            if pending.copies.len() > MOST_PENDING {
                pending.finish();
            }
        }
        Ok(())
    }
}
