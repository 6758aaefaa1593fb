//! Debian's clang, for OpenMP programs.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::root;

/// Each package, and a file that shows it to be installed.
const PACKAGES: [(&str, &str); 5] = [
    ("clang-22", "/usr/bin/clang-22"),
    ("clang-tools-22", "/usr/lib/llvm-22/bin/clang-linker-wrapper"),
    ("llvm-22", "/usr/lib/llvm-22/bin/llvm-offload-binary"),
    ("libomp-22-dev", "/usr/lib/llvm-22/lib/libomp.so"),
    ("liboffload-22-dev", "/usr/lib/llvm-22/lib/libomptarget.so"),
];

pub fn install() -> Result<()> {
    crate::debian::install(&PACKAGES)
}

/// A source in workloads/openmp/.
pub fn source(name: &str) -> PathBuf {
    root().join("workloads/openmp").join(name)
}

/// `warpsmith with -- COMPILER`, set up to offload to `arch` on a machine where no CUDA toolkit can be found.
pub fn offload(warpsmith: &Path, compiler: &str, arch: &str) -> Command {
    let mut command = Command::new(warpsmith);
    command.env("PATH", "/usr/bin:/bin").env_remove("CUDA_HOME").env_remove("CUDA_PATH").env_remove("CUDACXX");
    command.args(["with", "--", compiler, "-fopenmp", &format!("--offload-arch={arch}")]);
    command
}

/// `warpsmith run`, for a program that must not fall back to the host.
pub fn run(warpsmith: &Path, options: &[&str], program: &Path) -> Command {
    let mut command = Command::new(warpsmith);
    command.env("OMP_TARGET_OFFLOAD", "mandatory").args(["run", "--require-launches"]).args(options).arg("--");
    command.arg(program);
    command
}
