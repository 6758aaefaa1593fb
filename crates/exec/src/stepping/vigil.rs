//! Evidence that warps spin for ever: each comes back to states that it has had, while nothing around it changes.

use std::hash::{Hash, Hasher};

use rustc_hash::{FxHashMap, FxHashSet, FxHasher};
use sass::Op;

use super::{Next, SteppedCluster, Stepper};
use crate::access::AddressSpace;
use crate::engine::gang::Gang;
use crate::engine::masks::{Bits, WARPS};
use crate::engine::registers::{At, Condition, Name, Predicate};

/// A warp with more states than this is taken to get somewhere.
const LONGEST_CYCLE: usize = 96;
/// More than it can take to fill a barrier, or to wear out the patience of lanes that wait to reconverge.
const REPEATS: u32 = 40;

#[derive(Default)]
struct History {
    states: FxHashSet<u64>,
    /// How many states in a row have not been new.
    repeats: u32,
}

/// What a stepper has seen since it began to watch. Clusters go by the serial number of their first block.
#[derive(Default)]
pub(super) struct Vigil {
    warps: FxHashMap<(u64, usize), History>,
    shared: FxHashMap<u64, u64>,
    pub is_disturbed: bool,
}

/// Whether a cluster will ever get anywhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// Not unless something else changes global memory.
    Spins,
    Undecided,
    /// It may, and there is no use in watching on.
    Lives,
}

impl<'a> Stepper<'a> {
    /// Starts or stops keeping the history of each warp, which is slow.
    pub fn keep_vigil(&mut self, is_on: bool) {
        self.vigil = is_on.then(Box::default);
    }

    pub fn verdict(&mut self, cluster: &SteppedCluster<'a>) -> Verdict {
        let (serial, shared) = (cluster.team.blocks[0].serial, digest(cluster.team.shared_memory()));
        let Some(vigil) = &mut self.vigil else { return Verdict::Lives };
        if vigil.is_disturbed || *vigil.shared.entry(serial).or_insert(shared) != shared {
            return Verdict::Lives;
        }
        let verdict = |warp| match self.vigil.as_ref().and_then(|vigil| vigil.warps.get(&(serial, warp))) {
            Some(history) if history.repeats >= REPEATS => Verdict::Spins,
            None if matches!(self.next(cluster, warp), Next::Blocked | Next::Exited) => Verdict::Spins,
            _ => Verdict::Undecided,
        };
        (0..self.launch.blocks_per_cluster() * self.launch.warps_per_block())
            .map(verdict)
            .max()
            .unwrap_or(Verdict::Lives)
    }

    /// Takes note of those of some warps that are about to run.
    #[cold]
    pub(super) fn observe(&mut self, cluster: &SteppedCluster<'a>, gang: usize, warps: u8, is_timed: bool) {
        for seat in Bits(warps.into()) {
            let (warp, state) = (gang * WARPS + seat, &cluster.team.gangs[gang]);
            let disturbs = match self.next(cluster, warp) {
                Next::Ahead => false,
                Next::Timed { index, .. } if is_timed => self.reads_outside(state, seat, index),
                _ => continue,
            };
            let (fingerprint, serial) = (self.fingerprint(state, seat), cluster.team.blocks[0].serial);
            let Some(vigil) = &mut self.vigil else { return };
            let history = vigil.warps.entry((serial, warp)).or_default();
            history.repeats = if history.states.insert(fingerprint) { 0 } else { history.repeats + 1 };
            vigil.is_disturbed |= disturbs || history.states.len() > LONGEST_CYCLE;
        }
    }

    /// Whether a timed instruction can learn something from a clock or from the host, or change a surface.
    fn reads_outside(&self, gang: &Gang, warp: usize, index: u32) -> bool {
        let (grid, op) = (&self.launch.grid, self.launch.program().instruction(index).map(|i| i.op));
        let Some((observed, _)) = self.launch.plans[index as usize].access else {
            return !matches!(
                op,
                Some(Op::Barrier | Op::ClusterArrive | Op::ClusterWait | Op::MemoryFence | Op::Yield | Op::Sleep)
            );
        };
        Bits(gang.paths.lanes[warp]).any(|lane| {
            let address = observed.address(&gang.registers, At::warp(warp), lane);
            observed.reference.space.narrowed(&grid.windows, address).0 == AddressSpace::Global
                && grid.launch.memory.find(address).is_some_and(|allocation| !allocation.is_private())
        })
    }

    fn fingerprint(&self, gang: &Gang, warp: usize) -> u64 {
        let (layout, mut hasher) = (&self.launch.program().layout, FxHasher::default());
        let names = (0..u8::MAX).map(Name::Gpr).chain((0..63).map(Name::Uniform));
        for slot in names.filter_map(|name| layout.existing(name)) {
            gang.registers.view(slot.into()).row(At::warp(warp)).hash(&mut hasher);
        }
        for (number, is_uniform) in (0..7).flat_map(|number| [(number, false), (number, true)]) {
            gang.registers.test_warp(Condition::new(Predicate::numbered(number, is_uniform)), warp).hash(&mut hasher);
        }
        gang.paths.others(warp).for_each(|path| path.hash(&mut hasher));
        (gang.paths.pc[warp], gang.paths.lanes[warp], &gang.stacks[warp]).hash(&mut hasher);
        hasher.finish()
    }
}

fn digest<T: bytemuck::Pod>(values: &[T]) -> u64 {
    let mut hasher = FxHasher::default();
    hasher.write(bytemuck::cast_slice(values));
    hasher.finish()
}
