//! The half of the hardware check that runs beside the GPU.
//!
//! A fault or a hang spoils the whole process, so kernels run in a child, which restarts after the one at fault.

use std::fmt::Write;
use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::ValueEnum;
use testkit::kernel::Kernel;
use testkit::recording::{self, SM};
use testkit::suite::{self, Subject, Test};
use testkit::{digest, frame};
use xtask::kernels::BATCH;
use xtask::process::in_parallel;

use super::driver::{Driver, Module};
use super::{compile, programs, vendor_batch};

/// However much goes wrong, the check ends within ten minutes: the kernels, then the programs.
pub const STAGE_LIMIT: Duration = Duration::from_secs(240);
const KERNEL_SECONDS: u32 = 10;

/// Far from the seeds that the tests use.
const FIRST_FURTHER_SEED: u64 = 1 << 32;

#[derive(clap::Args)]
pub struct Args {
    pack: PathBuf,
    /// The folder to write.
    #[arg(default_value = "recording")]
    recording: PathBuf,
    /// How many more random programs to check from our compiler, without recording their answers.
    #[arg(long, default_value_t = 2000)]
    further: u64,
    /// Keep all that each kernel wrote in this folder, to study a difference.
    #[arg(long, value_name = "FOLDER")]
    outputs: Option<PathBuf>,
    /// Leave out the whole programs.
    #[arg(long)]
    kernels_only: bool,
    /// Be a child: run these kernels from `first` on, and print a line for each.
    #[arg(long, hide = true)]
    child: Option<Series>,
    #[arg(long, hide = true, default_value_t = 0)]
    first: usize,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Series {
    Warpsmith,
    Ptxas,
    Further,
    Instructions,
}

pub fn run(args: Args) -> Result<()> {
    let driver = Driver::open()?;
    if let Some(series) = args.child {
        return Child { args, driver, series }.run();
    }
    let (gpu, sm, version) = driver.describe()?;
    ensure!(sm == SM, "the check is for sm_{SM}, but {gpu} is sm_{sm}");
    args.outputs.iter().chain([&args.recording]).try_for_each(fs::create_dir_all)?;
    let save = |file: &str, text: &str| fs::write(args.recording.join(file), text);
    let stand_in = if std::env::var_os("WARPSMITH_RUN").is_some() { "yes" } else { "no" };
    save(recording::MACHINE, &format!("format\t1\ngpu\t{gpu}\ncuda\t{version}\nvirtual\t{stand_in}\n"))?;
    for code in [recording::PROBE_CODE, recording::FRAME_CODE] {
        fs::copy(args.pack.join(code), args.recording.join(code))?;
    }

    let (tests, samples) = (recording::tests(), fs::read_to_string(args.pack.join(recording::INSTRUCTIONS))?);
    let counts = [tests.len(), tests.len(), args.further as usize, samples.lines().count()];
    let series: Vec<_> = Series::value_variants().iter().zip(counts).collect();
    let lines = in_parallel(&series, |&(&series, count)| supervise(series, count));
    let [ours, theirs, further, alone] = &lines.into_iter().collect::<Result<Vec<_>>>()?[..] else { unreachable!() };

    let (mut answers, mut differences, mut notes) = (String::new(), String::new(), String::new());
    for ((Test { kernel, subject }, ours), theirs) in tests.iter().zip(ours).zip(theirs) {
        let name = &kernel.name;
        writeln!(answers, "{name}\t{}\t{}\t{}", recording::identity(kernel), ours.answer, theirs.answer)?;
        ours.complain(&mut differences, &format!("{name} from warpsmith"));
        let excused = matches!(subject, Subject::Program(_));
        theirs.complain(if excused { &mut notes } else { &mut differences }, &format!("{name} from ptxas"));
        if matches!(subject, Subject::Form) && ours.answer != theirs.answer {
            writeln!(differences, "{name}: the two compilers' code gives different answers")?;
        }
    }
    for (seed, line) in (FIRST_FURTHER_SEED..).zip(further) {
        line.complain(&mut differences, &format!("random_{seed} from warpsmith"));
    }
    let mut instructions = String::new();
    for (sample, line) in samples.lines().zip(alone) {
        writeln!(instructions, "{sample}\t{}", line.answer)?;
        line.complain(&mut differences, sample);
    }
    save(recording::ANSWERS, &answers)?;
    save(recording::INSTRUCTIONS, &instructions)?;
    save(recording::VENDOR_NOTES, &notes)?;
    save(recording::DIFFERENCES, &differences)?;

    let probe = recording::probe();
    let output = driver.run(&driver.load(&fs::read(args.pack.join(recording::PROBE_CODE))?)?, &probe)?;
    save(recording::PROBE, &recording::probe_table(&probe, &output))?;
    if !args.kernels_only {
        save(recording::WORKLOADS, &programs::run(&args.pack, &args.recording, &mut differences)?)?;
        save(recording::DIFFERENCES, &differences)?;
    }

    let (count, folder) = (differences.lines().count(), args.recording.display());
    ensure!(count == 0, "{count} differences on {gpu}: see {folder}/{}", recording::DIFFERENCES);
    println!("All is right on {gpu}. The recording is {folder}.");
    Ok(())
}

/// What a child prints for one kernel.
#[derive(Clone)]
struct Line {
    answer: String,
    complaint: String,
}

impl Line {
    fn failed(complaint: String) -> Self {
        Self { answer: "failed".into(), complaint }
    }

    fn complain(&self, complaints: &mut String, subject: &str) {
        if !self.complaint.is_empty() {
            *complaints += &format!("{subject}: {}\n", self.complaint);
        }
    }
}

/// A line for each kernel of a series, or one that says why there is none.
fn supervise(series: Series, count: usize) -> Result<Vec<Line>> {
    let (mut lines, start) = (Vec::new(), Instant::now());
    while lines.len() < count && start.elapsed() < STAGE_LIMIT {
        let mut child = Command::new(std::env::current_exe()?);
        child.args(std::env::args_os().skip(1)).env_remove("RUST_BACKTRACE");
        child.args([format!("--child={series:?}").to_lowercase(), format!("--first={}", lines.len())]);
        let output = child.output()?;
        let printed = String::from_utf8_lossy(&output.stdout);
        let fields = printed.lines().filter_map(|line| line.split_once('\t'));
        lines.extend(fields.map(|(answer, complaint)| Line { answer: answer.into(), complaint: complaint.into() }));
        if lines.len() < count {
            lines.push(Line::failed(format!("{} ({})", programs::last_line(&output.stderr), output.status)));
        }
    }
    lines.resize(count, Line::failed("not reached in time".into()));
    Ok(lines)
}

struct Child {
    args: Args,
    driver: Driver,
    series: Series,
}

impl Child {
    fn run(&self) -> Result<()> {
        let Args { pack, first, further, .. } = &self.args;
        let scratch = tempfile::tempdir()?;
        let ours = |_, tests: &[Test]| {
            let cubin = scratch.path().join("batch.cubin");
            compile(&pack.join("warpsmith"), tests, &cubin).map(|()| cubin)
        };
        match self.series {
            Series::Warpsmith => self.run_tests(&recording::tests(), ours),
            Series::Ptxas => self.run_tests(&recording::tests(), |batch, _| Ok(vendor_batch(pack, batch))),
            Series::Further => self.run_tests(&suite::programs(FIRST_FURTHER_SEED..FIRST_FURTHER_SEED + further), ours),
            Series::Instructions => {
                let (code, kernel) = (fs::read(pack.join(recording::FRAME_CODE))?, frame::kernel());
                let samples = fs::read_to_string(pack.join(recording::INSTRUCTIONS))?;
                for row in recording::rows(&samples).skip(*first) {
                    let module = self.driver.load(&recording::instruction_cubin(&code, &row))?;
                    println!("{:016x}\t", digest(self.launch(&module, &kernel, row[0])?));
                }
                Ok(())
            }
        }
    }

    fn run_tests(&self, tests: &[Test], cubin: impl Fn(usize, &[Test]) -> Result<PathBuf>) -> Result<()> {
        for (batch, tests) in tests.chunks(BATCH).enumerate().skip(self.args.first / BATCH) {
            let module = self.driver.load(&fs::read(cubin(batch, tests)?)?)?;
            for test in tests.iter().skip(self.args.first.saturating_sub(batch * BATCH)) {
                let output = self.launch(&module, &test.kernel, &test.kernel.name)?;
                println!("{:016x}\t{}", test.answer(&output), test.check(&output).err().unwrap_or_default());
            }
        }
        Ok(())
    }

    fn launch(&self, module: &Module, kernel: &Kernel, name: &str) -> Result<Vec<u64>> {
        // SAFETY: it only sets a timer, whose signal ends the process.
        unsafe { libc::alarm(KERNEL_SECONDS) };
        let output = self.driver.run(module, kernel)?;
        if let Some(folder) = self.args.outputs.as_deref() {
            let bytes: Vec<_> = output.iter().flat_map(|word| word.to_le_bytes()).collect();
            fs::write(folder.join(format!("{name}.{:?}", self.series).to_lowercase()), bytes)?;
        }
        Ok(output)
    }
}
