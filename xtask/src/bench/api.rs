//! What the CUDA API itself costs: launches, copies, and the host's memory.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use xtask::{process, root, toolkit};

use super::table::Table;

pub fn costs(binary: &Path) -> Result<()> {
    let program = toolkit::build(&root().join("workloads/api_costs.cu"), "sm_90", &[])?.program;
    let printed = process::output(Command::new(binary).args(["run", "--"]).arg(program))?;
    let mut table = Table::new("The CUDA API, by workloads/api_costs.cu", &["figure", "value"]);
    for line in printed.lines() {
        let (name, value) = line.split_once('\t').context("a figure has no value")?;
        table.add(name, Ok(vec![value.parse()?]));
    }
    table.finish()
}
