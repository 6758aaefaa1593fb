//! The shadow toolkit: a copy of the user's CUDA toolkit, made of links, in which some files are ours.
//!
//! nvcc takes its tools and libraries from around the path that it was started by, whatever `PATH`
//! says. CMake asks nvcc, and so finds the same ones.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};

use super::folder::Folder;
use super::libraries::{SHARED_CUDART_SCRIPT, divert_static_cudart};
use super::{append, openmp, prepend};

/// Names the shadow in use, so that a `run` inside a `with` keeps our compiler.
const ACTIVE: &str = "WARPSMITH_TOOLKIT";
/// The names that this executable answers to. NVIDIA's tool stays on `PATH` as `nvidia-NAME`.
const OUR_TOOLS: &[&str] = &["ptxas", "nvlink"];
/// A toolkit's `bin` may be a whole environment's, whose other programs must keep their paths.
const TOOLS: &[&str] = &[
    "nvcc",
    "nvcc.profile",
    "__nvcc_device_query",
    "bin2c",
    "crt",
    "cu++filt",
    "cudafe++",
    "cuobjdump",
    "fatbinary",
    "nvdisasm",
    "nvlink",
    "nvprune",
    "ptxas",
];
const TARGET: &str = if cfg!(target_arch = "aarch64") { "targets/sbsa-linux" } else { "targets/x86_64-linux" };

/// Whose tools turn PTX into machine code.
#[derive(Clone, Copy, PartialEq)]
pub enum Compiler {
    Nvidia,
    Ours,
}

/// A command for `program` whose builds use the shadow toolkit.
pub fn shadow_toolkit(program: &OsStr, compiler: Compiler) -> Result<Command> {
    let named_nvcc = Some(Path::new(program)).filter(|path| path.ends_with("nvcc")).and_then(toolkit_of);
    let toolkit = named_nvcc.clone().or_else(find_toolkit);
    if compiler == Compiler::Nvidia && (toolkit.is_none() || env::var_os(ACTIVE).is_some()) {
        return Ok(Command::new(program));
    }

    let mut folder = Folder::default();
    if let Some(toolkit) = &toolkit {
        mirror(&mut folder, toolkit).with_context(|| format!("cannot read the toolkit {}", toolkit.display()))?;
    }
    if compiler == Compiler::Ours {
        openmp::add_runtime(&mut folder);
        if toolkit.is_none() {
            openmp::add_bare_toolkit(&mut folder);
        }
        for tool in OUR_TOOLS {
            folder.link(format!("bin/ours/{tool}"), env::current_exe()?);
            // clang looks for the toolkit around the real path of ptxas, so that cannot be a link.
            folder.file(
                format!("bin/{tool}"),
                format!("#!/bin/sh\nexec \"${{0%/*}}/ours/{tool}\" \"$@\"\n").into_bytes(),
            );
            if let Some(theirs) = toolkit.iter().map(|root| root.join("bin").join(tool)).find(|path| path.exists()) {
                folder.link(format!("bin/nvidia-{tool}"), theirs);
            }
        }
    }
    let shadow = folder.provide("toolkit")?;

    let (nvcc, ptxas) = (shadow.join("bin/nvcc"), shadow.join("bin/ours/ptxas"));
    let mut command = Command::new(if named_nvcc.is_some() { nvcc.as_os_str() } else { program });
    prepend(&mut command, "PATH", shadow.join("bin"), ":");
    command.env(ACTIVE, &shadow);
    // CUDACXX may name clang, or carry flags.
    if toolkit.is_some() && env::var_os("CUDACXX").is_none_or(|compiler| Path::new(&compiler).ends_with("nvcc")) {
        command.env("CUDACXX", nvcc);
    }
    if compiler == Compiler::Ours {
        append(&mut command, "LIBRARY_PATH", shadow.join(openmp::LIBRARIES), ":");
        command.env("TRITON_PTXAS_PATH", &ptxas).env("TRITON_PTXAS_BLACKWELL_PATH", &ptxas);
        if toolkit.is_some() {
            command.env("CUDA_HOME", &shadow).env("CUDA_PATH", &shadow);
        }
    }
    Ok(command)
}

fn find_toolkit() -> Option<PathBuf> {
    let named = env::var_os("CUDACXX").map(PathBuf::from);
    let path = env::var_os("PATH").unwrap_or_default();
    let on_path = env::split_paths(&path).map(|folder| folder.join("nvcc"));
    let roots = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(env::var_os);
    let usual = ["/usr/local/cuda", "/usr/lib/nvidia-cuda-toolkit"].map(OsString::from);
    let in_roots = roots.chain(usual).map(|root| Path::new(&root).join("bin/nvcc"));
    named.into_iter().chain(on_path).chain(in_roots).find_map(|nvcc| toolkit_of(&nvcc))
}

/// The root of the toolkit that `nvcc` belongs to, unless it is only a wrapper.
fn toolkit_of(nvcc: &Path) -> Option<PathBuf> {
    let real = nvcc.canonicalize().ok()?;
    let bin = real.parent().filter(|bin| bin.join("nvcc.profile").exists())?;
    bin.parent().map(Path::to_owned)
}

fn mirror(folder: &mut Folder, root: &Path) -> std::io::Result<()> {
    let target = Some(root.join(TARGET)).filter(|path| path.exists()).unwrap_or_else(|| root.into());
    let own = ["bin", "include", "lib", "lib64", "targets"];
    link_each(folder, root, Path::new(""), &own)?;
    link_each(folder, &target, Path::new(TARGET), &own)?;
    for tool in TOOLS.iter().map(|tool| Path::new("bin").join(tool)).filter(|tool| root.join(tool).exists()) {
        folder.link(&tool, root.join(&tool));
    }
    folder.link("include", target.join("include"));
    folder.link(format!("{TARGET}/include"), target.join("include"));
    folder.link(format!("{TARGET}/bin"), "../../bin");

    let libraries = Path::new(TARGET).join("lib");
    if let Some(real) = ["lib64", "lib"].map(|name| target.join(name)).into_iter().find(|path| path.exists()) {
        link_each(folder, &real, &libraries, &["stubs"])?;
        if real.join("stubs").exists() {
            link_each(folder, &real.join("stubs"), &libraries.join("stubs"), &[])?;
        }
    }
    // nvcc searches the stubs first. Builds that name the library by its path name one of these, and CMake the `.so`.
    divert_static_cudart(folder, &libraries.join("stubs"));
    for name in ["libcudart_static.so", "libcudart_static.a"] {
        folder.file(libraries.join(name), SHARED_CUDART_SCRIPT);
    }
    folder.link("lib", &libraries);
    folder.link("lib64", &libraries);
    Ok(())
}

fn link_each(folder: &mut Folder, from: &Path, into: &Path, except: &[&str]) -> std::io::Result<()> {
    for entry in fs::read_dir(from)? {
        let name = entry?.file_name();
        if !except.iter().any(|skipped| name == *skipped) {
            folder.link(into.join(&name), from.join(&name));
        }
    }
    Ok(())
}
