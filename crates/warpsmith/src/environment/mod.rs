//! The surroundings that `run` and `with` give a command: our libraries, and a shadow of the CUDA toolkit.

mod folder;
mod libraries;
mod openmp;
mod toolkit;

use std::ffi::{OsStr, OsString};
use std::io::ErrorKind;
use std::process::{Command, ExitCode};

pub use libraries::Libraries;
pub use toolkit::{Compiler, shadow_toolkit};

/// Puts `item` at the front of a variable that holds a list.
fn prepend(command: &mut Command, variable: &str, item: impl AsRef<OsStr>, separator: &str) {
    let rest = current(command, variable);
    set_list(command, variable, [item.as_ref(), &rest], separator);
}

/// Puts `item` at the end of a variable that holds a list.
fn append(command: &mut Command, variable: &str, item: impl AsRef<OsStr>, separator: &str) {
    let rest = current(command, variable);
    set_list(command, variable, [&rest, item.as_ref()], separator);
}

/// Leaves out an empty part, which in a search path would mean the working directory.
fn set_list(command: &mut Command, variable: &str, parts: [&OsStr; 2], separator: &str) {
    let parts: Vec<&OsStr> = parts.into_iter().filter(|part| !part.is_empty()).collect();
    command.env(variable, parts.join(OsStr::new(separator)));
}

fn current(command: &Command, variable: &str) -> OsString {
    let changed = command.get_envs().find(|&(name, _)| name == variable).and_then(|(_, value)| value);
    changed.map(OsString::from).or_else(|| std::env::var_os(variable)).unwrap_or_default()
}

/// Reports a program that could not be started, with the status that a shell would give.
pub fn not_started(program: &OsStr, error: &std::io::Error) -> ExitCode {
    eprintln!("warpsmith: error: cannot start {}: {error}", program.display());
    ExitCode::from(if error.kind() == ErrorKind::NotFound { 127 } else { 126 })
}
