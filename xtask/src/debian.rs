//! Programs that come as Debian's packages.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use crate::process;

/// Installs those that are missing. Each comes with a file that shows it to be installed.
pub fn install(packages: &[(&str, &str)]) -> Result<()> {
    let missing: Vec<_> =
        packages.iter().filter(|(_, file)| !Path::new(file).exists()).map(|(name, _)| *name).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let apt = |arguments: &[&str]| {
        let mut apt = Command::new("apt-get");
        // Syncing each file to the disk would take most of the time.
        apt.args(["--yes", "--quiet", "-oDpkg::Options::=--force-unsafe-io"]).env("DEBIAN_FRONTEND", "noninteractive");
        process::output(apt.args(arguments))
    };
    apt(&["update"])
        .and_then(|_| apt(&[&["install", "--no-install-recommends"], missing.as_slice()].concat()))
        .with_context(|| format!("cannot install {}: install them as root", missing.join(", ")))?;
    Ok(())
}
