//! Reads an instruction's operands, in order, and checks their types.
//!
//! A value narrower than 32 bits has unspecified upper bits until `extend` defines them.

use ir::ssa::Register;
use ir::{Op, Type, Value, Values};
use smallvec::SmallVec;

use super::{Lowering, Meaning, Registers};
use crate::error::{Fault, Result, fail};
use crate::types::Ty;

/// A register to write, or the sink `_`.
#[derive(Clone, Copy)]
pub(crate) struct Destination {
    register: Option<Register>,
    ty: Ty,
}

impl Destination {
    pub const SINK: Self = Self { register: None, ty: Ty::Pred };

    pub fn is_sink(self) -> bool {
        self.register.is_none()
    }
}

pub(crate) type Destinations = SmallVec<[Destination; 8]>;

/// How closely a register must match the instruction's type.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fit {
    Exact,
    /// Loads, stores and conversions take wider registers too.
    AtLeast,
}

impl<'a> Lowering<'a, '_> {
    /// Moves to the next operand. The modifiers must all have been taken by the first.
    #[inline]
    pub fn next_operand(&mut self) -> Result<()> {
        self.mnemonic.operands += 1;
        if self.mnemonic.operands == 1 {
            self.mnemonic.finish()?;
        } else if self.cursor.eat(b',') {
            return Ok(());
        } else if self.cursor.peek() != b';' {
            return Err(self.cursor.expected("`,`"));
        }
        if self.cursor.peek() == b';' {
            fail!(self.cursor.offset, "too few operands for `{}`", self.mnemonic.opcode);
        }
        Ok(())
    }

    #[inline]
    pub fn has_operand(&self) -> bool {
        self.cursor.peek() == b','
    }

    /// How many more operands there are, where none of them is a vector.
    pub fn operands_left(&self) -> usize {
        self.cursor.rest().bytes().take_while(|&byte| byte != b';').filter(|&byte| byte == b',').count()
    }

    pub fn next_is_predicate(&mut self) -> bool {
        let mut next = self.cursor;
        next.eat(b',');
        let name = if next.at_name() { next.name().ok() } else { None };
        matches!(name.and_then(|name| self.lookup(name)), Some(Meaning::Registers(held)) if held.ty == Ty::Pred)
            || next.peek() == b'!'
    }

    #[inline]
    pub fn source(&mut self, ty: Ty) -> Result<Value> {
        self.next_operand()?;
        self.value(ty)
    }

    #[inline]
    pub fn sources<const N: usize>(&mut self, ty: Ty) -> Result<[Value; N]> {
        let mut values = [self.source(ty)?; N];
        for value in &mut values[1..] {
            *value = self.source(ty)?;
        }
        Ok(values)
    }

    /// A source, extended to at least 32 bits.
    #[inline]
    pub fn extended_source(&mut self, ty: Ty) -> Result<Value> {
        let value = self.source(ty)?;
        Ok(self.extend(value, ty))
    }

    /// A source that may be the low part of a wider register.
    pub fn loose_source(&mut self, ty: Ty) -> Result<Value> {
        self.next_operand()?;
        self.fitted_value(ty, Fit::AtLeast)
    }

    /// An operand that must be a constant, at most `limit`.
    pub fn immediate(&mut self, limit: u32) -> Result<u32> {
        self.next_operand()?;
        let (at, value) = (self.cursor.offset, self.cursor.integer()?);
        if value > limit.into() {
            fail!(at, "this operand of `{}` must be from 0 to {limit}", self.mnemonic.opcode);
        }
        Ok(value as u32)
    }

    #[inline]
    pub fn value(&mut self, ty: Ty) -> Result<Value> {
        self.fitted_value(ty, Fit::Exact)
    }

    pub(super) fn fitted_value(&mut self, ty: Ty, fit: Fit) -> Result<Value> {
        let at = self.cursor.offset;
        let negated = ty == Ty::Pred && self.cursor.eat(b'!');
        let value = if !self.cursor.at_name() || self.cursor.rest().starts_with("WARP_SZ") {
            let bits = self.cursor.constant()?.encode(ty, at)?;
            self.b.constant(ty.holder(), bits)
        } else {
            let name = self.cursor.name()?;
            match self.lookup(name) {
                Some(Meaning::Registers(registers)) => {
                    let register = self.scalar(registers, name, at, ty, fit)?;
                    let value = self.read(register);
                    let value = if registers.ty.holder() == ty.holder() { value } else { self.b.low(value) };
                    self.plus_offset(value, ty)?
                }
                Some(meaning) => self.address_value(meaning, name, at, ty)?,
                None => self.special(name, at, ty)?,
            }
        };
        Ok(if negated { self.b.not(value) } else { value })
    }

    /// Reads the `+ 4` that may follow a register or a variable.
    #[inline]
    pub(super) fn plus_offset(&mut self, value: Value, ty: Ty) -> Result<Value> {
        if !matches!(self.cursor.peek(), b'+' | b'-') || ty.is_float() || ty == Ty::Pred {
            return Ok(value);
        }
        let offset = self.cursor.integer()?;
        Ok(self.b.add(value, offset))
    }

    /// Checks a register's type, and reads the `.x` that picks a lane of a vector.
    #[inline]
    pub(super) fn scalar(&mut self, registers: Registers, name: &str, at: usize, ty: Ty, fit: Fit) -> Result<Register> {
        let held = registers.ty;
        let wider = fit == Fit::AtLeast && held.bits() > ty.bits() && ty != Ty::Pred && held != Ty::B128;
        let mixed = |a: Ty, b: Ty| a.is_integer() && matches!(b, Ty::F32 | Ty::F64);
        if held != ty && (held.bits() != ty.bits() && !wider || mixed(held, ty) || mixed(ty, held)) {
            fail!(at, "`{name}` is {held}, but this operand of `{}` is {ty}", self.mnemonic.opcode);
        }
        if registers.lanes == 1 {
            return Ok(registers.first);
        }
        match self.cursor.dotted_if(lane_number) {
            Some(lane) if lane < registers.lanes.into() => Ok(registers.first.nth(lane)),
            _ => fail!(at, "`{name}` is a vector: pick one of its lanes"),
        }
    }

    #[cold]
    pub(super) fn undeclared(name: &str, at: usize) -> Fault {
        Fault::new(at, format_args!("`{name}` is not declared"))
    }

    #[inline]
    pub fn destination(&mut self, ty: Ty) -> Result<Destination> {
        self.next_operand()?;
        self.place(ty)
    }

    /// A destination that may be a wider register.
    pub fn loose_destination(&mut self, ty: Ty) -> Result<Destination> {
        self.next_operand()?;
        self.fitted_place(ty, Fit::AtLeast)
    }

    /// The `|p` that may follow a destination.
    pub fn second_destination(&mut self) -> Result<Destination> {
        if self.cursor.eat(b'|') { self.place(Ty::Pred) } else { Ok(Destination::SINK) }
    }

    #[inline]
    pub fn place(&mut self, ty: Ty) -> Result<Destination> {
        self.fitted_place(ty, Fit::Exact)
    }

    fn fitted_place(&mut self, ty: Ty, fit: Fit) -> Result<Destination> {
        let at = self.cursor.offset;
        if !self.cursor.at_name() {
            return Err(self.cursor.expected("a register"));
        }
        let name = self.cursor.name()?;
        match self.lookup(name) {
            _ if name == "_" => Ok(Destination::SINK),
            Some(Meaning::Registers(registers)) => {
                Ok(Destination { register: Some(self.scalar(registers, name, at, ty, fit)?), ty: registers.ty })
            }
            Some(_) => fail!(at, "`{name}` is not a register"),
            None => Err(Self::undeclared(name, at)),
        }
    }

    #[inline]
    pub fn write(&mut self, destination: Destination, value: Value) -> Result<()> {
        if let Some(register) = destination.register {
            self.assign(register, value);
        }
        Ok(())
    }

    /// Writes a value of type `ty`, already extended to 32 bits, to a register that may be wider.
    pub fn write_loose(&mut self, destination: Destination, mut value: Value, ty: Ty) -> Result<()> {
        if destination.ty.holder() == Type::B64 && self.b.ty(value) == Type::B32 {
            value = self.b.emit(Op::Widen { signed: ty.is_signed() }, &[value]);
        }
        self.write(destination, value)
    }

    /// As `write_loose`, for a value whose upper bits are unspecified.
    pub fn write_extended(&mut self, destination: Destination, value: Value, ty: Ty) -> Result<()> {
        let value = if destination.ty.bits() > ty.bits() { self.extend(value, ty) } else { value };
        self.write_loose(destination, value, ty)
    }

    /// Defines the upper bits of a value that is narrower than 32 bits.
    #[inline]
    pub fn extend(&mut self, value: Value, ty: Ty) -> Value {
        self.b.extend(value, ty.bytes(), ty.is_signed())
    }

    /// The register that the next operand names as a whole, if it has more than one part. It is consumed.
    fn whole_vector(&mut self, ty: Ty, count: u32) -> Result<Option<Registers>> {
        let (mut after, at) = (self.cursor, self.cursor.offset);
        if count == 1 && ty != Ty::B128 || !after.at_name() {
            return Ok(None);
        }
        let name = after.name()?;
        match self.lookup(name) {
            Some(Meaning::Registers(held)) if u32::from(held.lanes) == count && held.ty.bits() == ty.bits() => {
                self.cursor = after;
                Ok(Some(held))
            }
            Some(_) => fail!(at, "`{name}` does not hold {count} of {ty}"),
            None => Err(Self::undeclared(name, at)),
        }
    }

    /// Reads `{a, b}`, or a lone operand where one is wanted.
    fn elements(&mut self, ty: Ty, count: u32, mut element: impl FnMut(&mut Self, Ty) -> Result<()>) -> Result<()> {
        let at = self.cursor.offset;
        if ty == Ty::B128 {
            return Err(self.cursor.expected("a .b128 register"));
        }
        if count == 1 && self.cursor.peek() != b'{' {
            return element(self, ty);
        }
        self.cursor.expect(b'{')?;
        for index in 1..=count {
            // Inside braces, integer registers may hold floats and the reverse.
            let untyped = self.cursor.peek() == b'%' && matches!(ty.bits(), 32 | 64);
            element(self, Ty::untyped(ty.bits()).filter(|_| untyped).unwrap_or(ty))?;
            if !self.cursor.eat(if index == count { b'}' } else { b',' }) {
                fail!(at, "this operand of `{}` must be a vector of {count}", self.mnemonic.opcode);
            }
        }
        Ok(())
    }

    /// A source of `count` elements, each perhaps in a wider register. A `.b128` gives its two halves.
    pub fn vector_source(&mut self, ty: Ty, count: u32) -> Result<Values> {
        self.next_operand()?;
        self.vector_value(ty, count)
    }

    pub fn vector_value(&mut self, ty: Ty, count: u32) -> Result<Values> {
        if let Some(values) = self.special_vector(ty, count) {
            return Ok(values);
        }
        if let Some(held) = self.whole_vector(ty, count)? {
            return Ok((0..count * ty.bits().div_ceil(64)).map(|part| self.read(held.first.nth(part))).collect());
        }
        let mut values = Values::new();
        self.elements(ty, count, |this, ty| this.fitted_value(ty, Fit::AtLeast).map(|value| values.push(value)))?;
        Ok(values)
    }

    /// A destination of `count` elements, for `write_loose`. A `.b128` gives its two halves.
    pub fn vector_destination(&mut self, ty: Ty, count: u32) -> Result<Destinations> {
        self.next_operand()?;
        self.vector_place(ty, count)
    }

    pub fn vector_place(&mut self, ty: Ty, count: u32) -> Result<Destinations> {
        if let Some(held) = self.whole_vector(ty, count)? {
            let part = |part| Destination { register: Some(held.first.nth(part)), ty };
            return Ok((0..count * ty.bits().div_ceil(64)).map(part).collect());
        }
        let mut places = Destinations::new();
        self.elements(ty, count, |this, ty| this.fitted_place(ty, Fit::AtLeast).map(|place| places.push(place)))?;
        Ok(places)
    }

    /// How many elements the operand at `cursor` has, without reading it.
    pub fn count_elements(&mut self, mut cursor: crate::cursor::Cursor<'a>) -> u32 {
        if cursor.peek() == b'{' {
            let inside = cursor.rest().bytes().take_while(|&byte| byte != b'}' && byte != b';');
            return inside.filter(|&byte| byte == b',').count() as u32 + 1;
        }
        let name = if cursor.at_name() { cursor.name().ok() } else { None };
        match name.filter(|_| self.has_vectors && cursor.peek() != b'.').and_then(|name| self.lookup(name)) {
            Some(Meaning::Registers(registers)) => registers.lanes.into(),
            _ => 1,
        }
    }
}

pub(super) fn lane_number(name: &str) -> Option<u32> {
    match name {
        "x" | "r" => Some(0),
        "y" | "g" => Some(1),
        "z" | "b" => Some(2),
        "w" | "a" => Some(3),
        _ => None,
    }
}
