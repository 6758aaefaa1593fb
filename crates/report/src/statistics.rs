//! The statistics file and the summary line. Later releases may add keys, but change none.

use std::fmt;

use profile::Profile;
use serde::{Deserialize, Serialize};

use crate::{Event, Finding};

const FORMAT: u32 = 1;

/// Where a kernel's machine code came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    /// A cubin that the program brought.
    Embedded,
    /// Our compiler, from the program's PTX.
    Compiled,
}

/// One run of one kernel.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    /// The kernel's symbol, mangled as in the code.
    pub kernel: String,
    pub pid: u32,
    pub code: Code,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    /// Per thread.
    pub registers: u32,
    /// Static and dynamic shared memory per block.
    pub shared_bytes: u32,
    /// 0 if the launch ended in a fault.
    pub warp_instructions: u64,
    /// The wall time that the host took to run it.
    pub host_seconds: f64,
    /// Simulated cycles, if the launch was timed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cycles: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timing: Option<Box<crate::Timing>>,
    /// If the run was profiled.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<crate::Detail>,
}

/// A fault or a refusal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Problem {
    pub pid: u32,
    pub message: String,
    /// The run fails even if the program ends well. That holds for every fault, and for the refusals
    /// that no program can work around, such as a kernel that cannot be run.
    pub fails_run: bool,
}

impl Problem {
    /// A problem of the calling process, which the program may have an answer to.
    pub fn new(message: impl Into<String>) -> Problem {
        Problem { pid: std::process::id(), message: message.into(), fails_run: false }
    }

    /// A problem of the calling process that fails the run.
    pub fn fatal(message: impl Into<String>) -> Problem {
        Problem { fails_run: true, ..Problem::new(message) }
    }
}

/// The contents of a statistics file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Statistics {
    pub format: u32,
    /// The release of warpsmith that wrote it.
    pub version: String,
    pub gpu: String,
    pub profile: Profile,
    /// The ids of the processes that used the GPU.
    pub processes: Vec<u32>,
    /// In the order in which they ended.
    pub launches: Vec<Launch>,
    pub faults: Vec<Problem>,
    pub refusals: Vec<Problem>,
    /// What `--check` found, with repeats folded.
    pub findings: Vec<Finding>,
    /// The functions that ran, if the run was profiled.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub listings: Vec<crate::Listing>,
}

impl Statistics {
    pub fn new(profile: &Profile, events: impl IntoIterator<Item = Event>) -> Statistics {
        let mut statistics = Statistics {
            format: FORMAT,
            version: env!("CARGO_PKG_VERSION").into(),
            gpu: profile.name.clone(),
            profile: profile.clone(),
            processes: Vec::new(),
            launches: Vec::new(),
            faults: Vec::new(),
            refusals: Vec::new(),
            listings: Vec::new(),
            findings: Vec::new(),
        };
        let mut listed = std::collections::HashSet::new();
        for event in events {
            match event {
                Event::Process(pid) => statistics.processes.push(pid),
                Event::Launch(launch) => statistics.launches.push(launch),
                Event::Listing(listing) => statistics.listings.extend(listed.insert(listing.id).then_some(listing)),
                Event::Fault(problem) => statistics.faults.push(problem),
                Event::Refusal(problem) => statistics.refusals.push(problem),
                Event::Finding(finding) => match statistics.findings.iter_mut().find(|old| finding.repeats(old)) {
                    Some(old) => old.count += finding.count,
                    None => statistics.findings.push(finding),
                },
            }
        }
        statistics
    }

    /// The text of the statistics file.
    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("every key is a string") + "\n"
    }
}

/// The counts in the line that ends a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    pub processes: u64,
    pub launches: u64,
    pub refusals: u64,
    /// Bugs found in the program; a fault is one.
    pub findings: u64,
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let count = |n: u64, noun: &str, plural: &str| format!("{n} {noun}{}", if n == 1 { "" } else { plural });
        let parts = [
            count(self.processes, "process", "es"),
            count(self.launches, "launch", "es"),
            count(self.refusals, "refusal", "s"),
            count(self.findings, "finding", "s"),
        ];
        f.write_str(&parts.join(", "))
    }
}
