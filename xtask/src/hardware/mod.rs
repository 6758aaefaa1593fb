//! The hardware check: packs our code and ptxas's into one folder, with a copy of this program to run it on a GPU.

mod driver;
pub mod record;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use testkit::kernel;
use testkit::recording::{self, SM};
use xtask::kernels::{BATCH, vendor_cubin};
use xtask::{inputs, process, toolkit};

/// Ours first, as in the recording's columns.
const COMPILERS: [&str; 2] = ["warpsmith", "ptxas"];

const SIZE_LIMIT: u64 = 60 << 20;

const SCRIPT: &str = r#"#!/bin/sh
# Runs the hardware check on the first GPU. The argument names the folder for the recording.
pack=$(dirname "$0")
exec "$pack/runner" hardware-record "$pack" "${1:-recording}"
"#;

fn cubin_path(pack: &Path, compiler: &str, batch: usize) -> PathBuf {
    pack.join(format!("kernels/{batch}.{compiler}.cubin"))
}

pub fn pack(warpsmith: &Path, groups: &[String], pack: &Path) -> Result<()> {
    if pack.exists() {
        fs::remove_dir_all(pack)?;
    }
    for folder in ["kernels", "workloads"] {
        fs::create_dir_all(pack.join(folder))?;
    }
    pack_kernels(warpsmith, pack)?;
    let sources = inputs::workloads(&groups.iter().map(String::as_str).collect::<Vec<_>>())?;
    process::in_parallel(&sources, |source| pack_workload(warpsmith, source, pack))
        .into_iter()
        .collect::<Result<()>>()?;
    // The machine may have another CUDA version, or only a driver.
    fs::copy(toolkit::folder().join("targets/x86_64-linux/lib/libcudart.so.12"), pack.join("libcudart.so.12"))?;
    fs::copy(std::env::current_exe()?, pack.join("runner"))?;
    fs::write(pack.join("run"), SCRIPT)?;
    fs::set_permissions(pack.join("run"), fs::Permissions::from_mode(0o755))?;

    let mut size = 0;
    for folder in [pack, &pack.join("kernels"), &pack.join("workloads")] {
        size += inputs::files_ending(folder, "")?.iter().map(|file| Ok(file.metadata()?.len())).sum::<Result<u64>>()?;
    }
    ensure!(size <= SIZE_LIMIT, "the pack has {} MiB, more than {}", size >> 20, SIZE_LIMIT >> 20);
    println!("Copy {} ({} MiB) to a machine with an H100, and start `run` in it.", pack.display(), size >> 20);
    Ok(())
}

fn pack_kernels(warpsmith: &Path, pack: &Path) -> Result<()> {
    let (tests, sources) = (recording::tests(), tempfile::tempdir()?);
    let batches: Vec<_> = tests.chunks(BATCH).enumerate().collect();
    let packed = process::in_parallel(&batches, |&(batch, tests)| {
        fs::copy(vendor_cubin(tests, SM)?, cubin_path(pack, COMPILERS[1], batch))?;
        let (ptx, cubin) = (sources.path().join(format!("{batch}.ptx")), cubin_path(pack, COMPILERS[0], batch));
        fs::write(&ptx, kernel::module(SM, tests.iter().map(|test| &test.kernel)))?;
        process::run(
            Command::new(warpsmith).args(["compile", "-arch", &format!("sm_{SM}")]).arg(ptx).arg("-o").arg(cubin),
        )
    });
    packed.into_iter().collect::<Result<()>>()?;
    let assembly = xtask::root().join("xtask/src/hardware/probe.s");
    process::run(Command::new(warpsmith).arg("asm").arg(assembly).arg("-o").arg(pack.join(recording::PROBE_CODE)))
}

fn pack_workload(warpsmith: &Path, source: &Path, pack: &Path) -> Result<()> {
    let program = |compiler| pack.join(format!("workloads/{}.{compiler}", inputs::name_of(source)));
    fs::copy(toolkit::build(source, &format!("sm_{SM}"), &[])?.program, program(COMPILERS[1]))?;
    // With no PTX in the program, the driver cannot put its own code in place of ours.
    let mut nvcc = Command::new(warpsmith);
    nvcc.env("PATH", toolkit::search_path()?).args(["with", "--strict", "--", "nvcc", "-O2", "-cudart", "shared"]);
    nvcc.arg(format!("-gencode=arch=compute_{SM},code=sm_{SM}")).arg(source).arg("-o").arg(program(COMPILERS[0]));
    process::output(&mut nvcc).map(drop)
}

/// Goes through the whole loop without a GPU: records on the virtual one, replays that, and replays a falsified copy.
pub fn rehearse(warpsmith: &Path, pack: &Path) -> Result<()> {
    let folder = &pack.with_file_name("hardware-rehearsal");
    if folder.exists() {
        fs::remove_dir_all(folder)?;
    }
    // The replay judges the recording. A fault in one of ptxas's random programs would fail `run`, but is excused.
    Command::new(warpsmith).args(["run", "--"]).arg(pack.join("run")).arg(folder).status()?;
    let replay = || {
        let mut test = crate::cargo();
        test.args(["test", "--workspace", "--locked", "--test", "kernels", "hardware"]);
        process::output(test.env("WARPSMITH_TEST_RECORDING", folder))
    };
    replay()?;
    // The first line's last field, and its third, which is the cosine of zero.
    for (file, field) in [(recording::ANSWERS, 3), (recording::PROBE, 2)] {
        let text = fs::read_to_string(folder.join(file))?;
        let mut rows: Vec<_> = recording::rows(&text).collect();
        rows[0][field] = "12345678";
        fs::write(folder.join(file), rows.iter().map(|row| row.join("\t") + "\n").collect::<String>())?;
    }
    let complaints = replay().err().map(|error| error.to_string()).unwrap_or_default();
    for expected in ["gave 12345678 on the GPU", "is 12345678 on the GPU"] {
        ensure!(complaints.contains(expected), "the replay accepted a falsified recording\n{complaints}");
    }
    println!("The recording from the virtual GPU replays, and a falsified one does not.");
    Ok(())
}
