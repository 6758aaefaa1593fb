//! An instruction's opcode, types and modifiers. Lowering takes those it knows; any left over is refused by name.

use smallvec::SmallVec;

use crate::cursor::Cursor;
use crate::error::{Fault, Result, fail};
use crate::types::{Kind, Ty};

#[derive(Default)]
pub(crate) struct Mnemonic<'a> {
    pub opcode: &'a str,
    pub at: usize,
    types: SmallVec<[Ty; 8]>,
    taken_types: usize,
    modifiers: SmallVec<[&'a str; 8]>,
    /// How many operands have been read.
    pub operands: usize,
}

impl<'a> Mnemonic<'a> {
    #[inline]
    pub fn read(&mut self, opcode: &'a str, at: usize, cursor: &mut Cursor<'a>) {
        (self.opcode, self.at, self.taken_types, self.operands) = (opcode, at, 0, 0);
        self.types.clear();
        while let Some(word) = cursor.dotted() {
            match Ty::from_name(word) {
                Some(ty) => self.types.push(ty),
                None => self.modifiers.push(word),
            }
        }
    }

    /// Takes the first modifier that `read` knows.
    #[inline(always)]
    pub fn pick<T>(&mut self, read: impl Fn(&'a str) -> Option<T>) -> Option<T> {
        let (index, value) = self.modifiers.iter().enumerate().find_map(|(index, word)| Some((index, read(word)?)))?;
        self.modifiers.remove(index);
        Some(value)
    }

    /// Takes a modifier if it is there.
    #[inline(always)]
    pub fn flag(&mut self, name: &str) -> bool {
        self.pick(|word| (word == name).then_some(())).is_some()
    }

    /// Takes the first modifier that is in the table.
    #[inline(always)]
    pub fn choice<T: Copy>(&mut self, table: &[(&str, T)]) -> Option<T> {
        self.pick(|word| table.iter().find(|(name, _)| *name == word).map(|&(_, value)| value))
    }

    /// As `choice`, where there must be one.
    #[inline(always)]
    pub fn required<T: Copy>(&mut self, table: &[(&str, T)]) -> Result<T> {
        self.choice(table).ok_or_else(|| {
            let names: Vec<_> = table.iter().map(|(name, _)| format!(".{name}")).collect();
            self.needs(&format!("one of {}", names.join(", ")))
        })
    }

    #[cold]
    pub fn needs(&self, what: &str) -> Fault {
        let found = self.modifiers.iter().map(|word| format!(".{word}")).collect::<String>();
        let found = if found.is_empty() { found } else { format!(", and has `{found}`") };
        Fault::new(self.at, format_args!("`{}` needs {what}{found}", self.opcode))
    }

    /// The next type, without taking it.
    #[inline]
    pub fn peek_type(&self) -> Option<Ty> {
        self.types.get(self.taken_types).copied()
    }

    /// Takes the next type, which must pass the test.
    #[inline(always)]
    pub fn ty(&mut self, allowed: impl Fn(Ty) -> bool) -> Result<Ty> {
        let ty = self.any_type()?;
        if ty.kind() != Kind::Element && allowed(ty) { Ok(ty) } else { Err(self.refuse(ty)) }
    }

    /// Takes the next type, even one that no register has.
    #[inline(always)]
    pub fn any_type(&mut self) -> Result<Ty> {
        let ty = self.peek_type().ok_or_else(|| self.needs("a type"))?;
        self.taken_types += 1;
        Ok(ty)
    }

    #[inline(always)]
    pub fn ty_in(&mut self, allowed: &[Ty]) -> Result<Ty> {
        self.ty(|ty| allowed.contains(&ty))
    }

    #[cold]
    pub fn refuse(&self, ty: Ty) -> Fault {
        Fault::new(self.at, format_args!("this form of `{}` does not take the type {ty}", self.opcode))
    }

    /// Whether no modifier is left.
    #[inline]
    pub fn is_spent(&self) -> bool {
        self.modifiers.is_empty()
    }

    /// Checks that everything has been taken.
    #[inline]
    pub fn finish(&self) -> Result<()> {
        if let Some(word) = self.modifiers.first() {
            fail!(self.at, "the modifier `.{word}` is unknown or unsupported on this form of `{}`", self.opcode);
        }
        self.peek_type().map_or(Ok(()), |ty| Err(self.refuse(ty)))
    }
}
