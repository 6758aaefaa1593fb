//! One module per command. Each has an `Args` and a `run(Args) -> anyhow::Result<ExitCode>`.

use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum Command {}

impl Command {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self {}
    }
}
