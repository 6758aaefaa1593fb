//! The operand patterns that rows share.

use std::ops::Range;

use crate::form::{Bits, Builder, Code, Field, Style};
use crate::{Arch, BoolOp, Choice, Flag, FloatType, IntType, Modifier, OperandKind, Part, Rounding};

/// Set in most words that name a uniform register.
pub const UNIFORM_BIT: u8 = 91;

/// Values of bits 9 to 11, which say what kind of operand lies at bit 32. `B` and `C` name the source that it is; where
/// it is `c`, the register `b` moves to bit 64.
const REGISTERS: u64 = 1;
const IMMEDIATE_C: u64 = 2;
const CONSTANT_C: u64 = 3;
const IMMEDIATE_B: u64 = 4;
const CONSTANT_B: u64 = 5;
const UNIFORM_B: u64 = 6;
const UNIFORM_C: u64 = 7;

pub const ANY_B: &[u64] = &[REGISTERS, IMMEDIATE_B, UNIFORM_B, CONSTANT_B];
pub const ANY_C: &[u64] = &[REGISTERS, IMMEDIATE_C, UNIFORM_C, CONSTANT_C];
pub const ANY_B_OR_C: &[u64] = &[REGISTERS, IMMEDIATE_B, IMMEDIATE_C, UNIFORM_B, UNIFORM_C, CONSTANT_B, CONSTANT_C];
pub const NO_IMMEDIATE_B: &[u64] = &[REGISTERS, UNIFORM_B, CONSTANT_B];
pub const NO_IMMEDIATE_C: &[u64] = &[REGISTERS, IMMEDIATE_B, UNIFORM_B, UNIFORM_C, CONSTANT_B, CONSTANT_C];
pub const ANY_B_OR_IMMEDIATE_C: &[u64] = &[REGISTERS, IMMEDIATE_B, IMMEDIATE_C, UNIFORM_B, CONSTANT_B];

/// What an arithmetic source may carry, and how it is written if it is an immediate.
#[derive(Clone, Copy)]
pub struct Kind {
    style: Style,
    negate: bool,
    absolute: bool,
    invert: bool,
    reuse: bool,
    /// Its flags lie where the packed ops keep them.
    packed: bool,
    /// A bit for each `Swizzle` that it may have.
    swizzles: u8,
    /// A part of it may be selected.
    parts: bool,
}

pub const BITS: Kind = Kind {
    style: Style::Plain,
    negate: false,
    absolute: false,
    invert: false,
    reuse: true,
    packed: false,
    swizzles: 0,
    parts: false,
};
pub const INT: Kind = Kind { style: Style::Signed, ..BITS };
pub const F32: Kind = Kind { style: Style::F32, negate: true, absolute: true, ..BITS };
pub const F64: Kind = Kind { style: Style::F64, ..F32 };
pub const BARE_F32: Kind = Kind { style: Style::F32, ..BITS };

impl Kind {
    pub const fn negatable(self) -> Kind {
        Kind { negate: true, ..self }
    }

    pub const fn invertible(self) -> Kind {
        Kind { invert: true, ..self }
    }

    /// With carries in, the bit that negates inverts.
    pub const fn summand(self, extended: bool) -> Kind {
        if extended { self.invertible() } else { self.negatable() }
    }

    /// For ops of variable latency, which have no operand cache.
    pub const fn uncached(self) -> Kind {
        Kind { reuse: false, ..self }
    }

    pub const fn with_parts(self) -> Kind {
        Kind { parts: true, ..self }
    }

    pub const fn without_absolute(self) -> Kind {
        Kind { absolute: false, ..self }
    }

    /// Allows `.H0_NH1` where there are swizzles.
    pub const fn negating_high(self) -> Kind {
        Kind { swizzles: if self.swizzles == 0 { 0 } else { self.swizzles | 16 }, ..self }
    }

    pub const fn halves(bfloat: bool, swizzles: u8) -> Kind {
        Kind { style: if bfloat { Style::Bf16Pair } else { Style::F16Pair }, packed: true, swizzles, ..F32 }
    }
}

pub fn field(kind: OperandKind, bits: impl Into<Bits>) -> Field {
    let bank = if kind == OperandKind::Constant { Bits::from(54..59) } else { Bits::default() };
    Field { kind, bits: bits.into(), bank, ..Field::default() }
}

pub fn gpr(at: u8) -> Field {
    field(OperandKind::Gpr, at..at + 8)
}

/// A register that may not be RZ or URZ.
pub fn real(register: Field) -> Field {
    Field { real: true, ..register }
}

pub fn uniform_gpr(at: u8) -> Field {
    field(OperandKind::UniformGpr, at..at + 6)
}

/// A predicate that is written.
pub fn predicate(at: u8) -> Field {
    field(OperandKind::Predicate, at..at + 3)
}

pub fn uniform_predicate(at: u8) -> Field {
    field(OperandKind::UniformPredicate, at..at + 3)
}

/// A predicate that is read, and may be inverted by the bit above it.
pub fn tested(predicate: Field, at: u8) -> Field {
    Field { invert: at + 3, ..predicate }
}

pub fn unsigned(bits: impl Into<Bits>) -> Field {
    field(OperandKind::Immediate, bits)
}

pub fn signed(bits: impl Into<Bits>) -> Field {
    Field { code: Code::Signed, style: Style::Signed, ..unsigned(bits) }
}

/// A constant that is aligned to four bytes.
pub fn constant() -> Field {
    Field { code: Code::Words, ..field(OperandKind::Constant, 40..54) }
}

/// Modifiers, each with its code and its text.
pub type Options<M> = &'static [(u64, &'static str, M)];

pub const SIGNEDNESS: Options<IntType> = &[(1, "", IntType::S32), (0, "U32", IntType::U32)];
pub const BYTES: Options<Part> =
    &[(0, "", Part::First), (1, "B1", Part::Second), (2, "B2", Part::Third), (3, "B3", Part::Fourth)];

impl Builder {
    /// The mnemonic of an arithmetic op, and a form for each of its variants.
    pub fn alu(&mut self, name: &'static str, variants: &[u64]) -> &mut Self {
        let variant = self.fork(variants);
        let names_uniform = matches!(variant, UNIFORM_B | UNIFORM_C);
        self.only_if(!self.uniform || matches!(variant, REGISTERS | IMMEDIATE_B | IMMEDIATE_C))
            .name(name)
            .fix(9..12, variant);
        self.when(names_uniform || self.uniform, |f| f.set(UNIFORM_BIT).since(Arch::SM75))
    }

    /// As `alu`, for an op that the uniform datapath has too. `name` is that one's, with its leading `U`.
    pub fn either_alu(&mut self, name: &'static str, variants: &[u64]) -> &mut Self {
        if self.maybe() { self.uniform_datapath().set(7).alu(name, variants) } else { self.alu(&name[1..], variants) }
    }

    /// A register of the form's datapath.
    pub fn register(&self, at: u8) -> Field {
        if self.uniform { uniform_gpr(at) } else { gpr(at) }
    }

    fn predicate(&self, at: u8) -> Field {
        if self.uniform { uniform_predicate(at) } else { predicate(at) }
    }

    pub fn d(&mut self) -> &mut Self {
        self.operand("d", self.register(16))
    }

    pub fn p(&mut self) -> &mut Self {
        self.operand("p", self.predicate(81))
    }

    pub fn q(&mut self) -> &mut Self {
        self.operand("q", self.predicate(84))
    }

    pub fn optional_p(&mut self) -> &mut Self {
        self.optional(Self::p)
    }

    pub fn test_at(&mut self, name: &str, at: u8) -> &mut Self {
        self.operand(name, tested(self.predicate(at), at))
    }

    /// The predicate source that most ops keep at bit 87.
    pub fn test(&mut self, name: &str) -> &mut Self {
        self.test_at(name, 87)
    }

    pub fn optional_condition(&mut self) -> &mut Self {
        self.optional(|f| f.test("condition"))
    }

    /// The first source, which is always a register.
    pub fn a(&mut self, name: &str, kind: Kind) -> &mut Self {
        self.source(name, kind, self.register(24), [72, 73, 122], 74..76)
    }

    pub fn b(&mut self, name: &str, kind: Kind) -> &mut Self {
        if self.c_is_wide() { self.third(name, kind, 123) } else { self.wide(name, kind, 123) }
    }

    pub fn c(&mut self, name: &str, kind: Kind) -> &mut Self {
        if self.c_is_wide() { self.wide(name, kind, 124) } else { self.third(name, kind, 124) }
    }

    pub fn c_is_wide(&self) -> bool {
        matches!(self.variant(), IMMEDIATE_C | CONSTANT_C | UNIFORM_C)
    }

    pub fn has_immediate(&self) -> bool {
        matches!(self.variant(), IMMEDIATE_B | IMMEDIATE_C)
    }

    /// The only source of an op on one 16-bit float: an immediate, or either half of anything else.
    pub fn half_source(&mut self, float: FloatType) -> &mut Self {
        let kind = Kind {
            style: if float == FloatType::F16 { Style::F16 } else { Style::Bf16 },
            ..F32.uncached().with_parts()
        };
        let selects = !self.has_immediate();
        self.b("a", kind).when(selects, |f| f.suffix(|f| f.flag(60, "H1", Part::Second)))
    }

    /// The source at bit 32, of the kind that the variant says. `reuse` is its bit for the operand cache.
    pub fn wide(&mut self, name: &str, kind: Kind, reuse: u8) -> &mut Self {
        let field = match self.variant() {
            REGISTERS => self.register(32),
            CONSTANT_B | CONSTANT_C => constant(),
            UNIFORM_B | UNIFORM_C => uniform_gpr(32),
            _ => {
                let end = if matches!(kind.style, Style::F16 | Style::Bf16) { 48 } else { 64 };
                return self.operand(name, Field { style: kind.style, ..unsigned(32..end) });
            }
        };
        self.source(name, kind, field, [63, 62, reuse], 60..62)
    }

    fn third(&mut self, name: &str, kind: Kind, reuse: u8) -> &mut Self {
        let kind = Kind { swizzles: kind.swizzles & !0b10, ..kind };
        self.source(name, kind, self.register(64), if kind.packed { [84, 83, reuse] } else { [75, 74, reuse] }, 81..83)
    }

    fn source(&mut self, name: &str, kind: Kind, field: Field, flags: [u8; 3], swizzle: Range<u8>) -> &mut Self {
        let [sign, absolute, reuse] = flags;
        let bit = |present: bool, at: u8| if present { at } else { 0 };
        let field = Field {
            negate: bit(kind.negate, sign),
            invert: bit(kind.invert, sign),
            absolute: bit(kind.absolute, absolute),
            reuse: bit(kind.reuse && field.kind == OperandKind::Gpr, reuse),
            swizzle: match kind.swizzles {
                0 => Bits::default(),
                1..16 => swizzle.into(),
                _ => Bits::split(swizzle, 86..87),
            },
            swizzles: kind.swizzles,
            spaced: kind.parts || kind.swizzles != 0,
            ..field
        };
        self.operand(name, field)
    }

    /// Makes a form without a modifier and one with it, for a modifier that changes the operands.
    pub fn switch(&mut self, bit: u8, text: &'static str, modifier: impl Modifier) -> bool {
        let on = self.maybe();
        self.when(on, |f| f.set(bit).text(text).implies(modifier));
        on
    }

    pub fn idle_reuse(&mut self) -> &mut Self {
        self.exact_only(|f| f.choice(122..125, &[(0, "", None), (5, "IDLE", Some(Flag::IdleReuse))]))
    }

    /// A choice whose codes are the enum's own numbers.
    pub fn numbered<T: Choice>(&mut self, bits: impl Into<Bits>, names: &[&'static str]) -> &mut Self {
        let options: Vec<_> =
            (0..).zip(names).map(|(code, &name)| (code, name, T::from_index(code as usize))).collect();
        self.choice(bits, &options)
    }

    pub fn rounding(&mut self) -> &mut Self {
        self.numbered::<Rounding>(78..80, &["", "RM", "RP", "RZ"])
    }

    pub fn flush(&mut self) -> &mut Self {
        self.flag(80, "FTZ", Flag::FlushToZero)
    }

    pub fn bool_op(&mut self, at: u8) -> &mut Self {
        self.choice(at..at + 2, &[(0, "AND", BoolOp::And), (1, "OR", BoolOp::Or), (2, "XOR", BoolOp::Xor)])
    }
}
