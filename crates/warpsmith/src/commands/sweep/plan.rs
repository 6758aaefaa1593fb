//! Reads a plan, and expands it into one point for each program, GPU and combination of settings.
//!
//! Every mistake is found here, before any job runs, and is reported with its line.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::num::NonZeroU64;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Error, Result, anyhow};
use profile::Profile;
use serde::Deserialize;
use toml::de::{DeTable, DeValue, Deserializer, ValueDeserializer};
use toml::{Spanned, Value};
use warpsmith::files;

use super::job::{Invocation, Verb};

const FORMAT: u32 = 1;
const MOST_JOBS: usize = 100_000;

/// A plan as it is written, but for its settings. A key added in a later release must have a default.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    format: Option<Spanned<u32>>,
    gpus: Option<Spanned<Vec<Spanned<String>>>>,
    timing: Option<bool>,
    #[serde(default)]
    check: bool,
    #[serde(default)]
    reports: bool,
    timeout: Option<NonZeroU64>,
    #[serde(default)]
    sbatch: Vec<String>,
    #[serde(default)]
    program: Vec<Spanned<WrittenProgram>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenProgram {
    name: Option<String>,
    run: Option<Spanned<Words>>,
    launch: Option<Spanned<Words>>,
    #[serde(default)]
    inputs: Vec<Spanned<PathBuf>>,
    #[serde(default)]
    env: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a command line, or a list of its words")]
enum Words {
    Line(String),
    List(Vec<String>),
}

pub struct Program {
    pub name: String,
    pub invocation: Invocation,
    /// Files that the plan names as inputs, besides those on the command line.
    pub inputs: Vec<PathBuf>,
}

/// One GPU with one value for each setting.
pub struct Machine {
    pub gpu: String,
    pub values: Vec<String>,
    pub profile: Profile,
}

struct Setting {
    key: String,
    values: Vec<Spanned<String>>,
}

pub struct Plan {
    pub programs: Vec<Program>,
    /// The keys that `Machine::values` belong to, in the plan's order.
    pub settings: Vec<String>,
    pub machines: Vec<Machine>,
    pub sbatch: Vec<String>,
}

struct Source<'a> {
    path: &'a Path,
    text: &'a str,
    /// The plan's paths start here.
    folder: PathBuf,
}

impl Plan {
    pub fn read(path: &Path) -> Result<Plan> {
        let bytes = files::read(path)?;
        let folder = std::path::absolute(path)?.parent().map(PathBuf::from).unwrap_or_default();
        Source { path, text: &String::from_utf8_lossy(&bytes), folder }.plan()
    }
}

impl Source<'_> {
    fn mistake(&self, at: Range<usize>, why: impl Display) -> Error {
        let line = self.text.bytes().take(at.start).filter(|&byte| byte == b'\n').count() + 1;
        anyhow!("{}: line {line}: {why}", self.path.display())
    }

    fn malformed(&self, error: toml::de::Error) -> Error {
        self.mistake(error.span().unwrap_or_default(), error.message())
    }

    fn plan(&self) -> Result<Plan> {
        let mut root = DeTable::parse(self.text).map_err(|error| self.malformed(error))?;
        let mut settings = Vec::new();
        if let Some(table) = root.get_mut().remove("settings") {
            if !table.get_ref().is_table() {
                return Err(self.mistake(table.span(), "settings must be a table"));
            }
            self.collect_settings("", table, &mut settings)?;
        }
        settings.sort_by_key(|setting| setting.values[0].span().start);
        let written = Written::deserialize(Deserializer::from(root)).map_err(|error| self.malformed(error))?;
        if let Some(format) = written.format.as_ref().filter(|format| *format.get_ref() != FORMAT) {
            return Err(self.mistake(format.span(), format!("this release reads only format {FORMAT}")));
        }

        let mut programs: Vec<Program> = Vec::new();
        for entry in &written.program {
            let program = self.program(entry, &written)?;
            if programs.iter().any(|other| other.name == program.name) {
                let why = format!("two programs are called `{}`; give each its own `name`", program.name);
                return Err(self.mistake(entry.span(), why));
            }
            programs.push(program);
        }
        if programs.is_empty() {
            return Err(self.mistake(0..0, "the plan has no [[program]]"));
        }

        let default = Spanned::new(0..0, vec![Spanned::new(0..0, profile::DEFAULT.to_owned())]);
        let gpus = written.gpus.unwrap_or(default);
        self.check_choices("gpus", gpus.span(), gpus.get_ref())?;
        let sizes = settings.iter().map(|setting| setting.values.len()).chain([programs.len(), gpus.get_ref().len()]);
        if sizes.fold(1, usize::saturating_mul) > MOST_JOBS {
            return Err(anyhow!("{}: the plan has more than {MOST_JOBS} jobs", self.path.display()));
        }
        let mut machines = Vec::new();
        for gpu in gpus.get_ref() {
            for values in combinations(&settings) {
                machines.push(self.machine(gpu, &settings, &values)?);
            }
        }
        let settings = settings.into_iter().map(|setting| setting.key).collect();
        Ok(Plan { programs, settings, machines, sbatch: written.sbatch })
    }

    /// Flattens tables, so that `core.count` means the same with and without quotes.
    fn collect_settings(&self, key: &str, value: Spanned<DeValue>, settings: &mut Vec<Setting>) -> Result<()> {
        let span = value.span();
        let choices = match value.into_inner() {
            DeValue::Table(table) => {
                return table.into_iter().try_for_each(|(name, value)| {
                    let dot = if key.is_empty() { "" } else { "." };
                    self.collect_settings(&format!("{key}{dot}{}", name.get_ref()), value, settings)
                });
            }
            DeValue::Array(choices) => choices.into_iter().collect(),
            only => vec![Spanned::new(span.clone(), only)],
        };
        let as_text = |choice: Spanned<DeValue>| {
            let span = choice.span();
            let value = Value::deserialize(ValueDeserializer::from(choice)).map_err(|error| self.malformed(error))?;
            Ok(Spanned::new(span, value.as_str().map_or_else(|| value.to_string(), str::to_owned)))
        };
        let values = choices.into_iter().map(as_text).collect::<Result<Vec<_>>>()?;
        self.check_choices(key, span.clone(), &values)?;
        if settings.iter().any(|setting| setting.key == key) {
            return Err(self.mistake(span, format!("{key} is set twice")));
        }
        settings.push(Setting { key: key.into(), values });
        Ok(())
    }

    fn check_choices(&self, key: &str, span: Range<usize>, choices: &[Spanned<String>]) -> Result<()> {
        let mut seen = std::collections::HashSet::new();
        match choices.iter().find(|choice| !seen.insert(choice.get_ref())) {
            Some(again) => Err(self.mistake(again.span(), format!("{key} lists `{}` twice", again.get_ref()))),
            None if choices.is_empty() => Err(self.mistake(span, format!("{key} lists nothing"))),
            None => Ok(()),
        }
    }

    fn program(&self, entry: &Spanned<WrittenProgram>, plan: &Written) -> Result<Program> {
        let program = entry.get_ref();
        let (verb, written) = match (&program.run, &program.launch) {
            (Some(words), None) => (Verb::Run, words),
            (None, Some(words)) => (Verb::Launch, words),
            _ => return Err(self.mistake(entry.span(), "a program needs either `run` or `launch`")),
        };
        let words = match written.get_ref() {
            Words::Line(line) => shlex::split(line).ok_or_else(|| self.mistake(written.span(), "a quote is left open")),
            Words::List(words) => Ok(words.clone()),
        }?;
        let first = words.first().ok_or_else(|| self.mistake(written.span(), "the command is empty"))?;
        let name = program.name.clone().unwrap_or_else(|| {
            let stem = Path::new(first).file_stem().unwrap_or_default().to_string_lossy();
            [&*stem].into_iter().chain(words[1..].iter().map(String::as_str)).collect::<Vec<_>>().join(" ")
        });
        let exists = |input: &Spanned<PathBuf>| match self.folder.join(input.get_ref()) {
            path if path.is_file() => Ok(path),
            _ => Err(self.mistake(input.span(), format!("there is no file {}", input.get_ref().display()))),
        };
        let inputs = program.inputs.iter().map(exists).collect::<Result<_>>()?;
        let invocation = Invocation {
            verb,
            words,
            env: program.env.clone(),
            folder: self.folder.clone(),
            timing: plan.timing.unwrap_or(!plan.check),
            check: plan.check,
            report: plan.reports,
            timeout: plan.timeout,
        };
        Ok(Program { name, invocation, inputs })
    }

    fn machine(&self, gpu: &Spanned<String>, settings: &[Setting], values: &[&Spanned<String>]) -> Result<Machine> {
        let is_built_in = profile::built_in_text(gpu.get_ref()).is_ok();
        let path = self.folder.join(gpu.get_ref());
        let is_file = !is_built_in && (path.is_file() || path.extension().is_some());
        let name = if is_file { path.to_string_lossy() } else { gpu.get_ref().into() };
        let pairs = settings.iter().zip(values);
        let changes: Vec<_> = pairs.map(|(setting, value)| format!("{}={}", setting.key, value.get_ref())).collect();
        let profile = Profile::load(&name, &changes).map_err(|error| {
            // The culprit is the first change with which the same error appears.
            let same = |count: &usize| {
                Profile::load(&name, &changes[..*count]).is_err_and(|other| other.to_string() == error.to_string())
            };
            let culprit = (0..changes.len()).find(same).unwrap_or(changes.len());
            self.mistake(culprit.checked_sub(1).map_or(gpu.span(), |index| values[index].span()), &error)
        })?;
        let values = values.iter().map(|value| value.get_ref().clone()).collect();
        Ok(Machine { gpu: gpu.get_ref().clone(), values, profile })
    }
}

/// Every choice of one value for each setting. The last setting changes fastest.
fn combinations(settings: &[Setting]) -> Vec<Vec<&Spanned<String>>> {
    settings.iter().fold(vec![Vec::new()], |starts, setting| {
        let extended = starts.iter().flat_map(|start| setting.values.iter().map(move |value| (start, value)));
        extended.map(|(start, value)| start.iter().copied().chain([value]).collect()).collect()
    })
}
