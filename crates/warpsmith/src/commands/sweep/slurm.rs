//! Runs jobs as one Slurm job array, and waits for their results.
//!
//! The nodes must see the plan's folder, the results and this executable under the same paths.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use anyhow::{Context, Result, ensure};
use warpsmith::files;

use super::job::Job;
use super::{JOBS, Progress};

/// Slurm's default `MaxArraySize` allows no more. Beyond it, a task does several jobs.
const MOST_TASKS: usize = 1000;
const SCRIPT: &str = "slurm/array.sh";
/// The first and the longest pause between looks at the results. The controller is asked at every fourth look.
const PAUSES: (Duration, Duration) = (Duration::from_millis(200), Duration::from_secs(8));
/// The controller may be out of reach for this long.
const PATIENCE: Duration = Duration::from_secs(300);

/// Gives, by key, the log of each job's task, relative to `out`.
pub fn run(
    out: &Path,
    jobs: &[&Job],
    at_once: Option<usize>,
    options: &[String],
    progress: &Progress,
) -> Result<HashMap<String, String>> {
    let tasks: Vec<&[&Job]> = jobs.chunks(jobs.len().div_ceil(MOST_TASKS)).collect();
    // Slurm expands `%` anywhere in the path of a log, and nothing in a path with a backslash.
    let folder = out.to_str().filter(|path| !path.contains('\\'));
    let folder =
        folder.with_context(|| format!("Slurm cannot name logs in {}; choose another --out", out.display()))?;
    let log = format!("--output={}/slurm/%A_%a.log", folder.replace('%', "%%"));
    fs::create_dir_all(out.join("slurm"))?;
    files::write(&out.join(SCRIPT), &script(out, &tasks)?)?;

    let mut hasher = DefaultHasher::new();
    out.hash(&mut hasher);
    let name = format!("warpsmith-{:016x}", hasher.finish());
    // An interrupted sweep leaves its array behind. Tasks that have begun may finish; the rest are replaced.
    // SAFETY: this call has no preconditions.
    let user = unsafe { libc::getuid() }.to_string();
    output(Command::new("scancel").args(["--state=PENDING", "--user", &user, "--name", &name]))?;

    let throttle = at_once.map(|most| format!("%{most}")).unwrap_or_default();
    let mut sbatch = Command::new("sbatch");
    sbatch.args(options).args(["--parsable", "--job-name", &name, &log]);
    sbatch.arg(format!("--array=0-{}{throttle}", tasks.len() - 1)).arg(SCRIPT).current_dir(out);
    let answer = output(&mut sbatch)?;
    // The cluster's name may follow.
    let array = answer.trim().split(';').next().unwrap_or_default();
    eprintln!("warpsmith: submitted Slurm job array {array}; it goes on if this command is interrupted");

    wait(&name, &user, jobs.to_vec(), progress)?;
    let logs = tasks.iter().enumerate().flat_map(|(task, jobs)| jobs.iter().map(move |job| (task, job)));
    Ok(logs.map(|(task, job)| (job.key.clone(), format!("slurm/{array}_{task}.log"))).collect())
}

/// Of the user's text only two paths appear in it, quoted. The rest reaches a worker through its job's folder.
fn script(out: &Path, tasks: &[&[&Job]]) -> Result<Vec<u8>> {
    let quoted = |path: &OsStr| shlex::bytes::try_quote(path.as_bytes()).map(|quoted| quoted.into_owned());
    let mut text = b"#!/bin/sh\ncd ".to_vec();
    text.extend(quoted(out.as_os_str())?);
    text.extend(b" || exit\ncase $SLURM_ARRAY_TASK_ID in\n");
    for (task, jobs) in tasks.iter().enumerate() {
        let keys: Vec<&str> = jobs.iter().map(|job| job.key.as_str()).collect();
        text.extend(format!("{task}) set -- {} ;;\n", keys.join(" ")).bytes());
    }
    text.extend(b"esac\nfor key do\n    ");
    text.extend(quoted(env::current_exe()?.as_os_str())?);
    text.extend(format!(" sweep-job \"{JOBS}/$key\"\ndone\n").bytes());
    Ok(text)
}

/// Returns when every job has a result, or when no task is left to give one.
fn wait(name: &str, user: &str, mut waiting: Vec<&Job>, progress: &Progress) -> Result<()> {
    let (mut pause, mut last_answer, mut queued) = (PAUSES.0, Instant::now(), true);
    for look in 1.. {
        thread::sleep(pause);
        pause = pause.mul_f32(1.1).min(PAUSES.1);
        waiting.extract_if(.., |job| job.has_result()).for_each(|job| progress.finished(job));
        if waiting.is_empty() || !queued {
            break;
        }
        if look % 4 == 0 {
            match output(Command::new("squeue").args(["--noheader", "--format=%i", "--user", user, "--name", name])) {
                Ok(tasks) => (queued, last_answer) = (!tasks.trim().is_empty(), Instant::now()),
                Err(error) if last_answer.elapsed() > PATIENCE => return Err(error),
                Err(_) => {}
            }
        }
    }
    Ok(())
}

fn output(command: &mut Command) -> Result<String> {
    let name = command.get_program().display().to_string();
    let output = command.stdin(Stdio::null()).output().with_context(|| format!("cannot start Slurm's {name}"))?;
    ensure!(output.status.success(), "{name} failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
