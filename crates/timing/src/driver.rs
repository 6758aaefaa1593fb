//! Runs a launch, epoch by epoch.
//!
//! An epoch is no longer than the shortest trip beyond an SM, so SMs run through it apart. Then one thread commits
//! their writes and serves their requests, in the order of cycle and SM, and hands out blocks.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use exec::{Fault, FaultKind, Stepped, SteppedLaunch};
use rayon::prelude::*;

use crate::island::{Arrival, Commit, Island, Outcome, Scratch, Setup};
use crate::memory::{CoreMemory, MemorySystem};
use crate::progress::Bar;
use crate::sm::Sm;
use crate::statistics::{self, Tally};
use crate::{Code, Cycle, Error, Simulator, Timed, UNKNOWN, reconvergence};

/// With fewer islands to run, an epoch is over before another host thread would have woken.
const WORTH_THREADS: usize = 4;
/// A dump of stuck warps ends after this many.
const LONGEST_DUMP: usize = 256;

/// The islands of one host thread: those whose number leaves one remainder by the number of shards.
struct Shard<'a> {
    islands: Vec<Island<'a>>,
    scratch: Scratch<'a>,
    /// Those that ran in this epoch.
    ran: Vec<usize>,
    /// The first that failed.
    failure: Option<(usize, Box<Error>)>,
}

impl<'a> Shard<'a> {
    fn run(&mut self, setup: &'a Setup<'a>, epoch: Range<Cycle>) {
        for &index in &self.ran {
            if let Err(error) = self.islands[index].run(setup, &mut self.scratch, epoch.clone()) {
                self.failure = Some((index, error));
                return;
            }
        }
    }
}

/// Hands clusters to the slots that are free, in the order of the grid.
struct Dispatcher {
    next: u64,
    total: u64,
    finished: u64,
    /// From when each can take a cluster, with the slot and the island. At first, that spreads them over the SMs.
    free: BinaryHeap<Reverse<(Cycle, usize, usize)>>,
    /// When the next block can start, in hundredths of a cycle.
    next_start: u64,
    last_end: Cycle,
}

struct Driver<'a> {
    setup: &'a Setup<'a>,
    memory: &'a mut MemorySystem,
    shards: Vec<Shard<'a>>,
    /// Each island's next event.
    events: Vec<Cycle>,
    dispatcher: Dispatcher,
    commits: Vec<(bool, Cycle, usize, Commit)>,
    bar: Option<Bar<'a>>,
}

pub(crate) fn run(simulator: &mut Simulator, launch: &exec::Launch<'_>, name: &str) -> Result<Timed, Error> {
    let Simulator { profile, options, policies, threads, pool, memory, cores, now, .. } = simulator;
    let stepped = SteppedLaunch::new(launch, reconvergence::jumps_first(profile.core.path_order))?;
    let (size, count) = (stepped.blocks_per_cluster(), profile.core.count as usize);
    if size > count {
        return Err(Error::Unsupported(format!("the model cannot put a cluster of {size} blocks on {count} SMs")));
    }
    let islands = ((count / size) as u64).min(stepped.clusters()).max(1) as usize;
    let resident =
        (launch.resident_blocks as usize / count).clamp(1, crate::sm::MOST_WARPS / stepped.warps_per_block());
    let blocks = (resident as u64).min(stepped.clusters().div_ceil(islands as u64)) as usize;
    let code = Code::new(&stepped, &profile.pipeline);
    let setup = Setup { launch: &stepped, code: &code, profile, options, policies, start: *now, blocks };

    memory.start_launch();
    let shared = launch.static_shared_bytes + launch.dynamic_shared_bytes;
    let shared =
        (shared + profile.core.shared_reserved).next_multiple_of(profile.core.shared_granule) * resident as u32;
    let mut sms = cores.iter_mut().enumerate().map(|(index, memory)| {
        memory.start_launch(setup.start, shared);
        Sm::new(&setup, index, index % size, memory)
    });
    let threads = (*threads).min(islands.div_ceil(WORTH_THREADS / 2));
    let shard = |_| Shard {
        islands: Vec::new(),
        scratch: Scratch { tally: Tally::new(&code), shapes: Default::default(), spares: Vec::new() },
        ran: Vec::new(),
        failure: None,
    };
    let mut shards: Vec<_> = (0..threads).map(shard).collect();
    (0..islands)
        .for_each(|index| shards[index % threads].islands.push(Island::new(&setup, sms.by_ref().take(size).collect())));

    let first = setup.start + Cycle::from(profile.pipeline.launch_latency);
    let free = (0..blocks).flat_map(|slot| (0..islands).map(move |island| Reverse((first, slot, island)))).collect();
    let dispatcher =
        Dispatcher { next: 0, total: stepped.clusters(), finished: 0, free, next_start: 0, last_end: first };
    let bar = options.progress.then(|| Bar::at_terminal(name)).flatten();
    let (events, commits) = (vec![UNKNOWN; islands], Vec::new());
    let mut driver = Driver { setup: &setup, memory, shards, events, dispatcher, commits, bar };
    // If the host has no threads to give, this one does it all.
    let build = || rayon::ThreadPoolBuilder::new().num_threads(simulator.threads).build().ok();
    match (threads > 1).then(|| pool.get_or_init(build).as_ref()).flatten() {
        Some(pool) => pool.install(|| driver.run(true)),
        None => driver.run(false),
    }
    .map_err(|error| *error)?;

    let end = driver.dispatcher.last_end.max(driver.memory.drained_at()) + Cycle::from(profile.pipeline.finish_latency);
    let totals: Vec<_> = driver
        .shards
        .iter_mut()
        .flat_map(|shard| &mut shard.islands)
        .flat_map(|i| &mut i.sms)
        .map(Sm::totals)
        .collect();
    let tallies: Vec<_> = driver.shards.iter().map(|shard| &shard.scratch.tally).collect();
    let mut timing = statistics::gather(&code, &tallies, totals.into_iter(), options.per_instruction);
    let (cycles, slots) = (end - setup.start, u64::from(profile.core.threads / profile::WARP_SIZE));
    timing.start = setup.start;
    timing.ipc = timing.counts.issued as f64 / cycles.max(1) as f64;
    timing.occupancy = timing.warp_cycles as f64 / (timing.sm_cycles * slots).max(1) as f64;
    timing.memory += driver.memory.take_totals();
    *now = end;
    Ok(Timed { cycles, timing })
}

impl<'a> Driver<'a> {
    fn island(&mut self, index: usize) -> &mut Island<'a> {
        let count = self.shards.len();
        &mut self.shards[index % count].islands[index / count]
    }

    fn run(&mut self, has_threads: bool) -> Outcome {
        let (setup, count, length) = (self.setup, self.shards.len(), self.memory.epoch().max(1));
        let mut now = setup.start;
        loop {
            let waiting = self.dispatcher.free.peek().filter(|_| self.dispatcher.next < self.dispatcher.total);
            let next = self.events.iter().copied().min().unwrap_or(UNKNOWN);
            let next = next.min(waiting.map_or(UNKNOWN, |Reverse((free, ..))| *free));
            if next == UNKNOWN {
                return if self.dispatcher.finished == self.dispatcher.total { Ok(()) } else { Err(self.deadlock()) };
            }
            let epoch = now.max(next)..now.max(next) + length;
            self.dispatch(&epoch);
            self.shards.iter_mut().for_each(|shard| shard.ran.clear());
            let mut running = 0;
            for (index, _) in self.events.iter().enumerate().filter(|&(_, &event)| event < epoch.end) {
                self.shards[index % count].ran.push(index / count);
                running += 1;
            }
            if has_threads && running >= WORTH_THREADS {
                self.shards.par_iter_mut().for_each(|shard| shard.run(setup, epoch.clone()));
            } else {
                self.shards.iter_mut().for_each(|shard| shard.run(setup, epoch.clone()));
            }
            self.synchronise(epoch.end)?;
            now = epoch.end;
            if let Some(bar) = &mut self.bar {
                bar.update(self.dispatcher.finished, self.dispatcher.total, now - setup.start);
            }
        }
    }

    /// Gives out the clusters whose slots are free before an epoch ends.
    fn dispatch(&mut self, epoch: &Range<Cycle>) {
        let interval = 100 * 100 / u64::from(self.setup.profile.pipeline.dispatch_rate);
        while self.dispatcher.next < self.dispatcher.total
            && let Some(&Reverse((free, slot, index))) = self.dispatcher.free.peek()
            && free < epoch.end
        {
            let dispatcher = &mut self.dispatcher;
            dispatcher.free.pop();
            let hundredths = dispatcher.next_start.max(100 * free.max(epoch.start));
            dispatcher.next_start = hundredths + interval * self.setup.launch.blocks_per_cluster() as u64;
            let arrival = Arrival { slot, cluster: dispatcher.next, start: hundredths / 100 };
            dispatcher.next += 1;
            self.events[index] = epoch.start;
            self.island(index).arrivals.push(arrival);
        }
    }

    /// Does what lies between two epochs.
    fn synchronise(&mut self, end: Cycle) -> Outcome {
        let (count, latency) = (self.shards.len(), Cycle::from(self.setup.profile.pipeline.block_latency));
        let failures =
            self.shards.iter_mut().enumerate().filter_map(|(number, shard)| {
                shard.failure.take().map(|(index, error)| (index * count + number, error))
            });
        if let Some((_, error)) = failures.min_by_key(|&(index, _)| index) {
            return Err(error);
        }
        let mut requesters: Vec<&mut CoreMemory> = Vec::new();
        for (number, shard) in self.shards.iter_mut().enumerate() {
            let (mut rest, mut passed) = (shard.islands.iter_mut(), 0);
            for &position in &shard.ran {
                let island = rest.nth(position - std::mem::replace(&mut passed, position + 1)).expect("`ran` rises");
                let (index, clusters) = (position * count + number, &mut island.clusters);
                self.events[index] = island.next_event;
                for (ended, slot) in clusters.freed.drain(..) {
                    self.dispatcher.free.push(Reverse((ended + latency, slot, index)));
                    self.dispatcher.finished += 1;
                    self.dispatcher.last_end = self.dispatcher.last_end.max(ended);
                }
                // The SMs of an island take turns, and its writes must keep their order.
                let mut latest = 0;
                clusters.listed = 0;
                self.commits.extend(clusters.commits.drain(..).map(|(cycle, commit)| {
                    latest = cycle.max(latest);
                    (matches!(commit, Commit::Step(Stepped::PostponedCall, ..)), latest, index, commit)
                }));
                requesters.extend(island.sms.iter_mut().map(|sm| &mut *sm.memory).filter(|core| core.has_requests()));
            }
        }
        if !requesters.is_empty() {
            requesters.sort_by_key(|core| core.index());
            self.memory.serve(end, &mut requesters);
        }
        let mut commits = std::mem::take(&mut self.commits);
        commits.sort_by_key(|&(is_call, cycle, index, _)| (is_call, cycle, index));
        for (_, _, index, commit) in commits.drain(..) {
            let clusters = &mut self.island(index).clusters;
            match commit {
                Commit::Writes(numbers) => clusters.stepper.commit(numbers),
                Commit::Step(_, slot, warp) => {
                    let cluster = clusters.running[slot].as_mut().expect("a postponed warp has not exited");
                    clusters.stepper.run_alone(cluster, warp).map_err(Error::Fault)?;
                }
            }
        }
        self.commits = commits;
        Ok(())
    }

    fn deadlock(&mut self) -> Box<Error> {
        let (setup, mut stuck) = (self.setup, Vec::new());
        for index in 0..self.events.len() {
            let island = self.island(index);
            island.sms.iter().for_each(|sm| stuck.extend(sm.stuck_warps(setup, &island.clusters)));
        }
        let mut dump = format!("{} warps can never go on", stuck.len());
        stuck.iter().take(LONGEST_DUMP).for_each(|warp| dump += &format!("\n  {}", warp.text));
        if stuck.len() > LONGEST_DUMP {
            dump += &format!("\n  and {} more", stuck.len() - LONGEST_DUMP);
        }
        let first = stuck.first().expect("a cluster that has not finished has a warp");
        let fault = Fault { kind: FaultKind::Deadlock(dump), pc: first.pc, thread: first.thread, block: first.block };
        Box::new(Error::Fault(Box::new(fault)))
    }
}
