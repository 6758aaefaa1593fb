//! What profiles, timelines and traces cost.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use xtask::browser::{self, Window};
use xtask::inputs::{self, name_of};
use xtask::{debian, process, root, toolkit};

use super::measure::cost;
use super::table::Table;

const REPEATS: usize = 3;
const LAUNCHES: &str = "10000";

pub fn costs(binary: &Path) -> Result<()> {
    debian::install(&browser::PACKAGES)?;
    let folder = tempfile::tempdir()?;
    let run = |options: &[&str], program: &Path, arguments: &[&str]| {
        let mut command = Command::new(binary);
        command.args(["run", "--threads", "1"]).args(options).arg("--").arg(program).args(arguments);
        command.current_dir(&folder);
        command
    };
    // The two take turns, so that other work on the machine disturbs both alike.
    let overhead = |program: &Path, arguments: &[&str], repeats| {
        let mut least = [f64::MAX; 2];
        for _ in 0..repeats {
            for (seconds, options) in least.iter_mut().zip([&["--timing"][..], &["--timing", "--report", "r.html"]]) {
                *seconds = seconds.min(cost(&mut run(options, program, arguments))?.cpu_seconds);
            }
        }
        Ok(vec![least[0], least[1] / least[0]])
    };
    let built = |source: &Path| toolkit::build(source, "sm_90", &["-lineinfo"]).map(|build| build.program);

    let mut table =
        Table::new("What --report adds to a timed run", &["program", "CPU seconds without", "with / without"]);
    for source in inputs::workloads(&["core"])? {
        table.add(&name_of(&source), built(&source).and_then(|program| overhead(&program, &["4"], REPEATS)));
    }
    table.finish_with_means()?;

    let headings = ["launches", "CPU seconds without", "with / without", "page MB", "seconds to open"];
    let mut table = Table::new("A report of 10,000 launches", &headings);
    let many = built(&root().join("workloads/micro/many_launches.cu"))?;
    for kind in ["repeated", "distinct"] {
        let row = overhead(&many, &[LAUNCHES, kind], 1).and_then(|mut row: Vec<f64>| {
            let page = folder.path().join("r.html");
            // From the start of the navigation until the page is laid out.
            let opened =
                browser::evaluate(&page, Window::WIDE, "document.body.offsetHeight; return performance.now()")?;
            row.extend([fs::metadata(page)?.len() as f64 / 1e6, opened.as_f64().context("no time came back")? / 1e3]);
            Ok(row)
        });
        table.add(kind, row);
    }
    table.finish()?;

    let headings =
        ["output", "MB written", "peak MB without", "peak MB with", "CPU seconds without", "CPU seconds with"];
    let mut table = Table::new("Streaming to disk", &headings);
    let mandelbrot = built(&root().join("workloads/core/mandelbrot.cu"))?;
    let cases = [
        ("--accel-sim-traces", &mandelbrot, "1"),
        ("--accel-sim-traces", &mandelbrot, "32"),
        ("--timeline", &many, "3000"),
        ("--timeline", &many, "30000"),
    ];
    for (option, program, size) in cases {
        let row = || {
            let without = cost(&mut run(&[], program, &[size]))?;
            let mut traced = Command::new("sh");
            traced.args(["-c", r#"rm -rf out && exec "$@""#, "sh"]).arg(binary).current_dir(&folder);
            let with = cost(traced.args(run(&[option, "out"], program, &[size]).get_args()))?;
            let listed = process::output(Command::new("du").args(["-sb", "out"]).current_dir(&folder))?;
            let bytes: f64 = listed.split_whitespace().next().context("du gave no size")?.parse()?;
            Ok(vec![bytes / 1e6, without.peak_megabytes, with.peak_megabytes, without.cpu_seconds, with.cpu_seconds])
        };
        table.add(&format!("`{option}`, {} {size}", name_of(program)), row());
    }
    table.finish()
}
