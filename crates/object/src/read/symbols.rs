//! Turns the symbol table into functions' linkage, inner functions, variables and undefined names.

use elf::elf::{SHN_COMMON, STB_LOCAL, STB_WEAK, STT_FUNC, STT_SECTION, Sym64};
use elf::read::elf::{SectionHeader, Sym};
use elf::{LittleEndian as LE, SymbolIndex};

use super::{Reader, Role, Target, checked_alignment, damaged, narrow};
use crate::error::Result;
use crate::format::symbol;
use crate::{InnerFunction, Linkage, Space, Symbol, Undefined, Variable};

impl Target {
    fn at_start(symbol: Symbol) -> Self {
        Self { symbol, offset: 0, inner: None }
    }
}

fn linkage(entry: &Sym64<LE>) -> Linkage {
    match entry.st_bind() {
        _ if entry.st_shndx(LE) == SHN_COMMON => Linkage::Common,
        STB_LOCAL => Linkage::Local,
        STB_WEAK => Linkage::Weak,
        _ => Linkage::Global,
    }
}

fn global_space(entry: &Sym64<LE>) -> Space {
    if entry.st_other() & symbol::MANAGED != 0 { Space::Managed } else { Space::Global }
}

impl Reader<'_> {
    pub(super) fn read_symbols(&mut self) -> Result<()> {
        for (index, entry) in self.symbols.enumerate() {
            let target = self.read_symbol(index, entry)?;
            self.targets.push(target);
        }
        self.placed_variables.sort_unstable();
        self.keep_unnamed_constants()
    }

    fn read_symbol(&mut self, index: SymbolIndex, entry: &Sym64<LE>) -> Result<Option<Target>> {
        let section = self.symbols.symbol_section(LE, entry, index).map_err(damaged)?.map(|section| section.0);
        let role = section.and_then(|section| self.roles.get(section).copied());
        if entry.st_type() == STT_SECTION {
            return Ok(match role {
                Some(Role::Code(function)) => Some(Target::at_start(Symbol::Function(function))),
                _ => None,
            });
        }
        let name = self.text(self.symbols.symbol_name(LE, entry))?;
        match (section, role) {
            (_, Some(Role::Code(function))) => self.read_function(function, name, entry).map(Some),
            (_, Some(Role::Bank { function: Some(function), .. })) if self.cubin.relocatable => {
                Ok(Some(Target { offset: entry.st_value(LE), ..Target::at_start(Symbol::Function(function)) }))
            }
            (_, Some(Role::Ignored | Role::Bank { .. })) => Ok(None),
            (Some(section), Some(role)) => self.read_variable(name, entry, Some(section), role).map(Some),
            (Some(_), None) => Err(damaged(format_args!("the section of {name} does not exist"))),
            (None, _) if linkage(entry) == Linkage::Common => {
                self.read_variable(name, entry, None, Role::Global).map(Some)
            }
            // These get their place only if a relocation needs them.
            (None, _) if name.is_empty() || symbol::is_implicit(name) => Ok(None),
            (None, _) => Ok(Some(self.add_undefined(name, entry))),
        }
    }

    pub(super) fn add_undefined(&mut self, name: &str, entry: &Sym64<LE>) -> Target {
        let space = match entry.st_other() & symbol::SPACE_MASK {
            _ if entry.st_type() == STT_FUNC => None,
            symbol::SHARED => Some(Space::Shared),
            symbol::CONSTANT => Some(Space::Constant { offset: 0 }),
            _ => Some(global_space(entry)),
        };
        self.cubin.undefined.push(Undefined { name: name.to_owned(), space });
        Target::at_start(Symbol::Undefined(self.cubin.undefined.len() - 1))
    }

    fn read_function(&mut self, index: usize, name: &str, entry: &Sym64<LE>) -> Result<Target> {
        let function = &mut self.cubin.functions[index];
        let (offset, size) = (entry.st_value(LE), entry.st_size(LE));
        let mut target = Target { symbol: Symbol::Function(index), offset, inner: None };
        if offset.saturating_add(size) > function.code.len() as u64 {
            return Err(damaged(format_args!("{name} lies outside its code")));
        }
        if name == function.name {
            function.linkage = linkage(entry);
            function.is_kernel = entry.st_other() & symbol::KERNEL != 0;
        } else if entry.st_type() == STT_FUNC {
            target.inner = Some(function.inner_functions.len());
            let (offset, size) = (narrow(offset, "an offset in code")?, narrow(size, "a function's size")?);
            function.inner_functions.push(InnerFunction { name: name.to_owned(), offset, size, frame_size: 0 });
        }
        Ok(target)
    }

    fn read_variable(&mut self, name: &str, entry: &Sym64<LE>, section: Option<usize>, role: Role) -> Result<Target> {
        let (value, size) = (entry.st_value(LE), entry.st_size(LE));
        if size >= 1 << 48 {
            return Err(damaged(format_args!("the size of {name} is {size:#x}")));
        }
        let space = match role {
            Role::Constant => Space::Constant { offset: narrow(value, "a constant's offset")? },
            Role::Shared => Space::Shared,
            _ => global_space(entry),
        };
        let mut variable =
            Variable { name: name.to_owned(), linkage: linkage(entry), space, size, ..Variable::default() };
        let index = self.cubin.variables.len();
        match section {
            Some(section) if role != Role::Shared => {
                let header = self.section(section)?;
                let outside = || damaged(format_args!("{name} lies outside its section"));
                let end = value.checked_add(size).filter(|&end| end <= header.sh_size(LE)).ok_or_else(outside)?;
                // The file keeps only the section's alignment, so assume the most that the offset allows.
                variable.align = 1 << (value | u64::from(self.alignment(header)?)).trailing_zeros();
                if role != Role::Global {
                    let data = header.data(LE, self.file).map_err(damaged)?;
                    variable.init = self.spend(data.get(value as usize..end as usize).ok_or_else(outside)?)?.to_vec();
                    self.placed_variables.push((section, value, index));
                }
            }
            // A variable that the linker will place has its alignment where others have their offset.
            _ => variable.align = checked_alignment(value)?,
        }
        self.cubin.variables.push(variable);
        Ok(Target::at_start(Symbol::Variable(index)))
    }

    /// Code reaches constants by offset, so bytes that no symbol covers matter too.
    fn keep_unnamed_constants(&mut self) -> Result<()> {
        let Some(section) = self.roles.iter().position(|&role| role == Role::Constant) else { return Ok(()) };
        let data = self.data(self.section(section)?)?;
        let named = self.placed_variables.iter().filter(|placed| placed.0 == section);
        let mut extents: Vec<_> =
            named.map(|&(_, offset, index)| (offset as usize, self.cubin.variables[index].init.len())).collect();
        extents.push((data.len(), 0));
        let mut covered = 0;
        for (start, size) in extents {
            if let Some(gap) = data.get(covered..start).filter(|gap| gap.iter().any(|&byte| byte != 0)) {
                self.placed_variables.push((section, covered as u64, self.cubin.variables.len()));
                self.cubin.variables.push(Variable {
                    name: format!("$constants_at_{covered:x}"),
                    linkage: Linkage::Local,
                    space: Space::Constant { offset: narrow(covered as u64, "a constant's offset")? },
                    size: gap.len() as u64,
                    align: 1,
                    init: gap.to_vec(),
                    relocations: Vec::new(),
                });
            }
            covered = covered.max(start + size);
        }
        self.placed_variables.sort_unstable();
        Ok(())
    }
}
