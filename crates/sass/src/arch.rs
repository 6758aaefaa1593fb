//! Architectures, their register limits, and what their code expects a driver to put in constant bank 0.

use crate::Error;
use std::{fmt, str::FromStr};

/// An architecture as ptxas names it. Later ones compare greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Arch {
    number: u8,
    specific: bool,
}

impl Arch {
    pub const SM70: Arch = Arch::plain(70);
    pub const SM72: Arch = Arch::plain(72);
    pub const SM75: Arch = Arch::plain(75);
    pub const SM80: Arch = Arch::plain(80);
    pub const SM86: Arch = Arch::plain(86);
    pub const SM87: Arch = Arch::plain(87);
    pub const SM89: Arch = Arch::plain(89);
    pub const SM90: Arch = Arch::plain(90);
    pub const SM90A: Arch = Arch { number: 90, specific: true };
    pub const ALL: [Arch; 9] =
        [Arch::SM70, Arch::SM72, Arch::SM75, Arch::SM80, Arch::SM86, Arch::SM87, Arch::SM89, Arch::SM90, Arch::SM90A];

    const fn plain(number: u8) -> Arch {
        Arch { number, specific: false }
    }

    /// The architecture `sm_<number>`, or `sm_<number>a` if `specific`.
    pub fn new(number: u32, specific: bool) -> Result<Arch, Error> {
        let found = Arch::ALL.into_iter().find(|arch| arch.number() == number && arch.specific == specific);
        found.ok_or_else(|| Error::UnknownArch(format!("sm_{number}{}", if specific { "a" } else { "" })))
    }

    /// 90 for sm_90 and sm_90a.
    pub const fn number(self) -> u32 {
        self.number as u32
    }

    /// Whether the name ends in `a`: such code runs on this architecture only.
    pub const fn is_specific(self) -> bool {
        self.specific
    }

    pub const fn limits(self) -> Limits {
        let uniform = self.number >= 75;
        Limits { gprs: 255, predicates: 7, uniform_gprs: if uniform { 63 } else { 0 }, counters: 6, reserved_gprs: 2 }
    }

    pub const fn driver_constants(self) -> DriverConstants {
        let hopper = self.number >= 90;
        DriverConstants {
            block_size: 0x0,
            grid_size: 0xc,
            shared_window: if hopper { None } else { Some(0x18) },
            local_window: 0x20,
            stack_pointer: 0x28,
            dynamic_shared_size: 0x2c,
            grid_id: 0x30,
            environment: if hopper { 0x40 } else { 0x88 },
            bank0_address: if hopper { None } else { Some(0x40) },
            bank3_address: if hopper { 0xd0 } else { 0x50 },
            parameters_address: if hopper { Some(0x198) } else { None },
            sm_count: 0x10c,
            is_explicit_cluster: if hopper { Some(0x140) } else { None },
            cluster_size: if hopper { Some(0x144) } else { None },
            cluster_size_reciprocal: if hopper { Some(0x150) } else { None },
            cluster_count: if hopper { Some(0x15c) } else { None },
            cluster_blocks: if hopper { Some(0x188) } else { None },
            reserved_shared_size: if self.number >= 80 { Some(0x114) } else { None },
            reserved_shared_places: match self.number {
                90.. => Some([0x6c, 0x68]),
                80.. => Some([0x124, 0x120]),
                _ => None,
            },
            shared_size_bound: if hopper { Some(0x13c) } else { None },
            memory_descriptor: match self.number {
                90.. => Some(0x208),
                80.. => Some(0x118),
                _ => None,
            },
            parameters: if hopper { 0x210 } else { 0x160 },
        }
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sm_{}{}", self.number, if self.specific { "a" } else { "" })
    }
}

impl FromStr for Arch {
    type Err = Error;

    /// Reads `sm_90`, and nvdisasm's `SM90`.
    fn from_str(name: &str) -> Result<Arch, Error> {
        let wanted = name.to_ascii_lowercase().replace('_', "");
        let found = Arch::ALL.into_iter().find(|arch| arch.to_string().replace('_', "") == wanted);
        found.ok_or_else(|| Error::UnknownArch(name.to_owned()))
    }
}

/// How many registers of each file code can name, the zero register and the true predicate aside.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    pub gprs: u32,
    pub predicates: u32,
    pub uniform_gprs: u32,
    /// Dependence counters (scoreboards).
    pub counters: u32,
    /// A kernel's declared register count is this many more than it names.
    pub reserved_gprs: u32,
}

/// Byte offsets in constant bank 0, read from the output of ptxas 12.9.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DriverConstants {
    /// `%ntid`: three words.
    pub block_size: u32,
    /// `%nctaid`: three words.
    pub grid_size: u32,
    /// The generic address of shared memory, 64 bits. Where absent, its high word is in `SR_SWINHI`.
    pub shared_window: Option<u32>,
    /// The generic address of local memory, 64 bits.
    pub local_window: u32,
    pub stack_pointer: u32,
    pub dynamic_shared_size: u32,
    /// 64 bits.
    pub grid_id: u32,
    /// `%envreg0` and the 31 words after it.
    pub environment: u32,
    /// The generic address of bank 0, 64 bits.
    pub bank0_address: Option<u32>,
    /// The generic address of bank 3, 64 bits.
    pub bank3_address: u32,
    /// The generic address of the parameters, 64 bits.
    pub parameters_address: Option<u32>,
    /// `%nsmid`.
    pub sm_count: u32,
    /// 1 if the launch has clusters.
    pub is_explicit_cluster: Option<u32>,
    /// `%cluster_nctaid`: three words.
    pub cluster_size: Option<u32>,
    /// Three floats, which times `%ctaid` give `%clusterid`.
    pub cluster_size_reciprocal: Option<u32>,
    /// `%nclusterid`: three words.
    pub cluster_count: Option<u32>,
    /// `%cluster_nctarank`.
    pub cluster_blocks: Option<u32>,
    /// The size of the driver's part of a block's shared memory, which comes first from sm_90 on, and last before.
    pub reserved_shared_size: Option<u32>,
    /// Where in shared memory the scratch of cooperative groups starts, and where the driver's part ends.
    pub reserved_shared_places: Option<[u32; 2]>,
    /// A bound on `%aggr_smem_size`.
    pub shared_size_bound: Option<u32>,
    /// The 64-bit descriptor that global accesses name.
    pub memory_descriptor: Option<u32>,
    pub parameters: u32,
}
