//! The simulated cycles of `target teams distribute parallel for`, beside the same kernels in CUDA.

use std::path::Path;

use anyhow::{Context, Result};
use xtask::{clang, process, toolkit};

use super::table::Table;

const KERNELS: [&str; 3] = ["saxpy", "reduction", "stencil"];
const ELEMENTS: [u32; 2] = [1 << 20, 1 << 23];
/// The last of Debian's clangs that comes with LLVM's own device runtime.
const PEER: &str = "clang-19";

/// The cycles of all the launches that a program makes for one kernel.
fn simulate(binary: &Path, program: &Path, kernel: &str, elements: u32) -> Result<f64> {
    let file = tempfile::NamedTempFile::new()?;
    let options = ["--timing", "--stats", file.path().to_str().context("the temporary folder has an odd name")?];
    process::output(clang::run(binary, &options, program).args([kernel, &elements.to_string()]))?;
    let statistics: serde_json::Value = serde_json::from_slice(&std::fs::read(file.path())?)?;
    let launches = statistics["launches"].as_array().into_iter().flatten();
    launches.map(|launch| launch["cycles"].as_f64()).sum::<Option<f64>>().context("a launch has no cycles")
}

pub fn cycles(binary: &Path) -> Result<()> {
    clang::install()?;
    let (folder, source) = (tempfile::tempdir()?, clang::source("kernels.c"));
    let mut programs =
        vec![toolkit::build(&clang::source("kernels.cu"), "sm_90", &[])?.program, folder.path().join("ours")];
    process::output(clang::offload(binary, "clang-22", "sm_90").arg("-O2").arg(&source).arg("-o").arg(&programs[1]))?;
    let mut headings = vec!["kernel, elements", "CUDA (nvcc, ptxas)", "OpenMP (clang-22, warpsmith)", "over CUDA"];

    // LLVM's runtime is fast only with link-time optimisation.
    let mut peer = std::process::Command::new(PEER);
    peer.env("PATH", toolkit::search_path()?).args(["-O2", "-fopenmp", "--offload-arch=sm_90", "-foffload-lto"]);
    peer.arg(format!("--cuda-path={}", toolkit::folder().display()))
        .arg(&source)
        .arg("-o")
        .arg(folder.path().join(PEER));
    match process::output(&mut peer) {
        Ok(_) => {
            programs.push(folder.path().join(PEER));
            headings.extend(["OpenMP (clang-19, LLVM's runtime, ptxas)", "over CUDA"]);
        }
        Err(error) => eprintln!("LLVM's runtime is left out. It needs Debian's {PEER} and libomp-19-dev: {error:#}"),
    }

    let mut table = Table::new("OpenMP beside CUDA, in simulated cycles of an H100", &headings);
    for (kernel, elements) in KERNELS.into_iter().flat_map(|kernel| ELEMENTS.map(|elements| (kernel, elements))) {
        let cycles: Result<Vec<_>> =
            programs.iter().map(|program| simulate(binary, program, kernel, elements)).collect();
        let with_ratios = |cycles: Vec<f64>| {
            [cycles[0]].into_iter().chain(cycles[1..].iter().flat_map(|&own| [own, own / cycles[0]])).collect()
        };
        table.add(&format!("{kernel}, {elements}"), cycles.map(with_ratios));
    }
    table.finish()
}
