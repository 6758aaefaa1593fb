//! ptxas's code for the test kernels.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use testkit::kernel;
use testkit::suite::Test;

use crate::{process, toolkit};

/// Kernels in one module: enough to hide ptxas's start, and few enough to keep all cores busy.
pub const BATCH: usize = 50;

/// The cubin that ptxas makes of the tests' kernels, built once and then cached.
pub fn vendor_cubin(tests: &[Test], sm: u32) -> Result<PathBuf> {
    let ptx = kernel::module(sm, tests.iter().map(|test| &test.kernel));
    let folder = toolkit::cached(&format!("kernels-{:016x}", testkit::digest(ptx.bytes().map(u64::from))), |folder| {
        fs::write(folder.join("kernels.ptx"), &ptx)?;
        let mut ptxas = toolkit::tool("ptxas")?;
        ptxas.current_dir(folder).args(["-arch", &kernel::target(sm), "kernels.ptx", "-o", "kernels.cubin"]);
        process::output(&mut ptxas).map(drop)
    })?;
    Ok(folder.join("kernels.cubin"))
}
