//! Types, values, and the numbers that can stand for values.

use std::fmt;

use ir::{FloatFormat, IntFormat};

use crate::{Kernel, Misuse};

/// No value changes its type unless [`Value::cast`] asks for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Bool,
    I32,
    U32,
    I64,
    U64,
    F32,
    F64,
}

impl Type {
    pub(crate) fn held_in(self) -> ir::Type {
        match self {
            Type::Bool => ir::Type::Pred,
            Type::I32 | Type::U32 | Type::F32 => ir::Type::B32,
            Type::I64 | Type::U64 | Type::F64 => ir::Type::B64,
        }
    }

    pub(crate) fn bytes(self) -> u32 {
        self.held_in().bits().div_ceil(8)
    }

    pub(crate) fn float(self) -> Option<FloatFormat> {
        match self {
            Type::F32 => Some(FloatFormat::F32),
            Type::F64 => Some(FloatFormat::F64),
            _ => None,
        }
    }

    pub(crate) fn integer(self) -> Option<IntFormat> {
        IntFormat::new(self.held_in().bits(), self.is_signed()).filter(|_| self.float().is_none())
    }

    pub(crate) fn is_signed(self) -> bool {
        matches!(self, Type::I32 | Type::I64)
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// What one thread computes. It can be used until the end of the branch or loop that made it.
#[derive(Clone, Copy)]
pub struct Value<'k> {
    pub(crate) kernel: &'k Kernel,
    pub(crate) id: ir::Value,
    pub(crate) ty: Type,
    pub(crate) scope: usize,
}

impl Value<'_> {
    pub fn ty(self) -> Type {
        self.ty
    }
}

/// A value, or a number that takes the type which its place asks for. A float never becomes an integer.
#[derive(Clone, Copy)]
pub enum Operand<'k> {
    Value(Value<'k>),
    Bool(bool),
    Integer(i128),
    Float(f64),
}

macro_rules! operands {
    ($($variant:ident: $($from:ty),*;)*) => {$($(
        impl<'k> From<$from> for Operand<'k> {
            fn from(operand: $from) -> Self {
                Operand::$variant(operand.into())
            }
        }
    )*)*};
}

operands! {
    Value: Value<'k>;
    Bool: bool;
    Integer: i32, u32, i64, u64;
    Float: f32, f64;
}

impl Operand<'_> {
    /// The type of a value, or else `usual`.
    pub(crate) fn ty_or(self, usual: Type) -> Type {
        if let Operand::Value(value) = self { value.ty } else { usual }
    }

    /// The bits of a number of that type.
    pub(crate) fn bits(self, ty: Type) -> Result<u64, Misuse> {
        let float = |number: f64| if ty == Type::F32 { (number as f32).to_bits().into() } else { number.to_bits() };
        let fits = |number: i128| {
            let size = 1 << (ty.held_in().bits() - u32::from(ty.is_signed()));
            ty != Type::Bool && (if ty.is_signed() { -size } else { 0 }..size).contains(&number)
        };
        let number = match self {
            Operand::Bool(truth) if ty == Type::Bool => return Ok(truth.into()),
            Operand::Float(number) if ty.float().is_some() => return Ok(float(number)),
            Operand::Integer(number) if ty.float().is_some() => return Ok(float(number as f64)),
            Operand::Integer(number) if fits(number) => return Ok(number as u64 & ty.held_in().mask()),
            Operand::Float(number) => format!("{number:?}"),
            Operand::Integer(number) => number.to_string(),
            Operand::Bool(_) | Operand::Value(_) => {
                return Err(Misuse::Mismatch { expected: ty, found: self.ty_or(Type::Bool) });
            }
        };
        Err(Misuse::Number { number, ty })
    }
}
