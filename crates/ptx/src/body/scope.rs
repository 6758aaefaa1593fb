//! The names declared inside a function, in nested scopes.

use std::borrow::Cow;

use ir::ssa::{Register, SsaBuilder};
use ir::{Slot, Symbol};
use rustc_hash::FxHashMap;

use crate::declarator::Element;
use crate::error::{Result, fail};
use crate::types::Ty;

/// A PTX register: one SSA register for each lane of a vector, and two for a `.b128`.
#[derive(Clone, Copy)]
pub(crate) struct Registers {
    pub first: Register,
    pub ty: Ty,
    pub lanes: u8,
}

impl Registers {
    /// Declares `count` of them in a row, and gives the first.
    pub fn declare(element: Element, count: u32, ssa: &mut SsaBuilder) -> Self {
        let first = ssa.declare(element.ty.holder(), count * element.lanes * element.ty.bits().div_ceil(64));
        Self { first, ty: element.ty, lanes: element.lanes as u8 }
    }

    /// The one that many further on in its row.
    #[inline]
    pub fn nth(self, index: u32) -> Self {
        Self { first: self.first.nth(index * u32::from(self.lanes) * self.ty.bits().div_ceil(64)), ..self }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Meaning {
    Registers(Registers),
    Symbol(Symbol),
    Local(Slot),
    KernelParameter {
        offset: u32,
        size: u32,
    },
    /// A `.param` variable of a call, held as 32-bit words.
    Words {
        first: Register,
        size: u32,
        declared_at: u32,
    },
    Prototype(usize),
    BranchTargets(usize),
}

/// The registers of a declaration such as `%r<10>`.
#[derive(Clone, Copy)]
struct Family {
    count: u32,
    element: Element,
    /// `None` if it has more members than the text could name; each is then declared when first used.
    row: Option<Registers>,
}

struct Binding<'a, T> {
    name: Cow<'a, str>,
    meaning: T,
    depth: usize,
    hides: Option<usize>,
}

/// A stack of bindings, indexed by name.
struct Table<'a, T> {
    bindings: Vec<Binding<'a, T>>,
    newest: FxHashMap<Cow<'a, str>, usize>,
}

impl<'a, T> Table<'a, T> {
    fn new() -> Self {
        Self { bindings: Vec::new(), newest: FxHashMap::default() }
    }

    fn push(&mut self, name: Cow<'a, str>, meaning: T, depth: usize) {
        let hides = self.newest.insert(name.clone(), self.bindings.len());
        self.bindings.push(Binding { name, meaning, depth, hides });
    }

    #[inline]
    fn get(&self, name: &str) -> Option<&Binding<'a, T>> {
        self.newest.get(name).map(|&index| &self.bindings[index])
    }

    fn leave(&mut self, depth: usize) {
        while let Some(binding) = self.bindings.pop_if(|binding| binding.depth == depth) {
            match binding.hides {
                Some(hidden) => self.newest.insert(binding.name, hidden),
                None => self.newest.remove(&binding.name),
            };
        }
    }
}

const RECENT: usize = 32;

pub(super) struct Scopes<'a> {
    depth: usize,
    names: Table<'a, Meaning>,
    families: Table<'a, (Family, usize)>,
    family_count: usize,
    /// Short prefixes and their newest binding, in front of the slower map.
    recent: [(u64, usize); RECENT],
    /// How many more registers may be declared ahead of their use, which ties memory to the size of the text.
    row_budget: usize,
    /// The members of families without a row, by family and number.
    sparse: FxHashMap<(usize, u32), Registers>,
}

impl<'a> Scopes<'a> {
    pub fn new(text_bytes: usize) -> Self {
        let (names, families, sparse) = (Table::new(), Table::new(), FxHashMap::default());
        Self {
            depth: 0,
            names,
            families,
            family_count: 0,
            recent: [(0, 0); RECENT],
            row_budget: text_bytes / 4 + 1024,
            sparse,
        }
    }

    pub fn depth(&self) -> usize {
        self.depth
    }

    pub fn enter(&mut self) {
        self.depth += 1;
    }

    pub fn leave(&mut self) {
        self.names.leave(self.depth);
        if self.families.bindings.last().is_some_and(|binding| binding.depth == self.depth) {
            self.families.leave(self.depth);
            self.recent.fill((0, 0));
        }
        self.depth -= 1;
    }

    pub fn declare(&mut self, name: impl Into<Cow<'a, str>>, at: usize, meaning: Meaning) -> Result<()> {
        let name = name.into();
        if name != "_" && self.names.get(&name).is_some_and(|earlier| earlier.depth == self.depth) {
            fail!(at, "`{name}` is declared twice");
        }
        self.names.push(name, meaning, self.depth);
        Ok(())
    }

    pub fn declare_family(&mut self, prefix: &'a str, count: u32, element: Element, ssa: &mut SsaBuilder) {
        let left = self.row_budget.checked_sub(count as usize * element.lanes as usize);
        let row = left.map(|_| Registers::declare(element, count, ssa));
        self.row_budget = left.unwrap_or(self.row_budget);
        self.families.push(prefix.into(), (Family { count, element, row }, self.family_count), self.depth);
        self.family_count += 1;
        self.recent.fill((0, 0));
    }

    /// Looks among the names that were declared one by one.
    pub fn named(&self, name: &str) -> Option<Meaning> {
        self.names.get(name).map(|binding| binding.meaning)
    }

    #[inline]
    pub fn lookup(&mut self, name: &str, ssa: &mut SsaBuilder) -> Option<Meaning> {
        let Some((index, number)) = self.family_of(name) else { return self.named(name) };
        let binding = &self.families.bindings[index];
        let is_deeper = |other: &Binding<Meaning>| other.depth > binding.depth;
        if self.names.bindings.last().is_some_and(is_deeper) && self.names.get(name).is_some_and(is_deeper) {
            return self.named(name);
        }
        let (family, id) = binding.meaning;
        Some(Meaning::Registers(match family.row {
            Some(row) => row.nth(number),
            None => *self.sparse.entry((id, number)).or_insert_with(|| Registers::declare(family.element, 1, ssa)),
        }))
    }

    #[inline]
    fn family_of(&mut self, name: &str) -> Option<(usize, u32)> {
        let (mut number, mut scale, mut length) = (0, 1, name.len());
        while let digit @ b'0'..=b'9' = name.as_bytes()[length - 1]
            && scale < 1_000_000_000
        {
            number += u32::from(digit - b'0') * scale;
            (scale, length) = (scale * 10, length - 1);
        }
        if length == name.len() {
            return None;
        }
        let prefix = &name[..length];
        let key = prefix.bytes().fold(0, |key, byte| key << 8 | u64::from(byte));
        let recent = &mut self.recent[(key ^ key >> 6) as usize % RECENT];
        if recent.0 != key || length >= 8 {
            *recent = (key, *self.families.newest.get(prefix)?);
        }
        let mut index = recent.1;
        for _ in 0..crate::MAX_NESTING {
            let binding = &self.families.bindings[index];
            if number < binding.meaning.0.count {
                return Some((index, number));
            }
            index = binding.hides?;
        }
        None
    }
}
