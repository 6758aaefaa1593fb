//! Compiles the device code in crates/builtin/ from Rust to PTX.
//!
//! rustup ships no `core` for the GPU on a stable release, so that is built first, from conda-forge's copy of its source.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use crate::{process, root, toolkit};

/// The PTX differs from one compiler to the next.
const RUST_VERSION: &str = "1.95.0";
pub const LIBRARIES: [&str; 2] = ["openmp", "math"];

fn folder() -> PathBuf {
    root().join("crates/builtin")
}

pub fn committed(library: &str) -> PathBuf {
    folder().join(format!("ptx/{library}.ptx"))
}

/// rustc, or a tool that takes its flags.
fn compiler(program: &str, name: &str, libraries: &Path) -> Command {
    let mut command = Command::new(program);
    command.current_dir(folder()).env("RUSTC_BOOTSTRAP", "1").args(["--crate-name", name, "--crate-type=rlib"]);
    command.args(["--edition=2024", "--target=nvptx64-nvidia-cuda", "-Ctarget-cpu=sm_70", "-Copt-level=2"]);
    // Merged functions become aliases, which old versions of PTX lack.
    command.args(["-Cpanic=abort", "-Ccodegen-units=1", "-Zmerge-functions=disabled", "-L"]).arg(libraries);
    command
}

/// The folder with `core`. Only what gets inlined is used of it, so it needs no machine code.
fn core_library() -> Result<PathBuf> {
    let version = process::output(Command::new("rustc").arg("--version"))?;
    ensure!(version.contains(RUST_VERSION), "the built-in PTX is made with Rust {RUST_VERSION}, and this is {version}");
    toolkit::cached(&format!("nvptx-core-{RUST_VERSION}"), |output| {
        let download = tempfile::tempdir_in(output)?;
        let mut create = Command::new("micromamba");
        create.args(["create", "--yes", "--quiet", "--no-deps", "--channel", "conda-forge", "--prefix"]);
        process::output(create.arg(download.path().join("rust")).arg(format!("rust-src={RUST_VERSION}")))?;
        let core = download.path().join("rust/lib/rustlib/src/rust/library/core/src/lib.rs");
        // rustc insists on this crate, though the GPU needs nothing from it.
        let empty = download.path().join("empty.rs");
        fs::write(&empty, "#![feature(compiler_builtins)] #![compiler_builtins] #![no_std]")?;
        for (name, source) in [("core", core), ("compiler_builtins", empty)] {
            let mut rustc = compiler("rustc", name, output);
            rustc.args(["--cap-lints=allow", "-Zalways-encode-mir", "--emit=metadata", "--out-dir"]);
            process::output(rustc.arg(output).arg(source))?;
        }
        Ok(())
    })
}

/// The PTX that a library's source gives now.
pub fn compile(library: &str) -> Result<String> {
    let mut rustc = compiler("rustc", library, &core_library()?);
    process::output(rustc.args(["--emit=asm=-", &format!("{library}/lib.rs")]))
}

/// Cargo does not see these sources, so `cargo fmt` and `cargo clippy` miss them.
pub fn lint(library: &str) -> Result<()> {
    let (source, scratch) = (format!("{library}/lib.rs"), tempfile::tempdir()?);
    process::output(Command::new("rustfmt").current_dir(folder()).args(["--edition=2024", "--check", &source]))?;
    let mut clippy = compiler("clippy-driver", library, &core_library()?);
    process::output(clippy.args(["-Dwarnings", "--emit=metadata", &source, "--out-dir"]).arg(scratch.path())).map(drop)
}

pub fn update() -> Result<()> {
    LIBRARIES.into_iter().try_for_each(|library| Ok(fs::write(committed(library), compile(library)?)?))
}
