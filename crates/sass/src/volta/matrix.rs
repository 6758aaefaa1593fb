//! Tensor-core products, of a warp and of a warpgroup.

use super::operands::*;
use super::row;
use crate::form::{Bits, Builder, Code, Field, Row};
use crate::{FloatType::*, MatrixShape::*, Op::*, *};

pub const ROWS: &[Row] = &[
    row(FloatMatrixMulAdd, 0x23c, |f| {
        let sparse = f.since(Arch::SM75).name("HMMA").switch(73, ".SP", Flag::Sparse);
        let shapes = [
            (0, "1688", M16N8K8),
            (1, "16816", M16N8K16),
            if sparse { (3, "16832", M16N8K32) } else { (2, "1684", M16N8K4) },
        ];
        let count = if f.arch >= Arch::SM80 { 3 } else { 1 };
        f.only_if(!sparse || count == 3).choice(Bits::split(75..76, 78..79), &shapes[..count]).choice(76, RESULTS);
        f.choice(82..84, &[(0, "", Source(F16)), (1, "BF16", Source(Bf16)), (2, "TF32", Source(Tf32))][..count]);
        let a = if f.arch >= Arch::SM80 { BITS } else { BITS.uncached() };
        sparsity(f.d().a("a", a.negatable()).b("b", BITS.negatable()).c("c", BITS.uncached()), sparse)
    }),
    row(FloatMatrixMulAdd, 0x27a, |f| {
        let sparse = f.only_if(f.arch == Arch::SM89).name("QMMA").switch(80, ".SP", Flag::Sparse);
        if sparse {
            f.text(".16864").set(76).implies(M16N8K64)
        } else {
            f.text(".16832").set(75).implies(M16N8K32)
        };
        f.choice(77, RESULTS).choice(78..80, BYTE_FORMATS);
        sparsity(rows_and_columns(f), sparse)
    }),
    row(IntMatrixMulAdd, 0x237, integer_product),
    row(DoubleMatrixMulAdd, 0x23f, |f| {
        let hopper = [(0, "8x8x4", M8N8K4), (1, "16x8x4", M16N8K4), (2, "16x8x8", M16N8K8), (3, "16x8x16", M16N8K16)];
        f.since(Arch::SM80).name("DMMA");
        f.choice(76..78, if f.arch >= Arch::SM90 { &hopper } else { &[(0, "884", M8N8K4)] });
        let kind = super::operands::F64;
        f.rounding().d().a("a", kind).b("b", kind).c("c", kind.uncached())
    }),
    row(BitMatrixMulAdd, 0x23d, |f| {
        let shapes = [(0, "88128", M8N8K128), (1, "168128", M16N8K128), (2, "168256", M16N8K256)];
        let ops = [(0, "XOR", BoolOp::Xor), (2, "AND", BoolOp::And)];
        let (shapes, ops) = match f.arch.number() {
            90.. => (&shapes[..], &ops[1..]),
            80.. => (&shapes[..], &ops[..]),
            _ => (&shapes[..1], &ops[..1]),
        };
        rows_and_columns(
            f.since(Arch::SM75).name("BMMA").choice(75..77, shapes).choice(77..79, ops).text(".POPC").set(80),
        )
    }),
    row(QuadMatrixMulAdd, 0x236, |f| {
        use MatrixStep::*;
        f.before(Arch::SM80).name("HMMA").text(".884").choice(76, RESULTS);
        f.choice(78, &[(0, "F16", Source(F16)), (1, "F32", Source(FloatType::F32))]);
        f.choice(79..81, &[(0, "STEP0", First), (1, "STEP1", Second), (2, "STEP2", Third), (3, "STEP3", Fourth)]);
        f.require(|step| step.has(FloatType::F32) || step.has(Source(F16)) && (step.has(First) || step.has(Second)));
        f.d().a("a", BITS.negatable()).choice(73, &[(0, "ROW", None), (1, "COL", Some(Flag::TransposeA))]);
        f.b("b", BITS.negatable())
            .choice(74, &[(1, "COL", None), (0, "ROW", Some(Flag::TransposeB))])
            .c("c", BITS.uncached())
    }),
    row(GroupFloatMatrixMulAdd, 0x9f0, |f| {
        let sparse = group_start(f, "HGMMA");
        let tf32 = f.maybe();
        let k = if tf32 { 8 } else { 16 } << u32::from(sparse);
        group_shape(f, 53..58, (1..=32).map(|n| (n - 1, n * 8)), k)
            .fix(58..60, if sparse { 2 * u64::from(!tf32) } else { tf32.into() });
        f.choice(75, RESULTS);
        let halves = [(0, "", Source(F16)), (1, "BF16", Source(Bf16))];
        f.choice(76..78, if tf32 { &[(2, "TF32", Source(Tf32))] } else { &halves });
        group_operands(f, sparse, true, !tf32)
    }),
    row(GroupFloatMatrixMulAdd, 0x9f3, |f| {
        let sparse = group_start(f, "QGMMA");
        group_shape(f, 53..58, (1..=32).map(|n| (n - 1, n * 8)), 32 << u32::from(sparse)).fix(58, sparse.into());
        group_operands(f.choice(75, RESULTS).choice(76..78, BYTE_FORMATS), sparse, true, false)
    }),
    row(GroupIntMatrixMulAdd, 0x9f1, |f| {
        use IntType::*;
        let sparse = group_start(f, "IGMMA");
        let columns = integer_columns().map(|(index, n)| (index * 3 + u64::from(sparse), n));
        group_shape(f, 53..59, columns, 32 << u32::from(sparse)).choice(76, &[(0, "U8", U8), (1, "S8", S8)]);
        f.choice(82, &[(0, "U8", Source(U8)), (1, "S8", Source(S8))]).flag(75, "SAT", Flag::Saturate);
        group_operands(f, sparse, false, false)
    }),
    row(GroupBitMatrixMulAdd, 0x9f2, |f| {
        group_shape(f.since(Arch::SM90A).name("BGMMA"), 53..58, integer_columns(), 256)
            .text(".AND.POPC")
            .set(78)
            .set(80);
        group_operands(f, false, false, false)
    }),
    row(GroupArrive, 0x9c5, |f| f.since(Arch::SM90A).name("WARPGROUP").text(".ARRIVE")),
    row(GroupWait, 0x9c5, |f| {
        f.since(Arch::SM90A)
            .name("WARPGROUP")
            .text(".DEPBAR.LE")
            .set(80)
            .set(47)
            .next()
            .text("gsb0")
            .operand("count", unsigned(72..75))
    }),
];

const RESULTS: Options<FloatType> = &[(1, "F32", FloatType::F32), (0, "F16", F16)];

/// The formats of two 8-bit float matrices.
const BYTE_FORMATS: Options<(Source<FloatType>, Option<Flag>)> = &[
    (0, "E4M3.E4M3", (Source(E4m3), None)),
    (1, "E5M2.E4M3", (Source(E5m2), Some(Flag::MixedFormats))),
    (2, "E4M3.E5M2", (Source(E4m3), Some(Flag::MixedFormats))),
    (3, "E5M2.E5M2", (Source(E5m2), None)),
];

fn rows_and_columns(f: &mut Builder) -> &mut Builder {
    let kind = if f.op() == FloatMatrixMulAdd { BITS.negatable() } else { BITS };
    f.d().a("a", kind).text(".ROW").b("b", kind).text(".COL").set(74).c("c", BITS.uncached())
}

fn sparsity(f: &mut Builder, sparse: bool) -> &mut Builder {
    f.when(sparse, |f| f.operand("metadata", Field { reuse: 50, ..gpr(40) }).operand("selector", unsigned(48..50)))
}

fn integer_product(f: &mut Builder) -> &mut Builder {
    use IntType::*;
    let sparse = f.since(Arch::SM72).name("IMMA").switch(72, ".SP", Flag::Sparse);
    let nibbles = f.maybe();
    let shapes: &[_] = match (sparse, nibbles) {
        (false, false) => &[(0, "8816", M8N8K16), (4, "16816", M16N8K16), (5, "16832", M16N8K32)],
        (false, true) => &[(2, "8832", M8N8K32), (5, "16832", M16N8K32), (6, "16864", M16N8K64)],
        (true, false) => &[(5, "16832", M16N8K32), (6, "16864", M16N8K64)],
        (true, true) => &[(6, "16864", M16N8K64), (7, "168128", M16N8K128)],
    };
    let ampere = f.arch >= Arch::SM80;
    f.only_if(ampere || !sparse).when(nibbles, |f| f.since(Arch::SM75).before(Arch::SM90).fix(83..85, 3));
    f.choice(Bits::split(75..76, 85..87), if ampere { shapes } else { &shapes[..1] });
    let types = if nibbles { [(0, "U4", U4), (1, "S4", S4)] } else { [(0, "U8", U8), (1, "S8", S8)] };
    f.choice(76, &types).choice(78, &types.map(|(code, text, b)| (code, text, Source(b)))).flag(
        82,
        "SAT",
        Flag::Saturate,
    );
    sparsity(rows_and_columns(f), sparse)
}

/// The mnemonic of a warpgroup's product, and whether it is sparse.
fn group_start(f: &mut Builder, name: &'static str) -> bool {
    f.since(Arch::SM90A).name(name).switch(73, ".SP", Flag::Sparse)
}

/// The values of N that integer products have, numbered from zero.
fn integer_columns() -> impl Iterator<Item = (u64, u64)> {
    (0..).zip([8, 16, 24].into_iter().chain((32..=256).step_by(16)))
}

fn group_shape(
    f: &mut Builder,
    bits: std::ops::Range<u8>,
    columns: impl Iterator<Item = (u64, u64)>,
    k: u32,
) -> &mut Builder {
    f.text(".64x").bare_choice(bits, columns.map(|(code, n)| (code, format!("{n}x{k}"), Columns(n as u32))))
}

fn group_operands(f: &mut Builder, sparse: bool, signs: bool, transposes: bool) -> &mut Builder {
    let in_registers = f.set(UNIFORM_BIT).d().maybe();
    if in_registers {
        f.fix(9..12, 6).operand("a", Field { negate: if signs { 72 } else { 0 }, ..gpr(24) }).redundant("a");
    }
    f.next().text("gdesc[").bare_operand("descriptors", uniform_gpr(if in_registers { 32 } else { 24 })).text("]");
    f.when(signs && !in_registers, |f| f.flag(72, "negA", Flag::NegateA))
        .when(signs, |f| f.flag(63, "negB", Flag::NegateB));
    f.when(transposes && !in_registers, |f| f.flag(61, "tnspA", Flag::TransposeA));
    f.when(transposes, |f| f.flag(62, "tnspB", Flag::TransposeB)).operand("c", gpr(64));
    f.optional(|f| f.operand("accumulate", Field { code: Code::Complement, ..tested(uniform_predicate(87), 87) }));
    let selects = f.mnemonic() == "HGMMA";
    f.when(sparse, |f| f.operand("metadata", gpr(40)).when(selects, |f| f.operand("selector", unsigned(48..50))));
    f.bare_choice(84..87, [(7, "", None), (0, ", gsb0", Some(Flag::EndsGroup))])
}
