//! What `compile` and `link` share as stand-ins for ptxas and nvlink: NVIDIA's style of flags, its version banner,
//! its form of errors, and handing over a job that we cannot do.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};
use clap::error::{ContextKind, ErrorKind};
use warpsmith::files;

/// The CUDA release whose tools we stand in for. Triton picks its PTX version by it.
pub const CUDA_RELEASE: &str = "12.9";

/// Everything after the command's name, for [`parse`].
#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub struct Words {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    pub words: Vec<OsString>,
}

/// A target, mode or feature that NVIDIA's tool may have and we do not.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Lacking(pub String);

/// A fault in a source file.
#[derive(Debug, thiserror::Error)]
#[error("{rendered}")]
pub struct SourceError {
    pub file: String,
    pub line: u32,
    pub message: String,
    /// With the place, and the source text there.
    pub rendered: String,
}

pub fn banner(tool: &str) -> String {
    // Triton keys its cache by this text, so it must change whenever the code that we produce may.
    let built = std::env::current_exe().and_then(std::fs::metadata).and_then(|file| file.modified());
    let build = built.ok().and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok()).unwrap_or_default();
    format!(
        "{tool}: warpsmith {}, build {:x}\nCompatible with Cuda compilation tools, release {CUDA_RELEASE}, V{CUDA_RELEASE}.0",
        env!("CARGO_PKG_VERSION"),
        build.as_secs()
    )
}

/// As [`try_parse`], but a request for help or a misused flag ends the process, as it does for any other command.
pub fn parse<Flags: clap::Parser>(words: &[OsString]) -> Result<Flags> {
    try_parse(words).map_err(|error| error.downcast().map_or_else(|other| other, |usage: clap::Error| usage.exit()))
}

/// Parses flags as NVIDIA's tools take them, where a long name may follow a single dash.
pub fn try_parse<Flags: clap::Parser>(words: &[OsString]) -> Result<Flags> {
    let command = Flags::command().no_binary_name(true).args_override_self(true);
    let long_names =
        command.get_arguments().flat_map(|flag| flag.get_all_aliases().into_iter().flatten().chain(flag.get_long()));
    let long_names: Vec<&str> = long_names.collect();
    let mut words = with_options_files(words)?;
    for word in &mut words {
        let name = word.to_str().and_then(|word| word.strip_prefix('-')?.split('=').next());
        if name.is_some_and(|name| long_names.contains(&name)) {
            *word = ["-".as_ref(), word.as_os_str()].into_iter().collect();
        }
    }
    match command.try_get_matches_from(&words) {
        Ok(matches) => Ok(Flags::from_arg_matches(&matches)?),
        Err(error) if error.kind() == ErrorKind::UnknownArgument => {
            // clap reads an unknown `-name` as a run of letters, and names only the first that it does not know.
            let known_part = error.get(ContextKind::InvalidArg).map(ToString::to_string).unwrap_or_default();
            let word = words.iter().map(|word| word.to_string_lossy()).rfind(|word| word.starts_with(&known_part));
            Err(Lacking(format!("the option '{}' is not supported", word.unwrap_or(known_part.into()))).into())
        }
        Err(error) => Err(error.into()),
    }
}

/// Replaces each `--options-file` with the words in that file.
fn with_options_files(words: &[OsString]) -> Result<Vec<OsString>> {
    let mut expanded = Vec::new();
    let mut words = words.iter();
    while let Some(word) = words.next() {
        let text = word.to_string_lossy();
        let (name, attached) = text.split_once('=').map_or((&*text, None), |(name, value)| (name, Some(value.into())));
        if !matches!(name, "--options-file" | "-optf") {
            expanded.push(word.clone());
            continue;
        }
        let paths = attached
            .or_else(|| Some(words.next()?.to_string_lossy()))
            .with_context(|| format!("{name} needs a file"))?;
        for path in paths.split(',') {
            let text =
                String::from_utf8_lossy(&files::read(path.as_ref())?).trim_start_matches('\u{feff}').replace('\r', " ");
            expanded.extend(
                shlex::split(&text)
                    .with_context(|| format!("{path} has an unclosed quote"))?
                    .into_iter()
                    .map(Into::into),
            );
        }
    }
    Ok(expanded)
}

pub fn require_64_bits(machine: u32) -> Result<()> {
    ensure!(machine == 64, Lacking(format!("{machine}-bit addressing is not supported")));
    Ok(())
}

/// An error in the form that NVIDIA's `tool` gives it.
pub fn error_line(tool: &str, error: &anyhow::Error) -> String {
    match error.downcast_ref() {
        Some(SourceError { file, line, message, .. }) => format!("{tool} {file}, line {line}; error   : {message}"),
        None => format!("{tool} fatal   : {error:#}"),
    }
}

/// Runs one of our commands under the name of NVIDIA's `tool`.
pub fn answer_as(tool: &str, run: fn(Words) -> Result<ExitCode>) -> ExitCode {
    let words: Vec<OsString> = std::env::args_os().skip(1).collect();
    let error = match run(Words { words: words.clone() }) {
        Ok(status) => return status,
        Err(error) => error,
    };
    // `warpsmith with` keeps NVIDIA's tool on PATH under this name.
    let theirs = format!("nvidia-{tool}");
    let is_at_hand = || {
        std::env::var_os("PATH")
            .is_some_and(|path| std::env::split_paths(&path).any(|folder| folder.join(&theirs).exists()))
    };
    let source_error = error.downcast_ref::<SourceError>();
    // PTX that we refuse may only be newer than we know, so NVIDIA's tool gets the last word on it.
    if (error.is::<Lacking>() || source_error.is_some())
        && std::env::var_os("WARPSMITH_STRICT").is_none()
        && is_at_hand()
    {
        let cause = source_error.map_or_else(|| format!("{error:#}"), |error| error.message.clone());
        eprintln!("warpsmith: {cause}, so NVIDIA's {tool} takes this job");
        let failure = Command::new(&theirs).args(words).exec();
        eprintln!("{tool} fatal   : cannot start {theirs}: {failure}");
    } else {
        eprintln!("{}", error_line(tool, &error));
    }
    // The status of NVIDIA's tools, which Triton tells apart from a crash.
    ExitCode::from(255)
}
