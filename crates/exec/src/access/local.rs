//! Local memory. The lanes' copies of each word form a row, so a spill is a copy of rows.

use super::transfer::{load_each, store_each};
use super::{Addresses, Reference};
use crate::engine::gang::Gang;
use crate::engine::grid::STACK_TOP;
use crate::engine::masks::{Active, LANES, WARPS};
use crate::engine::registers::{At, Row, Slot, Source};
use crate::engine::step::{Outcome, Step};
use crate::engine::team::Context;
use crate::simd::Simd;

impl Gang {
    /// The row of the word at `address`, if that is within `limit` bytes of the top. Higher words come before it.
    #[inline(always)]
    pub fn stack_row(&mut self, warp: usize, address: u32, limit: u32) -> Option<*mut Row> {
        let below_top = (STACK_TOP - 1).wrapping_sub(address);
        let (stack, depth) = (&mut self.stacks[warp % WARPS], below_top as usize / 4);
        if below_top >= limit {
            return None;
        } else if depth >= stack.len() {
            stack.resize(depth + 1, Row::splat(0));
        }
        Some(stack.as_mut_ptr().wrapping_add(depth))
    }
}

/// The first of the `WORDS` rows that all the lanes in `mask` address, if they agree on a valid place.
#[inline(always)]
fn agreed_row<S: Simd, const WORDS: usize>(
    gang: &mut Gang,
    context: &Context<'_>,
    addresses: &Addresses,
    warp: usize,
    mask: u32,
) -> Option<*mut Row> {
    let (at, first) = (At::warp(warp), mask.trailing_zeros() as usize % LANES);
    let address = addresses.of_lane(at, first) as u32;
    let agree = mask & !addresses.low.row(at).lanes_equal::<S>(addresses.low.lane(at, first)) == 0;
    if !agree || !address.is_multiple_of(4 * WORDS as u32) {
        return None;
    }
    gang.stack_row(warp, address, context.grid.launch.local_bytes)
}

pub(crate) struct LoadLocal<const WORDS: usize> {
    pub reference: Reference,
    pub results: [Slot; WORDS],
}

impl<const WORDS: usize> Step for LoadLocal<WORDS> {
    #[inline(always)]
    fn run<S: Simd>(&self, gang: &mut Gang, active: &Active, context: &mut Context<'_>) -> Outcome {
        let addresses = self.reference.addresses(&gang.registers);
        let sinks = gang.registers.sinks(&self.results, active, false);
        for warp in active.each_warp() {
            let (at, mask) = (At::warp(warp), active.masks[warp]);
            match agreed_row::<S, WORDS>(gang, context, &addresses, warp, mask).filter(|_| self.reference.bytes >= 4) {
                Some(first) => {
                    for (word, sink) in sinks.iter().enumerate() {
                        // SAFETY: the access is aligned and below the top, so its other words are in the stack too.
                        sink.set_row::<S>(at, active.kept(warp), unsafe { &*first.sub(word) });
                    }
                }
                None => load_each(gang, context, &self.reference, &addresses, (warp, at), active, &sinks)?,
            }
        }
        Ok(())
    }
}

pub(crate) struct StoreLocal<const WORDS: usize> {
    pub reference: Reference,
    pub data: [Source; WORDS],
}

impl<const WORDS: usize> Step for StoreLocal<WORDS> {
    #[inline(always)]
    fn run<S: Simd>(&self, gang: &mut Gang, active: &Active, context: &mut Context<'_>) -> Outcome {
        let addresses = self.reference.addresses(&gang.registers);
        let data = gang.registers.views(&self.data);
        for warp in active.each_warp() {
            let (at, mask) = (At::warp(warp), active.masks[warp]);
            match agreed_row::<S, WORDS>(gang, context, &addresses, warp, mask).filter(|_| self.reference.bytes >= 4) {
                Some(first) => {
                    for (word, view) in data.iter().enumerate() {
                        // SAFETY: the access is aligned and below the top, so its other words are in the stack too.
                        let row = unsafe { &mut *first.sub(word) };
                        row.assign::<S>(active.kept(warp), view.wide::<S>(at));
                    }
                }
                None => store_each(gang, context, &self.reference, &addresses, warp, mask, &data)?,
            }
        }
        Ok(())
    }
}
