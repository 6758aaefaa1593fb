//! How fast the cycle-level model runs, and what its policies do to divergent code.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;
use xtask::inputs::{self, name_of};
use xtask::{process, toolkit};

use super::measure::cost;
use super::table::Table;

const REPEATS: usize = 5;
/// `kernel_seconds` of workloads/core at scale 1 under GPGPU-Sim 4.2 with SM7_QV100, on one core of an AMD EPYC.
const GPGPU_SIM_SECONDS: [(&str, f64); 12] = [
    ("bfs", 48.7),
    ("black_scholes", 28.4),
    ("histogram", 11.6),
    ("mandelbrot", 21.1),
    ("nbody", 37.8),
    ("reduction", 11.1),
    ("saxpy", 39.2),
    ("scan", 18.8),
    ("sgemm", 26.8),
    ("spmv", 44.1),
    ("stencil", 22.2),
    ("transpose", 19.3),
];

fn timed(binary: &Path, options: &[&str], statistics: &Path, program: &Path) -> Command {
    let mut command = Command::new(binary);
    command.args(["run", "--timing"]).args(options).arg("--stats").arg(statistics).arg("--").arg(program);
    command
}

/// The sum of a key over the launches in a statistics file.
fn total(statistics: &Path, key: &str) -> Result<f64> {
    let statistics: Value = serde_json::from_slice(&fs::read(statistics)?)?;
    let launches = statistics["launches"].as_array().context("the statistics list no launches")?;
    Ok(launches.iter().filter_map(|launch| launch[key].as_f64()).sum())
}

pub fn speed(binary: &Path) -> Result<()> {
    let headings =
        ["program", "kernel ms", "million warp instructions/s", "times GPGPU-Sim", "gain from 2 threads", "peak MB"];
    let mut table = Table::new("Timing workloads/core at scale 1 as a V100, on one thread", &headings);
    let statistics = tempfile::NamedTempFile::new()?.into_temp_path();
    let row = |name: &str, baseline: f64| {
        let program = toolkit::build(&xtask::root().join(format!("workloads/core/{name}.cu")), "sm_70", &[])?.program;
        let command = |threads| timed(binary, &["--gpu", "v100", "--threads", threads], &statistics, &program);
        let seconds = |threads| {
            (0..REPEATS).try_fold(f64::MAX, |least, _| {
                let printed = process::output(&mut command(threads))?;
                let seconds = printed.lines().find_map(|line| line.strip_prefix("kernel_seconds")?.trim().parse().ok());
                seconds.map(|seconds| least.min(seconds)).context("the workload gave no kernel_seconds")
            })
        };
        let (one, two, peak) = (seconds("1")?, seconds("2")?, cost(&mut command("1"))?.peak_megabytes);
        Ok(vec![one * 1e3, total(&statistics, "warp_instructions")? / one / 1e6, baseline / one, one / two, peak])
    };
    for (name, baseline) in GPGPU_SIM_SECONDS {
        table.add(name, row(name, baseline));
    }
    table.finish_with_means()
}

pub fn policies(binary: &Path) -> Result<()> {
    let programs = inputs::workloads(&["divergent"])?;
    let names: Vec<String> = programs.iter().map(|source| name_of(source)).collect();
    let headings: Vec<&str> = ["policy"].into_iter().chain(names.iter().map(String::as_str)).collect();
    let mut table = Table::new("Cycles of workloads/divergent on 16 SMs of an H100, from our compiler", &headings);
    let statistics = tempfile::NamedTempFile::new()?.into_temp_path();
    let row = |changes: &[&str]| {
        let cycles = |source: &std::path::PathBuf| {
            let options: Vec<&str> =
                changes.iter().chain(&["core.count=16"]).flat_map(|change| ["--set", change]).collect();
            let program = toolkit::build(source, "sm_90", &[])?.program;
            process::output(timed(binary, &options, &statistics, &program).env("CUDA_FORCE_PTX_JIT", "1"))?;
            total(&statistics, "cycles")
        };
        programs.iter().map(cycles).collect()
    };
    table.add("control-codes, with if-conversion", row(&[]));
    let variants = [
        ("", &[][..]),
        (", co-issue", &["core.co_issue=true"]),
        (", co-issue, interleave", &["core.co_issue=true", "core.reconvergence=interleave"]),
    ];
    for (suffix, changes) in variants {
        for policy in ["control-codes", "register", "mask", "slot"] {
            let dependencies = format!("core.dependencies={policy}");
            table.add(
                &format!("{policy}{suffix}"),
                row(&[changes, &[&dependencies, "core.if_conversion=false"]].concat()),
            );
        }
    }
    table.finish()
}
