//! One module per command. Each has an `Args` and a `run(Args) -> anyhow::Result<ExitCode>`.

pub mod compile;
mod gpus;
mod launch;
pub mod link;
mod machine_code;
mod report;
mod run;
mod sweep;
mod with;

use std::process::ExitCode;

use crate::stand_in::Words;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run a program, and its children, on a virtual GPU
    Run(run::Args),
    /// Run one kernel, with arguments from the command line or from .npy files
    Launch(launch::Args),
    /// Compile PTX to a cubin, with ptxas's flags
    Compile(Words),
    /// Link relocatable cubins, with nvlink's flags
    Link(Words),
    /// Run a build with warpsmith's compiler in place of NVIDIA's
    With(with::Args),
    /// Print machine code as text that `asm` reads
    Disasm(machine_code::DisasmArgs),
    /// Turn assembly text into a cubin
    Asm(machine_code::AsmArgs),
    /// Report hazards in machine code, and fail if there is one
    Verify(machine_code::Input),
    /// List the GPU profiles, or print one as TOML to edit
    Gpus(gpus::Args),
    /// Compare two runs in one page, or make the page of a statistics file
    Report(report::Args),
    /// Run programs across GPUs and settings, and gather one table
    Sweep(sweep::Args),
    /// What a sweep starts for each job
    #[command(hide = true)]
    SweepJob(sweep::worker::Args),
}

impl Command {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Run(args) => run::run(args),
            Self::Launch(args) => launch::run(args),
            Self::Compile(words) => compile::run(words),
            Self::Link(words) => link::run(words),
            Self::With(args) => with::run(args),
            Self::Disasm(args) => machine_code::disasm(args),
            Self::Asm(args) => machine_code::asm(args),
            Self::Verify(input) => machine_code::verify(input),
            Self::Gpus(args) => gpus::run(args),
            Self::Report(args) => report::run(args),
            Self::Sweep(args) => sweep::run(args),
            Self::SweepJob(args) => sweep::worker::run(args),
        }
    }
}
