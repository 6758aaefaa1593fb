//! The `warpsmith` command.

mod commands;
mod compiler_api;
mod environment;
mod gpu_options;
mod outputs;
mod smi;
mod stand_in;
mod supervisor;
mod timing_options;

use std::path::Path;
use std::process::ExitCode;

use clap::Parser;

/// Compile PTX to GPU machine code, and run CUDA programs without a GPU.
#[derive(Parser)]
#[command(name = "warpsmith", version)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

fn main() -> ExitCode {
    let program = std::env::args_os().next().unwrap_or_default();
    let name = Path::new(&program).file_stem().and_then(|stem| stem.to_str()).unwrap_or("warpsmith");
    match name {
        "ptxas" => return stand_in::answer_as(name, commands::compile::run),
        "nvlink" => return stand_in::answer_as(name, commands::link::run),
        "nvidia-smi" => return smi::run(),
        _ => {}
    }
    Cli::parse().command.run().unwrap_or_else(|error| {
        // A reader that has seen enough, such as `head`, is no failure of ours.
        let cause = error.root_cause().downcast_ref::<std::io::Error>();
        if cause.is_some_and(|cause| cause.kind() == std::io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        eprintln!("warpsmith: error: {error:#}");
        ExitCode::FAILURE
    })
}
