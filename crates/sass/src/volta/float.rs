//! Floating-point arithmetic in 16, 32 and 64 bits.

use super::operands::*;
use super::row;
use crate::form::{Bits, Builder, Field, Row, Style};
use crate::{Op::*, *};

pub const ROWS: &[Row] = &[
    row(FloatAdd, 0x021, |f| saturate(f.alu("FADD", ANY_C).flush().rounding()).d().a("a", F32).wide("b", F32, 124)),
    row(FloatMul, 0x020, |f| {
        saturate(subnormals(f.alu("FMUL", ANY_B)).choice(84..87, SCALES).rounding()).d().a("a", F32).b("b", F32)
    }),
    row(FloatMulAdd, 0x023, |f| {
        saturate(subnormals(f.alu("FFMA", ANY_B_OR_C)).rounding()).d().a("a", F32).b("b", F32).c("c", F32)
    }),
    row(FloatMinMax, 0x009, |f| extremum(f.alu("FMNMX", ANY_B)).d().a("a", F32).b("b", F32).test("minimum")),
    row(FloatCompare, 0x00b, |f| {
        compare(f.alu("FSETP", ANY_B), ["F", "T"]).flush().bool_op(74).p().q().a("a", F32).b("b", F32).test("combine")
    }),
    row(FloatSet, 0x00a, |f| {
        compare(f.alu("FSET", ANY_B).text(".BF"), ["F", "T"])
            .flush()
            .bool_op(74)
            .d()
            .a("a", F32)
            .b("b", F32)
            .test("combine")
    }),
    row(FloatSelect, 0x008, |f| f.alu("FSEL", ANY_B).flush().d().a("a", F32).b("b", F32).test("condition")),
    row(QuadAdd, 0x822, |f| {
        f.name("FSWZADD")
            .text(".NDV")
            .set(77)
            .d()
            .operand("a", Field { reuse: 122, ..gpr(24) })
            .operand("b", Field { reuse: 124, ..gpr(64) });
        f.operand("pattern", Field { style: Style::QuadPattern, ..unsigned(32..40) })
    }),
    row(FloatCheckDivide, 0x102, |f| f.alu("FCHK", ANY_B).p().a("a", F32.uncached()).b("b", F32.uncached())),
    row(Transcendental, 0x108, |f| {
        use Function::*;
        f.alu("MUFU", ANY_B);
        if f.maybe() {
            return f
                .choice(74..78, &[(6, "RCP64H", Reciprocal64), (7, "RSQ64H", ReciprocalSqrt64)])
                .d()
                .b("a", F64.uncached());
        }
        f.choice(74..78, &FUNCTIONS[..if f.arch >= Arch::SM75 { 8 } else { 7 }]);
        if !f.maybe() {
            return f.d().b("a", F32.uncached());
        }
        let (float, name, code) = f.fork(&[(FloatType::F16, ".F16", 1), (FloatType::Bf16, ".BF16", 2)]);
        let (since, code) = if f.arch >= Arch::SM90 || code == 2 { (Arch::SM90, code) } else { (Arch::SM75, 2) };
        f.since(since).text(name).fix(72..74, code).implies(float).d().half_source(float)
    }),
    row(DoubleAdd, 0x029, |f| f.alu("DADD", ANY_C).rounding().d().a("a", F64).c("b", F64)),
    row(DoubleMul, 0x028, |f| f.alu("DMUL", ANY_B).rounding().d().a("a", F64).b("b", F64)),
    row(DoubleMulAdd, 0x02b, |f| f.alu("DFMA", ANY_B_OR_C).rounding().d().a("a", F64).b("b", F64).c("c", F64)),
    row(DoubleCompare, 0x02a, |f| {
        compare(f.alu("DSETP", ANY_C), ["MIN", "MAX"])
            .bool_op(74)
            .p()
            .q()
            .a("a", F64)
            .wide("b", F64, 124)
            .test("combine")
    }),
    row(HalfAdd, 0x030, |f| {
        let wide = f.alu("HADD2", ANY_C).switch(78, ".F32", Flag::WideResult);
        let kind = if wide { halves(f.only_if(!f.has_immediate()), false) } else { bfloat(f, 85, Arch::SM90) };
        // From sm_86 on this is only a conversion, and its first source is always -RZ.
        let first = if wide && f.arch >= Arch::SM86 { kind.without_absolute().uncached() } else { kind };
        saturate(f.flush()).d().a("a", first).wide("b", kind, 124)
    }),
    row(HalfMul, 0x032, |f| {
        let kind = bfloat(f.alu("HMUL2", ANY_B), 85, Arch::SM90);
        saturate(subnormals(f)).d().a("a", kind).b("b", kind)
    }),
    row(HalfMulAdd, 0x031, |f| {
        let kind = bfloat(f.alu("HFMA2", ANY_B_OR_C), 85, Arch::SM80);
        let out_of_bounds = f.arch >= Arch::SM90;
        half_multiply_add(f, kind, out_of_bounds)
    }),
    row(HalfMulAdd, 0x035, |f| {
        f.since(Arch::SM80).alu("HFMA2", ANY_B_OR_C).text(".MMA").implies(Flag::MatrixPipe);
        let bfloat = f.arch >= Arch::SM90 && f.switch(85, ".BF16_V2", Flag::Bfloat);
        half_multiply_add(f, Kind::halves(bfloat, 0), false)
    }),
    row(HalfMinMax, 0x040, |f| {
        let kind = bfloat(f.since(Arch::SM80).alu("HMNMX2", ANY_B), 85, Arch::SM80);
        extremum(f).d().a("a", kind).b("b", kind).test("minimum")
    }),
    row(HalfSet, 0x033, |f| {
        let kind = bfloat(f.alu("HSET2", ANY_C), 65, Arch::SM90);
        compare(f.flag(71, "BF", Flag::BoolFloat), ["F", "T"]).flush().bool_op(69);
        f.d().a("a", kind).wide("b", kind, 124).test("combine")
    }),
    row(HalfCompare, 0x034, |f| {
        let kind = bfloat(f.alu("HSETP2", ANY_C), 65, Arch::SM90);
        compare(f, ["F", "T"]).flag(71, "H_AND", Flag::PredicateAnd).flush().bool_op(69);
        f.p().q().a("a", kind).wide("b", kind, 124).test("combine")
    }),
];

const SCALES: Options<Scale> = {
    use Scale::*;
    &[
        (4, "", One),
        (1, "D8", Eighth),
        (2, "D4", Quarter),
        (3, "D2", Half),
        (5, "M2", Two),
        (6, "M4", Four),
        (7, "M8", Eight),
    ]
};

const FUNCTIONS: Options<Function> = &[
    (0, "COS", Function::Cos),
    (1, "SIN", Function::Sin),
    (2, "EX2", Function::Exp2),
    (3, "LG2", Function::Log2),
    (4, "RCP", Function::Reciprocal),
    (5, "RSQ", Function::ReciprocalSqrt),
    (8, "SQRT", Function::Sqrt),
    (9, "TANH", Function::Tanh),
];

/// `ends` names the comparisons that are always false and always true.
fn compare<'a>(f: &'a mut Builder, ends: [&'static str; 2]) -> &'a mut Builder {
    let names =
        [ends[0], "LT", "EQ", "LE", "GT", "NE", "GE", "NUM", "NAN", "LTU", "EQU", "LEU", "GTU", "NEU", "GEU", ends[1]];
    f.numbered::<Compare>(76..80, &names)
}

fn saturate(f: &mut Builder) -> &mut Builder {
    f.flag(77, "SAT", Flag::Saturate)
}

const SUBNORMALS: Options<Option<Flag>> = &[
    (0, "", None),
    (2, "FTZ", Some(Flag::FlushToZero)),
    (1, "FMZ", Some(Flag::ZeroTimesAnything)),
    (3, "OOB", Some(Flag::OutOfBounds)),
];

fn subnormals(f: &mut Builder) -> &mut Builder {
    f.choice(Bits::split(76..77, 80..81), &SUBNORMALS[..3])
}

fn extremum(f: &mut Builder) -> &mut Builder {
    f.flush().added_in(Arch::SM80, |f| f.flag(81, "NAN", Flag::PropagateNan));
    f.added_in(Arch::SM86, |f| f.flag(82, "XORSIGN", Flag::XorSign))
}

fn halves(f: &Builder, bfloat: bool) -> Kind {
    Kind::halves(bfloat, if f.arch < Arch::SM80 { 0b1111 } else { 0b1101 })
}

/// Forks on the element type, where the architecture has a choice.
fn bfloat(f: &mut Builder, bit: u8, since: Arch) -> Kind {
    let bfloat = f.arch >= since && f.switch(bit, ".BF16_V2", Flag::Bfloat);
    halves(f, bfloat)
}

fn half_multiply_add(f: &mut Builder, kind: Kind, out_of_bounds: bool) -> &mut Builder {
    f.choice(Bits::split(76..77, 80..81), &SUBNORMALS[..3 + usize::from(out_of_bounds)]);
    // With RELU the word has a predicate that turns it on.
    if f.arch >= Arch::SM80 && f.switch(79, ".RELU", Flag::Relu) {
        f.fix(87..91, 7)
    } else {
        saturate(f)
    };
    let b = if f.arch >= Arch::SM86 { kind.negating_high() } else { kind };
    f.d().a("a", kind).b("b", b).c("c", kind)
}
