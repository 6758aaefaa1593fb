//! One job and its folder, which is all that a worker needs, on this machine or another.
//!
//! The folder is named after what the job does. `result.json` appears last and by one rename, so a job that was
//! killed at any point is simply missing. A result lists the files that it came from, and holds while they do.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, BufRead, BufReader};
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use profile::Profile;
use report::sweep::Measured;
use serde::{Deserialize, Serialize};
use warpsmith::files;

use super::plan::Program;

pub const ORDER: &str = "job.json";
pub const PROFILE: &str = "profile.toml";
pub const LOG: &str = "log.txt";
pub const STATISTICS: &str = "stats.json";
pub const REPORT: &str = "report.html";
pub const RESULT: &str = "result.json";
pub const FORMAT: u32 = 1;

/// Variables of the caller that change what a job measures.
const INHERITED: [&str; 1] = ["CUDA_FORCE_PTX_JIT"];

#[derive(Clone, Copy, PartialEq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verb {
    Run,
    Launch,
}

/// How `warpsmith` is called for one program, whatever the GPU.
#[derive(Clone, Serialize, Deserialize)]
pub struct Invocation {
    pub verb: Verb,
    pub words: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// The working directory.
    pub folder: PathBuf,
    pub timing: bool,
    pub check: bool,
    pub report: bool,
    /// In seconds.
    pub timeout: Option<NonZeroU64>,
}

/// Digests of files. A path is relative to the plan if the file is under its folder, so that both can be moved.
pub type Inputs = BTreeMap<PathBuf, String>;

/// The contents of `job.json`.
#[derive(Serialize, Deserialize)]
pub struct Order {
    pub invocation: Invocation,
    pub inputs: Inputs,
}

/// The contents of `result.json`. Later releases may add keys, but change none.
#[derive(Serialize, Deserialize)]
pub struct Outcome {
    pub format: u32,
    pub inputs: Inputs,
    /// Why the job failed, if it did.
    pub failure: Option<String>,
    /// The failure may not be the job's own, as after a time limit or a signal, so the next sweep tries again.
    pub transient: bool,
    pub measured: Option<Measured>,
}

/// Reads each file once, however many jobs depend on it.
#[derive(Default)]
pub struct Digests(HashMap<PathBuf, Option<String>>);

impl Digests {
    fn of(&mut self, path: PathBuf) -> Option<&String> {
        self.0.entry(path).or_insert_with_key(|path| digest(path).ok()).as_ref()
    }

    /// The program's own file, every file on its command line, those that the plan adds, and warpsmith itself.
    pub fn inputs_of(&mut self, program: &Program) -> Result<Inputs> {
        let Invocation { words, folder, .. } = &program.invocation;
        // A file may stand in a word such as `--input=FILE` or `in:FILE`.
        let named = words.iter().flat_map(|word| word.split(['=', ':']).chain([word.as_str()]));
        let search_path = std::env::var_os("PATH").unwrap_or_default();
        let found = std::env::split_paths(&search_path).map(|bin| bin.join(&words[0])).find(|path| path.is_file());
        let paths = named.map(|word| folder.join(word)).chain(found).chain(program.inputs.iter().cloned());
        let digests = paths.chain([std::env::current_exe()?]).filter(|path| path.is_file()).filter_map(|path| {
            let short = path.strip_prefix(folder).unwrap_or(&path).to_owned();
            Some((short, self.of(path)?.clone()))
        });
        Ok(digests.collect())
    }
}

fn digest(path: &Path) -> io::Result<String> {
    let (mut file, mut hasher) = (BufReader::with_capacity(1 << 16, File::open(path)?), DefaultHasher::new());
    while let chunk @ [_, ..] = file.fill_buf()? {
        hasher.write(chunk);
        let length = chunk.len();
        file.consume(length);
    }
    Ok(format!("{:016x}", hasher.finish()))
}

pub struct Job {
    /// Hexadecimal digits, which need no quoting anywhere.
    pub key: String,
    pub folder: PathBuf,
    order: Order,
    profile: String,
}

impl Job {
    /// A job whose folder is under `jobs`.
    pub fn new(jobs: &Path, program: &Program, inputs: &Inputs, profile: &Profile) -> Result<Job> {
        let mut invocation = program.invocation.clone();
        for name in INHERITED {
            if let Ok(value) = std::env::var(name) {
                invocation.env.entry(name.into()).or_insert(value);
            }
        }
        let profile = toml::to_string(profile)?;
        let Invocation { verb, words, env, timing, check, report, .. } = &invocation;
        let mut hasher = DefaultHasher::new();
        let listed: Vec<_> = program.inputs.iter().map(|path| path.strip_prefix(&invocation.folder).ok()).collect();
        (verb, words, env, timing, check, report, listed, &profile).hash(&mut hasher);
        let key = format!("{:016x}", hasher.finish());
        Ok(Job { folder: jobs.join(&key), key, order: Order { invocation, inputs: inputs.clone() }, profile })
    }

    pub fn has_result(&self) -> bool {
        self.folder.join(RESULT).exists()
    }

    /// The stored result, unless a file that it came from has changed since.
    ///
    /// A file that did not exist when the job was ordered is not among those: it is the program's output.
    pub fn outcome(&self, digests: &mut Digests) -> Option<Outcome> {
        let outcome: Outcome = serde_json::from_slice(&fs::read(self.folder.join(RESULT)).ok()?).ok()?;
        let folder = &self.order.invocation.folder;
        let unchanged = outcome.inputs.iter().all(|(path, digest)| digests.of(folder.join(path)) == Some(digest));
        // A job may have failed for want of a file that is there now.
        let same_files = outcome.failure.is_none() || outcome.inputs.len() == self.order.inputs.len();
        (unchanged && same_files).then_some(outcome)
    }

    /// Makes the folder ready for a worker.
    pub fn prepare(&self) -> Result<()> {
        fs::create_dir_all(&self.folder).with_context(|| format!("cannot create {}", self.folder.display()))?;
        files::write(&self.folder.join(PROFILE), self.profile.as_bytes())?;
        files::write(&self.folder.join(ORDER), &serde_json::to_vec_pretty(&self.order)?)?;
        remove(&self.folder.join(RESULT))
    }
}

/// Removes a file, if it is there.
pub fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            Err(error).with_context(|| format!("cannot remove {}", path.display()))
        }
        _ => Ok(()),
    }
}
