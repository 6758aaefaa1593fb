//! Special registers, and ops across the lanes of a warp.

use super::operands::*;
use super::row;
use crate::form::{Builder, Row, Style, names};
use crate::{Op::*, *};

pub const ROWS: &[Row] = &[
    row(ReadSpecial, 0x919, |f| special(f.name("S2R"))),
    row(ReadSpecial, 0x9c3, |f| special(f.name("S2UR").uniform_datapath())),
    row(ReadSpecialPair, 0x805, |f| {
        special(f.name("CS2R").choice(80, &[(1, "", None), (0, "32", Some(Flag::Narrow))]))
    }),
    row(ToUniform, 0x3c2, |f| to_uniform(f.since(Arch::SM75).before(Arch::SM90), BITS.uncached())),
    row(ToUniform, 0x2ca, |f| to_uniform(f.since(Arch::SM90), BITS)),
    row(Shuffle, 0x189, |f| {
        use ShuffleMode::*;
        f.name("SHFL").choice(58..60, &[(0, "IDX", Index), (1, "UP", Up), (2, "DOWN", Down), (3, "BFLY", Butterfly)]);
        let (lane, clamp) = (unsigned(53..58), unsigned(40..53));
        let (variant, lane, clamp) =
            f.fork(&[(7, lane, clamp), (2, gpr(32), clamp), (4, lane, gpr(64)), (1, gpr(32), gpr(64))]);
        f.fix(9..12, variant).p().d().operand("a", gpr(24)).operand("lane", lane).operand("clamp", clamp)
    }),
    row(Vote, 0x806, |f| f.name("VOTE").choice(72..74, VOTES).optional(Builder::d).p().test("a")),
    row(Vote, 0x886, |f| {
        f.since(Arch::SM75).name("VOTEU").choice(72..74, VOTES).optional(|f| f.operand("d", uniform_gpr(16)));
        f.operand("p", uniform_predicate(81)).test("a")
    }),
    row(Match, 0x3a1, |f| {
        let all = f.name("MATCH").maybe();
        if all {
            f.text(".ALL").implies(Flag::All)
        } else {
            f.text(".ANY").set(79).fix(81..84, 7)
        };
        f.choice(73, &[(0, "", IntType::U32), (0, "", IntType::S32), (1, "U64", IntType::U64)]);
        f.when(all, Builder::p).d().operand("a", gpr(24))
    }),
    row(WarpReduce, 0x3c4, |f| {
        use Reduction::*;
        f.since(Arch::SM80).name("REDUX");
        f.choice(
            78..81,
            &[(0, "", And), (1, "OR", Or), (2, "XOR", Xor), (3, "SUM", Sum), (4, "MIN", Min), (5, "MAX", Max)],
        );
        f.choice(73, &[(0, "", IntType::U32), (1, "S32", IntType::S32)])
            .operand("d", uniform_gpr(16))
            .operand("a", gpr(24))
    }),
    row(Elect, 0x82f, |f| f.since(Arch::SM90).name("ELECT").p().operand("d", uniform_gpr(16)).test("condition")),
    row(SetSharedSize, 0x9c9, |f| {
        f.since(Arch::SM90).name("USETSHMSZ").uniform_guard().set(UNIFORM_BIT).default("size", Operand::immediate(0));
        if f.switch(72, ".FLUSH", Flag::Clear) { f } else { f.operand("size", unsigned(32..52)) }
    }),
    row(GrowRegisters, 0x9c8, |f| register_pool(f, 6, ".TRY_ALLOC.CTAPOOL").p().operand("count", unsigned(32..42))),
    row(ShrinkRegisters, 0x9c8, |f| {
        register_pool(f, 5, ".DEALLOC.CTAPOOL").fix(81..84, 7).operand("count", unsigned(32..42))
    }),
];

const VOTES: Options<VoteMode> = &[(0, "ALL", VoteMode::All), (1, "ANY", VoteMode::Any), (2, "EQ", VoteMode::Equal)];

fn special(f: &mut Builder) -> &mut Builder {
    f.d().operand("register", field(OperandKind::Special, 72..80));
    if f.arch >= Arch::SM90 {
        f.require(|read| names::special(read.operands[1].value, Style::Plain).is_some())
    } else {
        f.require(|read| {
            names::special(read.operands[1].value, Style::Plain).is_some()
                && !(128..255).contains(&read.operands[1].value)
        })
    }
}

fn to_uniform(f: &mut Builder, kind: Kind) -> &mut Builder {
    if f.name("R2UR").switch(84, ".OR", Flag::Any) {
        f.p()
    } else {
        f.optional_p()
    };
    f.operand("d", uniform_gpr(16)).a("a", kind)
}

fn register_pool<'a>(f: &'a mut Builder, code: u64, text: &'static str) -> &'a mut Builder {
    f.since(Arch::SM90A).name("USETMAXREG").uniform_datapath().set(UNIFORM_BIT).fix(72..75, code).text(text)
}
