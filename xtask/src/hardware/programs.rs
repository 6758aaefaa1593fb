//! The whole programs of the hardware check, each from both compilers. They check themselves.

use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::Result;
use testkit::recording;
use xtask::inputs;

use super::COMPILERS;
use super::record::STAGE_LIMIT;

const PROGRAM_SECONDS: &str = "60";

/// Large enough for a kernel's time to stand out from its launch.
const SCALE: &str = "10";

pub fn last_line(printed: &[u8]) -> String {
    String::from_utf8_lossy(printed).lines().last().unwrap_or_default().into()
}

/// Gives the lines of `workloads.tsv`, and adds each failure to `differences`. It saves what is only printed.
pub fn run(pack: &Path, folder: &Path, differences: &mut String) -> Result<String> {
    let limited = || {
        let mut command = Command::new("timeout");
        command.arg(PROGRAM_SECONDS).env_remove("CUDA_FORCE_PTX_JIT");
        command
    };
    let mut commands = Vec::new();
    for program in inputs::files_ending(&pack.join("workloads"), "")? {
        let (compiler, mut command) = (program.extension().unwrap_or_default().display().to_string(), limited());
        command.arg(&program);
        commands.push((inputs::name_of(&program), compiler, command));
    }
    for compiler in COMPILERS {
        let mut command = limited();
        if compiler == COMPILERS[0] {
            command.arg(pack.join("warpsmith")).args(["with", "--strict", "--"]);
        }
        command.args(["python3", "-B"]).arg(pack.join("triton/main.py"));
        commands.push(("triton".into(), compiler.into(), command));
    }

    let inherited = std::env::var_os("LD_LIBRARY_PATH");
    let libraries = std::env::join_paths(inherited.iter().flat_map(std::env::split_paths).chain([pack.into()]))?;
    let (mut table, start) = (String::new(), Instant::now());
    for (name, compiler, mut command) in commands {
        let (mut printed, mut failure) = (String::new(), Some("not reached in time".into()));
        if start.elapsed() < STAGE_LIMIT {
            let output = command.arg(SCALE).env("LD_LIBRARY_PATH", &libraries).output()?;
            let why = format!("{} {} ({})", last_line(&output.stdout), last_line(&output.stderr), output.status);
            failure = (!output.status.success()).then_some(why);
            printed = String::from_utf8_lossy(&output.stdout).into();
        }
        if recording::PRINTING_PROGRAMS.contains(&&*name) && failure.is_none() {
            // Files are in the order of their names, so ptxas's comes first.
            let file = folder.join(format!("{name}.txt"));
            if compiler == COMPILERS[1] {
                fs::write(&file, &printed)?;
            }
            failure = recording::compare_printed(&fs::read_to_string(file).unwrap_or_default(), &printed).err();
        }
        let seconds = printed.lines().find_map(|line| line.strip_prefix("kernel_seconds ")).unwrap_or("-");
        writeln!(table, "{name}\t{compiler}\t{}\t{seconds}", if failure.is_some() { "FAIL" } else { "PASS" })?;
        if let Some(why) = failure {
            writeln!(differences, "{name} from {compiler}: {why}")?;
        }
    }
    Ok(table)
}
