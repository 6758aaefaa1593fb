//! Dependence and reconvergence policies on one divergent warp, against cycles worked out by hand.

use crate::harness::Kernel;

/// Lanes 16 to 31 fall through to a slow write of R2, and the others jump to a quick write of `register`.
fn diamond(register: &str, changes: &[&str]) -> Kernel {
    let text = format!(
        "S2R R0, SR_TID.X | w0
        ISETP.LT.AND P0, PT, R0, 0x10, PT | b0 13
        BSSY B0, .Lend
        @P0 BRA .Lelse | 5
        MUFU.RCP R2, R1 | w1
        BRA .Ljoin | 5
        .Lelse:
        FADD {register}, R1, R1 | 4
        .Ljoin:
        BSYNC B0 | 5
        .Lend:
        FADD R3, R2, R2 | b1
        EXIT"
    );
    Kernel::new(32, &text, changes)
}

/// The cycle in which the quick write issues.
fn second_write(register: &str, changes: &[&str]) -> u64 {
    diamond(register, changes).schedule().into_iter().find(|&(index, _)| index == 6).unwrap().1
}

#[test]
fn control_codes_obey_the_compiler() {
    let expected = [(0, 0), (1, 10), (2, 23), (3, 24), (4, 29), (5, 30), (7, 35), (6, 41), (7, 45), (8, 129), (9, 130)];
    assert_eq!(diamond("R2", &[]).schedule(), expected);
}

#[test]
fn mask_issues_where_register_must_wait() {
    let start = [(0, 0), (1, 10), (2, 11), (3, 14), (4, 19), (5, 20), (7, 25)];
    let mask = diamond("R2", &["core.dependencies=mask"]).schedule();
    assert_eq!(mask, [&start[..], &[(6, 31), (7, 32), (8, 119), (9, 120)]].concat());
    let register = diamond("R2", &["core.dependencies=register"]).schedule();
    assert_eq!(register, [&start[..], &[(6, 119), (7, 120), (8, 126), (9, 127)]].concat());
}

#[test]
fn lanes_change_slot_only_when_both_are_clean() {
    assert_eq!(second_write("R4", &["core.dependencies=register"]), 31);
    assert_eq!(second_write("R4", &["core.dependencies=slot"]), 119);
}

#[test]
fn two_paths_issue_in_one_cycle_under_every_policy() {
    for (policy, cycle) in [("control-codes", 29), ("register", 19), ("mask", 19), ("slot", 19)] {
        let kernel = diamond("R2", &["core.co_issue=true", &format!("core.dependencies={policy}")]);
        assert_eq!(kernel.schedule()[4..6], [(4, cycle), (6, cycle)], "{policy}");
        // The joined warp still waits for the slow write, in whichever table that is.
        assert!(kernel.schedule().contains(&(8, cycle + 100)), "{policy}");
    }
}

#[test]
fn the_secondary_set_keeps_its_own_books() {
    let timing = diamond("R2", &["core.co_issue=true", "core.dependencies=register"]).run().unwrap().timed.timing;
    let [primary, secondary] = timing.reservations;
    assert_eq!((secondary.reserves, secondary.held, timing.co_issued), (1, 4, 2));
    // R0, P0, R2 and R3 are written, and MUFU reads R1 late.
    assert_eq!((primary.reserves, primary.held, primary.longest_hold), (5, 10 + 4 + 100 + 4 + 6, 100));
    assert_eq!((timing.counts.divergent, timing.active_lanes[16]), (1, 6));
}

#[test]
fn a_scoreboard_sees_tuples_predicates_and_late_reads() {
    let cycles = |text| Kernel::new(32, text, &["core.dependencies=register"]).cycles();
    assert_eq!(cycles("IMAD.WIDE R0, R2, R2, RZ\nFADD R4, R1, R1\nEXIT")[1], 5);
    assert_eq!(cycles("ISETP.EQ.AND P0, PT, RZ, RZ, PT\n@P0 NOP\nEXIT")[1], 4);
    assert_eq!(cycles("MUFU.RCP R2, R0\nFADD R0, R1, R1\nEXIT")[1], 6);
    assert_eq!(cycles("MUFU.RCP R2, R0 | 11\nFADD R3, R0, R0\nEXIT")[1], 1);
}

#[test]
fn mask_tells_the_lanes_of_a_guard_apart_only_once_it_has_been_read() {
    let text = "ISETP.NE.AND P0, PT, RZ, RZ, PT\n@P0 MUFU.RCP R2, R1\nFADD R2, R3, R3\nEXIT";
    assert_eq!(Kernel::new(32, text, &["core.dependencies=mask"]).cycles()[..3], [0, 4, 5]);
}

#[test]
fn path_order_chooses_the_side_that_goes_first() {
    let first = |order: &str, threads| {
        let kernel = Kernel { threads, ..diamond("R2", &[&format!("core.path_order={order}")]) };
        kernel.schedule()[4].0
    };
    assert_eq!([first("earlier", 32), first("later", 32), first("larger", 20), first("smaller", 20)], [4, 6, 6, 4]);
}

#[test]
fn interleaving_fills_one_paths_stalls_from_the_other() {
    let schedule = diamond("R2", &["core.reconvergence=interleave"]).schedule();
    assert_eq!(schedule[4..9], [(4, 29), (5, 30), (6, 31), (7, 35), (7, 36)]);
}

#[test]
fn paths_at_the_lowest_pc_join_before_their_barrier() {
    let schedule = diamond("R2", &["core.reconvergence=lowest-pc"]).schedule();
    assert_eq!(schedule[4..9], [(4, 29), (5, 30), (6, 31), (7, 35), (8, 129)]);
}
