//! Instructions that we write out in simpler ones.

use super::Case;
use super::Fill::*;
use crate::Type::*;

pub(super) fn cases() -> Vec<Case> {
    [
        video_instructions,
        rare_integer_and_conversion_forms,
        narrow_and_vector_atomics,
        wide_atomics_array_elements_and_the_stack,
    ]
    .into_iter()
    .flat_map(|cases| cases())
    .collect()
}

/// Runs an instruction on eight sets of operands. `D` is its result, and `A`, `B` and `C` are its sources.
fn repeated(oldest: u32, pattern: &str) -> Case {
    let instance = |index: usize| {
        let names = ["A", "B", "C"].into_iter().zip(3 * index..);
        names.fold(pattern.replace('D', &format!("o{index}")), |text, (name, source)| {
            text.replace(name, &format!("r{source}"))
        }) + ";"
    };
    Case { threads: 128, ..Case::new(oldest.max(89)..=90, Bits, 8, (0..8).map(instance).collect::<String>()) }
}

fn video_instructions() -> Vec<Case> {
    Vec::from(
        [
            "vadd.s32.u32.s32.sat D, A, B",
            "vsub.u32.s32.s32.sat.add D, A.b1, B.h1, C",
            "vabsdiff.s32.s32.u32.sat D.b1, A.b0, B.b3, C",
            "vabsdiff.u32.u32.u32.add D, A, B, C",
            "vmin.s32.s32.u32.max D, A, B, C",
            "vmax.u32.u32.u32.sat D.b2, A.h0, B.b0, C",
            "vshl.u32.u32.u32.sat.clamp D, A, B",
            "vshr.s32.s32.u32.wrap.add D, A, B.b0, C",
            "vset.s32.u32.lt.add D, A, B, C",
            "vmad.s32.s32.u32 D, A.h0, B.b1, C",
            "vmad.s32.s32.s32.sat.shr7 D, -A.h0, B.h1, C",
            "shr.u32 C, C, 1; vmad.u32.u32.u32.po.shr15 D, A.h0, B.h0, C",
            "vadd2.s32.s32.s32.sat D, A, B, C",
            "vsub2.u32.u32.u32.sat D.h1, A.h03, B.h21, C",
            "vavrg2.s32.s32.s32 D, A, B, C",
            "vmax2.u32.u32.u32.add D, A, B, C",
            "vset2.s32.s32.ge D, A, B, C",
            "vadd4.u32.u32.u32.sat D, A, B, C",
            "vabsdiff4.u32.u32.u32.add D, A, B, C",
            "vavrg4.u32.u32.u32 D.b20, A.b7150, B, C",
            "vmin4.s32.s32.s32 D, A, B, C",
            "vset4.u32.u32.ne.add D, A, B, C",
        ]
        .map(|pattern| repeated(70, pattern)),
    )
}

fn rare_integer_and_conversion_forms() -> Vec<Case> {
    Vec::from([
        (70, "and.b32 B, B, 31; rem.s32 C, C, 12; fns.b32 D, A, B, C"),
        (70, "bmsk.clamp.b32 D, A, B"),
        (70, "szext.wrap.s32 D, A, B"),
        (70, "szext.clamp.u32 D, A, B"),
        (70, "mad24.hi.sat.s32 D, A, B, C"),
        (70, "mad.hi.sat.s32 D, A, B, C"),
        (70, "prmt.b32.ecr D, A, B, C"),
        (70, "lop3.or.b32 x|p, A, B, C, 0x80, 0; selp.b32 D, x, 7, p"),
        (70, "mov.b64 w, {A, B}; bfind.shiftamt.s64 D, w"),
        (70, "mov.b64 w, {A, B}; and.b32 x, C, 127; and.b32 y, A, 127; bfe.s64 w, w, x, y; mov.b64 {x, y}, w; xor.b32 D, x, y"),
        (70, "testp.normal.f32 p, A; testp.subnormal.f32 q, B; xor.pred p, p, q; selp.b32 D, 1, 2, p"),
        (70, "sub.cc.u32 x, A, B; addc.u32 D, C, 0"),
        (75, "cvt.pack.sat.s16.s32 D, A, B"),
        (75, "cvt.pack.sat.u4.s32.b32 D, A, B, C"),
        (80, "cvt.rna.tf32.f32 D, A"),
        (80, "cvt.rn.relu.satfinite.f16x2.f32 D, A, B"),
        (86, "max.NaN.xorsign.abs.f32 D, A, B"),
        (86, "min.xorsign.abs.f16x2 D, A, B"),
        (89, "cvt.rn.satfinite.e4m3x2.f16x2 h, A; cvt.rn.f16x2.e4m3x2 D, h"),
        (90, "cvt.rn.relu.tf32.f32 D, A"),
        (90, "cvt.rz.tf32.f32 D, A"),
        (90, "max.relu.s16x2 D, A, B"),
        (90, "add.u16x2 D, A, B"),
        (90, "prmt.b32 x, A, 0x7ff7fff7, 0x3254; fma.rn.oob.f16x2 D, x, B, C"),
        (90, "prmt.b32 x, C, 0x7ff77ff6, 0x3276; prmt.b32 y, B, 0x7ff77ff6, 0x5410; fma.rn.oob.relu.bf16x2 D, A, y, x"),
    ].map(|(oldest, pattern)| repeated(oldest, pattern)))
}

fn narrow_and_vector_atomics() -> Vec<Case> {
    let then_read = |oldest, fill, atomic: &str| {
        Case::new(oldest..=90, fill, 4, format!("mad.wide.u32 w, t, 2, out; add.u64 w, w, 32768; {atomic}"))
    };
    let rest = "mov.b32 o1, 0; mov.b32 o2, 0; mov.b32 o3, 0; cvt.u32.u16 o0, h;";
    vec![
        then_read(
            70,
            Small(F16),
            &format!("cvt.u16.u32 h, r0; red.global.add.noftz.f16 [w], h; atom.add.noftz.f16 h, [w], h; {rest}"),
        ),
        then_read(
            70,
            Bits,
            &format!("cvt.u16.u32 h, r0; atom.global.cas.b16 h, [w], 0, h; atom.global.cas.b16 h, [w], 1, 2; {rest}"),
        ),
        then_read(
            90,
            Small(F32),
            "red.global.add.v4.f32 [own+32], {r0, r1, r2, r3}; atom.global.add.v4.f32 {o0, o1, o2, o3}, [own+32], {r4, r5, r6, r7};",
        ),
        then_read(
            90,
            Small(F16),
            "red.global.max.noftz.v4.f16x2 [own+32], {r0, r1, r2, r3}; atom.global.min.noftz.v4.f16x2 {o0, o1, o2, o3}, [own+32], {r4, r5, r6, r7};",
        ),
    ]
}

fn wide_atomics_array_elements_and_the_stack() -> Vec<Case> {
    let wide = "{ .reg .b128 a, b; mov.b128 a, {d0, d1}; atom.global.exch.b128 b, [own+32], a; mov.b128 b, {d2, d3};
        atom.cas.b128 a, [own+32], a, b; mov.b128 {w, v}, a; mov.b64 {o0, o1}, v; }";
    let elements = "{ .local .u16 a[8]; and.b32 x, t, 7; st.local.u16 a[x], r0; mov.u64 w, a[3]; st.local.u16 [w], r1; ld.local.u16 o0, a[x]; }";
    let stack = "and.b32 x, t, 3; mad.wide.u32 w, x, 8, 8; stacksave.u64 e0; alloca.u64 v, w, 16; st.local.b32 [v], r0;
        alloca.u64 e1, 24; st.local.b32 [e1+20], r1; call (o2), recursive, (x); ld.local.b32 o0, [v]; ld.local.b32 o1, [e1+20];
        stackrestore.u64 e0;";
    vec![Case::new(90..=90, Bits, 2, wide), Case::new(89..=90, Bits, 1, elements), Case::new(70..=90, Bits, 3, stack)]
}
