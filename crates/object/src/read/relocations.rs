//! Hands each relocation to the function, bank or variable that it patches.

use elf::elf::{SHT_REL, SHT_RELA, SectionHeader64};
use elf::read::elf::{SectionHeader, Sym};
use elf::{LittleEndian as LE, SymbolIndex};

use super::{Reader, Role, Target, damaged, narrow};
use crate::error::{Error, Result};
use crate::{Relocation, RelocationKind};

/// The fewest bytes that a relocation of any kind patches, and the most that one patches in data.
const SMALLEST_PATCH: u64 = 4;
const ADDRESS_SIZE: u64 = 8;

/// A relocation as the file has it.
pub(super) struct RawRelocation {
    pub offset: u64,
    pub kind: RelocationKind,
    pub symbol: u32,
    pub addend: i64,
}

impl<'a> Reader<'a> {
    /// The entries of a section, which are none unless it holds relocations.
    pub(super) fn raw_relocations(
        &self,
        header: &SectionHeader64<LE>,
    ) -> Result<impl Iterator<Item = RawRelocation> + use<'a>> {
        let (data, entry_words) = match header.sh_type(LE) {
            SHT_REL => (self.data(header)?, 2),
            SHT_RELA => (self.data(header)?, 3),
            _ => (&[][..], 1),
        };
        Ok(data.as_chunks().0.chunks_exact(entry_words).map(|entry| {
            let info = u64::from_le_bytes(entry[1]);
            RawRelocation {
                offset: u64::from_le_bytes(entry[0]),
                kind: RelocationKind(info as u32),
                symbol: (info >> 32) as u32,
                addend: entry.get(2).map_or(0, |addend| i64::from_le_bytes(*addend)),
            }
        }))
    }

    pub(super) fn read_relocations(&mut self) -> Result<()> {
        for (_, _, header) in self.all_sections() {
            let section = header.sh_info(LE) as usize;
            if self.roles.get(section).is_none_or(|&role| role == Role::Ignored) {
                continue;
            }
            // One without a symbol only marks a YIELD that a linker may remove.
            for raw in self.raw_relocations(header)?.filter(|raw| raw.symbol != 0) {
                let target = self.relocation_target(raw.symbol)?;
                let (list, start, size) = self.patched(section, raw.offset)?;
                let is_address = matches!(raw.kind, RelocationKind::ADDRESS | RelocationKind::GENERIC_ADDRESS);
                let offset = raw.offset - start;
                if offset.saturating_add(if is_address { ADDRESS_SIZE } else { SMALLEST_PATCH }) > size as u64 {
                    return Err(damaged("a relocation lies outside what it patches"));
                }
                let addend = raw.addend.wrapping_add(target.offset as i64);
                let offset = narrow(offset, "a relocation's offset")?;
                list.push(Relocation { offset, kind: raw.kind, symbol: target.symbol, addend });
            }
        }
        let cubin = &mut self.cubin;
        let sort = |list: &mut Vec<Relocation>| list.sort_by_key(|relocation| relocation.offset);
        for function in &mut cubin.functions {
            sort(&mut function.relocations);
            function.constant_banks.iter_mut().for_each(|bank| sort(&mut bank.relocations));
        }
        cubin.constant_banks.iter_mut().for_each(|bank| sort(&mut bank.relocations));
        cubin.variables.iter_mut().for_each(|variable| sort(&mut variable.relocations));
        Ok(())
    }

    fn relocation_target(&mut self, index: u32) -> Result<Target> {
        if let Some(target) = self.target(index) {
            return Ok(target);
        }
        let entry = self.symbols.symbol(SymbolIndex(index as usize)).map_err(damaged)?;
        let name = self.text(self.symbols.symbol_name(LE, entry))?;
        if !entry.is_undefined(LE) {
            return Err(Error::Unsupported(format!("a relocation against '{name}'")));
        }
        let target = self.add_undefined(name, entry);
        self.targets[index as usize] = Some(target);
        Ok(target)
    }

    /// The relocations of whatever lies at `offset` in a section, with its start there and its size.
    fn patched(&mut self, section: usize, offset: u64) -> Result<(&mut Vec<Relocation>, u64, usize)> {
        match self.roles[section] {
            Role::Code(function) => {
                let function = &mut self.cubin.functions[function];
                Ok((&mut function.relocations, 0, function.code.len()))
            }
            Role::Bank { function, index } => {
                let bank = &mut self.banks(function)[index];
                Ok((&mut bank.relocations, 0, bank.data.len()))
            }
            _ => {
                let before = self.placed_variables.partition_point(|placed| (placed.0, placed.1) <= (section, offset));
                let placed = self.placed_variables[..before].last().filter(|placed| placed.0 == section);
                let &(_, start, index) = placed.ok_or_else(|| damaged("a relocation patches no variable"))?;
                let variable = &mut self.cubin.variables[index];
                Ok((&mut variable.relocations, start, variable.init.len()))
            }
        }
    }
}
