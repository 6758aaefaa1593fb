//! The programs and libraries that tests and benchmarks run on.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::{process, root, toolkit};

/// The folders under `workloads/`.
pub const WORKLOAD_GROUPS: [&str; 3] = ["core", "wide", "ordinary"];

/// The files in a folder whose names end in `suffix`, sorted. There must be some.
pub fn files_ending(folder: &Path, suffix: &str) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).with_context(|| format!("cannot list {}", folder.display()))?;
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.retain(|path| path.to_string_lossy().ends_with(suffix));
    paths.sort();
    ensure!(!paths.is_empty(), "{} has no file that ends in {suffix}", folder.display());
    Ok(paths)
}

/// The sources of the workloads in some of [`WORKLOAD_GROUPS`].
pub fn workloads(groups: &[&str]) -> Result<Vec<PathBuf>> {
    let lists = groups.iter().map(|group| files_ending(&root().join("workloads").join(group), ".cu"));
    Ok(lists.collect::<Result<Vec<_>>>()?.concat())
}

/// A file's name without its folder and extension.
pub fn name_of(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

/// One of NVIDIA's libraries, as a source of machine code and PTX that we did not write.
#[derive(Clone, Copy, Debug)]
pub struct Corpus {
    pub name: &'static str,
    package: &'static str,
    library: &'static str,
}

impl Corpus {
    pub const NVJPEG: Self =
        Self { name: "nvjpeg", package: "nvidia-nvjpeg-cu11==11.9.0.86", library: "nvidia/nvjpeg/lib/libnvjpeg.so.11" };
    pub const CURAND: Self =
        Self { name: "curand", package: "nvidia-curand-cu11==10.3.0.86", library: "nvidia/curand/lib/libcurand.so.10" };
    pub const ALL: [Self; 2] = [Self::NVJPEG, Self::CURAND];

    /// The host library, which is installed on first use.
    pub fn library(self) -> Result<PathBuf> {
        Ok(toolkit::python_package(self.package)?.join(self.library))
    }

    /// What cuobjdump extracts from the library, by how the name ends: `.ptx`, `.cubin` or `.sm_80.cubin`.
    pub fn files(self, suffix: &str) -> Result<Vec<PathBuf>> {
        let folder = toolkit::cached(&format!("{}-code", self.package.replace("==", "-")), |folder| {
            for what in ["-xelf", "-xptx"] {
                process::output(
                    toolkit::tool("cuobjdump")?.args([what, "all"]).arg(self.library()?).current_dir(folder),
                )?;
            }
            Ok(())
        })?;
        files_ending(&folder, suffix)
    }
}
