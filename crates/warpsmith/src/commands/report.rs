//! `warpsmith report`: makes a page of runs that were stored.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, anyhow, ensure};
use report::page::{self, Run};
use warpsmith::files;

#[derive(clap::Args)]
pub struct Args {
    /// One run, or a baseline and a run to compare with it. Each is a page from --report or a file from --stats
    #[arg(required = true, num_args = 1..=2, value_name = "RUN")]
    runs: Vec<PathBuf>,
    /// The page to write
    #[arg(short, long, value_name = "FILE.html")]
    output: PathBuf,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let read = |path: &PathBuf| {
        let (bytes, name) = (files::read(path)?, path.display().to_string());
        ensure!(path.canonicalize().ok() != args.output.canonicalize().ok(), "the page would replace {name}");
        Run::read(&String::from_utf8_lossy(&bytes), &name).map_err(|why| anyhow!("{name}: {why}"))
    };
    let runs = args.runs.iter().map(read).collect::<Result<Vec<_>>>()?;
    files::write(&args.output, page::profile(&runs).as_bytes())?;
    Ok(ExitCode::SUCCESS)
}
