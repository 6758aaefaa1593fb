//! Barriers of blocks and clusters, and transaction barriers.

use warpsmith_exec::FaultKind;

use crate::harness::*;

const BARRIER: &str = "BAR.SYNC.DEFER_BLOCKING 0x0";

/// Four times, every thread writes a word of a tile and adds up the word of the thread opposite.
fn tiled(blocks: u32, threads: u32, [first, second]: [&str; 2]) -> Kernel {
    let body = format!(
        "IMAD.SHL.U32 R6, R4, 0x4, RZ
        IADD3 R7, -R6, {:#x}, RZ
        .L0:
        IMAD R10, R9, 0x1000, R4
        STS [R6], R10
        {first}
        LDS R10, [R7]
        IADD3 R8, R8, R10, RZ
        {second}
        IADD3 R9, R9, 0x1, RZ
        ISETP.LT.AND P0, PT, R9, 0x4, PT
        @P0 BRA .L0
        STG.E desc[UR4][R2.64], R8
        EXIT",
        4 * (threads - 1)
    );
    Kernel::new(blocks, threads, &body)
}

#[test]
fn a_tiled_kernel_needs_both_its_barriers() {
    for (blocks, threads) in [(1, 64), (65, 96), (2, 256), (2, 1000)] {
        let sum = |thread| 4 * (threads - 1 - thread % threads) + 6 * 0x1000;
        tiled(blocks, threads, [BARRIER; 2]).expect(sum);
        for barriers in [["NOP", BARRIER], [BARRIER, "NOP"]] {
            let (words, _) = tiled(blocks, threads, barriers).run(1).unwrap();
            assert!(
                !words.into_iter().eq((0..blocks * threads).map(sum)),
                "{barriers:?} passes with {threads} threads"
            );
        }
    }
}

#[test]
fn exited_threads_do_not_hold_a_barrier_up_and_do_not_vote() {
    let body = "
        ISETP.GE.AND P0, PT, R4, 0x12d, PT
        @P0 EXIT
        LOP3.LUT P1, RZ, R4, 0x1, RZ, 0xc0, !PT
        BAR.RED.POPC.DEFER_BLOCKING 0x0, P1
        B2R.RESULT R8
        BAR.RED.AND.DEFER_BLOCKING 0x0, !P0
        B2R.RESULT RZ, P2
        @P2 STG.E desc[UR4][R2.64], R8
        EXIT";
    Kernel::new(2, 512, body).expect(|thread| if thread % 512 < 301 { 150 } else { 0 });
}

#[test]
fn a_producer_arrives_without_waiting_for_its_consumer() {
    let body = "
        LOP3.LUT R6, R4, 0x1f, RZ, 0xc0, !PT
        IMAD.SHL.U32 R6, R6, 0x4, RZ
        ISETP.GE.AND P0, PT, R4, 0x140, PT
        @P0 STS [R6], R0
        @P0 BAR.ARV 0x3, 0x40
        ISETP.GE.AND P0, PT, R4, 0x20, PT
        @P0 EXIT
        BAR.SYNC.DEFER_BLOCKING 0x3, 0x40
        LDS R8, [R6]
        STG.E desc[UR4][R2.64], R8
        EXIT";
    Kernel::new(1, 352, body).expect(|thread| if thread < 32 { thread + 320 } else { 0 });
}

#[test]
fn warps_at_different_barriers_are_a_deadlock() {
    let body = "ISETP.LT.AND P0, PT, R4, 0x20, PT\n@P0 BAR.SYNC.DEFER_BLOCKING 0x1\nBAR.SYNC.DEFER_BLOCKING 0x2\nEXIT";
    let fault = Kernel::new(1, 96, body).fault();
    let why = "1 of 3 warps have come to block barrier 1, and 2 of 3 warps have come to block barrier 2";
    assert_eq!((fault.kind, fault.pc), (FaultKind::Deadlock(why.into()), BODY_ADDRESS + 0x10));
}

#[test]
fn blocks_of_a_cluster_read_each_other_after_its_barrier() {
    let body = "
        S2R R9, SR_CgaCtaId
        IMAD.SHL.U32 R6, R4, 0x4, RZ
        LEA R6, R9, R6, 0x18
        STS [R6], R0
        UCGABAR_ARV
        UCGABAR_WAIT
        LOP3.LUT R6, R6, 0x3000000, RZ, 0x3c, !PT
        S2R R7, SR_SWINHI
        LD.E R8, [R6]
        UCGABAR_ARV
        STG.E desc[UR4][R2.64], R8
        UCGABAR_WAIT
        EXIT";
    let kernel = Kernel { cluster: Some(4), ..Kernel::new(8, 96, body) };
    kernel.expect(|thread| ((thread / 96) ^ 3) * 96 + thread % 96);
}

#[test]
fn a_transaction_barrier_waits_for_arrivals_and_bytes() {
    // The first warp waits. The last sends it a word for each lane, after its arrivals have announced them.
    let body = format!(
        "UMOV UR6, 0x800
        UMOV UR8, {:#x}
        UMOV UR9, {:#x}
        ISETP.GE.AND P0, PT, R4, 0x20, PT
        @P0 BRA .L0
        SYNCS.EXCH.64 URZ, [UR6], UR8
        .L0:
        {BARRIER}
        LOP3.LUT R6, R4, 0x1f, RZ, 0xc0, !PT
        IMAD.SHL.U32 R6, R6, 0x4, RZ
        @P0 BRA .L2
        .L1:
        SYNCS.PHASECHK.TRANS64.TRYWAIT P1, [UR6], RZ
        @!P1 BRA .L1
        LDS R8, [R6]
        STG.E desc[UR4][R2.64], R8
        EXIT
        .L2:
        MOV R9, 0x4
        SYNCS.ARRIVE.TRANS64 RZ, [UR6], R9
        NANOSLEEP 0x10
        MOV R7, 0x800
        STAS [R6.64], R0
        EXIT",
        (0x10_0000 - 32) << 1,
        (0x10_0000 - 32) << 11,
    );
    Kernel::new(1, 64, &body).expect_words((32..64).chain([0; 32]));
}
