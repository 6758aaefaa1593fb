//! The head of a function or call prototype: results, name, parameters and attributes.

use ir::{Attributes, Signature, Type};

use crate::cursor::Cursor;
use crate::declarator::Declarator;
use crate::error::{Result, fail};
use crate::types::Ty;

/// CUDA's own limit for a kernel.
pub(crate) const MAX_PARAMETER_BYTES: u64 = 32764;

/// A parameter or a result.
#[derive(Clone)]
pub(crate) struct Formal<'a> {
    pub declarator: Declarator<'a>,
    /// In `.reg` space, and not `.param`.
    pub is_register: bool,
}

impl Formal<'_> {
    pub fn is_scalar(&self) -> bool {
        let Declarator { element, ref dimensions, .. } = self.declarator;
        dimensions.is_empty() && element.lanes == 1 && element.ty != Ty::B128
    }

    /// The values that carry it in a call.
    pub fn types(&self) -> std::iter::RepeatN<Type> {
        let Declarator { element, size, .. } = self.declarator;
        if self.is_scalar() {
            std::iter::repeat_n(element.ty.holder(), 1)
        } else {
            std::iter::repeat_n(Type::B32, size.div_ceil(4) as usize)
        }
    }
}

#[derive(Clone, Default)]
pub(crate) struct Header<'a> {
    pub name: &'a str,
    pub at: usize,
    pub results: Vec<Formal<'a>>,
    pub parameters: Vec<Formal<'a>>,
    pub attributes: Attributes,
}

impl Header<'_> {
    pub fn signature(&self) -> Signature {
        let types = |formals: &[Formal]| formals.iter().flat_map(Formal::types).collect();
        Signature { arguments: types(&self.parameters), results: types(&self.results) }
    }

    /// Where each parameter lies when they are packed into memory from the address `start`, relative to that.
    pub fn layout(&self, start: u32) -> Result<Vec<ir::Parameter>> {
        let mut end = 0u64;
        let place = |formal: &Formal| {
            let Declarator { name, at, element, size, .. } = formal.declarator;
            let offset = (u64::from(start) + end).next_multiple_of(element.alignment.into()) - u64::from(start);
            end = offset + size;
            if end > MAX_PARAMETER_BYTES {
                fail!(at, "the parameters are larger than the limit of {MAX_PARAMETER_BYTES} bytes");
            }
            let (offset, size) = (offset as u32, size as u32);
            Ok(ir::Parameter { name: name.into(), offset, size, alignment: element.alignment })
        };
        self.parameters.iter().map(place).collect()
    }
}

impl<'a> Cursor<'a> {
    /// Reads what follows `.entry`, `.func` or `.callprototype`.
    pub fn header(&mut self) -> Result<Header<'a>> {
        let results = self.formals()?;
        let (at, name) = (self.offset, self.name()?);
        Ok(Header { name, at, results, parameters: self.formals()?, attributes: self.attributes()? })
    }

    fn formals(&mut self) -> Result<Vec<Formal<'a>>> {
        let (mut formals, mut bytes) = (Vec::new(), 0);
        if self.eat(b'(') {
            self.list(b')', |cursor| {
                let is_register = cursor.eat_dotted("reg");
                if !is_register && !cursor.eat_dotted("param") {
                    return Err(cursor.expected("`.param` or `.reg`"));
                }
                let element = cursor.element()?;
                let declarator = cursor.declarator(element)?;
                let Declarator { name, at, size, .. } = declarator;
                bytes += size.max(1);
                if bytes > MAX_PARAMETER_BYTES {
                    fail!(at, "the parameters are larger than the limit of {MAX_PARAMETER_BYTES} bytes");
                }
                if if is_register { !declarator.dimensions.is_empty() } else { element.ty == Ty::Pred } {
                    fail!(at, "the type of `{name}` does not suit its state space");
                }
                formals.push(Formal { declarator, is_register });
                Ok(())
            })?;
        }
        Ok(formals)
    }

    fn attributes(&mut self) -> Result<Attributes> {
        let mut attributes = Attributes::default();
        loop {
            let before = *self;
            match self.dotted() {
                Some("maxntid") => attributes.max_threads = Some(self.extent()?),
                Some("reqntid") => attributes.required_threads = Some(self.extent()?),
                Some("reqnctapercluster") => attributes.cluster_size = Some(self.extent()?),
                Some("maxnreg") => attributes.max_registers = Some(self.count()?),
                Some("minnctapersm" | "maxnctapersm") => attributes.min_blocks = Some(self.count()?),
                Some("maxclusterrank") => attributes.max_cluster_rank = Some(self.count()?),
                Some("explicitcluster") => attributes.explicit_cluster = true,
                Some("noreturn") => {}
                Some("pragma") => drop(self.pragma()?),
                _ => {
                    *self = before;
                    return Ok(attributes);
                }
            }
        }
    }

    fn extent(&mut self) -> Result<[u32; 3]> {
        let (at, mut extent) = (self.offset, [self.count()?, 1, 1]);
        for axis in &mut extent[1..] {
            if self.eat(b',') {
                *axis = self.count()?;
            }
        }
        if extent.iter().try_fold(1u32, |total, &axis| total.checked_mul(axis)).is_none_or(|total| total == 0) {
            fail!(at, "these dimensions are out of range");
        }
        Ok(extent)
    }

    /// Reads what follows `.pragma`, and tells whether it forbids unrolling. Other pragmas are hints that go unused.
    pub fn pragma(&mut self) -> Result<bool> {
        let mut no_unroll = false;
        self.list(b';', |cursor| cursor.string().map(|text| no_unroll |= text == "nounroll"))?;
        Ok(no_unroll)
    }
}
