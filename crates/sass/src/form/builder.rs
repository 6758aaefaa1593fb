//! The vocabulary in which tables describe forms. Calls go in the order of the text.

use super::{Alternative, Bits, Choice, Counters, Field, Form, Omitted, Suffix, Token};
use crate::older::Sources;
use crate::{Arch, Encoding, Instruction, MAX_OPERANDS, Modifier, Op, Operand, OperandKind};
use std::borrow::Cow;

/// One entry of an instruction table. Its description runs once for each way through its forks, and each run that
/// is not ruled out gives a form.
pub(crate) struct Row {
    pub op: Op,
    /// The description may add to this, but leaves its low seven bits as they are.
    pub opcode: u16,
    pub counters: Counters,
    pub describe: fn(&mut Builder) -> &mut Builder,
}

impl Row {
    pub fn forms(&self, arch: Arch) -> Vec<Form> {
        let mut forms = Vec::new();
        let mut path = Vec::new();
        loop {
            let mut builder = Builder::new(self, arch, path);
            (self.describe)(&mut builder).synchronising();
            path = builder.path;
            if builder.exists {
                builder.form.variable_bits |= builder.form.guard_at.map_or(0, |at| 0xf << at);
                forms.push(builder.form);
            }
            while path.last().is_some_and(|&(taken, count)| taken + 1 == count) {
                path.pop();
            }
            match path.last_mut() {
                Some((taken, _)) => *taken += 1,
                None => return forms,
            }
        }
    }
}

pub(crate) struct Builder {
    pub arch: Arch,
    /// Registers and predicates are the uniform ones.
    pub uniform: bool,
    /// Before Volta, what kinds of source an arithmetic form has.
    pub sources: Sources,
    form: Form,
    exists: bool,
    /// For each fork, the way that this run takes and how many there are.
    path: Vec<(usize, usize)>,
    forks_passed: usize,
}

/// What a slot holds where a form says nothing of it.
fn filler(name: &str) -> Operand {
    match name {
        "p" | "q" | "condition" | "combine" | "low" | "vote" | "valid" => Operand::PT,
        "carry" | "second_carry" => Operand::NOT_PT,
        "accumulate" => Operand::UPT,
        "uniform" | "shared_uniform" | "mask" | "extra" | "policy" => Operand::URZ,
        "offset" | "selector" | "threads" | "target" => Operand::immediate(0),
        _ => Operand::RZ,
    }
}

impl Builder {
    fn new(row: &Row, arch: Arch, path: Vec<(usize, usize)>) -> Builder {
        let mut defaults = [Operand::NONE; MAX_OPERANDS];
        for (default, name) in defaults.iter_mut().zip(row.op.slots()) {
            *default = filler(name);
        }
        let form = Form {
            op: row.op,
            mnemonic: "",
            uniform_guard: false,
            encoding: arch.encoding(),
            guard_at: Some(match arch.encoding() {
                Encoding::Fermi | Encoding::Gk104 => 10,
                Encoding::Gk110 => 18,
                Encoding::Maxwell => 16,
                Encoding::Volta => 12,
            }),
            counters: row.counters,
            variable_bits: arch.encoding().control_bits(),
            fixed_bits: row.opcode.into(),
            variable_modifiers: 0,
            fixed_modifiers: 0,
            defaults,
            encoded_slots: 0,
            redundant_slot: None,
            fields: Vec::with_capacity(row.op.slots().len()),
            choices: Vec::new(),
            tokens: Vec::with_capacity(24),
            constraint: None,
        };
        Builder { arch, uniform: false, sources: Sources::Registers, form, exists: true, path, forks_passed: 0 }
    }

    /// Makes a form for each of the values. Earlier ones are preferred when encoding.
    pub fn fork<T: Copy>(&mut self, values: &[T]) -> T {
        if self.forks_passed == self.path.len() {
            self.path.push((0, if self.exists { values.len() } else { 1 }));
        }
        self.forks_passed += 1;
        values[self.path[self.forks_passed - 1].0]
    }

    /// Makes a form without something, and one with it.
    pub fn maybe(&mut self) -> bool {
        self.fork(&[false, true])
    }

    pub fn only_if(&mut self, condition: bool) -> &mut Self {
        self.exists &= condition;
        self
    }

    pub fn since(&mut self, arch: Arch) -> &mut Self {
        self.only_if(self.arch >= arch)
    }

    pub fn before(&mut self, arch: Arch) -> &mut Self {
        self.only_if(self.arch < arch)
    }

    pub fn when(&mut self, condition: bool, describe: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        if condition { describe(self) } else { self }
    }

    /// A part of the form that earlier architectures lack.
    pub fn added_in(&mut self, arch: Arch, describe: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        self.when(self.arch >= arch, describe)
    }

    pub fn require(&mut self, constraint: fn(&Instruction) -> bool) -> &mut Self {
        self.form.constraint = Some(constraint);
        self
    }

    pub fn name(&mut self, mnemonic: &'static str) -> &mut Self {
        self.form.mnemonic = mnemonic;
        self
    }

    /// Narrows which counters the form can raise.
    pub fn counters(&mut self, write: bool, read: bool) -> &mut Self {
        self.form.counters = Counters { write, read, waits: true };
        self
    }

    pub fn unguarded(&mut self) -> &mut Self {
        // Kepler's ptxas writes PT where the guard would be.
        if let Some(at) = self.form.guard_at.take().filter(|_| (Arch::SM30..Arch::SM50).contains(&self.arch)) {
            self.fix(at..at + 3, 7);
        }
        self
    }

    /// Moves the text that `describe` adds to just before the first operand.
    pub fn last_modifier(&mut self, describe: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        let end = self.form.tokens.len();
        let operand = self.form.tokens.iter().position(|token| matches!(token, Token::Next | Token::Optional { .. }));
        let added = describe(self).form.tokens.len() - end;
        self.form.tokens[operand.unwrap_or(end)..].rotate_right(added);
        self
    }

    pub fn uniform_guard(&mut self) -> &mut Self {
        self.form.uniform_guard = true;
        self
    }

    /// Turns the registers, the predicates and the guard uniform.
    pub fn uniform_datapath(&mut self) -> &mut Self {
        self.uniform = true;
        for default in &mut self.form.defaults {
            match default.kind {
                OperandKind::Gpr => *default = Operand::URZ,
                OperandKind::Predicate => default.kind = OperandKind::UniformPredicate,
                _ => {}
            }
        }
        self.uniform_guard().since(Arch::SM75)
    }

    pub fn fix(&mut self, bits: impl Into<Bits>, value: u64) -> &mut Self {
        let bits = bits.into();
        self.form.fixed_bits = self.form.fixed_bits & !bits.mask() | bits.place(value);
        self
    }

    pub fn set(&mut self, bit: u8) -> &mut Self {
        self.fix(bit, 1)
    }

    /// A modifier that every instruction of the form has.
    pub fn implies(&mut self, modifier: impl Modifier) -> &mut Self {
        self.form.fixed_modifiers |= modifier.placed().1;
        self
    }

    /// Sets what a slot holds if it has no field, or when the text leaves it out.
    pub fn default(&mut self, name: &str, operand: Operand) -> &mut Self {
        self.form.defaults[self.slot(name)] = operand;
        self
    }

    /// Says that another form leaves this slot out.
    pub fn redundant(&mut self, name: &str) -> &mut Self {
        self.form.redundant_slot = Some(self.slot(name));
        self
    }

    pub fn text(&mut self, text: &'static str) -> &mut Self {
        self.token(Token::Text(text))
    }

    /// Starts an operand in the text.
    pub fn next(&mut self) -> &mut Self {
        self.token(Token::Next)
    }

    pub fn alias(&mut self, texts: &'static [&'static str], pick: fn(&Instruction) -> usize) -> &mut Self {
        self.token(Token::Alias { pick, texts })
    }

    /// A modifier that a bit turns on.
    pub fn flag(&mut self, bit: u8, text: &'static str, modifier: impl Modifier) -> &mut Self {
        self.choice(bit, &[(0, "", None), (1, text, Some(modifier))])
    }

    /// Modifiers as their code in `bits`, their text and their meaning. Where two have one code, the first is decoded.
    pub fn choice<M: Modifier>(&mut self, bits: impl Into<Bits>, options: &[(u64, &'static str, M)]) -> &mut Self {
        let index =
            self.add_choice(bits.into(), options.iter().map(|&(code, text, m)| (code, text.into(), m.placed())));
        self.token(Token::Choice { index, dotted: true })
    }

    /// A choice whose text has no dot before it.
    pub fn bare_choice<M: Modifier>(
        &mut self,
        bits: impl Into<Bits>,
        options: impl IntoIterator<Item = (u64, impl Into<Cow<'static, str>>, M)>,
    ) -> &mut Self {
        let options = options.into_iter().map(|(code, text, modifier)| (code, text.into(), modifier.placed()));
        let index = self.add_choice(bits.into(), options);
        self.token(Token::Choice { index, dotted: false })
    }

    fn add_choice(&mut self, bits: Bits, options: impl Iterator<Item = (u64, Cow<'static, str>, (u128, u128))>) -> u8 {
        let mut modifier_mask = 0;
        let options = options.map(|(code, text, (mask, modifiers))| {
            modifier_mask |= mask;
            Alternative { word: bits.place(code), modifiers, text }
        });
        let options = options.collect();
        self.form.variable_bits |= bits.mask();
        self.form.variable_modifiers |= modifier_mask;
        self.form.choices.push(Choice { word_mask: bits.mask(), modifier_mask, options });
        self.form.choices.len() as u8 - 1
    }

    pub fn operand(&mut self, name: &str, field: Field) -> &mut Self {
        self.next().bare_operand(name, field)
    }

    /// An operand with no comma before it.
    pub fn bare_operand(&mut self, name: &str, field: Field) -> &mut Self {
        let field = self.add_field(name, field);
        self.token(Token::Operand { field, suffixes: 0 })
    }

    /// Text that belongs to the operand before it, inside any `|`.
    pub fn suffix(&mut self, describe: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        let start = self.form.tokens.len();
        let length = describe(self).form.tokens.len() - start;
        if let Token::Operand { suffixes, .. } = &mut self.form.tokens[start - 1] {
            *suffixes = length as u8;
        }
        self
    }

    /// Text that is left out while the slots that it shows hold their defaults.
    pub fn optional(&mut self, describe: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        self.optional_before(None, describe)
    }

    /// As `optional`, but exact text shows it whenever it shows `later`, which could be mistaken for it.
    pub fn optional_before(&mut self, later: Option<&str>, describe: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        let (start, earlier_slots) = (self.form.tokens.len(), self.form.encoded_slots);
        let length = (describe(self).form.tokens.len() - start) as u8;
        let plain = self.form.encoded_slots & !earlier_slots;
        let exact = plain | later.map_or(0, |name| 1 << self.slot(name));
        self.form.tokens.insert(start, Token::Optional { plain, exact, length });
        self
    }

    /// Text for bits that nvdisasm does not show.
    pub fn exact_only(&mut self, describe: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        let start = self.form.tokens.len();
        let length = (describe(self).form.tokens.len() - start) as u8;
        self.form.tokens.insert(start, Token::ExactOnly { length });
        self
    }

    /// `[base+uniform+offset]`. `first` names the first of its three slots, `suffix` adds the one text or choice that
    /// follows the base, and `omit_base` says whether an RZ there is left out.
    pub fn address(
        &mut self,
        first: &str,
        (base, uniform, offset): (Option<Field>, Option<Field>, Field),
        omit_base: Omitted,
        suffix: impl FnOnce(&mut Self) -> &mut Self,
    ) -> &mut Self {
        let names = &self.form.op.slots()[self.slot(first)..];
        let base = base.map(|field| self.add_field(names[0], field));
        let uniform = uniform.map(|field| self.add_field(names[1], field));
        let offset = self.add_field(names[2], offset);
        let start = self.form.tokens.len();
        let suffix = match suffix(self).form.tokens.drain(start..).next() {
            Some(Token::Choice { index, .. }) => Suffix::Choice(index),
            Some(Token::Text(text)) => Suffix::Text(text),
            _ => Suffix::Text(""),
        };
        self.token(Token::Address { base, suffix, uniform, offset, omit_base })
    }

    /// `c[bank][index+offset]`, from the slots `constant` and `index`.
    pub fn indexed_constant(&mut self, constant: Field, index: Field) -> &mut Self {
        let (constant, index) = (self.add_field("constant", constant), self.add_field("index", index));
        self.next().token(Token::IndexedConstant { constant, index })
    }

    fn add_field(&mut self, name: &str, field: Field) -> u8 {
        let slot = self.slot(name);
        let default = &mut self.form.defaults[slot];
        if default.kind != field.kind {
            let hardwired = [Operand::RZ, Operand::URZ, Operand::PT, Operand::UPT];
            *default = hardwired.into_iter().find(|x| x.kind == field.kind).unwrap_or(Operand::new(field.kind, 0));
        }
        let flags = field.flags().into_iter().filter(|&(bit, _)| bit != 0).fold(0, |all, (bit, _)| all | 1 << bit);
        debug_assert!(!self.exists || self.form.variable_bits & flags == 0, "{name} of {:?} overlaps", self.form.op);
        self.form.variable_bits |= field.bits.mask() | field.swizzle.mask() | flags | field.bank.mask();
        self.form.encoded_slots |= 1 << slot;
        self.form.fields.push(Field { slot: slot as u8, ..field });
        self.form.fields.len() as u8 - 1
    }

    fn token(&mut self, token: Token) -> &mut Self {
        self.form.tokens.push(token);
        self
    }

    fn slot(&self, name: &str) -> usize {
        let slot = self.form.op.slots().iter().position(|&slot| slot == name);
        slot.unwrap_or_else(|| panic!("{:?} has no slot `{name}`", self.form.op))
    }

    pub fn fixed(&self, bits: impl Into<Bits>) -> u64 {
        bits.into().read(self.form.fixed_bits)
    }

    pub fn op(&self) -> Op {
        self.form.op
    }

    pub fn mnemonic(&self) -> &'static str {
        self.form.mnemonic
    }

    /// Bits 9 to 11 of the opcode, which select the kinds of operand.
    pub fn variant(&self) -> u64 {
        (self.form.fixed_bits >> 9) as u64 & 7
    }
}
