//! Single- and double-precision arithmetic.

use super::operands::*;
use super::row;
use crate::form::{Builder, Row};
use crate::{Op::*, *};

const FLUSH: At = [44, 47, 5];
const ROUNDING: At = [39, 42, 55];

/// The sources of an addition, a minimum or a maximum.
const fn first(kind: Kind) -> Kind {
    kind.neg([48, 51, 9]).abs([46, 49, 7])
}

pub const fn second(kind: Kind) -> Kind {
    kind.neg([45, 48, 8]).abs([49, 52, 6])
}

pub const ROWS: &[Row] = &[
    row(FloatAdd, |f| {
        f.arithmetic("FADD", [0x5c58, 0xe2c2, 0x500], ANY_B).flushing(FLUSH).rounded(ROUNDING).saturating([50, 53, 49]);
        f.rd_cc().ra("a", first(F32)).rb("b", second(F32))
    }),
    row(FloatAdd, |f| {
        f.long("FADD32I", [0x0800, 0x4000, 0x282]).flushing([55, 58, 5]).rd_cc();
        f.ra("a", F32.neg([56, 59, 9]).abs([54, 57, 7])).rb("b", F32.neg([53, 56, 8]).abs([57, 60, 6]))
    }),
    row(FloatMul, |f| {
        use Scale::*;
        let scales = [
            (0, "", One),
            (1, "D2", Half),
            (2, "D4", Quarter),
            (3, "D8", Eighth),
            (4, "M8", Eight),
            (5, "M4", Four),
            (6, "M2", Two),
        ];
        f.arithmetic("FMUL", [0x5c68, 0xe342, 0x580], ANY_B).flushing_product([44, 47, 6]).pick(
            [41, 44, 49],
            3,
            &scales,
        );
        f.rounded(ROUNDING).saturating([50, 53, 5]).rd_cc().ra("a", F32).rb("b", F32.neg([48, 51, 57]))
    }),
    row(FloatMul, |f| {
        f.long("FMUL32I", [0x1e00, 0x2002, 0x302]).flushing_product([53, 56, 6]).saturating([55, 58, 5]);
        f.rd_cc().ra("a", F32).rb("b", F32)
    }),
    row(FloatMulAdd, |f| {
        f.arithmetic("FFMA", [0x5980, 0xcc02, 0x300], ANY_B_OR_C).flushing_product([53, 56, 6]).rounded([51, 54, 55]);
        fused(f.saturating([50, 53, 5]), F32)
    }),
    row(FloatMulAdd, |f| {
        f.long("FFMA32I", [0x0c00, 0x6000, 0x202]).flushing_product([53, 56, 6]).saturating([55, 58, 5]).rd_cc();
        f.ra("a", F32.neg([56, 59, 9])).rb("b", F32).rc("c", F32.neg([57, 60, 8]))
    }),
    row(FloatMinMax, |f| extremum(f.arithmetic("FMNMX", [0x5c60, 0xe302, 0x080], ANY_B).flushing(FLUSH), F32)),
    row(FloatCompare, |f| {
        compare(comparison(f.arithmetic("FSETP", [0x5bb0, 0xdd82, 0x200], ANY_B)).flushing([47, 50, 59]), F32)
    }),
    row(FloatSet, |f| {
        set(
            comparison(f.arithmetic("FSET", [0x5800, 0xc002, 0x100], ANY_B).truth([52, 55, 5])).flushing([55, 58, 59]),
            F32,
        )
    }),
    row(SelectByFloat, |f| {
        let comparisons = COMPARISONS.map(|name| if name == "GT" { "" } else { name });
        f.arithmetic("FCMP", [0x5ba0, 0xdd02, 0x380], ANY_B_OR_C).listed::<Compare>([48, 51, 55], 4, &comparisons);
        f.flushing([47, 50, 5]);
        f.rd().ra("a", F32).rb("b", F32).rc("c", F32)
    }),
    row(FloatCheckDivide, |f| {
        f.arithmetic("FCHK", [0x5c88, 0xe442, 0], ANY_B).text(".DIVIDE").written("p", [3, 5, NO]);
        f.ra("a", first(F32)).rb("b", second(F32))
    }),
    row(RangeReduce, |f| {
        f.arithmetic("RRO", [0x5c90, 0xe482, 0x600], ANY_B);
        f.pick([39, 42, 5], 1, &[(0, "SINCOS", Function::Sin), (1, "EX2", Function::Exp2)]).rd().rb("a", second(F32))
    }),
    row(Transcendental, |f| {
        let functions = ["COS", "SIN", "EX2", "LG2", "RCP", "RSQ", "RCP64H", "RSQ64H", "SQRT"];
        let count = if f.arch >= Arch::SM52 { 9 } else { 8 };
        f.coded("MUFU", [0x5080, 0x8402, 0xc80]).listed::<Function>(B, 4, &functions[..count]);
        f.saturating([50, 53, 5]).rd().ra("a", first(F32).uncached())
    }),
    row(DoubleAdd, |f| {
        f.arithmetic("DADD", [0x5c70, 0xe382, 0x481], ANY_B).rounded(ROUNDING);
        f.rd_cc().ra("a", first(F64)).rb("b", second(F64))
    }),
    row(DoubleMul, |f| {
        f.arithmetic("DMUL", [0x5c80, 0xe402, 0x501], ANY_B).rounded(ROUNDING);
        f.rd_cc().ra("a", F64).rb("b", F64.neg([48, 51, 9]))
    }),
    row(DoubleMulAdd, |f| fused(f.arithmetic("DFMA", [0x5b70, 0xdb82, 0x201], ANY_B_OR_C).rounded([50, 53, 55]), F64)),
    row(DoubleMinMax, |f| extremum(f.arithmetic("DMNMX", [0x5c50, 0xe282, 0x081], ANY_B), F64)),
    row(DoubleCompare, |f| {
        compare(comparison(f.arithmetic("DSETP", [0x5b80, 0xdc02, 0x181], ANY_B)), F64);
        // From Volta on, these two stand for a minimum and a maximum.
        f.require(|compare| !compare.has(Compare::False) && !compare.has(Compare::True))
    }),
    row(DoubleSet, |f| set(comparison(f.arithmetic("DSET", [0x5900, 0xc802, 0x101], ANY_B).truth([52, 55, 5])), F64)),
];

fn fused(f: &mut Builder, kind: Kind) -> &mut Builder {
    f.rd_cc().ra("a", kind).rb("b", kind.neg([48, 51, 9])).rc("c", kind.neg([49, 52, 8]))
}

fn extremum(f: &mut Builder, kind: Kind) -> &mut Builder {
    f.rd_cc().ra("a", first(kind)).rb("b", second(kind)).tested("minimum", C)
}

fn comparison(f: &mut Builder) -> &mut Builder {
    f.listed::<Compare>([48, 51, 55], 4, &COMPARISONS)
}

fn compare(f: &mut Builder, kind: Kind) -> &mut Builder {
    f.combining().pq().ra("a", kind.neg([43, 46, 9]).abs([7, 9, 7]));
    f.rb("b", kind.neg([6, 8, 8]).abs([44, 47, 6])).tested("combine", C)
}

fn set(f: &mut Builder, kind: Kind) -> &mut Builder {
    f.combining().rd_cc().ra("a", kind.neg([43, 46, 9]).abs([54, 57, 7]));
    f.rb("b", kind.neg([53, 56, 8]).abs([44, 47, 6])).tested("combine", C)
}
