//! The top level of a module: its directives, variables and functions.

use ir::{Declaration, EntityRef, FunctionId, Linkage, Module, Op, Space, Symbol, Target, VariableId};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::body::{self, Lowered};
use crate::cursor::Cursor;
use crate::error::{Result, fail};
use crate::header::Header;
use crate::initialiser;

/// Below this size, waking other threads costs more than it saves.
const PARALLEL_BYTES: usize = 96 << 10;

/// What function bodies can refer to.
#[derive(Default)]
pub(crate) struct Globals<'a> {
    pub module: Module,
    pub symbols: FxHashMap<&'a str, Symbol>,
    /// The size of each element of the arrays.
    pub element_sizes: FxHashMap<&'a str, u32>,
    pub headers: ir::PrimaryMap<FunctionId, Header<'a>>,
}

struct Parser<'a> {
    cursor: Cursor<'a>,
    globals: Globals<'a>,
    bodies: Vec<(FunctionId, Cursor<'a>)>,
    defined: FxHashSet<Symbol>,
    is_library: bool,
    parameter_start: &'a dyn Fn(Target) -> u32,
}

pub(crate) fn parse(text: &str, is_library: bool, parameter_start: &dyn Fn(Target) -> u32) -> Result<Module> {
    let (cursor, globals) = (Cursor::new(text), Globals::default());
    let mut parser =
        Parser { cursor, globals, bodies: Vec::new(), defined: FxHashSet::default(), is_library, parameter_start };
    parser.preamble()?;
    while !parser.cursor.at_end() {
        parser.directive()?;
    }
    let Parser { globals, bodies, .. } = parser;
    let lower = |&(id, cursor): &(FunctionId, Cursor<'_>)| body::lower(&globals, id, cursor);
    let lowered: Vec<_> = if text.len() < PARALLEL_BYTES || bodies.len() < 2 {
        bodies.iter().map(lower).collect()
    } else {
        bodies.par_iter().map(lower).collect()
    };
    let Globals { mut module, symbols, .. } = globals;
    let first_inner = module.variables.len();
    let mut inner_names = FxHashSet::default();
    for (&(id, _), lowered) in bodies.iter().zip(lowered) {
        let Lowered { mut function, variables, variable_uses } = lowered?;
        // Every body numbered its own variables from the same point.
        let shift = module.variables.len() - first_inner;
        let renumber = |symbol| match symbol {
            Symbol::Variable(id) if id.index() >= first_inner => Symbol::Variable(VariableId::new(id.index() + shift)),
            _ => symbol,
        };
        for (inst, symbol) in variable_uses {
            function.set_op(inst, Op::Address(renumber(symbol)));
        }
        for mut variable in variables {
            if symbols.contains_key(variable.name.as_str()) || !inner_names.insert(variable.name.clone()) {
                variable.name += &format!(".{}", module.variables.len());
            }
            variable.relocations.iter_mut().for_each(|relocation| relocation.symbol = renumber(relocation.symbol));
            module.variables.push(variable);
        }
        module.functions[id].body = Some(function);
    }
    Ok(module)
}

impl<'a> Parser<'a> {
    fn preamble(&mut self) -> Result<()> {
        let cursor = &mut self.cursor;
        if !cursor.eat_dotted("version") {
            return Err(cursor.expected("`.version`, with which PTX begins"));
        }
        let length = cursor.rest().bytes().take_while(|byte| byte.is_ascii_digit() || *byte == b'.').count();
        let version = cursor.rest()[..length].split_once('.');
        let version = version.and_then(|(major, minor)| major.parse().ok().zip(minor.parse().ok()));
        self.globals.module.version = version.ok_or_else(|| cursor.expected("a version such as 8.0"))?;
        cursor.advance(length);
        if !cursor.eat_dotted("target") {
            return Err(cursor.expected("`.target`"));
        }
        self.target()
    }

    fn target(&mut self) -> Result<()> {
        let target = &mut self.globals.module.target;
        loop {
            let (at, name) = (self.cursor.offset, self.cursor.name()?);
            let number = name.strip_prefix("sm_").or(name.strip_prefix("compute_"));
            match (name, number.and_then(|number| number.trim_end_matches(['a', 'f']).parse().ok())) {
                (_, Some(sm)) => *target = Target { sm, specific: name.ends_with(['a', 'f']), ..*target },
                ("debug", _) => target.debug = true,
                ("texmode_unified", _) => {}
                // Old compilers wrote it whether or not there was anything to map.
                ("map_f64_to_f32", _) if !self.cursor.rest().contains(".f64") => {}
                _ => fail!(at, "the target `{name}` is not supported"),
            }
            if !self.cursor.eat(b',') {
                return Ok(());
            }
        }
    }

    fn directive(&mut self) -> Result<()> {
        let linkage = self.cursor.dotted_if(|word| match word {
            "visible" => Some(Linkage::Visible),
            "extern" => Some(Linkage::Extern),
            "weak" => Some(Linkage::Weak),
            "common" => Some(Linkage::Common),
            _ => None,
        });
        let (at, linkage) = (self.cursor.offset, linkage.unwrap_or_default());
        if self.cursor.rest().starts_with("@@DWARF") {
            self.cursor.skip_line();
            return Ok(());
        }
        match self.cursor.dotted().ok_or_else(|| self.cursor.expected("a directive"))? {
            "entry" => self.function(true, linkage),
            "func" => self.function(false, linkage),
            "global" => self.variables(Space::Global, linkage),
            "shared" => self.variables(Space::Shared, linkage),
            "const" => self.variables(Space::Const, linkage),
            "local" if self.is_library => self.variables(Space::Local, linkage),
            "target" => self.target(),
            "address_size" if self.cursor.count()? == 64 => Ok(()),
            "address_size" => fail!(at, "only 64-bit addresses are supported"),
            "file" => self.file(),
            "alias" => self.alias(),
            "pragma" => self.cursor.pragma().map(drop),
            "section" => {
                // Only debugging data lives in sections.
                while self.cursor.dotted().is_some() {}
                self.cursor.braced().map(drop)
            }
            word @ ("reg" | "local" | "param" | "tex") => fail!(at, "`.{word}` is not supported outside a function"),
            word => fail!(at, "unknown directive `.{word}`"),
        }
    }

    fn file(&mut self) -> Result<()> {
        let number = self.cursor.file_number()?;
        let mut path = self.cursor.string()?;
        if self.cursor.peek() == b'"' {
            path = format!("{path}/{}", self.cursor.string()?);
        }
        // The time stamp and the size.
        while self.cursor.eat(b',') {
            self.cursor.integer()?;
        }
        self.globals.module.files.insert(number, path);
        Ok(())
    }

    fn alias(&mut self) -> Result<()> {
        let alias = self.cursor.name()?;
        self.cursor.expect(b',')?;
        let (at, name) = (self.cursor.offset, self.cursor.name()?);
        let Some(&symbol @ Symbol::Function(_)) = self.globals.symbols.get(name) else {
            fail!(at, "`{name}` is not a declared function");
        };
        // Initialisers may have named the alias already.
        if let Some(declared) = self.globals.symbols.insert(alias, symbol) {
            let relocations = self.globals.module.variables.values_mut().flat_map(|data| &mut data.relocations);
            relocations.filter(|used| used.symbol == declared).for_each(|used| used.symbol = symbol);
        }
        self.cursor.expect(b';')
    }

    fn variables(&mut self, space: Space, linkage: Linkage) -> Result<()> {
        let Globals { module, symbols, element_sizes, .. } = &mut self.globals;
        let element = self.cursor.element()?;
        self.cursor.list(b';', |cursor| {
            let declarator = cursor.declarator(element)?;
            let (name, at) = (declarator.name, declarator.at);
            element_sizes.extend(declarator.dimensions.first().map(|_| (name, element.bytes())));
            let fresh = module.variables.next_key();
            let symbol = *symbols.entry(name).or_insert(Symbol::Variable(fresh));
            let variable =
                initialiser::variable(cursor, &declarator, space, linkage, &|name| symbols.get(name).copied())?;
            let defines = linkage != Linkage::Extern;
            match symbol {
                _ if defines && !self.defined.insert(symbol) => fail!(at, "`{name}` is defined twice"),
                Symbol::Variable(id) if id == fresh => drop(module.variables.push(variable)),
                Symbol::Variable(id) if module.variables[id].space == space && defines => {
                    module.variables[id] = variable
                }
                Symbol::Variable(id) if module.variables[id].space == space => {}
                _ => fail!(at, "`{name}` is already declared as something else"),
            }
            Ok(())
        })
    }

    fn function(&mut self, is_kernel: bool, linkage: Linkage) -> Result<()> {
        let Globals { module, symbols, headers, .. } = &mut self.globals;
        let header = self.cursor.header()?;
        let Header { name, at, attributes, .. } = header;
        if is_kernel && (!header.results.is_empty() || header.parameters.iter().any(|formal| formal.is_register)) {
            fail!(at, "a kernel has no results, and its parameters are in `.param` space");
        }
        let signature = if is_kernel { Default::default() } else { header.signature() };
        let parameters = header.layout(if is_kernel { (self.parameter_start)(module.target) } else { 0 })?;
        let mut declaration =
            Declaration { name: name.into(), is_kernel, linkage, parameters, signature, attributes, body: None };
        let symbol = *symbols.entry(name).or_insert_with(|| {
            headers.push(header.clone());
            Symbol::Function(module.functions.push(declaration.clone()))
        });
        let Symbol::Function(id) = symbol else { fail!(at, "`{name}` is already declared as a variable") };
        let earlier = &mut module.functions[id];
        if earlier.is_kernel != is_kernel || earlier.signature != declaration.signature {
            fail!(at, "`{name}` does not match its earlier declaration");
        }
        if self.cursor.peek() != b'{' {
            // The semicolon is optional.
            self.cursor.eat(b';');
            return Ok(());
        }
        if !self.defined.insert(symbol) {
            fail!(at, "`{name}` is defined twice");
        }
        if linkage == Linkage::Extern {
            declaration.linkage = Linkage::Visible;
        }
        (*earlier, headers[id]) = (declaration, header);
        self.bodies.push((id, self.cursor.braced()?));
        Ok(())
    }
}

impl Cursor<'_> {
    pub fn file_number(&mut self) -> Result<u16> {
        let at = self.offset;
        let Ok(number) = self.count()?.try_into() else { fail!(at, "file numbers end at {}", u16::MAX) };
        Ok(number)
    }
}
