//! The arguments of a kernel, as the command line spells them.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use warpsmith::files;

use super::array::{Array, Element, size_in_bytes};
use super::npy;

pub const SYNTAX: &str = "\
Arguments, one for each of the kernel's parameters:
  VALUES                      passed by value, such as i32:7, f32:0.5 or, for a float3, f32:1,2,3
  in:VALUES                   a buffer that holds the values
  inout:VALUES[=FILE.npy]     the same, and afterwards it is shown or saved
  out:TYPE:SHAPE[=FILE.npy]   a buffer of zeros that is shown or saved, such as out:f32:1024 or out:u8:480x640

VALUES is FILE.npy, or TYPE:LIST with numbers and ranges, such as f32:0.5,1..4 for 0.5, 1, 2 and 3.
TYPE is i8, i16, i32, i64, u8, u16, u32, u64, f16, f32, f64, bool or char.";

/// NumPy's own limit.
const MAX_DIMENSIONS: usize = 64;

#[derive(PartialEq)]
pub enum Passing {
    Value,
    Input,
    Shown,
    Saved(PathBuf),
}

pub struct Argument {
    /// Its bytes are empty for an `out` buffer, until the kernel has run.
    pub array: Array,
    pub size: usize,
    pub passing: Passing,
}

/// Whether a word of the command line is an argument, rather than a kernel's name.
pub fn is_argument(word: &str) -> bool {
    word.contains([':', '.']) || word.starts_with(|first: char| first.is_ascii_digit())
}

impl Argument {
    pub fn parse(text: &str) -> Result<Self> {
        let (array, passing) = match text.split_once(':') {
            Some(("in", source)) => (values(source)?, Passing::Input),
            Some(("inout", rest)) => {
                let (source, passing) = split_destination(rest);
                (values(source)?, passing)
            }
            Some(("out", rest)) => {
                let (shape, passing) = split_destination(rest);
                (blank(shape)?, passing)
            }
            _ => (values(text)?, Passing::Value),
        };
        ensure!(array.shape.len() <= MAX_DIMENSIONS, "an array may have at most {MAX_DIMENSIONS} dimensions");
        Ok(Self { size: size_in_bytes(array.element, &array.shape)?, array, passing })
    }
}

fn is_inline(text: &str) -> bool {
    text.split_once(':').is_some_and(|(name, _)| Element::named(name).is_ok())
}

fn split_destination(text: &str) -> (&str, Passing) {
    // Either path may hold an equals sign of its own.
    let equals = if is_inline(text) { text.find('=') } else { text.find(".npy=").map(|start| start + ".npy".len()) };
    match equals {
        Some(equals) => (&text[..equals], Passing::Saved(text[equals + 1..].into())),
        None => (text, Passing::Shown),
    }
}

fn values(text: &str) -> Result<Array> {
    if text.ends_with(".npy") && !is_inline(text) {
        return npy::read(&files::read(text.as_ref())?);
    }
    let (name, list) = text.split_once(':').context("expected FILE.npy, or a type and a value such as i32:7")?;
    Array::parse(Element::named(name)?, list)
}

fn blank(text: &str) -> Result<Array> {
    const EXPECTED: &str = "expected a type and a shape, such as out:f32:1024 or out:u8:480x640";
    let (name, shape) = text.split_once(':').context(EXPECTED)?;
    let element = Element::named(name)?;
    let shape = shape.split('x').map(|extent| extent.parse().ok()).collect::<Option<_>>().context(EXPECTED)?;
    Ok(Array { element, shape, bytes: Vec::new() })
}
