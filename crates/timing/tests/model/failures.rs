//! The monitor, leaks and deadlocks.

use std::sync::Arc;

use report::Reservations;
use warpsmith_timing::dependencies::{Dependencies, Issue, Scoreboard, Times, Wait};
use warpsmith_timing::{Error, Policies};

use crate::harness::Kernel;

#[derive(Clone, Copy, PartialEq)]
enum Bug {
    LooksAtHalfTheLanes,
    ForgetsLoads,
}

/// The `mask` scoreboard with a bug.
struct Broken(Scoreboard, Bug);

impl Dependencies for Broken {
    fn wait(&self, issue: &Issue<'_>) -> Wait {
        let lanes = if self.1 == Bug::LooksAtHalfTheLanes { issue.lanes & 0xffff } else { issue.lanes };
        self.0.wait(&Issue { lanes, ..*issue })
    }

    fn reserve(&mut self, issue: &Issue<'_>, times: Times) -> u8 {
        self.0.reserve(issue, times)
    }

    fn resolve(&mut self, issue: &Issue<'_>, times: Times) {
        if self.1 != Bug::ForgetsLoads {
            self.0.resolve(issue, times);
        }
    }

    fn finish(&mut self, warp: usize) -> Option<String> {
        self.0.finish(warp)
    }

    fn describe(&self, issue: &Issue<'_>) -> String {
        self.0.describe(issue)
    }

    fn books(&self) -> [Reservations; 2] {
        self.0.books()
    }
}

fn failure(bug: Bug, text: &str) -> Error {
    let mut kernel = Kernel::new(32, text, &["core.dependencies=mask"]);
    kernel.run().unwrap();
    let dependencies =
        Arc::new(move |warps| Box::new(Broken(Scoreboard::by_mask(warps), bug)) as Box<dyn Dependencies>);
    kernel.policies = Some(Policies { dependencies, ..Policies::of(&kernel.profile) });
    kernel.run().unwrap_err()
}

const LOAD: &str = "LDC.64 R2, c[0x0][0x210]\nLDG.E R4, desc[UR4][R2.64]";

#[test]
fn a_broken_policy_trips_the_monitor() {
    let text = "S2R R0, SR_TID.X\nISETP.GE.AND P0, PT, R0, 0x10, PT\n@P0 MUFU.RCP R2, R1\nFADD R3, R2, R2\nEXIT";
    assert_eq!(
        failure(Bug::LooksAtHalfTheLanes, text).to_string(),
        "hazard: in warp 0 of block (0,0,0) on SM 0, `FADD R3, R2, R2` at 0x30 reads R2 while its write by \
         `@P0 MUFU.RCP R2, R1` at 0x20 on lanes 0xffff0000, which issued 1 cycles before, is pending"
    );
}

#[test]
fn wrong_control_codes_trip_it_too() {
    for text in ["MUFU.RCP R2, R1 | w0\nMOV R2, R1\nEXIT", "FADD R2, R1, R1 | 3\nFADD R3, R2, R2\nEXIT"] {
        assert!(matches!(Kernel::new(32, text, &[]).run(), Err(Error::Hazard(_))), "{text}");
    }
}

#[test]
fn a_leak_is_an_error() {
    assert_eq!(
        failure(Bug::ForgetsLoads, &format!("{LOAD}\nEXIT")).to_string(),
        "leak: warp 0 of block (0,0,0) on SM 0 has ended, and still holds R4 on lanes 0xffffffff"
    );
}

#[test]
fn a_deadlock_names_the_register() {
    let dump = failure(Bug::ForgetsLoads, &format!("{LOAD}\nMOV R5, R4\nEXIT")).to_string();
    assert!(dump.ends_with("lanes 0xffffffff, waits at `MOV R5, R4` at 0x20 for R4 on lanes 0xffffffff"), "{dump}");
}

#[test]
fn a_deadlock_names_each_warps_barrier() {
    let text = "
        S2R R0, SR_TID.X | w0
        ISETP.GE.AND P0, PT, R0, 0x20, PT | b0 13
        @P0 BAR.SYNC.DEFER_BLOCKING 0x1 | 6
        @!P0 BAR.SYNC.DEFER_BLOCKING 0x0 | 6
        EXIT";
    let dump = Kernel::new(64, text, &[]).run().unwrap_err().to_string();
    let lines: Vec<_> = dump.lines().collect();
    assert!(lines[0].ends_with("deadlock: 2 warps can never end"), "{dump}");
    assert!(
        lines[1].contains("warp 0 of block (0,0,0) on SM 0") && lines[1].contains("0x0` at 0x30: 1 of 2"),
        "{dump}"
    );
    assert!(
        lines[2].contains("warp 1 of block (0,0,0) on SM 0") && lines[2].contains("0x1` at 0x20: 1 of 2"),
        "{dump}"
    );
}

#[test]
fn warps_that_spin_for_ever_are_a_deadlock() {
    let text = "
        S2R R0, SR_TID.X | w0
        ISETP.GE.AND P1, PT, R0, 0x20, PT | b0 13
        @P1 BAR.SYNC.DEFER_BLOCKING 0x0 | 6
        .Lspin:
        SYNCS.PHASECHK.TRANS64.TRYWAIT P0, [URZ+0x10], RZ | w0
        @!P0 BRA .Lspin | b0 5
        EXIT";
    let dump = Kernel { blocks: 2, ..Kernel::new(64, text, &[]) }.run().unwrap_err().to_string();
    let count = |part| dump.lines().filter(|line| line.contains(part)).count();
    assert_eq!([count("in a loop that nothing ends"), count("block barrier 0")], [2, 2], "{dump}");
}
