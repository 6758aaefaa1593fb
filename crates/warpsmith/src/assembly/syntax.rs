//! The words that the writer and the reader share.

use std::fmt::Write;

use anyhow::{Context, Result, bail, ensure};
use object::{Function, LaunchBounds, Linkage, Space};
use sass::{Control, Encoding};

pub const LINKAGES: [(Linkage, &str); 4] =
    [(Linkage::Local, "local"), (Linkage::Global, "global"), (Linkage::Weak, "weak"), (Linkage::Common, "common")];

/// A constant variable's offset follows as a directive of its own.
pub const SPACES: [(Space, &str); 4] = [
    (Space::Global, "global"),
    (Space::Managed, "managed"),
    (Space::Shared, "shared"),
    (Space::Constant { offset: 0 }, "constant"),
];

/// A function's directives that hold plain numbers, each with its field.
pub enum Property<'a> {
    Number(&'a mut u32),
    Optional(&'a mut Option<u32>),
    Shape(&'a mut Option<[u32; 3]>),
    Switch(&'a mut bool),
}

pub fn properties(function: &mut Function) -> [(&'static str, Property<'_>); 13] {
    use Property::*;
    let LaunchBounds { max_threads, required_threads, cluster_blocks, max_cluster_blocks, explicit_cluster } =
        &mut function.bounds;
    [
        (".registers", Number(&mut function.registers)),
        (".register_limit", Optional(&mut function.register_limit)),
        (".frame_size", Number(&mut function.frame_size)),
        (".stack_size", Number(&mut function.stack_size)),
        (".shared_size", Number(&mut function.shared_size)),
        (".shared_align", Number(&mut function.shared_align)),
        (".barriers", Number(&mut function.barriers)),
        (".max_threads", Shape(max_threads)),
        (".required_threads", Shape(required_threads)),
        (".cluster_blocks", Shape(cluster_blocks)),
        (".max_cluster_blocks", Optional(max_cluster_blocks)),
        (".explicit_cluster", Switch(explicit_cluster)),
        (".calls_through_pointers", Switch(&mut function.calls_through_pointers)),
    ]
}

/// A name as one word: `%` and two hexadecimal digits stand for a byte that would end it, and `%` alone is the empty
/// name.
pub fn escape(name: &str) -> String {
    let mut word = String::from(if name.is_empty() { "%" } else { "" });
    for (index, character) in name.char_indices() {
        let starts_comment = name[index..].starts_with("//");
        if character.is_whitespace() || character.is_control() || "%#".contains(character) || starts_comment {
            character.to_string().bytes().for_each(|byte| _ = write!(word, "%{byte:02x}"));
        } else {
            word.push(character);
        }
    }
    word
}

pub fn unescape(word: &str) -> Result<String> {
    let mut pieces = word.split('%').filter(|_| word != "%");
    let mut bytes = pieces.next().unwrap_or_default().as_bytes().to_vec();
    for piece in pieces {
        let (digits, rest) = piece.split_at_checked(2).with_context(|| format!("bad escape in `{word}`"))?;
        bytes.extend(parse_bytes(digits)?.into_iter().chain(rest.bytes()));
    }
    String::from_utf8(bytes).with_context(|| format!("`{word}` is not UTF-8"))
}

pub fn parse_bytes(digits: &str) -> Result<Vec<u8>> {
    let (pairs, rest) = digits.as_bytes().as_chunks();
    let digit = |byte: u8| char::from(byte).to_digit(16);
    let bytes: Option<_> = pairs.iter().map(|&[high, low]| Some((digit(high)? << 4 | digit(low)?) as u8)).collect();
    bytes.filter(|_| rest.is_empty()).with_context(|| format!("`{digits}` is not pairs of hexadecimal digits"))
}

/// `[B0-2---:R-:W1:Y:S04]`: the counters waited on, the read and write counters, the yield and the stall.
/// Before Volta it is `05:-:2:Y:4`, as maxas writes it: a mask and a stall in hexadecimal, and counters from 1.
pub fn write_control(encoding: Encoding, control: Control, out: &mut String) {
    if encoding != Encoding::Volta {
        let counter = |number: Option<u8>| number.map_or('-', |number| char::from(b'1' + number));
        let _ = if control.wait_mask == 0 { write!(out, "--") } else { write!(out, "{:02x}", control.wait_mask) };
        let (read, written) = (counter(control.read_counter), counter(control.write_counter));
        let _ = write!(out, ":{read}:{written}:{}:{:x}", if control.yields { 'Y' } else { '-' }, control.stall);
        return;
    }
    let digit = |number: Option<u8>| number.map_or('-', |number| char::from(b'0' + number));
    out.push_str("[B");
    out.extend((0..6).map(|counter| digit(Some(counter).filter(|_| control.wait_mask >> counter & 1 == 1))));
    out.extend([':', 'R', digit(control.read_counter), ':', 'W', digit(control.write_counter)]);
    out.extend([':', if control.yields { 'Y' } else { '-' }, ':', 'S']);
    out.extend([digit(Some(control.stall / 10)), digit(Some(control.stall % 10)), ']']);
}

/// Reads a control code in either notation, and gives the rest of the line.
pub fn split_control(line: &str) -> Result<(Control, &str)> {
    if let Some((control, rest)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        return Ok((parse_bracketed(control)?, rest));
    }
    let (text, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    let counter = |field: &str| match field {
        "-" => Some(None),
        _ => field.parse::<u8>().ok().filter(|number| (1..=6).contains(number)).map(|number| Some(number - 1)),
    };
    let control = || {
        let [waits, read, write, yields @ ("Y" | "-"), stall] = text.split(':').collect::<Vec<_>>()[..] else {
            return None;
        };
        Some(Control {
            stall: u8::from_str_radix(stall, 16).ok()?,
            yields: yields == "Y",
            write_counter: counter(write)?,
            read_counter: counter(read)?,
            wait_mask: if waits == "--" { 0 } else { u8::from_str_radix(waits, 16).ok()? },
        })
    };
    Ok((
        control().context("an instruction starts with a control code such as [B------:R-:W-:-:S01] or --:-:-:-:1")?,
        rest,
    ))
}

/// Reads what is between the brackets.
fn parse_bracketed(text: &str) -> Result<Control> {
    let counter = |field: &[u8], letter: u8| match *field {
        [first, b'-'] if first == letter => Ok(None),
        [first, digit @ b'0'..=b'5'] if first == letter => Ok(Some(digit - b'0')),
        _ => bail!("`[{text}]` needs {0}- or {0}0 to {0}5", char::from(letter)),
    };
    let [waits, read, write, yields @ ("Y" | "-"), stall] = text.split(':').collect::<Vec<_>>()[..] else {
        bail!("`[{text}]` is not a control code such as [B------:R-:W-:-:S01]");
    };
    let mut wait_mask = 0;
    for digit in waits.strip_prefix('B').unwrap_or("?").bytes().filter(|&digit| digit != b'-') {
        ensure!((b'0'..=b'5').contains(&digit), "`[{text}]` needs B and the counters to wait on, 0 to 5");
        wait_mask |= 1 << (digit - b'0');
    }
    let stall = stall.strip_prefix('S').and_then(|stall| stall.parse().ok());
    Ok(Control {
        stall: stall.with_context(|| format!("`[{text}]` needs a stall from S00 to S15"))?,
        yields: yields == "Y",
        read_counter: counter(read.as_bytes(), b'R')?,
        write_counter: counter(write.as_bytes(), b'W')?,
        wait_mask,
    })
}
