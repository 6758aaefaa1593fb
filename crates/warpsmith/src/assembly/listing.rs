//! Code as `cuobjdump -sass` prints it.

use std::fmt::Write;

use anyhow::Result;
use sass::{Spelling, Target};

/// The column in which a mnemonic starts, counted from the end of the offset.
const MNEMONIC_COLUMN: usize = 19;

/// Appends two lines for each instruction. An unknown word's text is `UNKNOWN`.
pub fn write_listing(target: &Target, code: &[u8], out: &mut String) -> Result<()> {
    // The encodings line up after the longest text, so all the texts are made first.
    let (mut texts, mut text, mut lines) = (String::new(), String::new(), Vec::new());
    for (pc, word) in target.words(code)? {
        text.clear();
        let instruction = target.disassemble(word, pc, Spelling::Plain, &mut text);
        let guard = if text.starts_with('@') { text.find(' ').map_or(0, |space| space + 1) } else { 0 };
        // cuobjdump pushes a uniform guard into the mnemonic's column.
        let indent = MNEMONIC_COLUMN - if text[..guard].contains('U') { 0 } else { guard };
        let start = texts.len();
        write!(texts, "        /*{pc:04x}*/{:indent$}{text}", "")?;
        texts.push_str(match instruction.map(|instruction| instruction.control) {
            Ok(control) if control == sass::Control { stall: 0, yields: true, ..Default::default() } => ";",
            Ok(_) => " ;",
            Err(_) => "UNKNOWN ;",
        });
        lines.push((start..texts.len(), word));
    }
    let width = lines.iter().map(|(text, _)| text.len()).max().unwrap_or(0) + 2;
    let spaces = " ".repeat(width);
    for (text, word) in lines {
        let padding = &spaces[text.len()..];
        writeln!(out, "{}{padding}/* {:#018x} */\n{spaces}/* {:#018x} */", &texts[text], word as u64, word >> 64)?;
    }
    Ok(())
}
