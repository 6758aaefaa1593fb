//! NVIDIA's additions to ELF, as `cuobjdump -elf` shows them in ptxas's output.

use crate::{Arch, Attribute, AttributeValue};

pub const EM_CUDA: u16 = 190;

/// The OS/ABI byte and ABI version that CUDA 12 writes. CUDA 13 writes 0x41 and 8.
pub const OS_ABI: u8 = 0x33;
pub const ABI_VERSION: u8 = 7;

/// The toolkit whose output we follow, 12.9.
pub const TOOLKIT: u32 = 129;

/// Bits of `e_flags` in ABI version 7: unified texture mode with 64-bit addresses, and the `a` suffix.
pub const FLAGS_COMMON: u32 = 0x500;
pub const FLAG_SPECIFIC: u32 = 0x800;

/// In ABI version 7, a code section's flags hold its barrier count from this bit up.
pub const BARRIER_SHIFT: u32 = 20;

pub mod section {
    pub const INFO: u32 = 0x7000_0000;
    pub const CALL_GRAPH: u32 = 0x7000_0001;
    pub const RELOCATION_ACTIONS: u32 = 0x7000_000b;
    pub const COMPATIBILITY: u32 = 0x7000_0086;
    // Only relocatable modules use the rest.
    pub const GLOBAL: u32 = 0x7000_0007;
    pub const GLOBAL_INIT: u32 = 0x7000_0008;
    pub const SHARED: u32 = 0x7000_000a;
    /// Plus the bank's number.
    pub const CONSTANT: u32 = 0x7000_0064;
}

pub mod symbol {
    /// The type of a variable in a relocatable module.
    pub const VARIABLE: u8 = 13;
    // Bits of `st_other`.
    pub const INTERNAL: u8 = 0x01;
    pub const MANAGED: u8 = 0x04;
    pub const KERNEL: u8 = 0x10;
    pub const SPACE_MASK: u8 = 0xe0;
    pub const GLOBAL: u8 = 0x20;
    pub const SHARED: u8 = 0x40;
    pub const CONSTANT: u8 = 0x80;
    pub const RESERVED_SHARED: u8 = 0xa0;

    pub const RESERVED_SHARED_OFFSET: &str = ".nv.reservedSmem.offset0";

    /// Whether ptxas declares this name in every module, weakly, for the linker or driver to define if it likes.
    pub fn is_implicit(name: &str) -> bool {
        [".nv.", "__UFT", "__UDT"].iter().any(|prefix| name.starts_with(prefix))
    }
}

/// The pairs in `.nv.callgraph` come in lists, each opened by a zero and one of these.
pub mod call_graph {
    pub const CALLS: i32 = -1;
    pub const ADDRESS_TAKEN: i32 = -2;
    pub const INDIRECT_CALLERS: i32 = -3;
    pub const ADDRESS_TAKERS: i32 = -4;
}

/// `EIATTR_*` numbers.
pub mod attribute {
    pub const MAX_THREADS: u8 = 0x05;
    pub const PARAM_CBANK: u8 = 0x0a;
    pub const EXTERNS: u8 = 0x0f;
    pub const REQNTID: u8 = 0x10;
    pub const FRAME_SIZE: u8 = 0x11;
    pub const MIN_STACK_SIZE: u8 = 0x12;
    pub const KPARAM_INFO: u8 = 0x17;
    pub const CBANK_PARAM_SIZE: u8 = 0x19;
    pub const MAXREG_COUNT: u8 = 0x1b;
    pub const EXIT_INSTR_OFFSETS: u8 = 0x1c;
    pub const MAX_STACK_SIZE: u8 = 0x23;
    pub const COOP_GROUP_INSTR_OFFSETS: u8 = 0x28;
    pub const COOP_GROUP_MASK_REGIDS: u8 = 0x29;
    pub const REGCOUNT: u8 = 0x2f;
    pub const INDIRECT_BRANCH_TARGETS: u8 = 0x34;
    pub const SW2861232_WAR: u8 = 0x35;
    pub const SW_WAR: u8 = 0x36;
    pub const CUDA_API_VERSION: u8 = 0x37;
    pub const CTA_PER_CLUSTER: u8 = 0x3d;
    pub const EXPLICIT_CLUSTER: u8 = 0x3e;
    pub const MAX_CLUSTER_RANK: u8 = 0x3f;
    pub const KPARAM_INFO_V2: u8 = 0x45;
    pub const SYSCALL_OFFSETS: u8 = 0x46;
    pub const NUM_BARRIERS: u8 = 0x4c;
    pub const SPARSE_MMA_MASK: u8 = 0x50;
    pub const MERCURY_ISA_VERSION: u8 = 0x5f;

    // The first byte of a record says how its value is stored.
    pub const NO_VALUE: u8 = 1;
    pub const BYTE_VALUE: u8 = 2;
    pub const HALF_VALUE: u8 = 3;
    pub const SIZED_VALUE: u8 = 4;

    /// The `MAXREG_COUNT` of a kernel that was given no limit.
    pub const NO_REGISTER_LIMIT: u32 = 0xff;
    /// A `COOP_GROUP_MASK_REGIDS` entry: this plus a register's number, or all ones for no register.
    pub const MASK_IN_REGISTER: u32 = 0x0500_0000;
}

/// The records that ptxas puts on every function of an architecture, mostly to ask the driver for workarounds.
pub fn standard_attributes(arch: Arch) -> Vec<Attribute> {
    let workarounds =
        |bits: u32| Attribute { id: attribute::SW_WAR, value: AttributeValue::Bytes(bits.to_le_bytes().into()) };
    match arch.sm {
        70..80 => vec![workarounds(1)],
        80..=87 => vec![Attribute { id: attribute::SW2861232_WAR, value: AttributeValue::None }],
        90.. => vec![Attribute { id: attribute::SPARSE_MMA_MASK, value: AttributeValue::Half(0) }, workarounds(8)],
        _ => Vec::new(),
    }
}

/// The little-endian 32-bit words of `bytes`, without a ragged end.
pub fn words(bytes: &[u8]) -> impl Iterator<Item = u32> + '_ {
    bytes.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word))
}
