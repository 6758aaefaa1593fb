//! Records a real GPU's timings, and sets the timing model beside them and beside published ones.

mod chart;
mod kernels;
mod micro;
mod published;
mod record;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use xtask::{process, root, toolkit};

#[derive(clap::Subcommand)]
pub enum Step {
    /// Pack what a machine with an H100 and Nsight Compute needs to record, into target/timing-record/.
    Pack,
    /// Turn the folder that the pack wrote into the files under recordings/h100/.
    Import { folder: PathBuf },
    /// Compare each kernel's cycles with the recording.
    Kernels(kernels::Args),
    /// Compare the microbenchmarks with the recording.
    Micro(micro::Args),
    /// Compare latency and bandwidth with those published in RRZE-HPC/gpu-benches, and draw docs/calibration.svg.
    Published(published::Args),
}

pub fn run(step: Step, binary: impl FnOnce() -> Result<PathBuf>) -> Result<()> {
    match step {
        Step::Pack => toolkit::install().and_then(|()| record::pack(&crate::target_folder().join("timing-record"))),
        Step::Import { folder } => record::import(&folder),
        Step::Kernels(args) => toolkit::install().and_then(|()| kernels::compare(&binary()?, &args)),
        Step::Micro(args) => toolkit::install().and_then(|()| micro::compare(&binary()?, &args)),
        Step::Published(args) => toolkit::install().and_then(|()| published::compare(&binary()?, &args)),
    }
}

fn recording(file: &str) -> PathBuf {
    root().join("recordings/h100").join(file)
}

fn read(path: &Path) -> Result<String> {
    fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}

/// The fields of each line that is not a comment.
fn rows(text: &str) -> impl Iterator<Item = Vec<&str>> {
    text.lines().filter(|line| !line.starts_with('#')).map(|line| line.split('\t').collect())
}

/// The source of a workload such as `core/saxpy`.
fn source(workload: &str) -> PathBuf {
    root().join("workloads").join(workload).with_extension("cu")
}

fn program(workload: &str, arch: &str) -> Result<PathBuf> {
    let built = match workload {
        "micro/hopper" => toolkit::build(&source(workload), "sm_90a", &["-code=sm_90a", "-arch=compute_90a"]),
        _ => toolkit::build(&source(workload), arch, &[]),
    };
    Ok(built?.program)
}

/// A profile, and changes to it.
struct Model<'a> {
    binary: &'a Path,
    gpu: &'a str,
    changes: Vec<String>,
}

impl Model<'_> {
    /// Runs a program on the timing model, and gives its output and its launches.
    fn run(&self, program: &Path, arguments: &[String]) -> Result<(String, Vec<serde_json::Value>)> {
        let statistics = tempfile::NamedTempFile::new()?;
        let mut run = Command::new(self.binary);
        run.args(["run", "--timing", "--threads", "1", "--gpu", self.gpu, "--stats"]).arg(statistics.path());
        run.args(self.changes.iter().flat_map(|change| ["--set", change]));
        let output = process::output(run.arg("--").arg(program).args(arguments))?;
        let mut statistics: serde_json::Value = serde_json::from_str(&read(statistics.path())?)?;
        Ok((output, serde_json::from_value(statistics["launches"].take())?))
    }
}

/// How far the model is above the measurement, in percent.
fn error(model: f64, measured: f64) -> f64 {
    100.0 * (model / measured - 1.0)
}

/// The mean, median and greatest size of some errors, as cells of a table.
fn error_cells(errors: impl Iterator<Item = f64>) -> String {
    let mut sizes: Vec<f64> = errors.map(f64::abs).collect();
    sizes.sort_by(f64::total_cmp);
    let Some(greatest) = sizes.last() else { return "0 | | |".into() };
    let mean = sizes.iter().sum::<f64>() / sizes.len() as f64;
    format!("{} | {mean:.1}% | {:.1}% | {greatest:.1}%", sizes.len(), sizes[sizes.len() / 2])
}
