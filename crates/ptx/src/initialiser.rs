//! Variables in global, shared and constant memory, with their initial values.

use ir::{Linkage, Relocation, Space, Symbol, Variable};
use smallvec::SmallVec;

use crate::cursor::Cursor;
use crate::declarator::Declarator;
use crate::error::{Result, fail};
use crate::types::{Kind, Ty};

const MAX_INITIALISER_BYTES: u64 = 1 << 30;

/// Reads the initialiser, if any, that follows a declarator.
pub(crate) fn variable(
    cursor: &mut Cursor,
    declarator: &Declarator,
    space: Space,
    linkage: Linkage,
    resolve: &dyn Fn(&str) -> Option<Symbol>,
) -> Result<Variable> {
    let Declarator { name, at, element, size, .. } = *declarator;
    if element.ty == Ty::Pred {
        fail!(at, "only registers can be predicates");
    }
    let (alignment, managed) = (element.alignment, element.managed);
    let (initialiser, relocations) = Default::default();
    let mut variable =
        Variable { name: name.into(), space, linkage, size, alignment, managed, initialiser, relocations };
    if !cursor.eat(b'=') {
        return Ok(variable);
    }
    if space == Space::Shared || linkage == Linkage::Extern {
        fail!(at, "`{name}` is shared or extern, so it cannot have an initialiser");
    }
    let mut dimensions: SmallVec<[u64; 4]> = declarator.dimensions.iter().copied().collect();
    dimensions.extend((element.lanes > 1).then_some(element.lanes.into()));
    let end = Reader { cursor, ty: element.ty, variable: &mut variable, resolve }.nested(&dimensions, 0)?;
    variable.size = size.max(end);
    Ok(variable)
}

struct Reader<'r, 'a> {
    cursor: &'r mut Cursor<'a>,
    ty: Ty,
    variable: &'r mut Variable,
    resolve: &'r dyn Fn(&str) -> Option<Symbol>,
}

impl Reader<'_, '_> {
    /// Reads the value of an array that starts at `start`, and gives the offset after its last item.
    fn nested(&mut self, dimensions: &[u64], start: u64) -> Result<u64> {
        let bytes = u64::from(self.ty.bytes());
        let Some((&length, inner)) = dimensions.split_first() else {
            return self.scalar(start).map(|()| start + bytes);
        };
        let stride = inner.iter().fold(bytes, |size, &length| size.saturating_mul(length));
        let end = if length == 0 { u64::MAX } else { start.saturating_add(stride.saturating_mul(length)) };
        let mut offset = start;
        self.cursor.expect(b'{')?;
        if bytes == 1 && self.ty.kind() != Kind::Float && inner.is_empty() && start < MAX_INITIALISER_BYTES {
            self.variable.initialiser.resize(start as usize, 0);
            offset += self.cursor.byte_list(&mut self.variable.initialiser, end - start);
        }
        while !self.cursor.eat(b'}') {
            if offset >= end {
                fail!(self.cursor.offset, "too many initial values for `{}`", self.variable.name);
            }
            if self.cursor.peek() == b'{' && !inner.is_empty() {
                self.nested(inner, offset)?;
                offset = offset.saturating_add(stride);
            } else {
                self.scalar(offset)?;
                offset += bytes;
            }
            if !self.cursor.eat(b',') {
                self.cursor.expect(b'}')?;
                break;
            }
        }
        Ok(offset)
    }

    #[inline]
    fn scalar(&mut self, offset: u64) -> Result<()> {
        let at = self.cursor.offset;
        if offset >= MAX_INITIALISER_BYTES {
            fail!(at, "this initialiser is larger than the limit of 1 GiB");
        }
        let mut bits =
            if self.at_symbol() { self.address(offset, None)? } else { self.cursor.constant()?.encode(self.ty, at)? };
        // `0xff00(x)` is the second byte of `x`.
        if self.cursor.eat(b'(') {
            let Some(byte) = (0..8).find(|byte| bits == 0xff << (byte * 8)) else {
                fail!(at, "a mask must select one byte");
            };
            bits = if self.at_symbol() { self.address(offset, Some(byte))? } else { self.cursor.integer()? };
            bits = bits >> (byte * 8) & 0xff;
            self.cursor.expect(b')')?;
        }
        let data = &mut self.variable.initialiser;
        data.resize(offset as usize, 0);
        data.extend_from_slice(&u128::from(bits).to_le_bytes());
        data.truncate(offset as usize + self.ty.bytes() as usize);
        Ok(())
    }

    fn at_symbol(&self) -> bool {
        self.cursor.at_name() && !self.cursor.rest().starts_with("WARP_SZ")
    }

    /// Records `name + addend` or `generic(name) + addend`, and gives the bits that stand in its place.
    fn address(&mut self, offset: u64, byte: Option<u8>) -> Result<u64> {
        let (at, mut name) = (self.cursor.offset, self.cursor.name()?);
        let generic = name == "generic" && self.cursor.eat(b'(');
        if generic {
            name = self.cursor.name()?;
            self.cursor.expect(b')')?;
        }
        let Some(symbol) = (self.resolve)(name) else { fail!(at, "`{name}` is not declared") };
        let addend = if matches!(self.cursor.peek(), b'+' | b'-') { self.cursor.integer()? as i64 } else { 0 };
        let size = match (byte, self.ty.bytes()) {
            (Some(_), _) => 1,
            (None, bytes @ (4 | 8)) => bytes as u8,
            _ => fail!(at, "an address does not fit {}", self.ty),
        };
        let first_byte = byte.unwrap_or(0);
        let (last, relocations) =
            (Relocation { offset, size, first_byte, symbol, addend, generic }, &mut self.variable.relocations);
        relocations.push(last);
        // nvcc spells a pointer in a packed structure as its eight bytes.
        if let (Some(first), Some(start)) = (relocations.len().checked_sub(8), offset.checked_sub(7))
            && (0..8)
                .map(|byte| Relocation { offset: start + u64::from(byte), size: 1, first_byte: byte, ..last })
                .eq(relocations[first..].iter().copied())
        {
            relocations.truncate(first + 1);
            relocations[first].size = 8;
        }
        Ok(0)
    }
}
