//! Why a launch failed, and where.

use std::fmt;

use crate::memory::{Nearest, Protection};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    Global,
    Shared,
    Local,
    Constant,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccessKind {
    Load,
    Store,
    Atomic,
}

/// One thread's memory access.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Access {
    pub kind: AccessKind,
    pub space: Space,
    pub address: u64,
    pub size: u32,
    /// For global memory, the allocation closest to the address.
    pub nearest: Option<Nearest>,
}

/// What went wrong. Each variant names the CUDA error that a GPU gives for it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FaultKind {
    /// `ILLEGAL_ADDRESS`.
    #[error("out-of-bounds {0}")]
    OutOfBounds(Access),
    /// `MISALIGNED_ADDRESS`.
    #[error("misaligned {0}")]
    Misaligned(Access),
    /// `INVALID_ADDRESS_SPACE`: an atomic on local memory, or a store to the parameters.
    #[error("{0}, which that space does not allow")]
    InvalidSpace(Access),
    /// `ILLEGAL_ADDRESS`.
    #[error("stack overflow: the thread needs more than its {limit} bytes of local memory")]
    StackOverflow { limit: u32 },
    /// `ILLEGAL_ADDRESS`.
    #[error("no texture or surface object has the handle {0}")]
    NoSuchTexture(u32),
    /// `ILLEGAL_ADDRESS`.
    #[error("access outside a surface, at byte, row and slice {position:?} of layer {layer}")]
    OutsideSurface { position: [i32; 3], layer: u32 },
    /// `INVALID_PC`.
    #[error("jump to {0:#x}, where there is no instruction")]
    InvalidPc(u64),
    /// `ILLEGAL_INSTRUCTION`.
    #[error("illegal instruction: {0}")]
    IllegalInstruction(String),
    /// `NOT_SUPPORTED`: a GPU would run this, and we cannot.
    #[error("{0} is not supported")]
    Unsupported(String),
    /// `LAUNCH_FAILED`.
    #[error("trap")]
    Trap,
    /// `ASSERT`, raised by a [`Host`](crate::Host).
    #[error("device-side assertion failed")]
    Assertion,
    /// `LAUNCH_TIMEOUT`: a GPU would hang.
    #[error("deadlock: {0}")]
    Deadlock(String),
    /// `LAUNCH_TIMEOUT`: the [`Host`](crate::Host) has had enough.
    #[error("interrupted when {finished} of {blocks} blocks had finished")]
    Interrupted { finished: u64, blocks: u64 },
    /// `LAUNCH_OUT_OF_RESOURCES`.
    #[error("{0}")]
    OutOfResources(String),
}

/// The first failure of a launch. It displays as one line, to which the caller adds kernel and source line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub kind: FaultKind,
    /// The code address of the instruction; see [`Section::address`](crate::Section::address).
    pub pc: u64,
    pub thread: [u32; 3],
    pub block: [u32; 3],
}

impl std::error::Error for Fault {}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ([tx, ty, tz], [bx, by, bz]) = (self.thread, self.block);
        write!(f, "thread ({tx},{ty},{tz}) of block ({bx},{by},{bz}): {}", self.kind)
    }
}

impl fmt::Display for AccessKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            AccessKind::Load => "load",
            AccessKind::Store => "store",
            AccessKind::Atomic => "atomic",
        })
    }
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let space = match self.space {
            Space::Global => "global",
            Space::Shared => "shared",
            Space::Local => "local",
            Space::Constant => "constant",
        };
        write!(f, "{}-byte {} at {space} address {:#x}", self.size, self.kind, self.address)?;
        let Some(Nearest { allocation, freed, protection }) = &self.nearest else { return Ok(()) };
        match self.address.checked_sub(allocation.address) {
            None => write!(f, ", {} bytes before {allocation}", allocation.address - self.address),
            Some(offset) if *freed => write!(f, ", {offset} bytes into {allocation}, which was freed"),
            Some(offset) if offset < allocation.size => {
                let remark = match protection {
                    Protection::None => ", which this device has no access to",
                    Protection::Read => ", which this device may only read",
                    Protection::ReadWrite => "",
                };
                write!(f, ", {offset} bytes into {allocation}{remark}")
            }
            Some(offset) => write!(f, ", {} bytes past the end of {allocation}", offset - allocation.size),
        }
    }
}
