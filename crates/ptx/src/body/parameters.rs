//! Parameters, results and the `.param` variables of calls. They cross a call as plain values: see [`Formal::types`].

use ir::ssa::Register;
use ir::{Access, Op, Space, Terminator, Type, Value, Values};

use super::{Lowering, Meaning};
use crate::declarator::Declarator;
use crate::error::{Result, fail};
use crate::header::{Formal, MAX_PARAMETER_BYTES};
use crate::types::Ty;

/// Each word of a `.param` variable takes a register, however little text declares it.
const MAX_CALL_BYTES: u64 = 16 << 20;

impl<'a> Lowering<'a, '_> {
    pub(super) fn declare_formals(&mut self, layout: &[ir::Parameter]) -> Result<()> {
        let header = self.header;
        for (formal, placed) in header.parameters.iter().zip(layout) {
            self.element_sizes.extend(
                formal
                    .declarator
                    .dimensions
                    .first()
                    .map(|_| (formal.declarator.name, formal.declarator.element.bytes())),
            );
            if self.is_kernel {
                let meaning = Meaning::KernelParameter { offset: placed.offset, size: placed.size };
                self.scopes.declare(formal.declarator.name, formal.declarator.at, meaning)?;
            } else {
                let meaning = self.declare_formal(formal)?;
                let values: Values = formal.types().map(|ty| self.b.function.add_parameter(self.b.block, ty)).collect();
                self.scatter(meaning, formal, &values);
            }
        }
        self.results = header.results.iter().map(|formal| self.declare_formal(formal)).collect::<Result<_>>()?;
        Ok(())
    }

    fn declare_formal(&mut self, formal: &Formal<'a>) -> Result<Meaning> {
        let declarator = &formal.declarator;
        if formal.is_register { self.declare_register(declarator) } else { self.declare_parameter(declarator) }
    }

    pub(super) fn declare_parameter(&mut self, declarator: &Declarator<'a>) -> Result<Meaning> {
        let meaning = self.add_parameter(declarator)?;
        self.scopes.declare(declarator.name, declarator.at, meaning).map(|()| meaning)
    }

    /// Declares one, or a numbered family such as `%P<2>`.
    pub(super) fn declare_parameters(&mut self, declarator: &Declarator<'a>) -> Result<()> {
        const LARGEST_FAMILY: u32 = 256;
        if !self.cursor.eat(b'<') {
            return self.declare_parameter(declarator).map(drop);
        }
        let count = self.cursor.count()?;
        if count > LARGEST_FAMILY {
            fail!(declarator.at, "a family of `.param` variables has at most {LARGEST_FAMILY} members");
        }
        for number in 0..count {
            let meaning = self.add_parameter(declarator)?;
            self.scopes.declare(format!("{}{number}", declarator.name), declarator.at, meaning)?;
        }
        self.cursor.expect(b'>')
    }

    fn add_parameter(&mut self, declarator: &Declarator<'a>) -> Result<Meaning> {
        let Declarator { name, at, size, .. } = *declarator;
        if size > MAX_PARAMETER_BYTES {
            fail!(at, "`{name}` is larger than the limit of {MAX_PARAMETER_BYTES} bytes");
        }
        self.parameter_bytes += size;
        if self.parameter_bytes > MAX_CALL_BYTES {
            fail!(at, "this function's `.param` variables add up to more than the limit of 16 MiB");
        }
        let (size, words) = (size as u32, size.div_ceil(4) as u32);
        Ok(if self.in_memory.parameters.contains(&at) {
            let slot = self.add_slot(declarator)?;
            let data = &mut self.b.function.slots[slot];
            (data.size, data.alignment) = (words * 4, data.alignment.max(4));
            Meaning::Local(slot)
        } else {
            Meaning::Words { first: self.ssa.declare(Type::B32, words), size, declared_at: at as u32 }
        })
    }

    /// Ends the block as `ret` does.
    pub fn leave_function(&mut self) {
        let mut values = Values::new();
        for (index, formal) in self.header.results.iter().enumerate() {
            self.gather(self.results[index], formal, &mut values);
        }
        self.b.terminate(if self.is_kernel { Terminator::Exit } else { Terminator::Return(values) });
    }

    /// Whether a variable can stand for the formal in a call.
    pub fn can_pass(&self, meaning: Meaning, formal: &Formal) -> bool {
        let words = formal.declarator.size.div_ceil(4);
        match meaning {
            Meaning::Registers(held) if held.ty == Ty::Pred || formal.declarator.element.ty == Ty::Pred => {
                held.ty == formal.declarator.element.ty && held.lanes == 1 && formal.declarator.element.lanes == 1
            }
            Meaning::Registers(held) => u64::from((held.ty.bytes() * u32::from(held.lanes)).div_ceil(4)) == words,
            Meaning::Words { size, .. } | Meaning::KernelParameter { size, .. } => u64::from(size.div_ceil(4)) == words,
            Meaning::Local(slot) => u64::from(self.b.function.slots[slot].size) == words * 4,
            _ => false,
        }
    }

    /// Appends the values that carry a variable as the formal.
    pub fn gather(&mut self, meaning: Meaning, formal: &Formal, values: &mut Values) {
        let words = 0..formal.declarator.size.div_ceil(4) as u32;
        let words: Values = match meaning {
            Meaning::Registers(held) if held.lanes == 1 && held.ty != Ty::B128 && formal.types().len() == 1 => {
                return values.push(self.read(held.first));
            }
            Meaning::Registers(held) => {
                let parts = 0..u32::from(held.lanes) * held.ty.bits().div_ceil(64);
                let parts: Values = parts.map(|part| self.read(held.first.nth(part))).collect();
                self.b.join_words(&parts, held.ty.bytes().min(8))
            }
            Meaning::Words { first, .. } => words.map(|word| self.read(first.nth(word))).collect(),
            Meaning::KernelParameter { offset, .. } => {
                words.map(|word| self.kernel_parameter(offset + word * 4, Ty::B32)).collect()
            }
            Meaning::Local(slot) => {
                let address = self.b.emit(Op::StackAddress(slot), &[]);
                words.map(|word| self.b.emit(Op::Load(word_access(word)), &[address])).collect()
            }
            _ => Values::new(),
        };
        match formal.types().next() {
            Some(Type::B64) => values.push(self.b.pack(words[0], words[1])),
            _ => values.extend(words),
        }
    }

    /// Sets a variable from the values that carry it as the formal.
    pub fn scatter(&mut self, meaning: Meaning, formal: &Formal, values: &[Value]) {
        if let (Meaning::Registers(held), &[value]) = (meaning, values)
            && held.lanes == 1
        {
            return self.assign(held.first, value);
        }
        let words = self.b.join_words(values, if formal.types().next() == Some(Type::B64) { 8 } else { 4 });
        match meaning {
            Meaning::Registers(held) => {
                let parts = u32::from(held.lanes) * held.ty.bits().div_ceil(64);
                let ty = if held.ty == Ty::B128 { Ty::B64 } else { held.ty };
                for part in 0..parts {
                    let value = self.extract(ty, part * ty.bytes(), &words);
                    self.assign(held.first.nth(part), value);
                }
            }
            Meaning::Words { first, .. } => {
                (0..).zip(words).for_each(|(word, value)| self.assign(first.nth(word), value))
            }
            Meaning::Local(slot) => {
                let address = self.b.emit(Op::StackAddress(slot), &[]);
                for (word, value) in (0..).zip(words) {
                    self.b.inst(Op::Store(word_access(word)), &[address, value], &[]);
                }
            }
            _ => {}
        }
    }

    /// The value at an aligned byte offset in a row of registers, extended to 32 bits.
    pub fn read_bytes(&mut self, first: Register, offset: u32, ty: Ty) -> Value {
        self.b
            .extract(offset, ty.bytes(), ty.is_signed(), |b, word| self.ssa.read(b.function, b.block, first.nth(word)))
    }

    pub fn write_bytes(&mut self, first: Register, offset: u32, ty: Ty, value: Value) {
        self.ssa.write_bytes(&mut self.b, first, offset, ty.bytes(), value);
    }

    /// The value at an aligned byte offset in some words, extended to 32 bits.
    pub fn extract(&mut self, ty: Ty, offset: u32, words: &[Value]) -> Value {
        self.b.extract(offset, ty.bytes(), ty.is_signed(), |_, word| words[word as usize])
    }

    pub fn kernel_parameter(&mut self, offset: u32, ty: Ty) -> Value {
        let size = ty.bytes() as u8;
        self.b.emit(Op::Parameter { offset, size, signed: ty.is_signed() && size < 4 }, &[])
    }
}

fn word_access(word: u32) -> Access {
    Access { offset: word as i32 * 4, ..Access::new(Space::Local, 4) }
}
