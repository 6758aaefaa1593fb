//! `mma`, `wmma`, `wgmma` and the moves of fragments.

use super::Fill::*;
use super::{Case, registers};
use crate::Type::*;

pub(super) fn cases() -> Vec<Case> {
    [mma, sparse_mma, fragment_moves, wmma, wgmma, swizzled_wgmma].into_iter().flat_map(|cases| cases()).collect()
}

fn mma() -> Vec<Case> {
    // The oldest target that has each, and the registers of A, B and C.
    let forms = [
        (70, "m8n8k4.row.col.f32.f16.f16.f32", Small(F16), [2, 2, 8]),
        (70, "m8n8k4.col.row.f32.f16.f16.f32", Small(F16), [2, 2, 8]),
        (70, "m8n8k4.col.col.f16.f16.f16.f16", Small(F16), [2, 2, 4]),
        (80, "m8n8k4.row.row.f32.f16.f16.f16", Small(F16), [2, 2, 4]),
        (75, "m16n8k8.row.col.f32.f16.f16.f32", Small(F16), [2, 1, 4]),
        (75, "m8n8k16.row.col.s32.s8.u8.s32", Bits, [1, 1, 2]),
        (75, "m8n8k32.row.col.s32.s4.u4.s32", Bits, [1, 1, 2]),
        (75, "m8n8k128.row.col.s32.b1.b1.s32.xor.popc", Bits, [1, 1, 2]),
        (80, "m16n8k16.row.col.f16.f16.f16.f16", Small(F16), [4, 2, 2]),
        (80, "m16n8k16.row.col.f32.bf16.bf16.f32", Small(BF16), [4, 2, 4]),
        (80, "m16n8k4.row.col.f32.tf32.tf32.f32", Small(F32), [2, 1, 4]),
        (80, "m16n8k8.row.col.f32.tf32.tf32.f32", Small(F32), [4, 2, 4]),
        (80, "m16n8k32.row.col.satfinite.s32.u8.s8.s32", Bits, [4, 2, 4]),
        (80, "m16n8k64.row.col.s32.s4.s4.s32", Bits, [4, 2, 4]),
        (80, "m16n8k256.row.col.s32.b1.b1.s32.and.popc", Bits, [4, 2, 4]),
        (89, "m16n8k32.row.col.f32.e4m3.e5m2.f32", Small(E4M3), [4, 2, 4]),
    ];
    let mut cases: Vec<_> = (forms.into_iter())
        .map(|(oldest, form, fill, [a, b, c])| {
            let results = if form.ends_with("f32.f16.f16.f16") { 2 * c } else { c };
            // Other inputs would not be small numbers when read as f32.
            let sums: String = (0..c).map(|index| format!("cvt.rn.f32.u32 x, t; mov.b32 r{}, x;", 8 + index)).collect();
            let sums = if form.ends_with("f32") { &sums } else { "" };
            let operands =
                [registers("o", 0, results), registers("r", 0, a), registers("r", 4, b), registers("r", 8, c)];
            Case::new(oldest..=90, fill, results, format!("{sums} mma.sync.aligned.{form} {};", operands.join(", ")))
        })
        .collect();
    for (oldest, shape, [a, b, c]) in
        [(80, "m8n8k4", [1, 1, 2]), (90, "m16n8k4", [2, 1, 4]), (90, "m16n8k8", [4, 2, 4]), (90, "m16n8k16", [8, 4, 4])]
    {
        let operands = [registers("e", 0, c), registers("d", 0, a), registers("d", 8, b), registers("d", 12, c)];
        let stores: String = (0..c).map(|index| format!("st.global.b64 [own+{}], e{index};", 8 * index)).collect();
        let body = format!("mma.sync.aligned.{shape}.row.col.f64.f64.f64.f64 {}; {stores}", operands.join(", "));
        cases.push(Case::new(oldest..=90, Small(F64), 0, body));
    }
    cases
}

/// Leaves valid metadata of the thread's own in `z`. A tf32 element takes two places.
fn metadata(form: &str) -> String {
    let (choices, count) = if form.contains("tf32") { (0xe4, 2) } else { (0xed_9c84, 6) };
    let nibble = "mad.lo.u32 y, y, 1664525, 1013904223; mul.hi.u32 x, y, COUNT; shl.b32 x, x, 2;
        shr.u32 x, CHOICES, x; and.b32 x, x, 15; mad.lo.u32 z, z, 16, x;";
    let nibbles = nibble.replace("COUNT", &count.to_string()).replace("CHOICES", &choices.to_string()).repeat(8);
    format!("mul.lo.u32 y, t, 0x9e3779b9; mov.b32 z, 0; {nibbles}")
}

fn sparse_mma() -> Vec<Case> {
    // The oldest target that has each, the registers of A and of B, and the selector.
    let forms = [
        (80, "m16n8k16.row.col.f32.f16.f16.f32", Small(F16), 2, 3),
        (80, "m16n8k32.row.col.f32.bf16.bf16.f32", Small(BF16), 4, 1),
        (80, "m16n8k8.row.col.f32.tf32.tf32.f32", Small(F32), 2, 2),
        (80, "m16n8k16.row.col.f32.tf32.tf32.f32", Small(F32), 4, 0),
        (80, "m16n8k32.row.col.s32.s8.u8.s32", Bits, 2, 1),
        (80, "m16n8k64.row.col.s32.u8.s8.s32", Bits, 4, 0),
        (80, "m16n8k64.row.col.s32.s4.u4.s32", Bits, 2, 1),
        (80, "m16n8k128.row.col.s32.u4.s4.s32", Bits, 4, 0),
        (89, "m16n8k64.row.col.f32.e4m3.e5m2.f32", Small(E4M3), 4, 0),
    ];
    let case = |(oldest, form, fill, words, selector): (u32, &str, _, _, u32)| {
        let (a, b, metadata) = (registers("r", 0, words), registers("r", 4, words), metadata(form));
        let body = format!(
            "{metadata} cvt.rn.f32.u32 x, t;
            mma.sp::ordered_metadata.sync.aligned.{form} {{o0, o1, o2, o3}}, {a}, {b}, {{x, x, x, x}}, z, {selector};"
        );
        Case::new(oldest..=90, fill, 4, body)
    };
    forms.map(case).into()
}

fn fragment_moves() -> Vec<Case> {
    let rows = "mad.lo.u32 x, t, 48, s;";
    vec![
        Case::new(
            75..=90,
            Bits,
            4,
            format!("{rows} ldmatrix.sync.aligned.m8n8.x4.shared.b16 {{o0, o1, o2, o3}}, [x+32];"),
        ),
        Case::new(
            75..=90,
            Bits,
            2,
            format!(
                "{rows} cvt.u64.u32 w, x; cvta.shared.u64 w, w; ldmatrix.sync.aligned.m8n8.x2.trans.b16 {{o0, o1}}, [w];"
            ),
        ),
        Case::new(75..=90, Bits, 1, "movmatrix.sync.aligned.m8n8.trans.b16 o0, r0;"),
        Case::new(
            90..=90,
            Bits,
            4,
            format!(
                "{rows} stmatrix.sync.aligned.m8n8.x2.trans.shared.b16 [x], {{r0, r1}}; bar.sync 0; ld.shared.v4.b32 {{o0, o1, o2, o3}}, [x];"
            ),
        ),
    ]
}

fn wmma() -> Vec<Case> {
    let mut cases = Vec::new();
    let square_tall_flat =
        |[a, b]: [usize; 2]| [("m16n16k16", [a, a]), ("m32n8k16", [2 * a, b]), ("m8n32k16", [b, 2 * a])];
    let mut add = |oldest, shape: &str, factor: &str, fill, [a, b]: [usize; 2], sum: &str, c, suffix: &str| {
        let is_fixed = matches!(factor, "s4" | "b1");
        let layouts = [["row", "col", "row"], ["col", "row", "col"]];
        for [a_layout, b_layout, d_layout] in &layouts[..if is_fixed { 1 } else { 2 }] {
            let prefix = if factor == "f64" { "d" } else { "r" };
            let [a, b, c] = [
                registers(prefix, 0, a),
                registers(prefix, 8, b),
                registers(if factor == "f64" { "e" } else { "o" }, 0, c),
            ];
            let types = if factor == "f16" { format!("{sum}.{sum}") } else { format!("{sum}.{factor}.{factor}.{sum}") };
            let stride = if is_fixed { 256 } else { 48 };
            // The sums are loaded from zeros, and then once more from the first product.
            let pass = format!(
                "wmma.load.c.sync.aligned.{d_layout}.{shape}.global.{sum} {c}, [out], 40;
                wmma.mma{suffix}.sync.aligned.{a_layout}.{b_layout}.{shape}.{types} {c}, {a}, {b}, {c};
                wmma.store.d.sync.aligned.{d_layout}.{shape}.global.{sum} [out], {c}, 40; bar.sync 0;"
            );
            let body = format!(
                "wmma.load.a.sync.aligned.{a_layout}.{shape}.shared.{factor} {a}, [s+64], {stride};
                wmma.load.b.sync.aligned.{b_layout}.{shape}.{factor} {b}, [in]; {pass} {pass}"
            );
            cases.push(Case::new(oldest..=90, fill, 0, body));
        }
    };
    for (shape, _) in square_tall_flat([4, 2]) {
        add(70, shape, "f16", Small(F16), [8, 8], "f32", 8, "");
        add(70, shape, "f16", Small(F16), [8, 8], "f16", 4, "");
    }
    square_tall_flat([4, 2])
        .into_iter()
        .for_each(|(shape, words)| add(80, shape, "bf16", Small(BF16), words, "f32", 8, ""));
    square_tall_flat([2, 1]).into_iter().for_each(|(shape, words)| add(75, shape, "s8", Bits, words, "s32", 8, ""));
    add(80, "m16n16k8", "tf32", Small(F32), [4, 4], "f32", 8, "");
    add(80, "m8n8k4", "f64", Small(F64), [1, 1], "f64", 2, "");
    add(75, "m8n8k32", "s4", Bits, [1, 1], "s32", 2, "");
    add(75, "m8n8k128", "b1", Bits, [1, 1], "s32", 2, ".xor.popc");
    let [factor, wide, narrow] = [registers("r", 0, 8), registers("o", 0, 8), registers("o", 8, 4)];
    let mixed = format!("wmma.load.a.sync.aligned.row.m16n16k16.f16 {factor}, [in];
        wmma.load.b.sync.aligned.row.m16n16k16.f16 {other}, [in+512]; wmma.load.c.sync.aligned.row.m16n16k16.f16 {narrow}, [in+1024];
        wmma.mma.sync.aligned.row.row.m16n16k16.f32.f16 {wide}, {factor}, {other}, {narrow};
        wmma.mma.sync.aligned.row.row.m16n16k16.f16.f32 {narrow}, {factor}, {other}, {wide};
        wmma.store.d.sync.aligned.row.m16n16k16.f16 [out], {narrow};", other = registers("r", 8, 8));
    cases.push(Case::new(75..=90, Small(F16), 0, mixed));
    cases
}

fn wgmma() -> Vec<Case> {
    let forms = [
        ("m64n16k16.f32.f16.f16", Small(F16), 8, ", -1, 1, 0, 1", ", 1, -1, 0"),
        ("m64n256k16.f32.bf16.bf16", Small(BF16), 128, ", 1, 1, 1, 0", ", 1, 1, 1"),
        ("m64n24k16.f16.f16.f16", Small(F16), 6, ", 1, 1, 0, 0", ", 1, 1, 0"),
        ("m64n8k8.f32.tf32.tf32", Small(F32), 4, ", -1, -1", ", 1, 1"),
        ("m64n8k32.f32.e4m3.e5m2", Small(E4M3), 4, ", 1, 1", ", 1, 1"),
        ("m64n32k32.s32.s8.u8", Bits, 16, "", ""),
        ("m64n16k256.s32.b1.b1.and.popc", Bits, 8, "", ""),
        ("sp.m64n16k32.f32.f16.f16", Small(F16), 8, ", -1, 1, 0, 1", ", 1, 1, 0"),
        ("sp.m64n8k32.f32.bf16.bf16", Small(BF16), 4, ", 1, 1, 1, 0", ", 1, -1, 1"),
        ("sp.m64n8k16.f32.tf32.tf32", Small(F32), 4, ", 1, 1", ", 1, 1"),
        ("sp.m64n8k64.f32.e5m2.e4m3", Small(E4M3), 4, ", 1, 1", ", 1, 1"),
        ("sp.m64n16k64.s32.u8.s8", Bits, 8, "", ""),
    ];
    let case = |(form, fill, count, from_memory, from_registers): (&str, _, _, &str, &str)| {
        let (sums, mut setup, mut sparse) = (registers("o", 0, count), String::new(), String::new());
        let (opcode, form) = form.strip_prefix("sp.").map_or(("wgmma.mma_async", form), |form| {
            (setup, sparse) = (metadata(form), format!("z, {},", u8::from(!form.contains("k64"))));
            ("wgmma.mma_async.sp", form)
        });
        let body = format!(
            "{setup} shr.u32 x, s, 4; and.b32 x, x, 0x3fff; or.b32 x, x, 0x80000; mov.b64 w, {{x, 16}}; add.u64 v, w, 128; mov.u32 y, 0;
            fence.proxy.async; again: setp.ne.u32 p, y, 0; wgmma.fence.sync.aligned;
            {opcode}.sync.aligned.{form} {sums}, w, v, {sparse} p{from_memory};
            {opcode}.sync.aligned.{form} {sums}, {{r0, r1, r2, r3}}, w, {sparse} 1{from_registers};
            wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;
            add.u32 y, y, 1; setp.lt.u32 q, y, 2; @q bra again;"
        );
        Case { threads: 128, ..Case::new(90..=90, fill, count, body) }
    };
    forms.map(case).into()
}

/// Each swizzle, on matrices that start on a whole pattern, along a row of it, or some rows into it.
fn swizzled_wgmma() -> Vec<Case> {
    let mut cases = Vec::new();
    for (mode, transposed) in [1_u32, 2, 3].into_iter().flat_map(|mode| [(mode, 0), (mode, 1)]) {
        for (start, phase) in [(0, 0), (if mode == 3 { 256 } else { 32 }, 0), (384, 3)] {
            let (high, sums) = (mode << 30 | phase << 17 | 64, registers("o", 0, 16));
            let body = format!(
                "add.u32 x, s, {start}; shr.u32 x, x, 4; and.b32 x, x, 0x3fff; or.b32 x, x, 0x800000;
                mov.u32 y, {high}; mov.b64 w, {{x, y}}; add.u64 v, w, 256; fence.proxy.async; wgmma.fence.sync.aligned;
                wgmma.mma_async.sync.aligned.m64n32k16.f32.f16.f16 {sums}, w, v, 0, 1, 1, {transposed}, {transposed};
                wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
            );
            cases.push(Case { threads: 128, ..Case::new(90..=90, Small(F16), 16, body) });
        }
    }
    cases
}
