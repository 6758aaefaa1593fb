//! Tickets: the numbers by which cells remember accesses.
//!
//! A ticket stands for one instruction at one time in one team. It is a range of cell values, two for each of the
//! team's threads, and tickets rise with time. So comparing a cell with a ticket tells whether the access came before
//! a barrier, and its low bits tell the thread, with no look at the ticket's [`Record`].

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, OnceLock};

use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashMap;

/// Watchers claim global tickets in runs of this many values.
const RUN: u32 = 1 << 16;
/// The values of the last run have other meanings.
const RUNS: u32 = u32::MAX / RUN;
/// A ticket without a record, which every launch takes for long ago.
const FORGOTTEN: u32 = RUN / 2;
/// How many shared tickets there may be before they are forgotten. Their values stay below [`UNSETTLED`].
const MOST_SHARED: usize = 1 << 20;
/// Marks a shared cell that no barrier of its own block is sure to order: a copy's, or another block's.
pub(crate) const UNSETTLED: u32 = 1 << 31;

#[derive(Clone, Copy)]
pub(crate) struct Record {
    /// The place in the grid of the team's first block.
    pub team: u64,
    pub index: u32,
    pub time: u32,
    /// For a bulk copy, which of its block's barriers it signals.
    pub channel: u8,
}

/// The latest ticket of each instruction, with its time.
#[derive(Default)]
struct Latest(Vec<(u32, u32)>);

impl Latest {
    /// One that the team got from `start` on, and not before the time `since`.
    #[inline]
    fn get(&self, site: u32, start: u32, since: u32) -> Option<u32> {
        self.0.get(site as usize).filter(|&&(ticket, time)| ticket >= start && time >= since).map(|latest| latest.0)
    }

    fn set(&mut self, site: u32, ticket: u32, time: u32) -> u32 {
        self.0.resize(self.0.len().max(site as usize + 1), (0, 0));
        self.0[site as usize] = (ticket, time);
        ticket
    }
}

/// The tickets for a team's shared memory. They go on rising from team to team, so its cells need no clearing.
#[derive(Default)]
pub(crate) struct SharedTickets {
    /// The first of this team, and the next.
    pub start: u32,
    pub next: u32,
    size: u32,
    records: Vec<Record>,
    latest: Latest,
}

impl SharedTickets {
    /// Begins a team whose tickets have this `size`. The value before its first is no earlier team's.
    pub fn begin(&mut self, size: u32) {
        (self.start, self.next, self.size) = (self.next + size, self.next + size, size);
        self.records.clear();
    }

    pub fn are_running_out(&self) -> bool {
        self.records.len() >= MOST_SHARED || self.next >= UNSETTLED - (1 << 24)
    }

    pub fn restart(&mut self) {
        (self.next, self.latest) = (0, Latest::default());
        self.begin(self.size);
    }

    /// A ticket for the instruction at `site`, for a warp that has not synchronised `since` some time.
    #[inline]
    pub fn take(&mut self, site: u32, since: u32, record: impl FnOnce() -> Record) -> u32 {
        self.latest.get(site, self.start, since).unwrap_or_else(|| {
            let record = record();
            let ticket = self.fresh(record);
            self.latest.set(site, ticket, record.time)
        })
    }

    pub fn fresh(&mut self, record: Record) -> u32 {
        self.records.push(record);
        self.next += self.size;
        self.next - self.size
    }

    pub fn record(&self, cell: u32) -> Option<Record> {
        self.records.get(((cell & !UNSETTLED).checked_sub(self.start)? / self.size) as usize).copied()
    }
}

/// Hands out the runs of all launches.
#[derive(Default)]
pub(crate) struct Numbering {
    /// How many runs have been claimed in this era.
    claimed: AtomicU32,
    /// The era, and how many launches are running.
    state: Mutex<(u32, u32)>,
}

type Run = Arc<[OnceLock<Record>]>;

/// The records of one launch's global tickets.
pub(crate) struct Ledger<'a> {
    numbering: &'a Numbering,
    /// Numbers start again in each era, so older cells must be swept.
    pub era: u32,
    /// Cells below this are from earlier launches.
    pub floor: u32,
    runs: RwLock<FxHashMap<u32, Run>>,
    ran_out: AtomicBool,
}

impl<'a> Ledger<'a> {
    pub fn open(numbering: &'a Numbering) -> Self {
        let (era, running) = &mut *numbering.state.lock();
        if *running == 0 && numbering.claimed.load(Relaxed) > RUNS / 2 {
            *era += 1;
            numbering.claimed.store(0, Relaxed);
        }
        *running += 1;
        let floor = (numbering.claimed.load(Relaxed) + 1) * RUN;
        Self { numbering, era: *era, floor, runs: RwLock::default(), ran_out: AtomicBool::new(false) }
    }

    pub fn ran_out(&self) -> bool {
        self.ran_out.load(Relaxed)
    }

    fn claim(&self, values: u32) -> Option<Range<u32>> {
        let runs = values.div_ceil(RUN);
        let more = |claimed| Some(claimed + runs).filter(|&claimed| claimed < RUNS);
        let first = self.numbering.claimed.fetch_update(Relaxed, Relaxed, more);
        let first = first.inspect_err(|_| self.ran_out.store(true, Relaxed)).ok()? + 1;
        Some(first * RUN..(first + runs) * RUN)
    }
}

impl Drop for Ledger<'_> {
    fn drop(&mut self) {
        self.numbering.state.lock().1 -= 1;
    }
}

/// One watcher's global tickets.
#[derive(Default)]
pub(crate) struct GlobalTickets {
    /// All tickets from `start` to `next` are the running team's, and those up to `end` are free.
    pub start: u32,
    pub next: u32,
    end: u32,
    size: u32,
    /// How many values the running team has used.
    used: u32,
    latest: Latest,
    /// The run that was last written, and last read.
    runs: [Option<(u32, Run)>; 2],
}

impl GlobalTickets {
    /// Begins a team. It gets room for as many tickets as the last one used, so that they are likely consecutive.
    pub fn begin(&mut self, ledger: &Ledger<'_>, size: u32) {
        (self.start, self.size) = (self.next.max(RUN), size);
        let expected = std::mem::take(&mut self.used);
        if self.end - self.next < expected {
            self.extend(ledger, expected.saturating_mul(2).min(64 * RUN));
        }
    }

    fn extend(&mut self, ledger: &Ledger<'_>, values: u32) {
        let Some(claim) = ledger.claim(values) else { return };
        if claim.start != self.end {
            (self.start, self.next) = (claim.start, claim.start);
        }
        self.end = claim.end;
    }

    /// As [`SharedTickets::take`].
    #[inline]
    pub fn take(&mut self, ledger: &Ledger<'_>, site: u32, since: u32, record: impl FnOnce() -> Record) -> u32 {
        self.latest.get(site, self.start, since).unwrap_or_else(|| self.fresh(ledger, site, record()))
    }

    fn fresh(&mut self, ledger: &Ledger<'_>, site: u32, record: Record) -> u32 {
        if self.next == self.end {
            self.extend(ledger, self.used.clamp(1, 64 * RUN));
        }
        if self.next == self.end {
            return FORGOTTEN;
        }
        let (ticket, run) = (self.next, self.next / RUN);
        (self.next, self.used) = (ticket + self.size, self.used.saturating_add(self.size));
        self.runs[0].take_if(|(last, _)| *last != run);
        let (_, records) = self.runs[0].get_or_insert_with(|| {
            let records: Run = (0..RUN / self.size).map(|_| OnceLock::new()).collect();
            ledger.runs.write().insert(run, records.clone());
            (run, records)
        });
        records[(ticket % RUN / self.size) as usize].get_or_init(|| record);
        self.latest.set(site, ticket, record.time)
    }

    /// `None` for a cell of another launch.
    pub fn record(&mut self, ledger: &Ledger<'_>, cell: u32) -> Option<Record> {
        let run = cell / RUN;
        if self.runs[1].as_ref().is_none_or(|(last, _)| *last != run) {
            self.runs[1] = Some((run, ledger.runs.read().get(&run)?.clone()));
        }
        self.runs[1].as_ref()?.1[(cell % RUN / self.size) as usize].get().copied()
    }
}
