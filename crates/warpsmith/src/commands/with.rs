//! `warpsmith with`: runs a build with our compiler in place of NVIDIA's.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::ExitCode;

use anyhow::Result;

use crate::environment::{Compiler, Libraries, not_started, shadow_toolkit};

#[derive(clap::Args)]
pub struct Args {
    /// Fail on a target or link mode that warpsmith lacks, instead of passing it to NVIDIA's tool
    #[arg(long)]
    strict: bool,
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut command = shadow_toolkit(&args.command[0], Compiler::Ours)?;
    command.args(&args.command[1..]);
    Libraries::provide()?.link_into(&mut command);
    if args.strict {
        command.env("WARPSMITH_STRICT", "1");
    }
    Ok(not_started(&args.command[0], &command.exec()))
}
