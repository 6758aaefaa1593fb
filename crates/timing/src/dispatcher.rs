//! Hands clusters to the slots that are free, in the order of the grid. Without clusters, each block is one.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use crate::island::{Arrival, Setup};
use crate::{Cycle, UNKNOWN};

/// Starts are spaced in parts of a cycle.
const PARTS: u64 = 100;

pub(crate) struct Dispatcher {
    next: u64,
    pub total: u64,
    pub finished: u64,
    /// From when each can take a cluster, with the slot and the island. At first, that spreads them over the SMs.
    free: BinaryHeap<Reverse<(Cycle, usize, usize)>>,
    /// When the next cluster can start, and the time from one to the next, in parts.
    next_start: u64,
    interval: u64,
    latency: Cycle,
    pub last_end: Cycle,
}

impl Dispatcher {
    pub fn new(setup: &Setup<'_>, islands: usize) -> Self {
        let pipeline = &setup.profile.pipeline;
        let first = setup.start + Cycle::from(pipeline.launch_latency);
        let places = (0..setup.blocks).flat_map(|slot| (0..islands).map(move |island| Reverse((first, slot, island))));
        Dispatcher {
            next: 0,
            total: setup.launch.clusters(),
            finished: 0,
            free: places.collect(),
            next_start: 0,
            interval: 100 * PARTS / u64::from(pipeline.dispatch_rate) * setup.launch.blocks_per_cluster() as u64,
            latency: pipeline.block_latency.into(),
            last_end: first,
        }
    }

    /// When it next has both a cluster and a place for it.
    pub fn next_event(&self) -> Cycle {
        self.free.peek().filter(|_| self.next < self.total).map_or(UNKNOWN, |Reverse((free, ..))| *free)
    }

    /// The next cluster whose slot is free before an epoch ends, and its island.
    pub fn dispatch(&mut self, epoch: &Range<Cycle>) -> Option<(usize, Arrival)> {
        let Reverse((free, slot, island)) = (self.next_event() < epoch.end).then(|| self.free.pop())??;
        let start = self.next_start.max(PARTS * free.max(epoch.start));
        (self.next, self.next_start) = (self.next + 1, start + self.interval);
        Some((island, Arrival { slot, cluster: self.next - 1, start: start / PARTS }))
    }

    pub fn retire(&mut self, island: usize, slot: usize, ended: Cycle) {
        self.free.push(Reverse((ended + self.latency, slot, island)));
        (self.finished, self.last_end) = (self.finished + 1, self.last_end.max(ended));
    }
}
