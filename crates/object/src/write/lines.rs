//! Writes the DWARF 2 line table, with the header values that ptxas uses and one sequence per function.

use gimli::constants::*;

use crate::{Cubin, Function, Relocation, RelocationKind, Symbol};

const LINE_BASE: i8 = -5;
const LINE_RANGE: u8 = 14;
/// The number of operands of each standard opcode in DWARF 2.
const OPERAND_COUNTS: [u8; 9] = [0, 1, 1, 1, 1, 0, 0, 0, 1];
const OPCODE_BASE: u8 = OPERAND_COUNTS.len() as u8 + 1;

/// The table and its relocations, if any function has lines.
pub fn line_table(cubin: &Cubin) -> Option<(Vec<u8>, Vec<Relocation>)> {
    if cubin.functions.iter().all(|function| function.lines.is_empty()) {
        return None;
    }
    let mut header = vec![1, 1, LINE_BASE as u8, LINE_RANGE, OPCODE_BASE];
    header.extend(OPERAND_COUNTS);
    write_files(&cubin.source_files, &mut header);

    let mut table = vec![0, 0, 0, 0, 2, 0];
    table.extend((header.len() as u32).to_le_bytes());
    table.extend(header);
    let mut relocations = Vec::new();
    for (index, function) in cubin.functions.iter().enumerate().filter(|(_, function)| !function.lines.is_empty()) {
        table.extend([0, 9, DW_LNE_set_address.0]);
        let (offset, symbol) = (table.len() as u32, Symbol::Function(index));
        relocations.push(Relocation { offset, kind: RelocationKind::ADDRESS, symbol, addend: 0 });
        table.extend([0; 8]);
        write_rows(function, &mut table);
    }
    let length = table.len() as u32 - 4;
    table[..4].copy_from_slice(&length.to_le_bytes());
    Some((table, relocations))
}

fn write_files(paths: &[String], header: &mut Vec<u8>) {
    let mut files = Vec::new();
    let mut folders = 0;
    for path in paths {
        // An empty string would end either list.
        let split = path.rsplit_once('/').filter(|(folder, name)| !folder.is_empty() && !name.is_empty());
        let name = split.map_or(if path.is_empty() { "?" } else { path }, |(_, name)| name);
        files.extend(name.bytes().chain([0]));
        if let Some((folder, _)) = split {
            header.extend(folder.bytes().chain([0]));
            folders += 1;
        }
        unsigned(if split.is_some() { folders } else { 0 }, &mut files);
        // The file's time and size are unknown.
        files.extend([0, 0]);
    }
    header.push(0);
    header.extend(files);
    header.push(0);
}

fn write_rows(function: &Function, table: &mut Vec<u8>) {
    let (mut offset, mut file, mut line) = (0, None, 1);
    for row in &function.lines {
        if file.replace(row.file) != Some(row.file) {
            table.push(DW_LNS_set_file.0);
            unsigned(row.file + 1, table);
        }
        table.push(DW_LNS_advance_line.0);
        signed(i64::from(row.line) - i64::from(line), table);
        table.push(DW_LNS_advance_pc.0);
        unsigned(row.offset - offset, table);
        table.push(DW_LNS_copy.0);
        (offset, line) = (row.offset, row.line);
    }
    table.push(DW_LNS_advance_pc.0);
    unsigned((function.code.len() as u32).saturating_sub(offset), table);
    table.extend([0, 1, DW_LNE_end_sequence.0]);
}

fn unsigned(value: u32, out: &mut Vec<u8>) {
    leb128::write::unsigned(out, value.into()).expect("a vector takes any bytes");
}

fn signed(value: i64, out: &mut Vec<u8>) {
    leb128::write::signed(out, value).expect("a vector takes any bytes");
}
