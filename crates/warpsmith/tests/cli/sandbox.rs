//! A temporary folder to run commands in.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;

const BINARY: &str = env!("CARGO_BIN_EXE_warpsmith");

pub struct Sandbox(tempfile::TempDir);

#[derive(Debug)]
pub struct Outcome {
    /// `None` if a signal ended the process.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Sandbox {
    /// The command is there under each of its names.
    pub fn new() -> Self {
        let sandbox = Self(tempfile::tempdir().unwrap());
        for name in ["warpsmith", "ptxas", "nvlink"] {
            symlink(BINARY, sandbox.path(name)).unwrap();
        }
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// Runs a shell command line in the folder, which comes first on `PATH`.
    pub fn run(&self, line: &str) -> Outcome {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", line]).current_dir(&self.0).env_clear().env("HOME", self.0.path());
        let output = shell.env("PATH", format!("{}:/usr/bin:/bin", self.0.path().display())).output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Outcome { status: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    /// The standard output of a line that must succeed.
    #[track_caller]
    pub fn output(&self, line: &str) -> String {
        let outcome = self.run(line);
        assert_eq!(outcome.status, Some(0), "{line}\n{}", outcome.stderr);
        outcome.stdout
    }

    /// Checks that a line fails with one line of error that holds `cause`, and creates no file.
    #[track_caller]
    pub fn refuses(&self, line: &str, cause: &str) {
        let file_count = || fs::read_dir(&self.0).unwrap().count();
        let (before, outcome) = (file_count(), self.run(line));
        assert!(matches!(outcome.status, Some(1 | 255)), "{line}\n{outcome:?}");
        assert!(outcome.stderr.contains(cause) && outcome.stderr.lines().count() == 1, "{line}\n{}", outcome.stderr);
        assert_eq!(file_count(), before, "{line} left a file");
    }
}
