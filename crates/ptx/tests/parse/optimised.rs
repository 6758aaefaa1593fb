//! The shapes that the optimiser should reach. That it keeps results is tested on random programs, in `ir`.

use ir::{Op, Space};

use crate::{body, kernel, optimised};

fn count(statements: &str, wanted: impl Fn(Op) -> bool) -> usize {
    body(&optimised(&kernel(statements))).ops().filter(|&op| wanted(op)).count()
}

#[test]
fn only_unrounded_products_with_no_other_use_are_fused() {
    let fused = |middle: &str| {
        let text = format!("ld.global.v4.f32 {{%f1, %f2, %f3, %f4}}, [%rd0]; {middle} st.global.f32 [%rd0], %f6;");
        count(&text, |op| matches!(op, Op::Fma(_)))
    };
    assert_eq!(fused("mul.f32 %f5, %f1, %f2; sub.f32 %f6, %f3, %f5;"), 1);
    assert_eq!(fused("mul.rn.f32 %f5, %f1, %f2; add.f32 %f6, %f3, %f5;"), 0);
    assert_eq!(fused("mul.f32 %f5, %f1, %f2; add.rn.f32 %f6, %f3, %f5;"), 0);
    assert_eq!(fused("mul.f32 %f5, %f1, %f2; add.f32 %f6, %f3, %f5; st.global.f32 [%rd0+4], %f5;"), 0);
}

#[test]
fn generic_addresses_find_their_space_and_narrow() {
    let text = ".shared .u32 s[64]; mov.u32 %r1, %tid.x; mul.wide.u32 %rd1, %r1, 4; cvta.shared.u64 %rd2, s;
        add.s64 %rd3, %rd2, %rd1; add.s64 %rd4, %rd3, 8; ld.u32 %r2, [%rd4+4]; st.u32 [%rd0], %r2;";
    assert_eq!(
        count(text, |op| matches!(op, Op::Load(access) if (access.space, access.offset) == (Space::Shared, 12))),
        1
    );
    assert_eq!(count(text, |op| matches!(op, Op::Store(access) if access.space == Space::Global)), 1);
    assert_eq!(count(text, |op| matches!(op, Op::MulWide { .. } | Op::ToGeneric(_))), 0);
}

#[test]
fn shared_loads_merge_only_when_aligned_and_undisturbed() {
    let loads = |shift: u32, between: &str| {
        let text = format!(
            ".shared .u32 s[256]; mov.u32 %r1, %tid.x; shl.b32 %r1, %r1, {shift}; mov.u32 %r2, s; add.s32 %r1, %r1, %r2;
            ld.shared.u32 %r3, [%r1]; ld.shared.u32 %r4, [%r1+4]; {between}
            ld.shared.u32 %r5, [%r1+8]; ld.shared.u32 %r6, [%r1+12]; st.global.v4.u32 [%rd0], {{%r3, %r4, %r5, %r6}};"
        );
        count(&text, |op| matches!(op, Op::Load(_)))
    };
    assert_eq!([loads(4, ""), loads(3, ""), loads(2, "")], [1, 2, 4]);
    assert_eq!([loads(4, "bar.sync 0;"), loads(4, "st.shared.u8 [%r2], 0;")], [2, 2]);
}

#[test]
fn short_branches_become_selects_unless_they_hold_a_shuffle() {
    let blocks = |arm: &str| {
        let text =
            format!("mov.u32 %r1, %tid.x; setp.eq.u32 %p1, %r1, 3; @%p1 bra on; {arm} on: st.global.u32 [%rd0], %r1;");
        body(&optimised(&kernel(&text))).blocks.len()
    };
    assert_eq!(blocks("add.u32 %r1, %r1, 5;"), 1);
    assert_eq!(blocks("shfl.sync.bfly.b32 %r1, %r1, 1, 31, 3;"), 3);
}

#[test]
fn counted_loops_unroll_unless_told_not_to() {
    let stores = |pragma: &str, rounds: u32| {
        let text = format!(
            "mov.u32 %r1, 0; again: {pragma} st.global.u32 [%rd0], %r1; add.u32 %r1, %r1, 1; setp.lt.u32 %p1, %r1, {rounds}; @%p1 bra again;"
        );
        count(&text, |op| matches!(op, Op::Store(_)))
    };
    assert_eq!(
        [stores("", 10), stores("", 1004), stores("", 1001), stores(".pragma \"nounroll\";", 10)],
        [10, 4, 1, 1]
    );
}

#[test]
fn a_word_carried_as_two_halves_stays_whole() {
    let text = "ld.global.u32 %r1, [%rd0]; mov.b32 {%h0, %h1}, %r1;
        again: mov.b32 %r2, {%h0, %h1}; atom.global.add.u32 %r1, [%rd0], %r2; mov.b32 {%h0, %h1}, %r1;
        setp.ne.u32 %p1, %r1, 0; @%p1 bra again;";
    assert_eq!(count(text, |op| matches!(op, Op::Permute | Op::Shr { .. })), 0);
}

#[test]
fn a_device_function_reads_kernel_parameters_through_a_pointer() {
    let callee = ".func f(.reg .u64 p) { .reg .u32 x; ld.param::entry.u32 x, [p+4]; st.global.u32 [p], x; }";
    let module = optimised(&(kernel("mov.u64 %rd1, out; call f, (%rd1);") + callee));
    assert!(body(&module).ops().any(|op| matches!(op, Op::Parameter { offset: 4, .. })));
}

#[test]
fn volatile_reads_are_neither_merged_nor_dropped() {
    let text = "ld.volatile.global.u32 %r1, [%rd0]; ld.volatile.global.u32 %r2, [%rd0]; ld.global.u32 %r3, [%rd0];";
    assert_eq!(count(text, |op| matches!(op, Op::Load(_))), 2);
}

#[test]
fn the_reciprocal_of_an_invariant_divisor_leaves_the_loop() {
    let module = optimised(&kernel(
        "mov.u32 %r1, %tid.x; mov.u32 %r2, %ntid.x;
        again: div.u32 %r1, %r1, %r2; setp.ne.u32 %p1, %r1, 0; @%p1 bra again;",
    ));
    let function = body(&module);
    assert!(
        function.blocks[ir::Function::ENTRY].insts.iter().any(|&inst| matches!(function.op(inst), Op::Native { .. }))
    );
}

#[test]
fn recursive_functions_stay_calls_and_unused_ones_go() {
    let functions =
        ".func a() { call b; ret; } .func b() { call a; ret; } .func unused() { ret; } .func leaf() { ret; }";
    let module = optimised(&(kernel("call leaf; call a;") + functions));
    let kept: Vec<_> = module.functions.values().filter(|data| data.body.is_some()).map(|data| &data.name).collect();
    assert_eq!(kept, ["k", "a"]);
}

#[test]
fn a_call_through_a_known_pointer_is_inlined() {
    let text = format!(
        "{}.func (.reg .b32 r) seven() {{ mov.b32 r, 7; ret; }}
        .func (.reg .b32 r) apply(.reg .b64 f) {{ p: .callprototype (.reg .b32 _) _ (); call (r), f, (), p; ret; }}
        .entry k() {{ .reg .b32 r; .reg .b64 f; mov.u64 f, seven; call (r), apply, (f); st.global.b32 [0], r; }}",
        crate::HEAD
    );
    assert_eq!(crate::stored_constants(&text), [7]);
}
