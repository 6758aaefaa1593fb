//! Conversions.

use super::float::second;
use super::operands::*;
use super::row;
use crate::form::{Bits, Builder, Row};
use crate::{FloatType as Float, IntType::*, Op::*, *};

const RESULT_SIZE: At = [8, 10, 20];
const SOURCE_SIZE: At = [10, 12, 23];
const RESULT_SIGN: At = [12, 14, 7];
const SOURCE_SIGN: At = [13, 15, 9];
const ROUNDING: At = [39, 42, 49];
const FLUSH: At = [44, 47, 55];
const SATURATE: At = [50, 53, 5];
const F2F: Opcodes = [0x5ca8, 0xe542, 0x104];

const FLOATS: Options<Float> = &[(2, ".F32", Float::F32), (3, ".F64", Float::F64), (1, ".F16", Float::F16)];
/// By size, with the sign above it.
const INTS: Options<IntType> = &[
    (0, "U8", U8),
    (4, "S8", S8),
    (1, "U16", U16),
    (5, "S16", S16),
    (2, "U32", U32),
    (6, "S32", S32),
    (3, "U64", U64),
    (7, "S64", S64),
];

pub const ROWS: &[Row] = &[
    row(FloatToFloat, |f| {
        let to = float_type(f.arithmetic("F2F", F2F, ANY_B).flushing(FLUSH), RESULT_SIZE, FLOATS);
        let from = float_type(f, SOURCE_SIZE, FLOATS);
        f.implies((to, Source(from))).when(to != from, |f| f.rounded(ROUNDING));
        float_source(f.saturating(SATURATE), from)
    }),
    row(FloatRound, |f| {
        let float = [f.fork(FLOATS)];
        float_type(f.arithmetic("F2F", F2F, ANY_B).flushing(FLUSH).put([42, 45, 7], 1, 1), RESULT_SIZE, &float);
        let float = float_type(f, SOURCE_SIZE, &float);
        f.implies(float).listed::<Rounding>(ROUNDING, 2, &["ROUND", "FLOOR", "CEIL", "TRUNC"]);
        float_source(f.saturating(SATURATE), float)
    }),
    row(FloatToInt, |f| {
        let types = &INTS[if f.is_maxwell() { 2 } else { 0 }..];
        f.arithmetic("F2I", [0x5cb0, 0xe582, 0x144], ANY_B).flushing(FLUSH);
        f.choice(result_type(f), types);
        let from = float_type(f, SOURCE_SIZE, FLOATS);
        f.implies(from).listed::<Rounding>(ROUNDING, 2, &["", "FLOOR", "CEIL", "TRUNC"]);
        float_source(f, from)
    }),
    row(IntToFloat, |f| {
        let to = float_type(f.arithmetic("I2F", [0x5cb8, 0xe5c2, 0x184], ANY_B), RESULT_SIZE, FLOATS);
        let types = f.fork(INTS.as_chunks::<2>().0);
        int_source(f.choice(source_type(f), &types).implies(to).rounded(ROUNDING), types[0].2)
    }),
    row(ConvertInt, |f| {
        f.arithmetic("I2I", [0x5ce0, 0xe602, 0x1c4], ANY_B);
        f.choice(result_type(f), &INTS[..6]);
        let types = f.fork(INTS[..6].as_chunks::<2>().0);
        f.choice(source_type(f), &types.map(|(code, text, ty)| (code, text, Source(ty))));
        int_source(f.saturating(SATURATE), types[0].2)
    }),
];

fn result_type(f: &Builder) -> Bits {
    Bits::split(f.span(RESULT_SIZE, 2), f.span(RESULT_SIGN, 1))
}

fn source_type(f: &Builder) -> Bits {
    Bits::split(f.span(SOURCE_SIZE, 2), f.span(SOURCE_SIGN, 1))
}

fn float_type(f: &mut Builder, at: At, types: &[(u64, &'static str, Float)]) -> Float {
    let (code, text, float) = f.fork(types);
    f.put(at, 2, code).text(text);
    float
}

fn float_source(f: &mut Builder, float: Float) -> &mut Builder {
    let source = |kind| if f.op() == FloatToInt { second(kind).spaced() } else { second(kind) };
    let (single, double) = (source(F32), source(F64));
    f.rd_cc();
    match float {
        Float::F32 => f.rb("a", single),
        Float::F64 => f.rb("a", double),
        _ => {
            f.only_if(f.sources != Sources::Immediate).rb("a", second(F32).spaced());
            f.suffix(|f| f.bit([41, 44, 56], "H1", Part::Second))
        }
    }
}

fn int_source(f: &mut Builder, ty: IntType) -> &mut Builder {
    // Such an immediate would be the low word here, and is the high word from Volta on.
    f.only_if(ty.bits() < 64 || f.sources != Sources::Immediate).rd_cc().rb("a", second(INT).spaced());
    match ty.bits() {
        8 => f.suffix(|f| f.pick([41, 44, 55], 2, BYTES)),
        16 => f.suffix(|f| f.bit([42, 45, 56], "H1", Part::Second)),
        _ => f,
    }
}
