//! Dependence policies: what keeps an instruction from issuing before its operands are there.
//!
//! A policy hears when each instruction's results arrive as that instruction issues. For one that has left the SM that
//! time is [`UNKNOWN`](crate::UNKNOWN) at first, and [`Dependencies::resolve`] gives it before it has come.

mod control_codes;
mod scoreboard;

use std::any::Any;

use report::{Reservations, Stall};
use sass::Access;

pub use control_codes::ControlCodes;
pub use scoreboard::Scoreboard;

use crate::{Code, Cycle, Decoded};

/// An instruction on one path of one warp.
#[derive(Clone, Copy)]
pub struct Issue<'a> {
    pub code: &'a Code<'a>,
    pub decoded: &'a Decoded,
    pub index: u32,
    /// The warp's slot in the SM.
    pub warp: usize,
    /// The lanes of the path, and those of them whose guard holds. Until it issues, they are taken to be the same.
    pub lanes: u32,
    pub active: u32,
    /// The path's slot in the instruction buffer, 0 or 1.
    pub slot: u8,
    /// The path runs beside an earlier one.
    pub is_secondary: bool,
}

impl<'a> Issue<'a> {
    /// Each register and predicate that it reads, the guard and every word of a tuple included.
    pub fn reads(&self) -> &'a [Access] {
        &self.code.details(self.index).reads
    }

    pub fn writes(&self) -> &'a [Access] {
        &self.code.details(self.index).writes
    }
}

/// When the parts of an instruction's life end.
#[derive(Clone, Copy, Debug)]
pub struct Times {
    pub issued: Cycle,
    /// Its sources have been read.
    pub read: Cycle,
    /// Its results can be used.
    pub written: Cycle,
}

/// The cycle until which something waits, and for what.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Wait {
    pub until: Cycle,
    pub reason: Stall,
}

impl Wait {
    /// The later of the two.
    #[inline(always)]
    #[must_use]
    pub fn or(self, until: Cycle, reason: Stall) -> Wait {
        if until > self.until { Wait { until, reason } } else { self }
    }
}

/// The policy of one SM.
pub trait Dependencies: Any + Send {
    /// The first cycle in which the instruction may issue, as far as those that have issued are concerned.
    fn wait(&self, issue: &Issue<'_>) -> Wait;

    /// It has issued. Gives the cycles until its path's next instruction may.
    fn reserve(&mut self, issue: &Issue<'_>, times: Times) -> u8;

    /// The time of its results has become known. Instructions are resolved in the order of issue.
    fn resolve(&mut self, issue: &Issue<'_>, times: Times);

    /// A warp has ended with all its instructions resolved. Names what it still holds, which is an error.
    fn finish(&mut self, warp: usize) -> Option<String>;

    /// Names what an instruction waits for without end.
    fn describe(&self, issue: &Issue<'_>) -> String;

    fn books(&self) -> [Reservations; 2];
}

pub(crate) fn named(name: profile::Dependencies, warps: usize) -> Box<dyn Dependencies> {
    match name {
        profile::Dependencies::ControlCodes => Box::new(ControlCodes::new(warps)),
        profile::Dependencies::Register => Box::new(Scoreboard::by_register(warps)),
        profile::Dependencies::Mask => Box::new(Scoreboard::by_mask(warps)),
        profile::Dependencies::Slot => Box::new(Scoreboard::by_slot(warps)),
    }
}

/// Enters a release whose time has become known.
#[inline(always)]
fn release(books: &mut Reservations, reserved: Cycle, released: Cycle) {
    books.releases += 1;
    books.held += released - reserved;
    books.longest_hold = books.longest_hold.max(released - reserved);
}
