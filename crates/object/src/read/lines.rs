//! Reads the DWARF line table.

use elf::LittleEndian as LE;
use elf::read::elf::SectionHeader;
use gimli::{AttributeValue, DebugLine, DebugLineOffset, EndianSlice, LineProgramHeader, LittleEndian};
use rustc_hash::FxHashMap;

use super::{Reader, Target, damaged};
use crate::error::Result;
use crate::{Line, RelocationKind, Symbol};

type Slice<'a> = EndianSlice<'a, LittleEndian>;

/// No real path is longer, and the limit keeps a damaged table from joining one huge folder to many names.
const MAX_PATH: usize = 4096;

impl Reader<'_> {
    pub(super) fn read_lines(&mut self) -> Result<()> {
        let Some(section) = self.names.iter().position(|&name| name == ".debug_line") else { return Ok(()) };
        let table = self.relocated_table(section)?;
        self.read_programs(&table).map_err(|error| damaged(format_args!("its line table: {error}")))?;
        for function in &mut self.cubin.functions {
            // Of several rows for one instruction, the last is the innermost inlined function's.
            function.lines.reverse();
            function.lines.sort_by_key(|line| line.offset);
            function.lines.dedup_by_key(|line| line.offset);
        }
        Ok(())
    }

    /// The table as if function `n` were loaded at address `(n + 1) << 32`.
    fn relocated_table(&self, section: usize) -> Result<Vec<u8>> {
        let mut table = self.data(self.section(section)?)?.to_vec();
        for (_, _, header) in self.all_sections().filter(|(_, _, header)| header.sh_info(LE) as usize == section) {
            for raw in self.raw_relocations(header)?.filter(|raw| raw.kind == RelocationKind::ADDRESS) {
                let Some(Target { symbol: Symbol::Function(function), offset, .. }) = self.target(raw.symbol) else {
                    continue;
                };
                let place = table.get_mut(raw.offset as usize..).and_then(|rest| rest.first_chunk_mut::<8>());
                let place = place.ok_or_else(|| damaged("a relocation lies outside the line table"))?;
                *place = (((function as u64 + 1) << 32) + offset).wrapping_add_signed(raw.addend).to_le_bytes();
            }
        }
        Ok(table)
    }

    fn read_programs(&mut self, table: &[u8]) -> gimli::Result<()> {
        let mut file_numbers = FxHashMap::default();
        let mut start = 0;
        while start < table.len() {
            let program = DebugLine::new(table, LittleEndian).program(DebugLineOffset(start), 8, None, None)?;
            start += program.header().unit_length() + usize::from(program.header().format().initial_length_size());
            let mut files_of_program = FxHashMap::default();
            let mut rows = program.rows();
            while let Some((header, row)) = rows.next_row()? {
                let function = ((row.address() >> 32) as usize).checked_sub(1);
                let Some(function) = function.and_then(|index| self.cubin.functions.get_mut(index)) else { continue };
                if row.end_sequence() || row.address() as u32 as usize >= function.code.len() {
                    continue;
                }
                let file = *files_of_program.entry(row.file_index()).or_insert_with(|| {
                    *file_numbers.entry(path(header, row.file_index())).or_insert_with_key(|path| {
                        self.cubin.source_files.push(path.clone());
                        self.cubin.source_files.len() as u32 - 1
                    })
                });
                let line = row.line().map_or(0, |line| line.get() as u32);
                function.lines.push(Line { offset: row.address() as u32, file, line });
            }
        }
        Ok(())
    }
}

fn path(header: &LineProgramHeader<Slice>, file: u64) -> String {
    let text = |value| match value {
        Some(AttributeValue::<Slice>::String(text)) if text.len() <= MAX_PATH => text.to_string_lossy().into_owned(),
        _ => String::new(),
    };
    let file = header.file(file);
    let (folder, name) = (text(file.and_then(|file| file.directory(header))), text(file.map(|file| file.path_name())));
    if folder.is_empty() || name.starts_with('/') { name } else { format!("{folder}/{name}") }
}
