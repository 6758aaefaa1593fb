//! Packed f16 arithmetic, which only sm_53 and Pascal have.

use super::operands::*;
use super::row;
use crate::form::{Builder, Row, Style};
use crate::{Op::*, *};

const PAIR: Kind = F32.styled(Style::F16Pair);
const SWIZZLES: Options<Swizzle> =
    &[(0, "", Swizzle::Both), (1, ".F32", Swizzle::F32), (2, ".H0_H0", Swizzle::Low), (3, ".H1_H1", Swizzle::High)];

pub const ROWS: &[Row] = &[
    row(HalfAdd, |f| {
        let in_registers = short(f, "HADD2", [0x5d10, 0x7a00]);
        output(f).flag(39, "FTZ", Flag::FlushToZero).saturating([if in_registers { 32 } else { 52 }; 3]).rd();
        second(first(f, 43), [56, 54])
    }),
    row(HalfAdd, |f| {
        long(f, "HADD2_32I", 0x2c00).flag(55, "FTZ", Flag::FlushToZero).saturating([52; 3]).rd();
        swizzled(f, "a", A, [56, NO, 53, 122]).rb("b", PAIR)
    }),
    row(HalfMul, |f| {
        let in_registers = short(f, "HMUL2", [0x5d08, 0x7800]);
        output(f).flushing_product([39; 3]).saturating([if in_registers { 32 } else { 52 }; 3]).rd();
        match f.sources {
            Sources::Registers => second(first(f, NO), [NO; 2]),
            Sources::Immediate => first(f, 43).rb("b", PAIR),
            _ => second(first(f, NO), [43, 54]),
        }
    }),
    row(HalfMul, |f| {
        long(f, "HMUL2_32I", 0x2a00).flushing_product([55; 3]).saturating([52; 3]).rd();
        swizzled(f, "a", A, [NO, NO, 53, 122]).rb("b", PAIR)
    }),
    row(HalfMulAdd, |f| {
        output(f.since(Arch::SM53).coded("HFMA2", [0x5d00, 0, 0])).flushing_product([37; 3]).saturating([32; 3]).rd();
        swizzled(f, "a", A, [NO, NO, 47, 122]);
        swizzled(f, "b", B, [31, NO, 28, 123]);
        swizzled(f, "c", C, [30, NO, 35, 124])
    }),
    row(HalfMulAdd, |f| {
        let (sources, opcode) =
            f.fork(&[(Sources::Immediate, 0x7000), (Sources::Constant, 0x7080), (Sources::ConstantC, 0x6080)]);
        f.sources = sources;
        output(f.since(Arch::SM53).coded("HFMA2", [opcode, 0, 0])).flushing_product([57; 3]).saturating([52; 3]).rd();
        swizzled(f, "a", A, [NO, NO, 47, 122]);
        match sources {
            Sources::ConstantC => constant(swizzled(f, "b", C, [56, NO, 53, 123]), "c", [51, NO]),
            Sources::Constant => swizzled(constant(f, "b", [56, NO]), "c", C, [51, NO, 53, 124]),
            _ => swizzled(f.rb("b", PAIR), "c", C, [51, NO, 53, 124]),
        }
    }),
    row(HalfMulAdd, |f| {
        long(f, "HFMA2_32I", 0x2800).flushing_product([55; 3]).rd();
        swizzled(f, "a", A, [NO, NO, 53, 122]).rb("b", PAIR).rc("c", PAIR.neg([52; 3]))
    }),
    row(HalfSet, |f| {
        let [float, comparison, flush] = if short(f, "HSET2", [0x5d18, 0x7c00]) { [49, 35, 50] } else { [53, 49, 54] };
        f.flag(float, "BF", Flag::BoolFloat).numbered::<Compare>(comparison..comparison + 4, &COMPARISONS);
        second(first(f.flushing([flush; 3]).combining().rd(), 43), [56, NO]).tested("combine", C)
    }),
    row(HalfCompare, |f| {
        let [both, comparison] = if short(f, "HSETP2", [0x5d20, 0x7e00]) { [49, 35] } else { [53, 49] };
        f.numbered::<Compare>(comparison..comparison + 4, &COMPARISONS).flag(both, "H_AND", Flag::PredicateAnd);
        second(first(f.flushing([6; 3]).combining().pq(), 43), [56, 54]).tested("combine", C)
    }),
];

/// Takes the opcodes with a register and with an immediate, and says whether this form is the first.
fn short(f: &mut Builder, name: &'static str, [register, immediate]: [u16; 2]) -> bool {
    let (sources, opcode) = f.fork(&[
        (Sources::Registers, register),
        (Sources::Immediate, immediate),
        (Sources::Constant, immediate | 0x80),
    ]);
    f.since(Arch::SM53).coded(name, [opcode, 0, 0]).sources = sources;
    sources == Sources::Registers
}

fn long<'a>(f: &'a mut Builder, name: &'static str, opcode: u16) -> &'a mut Builder {
    f.since(Arch::SM53).long(name, [opcode, 0, 0])
}

fn output(f: &mut Builder) -> &mut Builder {
    let options = [
        (0, "", (Merge::None, None)),
        (1, "F32", (Merge::None, Some(Flag::WideResult))),
        (2, "MRG_H0", (Merge::Low, None)),
        (3, "MRG_H1", (Merge::High, None)),
    ];
    f.choice(49..51, &options)
}

fn swizzled<'a>(
    f: &'a mut Builder,
    name: &str,
    at: At,
    [negate, absolute, swizzle, reuse]: [u8; 4],
) -> &'a mut Builder {
    f.carrying(name, f.gpr(at), PAIR.neg([negate; 3]).abs([absolute; 3]).parts([swizzle; 3], 2, SWIZZLES), reuse)
}

/// A constant is always one f32, which goes to both lanes.
fn constant<'a>(f: &'a mut Builder, name: &str, [negate, absolute]: [u8; 2]) -> &'a mut Builder {
    let kind = PAIR.neg([negate; 3]).abs([absolute; 3]).parts([0; 3], 0, &[(0, "", Swizzle::F32)]);
    f.carrying(name, f.bank_word(), kind, 0)
}

fn first(f: &mut Builder, negate: u8) -> &mut Builder {
    swizzled(f, "a", A, [negate, 44, 47, 122])
}

/// Takes the bits of a constant's signs.
fn second(f: &mut Builder, signs: [u8; 2]) -> &mut Builder {
    match f.sources {
        Sources::Registers => swizzled(f, "b", B, [31, 30, 28, if f.op() == HalfAdd { 124 } else { 123 }]),
        Sources::Immediate => f.rb("b", PAIR),
        _ => constant(f, "b", signs),
    }
}
