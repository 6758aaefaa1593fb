//! What to time, and what to keep of it.

use std::str::FromStr;

use report::Watch;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Options {
    /// Only kernels whose name contains one of these are timed, unless there are none.
    pub kernels: Vec<String>,
    /// And of their launches only these, unless there are none.
    pub launches: Vec<LaunchRange>,
    /// Check that no instruction issues over a pending write.
    pub monitor: bool,
    /// Keep statistics for each instruction.
    pub per_instruction: bool,
    pub watch: Option<Watch>,
    /// Draw a bar during long launches, if standard error is a terminal.
    pub progress: bool,
}

impl Options {
    /// Whether a kernel that goes by any of these names is one to time.
    pub fn chooses_kernel(&self, names: &[&str]) -> bool {
        self.kernels.is_empty() || self.kernels.iter().any(|part| names.iter().any(|name| name.contains(part.as_str())))
    }

    /// Whether to time a launch, which is numbered from 0 among those of the chosen kernels.
    pub fn chooses_launch(&self, number: u64) -> bool {
        self.launches.is_empty() || self.launches.iter().any(|range| (range.first..=range.last).contains(&number))
    }
}

/// Launches by number, written `3`, `3-5` or `3-`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LaunchRange {
    pub first: u64,
    pub last: u64,
}

impl FromStr for LaunchRange {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        let last = if last.trim().is_empty() { Ok(u64::MAX) } else { last.trim().parse() };
        match (first.trim().parse(), last) {
            (Ok(first), Ok(last)) if first <= last => Ok(LaunchRange { first, last }),
            _ => Err("expected a launch's number such as 3, or a range such as 3-5 or 3-".into()),
        }
    }
}
