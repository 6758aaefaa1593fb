//! Instruction trials, forms, scenarios and random programs behind one face, for whatever runs them.

use std::ops::Range;

use crate::instructions::{self, Trial};
use crate::kernel::{BLOCK, Kernel};
use crate::programs::Program;

/// How many operands each instruction gets in a routine run.
pub const THREADS: usize = 256;

pub struct Test {
    pub kernel: Kernel,
    pub subject: Subject,
}

pub enum Subject {
    Instruction(Trial),
    Program(Program),
    /// The whole output that is expected.
    Scenario(Vec<u64>),
    /// Only another answer can judge it: a GPU's, or that of ptxas's code.
    Form,
}

/// A test of every instruction that the SM version has.
pub fn instructions(sm: u32, threads: usize, seed: u64) -> Vec<Test> {
    instructions::cases(sm).map(|case| Trial::new(case, threads, seed, false).into()).collect()
}

/// The same, on operands that come from a negation, a magnitude or a complement.
pub fn instructions_after_signs(sm: u32) -> Vec<Test> {
    instructions::cases(sm).map(|case| Trial::new(case, BLOCK, 0, true).into()).collect()
}

impl From<(Trial, Kernel)> for Test {
    fn from((trial, kernel): (Trial, Kernel)) -> Self {
        Self { kernel, subject: Subject::Instruction(trial) }
    }
}

pub fn scenarios() -> Vec<Test> {
    crate::scenarios::all()
        .into_iter()
        .map(|(kernel, output)| Test { kernel, subject: Subject::Scenario(output) })
        .collect()
}

pub fn forms(sm: u32) -> Vec<Test> {
    crate::forms::kernels(sm).map(|kernel| Test { kernel, subject: Subject::Form }).collect()
}

pub fn programs(seeds: Range<u64>) -> Vec<Test> {
    seeds.map(|seed| Program::new(seed).into()).collect()
}

impl From<Program> for Test {
    fn from(program: Program) -> Self {
        Self { kernel: program.kernel(), subject: Subject::Program(program) }
    }
}

impl Test {
    /// Describes the first thing in the kernel's output that the host reference does not allow.
    pub fn check(&self, output: &[u64]) -> Result<(), String> {
        assert_eq!(output.len(), self.kernel.output_len());
        match &self.subject {
            Subject::Instruction(trial) => trial.check(&self.kernel, output),
            Subject::Program(program) => program.check(output),
            Subject::Form if output.iter().all(|&word| word == 0) => Err("it gives nothing".into()),
            Subject::Form => Ok(()),
            Subject::Scenario(expected) => match output.iter().zip(expected).position(|(got, want)| got != want) {
                Some(thread) => Err(format!("thread {thread} gave {:#x}, not {:#x}", output[thread], expected[thread])),
                None => Ok(()),
            },
        }
    }

    /// A digest of all in the output that PTX defines bit for bit, on which every machine must agree.
    pub fn answer(&self, output: &[u64]) -> u64 {
        match &self.subject {
            Subject::Instruction(trial) => trial.answer(&self.kernel, output),
            Subject::Program(_) | Subject::Scenario(_) | Subject::Form => crate::digest(output.iter().copied()),
        }
    }
}
