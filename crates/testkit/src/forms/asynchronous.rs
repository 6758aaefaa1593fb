//! Asynchronous copies, transaction barriers and clusters.

use super::Case;
use super::Fill::*;

pub(super) fn cases() -> Vec<Case> {
    [copies, transaction_barriers, clusters, tensor_map_edits].into_iter().flat_map(|cases| cases()).collect()
}

/// Sets up a barrier, beyond the staged input, at the shared address `z`.
fn barrier(count: u32) -> String {
    format!("add.u32 z, s, 16384; setp.eq.u32 q, t, 0; @q mbarrier.init.shared.b64 [z], {count}; bar.sync 0;")
}

const SLOT: &str = "mad.lo.u32 x, t, 32, s;";
const READ_SLOT: &str = "ld.shared.v4.b32 {o0, o1, o2, o3}, [x]; ld.shared.v4.b32 {o4, o5, o6, o7}, [x+16];";
const AWAIT: &str = "spin: mbarrier.try_wait.parity.shared.b64 p, [z], 0; @!p bra spin;";

fn copies() -> Vec<Case> {
    let copying = |copies: &str| Case::new(80..=90, Bits, 8, format!("{SLOT} {copies} {READ_SLOT}"));
    let bulk = |body: String| Case::new(90..=90, Bits, 8, format!("{SLOT} {} {body} {READ_SLOT}", barrier(32)));
    vec![
        copying("cp.async.ca.shared.global [x+4], [mine+8], 4; cp.async.ca.shared.global [x+8], [mine+64], 8; cp.async.wait_all;"),
        copying("and.b32 y, t, 15; cp.async.cg.shared.global.L2::128B [x], [mine+32], 16, y; cp.async.ca.shared.global [x+16], [mine], 8, 3; cp.async.wait_all;"),
        copying(
            "setp.lt.u32 p, t, 9; selp.b32 y, 16, 0, p; cp.async.cg.shared.global [x], [mine+48], 16, y; cp.async.commit_group;
            cp.async.cg.shared.global [x+16], [mine], 16; cp.async.commit_group; cp.async.wait_group 1; cp.async.wait_group 0;",
        ),
        copying(&format!(
            "{} cp.async.cg.shared.global [x], [mine+16], 16; cp.async.mbarrier.arrive.shared.b64 [z];
            cp.async.mbarrier.arrive.noinc.shared.b64 [z]; spin: mbarrier.test_wait.parity.shared.b64 p, [z], 0; @!p bra spin;",
            barrier(32)
        )),
        bulk(format!(
            "fence.proxy.async; mbarrier.arrive.expect_tx.shared.b64 _, [z], 32;
            cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [x], [mine+64], 32, [z]; {AWAIT}"
        )),
        bulk(
            "fence.proxy.async.shared::cta; cp.async.bulk.global.shared::cta.bulk_group [own+64], [x], 32;
            cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;
            cp.reduce.async.bulk.global.shared::cta.bulk_group.add.u32 [own+64], [x+16], 16;
            cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;"
                .into(),
        ),
    ]
}

fn transaction_barriers() -> Vec<Case> {
    let answer = |result: &str| format!("selp.u32 {result}, 1, 2, p;");
    let (before, after) = (answer("o0"), answer("o1"));
    vec![
        Case::new(80..=90, Bits, 2, format!(
            "{} mbarrier.arrive.shared.b64 w, [z]; bar.sync 0; mbarrier.test_wait.shared.b64 p, [z], w; {before} bar.sync 0;
            mbarrier.arrive_drop.shared.b64 v, [z]; bar.sync 0; mbarrier.test_wait.shared.b64 p, [z], w; {after} bar.sync 0;
            mbarrier.arrive.shared.b64 w, [z]; spin: mbarrier.test_wait.shared.b64 p, [z], w; @!p bra spin;
            bar.sync 0; @q mbarrier.inval.shared.b64 [z];",
            barrier(64)
        )),
        Case::new(80..=90, Bits, 1, "mad.lo.u32 z, t, 8, s; add.u32 y, t, 9; mbarrier.init.shared.b64 [z], y; setp.ne.u32 p, t, 5; @p exit;
            mbarrier.arrive.noComplete.shared.b64 w, [z], 2; mbarrier.arrive_drop.noComplete.shared.b64 w, [z], 3; mbarrier.pending_count.b64 o0, w;"),
        Case::new(90..=90, Bits, 2, format!(
            "{} mbarrier.expect_tx.shared.b64 [z], 4; mbarrier.arrive.shared.b64 w, [z], 3; bar.sync 0;
            mbarrier.test_wait.acquire.cluster.shared.b64 p, [z], w; {before} bar.sync 0;
            mbarrier.complete_tx.shared.b64 [z], 4; bar.sync 0; mbarrier.try_wait.shared.b64 p, [z], w, 100; {after}",
            barrier(96)
        )),
    ]
}

fn clusters() -> Vec<Case> {
    const MEET: &str = "barrier.cluster.arrive; barrier.cluster.wait;";
    let paired = |results, body: String| {
        let other = "mov.u32 y, %cluster_ctarank; xor.b32 y, y, 1; mapa.shared::cluster.u32 r30, x, y;";
        Case {
            cluster: 2,
            ..Case::new(90..=90, Bits, results, format!("{SLOT} {other} {} {MEET} {body} {MEET}", barrier(32)))
        }
    };
    vec![
        Case::new(90..=90, Bits, 2, format!("{MEET} elect.sync o0|p, -1; selp.u32 o1, 5, 6, p; griddepcontrol.wait;")),
        paired(8, format!("st.shared::cluster.b32 [r30+4], r0; atom.shared::cluster.add.u32 r1, [r30+8], r2; {MEET} {READ_SLOT}")),
        paired(4, "cvt.u64.u32 w, x; cvta.shared.u64 w, w; mapa.u64 v, w, y; ld.b32 o0, [v]; getctarank.u64 o1, v;
            isspacep.shared::cluster p, v; selp.u32 o2, 1, 2, p; isspacep.shared p, v; selp.u32 o3, 1, 2, p;".into()),
        paired(8, format!(
            "mapa.shared::cluster.u32 r31, z, y; mbarrier.arrive.expect_tx.release.cluster.shared::cluster.b64 _, [r31], 12;
            st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v2.b32 [r30], {{r0, r1}}, [r31];
            red.async.relaxed.cluster.shared::cluster.mbarrier::complete_tx::bytes.add.u32 [r30+8], r2, [r31]; {AWAIT} {READ_SLOT}"
        )),
    ]
}

fn tensor_map_edits() -> Vec<Case> {
    let edit = |field: &str, ty: &str, operands: &str| {
        format!("tensormap.replace.tile.{field}.shared::cta.b1024.{ty} [x], {operands};")
    };
    let per_axis = |axis| {
        ["box_dim", "global_dim", "element_stride"]
            .map(|field| edit(field, "b32", &format!("{axis}, r{axis}")))
            .concat()
    };
    let modes = [("rank", "r9"), ("elemtype", "12"), ("interleave_layout", "1"), ("fill_mode", "1")];
    let body = [
        "mad.lo.u32 x, t, 128, s;".into(),
        edit("global_address", "b64", "d7"),
        (0..5).map(per_axis).collect(),
        (0..4).map(|axis| edit("global_stride", "b64", &format!("{axis}, d{axis}"))).collect(),
        modes.map(|(field, value)| edit(field, "b32", value)).concat(),
        "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned [out], [s+640], 128;
        fence.proxy.tensormap::generic.acquire.gpu [out], 128;"
            .into(),
    ];
    vec![Case::new(90..=90, Bits, 0, body.concat())]
}
