//! The simulated cycles of `target teams distribute parallel for`, beside the same kernels in CUDA.

use std::path::Path;

use anyhow::{Context, Result};
use xtask::{clang, process, toolkit};

use super::table::Table;

const KERNELS: [&str; 3] = ["saxpy", "reduction", "stencil"];
const ELEMENTS: [u32; 3] = [1 << 20, 1 << 22, 1 << 24];

/// The cycles of all the launches that a program makes for one kernel.
fn simulate(binary: &Path, program: &Path, kernel: &str, elements: u32) -> Result<f64> {
    let file = tempfile::NamedTempFile::new()?;
    let options = ["--timing", "--stats", file.path().to_str().context("the temporary folder has an odd name")?];
    let mut run = clang::run(binary, &options, program);
    process::output(run.env("LD_LIBRARY_PATH", clang::peer_libraries()?).args([kernel, &elements.to_string()]))?;
    let statistics: serde_json::Value = serde_json::from_slice(&std::fs::read(file.path())?)?;
    let launches = statistics["launches"].as_array().into_iter().flatten();
    launches.map(|launch| launch["cycles"].as_f64()).sum::<Option<f64>>().context("a launch has no cycles")
}

pub fn cycles(binary: &Path) -> Result<()> {
    clang::install()?;
    let folder = tempfile::tempdir()?;
    let cuda = toolkit::build(&clang::source("kernels.cu"), "sm_90", &[])?.program;
    let programs = [cuda, folder.path().join("ours"), folder.path().join("llvm")];
    let compilers = [clang::offload(binary, "clang-22", "sm_90"), clang::peer("sm_90")?];
    for (mut compiler, program) in compilers.into_iter().zip(&programs[1..]) {
        process::output(compiler.arg("-O2").arg(clang::source("kernels.c")).arg("-o").arg(program))?;
    }
    let headings =
        ["kernel, elements", "CUDA with ptxas", "clang-22 with ours", "over CUDA", "clang-19 with LLVM's", "over CUDA"];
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
