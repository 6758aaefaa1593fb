//! Three scoreboards, which find hazards in hardware and ignore stall counts.
//!
//! Each holds a register from the issue of a write until its result arrives, and against later writes only, from the
//! issue of an instruction that reads it late until it has. They differ in which reservations an instruction sees.

use report::{Reservations, Stall};
use sass::{Access, RegisterFile};

use super::{ControlCodes, Dependencies, Issue, Times, Wait, release};
use crate::code::Effect;
use crate::{Cycle, UNKNOWN};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Register,
    Mask,
    Slot,
}

/// Reservations that are alike, with a count of those whose end is not known.
#[derive(Clone, Copy)]
struct Entry {
    register: Access,
    is_write: bool,
    lanes: u32,
    table: usize,
    /// A warpgroup's product, which hands its accumulator to the next one inside the pipe.
    is_product: bool,
    unknown: u32,
    until: Cycle,
    reason: Stall,
}

impl Entry {
    fn end(&self) -> Cycle {
        if self.unknown == 0 { self.until } else { UNKNOWN }
    }

    fn is(&self, register: Access, is_write: bool, lanes: u32, table: usize) -> bool {
        (self.register.index(), self.is_write, self.lanes, self.table) == (register.index(), is_write, lanes, table)
    }
}

#[derive(Clone, Default)]
struct Warp {
    entries: Vec<Entry>,
    /// The lanes that last issued from each slot.
    lanes: [u32; 2],
}

pub struct Scoreboard {
    kind: Kind,
    warps: Vec<Warp>,
    books: [Reservations; 2],
    /// Groups of copies and products are waited for by counter under every policy.
    groups: ControlCodes,
}

impl Scoreboard {
    /// A set of registers for each warp, and a secondary set for the path that runs beside another. A path also looks
    /// in the other set while that holds anything for lanes that it has taken over.
    pub fn by_register(warps: usize) -> Self {
        Self::new(Kind::Register, warps)
    }

    /// Each reservation has its lanes, and conflicts only with an instruction that shares one.
    pub fn by_mask(warps: usize) -> Self {
        Self::new(Kind::Mask, warps)
    }

    /// A set for each slot of the instruction buffer. Lanes change slot only when both are clean.
    pub fn by_slot(warps: usize) -> Self {
        Self::new(Kind::Slot, warps)
    }

    fn new(kind: Kind, warps: usize) -> Self {
        let groups = ControlCodes::new(warps);
        Scoreboard { kind, warps: vec![Warp::default(); warps], books: Default::default(), groups }
    }

    fn table(&self, issue: &Issue<'_>) -> usize {
        match self.kind {
            Kind::Register => issue.is_secondary.into(),
            Kind::Mask => 0,
            Kind::Slot => issue.slot.into(),
        }
    }

    /// The entries that hold an instruction back, some of which may have ended, each with the time until it does.
    fn obstacles<'a>(&'a self, issue: &'a Issue<'_>) -> impl Iterator<Item = (&'a Entry, Cycle)> {
        let (warp, table, details) = (&self.warps[issue.warp], self.table(issue), issue.code.details(issue.index));
        let changes_slot = self.kind == Kind::Slot && warp.lanes[1 - table] & issue.lanes != 0;
        let inherited = || {
            let entries = warp.entries.iter().filter(|entry| entry.table != table && entry.lanes & issue.lanes != 0);
            entries.map(Entry::end).max().unwrap_or(0)
        };
        let is_product = issue.decoded.effect == Effect::GroupProduct;
        let inherited = if self.kind == Kind::Register { inherited() } else { 0 };
        warp.entries.iter().filter_map(move |entry| {
            let names = |registers: &[Access]| registers.iter().any(|own| own.index() == entry.register.index());
            let until = match self.kind {
                _ if changes_slot => return Some((entry, entry.end())),
                _ if is_product && entry.is_product => return None,
                _ if is_uniform(entry.register) => entry.end(),
                Kind::Mask if entry.lanes & issue.lanes == 0 => return None,
                _ if entry.table == table => entry.end(),
                _ => entry.end().min(inherited),
            };
            (names(&details.writes) || entry.is_write && names(&details.reads)).then_some((entry, until))
        })
    }

    fn hold(&mut self, issue: &Issue<'_>, register: Access, is_write: bool, now: Cycle, until: Cycle) {
        let (table, lanes) = (self.table(issue), issue.active);
        let entries = &mut self.warps[issue.warp].entries;
        let position =
            entries.iter().position(|entry| entry.is(register, is_write, lanes, table)).unwrap_or_else(|| {
                let (is_product, reason) = (false, Stall::ShortLatency);
                entries.push(Entry { register, is_write, lanes, table, is_product, unknown: 0, until: 0, reason });
                entries.len() - 1
            });
        let entry = &mut entries[position];
        entry.is_product = issue.decoded.effect == Effect::GroupProduct;
        if is_write {
            entry.reason = issue.decoded.reason;
        }
        self.books[table].reserves += 1;
        if until == UNKNOWN {
            entry.unknown += 1;
        } else {
            entry.until = entry.until.max(until);
            release(&mut self.books[table], now, until);
        }
    }
}

/// All the lanes of a warp share these.
fn is_uniform(register: Access) -> bool {
    matches!(register.file, RegisterFile::UniformGpr | RegisterFile::UniformPredicate)
}

impl Dependencies for Scoreboard {
    fn wait(&self, issue: &Issue<'_>) -> Wait {
        self.obstacles(issue).fold(self.groups.wait(issue), |wait, (entry, until)| wait.or(until, entry.reason))
    }

    fn reserve(&mut self, issue: &Issue<'_>, times: Times) -> u8 {
        let (warp, details) = (&mut self.warps[issue.warp], issue.code.details(issue.index));
        warp.entries.retain(|entry| entry.end() > times.issued);
        warp.lanes[usize::from(issue.slot)] |= issue.lanes;
        warp.lanes[usize::from(1 - issue.slot)] &= !issue.lanes;
        if issue.active != 0 {
            for &register in &details.writes {
                self.hold(issue, register, true, times.issued, times.written);
            }
            for &register in details.reads.iter().filter(|&&read| details.timing.reads_late(read)) {
                self.hold(issue, register, false, times.issued, times.read);
            }
        }
        if issue.decoded.is_asynchronous {
            self.groups.reserve(issue, times);
        }
        issue.decoded.minimum_stall
    }

    fn resolve(&mut self, issue: &Issue<'_>, times: Times) {
        let table = self.table(issue);
        for &register in issue.writes().iter().filter(|_| issue.active != 0) {
            let mut entries = self.warps[issue.warp].entries.iter_mut();
            let entry = entries.find(|entry| entry.is(register, true, issue.active, table));
            let entry = entry.expect("an entry stays until its end is known");
            (entry.unknown, entry.until) = (entry.unknown - 1, entry.until.max(times.written));
            release(&mut self.books[table], times.issued, times.written);
        }
        if issue.decoded.is_asynchronous {
            self.groups.resolve(issue, times);
        }
    }

    fn finish(&mut self, warp: usize) -> Option<String> {
        let mut held = self.groups.finish(warp);
        let warp = &mut self.warps[warp];
        for entry in warp.entries.drain(..).filter(|entry| entry.unknown > 0) {
            self.books[entry.table].remaining += u64::from(entry.unknown);
            held = Some(format!("{} on lanes {:#010x}", entry.register, entry.lanes));
        }
        warp.lanes = [0; 2];
        held
    }

    fn describe(&self, issue: &Issue<'_>) -> String {
        let endless = self.obstacles(issue).filter(|&(_, until)| until == UNKNOWN);
        let mut names: Vec<_> =
            endless.map(|(entry, _)| format!("{} on lanes {:#010x}", entry.register, entry.lanes)).collect();
        names.extend(Some(self.groups.describe(issue)).filter(|name| !name.is_empty()));
        names.join(" and ")
    }

    fn books(&self) -> [Reservations; 2] {
        self.books
    }
}
