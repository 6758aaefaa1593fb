//! From a launch's counts to what they mean: how busy each unit was, what limits occupancy, and what to fix.

mod advice;
mod occupancy;
mod peaks;

use std::collections::BTreeMap;

use profile::Profile;

pub use advice::{Hotspots, WASTEFUL};
pub use occupancy::Occupancy;
pub use peaks::{Load, Peaks};

use crate::{Access, Counts, InstructionStatistics, Launch, ListedInstruction, Listing};

/// Bytes.
pub const SECTOR: u64 = 32;

/// One instruction that ran, and its place in the code.
pub struct Executed<'a> {
    pub listing: &'a Listing,
    pub position: usize,
    pub statistics: &'a InstructionStatistics,
}

impl Executed<'_> {
    fn listed(&self) -> &ListedInstruction {
        &self.listing.instructions[self.position]
    }

    /// The file and the line.
    fn source(&self) -> Option<(&str, u32)> {
        let (source, line) = self.listed().line?;
        Some((&self.listing.sources.get(source as usize)?.path, line))
    }

    /// Where it is, in words.
    fn place(&self) -> String {
        match self.source() {
            Some((path, line)) => format!("{}:{line}", path.rsplit('/').next().unwrap_or(path)),
            None => format!("offset {:#x}", self.listed().offset),
        }
    }
}

/// The instructions that ran as one line of source, or one instruction that has no line.
struct Line<'a> {
    instructions: Vec<&'a Executed<'a>>,
}

/// The work of a launch, which all launches with one signature share.
#[derive(Default)]
pub struct Work<'a> {
    pub executed: Vec<Executed<'a>>,
    pub counts: Counts,
    /// The sectors that local memory takes of `counts`.
    pub local_sectors: u64,
}

impl<'a> Work<'a> {
    pub fn new(listings: &[&'a Listing], instructions: &'a [InstructionStatistics]) -> Work<'a> {
        let mut work = Work::default();
        for statistics in instructions {
            work.counts += statistics.counts;
            let found = listings.iter().find_map(|&listing| Some((listing, listing.position(statistics.pc)?)));
            let Some((listing, position)) = found else { continue };
            let listed = &listing.instructions[position];
            if matches!(listed.access, Some(Access::LocalLoad | Access::LocalStore)) {
                work.local_sectors += statistics.counts.sectors;
            }
            work.executed.push(Executed { listing, position, statistics });
        }
        work
    }

    fn lines(&self) -> Vec<Line<'_>> {
        let mut lines = BTreeMap::<_, Vec<&Executed>>::new();
        for executed in &self.executed {
            lines.entry(executed.source().ok_or(executed.statistics.pc)).or_default().push(executed);
        }
        lines.into_values().map(|instructions| Line { instructions }).collect()
    }
}

/// One launch, with all that is known of it.
pub struct Subject<'a> {
    pub profile: &'a Profile,
    pub launch: &'a Launch,
    pub work: &'a Work<'a>,
    pub occupancy: Occupancy,
    /// The busiest first. There are none for a launch that was not timed.
    pub loads: Vec<Load>,
}

impl<'a> Subject<'a> {
    pub fn new(profile: &'a Profile, launch: &'a Launch, work: &'a Work<'a>) -> Subject<'a> {
        let (occupancy, loads) = (Occupancy::new(profile, launch), peaks::loads(profile, launch));
        Subject { profile, launch, work, occupancy, loads }
    }
}

/// `part / whole`, or 0 if there is no whole.
pub fn share(part: u64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { part as f64 / whole as f64 }
}
