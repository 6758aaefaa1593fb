//! Code as `cuobjdump -sass` prints it.

use std::fmt::Write as _;
use std::io::Write;

use anyhow::Result;
use sass::{Encoding, Instruction, Spelling, Target};

/// The column in which a mnemonic starts, counted from the end of the offset.
const MNEMONIC_COLUMN: usize = 19;

/// Writes a line for each 64 bits of code. An unknown word's text is `UNKNOWN`.
pub fn write_listing(target: &Target, code: &[u8], sink: &mut dyn Write) -> Result<()> {
    let margin = " ".repeat(MNEMONIC_COLUMN);
    // The encodings line up after the longest text, so all the texts are made first.
    let (mut texts, mut text, mut lines) = (String::new(), String::new(), Vec::new());
    for (pc, word) in target.words(code)? {
        text.clear();
        let instruction = target.disassemble(word, pc, Spelling::Plain, &mut text);
        let guard = if text.starts_with('@') { text.find(' ').map_or(0, |space| space + 1) } else { 0 };
        // cuobjdump pushes a uniform guard into the mnemonic's column.
        let indent = MNEMONIC_COLUMN - if text[..guard].contains('U') { 0 } else { guard };
        let start = texts.len();
        write!(texts, "        /*{pc:04x}*/")?;
        texts.extend([&margin[..indent], &text]);
        texts.push_str(match instruction {
            Ok(instruction) if is_idle(target, &instruction) => ";",
            Ok(_) => " ;",
            Err(_) => "UNKNOWN ;",
        });
        lines.push((start..texts.len(), pc));
    }
    let width = lines.iter().map(|(text, _)| text.len()).max().unwrap_or(0) + 2;
    let spaces = " ".repeat(width);
    let mut out = std::io::BufWriter::with_capacity(1 << 16, sink);
    let mut lines = lines.into_iter().peekable();
    for (bits, offset) in code.as_chunks().0.iter().zip((0..).step_by(8)) {
        let text = lines.next_if(|line| line.1 == offset).map_or(0..0, |line| line.0);
        let pieces =
            [texts[text.clone()].as_bytes(), &spaces.as_bytes()[text.len()..], &comment(u64::from_le_bytes(*bits))];
        pieces.into_iter().try_for_each(|piece| out.write_all(piece))?;
    }
    Ok(out.flush()?)
}

/// cuobjdump leaves a space where it would show a control code, unless that asks for nothing.
fn is_idle(target: &Target, instruction: &Instruction) -> bool {
    let control = instruction.control;
    let raises = || control.write_counter.or(control.read_counter).is_some() && target.timing(instruction).writes_late;
    let is_paired = target.encoding() != Encoding::Volta && !control.yields;
    control.stall == 0 && !is_paired && control.wait_mask == 0 && !raises()
}

/// Half a word, and the end of its line. Formatting it with `write!` would take a third of a listing's time.
fn comment(half: u64) -> [u8; 25] {
    let mut text = *b"/* 0x0000000000000000 */\n";
    for (index, digit) in text[5..21].iter_mut().rev().enumerate() {
        *digit = b"0123456789abcdef"[(half >> (4 * index)) as usize % 16];
    }
    text
}
