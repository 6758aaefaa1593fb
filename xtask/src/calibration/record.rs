//! The pack that times the workloads and microbenchmarks on a GPU, and the reading of what it writes.

use std::fmt::Write;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};
use xtask::{inputs, process, root, toolkit};

use super::{micro, program, read, recording, source};

/// A name, the folders under `workloads/` that run in one process, and their scales.
const SUITES: [(&str, &[&str], &[u32]); 2] =
    [("workloads", &["core", "ordinary", "wide"], &[1, 16]), ("timed", &["timed"], &[1])];

/// The state of the L2 before each launch, in our words and in Nsight Compute's.
const CACHES: [(&str, &str); 2] = [("kept", "none"), ("flushed", "all")];

/// Our columns and their metrics, which all fit in one pass, so that no kernel is replayed.
const METRICS: [(&str, &str); 7] = [
    ("cycles", "gpc__cycles_elapsed.max"),
    ("nanoseconds", "gpu__time_duration.sum"),
    ("busiest_sm_cycles", "sm__cycles_active.max"),
    ("warp_instructions", "smsp__inst_executed.sum"),
    ("l2_sectors", "lts__t_sectors_srcunit_tex.sum"),
    ("dram_read_sectors", "dram__sectors_read.sum"),
    ("dram_write_sectors", "dram__sectors_write.sum"),
];

const PRELUDE: &str = r#"#!/bin/sh
# Times the first GPU, in a few minutes. The argument names the folder for the results.
set -e
out=$(realpath "${1:-timings}")
mkdir -p "$out"
cd "$(dirname "$0")"
export LD_LIBRARY_PATH="$PWD"
cp ./*.list "$out"
nvidia-smi --id=0 --query-gpu=name,driver_version --format=csv,noheader > "$out/gpu"
profile() {
    file=$1 caches=$2
    shift 2
    ncu --clock-control none --cache-control "$caches" --metrics METRICS \
        --csv --page raw --print-units base --print-kernel-base mangled --log-file "$out/$file.csv" "$@"
}
"#;

pub fn pack(pack: &Path) -> Result<()> {
    fs::create_dir_all(pack)?;
    let mut script = PRELUDE.replace("METRICS", &METRICS.map(|(_, metric)| metric).join(","));
    for name in micro::PROGRAMS.into_iter().chain(["launches", "in_turn"]) {
        fs::copy(program(&format!("micro/{name}"), "sm_90")?, pack.join(name))?;
    }
    for name in micro::PROGRAMS {
        writeln!(script, "./{name} 8 > \"$out/{name}.tsv\"")?;
    }
    for (suite, groups, scales) in SUITES {
        let mut workloads = Vec::new();
        for group in groups {
            fs::create_dir_all(pack.join(group))?;
            workloads
                .extend(inputs::workloads(&[group])?.iter().map(|path| format!("{group}/{}", inputs::name_of(path))));
        }
        let built = process::in_parallel(&workloads, |workload| {
            let library = toolkit::build(&source(workload), "sm_90", &["-shared", "-Xcompiler", "-fPIC"])?.program;
            Ok(fs::copy(library, pack.join(workload)).map(drop)?)
        });
        built.into_iter().collect::<Result<()>>()?;
        fs::write(pack.join(format!("{suite}.list")), workloads.join("\n"))?;
        for (scale, (caches, control)) in scales.iter().flat_map(|scale| CACHES.map(|caches| (scale, caches))) {
            writeln!(script, "profile {suite}-{scale}-{caches} {control} ./in_turn {scale} $(cat {suite}.list)")?;
        }
    }
    for (caches, control) in CACHES {
        writeln!(script, "profile launches-{caches} {control} ./launches")?;
    }
    fs::copy(toolkit::folder().join("targets/x86_64-linux/lib/libcudart.so.12"), pack.join("libcudart.so.12"))?;
    fs::write(pack.join("run"), script)?;
    fs::set_permissions(pack.join("run"), fs::Permissions::from_mode(0o755))?;
    println!("Copy {} to a machine with an H100, and start `run` in it.", pack.display());
    Ok(())
}

pub fn import(folder: &Path) -> Result<()> {
    let gpu = read(&folder.join("gpu"))?;
    let heading = format!("# Measured on this GPU and driver, with code from nvcc 12.9: {}\n", gpu.trim());
    fs::create_dir_all(recording(""))?;

    let mut text = heading.clone() + "# program\tseries\tx\tvalue\n";
    for name in micro::PROGRAMS {
        read(&folder.join(format!("{name}.tsv")))?.lines().try_for_each(|line| writeln!(text, "{name}\t{line}"))?;
    }
    fs::write(recording("microbenchmarks.tsv"), text)?;

    let columns = METRICS.map(|(column, _)| column).join("\t");
    let mut text = format!("{heading}# workload\tscale\tcaches\t{columns}\tkernel\n");
    for (caches, _) in CACHES {
        for (suite, _, scales) in SUITES {
            let list = read(&folder.join(format!("{suite}.list")))?;
            for scale in scales {
                // Time on a GPU can be short, so what a run that was stopped has finished is kept.
                let path = folder.join(format!("{suite}-{scale}-{caches}.csv"));
                let launches = if path.exists() { profiled(&path)? } else { Vec::new() };
                let each: Vec<_> = launches.split(|launch| launch.contains("next_workload")).skip(1).collect();
                println!("{suite} at scale {scale}, L2 {caches}: {} of {}", each.len(), list.lines().count());
                for (workload, launches) in list.lines().zip(each) {
                    launches.iter().try_for_each(|launch| writeln!(text, "{workload}\t{scale}\t{caches}\t{launch}"))?;
                }
            }
        }
        for launch in profiled(&folder.join(format!("launches-{caches}.csv")))? {
            writeln!(text, "micro/launches\t1\t{caches}\t{launch}")?;
        }
    }
    fs::write(recording("launches.tsv"), text)?;
    println!("Wrote {}.", recording("").strip_prefix(root())?.display());
    Ok(())
}

/// For each launch in Nsight Compute's table, the fields of our row.
fn profiled(path: &Path) -> Result<Vec<String>> {
    const NAME_LIMIT: usize = 60;
    let text = read(path)?;
    let mut lines = text.lines().filter_map(|line| line.strip_prefix('"')?.strip_suffix('"'));
    let headings: Vec<_> =
        lines.next().with_context(|| format!("{} has no table", path.display()))?.split("\",\"").collect();
    let column =
        |name| headings.iter().position(|&heading| heading == name).with_context(|| format!("no column {name}"));
    let columns = METRICS.iter().map(|&(_, metric)| column(metric)).collect::<Result<Vec<_>>>()?;
    let kernel = column("Kernel Name")?;
    // The second line has the units.
    let launches = lines.skip(1).map(|line| {
        let fields: Vec<_> = line.split("\",\"").collect();
        let figures: Vec<_> = columns.iter().map(|&column| fields[column].replace(',', "")).collect();
        format!("{}\t{:.NAME_LIMIT$}", figures.join("\t"), fields[kernel])
    });
    Ok(launches.collect())
}
