//! Counts what each instruction of a launch does, where no timing model does it.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};

use exec::{Issue, Space};
use parking_lot::Mutex;
use report::{Counts, InstructionStatistics};
use rustc_hash::FxHashMap;
use sass::Op;

/// Host threads seldom share one.
const SHARDS: usize = 32;

#[derive(Default)]
#[repr(align(128))]
struct Shard(Mutex<FxHashMap<u64, Counts>>);

pub(super) struct Counter(Box<[Shard; SHARDS]>);

impl Counter {
    pub fn new() -> Counter {
        Counter(Box::default())
    }

    pub fn issue(&self, issue: &Issue) {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static SHARD: usize = THREADS.fetch_add(1, Ordering::Relaxed) % SHARDS);
        let active = issue.active_lanes();
        let is_branch = issue.instruction().is_some_and(|instruction| instruction.op == Op::Branch);
        let counts = Counts {
            issued: 1,
            lanes: active.count_ones().into(),
            divergent: (is_branch && active != 0 && active != issue.lanes()).into(),
            requests: issue.accesses().any(|access| access.space != Space::Constant).into(),
            ..Counts::default()
        };
        *self.0[SHARD.with(|shard| *shard)].0.lock().entry(issue.pc()).or_default() += counts;
    }

    /// In the order of their addresses.
    pub fn totals(self) -> Vec<InstructionStatistics> {
        let mut totals = BTreeMap::<u64, Counts>::new();
        for (pc, counts) in self.0.into_iter().flat_map(|shard| shard.0.into_inner()) {
            *totals.entry(pc).or_default() += counts;
        }
        totals.into_iter().map(|(pc, counts)| InstructionStatistics { pc, counts, ..Default::default() }).collect()
    }
}
