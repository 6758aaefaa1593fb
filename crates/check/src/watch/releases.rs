//! Synchronisation through memory: strong accesses after fences, and transaction barriers.
//!
//! A release is noted before its instruction runs and an acquire after, so that no host thread can see a value before
//! it can see what was released with it.

use exec::{Bits, Places, Space};

use super::memory::Request;
use super::{Turn, Watch};
use crate::clock::Clock;
use crate::order::Reach;
use crate::plan::{Mode, Role};
use crate::tickets::UNSETTLED;

const BARRIER_BYTES: u32 = 8;

/// Where something can be released within a team.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Place {
    /// An offset in the team's shared memory.
    Shared(usize),
    /// A global address, for one of the team's blocks.
    Global(u64, usize),
}

pub(super) struct Acquire {
    warp: usize,
    lanes: u32,
    place: Place,
}

impl Watch<'_> {
    /// The distinct places of an access, each with the lanes that go there.
    fn distinct(&self, turn: Turn<'_>, places: &Places) -> Vec<(Place, u32)> {
        let mut all: Vec<(Place, u32)> = Vec::new();
        for lane in Bits(places.lanes) {
            let place = match places.space {
                Space::Global => Some(Place::Global(places.address(lane), turn.member)),
                Space::Shared => self.shared_offset(turn, places.low[lane], places.size).map(Place::Shared),
                Space::Local | Space::Constant => None,
            };
            match all.iter_mut().find(|(known, _)| Some(*known) == place) {
                Some((_, lanes)) => *lanes |= 1 << lane,
                None => all.extend(place.map(|place| (place, 1 << lane))),
            }
        }
        all
    }

    /// The offsets of the transaction barriers in one of an instruction's accesses.
    pub(super) fn barriers(&self, turn: Turn<'_>, access: usize) -> Vec<(usize, u32)> {
        let places = turn.issue.places(access, turn.issue.active_lanes());
        let all = places.map_or(Vec::new(), |places| self.distinct(turn, &places));
        all.into_iter()
            .filter_map(|(place, lanes)| if let Place::Shared(at) = place { Some((at, lanes)) } else { None })
            .collect()
    }

    /// What a strong access does to the order of others.
    #[inline(never)]
    pub(super) fn synchronise(&mut self, request: &Request<'_>, places: &Places) {
        let (warp, all) = (request.turn.warp, self.distinct(request.turn, places));
        if request.mode != Mode::Load {
            let [near, far] = [Reach::Block, Reach::Gpu].map(|reach| self.order.fenced(warp, reach));
            for &(place, _) in all.iter().filter(|_| !near.is_zero()) {
                let goes_far = request.reach == Some(Reach::Gpu) && !far.is_zero();
                if let (Place::Global(address, _), true) = (place, goes_far) {
                    self.inspection.released.lock().entry(address).or_default().join(&far);
                    if near.is(&far) {
                        continue;
                    }
                }
                self.release(place, &near);
            }
        }
        if request.mode != Mode::Store && request.turn.step.instruction.op != sass::Op::ReduceGlobal {
            self.acquiring.extend(all.into_iter().map(|(place, lanes)| Acquire { warp, lanes, place }));
        }
    }

    pub(super) fn release(&mut self, place: Place, clock: &Clock) {
        self.released.entry(place).or_default().join(clock);
    }

    pub(super) fn acquire_at(&mut self, warp: usize, place: Place) {
        // An odd key stands for what the whole GPU sees at an address.
        let key = match place {
            Place::Shared(offset) => 2 * offset as u64,
            Place::Global(address, _) => 2 * address,
        };
        if let Some(clock) = self.released.get(&place) {
            self.order.acquire(warp, key, clock.clone());
        }
        if let Place::Global(address, _) = place
            && let Some(clock) = { self.inspection.released.lock().get(&address).cloned() }
        {
            self.order.acquire(warp, key + 1, clock);
        }
    }

    /// Completes the acquires of an instruction that has run.
    pub(super) fn acquire(&mut self, turn: Turn<'_>) {
        let step = turn.step;
        let succeeded = if step.role == Role::TestPhase { turn.issue.truths(step.instruction.operands[0]) } else { !0 };
        for at in 0..self.acquiring.len() {
            let Acquire { warp, lanes, place } = self.acquiring[at];
            if warp == turn.warp && lanes & succeeded != 0 {
                self.acquire_at(warp, place);
            }
        }
    }

    pub(super) fn prepare_to_acquire(&mut self, turn: Turn<'_>) {
        for (offset, lanes) in self.barriers(turn, 0) {
            self.acquiring.push(Acquire { warp: turn.warp, lanes, place: Place::Shared(offset) });
        }
    }

    /// Marks a transaction barrier's bytes as such, so that the loads which test it are no races.
    fn claim_barrier(&mut self, turn: Turn<'_>, offset: usize) {
        let record = self.record(turn);
        let ticket = self.shared_tickets.take(turn.step.site, 0, || record);
        let cell = if turn.step.role == Role::Arrive { ticket | UNSETTLED } else { self.shared.written_from };
        self.shared.cells.set_writes(offset..offset + BARRIER_BYTES as usize, cell);
    }

    pub(super) fn initialise_transactions(&mut self, turn: Turn<'_>) {
        for (offset, _) in self.barriers(turn, 0) {
            self.claim_barrier(turn, offset);
        }
    }

    pub(super) fn arrive_at_transactions(&mut self, turn: Turn<'_>) {
        if turn.step.instruction.op == sass::Op::CopyArrive {
            self.finish_copies(turn.warp);
        }
        let clock = self.order.snapshot(turn.warp, turn.issue.active_lanes());
        for (offset, _) in self.barriers(turn, 0) {
            self.claim_barrier(turn, offset);
            self.release(Place::Shared(offset), &clock);
        }
    }
}
