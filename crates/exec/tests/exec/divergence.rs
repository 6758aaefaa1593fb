//! Branches, reconvergence, calls and collectives.

use warpsmith_exec::{FaultKind, host_function_address};

use crate::harness::*;

const STORE_R8: &str = "STG.E desc[UR4][R2.64], R8\nEXIT";

#[test]
fn lanes_leave_a_loop_at_different_times_and_meet_again() {
    let body = format!(
        "BSSY B0, .L1
        .L0:
        IADD3 R8, R8, R0, RZ
        IADD3 R9, R9, 0x1, RZ
        ISETP.LE.U32.AND P0, PT, R9, R4, PT
        @P0 BRA .L0
        BSYNC B0
        .L1:
        VOTE.ANY R9, PT, PT
        POPC R9, R9
        IMAD R8, R8, 0x40, R9
        {STORE_R8}"
    );
    Kernel::new(70, 40, &body).expect(|thread| thread * (thread % 40 + 1) * 64 + if thread % 40 < 32 { 32 } else { 8 });
}

#[test]
fn paths_stay_apart_without_a_convergence_barrier() {
    let body = format!("ISETP.LT.AND P0, PT, R4, 0x5, PT\n@P0 BRA .L0\nNOP\n.L0:\nVOTE.ANY R8, PT, PT\n{STORE_R8}");
    Kernel::new(1, 32, &body).expect(|thread| if thread < 5 { 0x1f } else { !0x1f });
}

#[test]
fn a_path_keeps_its_uniform_registers_across_its_own_branches() {
    let body = format!(
        "ISETP.LT.AND P0, PT, R4, 0x9, PT
        @P0 BRA .L1
        UMOV UR8, 0x1
        BRA .L2
        .L1:
        UMOV UR8, 0x2
        .L2:
        MOV R8, UR8
        {STORE_R8}"
    );
    Kernel::new(1, 64, &body).expect(|thread| if thread < 9 { 2 } else { 1 });
}

fn early_exit_from_inner_region(leave: &str) -> Kernel {
    let body = format!(
        "ISETP.LT.AND P0, PT, R4, 0x8, PT
        BSSY B0, .L2
        BSSY B1, .L0
        {leave}
        @P0 BRA .L1
        BSYNC B1
        .L0:
        VOTE.ANY R8, PT, PT
        .L1:
        BSYNC B0
        .L2:
        VOTE.ANY R9, PT, PT
        LOP3.LUT R8, R8, R9, RZ, 0x3c, !PT
        {STORE_R8}"
    );
    Kernel::new(1, 32, &body)
}

#[test]
fn break_lets_the_others_reconverge() {
    early_exit_from_inner_region("@P0 BREAK B1").expect(|thread| if thread < 8 { !0 } else { 0xff });
}

#[test]
fn a_missing_break_is_a_deadlock() {
    let FaultKind::Deadlock(why) = early_exit_from_inner_region("NOP").fault().kind else { panic!("no deadlock") };
    assert!(why.contains("0xffffff00 wait at convergence barrier B1"), "{why}");
}

#[test]
fn both_arms_can_use_one_barrier_while_they_interleave() {
    let arm = |label: u32| {
        format!(
            "BSSY B1, .L{label}1
            @P1 BRA .L{label}0
            WARPSYNC 0x55555555
            .L{label}0:
            BSYNC B1
            .L{label}1:
            VOTE.ANY R8, PT, PT
            {STORE_R8}"
        )
    };
    let select = "ISETP.LT.AND P0, PT, R4, 0x10, PT\nLOP3.LUT P1, RZ, R4, 0x1, RZ, 0xc0, !PT\n@P0 BRA .L9";
    let body = format!("{select}\n{}\n.L9:\n{}", arm(1), arm(2))
        .replace("WARPSYNC 0x55555555", "MOV R9, 0x55555555\nWARPSYNC R9");
    Kernel::new(1, 32, &body).expect(|thread| if thread < 16 { 0xffff } else { 0xffff_0000 });
}

#[test]
fn groups_that_a_block_barrier_has_mixed_still_reconverge() {
    // The halves set the barrier up apart. Two of the three paths that come to it have lanes of both.
    let body = format!(
        "ISETP.LT.AND P0, PT, R4, 0x10, PT
        IADD3 R9, R4, -0x1, RZ
        ISETP.LT.U32.AND P1, PT, R9, 0x14, PT
        ISETP.GE.AND P2, PT, R4, 0x18, PT
        @P0 BRA .L0
        NOP
        .L0:
        BSSY B0, .L2
        BAR.SYNC.DEFER_BLOCKING 0x0
        @P2 BRA .L1
        @P1 BRA .L1
        NOP
        .L1:
        BSYNC B0
        .L2:
        VOTE.ANY R8, PT, PT
        {STORE_R8}"
    );
    Kernel::new(1, 32, &body).expect(|thread| if thread < 16 { 0xffff } else { 0xffff_0000 });
}

#[test]
fn a_collective_exchanges_between_copies_that_name_different_registers() {
    let body = format!(
        "IADD3 R10, R4, 0x100, RZ
        IADD3 R11, R4, 0x200, RZ
        MOV R9, 0xffffffff
        ISETP.LT.AND P0, PT, R4, 0x10, PT
        @P0 BRA .L1
        WARPSYNC.COLLECTIVE R9, .L0
        SHFL.BFLY PT, R8, R10, 0x10, 0x1f
        ENDCOLLECTIVE
        .L0:
        {STORE_R8}
        .L1:
        WARPSYNC.COLLECTIVE R9, .L2
        SHFL.BFLY PT, R12, R11, 0x10, 0x1f
        ENDCOLLECTIVE
        .L2:
        STG.E desc[UR4][R2.64], R12
        EXIT"
    );
    Kernel::new(1, 32, &body).expect(|thread| (thread ^ 16) + if thread < 16 { 0x100 } else { 0x200 });
}

#[test]
fn an_exclusive_synchronisation_runs_each_group_alone() {
    let body = format!(
        "LOP3.LUT R9, R4, 0x3, RZ, 0xc0, !PT
        MATCH.ANY R9, R9
        BSSY B0, .L0
        WARPSYNC.EXCLUSIVE R9
        REDUX.SUM UR8, R4
        MOV R8, UR8
        BSYNC B0
        .L0:
        {STORE_R8}"
    );
    Kernel::new(1, 64, &body).expect(|thread| (0..8).map(|member| thread / 32 * 32 + 4 * member + thread % 4).sum());
}

#[test]
fn recursion_saves_its_barrier_and_return_address_on_the_stack() {
    // The function in its own section adds the numbers from R4 down to 1.
    let function = "
        IADD3 R1, R1, -0x10, RZ
        BMOV.32.CLEAR R22, B6
        MOV R23, R4
        STL.128 [R1], R20
        BSSY B6, .L2
        ISETP.EQ.AND P0, PT, R4, RZ, PT
        @P0 BRA .L1
        IADD3 R4, R4, -0x1, RZ
        LEPC R20, .L1
        CALL.ABS.NOINC 0x8000
        .L1:
        BSYNC B6
        .L2:
        LDL.128 R20, [R1]
        IADD3 R4, R4, R23, RZ
        BMOV.32 B6, R22
        IADD3 R1, R1, 0x10, RZ
        RET.ABS.NODEC R20 0x0";
    let kernel = |depths: u32| {
        let call = "LEPC R20, .L0\nCALL.ABS.NOINC 0x8000\n.L0:\nSTG.E desc[UR4][R2.64], R4\nEXIT";
        let body = format!("LOP3.LUT R4, R4, {:#x}, RZ, 0xc0, !PT\n{call}", depths - 1);
        Kernel { functions: vec![section(0x8000, assemble(function))], ..Kernel::new(2, 64, &body) }
    };
    kernel(16).expect(|thread| (0..=thread % 16).sum());
    assert_eq!(kernel(32).fault().kind, FaultKind::StackOverflow { limit: 256 });
}

#[test]
fn an_indirect_branch_sends_each_lane_to_its_own_target() {
    let body = format!(
        "LOP3.LUT R6, R4, 0x3, RZ, 0xc0, !PT
        IMAD.SHL.U32 R6, R6, 0x10, RZ
        BRX R6 0x0
        IADD3 R8, R8, 0x1, RZ
        IADD3 R8, R8, 0x1, RZ
        IADD3 R8, R8, 0x1, RZ
        {STORE_R8}"
    );
    Kernel::new(1, 96, &body).expect(|thread| 3 - thread % 4);
}

#[test]
fn host_functions_get_arguments_and_read_local_memory() {
    let call = |index| {
        format!("MOV R6, {:#x}\nLEPC R20, .L{index}\nCALL.ABS.NOINC R6\n.L{index}:", host_function_address(index))
    };
    let pointer = "STL [R1+-0x4], R4\nLDC.64 R4, c[0x0][0x20]\nIADD3 R4, R4, -0x4, R1";
    let body = format!("{}\n{pointer}\n{}\nSTG.E desc[UR4][R2.64], R4\nEXIT", call(0), call(1));
    Kernel::new(1, 50, &body).expect(|thread| 2 * thread);
}
