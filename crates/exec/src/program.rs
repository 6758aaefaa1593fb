//! A kernel's machine code, decoded once.

use std::sync::Arc;

/// The code of one function, with its relocations applied.
#[derive(Clone, Debug)]
pub struct Section {
    pub name: Arc<str>,
    /// Its code address, which is the loader's to choose: a multiple of 128, not 0, and below 0xfff0_0000.
    /// Code addresses are a space of their own, apart from guest memory.
    pub address: u64,
    pub code: Arc<[u8]>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ProgramError {
    #[error("{function}+{offset:#x}: cannot run {instruction}")]
    Unsupported { function: Arc<str>, offset: u64, instruction: String },
    #[error("{function}: {reason}")]
    Malformed { function: Arc<str>, reason: String },
}

/// A kernel and the functions that it can call, ready to launch any number of times from any thread.
pub struct Program {}

impl Program {
    /// Decodes `kernel`, built for `sm` (90 for sm_90), and those of the module's device `functions` that it can reach.
    pub fn new(sm: u32, kernel: &Section, functions: &[Section]) -> Result<Self, ProgramError> {
        let reason = format!("no decoder for sm_{sm} reads it or its {} functions", functions.len());
        Err(ProgramError::Malformed { function: kernel.name.clone(), reason })
    }
}
