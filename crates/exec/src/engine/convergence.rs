//! The convergence barriers, B0 to B15.
//!
//! Each thread has its own idea of a barrier's members: both arms of a branch may use one barrier, and a function
//! saves and reuses its caller's. Most of the time a warp's threads agree, and one word serves them all.

use super::masks::{Active, Bits, LANES, Masks, WARPS};
use super::registers::Row;
use crate::simd::Simd;

const BARRIERS: usize = 16;

#[derive(Default)]
pub(crate) struct Convergence {
    agreed: [Masks; BARRIERS],
    /// For each barrier, the warps whose threads do not agree, and so use `rows`.
    split: [u8; BARRIERS],
    /// By barrier and then warp, as far as needed.
    rows: Vec<Row>,
}

impl Convergence {
    #[inline(always)]
    pub fn reset(&mut self) {
        (self.agreed, self.split) = Default::default();
    }

    /// What the first of each warp's `lanes` takes the members to be. Only `warps` matter.
    #[inline(always)]
    pub fn members(&self, barrier: u8, lanes: Masks, warps: u8) -> Masks {
        let barrier = usize::from(barrier) % BARRIERS;
        let mut members = self.agreed[barrier];
        for warp in Bits((self.split[barrier] & warps).into()) {
            members[warp] = self.rows[barrier * WARPS + warp].0[lanes[warp].trailing_zeros() as usize % LANES];
        }
        members
    }

    /// What each of a warp's threads takes the members to be.
    pub fn row(&self, barrier: u8, warp: usize) -> Row {
        let barrier = usize::from(barrier) % BARRIERS;
        if self.split[barrier] & 1 << warp == 0 {
            Row::splat(self.agreed[barrier][warp])
        } else {
            self.rows[barrier * WARPS + warp]
        }
    }

    /// A warp's row, to change some of its threads.
    #[inline(always)]
    pub fn row_mut(&mut self, barrier: u8, warp: usize) -> &mut Row {
        let barrier = usize::from(barrier) % BARRIERS;
        if self.rows.len() < (barrier + 1) * WARPS {
            self.rows.resize((barrier + 1) * WARPS, Row::splat(0));
        }
        let row = &mut self.rows[barrier * WARPS + warp];
        if self.split[barrier] & 1 << warp == 0 {
            self.split[barrier] |= 1 << warp;
            *row = Row::splat(self.agreed[barrier][warp]);
        }
        row
    }

    /// Gives the active threads of each warp these `members`.
    #[inline(always)]
    pub fn assign<const W: usize, S: Simd<W>>(&mut self, barrier: u8, active: &Active, members: Masks, live: Masks) {
        let intact = active.masks.equal::<W, S>(live) & active.warps;
        for warp in Bits((active.warps & !intact).into()) {
            let row = self.row_mut(barrier, warp);
            *row = row.merged::<W, S>(active.masks[warp], &Row::splat(members[warp]));
        }
        let barrier = usize::from(barrier) % BARRIERS;
        self.agreed[barrier] = self.agreed[barrier].merged(Masks::of_warps(intact), members);
        self.split[barrier] &= !intact;
    }

    /// Takes `lanes` out of the barrier, for every thread.
    pub fn remove(&mut self, barrier: u8, warp: usize, lanes: u32) {
        let barrier = usize::from(barrier) % BARRIERS;
        self.agreed[barrier][warp] &= !lanes;
        if self.split[barrier] & 1 << warp != 0 {
            self.rows[barrier * WARPS + warp].0.iter_mut().for_each(|members| *members &= !lanes);
        }
    }
}
