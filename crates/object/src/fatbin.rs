//! Fatbins: one module's cubins and PTX for several architectures, each perhaps compressed.

use std::borrow::Cow;
use std::io::Read;

use crate::Arch;
use crate::error::{Error, Result};

pub(crate) const MAGIC: [u8; 4] = 0xba55_ed50_u32.to_le_bytes();

const ENTRY_HEADER_SIZE: usize = 64;
const FLAG_LZ4: u64 = 0x2000;
const FLAG_ZSTD: u64 = 0x8000;
const FLAG_SPECIFIC: u64 = 0x10_0000;

/// The largest entry that we decompress. Real ones reach 400 MB.
const MAX_CONTENTS: u64 = 4 << 30;
/// LZ4 spends at least one byte on every 255 that it produces.
const MAX_LZ4_RATIO: u64 = 255;

#[derive(Clone, Debug)]
pub struct Fatbin<'a> {
    pub entries: Vec<Entry<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryKind {
    Ptx,
    Cubin,
    /// NVVM IR for link-time optimisation, or anything else that only NVIDIA's tools read.
    Other,
}

#[derive(Clone, Debug)]
pub struct Entry<'a> {
    pub kind: EntryKind,
    pub arch: Arch,
    flags: u64,
    stored: &'a [u8],
    decompressed_size: u64,
}

fn damaged(cause: impl ToString) -> Error {
    Error::damaged("fatbin", cause)
}

/// The little-endian number in `header[offset..offset + size]`.
fn field(header: &[u8], offset: usize, size: usize) -> u64 {
    header[offset..offset + size].iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

/// Splits off a part whose length the file gave.
fn split(bytes: &[u8], length: u64) -> Result<(&[u8], &[u8])> {
    bytes
        .split_at_checked(length as usize)
        .ok_or_else(|| damaged(format_args!("{length} bytes are announced where {} are left", bytes.len())))
}

impl<'a> Fatbin<'a> {
    /// How many bytes [`Fatbin::size`] needs.
    pub const HEADER_SIZE: usize = 16;

    /// The size of a whole fatbin, from its first bytes.
    pub fn size(header: &[u8]) -> Result<usize> {
        if !header.starts_with(&MAGIC) {
            return Err(Error::WrongFormat("fatbin"));
        }
        let (header, _) = split(header, Self::HEADER_SIZE as u64)?;
        let (header_size, body_size) = (field(header, 6, 2), field(header, 8, 8));
        if header_size < Self::HEADER_SIZE as u64 || body_size > isize::MAX as u64 / 2 {
            return Err(damaged("its header gives an impossible size"));
        }
        Ok((header_size + body_size) as usize)
    }

    /// Lists the entries of the fatbin that `bytes` starts with. Nothing is decompressed yet.
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let (whole, _) = split(bytes, Self::size(bytes)? as u64)?;
        let mut rest = &whole[field(whole, 6, 2) as usize..];
        let mut entries = Vec::new();
        while !rest.is_empty() {
            let (entry, after) = Entry::parse(rest)?;
            entries.push(entry);
            rest = after;
        }
        Ok(Self { entries })
    }

    /// Parses fatbins that follow one another, with zeros between them, as a linker lays them out.
    pub(crate) fn parse_all(mut bytes: &'a [u8], fatbins: &mut Vec<Self>) -> Result<()> {
        while let Some(start) = bytes.iter().position(|&byte| byte != 0) {
            bytes = &bytes[start..];
            fatbins.push(Self::parse(bytes)?);
            bytes = &bytes[Self::size(bytes)?..];
        }
        Ok(())
    }

    /// The newest cubin that runs on a GPU of capability `sm`.
    pub fn best_cubin(&self, sm: u32) -> Option<&Entry<'a>> {
        self.newest(|entry| entry.kind == EntryKind::Cubin && entry.arch.code_runs_on(sm))
    }

    /// The newest PTX that a driver would compile for a GPU of capability `sm`.
    pub fn best_ptx(&self, sm: u32) -> Option<&Entry<'a>> {
        self.newest(|entry| entry.kind == EntryKind::Ptx && entry.arch.ptx_runs_on(sm))
    }

    fn newest(&self, suits: impl Fn(&Entry) -> bool) -> Option<&Entry<'a>> {
        self.entries.iter().filter(|entry| suits(entry)).max_by_key(|entry| entry.arch)
    }
}

impl<'a> Entry<'a> {
    fn parse(bytes: &'a [u8]) -> Result<(Self, &'a [u8])> {
        let (header, _) = split(bytes, ENTRY_HEADER_SIZE as u64)?;
        let header_size = field(header, 4, 4);
        if header_size < ENTRY_HEADER_SIZE as u64 {
            return Err(damaged("an entry's header is too short"));
        }
        let (mut stored, rest) = split(split(bytes, header_size)?.1, field(header, 8, 8))?;
        let flags = field(header, 40, 8);
        if flags & (FLAG_LZ4 | FLAG_ZSTD) != 0 {
            stored = split(stored, field(header, 16, 4))?.0;
        }
        let kind = match field(header, 0, 2) {
            1 => EntryKind::Ptx,
            2 => EntryKind::Cubin,
            _ => EntryKind::Other,
        };
        let arch = Arch { sm: field(header, 28, 4) as u32, specific: flags & FLAG_SPECIFIC != 0 };
        Ok((Self { kind, arch, flags, stored, decompressed_size: field(header, 56, 8) }, rest))
    }

    /// The cubin's bytes, or the PTX's text without the zeros that pad it.
    pub fn contents(&self) -> Result<Cow<'a, [u8]>> {
        let length = |bytes: &[u8]| match self.kind {
            EntryKind::Ptx => bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1),
            _ => bytes.len(),
        };
        if self.flags & (FLAG_LZ4 | FLAG_ZSTD) == 0 {
            return Ok(Cow::Borrowed(&self.stored[..length(self.stored)]));
        }
        let mut bytes = self.decompress()?;
        bytes.truncate(length(&bytes));
        Ok(Cow::Owned(bytes))
    }

    fn decompress(&self) -> Result<Vec<u8>> {
        let size = self.decompressed_size;
        if size > MAX_CONTENTS {
            return Err(Error::Unsupported(format!("a fatbin entry of {size} bytes (the limit is 4 GiB)")));
        }
        let mut bytes = Vec::new();
        if self.flags & FLAG_ZSTD != 0 {
            let decoder = ruzstd::decoding::StreamingDecoder::new(self.stored).map_err(damaged)?;
            decoder.take(size + 1).read_to_end(&mut bytes).map_err(damaged)?;
        } else if size <= self.stored.len() as u64 * MAX_LZ4_RATIO {
            bytes = lz4_flex::block::decompress(self.stored, size as usize).map_err(damaged)?;
        }
        if bytes.len() as u64 != size {
            return Err(damaged(format_args!("an entry does not decompress to the {size} bytes that it announces")));
        }
        Ok(bytes)
    }
}
