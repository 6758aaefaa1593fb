//! Proves that `cargo install` alone gives a working copy, libraries included.

use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};
use xtask::{process, root, toolkit};

use crate::{cargo, target_folder};

pub fn run() -> Result<()> {
    toolkit::install()?;
    let saxpy = toolkit::build(&root().join("workloads/core/saxpy.cu"), "sm_90", &[])?;

    // Without --target-dir, cargo builds in a folder that it then deletes, so the copy cannot depend on that folder.
    let installed = target_folder().join("installed");
    let mut install = cargo();
    install.args(["install", "--locked", "--force", "warpsmith", "--git"]).arg(format!("file://{}", root().display()));
    process::run(install.arg("--root").arg(&installed).env_remove("CARGO_TARGET_DIR"))?;

    let outside = tempfile::tempdir()?;
    for entry in fs::read_dir(installed.join("bin"))? {
        let entry = entry?;
        fs::copy(entry.path(), outside.path().join(entry.file_name()))?;
    }
    for compiled in ["0", "1"] {
        let mut warpsmith = Command::new(outside.path().join("warpsmith"));
        warpsmith.current_dir(outside.path()).env_clear().env("HOME", outside.path());
        warpsmith.env("CUDA_FORCE_PTX_JIT", compiled).args(["run", "--require-launches", "--"]).arg(&saxpy.program);
        let printed = process::output(&mut warpsmith)?;
        ensure!(printed.contains("PASS saxpy"), "the installed copy did not run saxpy:\n{printed}");
    }
    println!("The installed copy works.");
    Ok(())
}
