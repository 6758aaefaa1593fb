//! Literals and constant expressions, with C's operators on 64-bit integers and f64.

use ir::{FloatFormat, Rounding};

use crate::MAX_NESTING;
use crate::cursor::Cursor;
use crate::error::{Result, fail};
use crate::types::{Kind, Ty};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Constant {
    Integer {
        bits: u64,
        signed: bool,
    },
    /// A `0f` literal, which keeps its exact bits.
    Single(u32),
    Double(f64),
}

impl Constant {
    fn signed(value: i64) -> Self {
        Self::Integer { bits: value as u64, signed: true }
    }

    fn real(self) -> f64 {
        match self {
            Self::Integer { bits, signed: true } => bits as i64 as f64,
            Self::Integer { bits, signed: false } => bits as f64,
            Self::Single(bits) => f32::from_bits(bits).into(),
            Self::Double(value) => value,
        }
    }

    /// Its bits as an operand or initial value of that type.
    #[inline]
    pub fn encode(self, ty: Ty, at: usize) -> Result<u64> {
        Ok(match (self, ty) {
            (Self::Integer { bits, .. }, Ty::Pred) => (bits != 0).into(),
            (Self::Integer { bits, .. }, _) if ty.kind() != Kind::Float || ty.is_packed() => bits,
            (Self::Single(bits), Ty::F32 | Ty::B32 | Ty::B64 | Ty::TF32) => bits.into(),
            (_, Ty::F32 | Ty::B32) => (self.real() as f32).to_bits().into(),
            (_, Ty::F64 | Ty::B64) => self.real().to_bits(),
            (_, Ty::F16 | Ty::BF16) => {
                let to = if ty == Ty::F16 { FloatFormat::F16 } else { FloatFormat::BF16 };
                lanes::convert::float_to_float(self.real().to_bits(), FloatFormat::F64, to, Rounding::Nearest)
            }
            _ => fail!(at, "a floating-point constant cannot be used as {ty}"),
        })
    }
}

/// Binary operators and how tightly they bind. Longer spellings come before their prefixes.
const OPERATORS: [(&str, u8); 18] = [
    ("||", 1),
    ("&&", 2),
    ("==", 6),
    ("!=", 6),
    ("<=", 7),
    (">=", 7),
    ("<<", 8),
    (">>", 8),
    ("|", 3),
    ("^", 4),
    ("&", 5),
    ("<", 7),
    (">", 7),
    ("+", 9),
    ("-", 9),
    ("*", 10),
    ("/", 10),
    ("%", 10),
];

impl Cursor<'_> {
    #[inline]
    pub fn constant(&mut self) -> Result<Constant> {
        let first = if self.peek().is_ascii_digit() { self.literal()? } else { self.unary(0)? };
        if matches!(self.peek(), b',' | b';' | b']') { Ok(first) } else { self.conditional(first, 0) }
    }

    #[inline]
    pub fn integer(&mut self) -> Result<u64> {
        let at = self.offset;
        let Constant::Integer { bits, .. } = self.constant()? else { fail!(at, "expected an integer") };
        Ok(bits)
    }

    /// A plain number, where a following `>` or sign is not an operator.
    pub fn count(&mut self) -> Result<u32> {
        let at = self.offset;
        match self.literal()? {
            Constant::Integer { bits, .. } if bits <= u32::MAX.into() => Ok(bits as u32),
            _ => fail!(at, "expected a whole number below 2^32"),
        }
    }

    fn expression(&mut self, depth: usize) -> Result<Constant> {
        let first = self.unary(depth)?;
        self.conditional(first, depth)
    }

    fn conditional(&mut self, first: Constant, depth: usize) -> Result<Constant> {
        let condition = self.binary(first, 0, depth)?;
        if !self.eat(b'?') {
            return Ok(condition);
        }
        let if_true = self.expression(depth + 1)?;
        self.expect(b':')?;
        let if_false = self.expression(depth + 1)?;
        Ok(if condition.real() != 0.0 { if_true } else { if_false })
    }

    fn binary(&mut self, mut left: Constant, above: u8, depth: usize) -> Result<Constant> {
        while let Some(&(operator, power)) = OPERATORS.iter().find(|(operator, _)| self.rest().starts_with(operator))
            && power > above
        {
            let at = self.offset;
            self.advance(operator.len());
            let right = self.unary(depth)?;
            left = apply(operator, left, self.binary(right, power, depth)?, at)?;
        }
        Ok(left)
    }

    fn unary(&mut self, depth: usize) -> Result<Constant> {
        let (at, operator) = (self.offset, self.peek());
        if depth > MAX_NESTING {
            fail!(at, "this expression nests deeper than the limit of {MAX_NESTING}");
        }
        if self.rest().starts_with("WARP_SZ") {
            self.advance("WARP_SZ".len());
            return Ok(Constant::signed(32));
        }
        if !matches!(operator, b'+' | b'-' | b'!' | b'~' | b'(') {
            return self.literal();
        }
        self.advance(1);
        if operator == b'(' {
            let cast = self.dotted_if(|name| ["u64", "s64"].iter().position(|&cast| cast == name));
            let Some(cast) = cast else {
                let inner = self.expression(depth + 1)?;
                return self.expect(b')').map(|()| inner);
            };
            self.expect(b')')?;
            let Constant::Integer { bits, .. } = self.unary(depth + 1)? else { fail!(at, "only integers can be cast") };
            return Ok(Constant::Integer { bits, signed: cast == 1 });
        }
        Ok(match (operator, self.unary(depth + 1)?) {
            (b'+', value) => value,
            (b'-', Constant::Integer { bits, signed }) => Constant::Integer { bits: bits.wrapping_neg(), signed },
            (b'-', Constant::Single(bits)) => Constant::Single(bits ^ 1 << 31),
            (b'-', Constant::Double(value)) => Constant::Double(-value),
            (b'!', Constant::Integer { bits, .. }) => Constant::signed((bits == 0).into()),
            (b'~', Constant::Integer { bits, .. }) => Constant::Integer { bits: !bits, signed: false },
            _ => fail!(at, "`{}` needs an integer", operator as char),
        })
    }

    #[inline]
    fn literal(&mut self) -> Result<Constant> {
        // Most are short decimal integers.
        let (mut bits, mut length) = (0, 0);
        while length < 18 && self.ahead(length).is_ascii_digit() {
            bits = bits * 10 + u64::from(self.ahead(length) - b'0');
            length += 1;
        }
        let next = self.ahead(length);
        if length == 0 || next.is_ascii_alphanumeric() || next == b'.' || (length > 1 && self.peek() == b'0') {
            return self.general_literal();
        }
        self.advance(length);
        Ok(Constant::Integer { bits, signed: true })
    }

    fn general_literal(&mut self) -> Result<Constant> {
        if !self.ahead((self.peek() == b'.').into()).is_ascii_digit() {
            return Err(self.expected("a number"));
        }
        let prefix = if self.peek() == b'0' { self.ahead(1).to_ascii_lowercase() } else { 0 };
        let prefixed = matches!(prefix, b'x' | b'b' | b'f' | b'd');
        let mut length = 1;
        while match self.ahead(length) {
            b'+' | b'-' => !prefixed && self.ahead(length - 1).eq_ignore_ascii_case(&b'e'),
            byte => byte.is_ascii_alphanumeric() || byte == b'.',
        } {
            length += 1;
        }
        let token = &self.rest()[..length];
        let integer = |digits: &str, radix| {
            let bits = u64::from_str_radix(digits.strip_suffix('U').unwrap_or(digits), radix).ok()?;
            Some(Constant::Integer { bits, signed: !digits.ends_with('U') && bits as i64 >= 0 })
        };
        let value = match prefix {
            b'f' if length == 10 => u32::from_str_radix(&token[2..], 16).ok().map(Constant::Single),
            b'd' if length == 18 => u64::from_str_radix(&token[2..], 16).ok().map(f64::from_bits).map(Constant::Double),
            b'x' => integer(&token[2..], 16),
            b'b' => integer(&token[2..], 2),
            _ if token.contains(['.', 'e', 'E']) => token.parse().ok().map(Constant::Double),
            _ => integer(token, if self.peek() == b'0' { 8 } else { 10 }),
        };
        let Some(value) = value else { fail!(self.offset, "`{token:.80}` is not a number that fits 64 bits") };
        self.advance(length);
        Ok(value)
    }
}

fn apply(operator: &str, left: Constant, right: Constant, at: usize) -> Result<Constant> {
    let truth = |holds: bool| Constant::signed(holds.into());
    let compare = |order: Option<std::cmp::Ordering>| match operator {
        "==" => Some(order.is_some_and(|order| order.is_eq())),
        "!=" => Some(order.is_none_or(|order| order.is_ne())),
        "<" => Some(order.is_some_and(|order| order.is_lt())),
        "<=" => Some(order.is_some_and(|order| order.is_le())),
        ">" => Some(order.is_some_and(|order| order.is_gt())),
        ">=" => Some(order.is_some_and(|order| order.is_ge())),
        _ => None,
    };
    let (Constant::Integer { bits: a, signed: a_signed }, Constant::Integer { bits: b, signed }) = (left, right) else {
        let (a, b) = (left.real(), right.real());
        return Ok(match (operator, compare(a.partial_cmp(&b))) {
            (_, Some(holds)) => truth(holds),
            ("+", _) => Constant::Double(a + b),
            ("-", _) => Constant::Double(a - b),
            ("*", _) => Constant::Double(a * b),
            ("/", _) => Constant::Double(a / b),
            _ => fail!(at, "`{operator}` needs integers"),
        });
    };
    let signed = signed && a_signed;
    if let Some(holds) = compare(Some(if signed { (a as i64).cmp(&(b as i64)) } else { a.cmp(&b) })) {
        return Ok(truth(holds));
    }
    let (bits, signed) = match operator {
        "||" => return Ok(truth(a != 0 || b != 0)),
        "&&" => return Ok(truth(a != 0 && b != 0)),
        "|" => (a | b, signed),
        "^" => (a ^ b, signed),
        "&" => (a & b, signed),
        "+" => (a.wrapping_add(b), signed),
        "-" => (a.wrapping_sub(b), signed),
        "*" => (a.wrapping_mul(b), signed),
        "<<" => (a.wrapping_shl(b as u32), a_signed),
        ">>" if a_signed => ((a as i64).wrapping_shr(b as u32) as u64, true),
        ">>" => (a.wrapping_shr(b as u32), false),
        _ if b == 0 => fail!(at, "this constant expression divides by zero"),
        "/" if signed => ((a as i64).wrapping_div(b as i64) as u64, true),
        "/" => (a / b, false),
        _ => (a % b, false),
    };
    Ok(Constant::Integer { bits, signed })
}
