//! Replays what a GPU answered in the hardware check.

use std::path::{Path, PathBuf};

use warpsmith_testkit::recording::{self, ANSWERS, DIFFERENCES, MACHINE, PROBE, PROBE_CODE};
use xtask::process::in_parallel;

use crate::compile_and_run;
use crate::machine::Machine;

/// The recording in the repository if there is one, or the one that `WARPSMITH_TEST_RECORDING` names.
#[test]
fn the_executor_agrees_with_any_recording() {
    let named = std::env::var_os("WARPSMITH_TEST_RECORDING").map(PathBuf::from);
    let committed = Path::new(env!("CARGO_MANIFEST_DIR")).join("recording");
    let Some(folder) = named.clone().or(committed.exists().then_some(committed)) else { return };
    let read = |file| std::fs::read_to_string(folder.join(file)).unwrap_or_else(|error| panic!("{file}: {error}"));
    assert!(named.is_some() || read(MACHINE).contains("virtual\tno"), "only a real GPU's recording may be committed");

    let machine = Machine::new("h100");
    let mut differences: Vec<_> = read(DIFFERENCES).lines().map(String::from).collect();
    differences.extend(recording::replay_answers(&read(ANSWERS), |tests| {
        in_parallel(tests, |test| Ok(test.answer(&compile_and_run(&machine, &Default::default(), &test.kernel)?)))
    }));
    differences.extend(recording::replay_probe(&read(PROBE), |kernel| {
        machine.run(&machine.load(&std::fs::read(folder.join(PROBE_CODE)).unwrap()).unwrap(), kernel).unwrap()
    }));
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}
