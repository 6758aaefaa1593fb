//! The options that ask a run for a profile, a timeline or traces.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use report::gpgpu_sim::TraceFolder;
use report::{Profiling, TimelineFile};

#[derive(clap::Args)]
#[command(next_help_heading = "Profiling options")]
pub struct Outputs {
    /// Write calls, copies and kernels as a timeline for Perfetto
    #[arg(long, value_name = "FILE.json")]
    timeline: Option<PathBuf>,
    /// Write each warp's instructions as traces for Accel-Sim
    #[arg(long, value_name = "FOLDER", conflicts_with = "timing")]
    accel_sim_traces: Option<PathBuf>,
}

/// Finds out before a run, and not after it, that a file has nowhere to go.
pub fn check_writable(path: &Path) -> Result<()> {
    let absolute = std::path::absolute(path)?;
    ensure!(!absolute.is_dir(), "cannot write {}: it is a folder", path.display());
    ensure!(absolute.with_file_name("").is_dir(), "cannot write {}: its folder does not exist", path.display());
    Ok(())
}

impl Outputs {
    /// Creates the files that are written while the program runs.
    pub fn start(&self, is_timed: bool) -> Result<Profiling> {
        let cannot = |path: &Path| format!("cannot write {}", path.display());
        if let Some(path) = &self.accel_sim_traces {
            TraceFolder::create(path).with_context(|| cannot(path))?;
        }
        let timeline = self.timeline.as_ref().map(|path| TimelineFile::create(path, is_timed).context(cannot(path)));
        let traces = self.accel_sim_traces.as_ref().map(std::path::absolute);
        Ok(Profiling { detail: false, timeline: timeline.transpose()?, traces: traces.transpose()? })
    }

    /// Writes what was left for the end.
    pub fn finish(&self, profiling: &Profiling) -> Result<()> {
        profiling.timeline.iter().try_for_each(|timeline| timeline.finish().context("cannot finish the timeline"))
    }
}
