//! Instructions to text.

use super::{Code, Field, Form, IMMEDIATE_SIGNS, QUAD_STEPS, SWIZZLES, Style, Suffix, Token, float::Format, names};
use crate::{Encoding, Instruction, Operand, OperandKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spelling {
    /// As nvdisasm prints it, which loses a few bits: NaN payloads, and the descriptor before sm_90.
    Plain,
    /// The same, but for what it takes to parse back to the same word.
    Exact,
    /// `Exact`, with each target in code of this size as the label `.L_<offset>`.
    Labelled { size: u32 },
}

impl Spelling {
    /// Whether a target at this offset is written as a label.
    pub fn labels(self, encoding: Encoding, offset: u32) -> bool {
        matches!(self, Spelling::Labelled { size } if offset <= size && encoding.is_entry(offset))
    }
}

struct Printer<'a> {
    form: &'a Form,
    instruction: &'a Instruction,
    pc: u32,
    spelling: Spelling,
    out: &'a mut String,
    has_operand: bool,
}

impl Form {
    /// Appends the instruction, which must be of this form.
    pub fn print(&self, instruction: &Instruction, pc: u32, spelling: Spelling, out: &mut String) {
        let mut printer = Printer { form: self, instruction, pc, spelling, out, has_operand: false };
        if instruction.guard.is_inverted() || !instruction.guard.is_hardwired() {
            printer.out.push_str(if instruction.guard.is_inverted() { "@!" } else { "@" });
            printer.value(instruction.guard, Style::Plain);
            printer.out.push(' ');
        }
        printer.out.push_str(self.mnemonic);
        printer.tokens(&self.tokens);
    }
}

impl Printer<'_> {
    fn tokens(&mut self, mut tokens: &[Token]) {
        while let Some((&token, rest)) = tokens.split_first() {
            let skipped = self.token(token, rest);
            tokens = &rest[usize::from(skipped)..];
        }
    }

    /// Returns how many of the tokens after it are done with.
    fn token(&mut self, token: Token, rest: &[Token]) -> u8 {
        let plain = self.spelling == Spelling::Plain;
        match token {
            Token::Text(text) => self.out.push_str(text),
            Token::Next => self.out.push_str(if std::mem::replace(&mut self.has_operand, true) { ", " } else { " " }),
            Token::Choice { index, dotted } => self.choice(index, dotted),
            Token::Operand { field, suffixes } => {
                self.operand(&self.form.fields[usize::from(field)], &rest[..usize::from(suffixes)]);
                return suffixes;
            }
            Token::Optional { plain: plain_slots, exact, length } => {
                let slots = if plain { plain_slots } else { exact };
                let mut pairs = self.instruction.operands.iter().zip(&self.form.defaults).enumerate();
                if pairs.all(|(slot, (operand, default))| slots >> slot & 1 == 0 || operand == default) {
                    return length;
                }
            }
            Token::ExactOnly { length } => return if plain { length } else { 0 },
            Token::Alias { pick, texts } => self.out.push_str(texts[pick(self.instruction)]),
            Token::Address { base, suffix, uniform, offset, omit_base } => {
                let offset_field = self.form.fields[usize::from(offset)];
                let (uniform, offset) = (uniform.map(|field| self.of(field)), self.of(offset).value);
                let alone = uniform.is_none() && offset == 0;
                let base = base.map(|field| self.of(field));
                // Plain text drops the scale of a lone RZ.
                let bare = plain && uniform.is_none() && matches!(suffix, Suffix::Choice(_));
                let omitted = omit_base(self.instruction) || bare;
                let base = base.filter(|base| alone || !base.is_hardwired() || !omitted);
                self.out.push('[');
                if let Some(base) = base {
                    self.value(base, Style::Plain);
                    match suffix {
                        Suffix::Text(text) => self.out.push_str(text),
                        Suffix::Choice(_) if bare && base.is_hardwired() => {}
                        Suffix::Choice(index) => self.choice(index, true),
                    }
                }
                if let Some(uniform) = uniform {
                    self.out.push_str(if base.is_some() { "+" } else { "" });
                    self.value(uniform, Style::Plain);
                }
                if base.is_none() && uniform.is_none() && plain && offset_field.style != Style::Distance {
                    let width = offset_field.bits.width() + if offset_field.code == Code::SignedWords { 2 } else { 0 };
                    self.hex(offset & u32::MAX >> (32 - width));
                } else if offset != 0 {
                    self.out.push_str(if base.is_some() || uniform.is_some() { "+" } else { "" });
                    self.signed(offset as i32);
                }
                self.out.push(']');
            }
            Token::IndexedConstant { constant, index } => self.constant(self.of(constant), Some(self.of(index)), "]["),
        }
        0
    }

    fn of(&self, field: u8) -> Operand {
        self.instruction.operands[usize::from(self.form.fields[usize::from(field)].slot)]
    }

    fn choice(&mut self, index: u8, dotted: bool) {
        let text = self.form.choices[usize::from(index)].selected(self.instruction).map_or("", |option| &option.text);
        if dotted && !text.is_empty() {
            self.out.push('.');
        }
        self.out.push_str(text);
    }

    fn operand(&mut self, field: &Field, suffixes: &[Token]) {
        let operand = self.instruction.operands[usize::from(field.slot)];
        if operand.kind == OperandKind::Immediate {
            self.value(operand, field.style);
            let signs = IMMEDIATE_SIGNS.iter().filter(|(_, flag)| operand.flags & flag != 0);
            self.out.extend(signs.map(|(text, _)| *text));
            return self.tokens(suffixes);
        }
        if operand.is_inverted() {
            let predicate = matches!(operand.kind, OperandKind::Predicate | OperandKind::UniformPredicate);
            self.out.push(if predicate { '!' } else { '~' });
        }
        if operand.is_negated() {
            self.out.push('-');
        }
        let bar = if operand.is_absolute() { "|" } else { "" };
        self.out.push_str(bar);
        if operand.kind == OperandKind::Constant && field.spaced {
            self.constant(operand, None, "] [");
        } else {
            self.value(operand, field.style);
        }
        self.tokens(suffixes);
        let part = field.parts.iter().find(|part| part.2 == operand.swizzle);
        self.out.extend(part.map(|part| part.1));
        let swizzle = if part.is_some() { "" } else { SWIZZLES[operand.swizzle as usize].1 };
        let (inside, outside) = if operand.kind == OperandKind::Gpr { ("", swizzle) } else { (swizzle, "") };
        for text in [inside, bar, if operand.is_reused() { ".reuse" } else { "" }, outside] {
            self.out.push_str(text);
        }
    }

    fn value(&mut self, operand: Operand, style: Style) {
        let value = operand.value;
        let mut register = |prefix: &str, hardwired: char| {
            self.out.push_str(prefix);
            if operand.is_hardwired() { self.out.push(hardwired) } else { digits(value, 10, self.out) }
        };
        match (operand.kind, style) {
            (OperandKind::Gpr, _) => register("R", 'Z'),
            (OperandKind::UniformGpr, _) => register("UR", 'Z'),
            (OperandKind::Predicate, _) => register("P", 'T'),
            (OperandKind::UniformPredicate, _) => register("UP", 'T'),
            (OperandKind::Barrier, _) if value < 16 => register("B", 'B'),
            (OperandKind::Barrier, _) => self.out.push_str(names::THREAD_STATE[value as usize - 16]),
            (OperandKind::Special, _) => self.out.push_str(&names::special(value, style).unwrap_or_default()),
            (OperandKind::Constant, Style::BankAndIndex) => {
                self.hex(operand.bank.into());
                self.out.push_str(", ");
                self.hex(value / 4);
            }
            (OperandKind::Constant, Style::Index) => self.hex(value / 4),
            (OperandKind::Constant, _) => self.constant(operand, None, "]["),
            (OperandKind::Target, _) if self.spelling.labels(self.form.encoding, value) => {
                self.out.push_str(".L_");
                digits(value, 16, self.out);
            }
            (_, Style::Distance) if value == self.form.after(self.pc) && self.spelling == Spelling::Plain => {
                self.out.pop();
            }
            (_, Style::Distance) => self.signed(value.wrapping_sub(self.form.after(self.pc)) as i32),
            (OperandKind::Target, _) | (_, Style::Signed) => self.signed(value as i32),
            (_, Style::F16) => Format::F16.print(value, self.spelling, self.out),
            (_, Style::Bf16) => Format::Bf16.print(value, self.spelling, self.out),
            (_, Style::F32) => Format::F32.print(value, self.spelling, self.out),
            (_, Style::F64) => Format::F64High.print(value, self.spelling, self.out),
            (_, Style::F16Pair | Style::Bf16Pair) => {
                let format = if style == Style::F16Pair { Format::F16 } else { Format::Bf16 };
                format.print(value >> 16, self.spelling, self.out);
                self.out.push_str(", ");
                format.print(value & 0xffff, self.spelling, self.out);
            }
            (_, Style::QuadPattern) => self.out.extend([6, 4, 2, 0].map(|at| QUAD_STEPS[value as usize >> at & 3])),
            (_, Style::Counter) => register("SB", 'B'),
            (_, Style::CounterSet) => {
                let counters = (0..6).rev().filter(|counter| value >> counter & 1 == 1);
                let counters: Vec<_> = counters.map(|counter| counter.to_string()).collect();
                self.out.push_str(&format!("{{{}}}", counters.join(",")));
            }
            (_, Style::Unextended) => self.hex(value & 0xf_ffff),
            (_, Style::Channels) => {
                self.out.extend("RGBA".char_indices().filter(|(at, _)| value >> at & 1 == 1).map(|(_, letter)| letter))
            }
            (_, Style::Plain | Style::BankAndIndex | Style::Index | Style::OlderSpecial) => self.hex(value),
        }
    }

    fn constant(&mut self, constant: Operand, index: Option<Operand>, brackets: &str) {
        let offset = i32::from(constant.value as i16);
        self.out.push_str("c[");
        self.hex(constant.bank.into());
        self.out.push_str(brackets);
        let names_zero = offset == 0 && self.form.encoding == Encoding::Volta;
        let index = index.filter(|&index| names_zero || index != Operand::RZ);
        if let Some(index) = index {
            self.value(index, Style::Plain);
        }
        if index.is_none() || offset != 0 {
            self.out.push_str(if index.is_some() { "+" } else { "" });
            self.signed(offset);
        }
        self.out.push(']');
    }

    fn signed(&mut self, value: i32) {
        if value < 0 {
            self.out.push('-');
        }
        self.hex(value.unsigned_abs());
    }

    fn hex(&mut self, value: u32) {
        self.out.push_str("0x");
        digits(value, 16, self.out);
    }
}

/// Several times faster than `write!`, which would be most of a disassembly's time.
#[inline]
fn digits(value: u32, radix: u32, out: &mut String) {
    if value >= radix {
        digits(value / radix, radix, out);
    }
    out.push(b"0123456789abcdef"[(value % radix) as usize].into());
}
