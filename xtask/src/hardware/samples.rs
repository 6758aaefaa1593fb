//! Picks the machine instructions that the hardware check runs alone: one of each kind that either compiler writes.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use testkit::frame;
use xtask::process;

pub const FRAME: &str = include_str!("frame.s");

/// Those that compute from registers alone, and whose every bit should be the GPU's.
const MNEMONICS: &str = "BMSK BREV DADD DFMA DMUL DSETP F2F F2FP F2I F2IP FADD FCHK FFMA FLO FMNMX FMUL FRND FSEL FSET \
    FSETP HADD2 HFMA2 HMNMX2 HMUL2 HSET2 HSETP2 I2F I2FP I2I I2IP IABS IADD3 IDP IMAD ISETP LEA LOP3 MATCH MOV MOVM P2R \
    PLOP3 POPC PRMT R2P REDUX SEL SGXT SHF SHFL VABSDIFF VABSDIFF4 VIADD VIADDMNMX VIMNMX VIMNMX3 VOTE VOTEU BMMA IMMA \
    UBMSK UBREV UFLO UIADD3 UIMAD UISETP ULEA ULOP3 UMOV UPLOP3 UPOPC UPRMT USEL USGXT USHF";

/// Those whose results come after a time that only a counter can tell.
const COUNTED: &str = "BREV F2F F2I FCHK FLO FRND I2F MATCH MOVM POPC REDUX SHFL";

/// A line for each sample: its word, a tab, and its text.
pub fn table(warpsmith: &Path, cubins: &[PathBuf]) -> Result<String> {
    let listings = process::in_parallel(cubins, |cubin| {
        process::output(Command::new(warpsmith).args(["disasm", "--plain"]).arg(cubin))
    });
    let mut kinds = BTreeMap::new();
    for listing in listings {
        for (kind, text) in listing?.lines().filter_map(sample) {
            kinds.entry(kind).or_insert(text);
        }
    }
    let (before, after) = FRAME.split_once("0x51075107 ;\n").context("the frame has no marker")?;
    let mut assembly = format!("{before}0x51075107 ;\n");
    for text in kinds.values() {
        let counter = if is_among(COUNTED, text) { '0' } else { '-' };
        writeln!(assembly, "[B0-----:R-:W{counter}:Y:S15] {text} ;")?;
    }
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("samples.s"), assembly + after)?;
    process::output(Command::new(warpsmith).args(["asm", "samples.s", "-o", "samples.cubin"]).current_dir(&folder))?;
    let cubin = fs::read(folder.path().join("samples.cubin"))?;
    Ok(frame::words_after_marker(&cubin)
        .zip(kinds.values())
        .map(|(word, text)| format!("{word:032x}\t{text}\n"))
        .collect())
}

fn is_among(mnemonics: &str, text: &str) -> bool {
    mnemonics.split(' ').any(|mnemonic| text.split(['.', ' ']).next() == Some(mnemonic))
}

/// For a line of a listing: its instruction without numbers, and the instruction on registers that the frame has.
fn sample(line: &str) -> Option<(String, String)> {
    let text = line.split_once("*/")?.1.split_once(';')?.0.trim().replace(".reuse", "");
    let text = if text.starts_with('@') { text.split_once(' ')?.1 } else { &text };
    // The frame has no constants and no valid sparse metadata, and a listing does not say which NaN it means.
    let fits = is_among(MNEMONICS, text) && !["c[", ".SP.", "NAN"].iter().any(|part| text.contains(part));
    let (opcode, operands) = text.split_once(' ').filter(|_| fits)?;
    let (mut kind, mut confined) = (format!("{opcode} "), format!("{opcode} "));
    for piece in operands.split_inclusive([' ', ',', '.', '|', '-', '~', '!']) {
        let number = piece.find(|c: char| c.is_ascii_digit()).unwrap_or(piece.len());
        let end = piece.trim_end_matches(|c: char| !c.is_ascii_alphanumeric()).len();
        let (file, index) = (&piece[..number], piece.get(number..end).and_then(|digits| digits.parse::<u32>().ok()));
        match (file, index) {
            ("R", Some(index)) => write!(confined, "R{}{}", 8 + index % 16, &piece[end..]).ok()?,
            ("UR", Some(index)) => write!(confined, "UR{}{}", 8 + index % 8, &piece[end..]).ok()?,
            _ => confined += piece,
        }
        kind += if matches!(file, "R" | "UR" | "P" | "UP" | "") { file } else { piece };
    }
    Some((kind, confined))
}
