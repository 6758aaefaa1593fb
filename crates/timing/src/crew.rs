//! The host threads that run the islands of an epoch.
//!
//! An epoch lasts about as long as it takes to wake a thread, so helpers spin for a while before they sleep. Each
//! starts with its own stretch of the islands, which stay in its caches, and then takes from the ends of the others'.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Mutex, MutexGuard};
use std::thread::{self, Scope, Thread};
use std::time::{Duration, Instant};

use exec::SteppedCluster;

use crate::island::{Island, Scratch, Setup};

const SPIN: Duration = Duration::from_micros(500);
const OWN_SPARES: usize = 32;

#[repr(align(128))]
struct Place<'a> {
    /// It has an epoch to run, which nobody has taken on.
    is_due: AtomicBool,
    island: Mutex<Island<'a>>,
}

pub(crate) struct Crew<'a> {
    setup: &'a Setup<'a>,
    places: Vec<Place<'a>>,
    /// One for each thread, of which the first leads.
    scratches: Vec<Mutex<Option<Scratch<'a>>>>,
    spares: Mutex<Vec<SteppedCluster<'a>>>,
    /// The islands that have not finished this epoch.
    unfinished: AtomicUsize,
    /// Counts the epochs for which help is wanted.
    calls: AtomicUsize,
    is_dismissed: AtomicBool,
}

/// The leader's hold on its helpers, which start when they are first wanted and leave when it is dropped.
pub(crate) struct Leader<'scope, 'env, 'a> {
    crew: &'scope Crew<'a>,
    scope: &'scope Scope<'scope, 'env>,
    helpers: Option<Vec<Thread>>,
}

/// Counts an island as finished even if it panics. The leader then finds its lock poisoned.
struct Finishing<'a>(&'a AtomicUsize);

impl Drop for Finishing<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Release);
    }
}

impl<'a> Crew<'a> {
    pub fn new(setup: &'a Setup<'a>, islands: impl Iterator<Item = Island<'a>>, threads: usize) -> Self {
        let places: Vec<_> = islands.map(|island| Place { is_due: false.into(), island: island.into() }).collect();
        let scratches = (0..threads.min(places.len())).map(|_| Mutex::new(None)).collect();
        Crew {
            setup,
            places,
            scratches,
            spares: Mutex::default(),
            unfinished: 0.into(),
            calls: 0.into(),
            is_dismissed: false.into(),
        }
    }

    pub fn island(&self, index: usize) -> MutexGuard<'_, Island<'a>> {
        self.places[index].island.lock().expect("a thread of the model has panicked")
    }

    pub fn islands(&self) -> impl Iterator<Item = MutexGuard<'_, Island<'a>>> {
        (0..self.places.len()).map(|index| self.island(index))
    }

    pub fn take_scratches(&self) -> Vec<Scratch<'a>> {
        self.scratches.iter().filter_map(|scratch| scratch.lock().ok()?.take()).collect()
    }

    pub fn lead<R>(&self, work: impl FnOnce(&mut Leader<'_, '_, 'a>) -> R) -> R {
        thread::scope(|scope| work(&mut Leader { crew: self, scope, helpers: None }))
    }

    fn run(&self, thread: usize, islands: impl Iterator<Item = usize>) {
        let Ok(mut scratch) = self.scratches[thread].lock() else { return };
        for index in islands {
            let is_due = &self.places[index].is_due;
            if is_due.load(Acquire) && is_due.swap(false, AcqRel) {
                let _finishing = Finishing(&self.unfinished);
                let (mut island, scratch) =
                    (self.island(index), scratch.get_or_insert_with(|| Scratch::new(self.setup.code)));
                self.balance(&mut scratch.spares, island.arrivals.len());
                island.run(self.setup, scratch);
            }
        }
    }

    /// Leaves a thread with the spares that it wants and few more, so that none hoards them while another makes new ones.
    fn balance(&self, own: &mut Vec<SteppedCluster<'a>>, wanted: usize) {
        if !(wanted..=wanted + OWN_SPARES).contains(&own.len()) {
            let Ok(mut common) = self.spares.lock() else { return };
            common.append(own);
            let first = common.len().saturating_sub(wanted.max(1));
            own.extend(common.drain(first..));
        }
    }

    fn run_share(&self, thread: usize) {
        let count = self.places.len();
        let [first, end] = [thread, thread + 1].map(|thread| thread * count / self.scratches.len());
        self.run(thread, (first..end).chain((0..first).rev()).chain((end..count).rev()));
    }

    fn help(&self, thread: usize) {
        let (mut answered, mut idle_since) = (0, Instant::now());
        while !self.is_dismissed.load(Acquire) {
            let calls = self.calls.load(Acquire);
            if std::mem::replace(&mut answered, calls) != calls {
                self.run_share(thread);
                idle_since = Instant::now();
            } else if idle_since.elapsed() < SPIN {
                thread::yield_now();
            } else {
                thread::park();
            }
        }
    }
}

impl Leader<'_, '_, '_> {
    /// Runs the epoch that each of these islands has been given.
    pub fn run(&mut self, islands: &[usize], wants_help: bool) {
        let crew = self.crew;
        crew.unfinished.store(islands.len(), Release);
        islands.iter().for_each(|&index| crew.places[index].is_due.store(true, Release));
        if wants_help && crew.scratches.len() > 1 {
            crew.calls.fetch_add(1, Release);
            // If the host refuses a thread, the others do its share.
            let spawn = |thread| thread::Builder::new().spawn_scoped(self.scope, move || crew.help(thread)).ok();
            let all = || (1..crew.scratches.len()).filter_map(spawn).map(|helper| helper.thread().clone()).collect();
            self.helpers.get_or_insert_with(all).iter().for_each(Thread::unpark);
            crew.run_share(0);
        } else {
            crew.run(0, islands.iter().copied());
        }
        while crew.unfinished.load(Acquire) != 0 {
            thread::yield_now();
        }
    }
}

impl Drop for Leader<'_, '_, '_> {
    fn drop(&mut self) {
        self.crew.is_dismissed.store(true, Release);
        self.helpers.iter().flatten().for_each(Thread::unpark);
    }
}
