//! The options that every command with a virtual GPU takes.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use profile::Profile;
use report::Statistics;

#[derive(clap::Args)]
#[command(next_help_heading = "GPU options")]
pub struct GpuOptions {
    /// The GPU: a name that `warpsmith gpus` lists, or a profile of your own
    #[arg(long, value_name = "NAME|FILE.toml", default_value = profile::DEFAULT)]
    gpu: String,
    /// Change one value of the profile, such as core.count=4
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Host threads that run a kernel [default: all]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// Write statistics
    #[arg(long, value_name = "FILE.json")]
    stats: Option<PathBuf>,
    #[arg(long, hide = true)]
    timing: bool,
    #[arg(long, hide = true)]
    check: bool,
    #[arg(long, hide = true)]
    report: Option<PathBuf>,
}

impl GpuOptions {
    /// The device that the options describe. Whatever is wrong with them is found here, before any work is done.
    pub fn config(&self) -> Result<device::Config> {
        let absent = [("--timing", self.timing), ("--check", self.check), ("--report", self.report.is_some())];
        if let Some((option, _)) = absent.into_iter().find(|&(_, given)| given) {
            bail!("{option} is not available in this release");
        }
        if let Some(path) = &self.stats {
            let absolute = std::path::absolute(path)?;
            ensure!(!absolute.is_dir(), "cannot write {}: it is a folder", path.display());
            ensure!(absolute.with_file_name("").is_dir(), "cannot write {}: its folder does not exist", path.display());
        }
        let mut config = device::Config::new(Profile::load(&self.gpu, &self.set)?);
        config.threads = self.threads;
        Ok(config)
    }

    pub fn wants_statistics(&self) -> bool {
        self.stats.is_some()
    }

    /// Writes the statistics file, if one was asked for.
    pub fn write_statistics(&self, statistics: &Statistics) -> Result<()> {
        self.stats.iter().try_for_each(|path| warpsmith::files::write(path, statistics.to_json().as_bytes()))
    }
}
