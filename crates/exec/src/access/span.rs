//! Finds, with a few vector instructions, that all of a warp's accesses are valid and where they are.

use super::{AddressSpace, Addresses, Reference, join};
use crate::engine::gang::Gang;
use crate::engine::grid::CONSTANT_BANKS;
use crate::engine::masks::{LANES, WARPS};
use crate::engine::registers::{At, Row};
use crate::engine::team::Context;
use crate::fault::AccessKind;
use crate::simd::Simd;

/// Lanes are classified in groups of this many, which also catches the rows of a two-dimensional block.
pub(super) const GROUP: usize = 8;
pub(super) const GROUPS: usize = LANES / GROUP;

/// The values of the base register's low word that give valid accesses, and their place in host memory.
#[derive(Clone, Copy)]
pub(super) struct Span {
    /// The high word that goes with them.
    high: u32,
    /// The lowest, which is aligned, and how far above it the highest is.
    first: u32,
    range: u32,
    pub host: *mut u8,
    /// Whether other host threads can reach it.
    pub is_global: bool,
}

/// How the lanes of each group lie.
pub(super) enum Pattern {
    /// Side by side, from these offsets in the span.
    Consecutive([u32; GROUPS]),
    /// All at these offsets.
    Same([u32; GROUPS]),
}

impl Span {
    /// The span around the address of the first lane in `mask`. `WIDE` says whether addresses have 64 bits.
    #[inline(always)]
    pub fn around<const WIDE: bool>(
        gang: &Gang,
        context: &mut Context<'_>,
        reference: &Reference,
        addresses: &Addresses,
        (warp, at): (usize, At),
        mask: u32,
        bytes: u32,
    ) -> Option<Self> {
        let lane = mask.trailing_zeros() as usize % LANES;
        let (low, high) = (addresses.low.lane(at, lane), if WIDE { addresses.high.lane(at, lane) } else { 0 });
        let address = join(low, high).wrapping_add(addresses.bias(at));
        let grid = context.grid;
        let shared = |address: u32| {
            let seat = &gang.seats[warp % WARPS];
            (seat.shared, u64::from(address.wrapping_sub(seat.shared_origin)), u64::from(grid.shared_bytes))
        };
        let in_window = reference.space == AddressSpace::Generic && address >> 32 == grid.windows.shared >> 32;
        let is_global = WIDE && !in_window;
        let (host, offset, size) = match reference.space {
            _ if is_global => {
                let extent = context.worker.translations.find(grid.launch.memory, reference.site.into(), address)?;
                let size = if reference.kind == AccessKind::Load { extent.readable } else { extent.size };
                (extent.host, address - extent.address, size)
            }
            AddressSpace::Constant(bank) if !WIDE => {
                let bank = grid.banks[usize::from(bank) % CONSTANT_BANKS];
                (bank.start.cast_mut(), (address as u16).into(), bank.size.into())
            }
            _ => shared(address as u32),
        };
        let after = size.checked_sub(offset + u64::from(bytes))?;
        if address & u64::from(bytes - 1) != 0 {
            return None;
        }
        // A wide span must not reach past a carry into the high word. Narrow addresses wrap, and so may their span.
        let (before, after) = if WIDE { (offset.min(low.into()), after.min((!low).into())) } else { (offset, after) };
        let before = before as u32 & !(bytes - 1);
        let host = host.wrapping_add((offset - u64::from(before)) as usize);
        Some(Self { high, first: low.wrapping_sub(before), range: before + after as u32, host, is_global })
    }

    /// The pattern of a warp whose 32 lanes are all active, if it has one and every access is valid.
    #[inline(always)]
    pub fn pattern<const W: usize, S: Simd<W>, const WIDE: bool>(
        &self,
        addresses: &Addresses,
        at: At,
        bytes: u32,
    ) -> Option<Pattern> {
        let (mut spread, mut skew, mut starts) = ([0; GROUP], [0; GROUP], [0; GROUPS]);
        let (mut furthest, mut any) = (0, 0);
        for (group, start) in starts.iter_mut().enumerate() {
            let (low, high) = (addresses.low.chunk::<GROUP>(at, group), addresses.high.chunk::<GROUP>(at, group));
            let leader = addresses.low.lane(at, group * GROUP);
            for lane in 0..GROUP {
                let (distance, stray) = (low[lane].wrapping_sub(leader), if WIDE { high[lane] ^ self.high } else { 0 });
                spread[lane] |= distance | stray;
                skew[lane] |= distance ^ (lane as u32 * bytes) | stray;
            }
            *start = leader.wrapping_sub(self.first);
            (furthest, any) = (furthest.max(*start), any | *start);
        }
        if any & (bytes - 1) != 0 {
            None
        } else if S::equal8(skew, [0; GROUP]) == u8::MAX {
            let last = u64::from(furthest) + u64::from(bytes) * (GROUP as u64 - 1);
            (last <= self.range.into()).then_some(Pattern::Consecutive(starts))
        } else {
            (S::equal8(spread, [0; GROUP]) == u8::MAX && furthest <= self.range).then_some(Pattern::Same(starts))
        }
    }

    /// Each lane's offset in the span, if all those in `mask` are valid. The other lanes get a valid one too.
    #[inline(always)]
    pub fn offsets<const W: usize, S: Simd<W>, const WIDE: bool>(
        &self,
        addresses: &Addresses,
        at: At,
        mask: u32,
        bytes: u32,
    ) -> Option<Row> {
        let (mut offsets, mut valid) = (Row::splat(0), 0);
        for chunk in 0..LANES / W {
            let (mut low, high) = (addresses.low.chunk::<W>(at, chunk), addresses.high.chunk::<W>(at, chunk));
            let mut good = [0; W];
            for lane in 0..W {
                let offset = low[lane].wrapping_sub(self.first);
                let allowed = offset.min(self.range) & !(bytes - 1);
                good[lane] = u32::from((allowed == offset) & (!WIDE | (high[lane] == self.high))).wrapping_neg();
                low[lane] = allowed;
            }
            offsets.set_chunk(chunk, low);
            valid |= S::signs(good) << (chunk * W);
        }
        (mask & !valid == 0).then_some(offsets)
    }
}
