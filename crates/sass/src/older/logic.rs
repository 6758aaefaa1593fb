//! Logic, shifts, bit fields and predicates.

use super::operands::*;
use super::row;
use crate::form::{Builder, Field, Row, Style};
use crate::{Op::*, *};

const FUNCTIONS: [&str; 4] = ["AND", "OR", "XOR", "PASS_B"];

pub const ROWS: &[Row] = &[
    row(Logic, |f| {
        f.arithmetic("LOP", [0x5c40, 0xe202, 0x683], ANY_B).listed::<Bitwise>([41, 44, 6], 2, &FUNCTIONS);
        result_test(f.carry_in([43, 46, 5]), 44).rd_cc().ra("a", INT.not([39, 42, 9])).rb("b", INT.not([40, 43, 8]))
    }),
    row(Logic, |f| {
        f.long("LOP32I", [0x0400, 0x2000, 0x382]).listed::<Bitwise>([53, 56, 6], 2, &FUNCTIONS);
        f.carry_in([57, 60, 5]).rd_cc().ra("a", INT.not([55, 58, 9])).rb("b", BITS.not([56, 59, 8]))
    }),
    row(Logic3, |f| {
        let (sources, opcode, extended, table) = f.fork(&[
            (Sources::Registers, 0x5be0, 38, 28),
            (Sources::Immediate, 0x3c00, 57, 48),
            (Sources::Constant, 0x0200, 56, 48),
        ]);
        f.sources = sources;
        f.coded("LOP3", [opcode, 0, 0]).text(".LUT").carry_in([extended; 3]).default("combine", Operand::NOT_PT);
        f.when(sources == Sources::Registers, |f| result_test(f, 36)).rd_cc();
        f.ra("a", INT).rb("b", INT).rc("c", INT).immediate("table", [table; 3], 8)
    }),
    row(ShiftLeft, |f| {
        f.arithmetic("SHL", [0x5c48, 0xe242, 0x603], ANY_B).bit([39, 42, 9], "W", Flag::Wrap);
        f.carry_in([43, 46, 6]).rd_cc().ra("a", INT).rb("count", INT)
    }),
    row(ShiftRight, |f| {
        f.arithmetic("SHR", [0x5c28, 0xe142, 0x583], ANY_B).pick([48, 51, 5], 1, SIGNEDNESS);
        f.bit([39, 42, 9], "W", Flag::Wrap).carry_in([44, 47, 7]).bit([40, 43, 8], "BREV", BitOrder::Reversed);
        f.rd_cc().ra("a", INT).rb("count", INT)
    }),
    row(FunnelShift, |f| {
        let (kinds, right) = (&ANY_B[..2], f.maybe());
        if right {
            f.arithmetic("SHF", [0x5cf8, 0xe7c2, 0], kinds).text(".R").implies(Flag::Right)
        } else {
            f.arithmetic("SHF", [0x5bf8, 0xdfc2, 0], kinds).text(".L").implies(Flag::High)
        };
        f.bit([50, 53, NO], "W", Flag::Wrap);
        f.pick([37, 40, NO], 2, &[(0, "", IntType::U32), (2, "U64", IntType::U64), (3, "S64", IntType::S64)]);
        f.when(right, |f| f.bit([48, 51, NO], "HI", Flag::High)).rd_cc().ra("low", INT);
        if f.sources == Sources::Immediate {
            f.immediate("count", B, 6)
        } else {
            f.rb("count", INT)
        };
        f.rc("high", INT)
    }),
    row(ExtractField, |f| {
        f.arithmetic("BFE", [0x5c00, 0xe002, 0x703], ANY_B).pick([48, 51, 5], 1, SIGNEDNESS);
        f.bit([40, 43, 8], "BREV", BitOrder::Reversed).rd_cc().ra("a", INT).rb("field", INT)
    }),
    row(InsertField, |f| {
        f.arithmetic("BFI", [0x5bf0, 0xdf82, 0x283], ANY_B_OR_C).rd_cc().ra("a", INT).rb("field", INT).rc("c", INT)
    }),
    row(PopCount, |f| f.arithmetic("POPC", [0x5c08, 0, 0], ANY_B).rd().rb("a", INT.not([40; 3]).uncached())),
    row(MaskedPopCount, |f| {
        f.arithmetic("POPC", [0, 0xe042, 0x544], ANY_B).rd().ra("a", INT.not([NO, 42, 9])).rb("b", INT.not([NO, 43, 8]))
    }),
    row(FindLeadingOne, |f| {
        f.arithmetic("FLO", [0x5c30, 0xe182, 0x783], ANY_B).pick([48, 51, 5], 1, SIGNEDNESS);
        f.bit([41, 44, 6], "SH", Flag::ShiftAmount).rd_cc().rb("a", INT.not([40, 43, 8]).uncached())
    }),
    row(PredicateLogic, |f| predicates(f.coded("PSETP", [0x5090, 0x8482, 0x0c4]), Builder::pq)),
    row(PredicateSet, |f| predicates(f.coded("PSET", [0x5088, 0x8442, 0x084]).truth([44, 47, 5]), Builder::rd_cc)),
    row(CodeCompare, |f| codes(f.coded("CSETP", [0x50a0, 0x8502, 0x044]), Builder::pq)),
    row(CodeSet, |f| codes(f.coded("CSET", [0x5098, 0x84c2, 0x004]).truth([44, 47, 5]), Builder::rd_cc)),
    row(PredicatesToRegister, |f| {
        file(part(f.arithmetic("P2R", [0x5ce8, 0xe642, 0x304], ANY_B)).rd(), Flag::ReadsCodes)
            .ra("a", INT)
            .rb("mask", INT)
    }),
    row(RegisterToPredicates, |f| {
        file(f.arithmetic("R2P", [0x5cf0, 0xe682, 0x344], ANY_B), Flag::SetsCodes);
        f.carrying("a", f.gpr(A), INT, 123).suffix(part).rb("mask", INT.styled(Style::Unextended).uncached())
    }),
];

/// The predicates, or the condition codes in their place.
fn file(f: &mut Builder, codes: Flag) -> &mut Builder {
    let (at, count) = (f.span([40, 43, NO], 1), f.of([2, 2, 1]));
    f.next().bare_choice(at, [(0, "PR", None), (1, "CC", Some(codes))].into_iter().take(count))
}

fn part(f: &mut Builder) -> &mut Builder {
    f.pick([41, 44, NO], 2, BYTES)
}

/// On Maxwell, a predicate can say whether the result is zero.
fn result_test(f: &mut Builder, at: u8) -> &mut Builder {
    use ResultTest::*;
    if !f.is_maxwell() {
        f
    } else if f.maybe() {
        f.choice(at..at + 2, &[(3, "NZ", NonZero), (2, "Z", Zero), (1, "T", True), (0, "", False)]);
        f.operand("p", Field { real: true, ..f.pred([48; 3]) })
    } else {
        f.fix(48..51, 7)
    }
}

fn predicates(f: &mut Builder, results: fn(&mut Builder) -> &mut Builder) -> &mut Builder {
    results(f.listed::<Bitwise>([24, 27, 30], 2, &FUNCTIONS[..3]).combining());
    f.tested("a", [12, 14, 20]).tested("b", [29, 32, 26]).tested("combine", C)
}

fn codes(f: &mut Builder, results: fn(&mut Builder) -> &mut Builder) -> &mut Builder {
    results(f.pick(A, 5, &code_tests().collect::<Vec<_>>()).implies(Flag::ReadsCodes).combining());
    f.next().text("CC").tested("combine", C)
}
