//! Debian's clang, for OpenMP programs.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::inputs::files_ending;
use crate::{debian, process, root, toolkit};

/// Each package, and a file that shows it to be installed.
const PACKAGES: [(&str, &str); 5] = [
    ("clang-22", "/usr/bin/clang-22"),
    ("clang-tools-22", "/usr/lib/llvm-22/bin/clang-linker-wrapper"),
    ("llvm-22", "/usr/lib/llvm-22/bin/llvm-offload-binary"),
    ("libomp-22-dev", "/usr/lib/llvm-22/lib/libomp.so"),
    ("liboffload-22-dev", "/usr/lib/llvm-22/lib/libomptarget.so"),
];

/// The last of Debian's clangs that comes with LLVM's own device runtime.
const PEER_PACKAGES: [(&str, &str); 2] =
    [("clang-19", "/usr/bin/clang-19"), ("clang-tools-19", "/usr/lib/llvm-19/bin/clang-linker-wrapper")];
/// These cannot be installed beside LLVM 22's, so they are only unpacked.
const PEER_RUNTIME: [&str; 2] = ["libomp-19-dev", "libomp5-19"];

pub fn install() -> Result<()> {
    debian::install(&PACKAGES)
}

/// The folder with clang-19's runtime, which its programs need on `LD_LIBRARY_PATH`.
pub fn peer_libraries() -> Result<PathBuf> {
    let unpacked = toolkit::cached("libomp-19", |folder| {
        process::output(Command::new("apt-get").arg("download").args(PEER_RUNTIME).current_dir(folder))?;
        for package in files_ending(folder, ".deb")? {
            process::output(Command::new("dpkg").arg("--extract").arg(&package).arg(folder))?;
        }
        Ok(())
    })?;
    Ok(unpacked.join("usr/lib/llvm-19/lib"))
}

/// clang-19, set up to offload to `arch` with LLVM's runtime and NVIDIA's tools.
pub fn peer(arch: &str) -> Result<Command> {
    debian::install(&PEER_PACKAGES)?;
    let mut command = Command::new("clang-19");
    // LLVM's runtime is fast only with link-time optimisation.
    command.args(["-fopenmp", "-foffload-lto", &format!("--offload-arch={arch}")]);
    command.env("PATH", toolkit::search_path()?).env("LIBRARY_PATH", peer_libraries()?);
    command.arg(format!("--cuda-path={}", toolkit::folder().display()));
    Ok(command)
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
