//! Puts our libraries where programs and linkers find them.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::folder::Folder;
use super::{append, prepend};

/// Lets the executable, which is linked as a shared library (see `build.rs`), be started.
#[used]
#[unsafe(link_section = ".interp")]
static INTERPRETER: [u8; INTERPRETER_PATH.len()] = *INTERPRETER_PATH.first_chunk().unwrap();
const INTERPRETER_PATH: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/interpreter"));

/// A linker script that stands in for the static cudart, which cannot work without NVIDIA's driver.
pub const SHARED_CUDART_SCRIPT: &[u8] = b"INPUT(-l:libcudart.so.12)\n";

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
        folder.file("gpu/libcudart.so.12", cuda::shims::RUNTIME);
        folder.link("gpu/libcudart.so", "libcudart.so.12");
        folder.file("gpu/libcuda.so.1", cuda::shims::DRIVER);
        folder.link("gpu/libcuda.so", "libcuda.so.1");
        divert_static_cudart(&mut folder, Path::new("link"));
        folder.provide("libraries").map(Libraries)
    }

    /// Makes the command and its children use the virtual GPU.
    pub fn load_into(&self, command: &mut Command) {
        let gpu = self.0.join("gpu");
        prepend(command, "LD_LIBRARY_PATH", &gpu, ":");
        // A program's RPATH comes before the search path, but not before a library that is already loaded.
        // The driver is not preloaded, because some clients define variables with the names of its functions.
        append(command, "LD_PRELOAD", gpu.join("libcudart.so.12"), ":");
        append(command, "ASAN_OPTIONS", "verify_asan_link_order=0", ":");
    }

    /// Makes builds link the shared cudart, also where they call nvcc by its full path.
    pub fn link_into(&self, command: &mut Command) {
        prepend(command, "NVCC_PREPEND_FLAGS", format!("-L{}", self.0.join("link").display()), " ");
        append(command, "LIBRARY_PATH", self.0.join("gpu"), ":");
    }
}
