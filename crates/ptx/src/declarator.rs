//! What follows a state space in a declaration: `.align 8 .v2 .f32 name[4][2]`.

use smallvec::SmallVec;

use crate::cursor::Cursor;
use crate::error::{Result, fail};
use crate::types::{Kind, Ty};

const MAX_VARIABLE_BYTES: u64 = 1 << 40;
const MAX_ALIGNMENT: u32 = 1 << 24;

/// The part that the names of one declaration share.
#[derive(Clone, Copy)]
pub(crate) struct Element {
    pub ty: Ty,
    /// 1, or the length of a vector.
    pub lanes: u32,
    pub alignment: u32,
    pub managed: bool,
}

impl Element {
    pub fn bytes(self) -> u32 {
        self.ty.bytes() * self.lanes
    }
}

#[derive(Clone)]
pub(crate) struct Declarator<'a> {
    pub name: &'a str,
    pub at: usize,
    pub element: Element,
    /// Array lengths, outermost first. Zero is unknown.
    pub dimensions: SmallVec<[u64; 2]>,
    pub size: u64,
}

pub(crate) fn vector_length(modifier: &str) -> Option<u32> {
    match modifier {
        "v2" => Some(2),
        "v4" => Some(4),
        "v8" => Some(8),
        _ => None,
    }
}

impl<'a> Cursor<'a> {
    pub fn element(&mut self) -> Result<Element> {
        let (mut ty, mut lanes, mut alignment, mut managed, mut pointer) = (None, 1, None, false, false);
        loop {
            let at = self.offset;
            let Some(word) = self.dotted() else { break };
            match word {
                _ if ty.is_none() && Ty::from_name(word).is_some() => ty = Ty::from_name(word),
                "align" => {
                    let bytes = self.count()?;
                    if !bytes.is_power_of_two() || bytes > MAX_ALIGNMENT {
                        fail!(at, "an alignment must be a power of two, up to {MAX_ALIGNMENT}");
                    }
                    // After `.ptr` it describes what is pointed to.
                    alignment = if pointer { alignment } else { Some(bytes) };
                }
                "ptr" => pointer = true,
                "global" | "shared" | "local" | "const" if pointer => {}
                "attribute" => {
                    self.expect(b'(')?;
                    managed = self.eat_dotted("managed");
                    if !managed {
                        fail!(self.offset, "only the attribute `.managed` is supported");
                    }
                    self.expect(b')')?;
                }
                "texref" | "samplerref" | "surfref" => {
                    fail!(at, "`.{word}` is not supported: use texture and surface objects")
                }
                _ => match vector_length(word) {
                    Some(length) => lanes = length,
                    None => fail!(at, "unknown type or attribute `.{word}`"),
                },
            }
        }
        let ty = ty.filter(|ty| ty.kind() != Kind::Element).ok_or_else(|| self.expected("a type"))?;
        Ok(Element { ty, lanes, alignment: alignment.unwrap_or((ty.bytes() * lanes).max(1)), managed })
    }

    pub fn declarator(&mut self, element: Element) -> Result<Declarator<'a>> {
        let (at, name) = (self.offset, self.name()?);
        let (mut dimensions, mut size) = (SmallVec::new(), u64::from(element.bytes()));
        while self.eat(b'[') {
            let length = if self.peek() == b']' { 0 } else { self.integer()? };
            self.expect(b']')?;
            dimensions.push(length);
            size = size.saturating_mul(length);
            if size.max(length) > MAX_VARIABLE_BYTES || dimensions.len() > crate::MAX_NESTING {
                fail!(at, "`{name}` is larger than the limit of 1 TiB, or has too many dimensions");
            }
        }
        Ok(Declarator { name, at, element, dimensions, size })
    }
}
