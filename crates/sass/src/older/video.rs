//! The scalar video instructions, which work on a byte, a half or the whole of each source.

use super::integer::type_pair;
use super::operands::*;
use super::row;
use crate::form::{Bits, Builder, Field, Row};
use crate::{IntType::*, Op::*, *};

const SIGNS: [At; 2] = [[48, 51, 6], [49, 52, 5]];
const SATURATE: At = [55, 58, 9];
const RESULT_SIGN: At = [54, 57, 42];
const USUALLY_SIGNED: Options<Signedness> = &[(1, "", Signedness::Signed), (0, "UD", Signedness::Unsigned)];

/// A size of source: its types, and its parts.
type Size = ([IntType; 2], Options<Swizzle>);
/// The sizes of both sources, and the field that `b` has if it is an immediate.
type Shape = ([Size; 2], Field);
const SIZES: [Size; 3] = [
    ([U32, S32], &[(6, "", Swizzle::Both)]),
    ([U16, S16], &[(4, "", Swizzle::Both), (5, ".H1", Swizzle::High)]),
    (
        [U8, S8],
        &[(0, "", Swizzle::Both), (1, ".B1", Swizzle::Byte1), (2, ".B2", Swizzle::Byte2), (3, ".B3", Swizzle::Byte3)],
    ),
];

pub const ROWS: &[Row] = &[
    row(Video, |f| {
        let sizes = types(f.coded("VADD", [0x2000, 0x0001, 0xc04]).pick(RESULT_SIGN, 1, USUALLY_SIGNED), true);
        let [a, b] = f.plus_one([57, 60, 8], [56, 59, 7], VideoOp::AddPlusOne);
        sources(second_op(f.saturating(SATURATE)), sizes, [a, b]).rc("c", INT)
    }),
    row(Video, |f| {
        let sizes = types(f.coded("VMNMX", [0x3a00, 0xe001, 0xc84]).pick(RESULT_SIGN, 1, USUALLY_SIGNED), true);
        f.pick([56, 59, 7], 1, &[(0, "", VideoOp::Min), (1, "MX", VideoOp::Max)]);
        sources(second_op(f.saturating(SATURATE)), sizes, [INT; 2]).rc("c", INT)
    }),
    row(Video, |f| {
        f.coded("VABSDIFF", [0x5400, 0xa002, 0xd04]).implies(VideoOp::Difference);
        let sizes =
            types(f.pick(RESULT_SIGN, 1, &[(0, "", Signedness::Unsigned), (1, "SD", Signedness::Signed)]), true);
        sources(second_op(f.saturating(SATURATE)), sizes, [INT; 2]).rc("c", INT)
    }),
    row(Video, |f| {
        let (name, opcodes, op) = f.fork(&[
            ("VSHR", [0x5600, 0xb002, 0xe04], VideoOp::ShiftRight),
            ("VSHL", [0x5700, 0xb802, 0xe84], VideoOp::ShiftLeft),
        ]);
        let sizes = sizes(f.coded(name, opcodes).implies(op).pick(RESULT_SIGN, 1, USUALLY_SIGNED));
        let (count, usual) = (sizes.0[1].0[0], if f.sources == Sources::Immediate { U16 } else { U32 });
        let options = (0..).zip(sizes.0[0].0).map(|(code, ty)| {
            let text = if (ty, count) == (S32, usual) { String::new() } else { format!(".{ty:?}.{count:?}") };
            (code, text, (ty, Source(count)))
        });
        f.bare_choice(f.span(SIGNS[0], 1), options).bit([49, 52, 7], "W", Flag::Wrap);
        sources(second_op(f.saturating(SATURATE)), sizes, [INT; 2]).rc("c", INT)
    }),
    row(Video, |f| {
        f.coded("VSET", [0x4000, 0x0002, 0xd84]).implies(VideoOp::Compare).int_comparison([54, 57, 7]);
        let sizes = types(f, true);
        sources(second_op(f), sizes, [INT; 2]).rc("c", INT)
    }),
    row(VideoMulAdd, |f| {
        let omits_words = f.arch < Arch::SM60;
        let sizes = types(f.coded("VMAD", [0x5f00, 0xf802, 0xf04]), omits_words);
        let [a, c] = f.plus_one([54, 57, 8], [53, 56, 7], Sum::PlusOne);
        f.listed::<ResultShift>([51, 54, 55], 2, &["", "SHR_7", "SHR_15"]).saturating(SATURATE);
        sources(f.rd_cc(), sizes, [a, INT]).rc("c", c)
    }),
    row(VideoCompare, |f| {
        let sizes = types(f.coded("VSETP", [0x50f0, 0, 0]).int_comparison_in(Bits::split(43..45, 47..48)), true);
        sources(f.combining().pq(), sizes, [INT; 2]).tested("combine", C)
    }),
    row(VideoLanes, lanes),
    row(AbsDifference4, |f| {
        // All four lanes, each from its own bytes.
        f.coded("VABSDIFF4", [0x5018, 0, 0]).fix(28..38, 0x344);
        f.choice(48..50, &[(0, "U8.U8", U8), (3, "", S8)]).flag(53, "ACC", Flag::Accumulate);
        f.rd().ra("a", INT).rb("b", INT).rc("c", INT)
    }),
];

fn lanes(f: &mut Builder) -> &mut Builder {
    use VideoOp::*;
    let (bytes, op) = (f.maybe(), f.fork(&[Add, Average, Min, Max, Difference, Compare]));
    let (name, opcodes) = match (op, bytes) {
        (Add | Average, true) => ("VADD4", [0, 0xd001, 0x804]),
        (Min | Max, true) => ("VMNMX4", [0, 0xf002, 0x844]),
        (Difference, true) => ("VABSDIFF4", [0, 0x8002, 0x884]),
        (_, true) => ("VSET4", [0, 0xe802, 0x8c4]),
        (Add | Average, false) => ("VADD2", [0, 0x2001, 0xa04]),
        (Min | Max, false) => ("VMNMX2", [0, 0xf001, 0xa44]),
        (Difference, false) => ("VABSDIFF2", [0, 0xa802, 0xa84]),
        (_, false) => ("VSET2", [0, 0x1002, 0xac4]),
    };
    let by_size = |four, two| if bytes { four } else { two };
    let subtrahend = [NO, by_size(58, 59), 7];
    let minuend = [NO, by_size(59, 60), 8];
    f.since(Arch::SM30).coded(name, opcodes).implies(op).put([NO, by_size(NO, 53), 47], 1, 1);
    let mut signs = SIGNS;
    if op == Compare {
        signs = [[NO, by_size(51, 41), 6], [NO, by_size(58, 56), 5]];
        let on_gk110 = if bytes { Bits::split(41..42, 52..54) } else { Bits::from(57..60) };
        f.int_comparison_in(f.of([on_gk110, on_gk110, Bits::from(7..10)]));
    } else {
        f.pick([NO, 41, 57], 1, USUALLY_SIGNED).saturating([NO, by_size(53, 58), 9]);
    }
    type_pair(f, signs, [if bytes { [U8, S8] } else { [U16, S16] }; 2], None);
    f.when(op == Max, |f| f.text(".MX").put(subtrahend, 1, 1));
    f.when(op == Average, |f| f.text(".AVRG").put(subtrahend, 2, 3));
    f.bit([NO, if op == Compare && !bytes { 51 } else { 56 }, 46], "ACC", SecondOp::Add).rd();
    let [a, b] = if op == Add { [INT.neg(minuend), INT.neg(subtrahend)] } else { [INT; 2] };
    f.ra("a", a).rb("b", b).rc("c", INT).require(has_one_negation);
    let mask = Bits::split(f.span([NO, 54, 55], 2), f.span([NO, by_size(39, NO), by_size(34, NO)], 2));
    let usual = [("lanes", by_size(15, 3)), ("a_selector", 4), ("b_selector", by_size(4, 14))];
    usual.into_iter().for_each(|(name, value)| _ = f.default(name, Operand::immediate(value.into())));
    f.optional(|f| {
        f.operand("lanes", field(OperandKind::Immediate, mask));
        f.immediate("a_selector", [NO, by_size(35, 37), 40], 4).immediate("b_selector", [NO, by_size(31, 33), 36], 4)
    })
}

/// Forks on the sizes of both sources, and on `b` being an immediate, which has 16 bits.
fn sizes(f: &mut Builder) -> Shape {
    let (a, b) = (f.fork(&SIZES), f.fork(&[Some(SIZES[0]), Some(SIZES[1]), Some(SIZES[2]), None]));
    f.sources = if b.is_some() { Sources::Registers } else { Sources::Immediate };
    f.put([50, 53, 47], 1, b.is_some().into());
    ([a, b.unwrap_or(SIZES[1])], f.number(B, 16))
}

/// The text leaves out a pair of signed words, or of signed halves if not `of_words`.
fn types(f: &mut Builder, of_words: bool) -> Shape {
    let (sizes, bits) = sizes(f);
    let signed = sizes.map(|size| size.0[1]);
    let omits_halves = f.sources == Sources::Immediate && f.op() != VideoCompare;
    let is_usual = of_words && signed == [S32, if omits_halves { S16 } else { S32 }];
    let immediate = type_pair(f, SIGNS, sizes.map(|size| size.0), is_usual.then_some(3));
    (sizes, if matches!(f.mnemonic(), "VADD" | "VMAD") { bits } else { immediate })
}

fn second_op(f: &mut Builder) -> &mut Builder {
    use SecondOp::*;
    let options = [
        (7, "", None),
        (4, "ACC", Add),
        (5, "MIN", Min),
        (6, "MAX", Max),
        (1, "MRG_16L", LowHalf),
        (0, "MRG_16H", HighHalf),
        (2, "MRG_8B0", FirstByte),
        (3, "MRG_8B2", ThirdByte),
    ];
    f.pick([51, 54, 55], 3, &options).rd_cc()
}

fn sources(f: &mut Builder, (sizes, immediate): Shape, [a, b]: [Kind; 2]) -> &mut Builder {
    f.ra("a", a.parts([36, 39, 44], 3, sizes[0].1));
    match f.sources {
        Sources::Immediate => f.operand("b", immediate),
        _ => f.rb("b", b.parts([28, 31, 32], 3, sizes[1].1)),
    }
}
