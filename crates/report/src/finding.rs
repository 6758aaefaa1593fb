//! What the checker found wrong with a program.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FindingKind {
    OutOfBounds,
    /// A value from memory that nothing had written was used.
    Unwritten,
    SharedRace,
    GlobalRace,
    /// A block barrier that some threads miss, or that they disagree about.
    Barrier,
    /// The mask of a warp-wide operation does not match the threads that run it.
    SyncMask,
    Leak,
    /// A kind that a later release added.
    #[serde(other)]
    Other,
}

/// One thread at one instruction.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Site {
    /// What the thread did there, such as "store".
    pub action: String,
    /// The symbol of the function, mangled as in the code, and the instruction's offset in it.
    pub function: String,
    pub offset: u32,
    /// Absent if the code was built without line information.
    pub file: Option<String>,
    pub line: Option<u32>,
    pub thread: [u32; 3],
    pub block: [u32; 3],
}

/// One bug, with its first occurrence.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    pub pid: u32,
    pub kind: FindingKind,
    /// The kernel's symbol, mangled as in the code. A leak has none.
    pub kernel: Option<String>,
    /// One line that says what is wrong, without the sites.
    pub message: String,
    /// Where it showed. A race has both accesses, and a bad value its use and its load.
    pub sites: Vec<Site>,
    /// How many occurrences were folded into this one.
    pub count: u64,
}

impl Finding {
    /// Whether `other` is the same bug: the same kind at the same lines, or else instructions.
    pub fn repeats(&self, other: &Finding) -> bool {
        let same_place = |a: &Site, b: &Site| {
            (a.line, &a.file) == (b.line, &b.file)
                && (a.line.is_some() || (a.offset, &a.function) == (b.offset, &b.function))
        };
        let covers = |a: &Finding, b: &Finding| a.sites.iter().all(|a| b.sites.iter().any(|b| same_place(a, b)));
        // Without lines, the address in the message is what shows the copies in an unrolled loop to be one.
        let has_lines = self.sites.iter().any(|site| site.line.is_some());
        (self.kind, &self.kernel) == (other.kind, &other.kernel)
            && (!has_lines && self.message == other.message
                || !self.sites.is_empty() && covers(self, other) && covers(other, self))
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let ([tx, ty, tz], [bx, by, bz]) = (self.thread, self.block);
        write!(f, "{} by thread ({tx},{ty},{tz}) of block ({bx},{by},{bz}) at ", self.action)?;
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(f, "{file}:{line}"),
            _ => write!(f, "{}+{:#x}", self.function, self.offset),
        }
    }
}
