//! The half of the hardware check that runs beside the GPU.
//!
//! A fault or a hang spoils the whole process, so kernels run in a child, which restarts after the one at fault.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use testkit::recording::{self, SM};
use testkit::suite::{Subject, Test};
use xtask::inputs;
use xtask::kernels::BATCH;

use super::driver::Driver;
use super::{COMPILERS, cubin_path};

/// However much goes wrong, the check ends within ten minutes: two compilers' kernels, then the workloads.
const STAGE_LIMIT: Duration = Duration::from_secs(150);
const KERNEL_SECONDS: u32 = 10;
const WORKLOAD_SECONDS: &str = "30";

/// Large enough for a kernel's time to stand out from its launch.
const WORKLOAD_SCALE: &str = "10";

#[derive(clap::Args)]
pub struct Args {
    pack: PathBuf,
    recording: PathBuf,
    /// Be the child: run this compiler's kernels, and print a line for each.
    #[arg(long)]
    compiler: Option<String>,
    #[arg(long, default_value_t = 0)]
    first: usize,
}

pub fn run(args: Args) -> Result<()> {
    let (driver, tests) = (Driver::open()?, recording::tests());
    if let Some(compiler) = &args.compiler {
        return run_kernels(&driver, &args.pack, compiler, &tests, args.first);
    }
    let (gpu, sm, version) = driver.describe()?;
    ensure!(sm == SM, "the check is for sm_{SM}, but {gpu} is sm_{sm}");
    fs::create_dir_all(&args.recording)?;
    let save = |file: &str, text: &str| fs::write(args.recording.join(file), text);
    let stand_in = if std::env::var_os("WARPSMITH_RUN").is_some() { "yes" } else { "no" };
    save(recording::MACHINE, &format!("format\t1\ngpu\t{gpu}\ncuda\t{version}\nvirtual\t{stand_in}\n"))?;

    let (mut differences, mut notes) = (String::new(), String::new());
    let mut table: Vec<_> =
        tests.iter().map(|test| format!("{}\t{}", test.kernel.name, recording::identity(&test.kernel))).collect();
    for compiler in COMPILERS {
        for ((row, test), line) in table.iter_mut().zip(&tests).zip(supervise(&args, compiler, tests.len())?) {
            let (answer, complaint) = line.split_once('\t').unwrap_or((&line, ""));
            write!(row, "\t{answer}")?;
            if !complaint.is_empty() {
                let excused = compiler == COMPILERS[1] && matches!(test.subject, Subject::Program(_));
                writeln!(
                    if excused { &mut notes } else { &mut differences },
                    "{} from {compiler}: {complaint}",
                    test.kernel.name
                )?;
            }
        }
    }
    save(recording::VENDOR_NOTES, &notes)?;
    save(recording::ANSWERS, &(table.join("\n") + "\n"))?;
    save(recording::DIFFERENCES, &differences)?;
    save(recording::WORKLOADS, &run_workloads(&args.pack, &mut differences)?)?;
    save(recording::DIFFERENCES, &differences)?;

    let probe = recording::probe();
    let code = fs::read(args.pack.join(recording::PROBE_CODE))?;
    fs::write(args.recording.join(recording::PROBE_CODE), &code)?;
    let output = driver.run(&driver.load(&code)?, &probe)?;
    save(recording::PROBE, &recording::probe_table(&probe, &output))?;

    let (count, folder) = (differences.lines().count(), args.recording.display());
    ensure!(count == 0, "{count} differences on {gpu}: see {folder}/{}", recording::DIFFERENCES);
    println!("{} kernels and the workloads are right on {gpu}. The recording is {folder}.", tests.len());
    Ok(())
}

/// Prints each kernel's answer, and after a tab what is wrong with it.
fn run_kernels(driver: &Driver, pack: &Path, compiler: &str, tests: &[Test], first: usize) -> Result<()> {
    for (batch, tests) in tests.chunks(BATCH).enumerate().skip(first / BATCH) {
        let module = driver.load(&fs::read(cubin_path(pack, compiler, batch))?)?;
        for test in tests.iter().skip(first.saturating_sub(batch * BATCH)) {
            // SAFETY: it only sets a timer, whose signal ends the process.
            unsafe { libc::alarm(KERNEL_SECONDS) };
            let output = driver.run(&module, &test.kernel)?;
            println!("{:016x}\t{}", test.answer(&output), test.check(&output).err().unwrap_or_default());
        }
    }
    Ok(())
}

/// One line from [`run_kernels`] for each kernel, or one that says why there is none.
fn supervise(args: &Args, compiler: &str, count: usize) -> Result<Vec<String>> {
    let (mut lines, start) = (Vec::new(), Instant::now());
    while lines.len() < count && start.elapsed() < STAGE_LIMIT {
        let mut child = Command::new(std::env::current_exe()?);
        child.arg("hardware-record").args([&args.pack, &args.recording]).env_remove("RUST_BACKTRACE");
        let output = child.args(["--compiler", compiler, "--first", &lines.len().to_string()]).output()?;
        lines.extend(String::from_utf8_lossy(&output.stdout).lines().map(String::from));
        if lines.len() < count {
            lines.push(format!("failed\t{} ({})", last_line(&output.stderr), output.status));
        }
    }
    lines.resize(count, "failed\tnot reached in time".into());
    Ok(lines)
}

fn last_line(printed: &[u8]) -> String {
    String::from_utf8_lossy(printed).lines().last().unwrap_or_default().into()
}

fn run_workloads(pack: &Path, differences: &mut String) -> Result<String> {
    let (mut table, start) = (String::new(), Instant::now());
    let inherited = std::env::var_os("LD_LIBRARY_PATH");
    let libraries = std::env::join_paths(inherited.iter().flat_map(std::env::split_paths).chain([pack.into()]))?;
    for program in inputs::files_ending(&pack.join("workloads"), "")? {
        let (name, compiler) = (inputs::name_of(&program), program.extension().unwrap_or_default().display());
        let (mut printed, mut failure) = (String::new(), Some("not reached in time".into()));
        if start.elapsed() < STAGE_LIMIT {
            let mut command = Command::new("timeout");
            command.arg(WORKLOAD_SECONDS).arg(&program).arg(WORKLOAD_SCALE);
            let output = command.env("LD_LIBRARY_PATH", &libraries).env_remove("CUDA_FORCE_PTX_JIT").output()?;
            let why = format!("{} {} ({})", last_line(&output.stdout), last_line(&output.stderr), output.status);
            failure = (!output.status.success() || !why.starts_with("PASS")).then_some(why);
            printed = String::from_utf8_lossy(&output.stdout).into();
        }
        let seconds = printed.lines().find_map(|line| line.strip_prefix("kernel_seconds ")).unwrap_or("-");
        writeln!(table, "{name}\t{compiler}\t{}\t{seconds}", if failure.is_some() { "FAIL" } else { "PASS" })?;
        if let Some(why) = failure {
            writeln!(differences, "{name} from {compiler}: {why}")?;
        }
    }
    Ok(table)
}
