//! `warpsmith sweep`: runs programs across GPUs and settings, and gathers one table.

mod job;
mod plan;
mod slurm;
pub mod worker;

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom, Write, stderr, stdout};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result};
use report::sweep::{Row, Table};
use warpsmith::files;

use job::{Digests, Job};
use plan::Plan;

const JOBS: &str = "jobs";
/// This much of the end of a failed job's log goes into the page.
const LOG_TAIL: u64 = 4096;

#[derive(clap::Args)]
pub struct Args {
    /// Programs, GPUs and settings
    #[arg(value_name = "PLAN.toml")]
    plan: PathBuf,
    /// The folder for the results [default: PLAN.sweep]
    #[arg(short, long, value_name = "FOLDER")]
    out: Option<PathBuf>,
    /// Jobs that run at once [default: one for each core, or as many as Slurm allows]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Run the jobs as a Slurm job array
    #[arg(long)]
    slurm: bool,
    /// Also run the jobs that failed before, though nothing has changed
    #[arg(long)]
    retry: bool,
    /// List the jobs that would run, and run none
    #[arg(short = 'n', long)]
    dry_run: bool,
}

/// A row of the table, before it has a result.
struct Point<'a> {
    program: &'a str,
    machine: &'a plan::Machine,
    job: Job,
}

/// Counts the jobs that have ended, on standard error.
struct Progress {
    labels: HashMap<String, String>,
    done: AtomicUsize,
}

impl Progress {
    fn finished(&self, job: &Job) {
        let done = self.done.fetch_add(1, Ordering::Relaxed) + 1;
        let _ = writeln!(stderr(), "warpsmith: [{done}/{}] {}", self.labels.len(), self.labels[&job.key]);
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    let plan = Plan::read(&args.plan)?;
    let shown = args.out.clone().unwrap_or_else(|| args.plan.with_extension("sweep"));
    let out = std::path::absolute(&shown)?;
    let mut digests = Digests::default();
    let mut points = Vec::new();
    for program in &plan.programs {
        let inputs = digests.inputs_of(program)?;
        for machine in &plan.machines {
            let job = Job::new(&out.join(JOBS), program, &inputs, &machine.profile)?;
            points.push(Point { program: &program.name, machine, job });
        }
    }

    let mut keys = HashSet::new();
    let is_due = |point: &&Point| {
        let outcome = point.job.outcome(&mut digests);
        let stands = outcome.is_some_and(|outcome| !(outcome.transient || args.retry && outcome.failure.is_some()));
        !stands && keys.insert(point.job.key.clone())
    };
    let due: Vec<&Point> = points.iter().filter(is_due).collect();
    if args.dry_run {
        due.iter().try_for_each(|point| writeln!(stdout(), "{}", point.label(&plan)))?;
        return Ok(ExitCode::SUCCESS);
    }
    let jobs: Vec<&Job> = due.iter().map(|point| &point.job).collect();
    jobs.iter().try_for_each(|job| job.prepare())?;
    let labels = due.iter().map(|point| (point.job.key.clone(), point.label(&plan))).collect();
    let progress = Progress { labels, done: AtomicUsize::new(0) };
    let mut task_logs = HashMap::new();
    if args.slurm && !jobs.is_empty() {
        task_logs = slurm::run(&out, &jobs, args.jobs.map(usize::from), &plan.sbatch, &progress)?;
    } else {
        run_here(&jobs, args.jobs.map_or_else(std::thread::available_parallelism, Ok)?.get(), &progress)?;
    }

    let rows = points.iter().map(|point| point.row(&out, task_logs.get(&point.job.key), &mut digests)).collect();
    let title = args.plan.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let table = Table { title, settings: plan.settings.clone(), rows };
    files::write(&out.join("results.csv"), &table.programs_csv())?;
    files::write(&out.join("kernels.csv"), &table.kernels_csv())?;
    files::write(&out.join("index.html"), table.page().as_bytes())?;

    let mut failed = 0;
    for (point, row) in points.iter().zip(&table.rows) {
        if let Some(failure) = &row.failure {
            failed += 1;
            eprintln!("warpsmith: {}: {failure}; see {}", point.label(&plan), shown.join(&row.log).display());
        }
    }
    let (all, ran) = (points.len(), jobs.len());
    let [csv, page] = ["results.csv", "index.html"].map(|name| shown.join(name));
    eprintln!("warpsmith: ran {ran} of {all} jobs, {failed} failed; wrote {} and {}", csv.display(), page.display());
    Ok(ExitCode::from(u8::from(failed > 0)))
}

fn run_here(jobs: &[&Job], at_once: usize, progress: &Progress) -> Result<()> {
    let (executable, next) = (std::env::current_exe()?, AtomicUsize::new(0));
    let work = || {
        while let Some(job) = jobs.get(next.fetch_add(1, Ordering::Relaxed)) {
            let mut command = Command::new(&executable);
            worker::end_with_parent(command.arg("sweep-job").arg(&job.folder));
            // A worker that fails leaves no result, and the table says so.
            command.status().context("cannot start a job")?;
            progress.finished(job);
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..at_once.min(jobs.len())).map(|_| scope.spawn(work)).collect();
        threads.into_iter().try_for_each(|thread| thread.join().expect("starting jobs does not panic"))
    })
}

impl Point<'_> {
    fn label(&self, plan: &Plan) -> String {
        let settings = plan.settings.iter().zip(&self.machine.values).map(|(key, value)| format!(", {key}={value}"));
        format!("{} on {}{}", self.program, self.machine.gpu, settings.collect::<String>())
    }

    fn row(&self, out: &Path, task_log: Option<&String>, digests: &mut Digests) -> Row {
        let in_folder = |name: &str| format!("{JOBS}/{}/{name}", self.job.key);
        let (failure, measured, log) = match self.job.outcome(digests) {
            Some(outcome) => (outcome.failure, outcome.measured, in_folder(job::LOG)),
            // Slurm's own log says why it ended a task.
            None => (Some("no result".into()), None, task_log.cloned().unwrap_or_else(|| in_folder(job::LOG))),
        };
        Row {
            program: self.program.into(),
            gpu: self.machine.gpu.clone(),
            values: self.machine.values.clone(),
            log_tail: failure.as_ref().and_then(|_| tail(&out.join(&log)).ok()),
            report: Some(in_folder(job::REPORT)).filter(|report| fs::metadata(out.join(report)).is_ok()),
            failure,
            measured,
            log,
        }
    }
}

fn tail(path: &Path) -> std::io::Result<String> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(LOG_TAIL)))?;
    file.take(LOG_TAIL).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
