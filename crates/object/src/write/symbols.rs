//! Builds the symbol table, and remembers the index that everything got in it.

use elf::elf::{STB_GLOBAL, STB_LOCAL, STB_WEAK, STT_FUNC, STT_NOTYPE, STT_OBJECT, STT_SECTION};

use super::elf_file::{ElfSymbol, Place};
use super::loaded::Loaded;
use crate::format::symbol;
use crate::{Cubin, Linkage, Relocation, Space, Symbol};

/// Indices into the symbol table.
#[derive(Default)]
pub struct Symbols {
    functions: Vec<u32>,
    variables: Vec<u32>,
    undefined: Vec<u32>,
    /// By function: the symbol of its own constants.
    function_banks: Vec<u32>,
    /// By function: the first of its inner functions, which follow one another.
    pub first_inner: Vec<u32>,
    /// By function: the section of its bank 0.
    pub parameter_banks: Vec<u32>,
}

struct Table<'a>(Vec<ElfSymbol<'a>>);

impl<'a> Table<'a> {
    fn add(&mut self, symbol: ElfSymbol<'a>) -> u32 {
        self.0.push(symbol);
        self.0.len() as u32
    }
}

fn named(name: &str, binding: u8, kind: u8) -> ElfSymbol<'_> {
    ElfSymbol { name: ("".into(), name), binding, kind, ..ElfSymbol::default() }
}

fn binding(linkage: Linkage) -> u8 {
    match linkage {
        Linkage::Local => STB_LOCAL,
        Linkage::Weak => STB_WEAK,
        Linkage::Global | Linkage::Common => STB_GLOBAL,
    }
}

fn data_symbol<'a>(cubin: &Cubin, name: &'a str, binding: u8, space: Space) -> ElfSymbol<'a> {
    let managed = if space == Space::Managed { symbol::MANAGED } else { 0 };
    let (kind, space) = match space {
        _ if !cubin.relocatable => (STT_OBJECT, 0),
        Space::Global | Space::Managed => (symbol::VARIABLE, symbol::GLOBAL),
        Space::Constant { .. } => (symbol::VARIABLE, symbol::CONSTANT),
        Space::Shared => (symbol::VARIABLE, symbol::SHARED),
    };
    ElfSymbol { other: space | managed, ..named(name, binding, kind) }
}

impl Symbols {
    pub fn index(&self, symbol: Symbol) -> u32 {
        match symbol {
            Symbol::Function(index) => self.functions[index],
            Symbol::Variable(index) => self.variables[index],
            Symbol::Undefined(index) => self.undefined[index],
        }
    }

    pub fn target(&self, relocation: &Relocation) -> u32 {
        match relocation.symbol {
            Symbol::Function(index) if relocation.is_in_function_bank() => self.function_banks[index],
            symbol => self.index(symbol),
        }
    }

    pub fn plan<'a>(
        cubin: &'a Cubin,
        loaded: &Loaded<'a>,
        first_loaded: u32,
        call_graph: u32,
    ) -> (Self, Vec<ElfSymbol<'a>>) {
        let place = |part: usize| Place::Section(first_loaded + part as u32);
        let mut table = Table(Vec::new());
        let mut symbols = Self {
            functions: vec![0; cubin.functions.len()],
            function_banks: vec![0; cubin.functions.len()],
            variables: vec![0; cubin.variables.len()],
            undefined: vec![0; cubin.undefined.len()],
            ..Self::default()
        };
        for (index, part) in loaded.parts.iter().enumerate() {
            table.add(ElfSymbol {
                name: part.section.name.clone(),
                place: place(index),
                ..named("", STB_LOCAL, STT_SECTION)
            });
        }
        symbols.parameter_banks =
            loaded.parameter_banks.iter().map(|part| part.map_or(0, |part| part as u32 + 1)).collect();
        table.add(ElfSymbol { place: Place::Section(call_graph), ..named(".nv.callgraph", STB_LOCAL, STT_SECTION) });
        for (function, &code) in cubin.functions.iter().zip(&loaded.code) {
            symbols.first_inner.push(table.0.len() as u32 + 1);
            for inner in &function.inner_functions {
                let (value, size) = (inner.offset.into(), inner.size.into());
                table.add(ElfSymbol { place: place(code), value, size, ..named(&inner.name, STB_LOCAL, STT_FUNC) });
            }
        }
        for &(function, part) in loaded.function_banks.iter().filter(|_| cubin.relocatable) {
            let size = loaded.parts[part].section.data.len() as u64;
            symbols.function_banks[function] = table.add(ElfSymbol {
                name: (format!("{}.const_opt.0.{size}", cubin.functions[function].name).into(), ""),
                other: symbol::CONSTANT | symbol::INTERNAL,
                place: place(part),
                size,
                ..named("", STB_LOCAL, symbol::VARIABLE)
            });
        }
        for wanted in [STB_LOCAL, STB_WEAK, STB_GLOBAL] {
            symbols.add_definitions(cubin, loaded, first_loaded, wanted, &mut table);
            symbols.add_undefined(cubin, wanted, &mut table);
            if wanted == STB_WEAK && cubin.arch.reserved_shared() != 0 {
                if cubin.undefined.iter().all(|undefined| undefined.name != symbol::RESERVED_SHARED_OFFSET) {
                    table.add(ElfSymbol { size: 4, ..named(symbol::RESERVED_SHARED_OFFSET, STB_WEAK, STT_OBJECT) });
                }
                if let Some(part) = loaded.reserved_shared {
                    let alias = named("__nv_reservedSMEM_offset_0_alias", STB_WEAK, STT_NOTYPE);
                    table.add(ElfSymbol { other: symbol::RESERVED_SHARED, place: place(part), ..alias });
                }
            }
        }
        (symbols, table.0)
    }

    fn add_definitions<'a>(
        &mut self,
        cubin: &'a Cubin,
        loaded: &Loaded,
        first_loaded: u32,
        wanted: u8,
        table: &mut Table<'a>,
    ) {
        let place = |part: usize| Place::Section(first_loaded + part as u32);
        for (index, variable) in cubin.variables.iter().enumerate() {
            if binding(variable.linkage) == wanted {
                let (place, value) = match loaded.variables[index] {
                    Some((part, value)) => (place(part), value),
                    None => (Place::Common, variable.align.into()),
                };
                let entry = data_symbol(cubin, &variable.name, wanted, variable.space);
                self.variables[index] = table.add(ElfSymbol { place, value, size: variable.size, ..entry });
            }
        }
        for (index, function) in cubin.functions.iter().enumerate() {
            if binding(function.linkage) == wanted {
                self.functions[index] = table.add(ElfSymbol {
                    other: if function.is_kernel { symbol::KERNEL } else { 0 },
                    place: place(loaded.code[index]),
                    size: function.code.len() as u64,
                    ..named(&function.name, wanted, STT_FUNC)
                });
            }
        }
    }

    fn add_undefined<'a>(&mut self, cubin: &'a Cubin, wanted: u8, table: &mut Table<'a>) {
        for (index, undefined) in cubin.undefined.iter().enumerate() {
            let entry = match undefined.space {
                _ if symbol::is_implicit(&undefined.name) => named(&undefined.name, STB_WEAK, STT_OBJECT),
                Some(space) => data_symbol(cubin, &undefined.name, STB_GLOBAL, space),
                None => named(&undefined.name, STB_GLOBAL, STT_FUNC),
            };
            if entry.binding == wanted {
                self.undefined[index] = table.add(entry);
            }
        }
    }
}
