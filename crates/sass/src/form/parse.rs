//! Text to instructions, by matching a form's tokens with backtracking.

use super::{Field, Form, IMMEDIATE_SIGNS, QUAD_STEPS, SWIZZLES, Style, Suffix, Token, float::Format, names};
use crate::{Instruction, Operand, OperandKind};

/// What is left of the text, and what has been read so far.
#[derive(Clone, Copy)]
struct State<'a> {
    text: &'a str,
    instruction: Instruction,
    has_operand: bool,
}

struct Parser<'a> {
    form: &'a Form,
    pc: u32,
    label: &'a dyn Fn(&str) -> Option<u32>,
}

impl Form {
    /// Splits an instruction's text into its guard, its mnemonic and the rest.
    pub fn split(text: &str) -> Option<(Operand, &str, &str)> {
        let mut text = text.trim();
        let mut guard = Operand::PT;
        if eat(&mut text, "@") {
            let inverted = eat(&mut text, "!");
            let kind = if text.starts_with('U') { OperandKind::UniformPredicate } else { OperandKind::Predicate };
            guard = register(&mut text, kind)?.with_flags(if inverted { Operand::INVERTED } else { 0 });
        }
        let mnemonic = word(&mut text);
        Some((guard, mnemonic, text))
    }

    /// Reads what follows the mnemonic. Whether the values fit is left to encoding.
    pub fn parse(&self, text: &str, pc: u32, label: &dyn Fn(&str) -> Option<u32>) -> Option<Instruction> {
        let state = State { text, instruction: self.blank(), has_operand: false };
        let mut instruction = Parser { form: self, pc, label }.tokens(&self.tokens, state)?;
        self.mark_if_redundant(&mut instruction);
        Some(instruction)
    }
}

impl Parser<'_> {
    fn tokens(&self, mut tokens: &[Token], mut state: State) -> Option<Instruction> {
        while let Some((&token, mut rest)) = tokens.split_first() {
            match token {
                Token::Text(text) => expect(&mut state.text, text.trim())?,
                Token::Next if std::mem::replace(&mut state.has_operand, true) => expect(&mut state.text, ",")?,
                Token::Next | Token::ExactOnly { .. } => {}
                Token::Choice { index, dotted } => {
                    return self.choices(index, dotted, state).find_map(|state| self.tokens(rest, state));
                }
                Token::Operand { field, suffixes } => {
                    let (suffixes, after) = rest.split_at(suffixes.into());
                    self.operand(&self.form.fields[usize::from(field)], suffixes, &mut state)?;
                    rest = after;
                }
                Token::Optional { length, .. } => {
                    return self.tokens(rest, state).or_else(|| self.tokens(&rest[length.into()..], state));
                }
                Token::Alias { texts, .. } => {
                    texts.iter().any(|text| !text.is_empty() && eat(&mut state.text, text));
                }
                Token::Address { base, suffix, uniform, offset, .. } => {
                    expect(&mut state.text, "[")?;
                    let mut terms = 0;
                    if let Some(base) = base.filter(|_| state.text.trim_start().starts_with('R')) {
                        *self.of(base, &mut state) = register(&mut state.text, OperandKind::Gpr)?;
                        self.suffix(suffix, &mut state)?;
                        terms += 1;
                    }
                    if let Some(uniform) = uniform {
                        (terms == 0 || eat(&mut state.text, "+")).then_some(())?;
                        *self.of(uniform, &mut state) = register(&mut state.text, OperandKind::UniformGpr)?;
                        terms += 1;
                    }
                    self.of(offset, &mut state).value = last_term(&mut state.text, terms > 0)?;
                }
                Token::IndexedConstant { constant, index } => {
                    let bank = bank(&mut state.text)?;
                    let kind = self.form.fields[usize::from(index)].kind;
                    let indexed = kind == OperandKind::UniformGpr || state.text.starts_with('R');
                    if indexed {
                        *self.of(index, &mut state) = register(&mut state.text, kind)?;
                    }
                    *self.of(constant, &mut state) = constant_at(bank, last_term(&mut state.text, indexed)?);
                }
            }
            tokens = rest;
        }
        state.text.trim().is_empty().then_some(state.instruction)
    }

    fn of<'s>(&self, field: u8, state: &'s mut State) -> &'s mut Operand {
        &mut state.instruction.operands[usize::from(self.form.fields[usize::from(field)].slot)]
    }

    /// The state after each option whose text comes next.
    fn choices<'t>(&self, index: u8, dotted: bool, state: State<'t>) -> impl Iterator<Item = State<'t>> {
        self.form.choices[usize::from(index)].options.iter().filter_map(move |option| {
            let mut text = state.text;
            let found = option.text.is_empty() || (!dotted || eat(&mut text, ".")) && eat(&mut text, &option.text);
            let mut state = found.then_some(State { text, ..state })?;
            state.instruction.modifiers.0 |= option.modifiers;
            Some(state)
        })
    }

    fn suffix(&self, suffix: Suffix, state: &mut State) -> Option<()> {
        match suffix {
            Suffix::Text(text) => expect(&mut state.text, text)?,
            Suffix::Choice(index) => *state = self.choices(index, true, *state).min_by_key(|state| state.text.len())?,
        }
        Some(())
    }

    fn operand(&self, field: &Field, suffixes: &[Token], state: &mut State) -> Option<()> {
        let slot = usize::from(field.slot);
        let mut flags = state.instruction.operands[slot].flags & Operand::DESCRIPTOR;
        if !matches!(field.kind, OperandKind::Immediate | OperandKind::Target) {
            let signs =
                [("!", Operand::INVERTED), ("~", Operand::INVERTED), ("-", Operand::NEGATED), ("|", Operand::ABSOLUTE)];
            for (sign, flag) in signs {
                flags |= if eat(&mut state.text, sign) { flag } else { 0 };
            }
        }
        let mut operand = self.value(field, &mut state.text)?.with_flags(flags);
        for (text, flag) in IMMEDIATE_SIGNS.into_iter().filter(|_| field.kind == OperandKind::Immediate) {
            operand.flags |= if eat(&mut state.text, text) { flag } else { 0 };
        }
        for token in suffixes {
            match *token {
                Token::Choice { index, .. } => self.suffix(Suffix::Choice(index), state)?,
                Token::Text(text) => self.suffix(Suffix::Text(text), state)?,
                _ => return None,
            }
        }
        let swizzle = |text: &mut &str| SWIZZLES[1..].iter().find(|(_, name)| eat(text, name)).map(|found| found.0);
        let part = |text: &mut &str| field.parts.iter().find(|part| !part.1.is_empty() && eat(text, part.1));
        let usual = field.parts.first().map(|part| part.2);
        let inside = part(&mut state.text).map(|part| part.2).or_else(|| swizzle(&mut state.text));
        if flags & Operand::ABSOLUTE != 0 {
            expect(&mut state.text, "|")?;
        }
        if eat(&mut state.text, ".reuse") {
            operand = operand.reused();
        }
        state.instruction.operands[slot] =
            operand.swizzled(inside.or_else(|| swizzle(&mut state.text)).or(usual).unwrap_or_default());
        Some(())
    }

    fn value(&self, field: &Field, text: &mut &str) -> Option<Operand> {
        let value = match (field.kind, field.style) {
            (OperandKind::Barrier, _) => match names::THREAD_STATE.iter().position(|name| eat(text, name)) {
                Some(index) => index as u32 + 16,
                None => word(text).strip_prefix('B')?.parse().ok().filter(|&number| number < 16)?,
            },
            (OperandKind::Special, _) => {
                let name = atom(text);
                (0..256).find(|&number| names::special(number, field.style).is_some_and(|other| other == name))?
            }
            (OperandKind::Constant, Style::BankAndIndex) => {
                let bank = integer(text)?.try_into().ok()?;
                expect(text, ",")?;
                return Some(Operand::constant(bank, integer(text)?.checked_mul(4)?));
            }
            (OperandKind::Constant, Style::Index) => integer(text)?.checked_mul(4)?,
            (OperandKind::Constant, _) => return Some(constant_at(bank(text)?, last_term(text, false)?)),
            (OperandKind::Target | OperandKind::Immediate, _) if text.trim_start().starts_with(".L") => {
                (self.label)(atom(text))?
            }
            (_, Style::Distance) => integer(text)?.wrapping_add(self.form.after(self.pc)),
            (OperandKind::Immediate, Style::F16) => Format::F16.parse(float(text))?,
            (OperandKind::Immediate, Style::Bf16) => Format::Bf16.parse(float(text))?,
            (OperandKind::Immediate, Style::F32) => Format::F32.parse(float(text))?,
            (OperandKind::Immediate, Style::F64) => Format::F64High.parse(float(text))?,
            (OperandKind::Immediate, Style::F16Pair | Style::Bf16Pair) => {
                let format = if field.style == Style::F16Pair { Format::F16 } else { Format::Bf16 };
                let high = format.parse(float(text))?;
                expect(text, ",")?;
                high << 16 | format.parse(float(text))?
            }
            (_, Style::QuadPattern) => (0..4)
                .try_fold(0, |all, _| Some(all << 2 | QUAD_STEPS.iter().position(|step| eat(text, step))? as u32))?,
            (_, Style::Channels) => {
                word(text).chars().try_fold(0, |mask, letter| Some(mask | 1 << "RGBA".find(letter)?))?
            }
            (OperandKind::Immediate, Style::Unextended) => match integer(text)? {
                negative @ 0x8_0000..0x10_0000 => negative | 0xfff0_0000,
                value => value,
            },
            (_, Style::Counter) => word(text).strip_prefix("SB")?.parse().ok()?,
            (_, Style::CounterSet) => {
                let (counters, rest) = text.trim_start().strip_prefix('{')?.split_once('}')?;
                *text = rest;
                let counter = |mut text| integer(&mut text).filter(|&counter| counter < 6 && text.trim().is_empty());
                counters.split(',').try_fold(0, |set, text| Some(set | 1 << counter(text)?))?
            }
            (OperandKind::Immediate | OperandKind::Target, _) => integer(text)?,
            (kind, _) => return register(text, kind),
        };
        Some(Operand::new(field.kind, value))
    }
}

fn eat(text: &mut &str, prefix: &str) -> bool {
    text.trim_ascii_start().strip_prefix(prefix).map(|rest| *text = rest).is_some()
}

fn expect(text: &mut &str, prefix: &str) -> Option<()> {
    eat(text, prefix).then_some(())
}

fn take<'a>(text: &mut &'a str, belongs: impl Fn(char) -> bool) -> &'a str {
    let trimmed = text.trim_ascii_start();
    let (taken, rest) = trimmed.split_at(trimmed.find(|c| !belongs(c)).unwrap_or(trimmed.len()));
    *text = rest;
    taken
}

fn word<'a>(text: &mut &'a str) -> &'a str {
    take(text, |c| c.is_ascii_alphanumeric() || c == '_')
}

/// Everything up to the next comma or space.
fn atom<'a>(text: &mut &'a str) -> &'a str {
    take(text, |c| c != ',' && !c.is_whitespace())
}

/// A float, up to any sign modifier.
fn float<'a>(text: &mut &'a str) -> &'a str {
    let (whole, atom) = (text.trim_ascii_start(), atom(text));
    let end = IMMEDIATE_SIGNS.iter().filter_map(|(sign, _)| atom.find(sign)).min().unwrap_or(atom.len());
    *text = &whole[end..];
    &atom[..end]
}

/// Decimal or hexadecimal, from -2^31 to 2^32 - 1.
fn integer(text: &mut &str) -> Option<u32> {
    let negative = eat(text, "-");
    let digits = word(text);
    let magnitude =
        digits.strip_prefix("0x").map_or_else(|| digits.parse(), |hex| u32::from_str_radix(hex, 16)).ok()?;
    if negative { (magnitude <= 1 << 31).then_some(magnitude.wrapping_neg()) } else { Some(magnitude) }
}

fn register(text: &mut &str, kind: OperandKind) -> Option<Operand> {
    let (prefix, letter, hardwired) = match kind {
        OperandKind::Gpr => ("R", "Z", Operand::RZ),
        OperandKind::UniformGpr => ("UR", "Z", Operand::URZ),
        OperandKind::Predicate => ("P", "T", Operand::PT),
        _ => ("UP", "T", Operand::UPT),
    };
    match word(text).strip_prefix(prefix)? {
        name if name == letter => Some(hardwired),
        number => number.parse().ok().filter(|&number| number < hardwired.value).map(|n| Operand::new(kind, n)),
    }
}

/// Reads `c[bank][`.
fn bank(text: &mut &str) -> Option<u8> {
    expect(text, "c[")?;
    let bank = integer(text)?.try_into().ok()?;
    expect(text, "]").and(expect(text, "[")).map(|()| bank)
}

/// A constant's offset is written signed, but wraps at 64 KB.
fn constant_at(bank: u8, offset: u32) -> Operand {
    Operand::constant(bank, if offset >= 0xffff_8000 { offset & 0xffff } else { offset })
}

/// Reads an address's offset, which is optional after other terms, and its closing bracket.
fn last_term(text: &mut &str, follows: bool) -> Option<u32> {
    let present = !follows || eat(text, "+") || text.trim_start().starts_with('-');
    let offset = if present { integer(text)? } else { 0 };
    expect(text, "]").map(|()| offset)
}
