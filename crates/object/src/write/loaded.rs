//! Plans the sections that a driver loads: constant banks, code, variables and shared memory.

use std::borrow::Cow;

use elf::elf::{SHF_ALLOC, SHF_EXECINSTR, SHF_INFO_LINK, SHF_WRITE, SHT_NOBITS, SHT_PROGBITS};

use super::elf_file::{SYMBOL_TABLE, Section};
use super::symbols::Symbols;
use crate::format::{BARRIER_SHIFT, section};
use crate::{ConstantBank, Cubin, Linkage, Relocation, Space, Symbol, VARIABLE_BANK, Variable};

const CODE_ALIGN: u32 = 128;

pub struct Part<'a> {
    pub section: Section<'a>,
    pub relocations: Cow<'a, [Relocation]>,
    /// The function whose code this is, or that it belongs to.
    function: Option<usize>,
}

/// The loaded sections in file order. Every `usize` here indexes `parts`.
#[derive(Default)]
pub struct Loaded<'a> {
    pub parts: Vec<Part<'a>>,
    /// By function.
    pub code: Vec<usize>,
    pub parameter_banks: Vec<Option<usize>>,
    /// Each function that has constants of its own, with their section.
    pub function_banks: Vec<(usize, usize)>,
    /// By variable: its section and its symbol's value. A common variable has none.
    pub variables: Vec<Option<(usize, u64)>>,
    pub reserved_shared: Option<usize>,
    relocatable: bool,
    segment: usize,
}

impl<'a> Loaded<'a> {
    pub fn plan(cubin: &'a Cubin) -> Self {
        // From sm_90 on, constants, code, writable data and parameters are four segments. Before, they are two.
        let is_hopper_layout = cubin.arch.sm >= 90;
        let mut loaded = Self {
            parameter_banks: vec![None; cubin.functions.len()],
            variables: vec![None; cubin.variables.len()],
            relocatable: cubin.relocatable,
            ..Self::default()
        };
        loaded.add_constants(cubin);
        if is_hopper_layout {
            loaded.segment += 1;
        } else {
            loaded.add_parameter_banks(cubin);
        }
        loaded.add_code(cubin);
        loaded.segment += 1;
        loaded.add_globals(cubin);
        loaded.add_shared(cubin);
        if is_hopper_layout {
            loaded.segment += 1;
            loaded.add_parameter_banks(cubin);
        }
        loaded
    }

    fn add(&mut self, mut section: Section<'a>, function: Option<usize>, relocations: Cow<'a, [Relocation]>) -> usize {
        section.flags |= SHF_ALLOC;
        section.segment = Some(self.segment);
        self.parts.push(Part { section, relocations, function });
        self.parts.len() - 1
    }

    /// A relocatable module says what a section holds by its type, and a linked one only by its name.
    fn kind(&self, relocatable: u32, linked: u32) -> u32 {
        if self.relocatable { relocatable } else { linked }
    }

    fn bank_section(&self, bank: u8, function: &'a str, data: Cow<'a, [u8]>, align: u32) -> Section<'a> {
        let name = match (bank, function) {
            (_, "") => format!(".nv.constant{bank}").into(),
            (0, _) => ".nv.constant0.".into(),
            _ => format!(".nv.constant{bank}.").into(),
        };
        let kind = self.kind(section::CONSTANT + u32::from(bank), SHT_PROGBITS);
        Section { name: (name, function), kind, align, data, ..Section::default() }
    }

    fn add_bank(&mut self, cubin: &'a Cubin, function: Option<usize>, bank: &'a ConstantBank) -> usize {
        let name = function.map_or("", |function| &cubin.functions[function].name);
        let align = if bank.bank == 0 { 4 } else { 8 };
        self.add(self.bank_section(bank.bank, name, (&bank.data).into(), align), function, (&bank.relocations).into())
    }

    fn add_constants(&mut self, cubin: &'a Cubin) {
        for bank in &cubin.constant_banks {
            self.add_bank(cubin, None, bank);
        }
        let place = |variable: &Variable, _| match variable.space {
            Space::Constant { offset } => Some(offset.into()),
            _ => None,
        };
        if let Some(image) = self.place_variables(cubin, true, place) {
            let section = self.bank_section(VARIABLE_BANK, "", image.data.into(), image.align);
            self.add(section, None, image.relocations.into());
        }
        for (index, function) in cubin.functions.iter().enumerate() {
            for bank in function.constant_banks.iter().filter(|bank| bank.bank != 0) {
                let part = self.add_bank(cubin, Some(index), bank);
                self.function_banks.push((index, part));
            }
        }
    }

    fn add_parameter_banks(&mut self, cubin: &'a Cubin) {
        for (index, kernel) in cubin.functions.iter().enumerate().filter(|(_, function)| function.is_kernel) {
            self.parameter_banks[index] = Some(match kernel.constant_banks.iter().find(|bank| bank.bank == 0) {
                Some(bank) => self.add_bank(cubin, Some(index), bank),
                None => {
                    let zeros = vec![0; (cubin.arch.parameter_base() + kernel.parameter_size()) as usize];
                    self.add(self.bank_section(0, &kernel.name, zeros.into(), 4), Some(index), Cow::default())
                }
            });
        }
    }

    fn add_code(&mut self, cubin: &'a Cubin) {
        for (index, function) in cubin.functions.iter().enumerate() {
            let section = Section {
                name: (".text.".into(), &function.name),
                kind: SHT_PROGBITS,
                flags: SHF_EXECINSTR | (function.barriers & 0x1f) << BARRIER_SHIFT,
                link: SYMBOL_TABLE,
                align: CODE_ALIGN,
                data: (&function.code).into(),
                ..Section::default()
            };
            let part = self.add(section, Some(index), (&function.relocations).into());
            self.code.push(part);
        }
    }

    fn add_globals(&mut self, cubin: &'a Cubin) {
        for (has_value, name, kind) in [
            (true, ".nv.global.init", self.kind(section::GLOBAL_INIT, SHT_PROGBITS)),
            (false, ".nv.global", self.kind(section::GLOBAL, SHT_NOBITS)),
        ] {
            let place = |variable: &Variable, end: u64| {
                let belongs = matches!(variable.space, Space::Global | Space::Managed)
                    && has_value != (variable.init.is_empty() && variable.relocations.is_empty())
                    && !(cubin.relocatable && variable.linkage == Linkage::Common);
                belongs.then(|| end.next_multiple_of(variable.align.max(1).into()))
            };
            if let Some(image) = self.place_variables(cubin, has_value, place) {
                let empty_size = image.size - image.data.len() as u64;
                let section =
                    Section { data: image.data.into(), ..writable((name, ""), kind, image.align, empty_size) };
                self.add(section, None, image.relocations.into());
            }
        }
    }

    fn add_shared(&mut self, cubin: &'a Cubin) {
        if cubin.relocatable {
            let place = |variable: &Variable, end| (variable.space == Space::Shared).then_some(end);
            if let Some(image) = self.place_variables(cubin, false, place) {
                self.add(
                    writable((".nv_debug.shared", ""), section::SHARED, image.align, image.size),
                    None,
                    Cow::default(),
                );
            }
            return;
        }
        let reserved = cubin.arch.reserved_shared();
        if reserved != 0 {
            let section = writable((".nv.shared.reserved.0", ""), SHT_NOBITS, 1, 0);
            self.reserved_shared = Some(self.add(section, None, Cow::default()));
        }
        for (index, function) in cubin.functions.iter().enumerate() {
            if function.shared_size != 0 || function.shared_align != 0 {
                let size = u64::from(reserved) + u64::from(function.shared_size);
                let section = writable((".nv.shared.", &function.name), SHT_NOBITS, function.shared_align.max(1), size);
                self.add(section, Some(index), Cow::default());
            }
        }
    }

    /// Gathers the variables to which `place`, given the size so far, gives an offset, for the next section.
    fn place_variables(
        &mut self,
        cubin: &Cubin,
        with_values: bool,
        place: impl Fn(&Variable, u64) -> Option<u64>,
    ) -> Option<Image> {
        let mut image = None;
        for (index, variable) in cubin.variables.iter().enumerate() {
            let Some(offset) = place(variable, image.as_ref().map_or(0, |image: &Image| image.size)) else { continue };
            let image = image.get_or_insert_default();
            image.size = image.size.max(offset + variable.size.max(variable.init.len() as u64));
            image.align = image.align.max(variable.align.max(1));
            if with_values {
                image.data.resize(image.size as usize, 0);
                image.data[offset as usize..][..variable.init.len()].copy_from_slice(&variable.init);
                let moved =
                    |relocation: &Relocation| Relocation { offset: relocation.offset + offset as u32, ..*relocation };
                image.relocations.extend(variable.relocations.iter().map(moved));
            }
            // The linker places shared variables, and wants their alignment instead.
            let value = if variable.space == Space::Shared { variable.align.max(1).into() } else { offset };
            self.variables[index] = Some((self.parts.len(), value));
        }
        image
    }

    /// The sections, now that the first of them and the symbols have their numbers.
    pub fn into_sections(self, cubin: &Cubin, first: u32, symbols: &Symbols) -> impl Iterator<Item = Section<'a>> {
        self.parts.into_iter().enumerate().map(move |(index, Part { mut section, function, .. })| {
            match function {
                Some(function) if self.code[function] == index => {
                    let registers = if cubin.arch.sm < 90 { cubin.functions[function].registers } else { 0 };
                    section.info = registers << 24 | symbols.index(Symbol::Function(function));
                }
                Some(function) => {
                    section.info = first + self.code[function] as u32;
                    section.flags |= SHF_INFO_LINK;
                }
                None => {}
            }
            section
        })
    }
}

/// Variables laid out in one section.
#[derive(Default)]
struct Image {
    size: u64,
    align: u32,
    data: Vec<u8>,
    relocations: Vec<Relocation>,
}

fn writable<'a>(name: (&'a str, &'a str), kind: u32, align: u32, empty_size: u64) -> Section<'a> {
    Section { name: (name.0.into(), name.1), kind, flags: SHF_WRITE, align, empty_size, ..Section::default() }
}
