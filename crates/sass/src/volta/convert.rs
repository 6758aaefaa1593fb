//! Conversions. Those with a 64-bit side have opcodes of their own.

use super::operands::*;
use super::row;
use crate::form::{Bits, Builder, Row};
use crate::{FloatType as Float, IntType::*, Op::*, *};

pub const ROWS: &[Row] = &[
    row(FloatToFloat, 0x104, |f| float_to_float(f, false)),
    row(FloatToFloat, 0x110, |f| float_to_float(f, true)),
    row(FloatToInt, 0x105, |f| float_to_int(f, false)),
    row(FloatToInt, 0x111, |f| float_to_int(f, true)),
    row(IntToFloat, 0x106, |f| int_to_float(f, false)),
    row(IntToFloat, 0x112, |f| int_to_float(f, true)),
    row(FloatRound, 0x107, |f| round(f, &[Float::F32, Float::F16, Float::Bf16])),
    row(FloatRound, 0x113, |f| round(f, &[Float::F64])),
    row(IntToFloatFast, 0x045, |f| {
        f.since(Arch::SM86).alu("I2FP", ANY_B).text(".F32").fix(75..78, 2).fix(84..86, 2);
        let kind = signedness(f, &[(1, "S32", S32), (0, "U32", U32)]);
        f.choice(78..80, &[(0, "", Rounding::Nearest), (3, "RZ", Rounding::Zero)]);
        f.d().b("a", kind)
    }),
    row(FloatPack, 0x03e, float_pack),
    row(FloatToIntPack, 0x043, |f| {
        f.since(Arch::SM86).alu("F2IP", NO_IMMEDIATE_C).choice(76, &[(0, "U8", U8), (1, "S8", S8)]).text(".F32");
        f.choice(78..80, &[(0, "", Rounding::Nearest), (3, "TRUNC", Rounding::Zero)]).flag(74, "NTZ", Flag::NanToZero);
        merged(f.flag(75, "RELU", Flag::Relu).d().a("a", BARE_F32).b("b", BARE_F32))
    }),
    row(IntToInt, 0x038, |f| {
        f.since(Arch::SM75).alu("I2I", ANY_B).choice(76..78, NARROW_INTS).text(".S32.SAT").d().b("a", INT)
    }),
    row(IntPack, 0x039, |f| {
        f.since(Arch::SM72).alu("I2IP", ANY_B);
        let (types, suffix): (&[_], _) = f.fork(&[
            (NARROW_INTS, None),
            (&[(6, "U4", U4), (7, "S4", S4)], Some((2, ".24"))),
            (&[(4, "U2", U2), (5, "S2", S2)], Some((3, ".28"))),
        ]);
        f.choice(76..79, types)
            .text(".S32.SAT")
            .added_in(Arch::SM90, |f| f.set(74))
            .d()
            .a("a", INT)
            .b("b", INT)
            .c("c", INT);
        match suffix {
            Some((code, text)) => f.since(Arch::SM75).fix(72..74, code).text(text),
            None => f.flag(72, "H1", Part::Second),
        }
    }),
];

const NARROW_INTS: Options<IntType> = &[(0, "U8", U8), (1, "S8", S8), (2, "U16", U16), (3, "S16", S16)];

/// A float type's code and its name.
fn float_code(float: Float) -> (u64, &'static str) {
    match float {
        Float::F16 => (1, ".F16"),
        Float::F32 => (2, ".F32"),
        Float::F64 => (3, ".F64"),
        _ => (4, ".BF16"),
    }
}

/// Forks on a float type, whose code lies from bit `at`. Some ops leave F32 unnamed.
fn float_type(f: &mut Builder, types: &[Float], at: u8, name_f32: bool) -> Float {
    let float = f.fork(types);
    let (code, name) = float_code(float);
    f.fix(at..at + 3, code).when(name_f32 || float != Float::F32, |f| f.text(name));
    float
}

const FLOATS: &[Float] = &[Float::F32, Float::F64, Float::F16, Float::Bf16];

fn float_source(f: &mut Builder, float: Float) -> &mut Builder {
    match float {
        Float::F32 => f.b("a", F32.uncached()),
        Float::F64 => f.b("a", F64.uncached()),
        Float::F16 => f.half_source(float),
        _ => f.since(Arch::SM90).half_source(float),
    }
}

fn integer_rounding(f: &mut Builder) -> &mut Builder {
    f.numbered::<Rounding>(78..80, &["", "FLOOR", "CEIL", "TRUNC"])
}

fn float_to_float(f: &mut Builder, wide: bool) -> &mut Builder {
    let to = float_type(f.alu("F2F", ANY_B).flush(), FLOATS, 75, true);
    let from = float_type(f, FLOATS, 84, true);
    let has_bfloat = f.arch >= if from == Float::F32 { Arch::SM80 } else { Arch::SM90 };
    f.only_if(to != from && wide == [to, from].contains(&Float::F64) && (to != Float::Bf16 || has_bfloat));

    float_source(f.implies((to, Source(from))).rounding().d(), from)
}

fn float_to_int(f: &mut Builder, wide: bool) -> &mut Builder {
    let long = f.alu("F2I", ANY_B).flush().maybe();
    let narrow = [(5, "", S32), (4, "U32", U32), (0, "U8", U8), (1, "S8", S8), (2, "U16", U16), (3, "S16", S16)];
    f.choice(Bits::split(72..73, 75..77), if long { &[(7, "S64", S64), (6, "U64", U64)] } else { &narrow });
    let from = float_type(f, FLOATS, 84, false);
    f.only_if(wide == (long || from == Float::F64)).implies(from);
    float_source(integer_rounding(f).flag(77, "NTZ", Flag::NanToZero).d(), from)
}

/// Takes a signed type and an unsigned one. An immediate is written as its type says.
fn signedness(f: &mut Builder, types: &[(u64, &'static str, IntType); 2]) -> Kind {
    let (types, kind) =
        if f.has_immediate() { f.fork(&[(&types[..1], INT), (&types[1..], BITS)]) } else { (&types[..], BITS) };
    f.choice(74, types);
    kind
}

fn int_to_float(f: &mut Builder, wide: bool) -> &mut Builder {
    let to = float_type(f.alu("I2F", ANY_B), FLOATS, 75, false);
    let (size, types) = f.fork(&[
        (2, [(1, "", S32), (0, "U32", U32)]),
        (3, [(1, "S64", S64), (0, "U64", U64)]),
        (1, [(1, "S16", S16), (0, "U16", U16)]),
        (0, [(1, "S8", S8), (0, "U8", U8)]),
    ]);
    f.only_if(wide == (size == 3 || to == Float::F64) && (to != Float::Bf16 || f.arch >= Arch::SM90));
    f.only_if(size >= 2 || !f.has_immediate()).implies(to).fix(84..86, size);
    let kind = signedness(f, &types).uncached();
    f.rounding().d().b("a", if size < 2 { kind.with_parts() } else { kind });
    match size {
        0 => f.choice(60..62, BYTES),
        1 => f.flag(60, "H1", Part::Second),
        _ => f,
    }
}

fn round<'a>(f: &'a mut Builder, types: &[Float]) -> &'a mut Builder {
    let float = float_type(f.alu("FRND", ANY_B).flush(), types, 75, false);
    float_source(integer_rounding(f.fix(84..87, float_code(float).0).implies(float)).d(), float)
}

/// The source `c`, half of which fills the top of a packed result.
fn merged(f: &mut Builder) -> &mut Builder {
    f.c("c", BITS.with_parts()).flag(72, "H1", Part::Second)
}

fn float_pack(f: &mut Builder) -> &mut Builder {
    use {Float::*, PackMode::*};
    let (mode, code, name, since) = f.since(Arch::SM80).fork(&[
        (PackAB, 0, ".PACK_AB", Arch::SM80),
        (MergeC, 1, ".MERGE_C", Arch::SM80),
        (UnpackB, 2, ".UNPACK_B", Arch::SM89),
        (PackB, 3, ".PACK_B", Arch::SM89),
        (UnpackBMergeC, 4, ".UNPACK_B_MERGE_C", Arch::SM89),
        (PackABMergeC, 5, ".PACK_AB_MERGE_C", Arch::SM89),
    ]);
    let has_c = matches!(mode, MergeC | UnpackBMergeC | PackABMergeC);
    f.since(since)
        .alu("F2FP", if has_c { NO_IMMEDIATE_C } else { ANY_B })
        .fix(Bits::split(78..79, 89..91), code)
        .implies(mode);
    f.when(!matches!(mode, PackB | UnpackB), |f| f.flag(77, "SATFINITE", Flag::SaturateFinite)).flag(
        75,
        "RELU",
        Flag::Relu,
    );
    let named = f.arch >= Arch::SM89;
    let halves = [(0, if named { "F16" } else { "" }, F16), (1, "BF16", Bf16)];
    let results: &[_] = match mode {
        PackAB | MergeC => &halves,
        UnpackB => &halves[..1],
        PackB => &[(3, "TF32", Tf32)],
        UnpackBMergeC | PackABMergeC => &[(4, "E5M2", E5m2), (5, "E4M3", E4m3)],
    };
    f.choice(Bits::split(76..77, 86..88), results);

    match mode {
        UnpackB => f.choice(73..75, &[(2, "E5M2", Source(E5m2)), (3, "E4M3", Source(E4m3))]),
        UnpackBMergeC => f.set(73).text(".F16").implies(Source(F16)),
        _ => f.when(named, |f| f.text(".F32")),
    };
    let roundings = [(0, "", Rounding::Nearest), (3, "RZ", Rounding::Zero)];
    f.text(name).choice(79..81, &roundings[..if matches!(mode, PackAB | MergeC | PackB) { 2 } else { 1 }]).d();
    if matches!(mode, PackAB | PackABMergeC) {
        f.a("a", BARE_F32)
    } else {
        f.fix(24..32, 255)
    };
    f.b("b", if mode == UnpackB { BARE_F32.with_parts() } else { BARE_F32 });
    f.when(mode == UnpackB && !f.has_immediate(), |f| f.flag(88, "H1", Part::Second));
    if has_c { merged(f) } else { f.fix(64..72, 255) }
}
