//! Typed arrays of numbers, to and from text.

use std::io::{self, Write};

use anyhow::{Context, Result, anyhow, ensure};
use half::f16;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Signed,
    Unsigned,
    Float,
    Bool,
    Character,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Element {
    name: &'static str,
    pub kind: Kind,
    pub size: usize,
}

const fn element(name: &'static str, kind: Kind, size: usize) -> Element {
    Element { name, kind, size }
}

pub const ELEMENTS: [Element; 13] = [
    element("i8", Kind::Signed, 1),
    element("i16", Kind::Signed, 2),
    element("i32", Kind::Signed, 4),
    element("i64", Kind::Signed, 8),
    element("u8", Kind::Unsigned, 1),
    element("u16", Kind::Unsigned, 2),
    element("u32", Kind::Unsigned, 4),
    element("u64", Kind::Unsigned, 8),
    element("f16", Kind::Float, 2),
    element("f32", Kind::Float, 4),
    element("f64", Kind::Float, 8),
    element("bool", Kind::Bool, 1),
    element("char", Kind::Character, 1),
];

/// The most values that a range such as `0..100` may stand for.
const MAX_RANGE: i128 = 1 << 28;

impl Element {
    pub fn named(name: &str) -> Result<Self> {
        let known = || ELEMENTS.map(|element| element.name).join(", ");
        ELEMENTS
            .into_iter()
            .find(|element| element.name == name)
            .with_context(|| format!("'{name}' is none of {}", known()))
    }

    fn integer_bits(self, value: i128) -> Option<u64> {
        let bits = 8 * self.size as u32;
        match (self.kind, self.size) {
            (Kind::Float, 2) => Some(f16::from_f64(value as f64).to_bits().into()),
            (Kind::Float, 4) => Some((value as f32).to_bits().into()),
            (Kind::Float, _) => Some((value as f64).to_bits()),
            (Kind::Signed, _) => matches!(value >> (bits - 1), -1..=0).then_some(value as u64),
            (Kind::Bool, _) => matches!(value, 0..=1).then_some(value as u64),
            _ => (value >> bits == 0).then_some(value as u64),
        }
    }

    fn parse_bits(self, text: &str) -> Option<u64> {
        match (self.kind, self.size) {
            (Kind::Float, 2) => Some(f16::from_f64(text.parse().ok()?).to_bits().into()),
            (Kind::Float, 4) => Some(text.parse::<f32>().ok()?.to_bits().into()),
            (Kind::Float, _) => Some(text.parse::<f64>().ok()?.to_bits()),
            _ => self.integer_bits(parse_integer(text)?),
        }
    }

    fn show(self, bytes: &[u8], out: &mut impl Write) -> io::Result<()> {
        let bits = bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        let unused = 64 - 8 * self.size as u32;
        match (self.kind, self.size) {
            (Kind::Float, 2) => write!(out, "{:?}", f16::from_bits(bits as u16)),
            (Kind::Float, 4) => write!(out, "{:?}", f32::from_bits(bits as u32)),
            (Kind::Float, _) => write!(out, "{:?}", f64::from_bits(bits)),
            (Kind::Signed, _) => write!(out, "{}", (bits << unused) as i64 >> unused),
            (Kind::Character, _) if bytes[0].is_ascii_graphic() || bytes[0] == b' ' => out.write_all(bytes),
            (Kind::Character, _) => write!(out, "{}", bytes.escape_ascii()),
            _ => write!(out, "{bits}"),
        }
    }
}

fn parse_integer(text: &str) -> Option<i128> {
    text.strip_prefix("0x").map_or_else(|| text.parse(), |digits| i128::from_str_radix(digits, 16)).ok()
}

pub struct Array {
    pub element: Element,
    pub shape: Vec<usize>,
    /// Little-endian, with the last index running fastest.
    pub bytes: Vec<u8>,
}

/// The bytes that an array of this shape takes.
pub fn size_in_bytes(element: Element, shape: &[usize]) -> Result<usize> {
    shape.iter().try_fold(element.size, |size, &extent| size.checked_mul(extent)).context("the array is too large")
}

impl Array {
    /// Reads a list such as `1,2.5,10..20`, or for characters the text itself.
    pub fn parse(element: Element, list: &str) -> Result<Self> {
        if element.kind == Kind::Character {
            return Ok(Self { element, shape: vec![list.len()], bytes: list.into() });
        }
        let mut bytes = Vec::new();
        for item in list.split(',').map(str::trim) {
            let invalid = || anyhow!("'{item}' is not a valid {}", element.name);
            let mut push = |bits: Option<u64>| -> Result<()> {
                bytes.extend(&bits.ok_or_else(invalid)?.to_le_bytes()[..element.size]);
                Ok(())
            };
            match item.split_once("..") {
                Some((start, end)) => {
                    let (start, end) = parse_integer(start).zip(parse_integer(end)).ok_or_else(invalid)?;
                    let length = end.saturating_sub(start);
                    ensure!((1..=MAX_RANGE).contains(&length), "the range {item} must hold 1 to {MAX_RANGE} values");
                    (start..end).try_for_each(|value| push(element.integer_bits(value)))?;
                }
                None => push(element.parse_bits(item))?,
            }
        }
        Ok(Self { element, shape: vec![bytes.len() / element.size], bytes })
    }

    /// Prints one line for each run of the last index.
    pub fn show(&self, out: &mut impl Write) -> io::Result<()> {
        let row_length = self.shape.last().map_or(1, |&extent| extent.max(1));
        let separator = if self.element.kind == Kind::Character { "" } else { " " };
        for (index, value) in self.bytes.chunks(self.element.size).enumerate() {
            self.element.show(value, out)?;
            out.write_all(if (index + 1) % row_length == 0 { "\n" } else { separator }.as_bytes())?;
        }
        Ok(())
    }
}
