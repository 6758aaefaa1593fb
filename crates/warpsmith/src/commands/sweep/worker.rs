//! Does one job, in a process of its own. Local sweeps and Slurm's tasks both come here.

use std::ffi::c_int;
use std::fs::{self, File};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitCode, ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use report::Statistics;
use report::sweep::Measured;
use warpsmith::files;

use super::job::{self, Invocation, Order, Outcome, Verb};

/// The signals by which people, batch systems and the kernel's memory killer stop a job.
const STOPPING: [c_int; 4] = [libc::SIGHUP, libc::SIGINT, libc::SIGTERM, libc::SIGKILL];
const POLL: Duration = Duration::from_millis(50);
/// How long a program has to end before it is killed.
const GRACE: Duration = Duration::from_secs(2);

static STOPPED: AtomicBool = AtomicBool::new(false);

#[derive(clap::Args)]
pub struct Args {
    folder: PathBuf,
}

pub fn run(Args { folder }: Args) -> Result<ExitCode> {
    let folder = std::path::absolute(folder)?;
    // A worker of an earlier sweep may still be at it. Some cluster file systems have no locks; the job is then done twice.
    let lock = File::create(folder.join("lock")).with_context(|| format!("cannot use {}", folder.display()))?;
    let _ = lock.lock();
    if folder.join(job::RESULT).exists() {
        return Ok(ExitCode::SUCCESS);
    }
    let Order { invocation, inputs } = serde_json::from_slice(&files::read(&folder.join(job::ORDER))?)?;
    [job::STATISTICS, job::REPORT].iter().try_for_each(|name| job::remove(&folder.join(name)))?;

    extern "C" fn stop(_: c_int) {
        STOPPED.store(true, Ordering::Relaxed);
    }
    for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGTERM] {
        // SAFETY: the handler only stores to an atomic. A signal that was ignored, as under nohup, stays so.
        unsafe {
            if libc::signal(signal, stop as *const () as usize) == libc::SIG_IGN {
                libc::signal(signal, libc::SIG_IGN);
            }
        }
    }
    let child = command(&invocation, &folder)?.spawn().context("cannot start a job")?;
    let status = wait(child, invocation.timeout.map(|seconds| Duration::from_secs(seconds.get())))?;
    if STOPPED.load(Ordering::Relaxed) {
        return Ok(ExitCode::FAILURE);
    }

    let statistics = fs::read(folder.join(job::STATISTICS)).ok();
    let statistics = statistics.and_then(|bytes| serde_json::from_slice::<Statistics>(&bytes).ok());
    // `run` gives the status of a program that a signal killed as a shell does.
    let code = status.map(|status| status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or_default()));
    let failure = match (code, &statistics) {
        (None, _) => Some("timed out".into()),
        (Some(0), Some(statistics)) if statistics.launches.is_empty() => Some("no kernel was launched".into()),
        (Some(0), Some(_)) => None,
        (Some(code), _) => Some(format!("exit status {code}")),
    };
    let transient = code.is_none_or(|code| STOPPING.contains(&(code - 128)));
    let measured = statistics.filter(|_| failure.is_none()).map(|statistics| Measured::of(&statistics));
    let outcome = Outcome { format: job::FORMAT, inputs, failure, transient, measured };
    files::write(&folder.join(job::RESULT), &serde_json::to_vec_pretty(&outcome)?)?;
    Ok(ExitCode::SUCCESS)
}

fn command(invocation: &Invocation, folder: &Path) -> Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg(if invocation.verb == Verb::Run { "run" } else { "launch" });
    command.arg("--gpu").arg(folder.join(job::PROFILE)).arg("--stats").arg(folder.join(job::STATISTICS));
    // Whole jobs side by side use the cores better than threads within one.
    command.args(["--threads", "1"]);
    command.args(invocation.timing.then_some("--timing")).args(invocation.check.then_some("--check"));
    if invocation.report {
        command.arg("--report").arg(folder.join(job::REPORT));
    }
    command.args((invocation.verb == Verb::Run).then_some("--")).args(&invocation.words);
    let log = File::create(folder.join(job::LOG))?;
    command.envs(&invocation.env).current_dir(&invocation.folder).process_group(0);
    command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
    end_with_parent(&mut command);
    Ok(command)
}

/// Makes the command get SIGTERM when the calling thread ends, however that happens.
pub fn end_with_parent(command: &mut Command) {
    // SAFETY: `prctl` is async-signal-safe.
    unsafe {
        command.pre_exec(|| {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGTERM);
            Ok(())
        })
    };
}

/// The child's status, or `None` if its process group had to be stopped.
fn wait(mut child: Child, timeout: Option<Duration>) -> Result<Option<ExitStatus>> {
    let (group, started) = (child.id() as libc::pid_t, Instant::now());
    let (sender, ended) = mpsc::channel();
    std::thread::spawn(move || sender.send(child.wait()));
    while !STOPPED.load(Ordering::Relaxed) && timeout.is_none_or(|timeout| started.elapsed() < timeout) {
        if let Ok(status) = ended.recv_timeout(POLL) {
            return Ok(Some(status?));
        }
    }
    for signal in [libc::SIGTERM, libc::SIGKILL] {
        // SAFETY: this call has no preconditions, and the group is the one that the child leads.
        unsafe { libc::killpg(group, signal) };
        let _ = ended.recv_timeout(GRACE);
    }
    Ok(None)
}
