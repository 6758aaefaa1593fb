//! The name of an NVIDIA architecture, as files and command lines spell it.

use std::fmt;
use std::str::FromStr;

/// An architecture such as `sm_80` or `sm_90a`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Arch {
    /// Ten times the major compute capability, plus the minor one.
    pub sm: u32,
    /// The `a` suffix: the code uses features that only this exact architecture has.
    pub specific: bool,
}

impl Arch {
    pub const fn new(sm: u32) -> Self {
        Self { sm, specific: false }
    }

    /// Whether machine code for this architecture runs on a GPU of capability `sm`.
    pub fn code_runs_on(self, sm: u32) -> bool {
        self.sm / 10 == sm / 10 && self.ptx_runs_on(sm)
    }

    /// Whether a driver compiles PTX with this `.target` for a GPU of capability `sm`.
    pub fn ptx_runs_on(self, sm: u32) -> bool {
        if self.specific { self.sm == sm } else { self.sm <= sm }
    }

    /// Where a kernel's parameters start in constant bank 0, as ptxas 11.8 and 12.9 place them.
    pub fn parameter_base(self) -> u32 {
        match self.sm {
            ..30 => 0x20,
            30..70 => 0x140,
            70..90 => 0x160,
            90..100 => 0x210,
            _ => 0x380,
        }
    }

    /// The bytes of shared memory that machine code skips before a kernel's own variables.
    pub fn reserved_shared(self) -> u32 {
        if self.sm >= 90 { 1024 } else { 0 }
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sm_{}{}", self.sm, if self.specific { "a" } else { "" })
    }
}

impl FromStr for Arch {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let refuse = || format!("'{name}' is not an architecture name such as sm_80 or sm_90a");
        let rest = name.strip_prefix("sm_").ok_or_else(refuse)?;
        let digits = rest.strip_suffix('a').unwrap_or(rest);
        let sm: u8 = digits.parse().map_err(|_| refuse())?;
        Ok(Self { sm: sm.into(), specific: digits != rest })
    }
}
