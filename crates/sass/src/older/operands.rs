//! The operand patterns that rows share.

use std::ops::Range;

use crate::form::{Bits, Builder, Code, Field, Style};
use crate::*;

/// A bit's position in each encoding: Maxwell's, GK110's and Fermi's.
pub type At = [u8; 3];
/// The encoding lacks it.
pub const NO: u8 = 255;
const NOWHERE: At = [NO; 3];

/// An opcode in each encoding, or zero. Maxwell's is the top 16 bits, GK110's the top 12 and then the lowest 4, and
/// Fermi's the top 8 and the lowest 4. For arithmetic it is that of the form on registers.
pub type Opcodes = [u16; 3];

pub type Options<M> = &'static [(u64, &'static str, M)];

/// The places of the four registers.
pub const D: At = [0, 2, 14];
pub const A: At = [8, 10, 20];
pub const B: At = [20, 23, 26];
pub const C: At = [39, 42, 49];
/// Those of `.CC`, in most forms and in those with a long immediate.
pub const CC: At = [47, 50, 48];
pub const LONG_CC: At = [52, 55, 58];

/// Which source of an arithmetic form is not a register. Where it is `c`, the register `b` takes its place.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sources {
    Registers,
    Immediate,
    Constant,
    ConstantC,
    /// An immediate of 32 bits.
    Long,
}

pub const ANY_B: &[Sources] = &[Sources::Registers, Sources::Immediate, Sources::Constant];
pub const ANY_B_OR_C: &[Sources] = &[Sources::Registers, Sources::Immediate, Sources::Constant, Sources::ConstantC];

/// What a source may carry, and how it is written if it is an immediate.
#[derive(Clone, Copy)]
pub struct Kind {
    pub style: Style,
    negate: At,
    absolute: At,
    invert: At,
    cached: bool,
    parts: Options<Swizzle>,
    parts_at: (At, u8),
    spaced: bool,
}

pub const INT: Kind = Kind {
    style: Style::Signed,
    negate: NOWHERE,
    absolute: NOWHERE,
    invert: NOWHERE,
    cached: true,
    parts: &[],
    parts_at: (NOWHERE, 0),
    spaced: false,
};
pub const BITS: Kind = Kind { style: Style::Plain, ..INT };
pub const F32: Kind = Kind { style: Style::F32, ..INT };
pub const F64: Kind = Kind { style: Style::F64, ..INT };

impl Kind {
    pub const fn neg(self, negate: At) -> Kind {
        Kind { negate, ..self }
    }

    pub const fn abs(self, absolute: At) -> Kind {
        Kind { absolute, ..self }
    }

    pub const fn not(self, invert: At) -> Kind {
        Kind { invert, ..self }
    }

    pub const fn styled(self, style: Style) -> Kind {
        Kind { style, ..self }
    }

    /// For ops that have no operand cache.
    pub const fn uncached(self) -> Kind {
        Kind { cached: false, ..self }
    }

    /// nvdisasm writes a space in a constant of which a part may be selected.
    pub const fn spaced(self) -> Kind {
        Kind { spaced: true, ..self }
    }

    pub const fn parts(self, at: At, width: u8, parts: Options<Swizzle>) -> Kind {
        Kind { parts, parts_at: (at, width), ..self }
    }
}

pub fn field(kind: OperandKind, bits: impl Into<Bits>) -> Field {
    Field { kind, bits: bits.into(), ..Field::default() }
}

pub const SIGNEDNESS: Options<IntType> = &[(1, "", IntType::S32), (0, "U32", IntType::U32)];
pub const BYTES: Options<Part> =
    &[(0, "", Part::First), (1, "B1", Part::Second), (2, "B2", Part::Third), (3, "B3", Part::Fourth)];
pub const COMPARISONS: [&str; 16] =
    ["F", "LT", "EQ", "LE", "GT", "NE", "GE", "NUM", "NAN", "LTU", "EQU", "LEU", "GTU", "NEU", "GEU", "T"];
/// The tests of the condition codes whose codes follow those of `COMPARISONS`.
const FLAG_TESTS: [&str; 8] = ["OFF", "LO", "SFF", "LS", "HI", "SFT", "HS", "OFT"];
/// The code of the test that always holds.
pub const ALWAYS: u64 = 15;

pub fn code_tests() -> impl Iterator<Item = (u64, &'static str, CodeTest)> {
    let test = |code: usize| CodeTest::from_index(if code < 16 { (code + 1) % 16 } else { code });
    COMPARISONS.into_iter().chain(FLAG_TESTS).enumerate().map(move |(code, text)| (code as u64, text, test(code)))
}

impl Builder {
    pub fn of<T: Copy>(&self, [maxwell, gk110, fermi]: [T; 3]) -> T {
        match self.arch.encoding() {
            Encoding::Maxwell => maxwell,
            Encoding::Gk110 => gk110,
            _ => fermi,
        }
    }

    pub fn is_maxwell(&self) -> bool {
        self.arch.encoding() == Encoding::Maxwell
    }

    /// A run of bits, which is empty where the encoding lacks it.
    pub fn span(&self, at: At, width: u8) -> Range<u8> {
        match self.of(at) {
            NO => 0..0,
            start => start..start + width,
        }
    }

    /// The mnemonic and the opcode.
    pub fn coded(&mut self, name: &'static str, opcodes: Opcodes) -> &mut Self {
        let (opcode, top) = (u64::from(self.of(opcodes)), self.of([48, 52, 56]));
        self.only_if(opcode != 0).name(name);
        if self.is_maxwell() { self.fix(top..64, opcode) } else { self.fix(Bits::split(0..4, top..64), opcode) }
    }

    /// As `coded`, with a form for each kind of sources. Their opcodes follow from that of the first.
    pub fn arithmetic(&mut self, name: &'static str, [maxwell, gk110, fermi]: Opcodes, all: &[Sources]) -> &mut Self {
        self.sources = self.fork(all);
        let (opcodes, selector) = match self.sources {
            Sources::Registers | Sources::Long => ([maxwell, gk110], 0),
            Sources::Constant => ([maxwell ^ 0x1000, gk110 ^ 0x8000], 1),
            Sources::ConstantC => ([maxwell ^ 0x0800, gk110 ^ 0x4000], 2),
            Sources::Immediate => {
                ([0x3000 | (maxwell & 0x700) << 1 | maxwell & 0xff, 0x8001 | (gk110 & 0x3800) << 1 | gk110 & 0x7f0], 3)
            }
        };
        self.only_if(self.of([maxwell, gk110, fermi]) != 0).coded(name, [opcodes[0], opcodes[1], fermi]);
        self.put([NO, NO, 46], 2, selector)
    }

    /// As `coded`, for a form with a 32-bit immediate.
    pub fn long(&mut self, name: &'static str, opcodes: Opcodes) -> &mut Self {
        self.sources = Sources::Long;
        self.coded(name, opcodes).implies(Flag::Alternate)
    }

    /// Before Maxwell, all but the instructions of the branch unit can end with a `SYNC`.
    pub fn synchronising(&mut self) -> &mut Self {
        let (bit, class, branches) = match self.arch.encoding() {
            Encoding::Maxwell | Encoding::Volta => return self,
            Encoding::Gk110 => (22, Bits::split(0..2, 61..64), 0),
            _ => (4, Bits::from(0..3), 7),
        };
        let can = self.fixed(class) != branches && !matches!(self.op(), Op::Nop | Op::PopToken);
        self.when(can, |f| f.last_modifier(|f| f.flag(bit, "S", Flag::ThenSyncs)))
    }

    pub fn put(&mut self, at: At, width: u8, value: u64) -> &mut Self {
        self.fix(self.span(at, width), value)
    }

    /// A modifier that a bit turns on.
    pub fn bit(&mut self, at: At, text: &'static str, modifier: impl Modifier) -> &mut Self {
        self.pick(at, 1, &[(0, "", None), (1, text, Some(modifier))])
    }

    pub fn pick<M: Modifier>(&mut self, at: At, width: u8, options: &[(u64, &'static str, M)]) -> &mut Self {
        self.when(self.of(at) != NO, |f| f.choice(f.span(at, width), options))
    }

    /// Modifiers that nothing here needs the meaning of, by their codes. A dash is a code that is not valid.
    pub fn setting(&mut self, field: u32, at: At, width: u8, names: &[&'static str]) -> &mut Self {
        let options = (0..).zip(names).filter(|(_, name)| **name != "-");
        self.pick(at, width, &options.map(|(code, &name)| (code, name, Setting { field, code })).collect::<Vec<_>>())
    }

    pub fn carry_in(&mut self, at: At) -> &mut Self {
        self.bit(at, "X", Flag::ReadsCodes)
    }

    pub fn saturating(&mut self, at: At) -> &mut Self {
        self.bit(at, "SAT", Flag::Saturate)
    }

    pub fn flushing(&mut self, at: At) -> &mut Self {
        self.bit(at, "FTZ", Flag::FlushToZero)
    }

    /// `.FTZ`, or in the bit above it `.FMZ`.
    pub fn flushing_product(&mut self, at: At) -> &mut Self {
        self.pick(
            at,
            2,
            &[(0, "", None), (1, "FTZ", Some(Flag::FlushToZero)), (2, "FMZ", Some(Flag::ZeroTimesAnything))],
        )
    }

    /// A choice whose codes are the enum's own numbers.
    pub fn listed<T: Choice>(&mut self, at: At, width: u8, names: &[&'static str]) -> &mut Self {
        self.numbered::<T>(self.span(at, width), names)
    }

    pub fn rounded(&mut self, at: At) -> &mut Self {
        self.listed::<Rounding>(at, 2, &["", "RM", "RP", "RZ"])
    }

    pub fn int_comparison(&mut self, at: At) -> &mut Self {
        self.int_comparison_in(self.span(at, 3))
    }

    pub fn int_comparison_in(&mut self, bits: impl Into<Bits>) -> &mut Self {
        let codes = (0..8).map(|code| (code as u64, if code == 7 { 15 } else { code }));
        self.choice(bits, &codes.map(|(code, n)| (code, COMPARISONS[n], Compare::from_index(n))).collect::<Vec<_>>())
    }

    /// How a comparison is combined with its last source.
    pub fn combining(&mut self) -> &mut Self {
        self.bool_op(self.of([45, 48, 53]))
    }

    pub fn truth(&mut self, at: At) -> &mut Self {
        self.pick(at, 1, &[(0, "", Truth::Mask), (1, "BF", Truth::Float)])
    }

    /// Forks on `.PO`, which is both of two sign bits. Gives what the two sources may then carry.
    pub fn plus_one(&mut self, first: At, second: At, modifier: impl Modifier) -> [Kind; 2] {
        if self.maybe() {
            self.put(first, 1, 1).put(second, 1, 1).text(".PO").implies(modifier);
            return [INT; 2];
        }
        self.require(has_one_negation);
        [INT.neg(first), INT.neg(second)]
    }

    pub fn gpr(&self, at: At) -> Field {
        let (width, code) = self.of([(8, Code::Unsigned), (8, Code::Unsigned), (6, Code::ShortRegister)]);
        Field { code, ..field(OperandKind::Gpr, self.span(at, width)) }
    }

    pub fn pred(&self, at: At) -> Field {
        field(OperandKind::Predicate, self.span(at, 3))
    }

    pub fn number(&self, at: At, width: u8) -> Field {
        field(OperandKind::Immediate, self.span(at, width))
    }

    pub fn reg(&mut self, name: &str, at: At) -> &mut Self {
        self.operand(name, self.gpr(at))
    }

    pub fn immediate(&mut self, name: &str, at: At, width: u8) -> &mut Self {
        self.operand(name, self.number(at, width))
    }

    /// A predicate that cannot be inverted.
    pub fn written(&mut self, name: &str, at: At) -> &mut Self {
        self.operand(name, self.pred(at))
    }

    /// A register in brackets, as an address with no offset is written.
    pub fn bracketed(&mut self, name: &str) -> &mut Self {
        let register = self.gpr(A);
        self.next().text("[").bare_operand(name, register).text("]")
    }

    pub fn rd(&mut self) -> &mut Self {
        self.reg("d", D)
    }

    /// The result, which may set the condition codes.
    pub fn rd_cc(&mut self) -> &mut Self {
        let at = if self.sources == Sources::Long { LONG_CC } else { CC };
        self.rd().suffix(|f| f.bit(at, "CC", Flag::SetsCodes))
    }

    /// The two results of a comparison.
    pub fn pq(&mut self) -> &mut Self {
        self.written("p", [3, 5, 17]).written("q", [0, 2, 14])
    }

    /// A predicate that is read, and may be inverted by the bit above it.
    pub fn tested(&mut self, name: &str, at: At) -> &mut Self {
        self.operand(name, Field { invert: self.of(at).wrapping_add(3), ..self.pred(at) })
    }

    pub fn ra(&mut self, name: &str, kind: Kind) -> &mut Self {
        self.carrying(name, self.gpr(A), kind, 122)
    }

    pub fn rb(&mut self, name: &str, kind: Kind) -> &mut Self {
        let field = match self.sources {
            Sources::Registers => self.gpr(B),
            Sources::ConstantC => self.gpr(C),
            Sources::Constant => self.bank_word(),
            Sources::Long => self.number(B, 32),
            Sources::Immediate => {
                let code = match kind.style {
                    Style::F32 | Style::F64 => Code::TopBits,
                    Style::F16Pair => Code::TopOfHalves,
                    _ => Code::Signed,
                };
                let bits = self.of([Bits::split(20..39, 56..57), Bits::split(23..42, 59..60), Bits::from(26..46)]);
                Field { code, ..field(OperandKind::Immediate, bits) }
            }
        };
        // Some additions pass their second source as a multiply-add does its third.
        self.carrying(name, field, kind, if matches!(self.op(), Op::FloatAdd | Op::DoubleAdd) { 124 } else { 123 })
    }

    pub fn rc(&mut self, name: &str, kind: Kind) -> &mut Self {
        match self.sources {
            Sources::ConstantC => self.carrying(name, self.bank_word(), kind, 0),
            Sources::Long => self.carrying(name, self.gpr(D), kind, 124).require(accumulates),
            _ => self.carrying(name, self.gpr(C), kind, 124),
        }
    }

    pub fn bank_word(&self) -> Field {
        let bank = self.of([Bits::from(34..39), Bits::from(37..42), Bits::split(42..46, 26..27)]);
        Field { code: Code::Words, bank, ..field(OperandKind::Constant, self.span([20, 23, 28], 14)) }
    }

    /// A source with its flags. `reuse` is its bit for Maxwell's operand cache.
    pub fn carrying(&mut self, name: &str, field: Field, kind: Kind, reuse: u8) -> &mut Self {
        let bit = |at: At| Some(self.of(at)).filter(|&bit| bit != NO).unwrap_or(0);
        let is_cached = kind.cached && self.is_maxwell() && field.kind == OperandKind::Gpr;
        let has_parts = self.of(kind.parts_at.0) != NO;
        let field = Field {
            style: kind.style,
            negate: bit(kind.negate),
            absolute: bit(kind.absolute),
            invert: bit(kind.invert),
            reuse: if is_cached { reuse } else { 0 },
            swizzle: self.span(kind.parts_at.0, kind.parts_at.1).into(),
            parts: if has_parts { kind.parts } else { &[] },
            spaced: kind.spaced,
            ..field
        };
        self.operand(name, field)
    }

    /// `[base+offset]`.
    pub fn place(&mut self, offset: Field) -> &mut Self {
        self.next().bare_place(offset)
    }

    pub fn bare_place(&mut self, offset: Field) -> &mut Self {
        self.address("base", (Some(self.gpr(A)), None, offset), |_| true, |f| f)
    }

    /// The same with a signed offset of this many bits.
    pub fn place_at(&mut self, at: At, width: u8) -> &mut Self {
        self.place(self.offset(at, width))
    }

    pub fn offset(&self, at: At, width: u8) -> Field {
        Field { code: Code::Signed, style: Style::Signed, ..self.number(at, width) }
    }
}

pub fn has_one_negation(instruction: &Instruction) -> bool {
    instruction.sources().iter().filter(|source| source.is_negated()).count() < 2
}

/// A long immediate leaves no room for `c`, which must be the result's register.
fn accumulates(instruction: &Instruction) -> bool {
    instruction.operands[0].value == instruction.operands[3].value
        && (instruction.op != Op::WordMulAdd || has_one_negation(instruction))
}
