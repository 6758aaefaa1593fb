//! Moves and integer arithmetic.

use super::operands::*;
use super::row;
use crate::form::{Bits, Builder, Field, Row, Style};
use crate::{Op::*, *};

const HALF: Options<Swizzle> = &[(0, "", Swizzle::Both), (1, ".H1", Swizzle::High)];
const HALVES: Options<Swizzle> = &[(0, "", Swizzle::Both), (1, ".H0", Swizzle::Low), (2, ".H1", Swizzle::High)];

pub const ROWS: &[Row] = &[
    row(Move, |f| copy(f, |f, lanes| f.put(lanes, 4, 0xf))),
    row(MoveInQuad, |f| {
        copy(f, |f, lanes| f.immediate("lanes", lanes, 4)).require(|copy| copy.operands[2].value != 0xf)
    }),
    row(Select, |f| {
        f.arithmetic("SEL", [0x5ca0, 0xe502, 0x204], ANY_B).rd().ra("a", INT).rb("b", INT).tested("condition", C)
    }),
    row(Permute, |f| {
        f.arithmetic("PRMT", [0x5bc0, 0xde02, 0x244], ANY_B_OR_C);
        f.listed::<PermuteMode>([48, 51, 5], 3, &["", "F4E", "B4E", "RC8", "ECL", "ECR", "RC16"]);
        f.rd().ra("a", INT).rb("selector", INT).rc("b", INT)
    }),
    row(IntAdd, |f| {
        let [a, b] =
            f.arithmetic("IADD", [0x5c10, 0xe082, 0x483], ANY_B).plus_one([49, 52, 9], [48, 51, 8], Sum::PlusOne);
        f.saturating([50, 53, 5]).carry_in([43, 46, 6]).rd_cc().ra("a", a).rb("b", b)
    }),
    row(IntAdd, |f| {
        let [a, _] = f.long("IADD32I", [0x1c00, 0x4001, 0x082]).plus_one([56, 59, 9], [55, 58, 8], Sum::PlusOne);
        f.saturating([54, 57, 5]).carry_in([53, 56, 6]).rd_cc().ra("a", a).rb("b", INT)
    }),
    row(IntAdd3, |f| {
        let in_registers = f.arithmetic("IADD3", [0x5cc0, 0, 0], ANY_B).sources == Sources::Registers;
        let source = |sign, part| INT.neg([sign; 3]).parts([if in_registers { part } else { NO }; 3], 2, HALVES);
        let shifts = [(0, "", Sum::Plain), (1, "RS", Sum::ShiftedRight), (2, "LS", Sum::ShiftedLeft)];
        f.when(in_registers, |f| f.choice(37..39, &shifts)).carry_in([48; 3]).rd_cc();
        f.ra("a", source(51, 35)).rb("b", source(50, 33).styled(Style::Unextended)).rc("c", source(49, 31))
    }),
    row(ScaledAdd, |f| {
        let [a, b] =
            f.arithmetic("ISCADD", [0x5c18, 0xe0c2, 0x403], ANY_B).plus_one([49, 52, 56], [48, 51, 55], Sum::PlusOne);
        // ptxas sometimes sets the reuse flag of a third source, which nvdisasm does not show.
        let has_spare_flag = f.is_maxwell() && f.sources == Sources::Registers;
        f.when(has_spare_flag, |f| f.exact_only(|f| f.flag(124, "IDLE", Flag::FilledGap)))
            .rd_cc()
            .ra("a", a)
            .rb("b", b);
        f.immediate("shift", [39, 42, 5], 5)
    }),
    row(ScaledAdd, |f| {
        f.long("ISCADD32I", [0x1400, 0xa000, 0x402]).rd_cc().ra("a", INT).rb("b", INT);
        f.immediate("shift", [53, 56, 5], 5)
    }),
    row(AddressAdd, |f| address_add(f.arithmetic("LEA", [0x5bd0, 0, 0], ANY_B), [46, 45, 39])),
    row(AddressAdd, |f| {
        let (sources, opcode, bits) =
            f.fork(&[(Sources::Registers, 0x5bd8, [38, 37, 28]), (Sources::Constant, 0x1800, [57, 56, 51])]);
        f.sources = sources;
        address_add(f.coded("LEA", [opcode, 0, 0]).text(".HI").implies(Flag::High), bits)
    }),
    row(ShortMulAdd, short_multiply),
    row(WordMul, |f| {
        factor_types(f.arithmetic("IMUL", [0x5c38, 0xe1c2, 0x503], ANY_B), [40, 43, 7], [41, 44, 5]);
        f.bit([39, 42, 6], "HI", Flag::High).rd_cc().ra("a", INT.uncached()).rb("b", INT.uncached())
    }),
    row(WordMul, |f| {
        factor_types(f.long("IMUL32I", [0x1f00, 0x2802, 0x102]), [54, 57, 7], [55, 58, 5]);
        f.bit([53, 56, 6], "HI", Flag::High).rd_cc().ra("a", INT.uncached()).rb("b", INT)
    }),
    row(WordMulAdd, |f| {
        factor_types(f.arithmetic("IMAD", [0x5a00, 0xd002, 0x203], ANY_B_OR_C), [48, 51, 7], [53, 56, 5]);
        let [a, c] = f.bit([54, 57, 6], "HI", Flag::High).plus_one([52, 55, 9], [51, 54, 8], Sum::PlusOne);
        f.saturating([50, 53, 56]).carry_in([49, 52, 55]).rd_cc();
        f.ra("a", a.uncached()).rb("b", INT.uncached()).rc("c", c.uncached())
    }),
    row(WordMulAdd, |f| {
        factor_types(f.long("IMAD32I", [0x1000, 0x8000, 0x002]), [54, 57, 7], [57, 60, 5]);
        let [a, c] = f.bit([53, 56, 6], "HI", Flag::High).plus_one([56, 59, 9], [55, 58, 8], Sum::PlusOne);
        f.rd_cc().ra("a", a.uncached()).rb("b", INT).rc("c", c.uncached())
    }),
    row(IntMinMax, |f| {
        f.arithmetic("IMNMX", [0x5c20, 0xe102, 0x083], ANY_B).pick([48, 51, 5], 1, SIGNEDNESS);
        let later = Some(Flag::ReadsCodes);
        let words = [
            (0, "", (WordOfMany::Only, None)),
            (1, "XLO", (WordOfMany::Low, later)),
            (2, "XMED", (WordOfMany::Middle, later)),
            (3, "XHI", (WordOfMany::High, None)),
        ];
        f.pick([43, 46, 6], 2, &words).rd_cc().ra("a", INT).rb("b", INT).tested("minimum", C)
    }),
    row(AbsDifference, |f| {
        f.arithmetic("ISAD", [0, 0xdf42, 0x383], ANY_B_OR_C).pick([NO, 51, 5], 1, SIGNEDNESS);
        f.rd_cc().ra("a", INT).rb("b", INT).rc("c", INT)
    }),
    row(DotProduct, |f| {
        use IntType::*;
        let (sources, opcode) = f.fork(&[(Sources::Registers, 0x53f8), (Sources::Constant, 0x53d8)]);
        f.sources = sources;
        if f.since(Arch::SM61).coded("IDP", [opcode, 0, 0]).maybe() {
            f.set(48).choice(50, &[(0, "2A.LO", DotMode::TwoLow), (1, "2A.HI", DotMode::TwoHigh)]);
            f.choice(49, &[(0, "U16", U16), (1, "S16", S16)])
        } else {
            f.text(".4A").choice(49, &[(0, "U8", U8), (1, "S8", S8)])
        };
        f.choice(47, &[(0, "U8", Source(U8)), (1, "S8", Source(S8))]).rd().ra("a", INT).rb("b", INT).rc("c", INT)
    }),
    row(IntCompare, |f| {
        compare(f.arithmetic("ISETP", [0x5b60, 0xdb02, 0x183], ANY_B)).pq();
        f.ra("a", INT).rb("b", INT).tested("combine", C)
    }),
    row(IntSet, |f| {
        compare(f.arithmetic("ISET", [0x5b50, 0xda82, 0x103], ANY_B).truth([44, 47, 7])).rd_cc();
        f.ra("a", INT).rb("b", INT).tested("combine", C)
    }),
    row(SelectByInt, |f| {
        f.arithmetic("ICMP", [0x5b40, 0xda02, 0x303], ANY_B_OR_C).int_comparison([49, 52, 55]);
        f.pick([48, 51, 5], 1, SIGNEDNESS).rd().ra("a", INT).rb("b", INT).rc("c", INT)
    }),
];

fn copy(f: &mut Builder, lanes: fn(&mut Builder, At) -> &mut Builder) -> &mut Builder {
    if f.maybe() {
        lanes(f.long("MOV32I", [0x0100, 0x7402, 0x182]).rd().rb("a", BITS), [12, 14, 5])
    } else {
        lanes(f.arithmetic("MOV", [0x5c98, 0xe4c2, 0x284], ANY_B).rd().rb("a", INT), [39, 42, 5])
    }
}

fn compare(f: &mut Builder) -> &mut Builder {
    f.int_comparison([49, 52, 55]).pick([48, 51, 5], 1, SIGNEDNESS).carry_in([43, 46, 6]).combining()
}

fn address_add(f: &mut Builder, [extended, negate, shift]: [u8; 3]) -> &mut Builder {
    f.carry_in([extended; 3]).optional(|f| f.written("p", [48; 3])).rd_cc();
    f.ra("a", INT.neg([negate; 3])).rb("b", INT).when(shift != 39, |f| f.rc("c", INT));
    f.default("shift", Operand::immediate(0)).optional(|f| f.immediate("shift", [shift; 3], 5))
}

/// The types of two factors, by the bits that make them signed. The text leaves out the pair `usual`.
/// Gives the field that `b` has as an immediate of 16 bits.
pub fn type_pair(f: &mut Builder, at: [At; 2], types: [[IntType; 2]; 2], usual: Option<u64>) -> Field {
    // A short immediate is written as its type says, so each type has a form.
    let only = (f.sources == Sources::Immediate && types[1][0].bits() == 16).then(|| f.maybe());
    let options = (0..4).filter(|&code| only.is_none_or(|signed| signed == (code >= 2))).map(|code| {
        let [a, b] = [types[0][code as usize % 2], types[1][code as usize / 2]];
        (code, if usual == Some(code) { String::new() } else { format!(".{a:?}.{b:?}") }, (a, Source(b)))
    });
    f.bare_choice(Bits::split(f.span(at[0], 1), f.span(at[1], 1)), options);
    if only == Some(true) { f.offset(B, 16) } else { f.number(B, 16) }
}

fn factor_types(f: &mut Builder, a: At, b: At) {
    type_pair(f, [a, b], [[IntType::U32, IntType::S32]; 2], Some(3));
}

fn short_multiply(f: &mut Builder) -> &mut Builder {
    // The opcode, then the bits of the shift, the merge, the carry and the half of `b`.
    let (sources, opcode, [shifted, merges, extended, half]) = f.fork(&[
        (Sources::Registers, 0x5b00, [36, 37, 38, 35]),
        (Sources::Immediate, 0x3600, [36, 37, 38, NO]),
        (Sources::Constant, 0x4e00, [55, 56, 54, 52]),
        (Sources::ConstantC, 0x5100, [NO, NO, 54, 52]),
    ]);
    f.sources = sources;
    let immediate =
        type_pair(f.coded("XMAD", [opcode, 0, 0]), [[48; 3], [49; 3]], [[IntType::U16, IntType::S16]; 2], Some(0));
    let addends = ["", "CLO", "CHI", "CSFU", "CBCC"];
    f.bit([shifted; 3], "PSL", Product::Shifted);
    if half == 52 {
        f.numbered::<Addend>(50..52, &addends[..4])
    } else {
        f.numbered::<Addend>(50..53, &addends)
    };
    f.bit([merges; 3], "MRG", Merge::High).carry_in([extended; 3]).rd_cc().ra("a", INT.parts([53; 3], 1, HALF));
    if sources == Sources::Immediate {
        f.operand("b", immediate)
    } else {
        f.rb("b", INT.parts([half; 3], 1, HALF).spaced())
    };
    f.rc("c", INT)
}
