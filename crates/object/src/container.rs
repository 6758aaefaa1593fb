//! Finds GPU code in whatever file a user has: a cubin, a fatbin, a host program or library, or an archive.

use elf::LittleEndian as LE;
use elf::elf::{ELFMAG, FileHeader64, SHT_NOBITS, SectionHeader64};
use elf::read::archive::ArchiveFile;
use elf::read::elf::{FileHeader, SectionHeader};

use crate::error::{Error, Result};
use crate::format::EM_CUDA;
use crate::{Cubin, EntryKind, Fatbin, fatbin};

/// Where nvcc puts code that is ready to load, and code that is still to be linked.
const LINKED_SECTION: &[u8] = b".nv_fatbin";
pub(crate) const RELOCATABLE_SECTION: &[u8] = b"__nv_relfatbin";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Cubin,
    Fatbin,
    /// An ELF program, library or object file for the CPU.
    Host,
    Archive,
    /// Anything else, which may be PTX.
    Text,
}

impl Format {
    /// Tells files apart by their first 20 bytes.
    pub fn of(bytes: &[u8]) -> Self {
        if bytes.starts_with(&ELFMAG) {
            // An ELF file too short to name its machine is reported as a truncated cubin.
            if bytes.get(18..20).is_none_or(|machine| machine == EM_CUDA.to_le_bytes()) {
                Self::Cubin
            } else {
                Self::Host
            }
        } else if bytes.starts_with(&fatbin::MAGIC) {
            Self::Fatbin
        } else if bytes.starts_with(&elf::archive::MAGIC) {
            Self::Archive
        } else {
            Self::Text
        }
    }
}

impl<'a> Fatbin<'a> {
    /// Every fatbin in a fatbin file, a host file or an archive of host files.
    pub fn all_in(bytes: &'a [u8]) -> Result<Vec<Self>> {
        let files = if Format::of(bytes) == Format::Archive { archive_members(bytes)? } else { vec![bytes] };
        let mut fatbins = Vec::new();
        for file in files {
            fatbins.extend(fatbins_in_sections(file, &[LINKED_SECTION, RELOCATABLE_SECTION])?);
        }
        Ok(fatbins)
    }
}

/// The fatbins of a fatbin file, or those in the named sections of a host file.
pub(crate) fn fatbins_in_sections<'a>(bytes: &'a [u8], names: &[&[u8]]) -> Result<Vec<Fatbin<'a>>> {
    let mut fatbins = Vec::new();
    match Format::of(bytes) {
        Format::Fatbin => Fatbin::parse_all(bytes, &mut fatbins)?,
        Format::Host => {
            for name in names {
                Fatbin::parse_all(host_section(bytes, name)?, &mut fatbins)?;
            }
        }
        Format::Cubin | Format::Archive | Format::Text => {}
    }
    Ok(fatbins)
}

/// The contents of a section of a host file, which are empty if it has no such section.
pub fn host_section<'a>(bytes: &'a [u8], name: &[u8]) -> Result<&'a [u8]> {
    let find = || match FileHeader64::<LE>::parse(bytes)?.sections(LE, bytes)?.section_by_name(LE, name) {
        Some((_, section)) => section.data(LE, bytes),
        None => Ok(&[][..]),
    };
    find().map_err(|error| Error::damaged("host file", error))
}

pub(crate) fn archive_members(bytes: &[u8]) -> Result<Vec<&[u8]>> {
    let members =
        || -> elf::read::Result<_> { ArchiveFile::parse(bytes)?.members().map(|member| member?.data(bytes)).collect() };
    members().map_err(|error| Error::damaged("archive", error))
}

/// Every cubin in a file of any [`Format`] but text, for all architectures.
pub fn cubins_in(bytes: &[u8]) -> Result<Vec<Cubin>> {
    match Format::of(bytes) {
        Format::Cubin => Ok(vec![Cubin::read(bytes)?]),
        Format::Text => Err(Error::WrongFormat("cubin, fatbin, program or library")),
        Format::Fatbin | Format::Host | Format::Archive => Fatbin::all_in(bytes)?
            .iter()
            .flat_map(|fatbin| &fatbin.entries)
            .filter(|entry| entry.kind == EntryKind::Cubin)
            .map(|entry| Cubin::read(&entry.contents()?))
            .collect(),
    }
}

/// The size of a cubin or fatbin of which a C caller gave only the address.
///
/// `prefix(n)` gives the first `n` bytes. It is asked for four, and then only for bytes that earlier ones announce.
pub fn image_size<'a>(prefix: impl Fn(usize) -> &'a [u8]) -> Result<usize> {
    if prefix(4) == fatbin::MAGIC {
        return Fatbin::size(prefix(Fatbin::HEADER_SIZE));
    }
    if prefix(4) != ELFMAG {
        return Err(Error::WrongFormat("cubin or fatbin"));
    }
    let damaged = |error| Error::damaged("cubin", error);
    let end = |offset: u64, size: u64| {
        let end = offset.checked_add(size).filter(|&end| end <= u64::from(u32::MAX));
        end.map(|end| end as usize).ok_or_else(|| Error::damaged("cubin", "a part lies beyond 4 GiB"))
    };
    let header = FileHeader64::<LE>::parse(prefix(size_of::<FileHeader64<LE>>())).map_err(damaged)?;
    let table_end =
        |count: usize| end(header.e_shoff(LE), (count as u64).saturating_mul(size_of::<SectionHeader64<LE>>() as u64));
    // With very many sections, the first one's header holds their number.
    let mut size = table_end(header.shnum(LE, prefix(table_end(1)?)).map_err(damaged)?)?;
    for section in header.section_headers(LE, prefix(size)).map_err(damaged)? {
        // NVIDIA's own types either lie before the table, or take no room in the file whatever their size says.
        if section.sh_type(LE) != SHT_NOBITS && section.sh_type(LE) < elf::elf::SHT_LOPROC {
            size = size.max(end(section.sh_offset(LE), section.sh_size(LE))?);
        }
    }
    Ok(size)
}
