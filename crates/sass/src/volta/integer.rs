//! Moves, integer arithmetic and logic.

use super::operands::*;
use super::row;
use crate::form::{Bits, Builder, Row};
use crate::{Op::*, *};

/// Where an op has no use for a predicate, ptxas still writes PT or `!PT` there.
const PT: u64 = 7;
const NOT_PT: u64 = 15;

pub const ROWS: &[Row] = &[
    row(Move, 0x002, |f| f.alu("MOV", ANY_B).fix(72..76, 0xf).d().b("a", BITS)),
    row(MoveInQuad, 0x002, |f| {
        f.alu("MOV", ANY_B)
            .d()
            .b("a", BITS)
            .operand("lanes", unsigned(72..76))
            .require(|copy| copy.operands[2].value != 0xf)
    }),
    row(Move, 0x882, |f| f.name("UMOV").uniform_datapath().d().operand("a", unsigned(32..64))),
    row(Move, 0xc82, |f| f.name("UMOV").uniform_datapath().set(UNIFORM_BIT).d().operand("a", uniform_gpr(32))),
    row(Select, 0x007, |f| f.either_alu("USEL", ANY_B).d().a("a", BITS).b("b", BITS).test("condition")),
    row(Permute, 0x016, |f| {
        f.either_alu("UPRMT", ANY_B_OR_C);
        f.only_if(!f.uniform || !f.c_is_wide());
        f.when(!f.uniform, |f| f.choice(72..75, PERMUTE_MODES));
        f.d().a("a", BITS).b("selector", BITS).c("b", BITS)
    }),
    row(PredicatesToRegister, 0x003, |f| {
        let (name, file) = datapath_names(f, ["P2R", "UP2UR"]);
        f.alu(name, ANY_B);
        f.only_if(!f.uniform || f.has_immediate());
        f.choice(76..78, BYTES).d().next().text(file).a("a", BITS);
        f.b("mask", if f.arch >= Arch::SM90 || f.uniform { BITS } else { INT })
    }),
    row(RegisterToPredicates, 0x004, |f| {
        let (name, file) = datapath_names(f, ["R2P", "UR2UP"]);
        f.alu(name, ANY_B);
        f.only_if(!f.uniform || f.has_immediate()).next().text(file).a("a", BITS).choice(76..78, BYTES);
        if f.has_immediate() {
            f.default("mask", Operand::immediate(0xff)).optional(|f| f.b("mask", BITS))
        } else {
            f.b("mask", BITS)
        }
    }),
    row(IntAdd3, 0x010, |f| add3(f.either_alu("UIADD3", ANY_B))),
    row(LongAdd3, 0x097, |f| add3(f.since(Arch::SM90).uniform_datapath().alu("UIADD3", ANY_B).text(".64"))),
    row(IntAdd, 0x036, |f| {
        f.since(Arch::SM90)
            .alu("VIADD", ANY_B)
            .flag(73, "16x2", IntType::U16x2)
            .d()
            .a("a", BITS)
            .b("b", BITS.negatable())
    }),
    row(IntMulAdd, 0x024, |f| {
        f.either_alu("UIMAD", ANY_B_OR_C).fix(81..84, PT);
        f.when(!f.uniform, |f| f.alias(&["", ".MOV", ".IADD", ".SHL"], multiply_alias));
        multiply_add(f, false)
    }),
    row(IntMulAddWide, 0x025, |f| multiply_add(f.either_alu("UIMAD", NO_IMMEDIATE_C).text(".WIDE"), true)),
    row(IntMulAddHigh, 0x027, |f| multiply_add(f.since(Arch::SM75).alu("IMAD", NO_IMMEDIATE_C).text(".HI"), true)),
    row(ShiftAdd, 0x011, |f| {
        let high = f.either_alu("ULEA", ANY_B_OR_IMMEDIATE_C).switch(80, ".HI", Flag::High);
        let extended = f.switch(74, ".X", Flag::Extended);
        let has_c = high && !f.switch(73, ".SX32", Flag::SignExtend);
        f.only_if(has_c || !f.c_is_wide());
        // The count lies where the sign of a third source would.
        let b = if f.c_is_wide() { BITS } else { BITS.summand(extended) };
        f.d().optional_p().a("a", BITS.summand(extended)).b("b", b);
        if has_c {
            f.c("c", BITS)
        } else {
            f.fix(64..72, if f.uniform { 63 } else { 255 })
        };
        f.operand("shift", unsigned(75..80));
        if extended { f.test("carry") } else { f.fix(87..91, NOT_PT) }
    }),
    row(IntCompare, 0x00c, |f| {
        f.either_alu("UISETP", ANY_B).choice(76..79, COMPARISONS).choice(73, SIGNEDNESS).bool_op(74);
        let extended = f.switch(72, ".EX", Flag::Extended);
        f.p().q().a("a", INT).b("b", INT).test("combine");
        match extended {
            true if f.arch < Arch::SM80 && !f.uniform => f.optional(|f| f.test_at("low", 68)),
            true => f.test_at("low", 68),
            false => f.fix(68..72, PT),
        }
    }),
    row(IntMinMax, 0x017, |f| {
        f.since(Arch::SM72)
            .before(Arch::SM90)
            .alu("IMNMX", ANY_B)
            .choice(73, SIGNEDNESS)
            .d()
            .a("a", INT)
            .b("b", INT)
            .test("minimum")
    }),
    row(IntMinMax, 0x048, |f| {
        extremum(f.alu("VIMNMX", ANY_B)).fix(81..84, PT).fix(84..87, PT).b("b", INT).test("minimum")
    }),
    row(IntAddMinMax, 0x046, |f| {
        extremum(f.alu("VIADDMNMX", ANY_B_OR_C)).b("b", BITS.negatable()).c("c", BITS).test("minimum")
    }),
    row(IntMinMax3, 0x00f, |f| extremum(f.alu("VIMNMX3", ANY_B)).b("b", BITS).c("c", BITS).test("minimum")),
    row(IntAbs, 0x013, |f| f.alu("IABS", ANY_B).d().b("a", INT)),
    row(AbsDifference, 0x014, |f| {
        f.alu("VABSDIFF", ANY_B_OR_C).choice(73, SIGNEDNESS).d().optional_p().a("a", BITS).b("b", BITS).c("c", BITS)
    }),
    row(AbsDifference4, 0x015, |f| {
        f.alu("VABSDIFF4", ANY_B_OR_C).choice(73, &[(0, "U8", IntType::U8), (1, "", IntType::S8)]);
        f.flag(75, "ACC", Flag::Accumulate).d().optional_p().a("a", BITS).b("b", BITS).c("c", BITS)
    }),
    row(DotProduct, 0x026, |f| {
        use IntType::*;
        f.alu("IDP", NO_IMMEDIATE_B);
        if f.maybe() {
            f.choice(76..78, &[(1, "2A.LO", DotMode::TwoLow), (3, "2A.HI", DotMode::TwoHigh)]);
            f.choice(73, &[(0, "U16", U16), (1, "S16", S16)]);
        } else {
            f.text(".4A").choice(73, &[(0, "U8", U8), (1, "S8", S8)]);
        }
        let c = if f.arch >= Arch::SM75 { BITS.negatable() } else { BITS };
        f.choice(74, &[(0, "U8", Source(U8)), (1, "S8", Source(S8))]).d().a("a", BITS).b("b", BITS).c("c", c)
    }),
    row(Logic3, 0x012, |f| {
        f.either_alu("ULOP3", ANY_B).text(".LUT").flag(80, "PAND", Flag::PredicateAnd).optional_p().d();
        f.a("a", BITS).b("b", BITS).c("c", BITS).operand("table", unsigned(72..80)).test("combine")
    }),
    row(PredicateLogic3, 0x81c, |f| {
        let (name, _) = datapath_names(f, ["PLOP3", "UPLOP3"]);
        f.name(name).text(".LUT").p().q().test("a").test_at("b", 77);
        let uniform = f.uniform;
        if uniform || f.maybe() {
            f.since(Arch::SM75).fix(67, u64::from(!uniform)).operand("c", tested(uniform_predicate(68), 68))
        } else {
            f.test_at("c", 68)
        };
        tables(f, Bits::split(64..67, 72..77))
    }),
    row(PredicateLogic3, 0x01d, |f| tables(sign_of_b(signs(f).test("a")).test_at("c", 68), 72..80)),
    row(PredicateLogic3, 0x01e, |f| tables(sign_of_b(signs(f).test("a")).c("c", BITS).text(".SIGN"), 72..80)),
    row(PredicateLogic3, 0x01f, |f| {
        tables(sign_of_b(signs(f).a("a", BITS).text(".SIGN")).c("c", BITS).text(".SIGN"), 72..80)
    }),
    row(FunnelShift, 0x019, |f| {
        use IntType::*;
        f.either_alu("USHF", ANY_B_OR_C).choice(76, &[(0, "L", None), (1, "R", Some(Flag::Right))]).flag(
            75,
            "W",
            Flag::Wrap,
        );
        f.choice(73..75, &[(3, "U32", U32), (2, "S32", S32), (1, "U64", U64), (0, "S64", S64)]).flag(
            80,
            "HI",
            Flag::High,
        );
        f.d().a("low", BITS).b("count", BITS).c("high", BITS)
    }),
    row(BitMask, 0x01b, |f| {
        f.either_alu("UBMSK", ANY_B).flag(75, "W", Flag::Wrap).d().a("position", BITS).b("width", BITS)
    }),
    row(ExtendBits, 0x01a, |f| {
        f.either_alu("USGXT", ANY_B).flag(75, "W", Flag::Wrap).choice(73, SIGNEDNESS).d().a("a", BITS).b("width", BITS)
    }),
    row(BitReverse, 0x101, |f| f.alu("BREV", ANY_B).d().b("a", BITS.uncached())),
    row(BitReverse, 0x0be, |f| f.uniform_datapath().alu("UBREV", ANY_B).d().b("a", BITS)),
    row(PopCount, 0x109, |f| f.alu("POPC", ANY_B).d().b("a", BITS.uncached().invertible())),
    row(PopCount, 0x0bf, |f| f.uniform_datapath().alu("UPOPC", ANY_B).d().b("a", BITS.invertible())),
    row(FindLeadingOne, 0x100, |f| find_leading_one(f.alu("FLO", ANY_B))),
    row(FindLeadingOne, 0x0bd, |f| find_leading_one(f.uniform_datapath().alu("UFLO", ANY_B))),
];

const COMPARISONS: Options<Compare> = {
    use Compare::*;
    &[
        (1, "LT", Lt),
        (2, "EQ", Eq),
        (3, "LE", Le),
        (4, "GT", Gt),
        (5, "NE", Ne),
        (6, "GE", Ge),
        (0, "F", False),
        (7, "T", True),
    ]
};

const PERMUTE_MODES: Options<PermuteMode> = &[
    (0, "", PermuteMode::Index),
    (1, "F4E", PermuteMode::Forward),
    (2, "B4E", PermuteMode::Backward),
    (3, "RC8", PermuteMode::Replicate8),
    (4, "ECL", PermuteMode::ClampLeft),
    (5, "ECR", PermuteMode::ClampRight),
    (6, "RC16", PermuteMode::Replicate16),
];

/// Forks on the datapath, and gives its mnemonic and the name of its predicate file.
fn datapath_names(f: &mut Builder, [per_lane, uniform]: [&'static str; 2]) -> (&'static str, &'static str) {
    if f.maybe() {
        f.uniform_datapath().set(7);
        (uniform, "UPR")
    } else {
        (per_lane, "PR")
    }
}

fn add3(f: &mut Builder) -> &mut Builder {
    let extended = f.switch(74, ".X", Flag::Extended);
    let summand = INT.summand(extended);
    f.d().optional_before(Some("q"), Builder::p).optional(Builder::q).a("a", summand).b("b", summand).c("c", summand);
    if extended { f.test("carry").test_at("second_carry", 77) } else { f.fix(87..91, NOT_PT).fix(77..81, NOT_PT) }
}

fn multiply_add(f: &mut Builder, carries_out: bool) -> &mut Builder {
    let extended = f.choice(73, SIGNEDNESS).switch(74, ".X", Flag::Extended);
    f.d().when(carries_out, Builder::optional_p).a("a", INT).b("b", INT).c("c", INT.summand(extended));
    if extended { f.test("carry") } else { f.fix(87..91, NOT_PT) }
}

/// nvdisasm names what a multiply-add amounts to, unless it has a uniform source or a carry.
fn multiply_alias(instruction: &Instruction) -> usize {
    let [_, _, a, b, c, ..] = instruction.operands;
    let factor = (b.kind == OperandKind::Immediate).then_some(b.value);
    if instruction.has(Flag::Extended) || [b.kind, c.kind].contains(&OperandKind::UniformGpr) {
        return 0;
    }
    match factor {
        _ if a.is_hardwired() || b.is_hardwired() => 1,
        Some(0) => 1,
        Some(1) => 2 - usize::from(c.is_hardwired()),
        Some(0x1_0000 | 0x8000_0000) => 0,
        Some(factor) if factor.is_power_of_two() && c.is_hardwired() => 3,
        _ => 0,
    }
}

/// Hopper's minimum and maximum, up to the first source.
fn extremum(f: &mut Builder) -> &mut Builder {
    use IntType::*;
    f.since(Arch::SM90).choice(72..74, &[(1, "", S32), (0, "U32", U32), (3, "S16x2", S16x2), (2, "U16x2", U16x2)]);
    f.flag(76, "RELU", Flag::Relu).d().a("a", INT)
}

/// The start of a `PLOP3` that takes registers' signs.
fn signs(f: &mut Builder) -> &mut Builder {
    f.alu("PLOP3", NO_IMMEDIATE_B).text(".LUT").p().q()
}

fn sign_of_b(f: &mut Builder) -> &mut Builder {
    f.b("b", BITS.with_parts()).text(".SIGN")
}

fn tables(f: &mut Builder, first: impl Into<Bits>) -> &mut Builder {
    f.operand("p_table", unsigned(first)).operand("q_table", unsigned(16..24))
}

fn find_leading_one(f: &mut Builder) -> &mut Builder {
    f.choice(73, SIGNEDNESS).flag(74, "SH", Flag::ShiftAmount).d().optional_p().b("a", BITS.uncached().invertible())
}
