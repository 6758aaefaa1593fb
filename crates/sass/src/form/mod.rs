//! A form: one way to write an op as bits and as text.
//!
//! A table's [`Row`] describes its forms to a [`Builder`]. Encoding, decoding, printing and parsing all walk the
//! result, so they cannot disagree. Every bit that no field or choice claims is fixed: a word that differs there is
//! not this form.

mod bits;
mod builder;
mod float;
pub(crate) mod names;
mod parse;
mod print;
mod sample;

pub(crate) use bits::Mismatch;
pub(crate) use builder::{Builder, Row};
pub use print::Spelling;

use crate::{Encoding, Instruction, MAX_OPERANDS, Op, Operand, OperandKind, Swizzle};
use std::{borrow::Cow, ops::Range};

#[derive(Clone)]
pub(crate) struct Form {
    pub op: Op,
    pub mnemonic: &'static str,
    pub uniform_guard: bool,
    encoding: Encoding,
    /// Where the guard lies, unless the form takes none.
    guard_at: Option<u8>,
    counters: Counters,
    /// The bits that fields and choices claim.
    pub variable_bits: u128,
    pub fixed_bits: u128,
    /// The part of `Modifiers` that choices set, and the value of the rest.
    variable_modifiers: u128,
    fixed_modifiers: u128,
    /// Each slot's kind, and what it holds when it has no field or the text leaves it out.
    pub defaults: [Operand; MAX_OPERANDS],
    /// A bit for each slot that has a field.
    pub encoded_slots: u8,
    /// If this slot holds its default, a shorter form says the same, and this one is `Flag::Alternate`.
    redundant_slot: Option<usize>,
    fields: Vec<Field>,
    choices: Vec<Choice>,
    tokens: Vec<Token>,
    /// Rules out combinations of fields that are each valid.
    constraint: Option<fn(&Instruction) -> bool>,
}

/// Which counters an instruction can raise, and whether it can wait on any.
#[derive(Clone, Copy)]
pub(crate) struct Counters {
    pub write: bool,
    pub read: bool,
    pub waits: bool,
}

/// Up to two runs of a word's bits that make one number, low part first.
#[derive(Clone, Copy, Default)]
pub(crate) struct Bits {
    runs: [(u8, u8); 2],
}

impl Bits {
    pub fn split(low: Range<u8>, high: Range<u8>) -> Bits {
        Bits { runs: [(low.start, low.end - low.start), (high.start, high.end - high.start)] }
    }

    pub fn width(self) -> u32 {
        u32::from(self.runs[0].1 + self.runs[1].1)
    }

    #[inline]
    pub fn read(self, word: u128) -> u64 {
        let [low, high] = self.runs.map(|(at, width)| (word >> at) as u64 & ((1 << width) - 1));
        low | high << self.runs[0].1
    }

    /// Drops what does not fit.
    #[inline]
    pub fn place(self, value: u64) -> u128 {
        let [(low_at, low_width), (high_at, high_width)] = self.runs;
        let low = u128::from(value & ((1 << low_width) - 1)) << low_at;
        if high_width == 0 { low } else { low | u128::from(value >> low_width & ((1 << high_width) - 1)) << high_at }
    }

    pub fn mask(self) -> u128 {
        self.place(u64::MAX)
    }
}

impl From<Range<u8>> for Bits {
    fn from(range: Range<u8>) -> Bits {
        Bits::split(range, 0..0)
    }
}

impl From<u8> for Bits {
    fn from(bit: u8) -> Bits {
        Bits::from(bit..bit + 1)
    }
}

/// How an operand's value becomes a number in the word.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Code {
    #[default]
    Unsigned,
    Signed,
    /// Each bit inverted, so that zero is PT.
    Complement,
    /// One more than the word says.
    Successor,
    /// Two more.
    SecondSuccessor,
    /// In units of four bytes.
    Words,
    SignedWords,
    /// A register of six bits, of which the last is RZ.
    ShortRegister,
    /// The top bits of a word whose others are zero.
    TopBits,
    /// The top ten bits of each half.
    TopOfHalves,
    /// One of `CHANNEL_SETS`, from this one on.
    Channels(u8),
    /// The signed distance from the next instruction, in units of `1 << shift` bytes.
    Relative {
        shift: u8,
    },
}

/// How an operand's value is written.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Style {
    /// Registers by name, numbers in hexadecimal.
    #[default]
    Plain,
    Signed,
    F32,
    /// The high word of an f64.
    F64,
    F16,
    Bf16,
    F16Pair,
    Bf16Pair,
    /// A target as its distance from the next instruction, or an offset that keeps its sign even with no base.
    Distance,
    /// A constant as its bank and its index in words: `0x0, 0x58`.
    BankAndIndex,
    /// `SB3`.
    Counter,
    /// `{5,1,0}`.
    CounterSet,
    /// What each lane of a quad does, in two bits: `ZPPNPPNP`.
    QuadPattern,
    /// A signed number of 20 bits, as those bits.
    Unextended,
    /// A constant of bank 0 as its index in words.
    Index,
    /// A mask as the letters of its channels: `RGA`.
    Channels,
    /// A special register by the name that it had before Volta.
    OlderSpecial,
}

/// The masks that a short texture instruction can name: eight for one result, then five for two.
const CHANNEL_SETS: [u8; 13] = [1, 2, 4, 8, 3, 9, 10, 12, 7, 11, 13, 14, 15];

/// Where one operand lies. The flags name their bit, or are zero where the form lacks them.
#[derive(Clone, Copy, Default)]
pub(crate) struct Field {
    pub slot: u8,
    pub kind: OperandKind,
    pub bits: Bits,
    pub code: Code,
    pub style: Style,
    pub negate: u8,
    pub absolute: u8,
    pub invert: u8,
    pub reuse: u8,
    pub swizzle: Bits,
    /// The swizzles allowed, a bit for each.
    pub swizzles: u8,
    /// In place of `swizzles`, the parts that may be selected, with their codes and texts.
    pub parts: &'static [(u64, &'static str, Swizzle)],
    /// Where a constant's bank lies.
    pub bank: Bits,
    /// RZ or URZ is not allowed.
    pub real: bool,
    /// nvdisasm writes a space between a constant's brackets, as it does wherever a part may be selected.
    pub spaced: bool,
}

const SWIZZLES: [(Swizzle, &str); 5] = [
    (Swizzle::Both, ""),
    (Swizzle::F32, ".F32"),
    (Swizzle::Low, ".H0_H0"),
    (Swizzle::High, ".H1_H1"),
    (Swizzle::Crossed, ".H0_NH1"),
];

/// What follows an immediate whose sign bits are set, before Volta.
const IMMEDIATE_SIGNS: [(&str, u8); 3] =
    [(".NEG", Operand::NEGATED), (".ABS", Operand::ABSOLUTE), (".INV", Operand::INVERTED)];

const QUAD_STEPS: [&str; 4] = ["PP", "PN", "NP", "ZP"];

impl Field {
    fn flags(&self) -> [(u8, u8); 4] {
        [
            (self.negate, Operand::NEGATED),
            (self.absolute, Operand::ABSOLUTE),
            (self.invert, Operand::INVERTED),
            (self.reuse, Operand::REUSED),
        ]
    }
}

/// Some bits of the word that select one of several modifiers.
#[derive(Clone)]
struct Choice {
    word_mask: u128,
    modifier_mask: u128,
    options: Vec<Alternative>,
}

#[derive(Clone)]
struct Alternative {
    word: u128,
    modifiers: u128,
    text: Cow<'static, str>,
}

impl Choice {
    #[inline]
    fn selected(&self, instruction: &Instruction) -> Option<&Alternative> {
        let modifiers = instruction.modifiers.0 & self.modifier_mask;
        self.options.iter().find(|option| option.modifiers == modifiers)
    }
}

/// Says from the rest of the instruction whether text is left out.
pub(crate) type Omitted = fn(&Instruction) -> bool;

#[derive(Clone, Copy)]
enum Token {
    Text(&'static str),
    /// Starts an operand: a space before the first, a comma before the others.
    Next,
    /// The text of a choice, after a dot if `dotted` and it has any.
    Choice {
        index: u8,
        dotted: bool,
    },
    /// The operand of a field. The next `suffixes` tokens go inside its bars.
    Operand {
        field: u8,
        suffixes: u8,
    },
    /// The next `length` tokens are left out when the slots in a mask hold their defaults. Where nvdisasm's text would
    /// lose something that way, exact text checks more slots.
    Optional {
        plain: u8,
        exact: u8,
        length: u8,
    },
    /// The next `length` tokens are left out of plain text.
    ExactOnly {
        length: u8,
    },
    /// One of several spellings that the operands decide, and that carry no meaning.
    Alias {
        pick: fn(&Instruction) -> usize,
        texts: &'static [&'static str],
    },
    /// `[base+uniform+offset]`, by fields. `suffix` is a choice or text after the base.
    Address {
        base: Option<u8>,
        suffix: Suffix,
        uniform: Option<u8>,
        offset: u8,
        omit_base: Omitted,
    },
    /// `c[bank][index+offset]`.
    IndexedConstant {
        constant: u8,
        index: u8,
    },
}

#[derive(Clone, Copy)]
enum Suffix {
    Text(&'static str),
    Choice(u8),
}
