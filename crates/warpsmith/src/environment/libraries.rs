//! Puts our libraries where programs and linkers find them.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::folder::Folder;
use super::{append, current, prepend};

/// Lets the executable, which is linked as a shared library (see `build.rs`), be started.
#[used]
#[unsafe(link_section = ".interp")]
static INTERPRETER: [u8; INTERPRETER_PATH.len()] = *INTERPRETER_PATH.first_chunk().unwrap();
const INTERPRETER_PATH: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/interpreter"));

/// A linker script that stands in for the static cudart, which cannot work without NVIDIA's driver.
pub const SHARED_CUDART_SCRIPT: &[u8] = b"INPUT(-l:libcudart.so)\n";

/// Makes `-lcudart_static` mean the shared cudart, in a folder that linkers search first. The host's linker prefers the
/// `.so`. nvlink takes the `.a`, and would fail on a script.
pub fn divert_static_cudart(folder: &mut Folder, directory: &Path) {
    folder.file(directory.join("libcudart_static.so"), SHARED_CUDART_SCRIPT);
    folder.file(directory.join("libcudart_static.a"), b"!<arch>\n");
}

/// The folder with the shims, beside a link to this executable, which they load.
pub struct Libraries(PathBuf);

impl Libraries {
    pub fn provide() -> Result<Libraries> {
        let mut folder = Folder::default();
        folder.link("libwarpsmith.so", std::env::current_exe().context("cannot find the warpsmith executable")?);
        for (version, shim) in cuda::shims::RUNTIMES {
            folder.file(format!("gpu/libcudart.so.{version}"), shim);
            folder.link(format!("cuda{version}/libcudart.so"), format!("../gpu/libcudart.so.{version}"));
        }
        folder.link("gpu/libcudart.so", "libcudart.so.12");
        folder.file("gpu/libcuda.so.1", cuda::shims::DRIVER);
        folder.link("gpu/libcuda.so", "libcuda.so.1");
        folder.file("gpu/libnvidia-ml.so.1", cuda::shims::NVML);
        folder.link("gpu/libnvidia-ml.so", "libnvidia-ml.so.1");
        folder.link("bin/nvidia-smi", "../libwarpsmith.so");
        divert_static_cudart(&mut folder, Path::new("link"));
        folder.provide("libraries").map(Libraries)
    }

    /// Makes the command and its children use the virtual GPU.
    pub fn load_into(&self, command: &mut Command) {
        let gpu = self.0.join("gpu");
        prepend(command, "LD_LIBRARY_PATH", &gpu, ":");
        prepend(command, "PATH", self.0.join("bin"), ":");
        // A program's RPATH comes before the search path, but not before a library that is already loaded.
        // The driver is not preloaded, because some clients define variables with the names of its functions.
        // The runtimes do not clash, because programs import their symbols with a version.
        for (version, _) in cuda::shims::RUNTIMES {
            append(command, "LD_PRELOAD", gpu.join(format!("libcudart.so.{version}")), ":");
        }
        append(command, "ASAN_OPTIONS", "verify_asan_link_order=0", ":");
    }

    /// Makes builds link the shared cudart, also where they call nvcc by its full path.
    pub fn link_into(&self, command: &mut Command) {
        prepend(command, "NVCC_PREPEND_FLAGS", format!("-L{}", self.0.join("link").display()), " ");
        if let Some(version) = toolkit_version(command) {
            append(command, "LIBRARY_PATH", self.0.join(format!("cuda{version}")), ":");
        }
        append(command, "LIBRARY_PATH", self.0.join("gpu"), ":");
    }
}

/// The major version of the toolkit that the command builds with. Some toolkits have no `libcudart.so` of their own.
fn toolkit_version(command: &Command) -> Option<u32> {
    let toolkit = Some(current(command, "WARPSMITH_TOOLKIT")).filter(|path| !path.is_empty())?;
    let header = std::fs::read_to_string(Path::new(&toolkit).join("include/cuda_runtime_api.h")).ok()?;
    let version =
        header.lines().find_map(|line| line.strip_prefix("#define CUDART_VERSION")?.trim().parse::<u32>().ok());
    version.map(|version| version / 1000)
}
