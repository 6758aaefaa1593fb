//! The hardware check: packs our code and ptxas's into one folder, with a copy of this program to run it on a GPU.

mod driver;
mod programs;
pub mod record;
mod samples;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use testkit::kernel;
use testkit::recording::{self, SM};
use testkit::suite::Test;
use xtask::inputs::Corpus;
use xtask::kernels::{BATCH, vendor_cubin};
use xtask::{inputs, process, root, toolkit};

/// Ours first, as in the recording's columns.
const COMPILERS: [&str; 2] = ["warpsmith", "ptxas"];

/// The vendor tests' programs that check themselves, and hold nothing that a GPU may answer otherwise.
const TEST_PROGRAMS: [&str; 4] = ["sparse_products", "synchronisation", "tensor_copies", "textures"];

const SIZE_LIMIT: u64 = 60 << 20;

const SCRIPT: &str = r#"#!/bin/sh
# Runs the hardware check on the first GPU. `run --help` lists the arguments.
pack=$(dirname "$0")
exec "$pack/runner" hardware-record "$pack" "$@"
"#;

fn vendor_batch(pack: &Path, batch: usize) -> PathBuf {
    pack.join(format!("kernels/{batch}.cubin"))
}

/// Has our compiler write a cubin of the tests' kernels.
fn compile(warpsmith: &Path, tests: &[Test], cubin: &Path) -> Result<()> {
    let ptx = cubin.with_extension("ptx");
    fs::write(&ptx, kernel::module(SM, tests.iter().map(|test| &test.kernel)))?;
    let mut command = Command::new(warpsmith);
    process::output(command.args(["compile", "-arch", &kernel::target(SM)]).arg(ptx).arg("-o").arg(cubin)).map(drop)
}

pub fn pack(warpsmith: &Path, groups: &[String], pack: &Path) -> Result<()> {
    if pack.exists() {
        fs::remove_dir_all(pack)?;
    }
    let folders = ["kernels", "workloads", "triton", ""].map(|folder| pack.join(folder));
    folders.iter().try_for_each(fs::create_dir_all)?;
    pack_kernels(warpsmith, pack)?;
    let mut sources = inputs::workloads(&groups.iter().map(String::as_str).collect::<Vec<_>>())?;
    sources.extend(
        TEST_PROGRAMS
            .iter()
            .chain(&recording::PRINTING_PROGRAMS)
            .map(|name| root().join(format!("crates/warpsmith/tests/vendor/programs/{name}.cu"))),
    );
    process::in_parallel(&sources, |source| pack_workload(warpsmith, source, pack))
        .into_iter()
        .collect::<Result<()>>()?;
    for source in inputs::files_ending(&root().join("workloads/triton"), ".py")? {
        fs::copy(&source, pack.join(format!("triton/{}.py", inputs::name_of(&source))))?;
    }
    fs::copy(warpsmith, pack.join("warpsmith"))?;
    // The machine may have another CUDA version, or only a driver.
    fs::copy(toolkit::folder().join("targets/x86_64-linux/lib/libcudart.so.12"), pack.join("libcudart.so.12"))?;
    fs::copy(std::env::current_exe()?, pack.join("runner"))?;
    fs::write(pack.join("run"), SCRIPT)?;
    fs::set_permissions(pack.join("run"), fs::Permissions::from_mode(0o755))?;

    let mut size = 0;
    for folder in &folders {
        size += inputs::files_ending(folder, "")?.iter().map(|file| Ok(file.metadata()?.len())).sum::<Result<u64>>()?;
    }
    ensure!(size <= SIZE_LIMIT, "the pack has {} MiB, more than {}", size >> 20, SIZE_LIMIT >> 20);
    println!("Copy {} ({} MiB) to a machine with an H100, and start `run` in it.", pack.display(), size >> 20);
    Ok(())
}

fn pack_kernels(warpsmith: &Path, pack: &Path) -> Result<()> {
    let (tests, scratch) = (recording::tests(), tempfile::tempdir()?);
    let batches: Vec<_> = tests.chunks(BATCH).enumerate().collect();
    let compiled = process::in_parallel(&batches, |&(batch, tests)| {
        let [ours, theirs] = [scratch.path().join(format!("{batch}.cubin")), vendor_batch(pack, batch)];
        fs::copy(vendor_cubin(tests, SM)?, &theirs)?;
        compile(warpsmith, tests, &ours).map(|()| [ours, theirs])
    });
    let mut cubins = compiled.into_iter().collect::<Result<Vec<_>>>()?.concat();
    for corpus in Corpus::ALL {
        cubins.extend(corpus.files(&format!(".sm_{SM}.cubin"))?);
    }
    fs::write(pack.join(recording::INSTRUCTIONS), samples::table(warpsmith, &cubins)?)?;
    [("probe.s", recording::PROBE_CODE), ("frame.s", recording::FRAME_CODE)].into_iter().try_for_each(|(text, code)| {
        let assembly = root().join("xtask/src/hardware").join(text);
        process::run(Command::new(warpsmith).arg("asm").arg(assembly).arg("-o").arg(pack.join(code)))
    })
}

fn pack_workload(warpsmith: &Path, source: &Path, pack: &Path) -> Result<()> {
    let program = |compiler| pack.join(format!("workloads/{}.{compiler}", inputs::name_of(source)));
    let flags: &[&str] = if fs::read_to_string(source)?.contains("<cuda.h>") { &["-lcuda"] } else { &[] };
    fs::copy(toolkit::build(source, &format!("sm_{SM}"), flags)?.program, program(COMPILERS[1]))?;
    // With no PTX in the program, the driver cannot put its own code in place of ours.
    let mut nvcc = Command::new(warpsmith);
    nvcc.env("PATH", toolkit::search_path()?).args(["with", "--strict", "--", "nvcc", "-O2", "-cudart", "shared"]);
    nvcc.arg(format!("-gencode=arch=compute_{SM},code=sm_{SM}")).args(flags).arg(source);
    process::output(nvcc.arg("-o").arg(program(COMPILERS[0]))).map(drop)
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
    // The third field of each first line: an answer from our code, an instruction's, and the cosine of zero.
    for file in [recording::ANSWERS, recording::INSTRUCTIONS, recording::PROBE] {
        let text = fs::read_to_string(folder.join(file))?;
        let mut rows: Vec<_> = recording::rows(&text).collect();
        rows[0][2] = "12345678";
        fs::write(folder.join(file), rows.iter().map(|row| row.join("\t") + "\n").collect::<String>())?;
    }
    let complaints = replay().err().map(|error| error.to_string()).unwrap_or_default();
    for expected in ["code gave 12345678 on the GPU", "` gave 12345678 on the GPU", "is 12345678 on the GPU"] {
        ensure!(complaints.contains(expected), "the replay accepted a falsified recording\n{complaints}");
    }
    println!("The recording from the virtual GPU replays, and a falsified one does not.");
    Ok(())
}
