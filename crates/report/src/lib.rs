//! What happened in a run: the events that devices record, and the statistics made from them.

mod analysis;
mod finding;
pub mod gpgpu_sim;
mod journal;
mod listing;
pub mod page;
mod statistics;
pub mod sweep;
mod timeline;
mod timing;
mod totals;
mod traffic;

use std::path::PathBuf;
use std::sync::Mutex;

use serde::{Deserialize, Serialize};

pub use finding::{Finding, FindingKind, Site};
pub use journal::Journal;
pub use listing::{Access, Arithmetic, Detail, ListedInstruction, Listing, Source, opcode};
pub use statistics::{Code, Launch, Problem, Statistics, Summary};
pub use timeline::{Slice, Timeline, TimelineFile, Track};
pub use timing::{Counts, InstructionStatistics, Lookups, Reservations, Span, Stall, Stalls, Timing, Watch};
pub use totals::Totals;
pub use traffic::{MemoryTotals, Sectors, Traffic};

/// Something that happened on a device.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// The process with this id began to use the GPU.
    Process(u32),
    Launch(Launch),
    /// A kernel failed.
    Fault(Problem),
    /// The program asked for something that warpsmith does not provide.
    Refusal(Problem),
    /// The checker found a bug, or found it again.
    Finding(Finding),
    /// A function ran for the first time in a process that records [`Detail`].
    Listing(Listing),
}

/// What a run records besides its events.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Profiling {
    /// Launches have their [`Detail`].
    pub detail: bool,
    pub timeline: Option<TimelineFile>,
    /// A folder that [`gpgpu_sim::TraceFolder::create`] has made ready.
    pub traces: Option<PathBuf>,
}

/// Takes events as they happen, from any thread.
pub trait Recorder: Send + Sync {
    fn record(&self, event: Event);

    /// Hears now and then where the long launch of the `thread` with this id is, and at last `None`. Gives how often
    /// the user has interrupted the run, which ends the launches that it finds running.
    fn running(&self, _thread: u64, _place: Option<&str>) -> u64 {
        0
    }
}

impl Recorder for Mutex<Vec<Event>> {
    fn record(&self, event: Event) {
        self.lock().unwrap_or_else(|poisoned| poisoned.into_inner()).push(event);
    }
}
