//! Architectures, their register limits, and what their code expects a driver to put in constant bank 0.

use crate::{Encoding, Error};
use std::{fmt, str::FromStr};

/// An architecture as ptxas names it. Later ones compare greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Arch {
    number: u8,
    specific: bool,
}

impl Arch {
    pub const SM20: Arch = Arch::plain(20);
    pub const SM21: Arch = Arch::plain(21);
    pub const SM30: Arch = Arch::plain(30);
    pub const SM32: Arch = Arch::plain(32);
    pub const SM35: Arch = Arch::plain(35);
    pub const SM37: Arch = Arch::plain(37);
    pub const SM50: Arch = Arch::plain(50);
    pub const SM52: Arch = Arch::plain(52);
    pub const SM53: Arch = Arch::plain(53);
    pub const SM60: Arch = Arch::plain(60);
    pub const SM61: Arch = Arch::plain(61);
    pub const SM62: Arch = Arch::plain(62);
    pub const SM70: Arch = Arch::plain(70);
    pub const SM72: Arch = Arch::plain(72);
    pub const SM75: Arch = Arch::plain(75);
    pub const SM80: Arch = Arch::plain(80);
    pub const SM86: Arch = Arch::plain(86);
    pub const SM87: Arch = Arch::plain(87);
    pub const SM89: Arch = Arch::plain(89);
    pub const SM90: Arch = Arch::plain(90);
    pub const SM90A: Arch = Arch { number: 90, specific: true };
    pub const ALL: [Arch; 21] = [
        Arch::SM20,
        Arch::SM21,
        Arch::SM30,
        Arch::SM32,
        Arch::SM35,
        Arch::SM37,
        Arch::SM50,
        Arch::SM52,
        Arch::SM53,
        Arch::SM60,
        Arch::SM61,
        Arch::SM62,
        Arch::SM70,
        Arch::SM72,
        Arch::SM75,
        Arch::SM80,
        Arch::SM86,
        Arch::SM87,
        Arch::SM89,
        Arch::SM90,
        Arch::SM90A,
    ];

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

    pub const fn encoding(self) -> Encoding {
        match self.number {
            ..30 => Encoding::Fermi,
            30 => Encoding::Gk104,
            31..50 => Encoding::Gk110,
            50..70 => Encoding::Maxwell,
            _ => Encoding::Volta,
        }
    }

    pub const fn limits(self) -> Limits {
        if self.number < 70 {
            let (gprs, counters) = (if self.number <= 30 { 63 } else { 255 }, if self.number < 50 { 0 } else { 6 });
            return Limits { gprs, predicates: 7, uniform_gprs: 0, counters, reserved_gprs: 0 };
        }
        let uniform = self.number >= 75;
        Limits { gprs: 255, predicates: 7, uniform_gprs: if uniform { 63 } else { 0 }, counters: 6, reserved_gprs: 2 }
    }

    pub const fn driver_constants(self) -> DriverConstants {
        let (hopper, volta) = (self.number >= 90, self.number >= 70);
        // The words that every generation has, in the order of their fields.
        let [
            block_size,
            grid_size,
            shared,
            local_window,
            stack_pointer,
            dynamic_shared_size,
            grid_id,
            environment,
            bank3,
        ] = match self.number {
            90.. => [0x0, 0xc, 0, 0x20, 0x28, 0x2c, 0x30, 0x40, 0xd0],
            70.. => [0x0, 0xc, 0x18, 0x20, 0x28, 0x2c, 0x30, 0x88, 0x50],
            50.. => [0x8, 0x14, 0x0, 0x4, 0x20, 0xfc, 0x28, 0x30, 0xd0],
            30.. => [0x28, 0x34, 0x20, 0x24, 0x44, 0x114, 0xdc, 0x4c, 0xf0],
            _ => [0x8, 0x14, 0x0, 0x4, 0x1_0100, 0x1_0104, 0x1_0108, 0x1_0000, 0x1_0110],
        };
        DriverConstants {
            block_size,
            grid_size,
            shared_window: if hopper { None } else { Some(shared) },
            local_window,
            has_low_windows: !volta,
            stack_pointer,
            dynamic_shared_size,
            grid_id,
            environment,
            bank0_address: if hopper || !volta { None } else { Some(0x40) },
            bank3_address: bank3,
            parameters_address: if hopper { Some(0x198) } else { None },
            sm_count: if volta { Some(0x10c) } else { None },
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
            parameters: match self.number {
                90.. => 0x210,
                70.. => 0x160,
                30.. => 0x140,
                _ => 0x20,
            },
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

/// Byte offsets in constant bank 0, read from the output of ptxas 12.9, and 11.8 for Kepler.
///
/// Fermi keeps some in bank 1, which here starts at 0x10000. Of those, only the stack pointer's place is NVIDIA's.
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
    /// Both windows lie in the first 4 GB, and only the low word of each address is given.
    pub has_low_windows: bool,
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
    /// `%nsmid`. Where absent, it is in `SR_VIRTCFG`.
    pub sm_count: Option<u32>,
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
