//! Replays what a GPU answered in the hardware check.

use std::path::{Path, PathBuf};

use warpsmith_testkit::recording::{self, *};
use warpsmith_testkit::{digest, frame};
use xtask::process::in_parallel;

use crate::compile_and_run;
use crate::machine::Machine;

/// A file of the repository's recording, or of the one that `WARPSMITH_TEST_RECORDING` names.
fn read(file: &str) -> Vec<u8> {
    let committed = Path::new(env!("CARGO_MANIFEST_DIR")).join("recording");
    let folder = std::env::var_os("WARPSMITH_TEST_RECORDING").map_or(committed, PathBuf::from);
    std::fs::read(folder.join(file)).unwrap_or_else(|error| panic!("{file}: {error}"))
}

fn text(file: &str) -> String {
    String::from_utf8(read(file)).unwrap()
}

#[track_caller]
fn assert_none(differences: &[String]) {
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
fn a_real_gpu_found_nothing_wrong() {
    let rehearsed = std::env::var_os("WARPSMITH_TEST_RECORDING").is_some();
    assert!(rehearsed || text(MACHINE).contains("virtual\tno"), "only a real GPU's recording may be committed");
    assert_eq!(text(DIFFERENCES), "");
}

#[test]
fn our_code_gives_the_answers_that_it_gave_on_the_gpu() {
    let machine = Machine::new("h100");
    assert_none(&replay_answers(&text(ANSWERS), Compiler::Ours, |tests| {
        in_parallel(tests, |test| Ok(test.answer(&compile_and_run(&machine, &Default::default(), &test.kernel)?)))
    }));
}

#[test]
fn machine_instructions_compute_what_they_did_on_the_gpu() {
    let (machine, code, kernel, recorded) =
        (Machine::new("h100"), read(FRAME_CODE), frame::kernel(), text(INSTRUCTIONS));
    let rows: Vec<_> = recording::rows(&recorded).collect();
    assert!(rows.len() > 500, "the recording has only {} instructions", rows.len());
    let differences = in_parallel(&rows, |row| {
        let output = machine.load(&instruction_cubin(&code, row)).and_then(|module| machine.run(&module, &kernel));
        let answer = output.map_or_else(|error| error, |output| format!("{:016x}", digest(output)));
        (answer != row[2]).then(|| format!("`{}` gave {} on the GPU, not {answer}", row[1], row[2]))
    });
    assert_none(&differences.into_iter().flatten().collect::<Vec<_>>());
}

#[test]
fn approximations_are_close_to_those_of_the_gpu() {
    let machine = Machine::new("h100");
    assert_none(&replay_probe(&text(PROBE), |kernel| {
        machine.run(&machine.load(&read(PROBE_CODE)).unwrap(), kernel).unwrap()
    }));
}
