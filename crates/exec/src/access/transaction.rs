//! Transaction barriers (PTX's `mbarrier`): eight bytes of shared memory that count arrivals and bytes.
//!
//! ptxas sets them up and reads them with ordinary instructions, which is where the layouts come from.

use super::{AddressSpace, Lane};
use crate::engine::gang::Gang;
use crate::engine::step::Outcome;
use crate::engine::team::Context;
use crate::fault::AccessKind;

/// Counts of arrivals are negated, so a phase's last arrival brings its count to zero.
#[derive(Clone, Copy)]
struct Field {
    shift: u32,
    bits: u32,
}

const EXPECTED: Field = Field { shift: 1, bits: 20 };
const BYTES: Field = Field { shift: 21, bits: 21 };
const PENDING: Field = Field { shift: 43, bits: 20 };
const PHASE: u64 = 1 << 63;

impl Field {
    fn get(self, state: u64) -> u32 {
        (state >> self.shift) as u32 % (1 << self.bits)
    }

    fn add(self, state: u64, amount: u32) -> u64 {
        let mask = ((1 << self.bits) - 1) << self.shift;
        state & !mask | state.wrapping_add(u64::from(amount) << self.shift) & mask
    }
}

/// What one thread, or one finished copy, does to a barrier.
#[derive(Clone, Copy, Default)]
pub(crate) struct Change {
    pub arrivals: u32,
    /// Whether later phases expect that many fewer.
    pub opt_out: bool,
    /// More bytes to wait for, or in two's complement fewer.
    pub bytes: u32,
}

impl Change {
    /// `bytes` of a copy have been written.
    pub fn completed(bytes: u32) -> Self {
        Self { bytes: bytes.wrapping_neg(), ..Self::default() }
    }

    /// The next state of a barrier, from sm_90 on.
    pub fn applied(self, mut state: u64) -> u64 {
        state = BYTES.add(PENDING.add(state, self.arrivals), self.bytes);
        if self.opt_out {
            state = EXPECTED.add(state, self.arrivals);
        }
        if PENDING.get(state) == 0 && BYTES.get(state) == 0 {
            PENDING.add(state, EXPECTED.get(state)) ^ PHASE
        } else {
            state
        }
    }
}

/// The next state of an sm_80 barrier after one arrival. The low word is 2^30 less the expected count. The high word
/// counts up, and so carries into its top bit, the phase.
pub(crate) fn ampere_arrival(state: u64) -> u64 {
    let (low, mut high) = (state as u32, ((state >> 32) as u32).wrapping_add(1));
    if high << 1 == 0 {
        high = high.wrapping_add(low).wrapping_add(1 << 30);
    }
    super::join(low, high)
}

impl Lane {
    /// Replaces the state of the barrier at a shared `address`, in any block of the cluster, and gives the old one.
    pub fn update_barrier(
        self,
        gang: &mut Gang,
        context: &mut Context<'_>,
        address: u32,
        next: impl FnOnce(u64) -> u64,
    ) -> Outcome<u64> {
        let place = self.resolve(gang, context, (AddressSpace::Shared, address.into()), 8, AccessKind::Store)?;
        let state = place.pointer.cast::<u64>();
        // SAFETY: `resolve` has checked the place, which belongs to this host thread.
        Ok(unsafe { state.replace(next(*state)) })
    }
}
