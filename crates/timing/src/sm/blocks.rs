//! The starts and ends of an SM's blocks and warps, and the account of those that cannot end.

use report::Stall;

use super::{Cursor, Hold, Sm, Warp};
use crate::dependencies::Wait;
use crate::island::{Clusters, Context, Outcome, Setup};
use crate::trace::Run;
use crate::wheel::bits;
use crate::{Cycle, Error};

#[derive(Clone, Default)]
pub(super) struct Block {
    pub index: [u32; 3],
    /// The warps that have not ended, and when the last of the others did.
    unfinished: usize,
    end: Cycle,
}

/// A warp in a deadlock.
pub(crate) struct Stuck {
    pub pc: u64,
    pub thread: [u32; 3],
    pub block: [u32; 3],
    pub text: String,
}

impl<'a> Sm<'a> {
    pub fn start_block(&mut self, context: &mut Context<'a, '_>, slot: usize, cluster: u64, start: Cycle) {
        let (launch, pipeline) = (context.setup.launch, &context.setup.profile.pipeline);
        let count = launch.warps_per_block();
        if self.resident == 0 {
            self.busy.start = start.max(self.busy.end);
        }
        self.warps.resize_with(self.blocks.len() * count, Warp::default);
        self.blocks[slot] = Block { index: launch.block_index(cluster, self.rank), unfinished: count, end: start };
        let own = (u64::MAX >> (64 - count)) << (slot * count);
        self.turn = own.ilog2() + 1;
        bits(self.resident).for_each(|warp| self.older[warp] &= !own);
        for (index, warp) in bits(own).enumerate() {
            let start = self.next_start.max(start);
            self.next_start = start + Cycle::from(pipeline.warp_interval);
            self.older[warp] = self.resident;
            self.resident |= 1 << warp;
            let mut trace = std::mem::take(&mut self.warps[warp].trace);
            trace.clear();
            let free = Wait { until: start, reason: Stall::Fetch };
            let head = Cursor { free, line: u32::MAX, ..Cursor::default() };
            let (charged, settled, block) = (start, start, slot);
            self.warps[warp] = Warp {
                sub_core: self.sub_core_of[warp],
                head,
                second: head,
                charged,
                settled,
                trace,
                block,
                index,
                start,
                ..Warp::default()
            };
        }
    }

    pub fn prepare_block(&mut self, context: &mut Context<'a, '_>, slot: usize) -> Outcome {
        let count = context.setup.launch.warps_per_block();
        (slot * count..(slot + 1) * count).try_for_each(|warp| self.prepare_again(context, warp, self.now))
    }

    /// Ends a warp that has issued its last instruction, and has no flights.
    pub(super) fn end_warp(&mut self, context: &mut Context<'a, '_>, warp: usize) -> Outcome {
        let state = &self.warps[warp];
        let (end, slot) = (state.settled.max(state.charged), state.block);
        self.totals.warp_cycles += end - state.start;
        let last = Run { index: state.head.run.index - 1, ..state.head.run };
        self.charge::<false>(context, warp, last, Wait { until: end, reason: Stall::Drain });
        if let Some(held) = self.dependencies.get_mut().finish(warp) {
            return Err(Box::new(Error::Leak(format!("{} has ended, and still holds {held}", self.name(warp)))));
        }
        self.resident &= !(1 << warp);
        let block = &mut self.blocks[slot];
        (block.unfinished, block.end) = (block.unfinished - 1, block.end.max(end));
        if block.unfinished == 0 {
            context.clusters.block_ended(slot, block.end);
            self.busy.end = self.busy.end.max(block.end);
            if self.resident == 0 {
                self.totals.busy_cycles += self.busy.end.saturating_sub(self.busy.start);
            }
        }
        Ok(())
    }

    pub fn resident_warps(&self) -> usize {
        self.resident.count_ones() as usize
    }

    pub(super) fn name(&self, warp: usize) -> String {
        let (state, sm) = (&self.warps[warp], self.number);
        let [x, y, z] = self.blocks[state.block].index;
        format!("warp {} of block ({x},{y},{z}) on SM {sm}", state.index)
    }

    /// A warp's number in its cluster.
    pub(super) fn member(&self, setup: &Setup<'_>, warp: usize) -> usize {
        self.rank * setup.launch.warps_per_block() + self.warps[warp].index
    }

    /// Says where each resident warp is, and what it waits for.
    pub fn stuck_warps(&self, setup: &Setup<'a>, clusters: &Clusters<'a>) -> impl Iterator<Item = Stuck> {
        let stuck = move |warp: usize| {
            let state = &self.warps[warp];
            let Run { index, lanes, .. } = state.head.run;
            let index = index.saturating_sub(state.head.run.is_over().into());
            let wait = match &clusters.running[state.block] {
                Some(cluster) if self.parked >> warp & 1 != 0 => {
                    format!(": {}", clusters.stepper.describe_wait(cluster, self.member(setup, warp)))
                }
                _ if self.unresolved >> warp & 1 != 0 && state.hold == Hold::None => {
                    format!(" for {}", self.dependencies.get().describe(&self.issue_at(setup, warp, false)))
                }
                _ => ", in a loop that nothing ends".into(),
            };
            Stuck {
                pc: setup.code.program.address_of(index),
                thread: setup.launch.thread_index(state.index, lanes.trailing_zeros() as usize % 32),
                block: self.blocks[state.block].index,
                text: format!(
                    "{}, lanes {lanes:#010x}, waits at {}{wait}",
                    self.name(warp),
                    setup.code.describe(index)
                ),
            }
        };
        bits(self.resident).map(stuck)
    }
}
