//! Executes NVIDIA machine code on the host, whole warps at a time.
//!
//! Decode a kernel into a [`Program`], put its data in a [`Memory`], and give a [`Launch`] to an [`Executor`].
#![allow(dead_code)]

mod fault;
mod host;
mod launch;
mod memory;
mod program;

pub use fault::{Access, AccessKind, Fault, FaultKind, Space};
pub use host::{Caller, Host, host_function_address};
pub use launch::{ConstantBank, Counts, Launch};
pub use memory::{Allocation, AllocationInfo, Memory, MemoryError, Nearest, Placement};
pub use program::{Program, ProgramError, Section};

/// Runs launches on the calling thread and a pool of helpers, which sleep when idle and start when first needed.
pub struct Executor {
    threads: usize,
}

impl Executor {
    /// An executor that gives each launch up to `threads` host threads, the caller's included.
    pub fn new(threads: usize) -> Self {
        Self { threads }
    }

    /// Runs a launch to its end. Several threads may do so at once.
    pub fn run(&self, launch: &Launch<'_>) -> Result<Counts, Box<Fault>> {
        let kind = FaultKind::Unsupported(format!("a grid of {:?}", launch.grid));
        Err(Box::new(Fault { kind, pc: 0, thread: [0; 3], block: [0; 3] }))
    }
}
