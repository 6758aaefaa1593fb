//! Copies functions from a library into a module, with all that they refer to.

use ir::{Declaration, FunctionId, Inlining, Linkage, Module, Op, Symbol, Variable};
use rustc_hash::FxHashMap;

use crate::is_undefined;

pub struct Library {
    module: Module,
    /// The functions that it offers, and those of the driver's that it calls.
    functions: FxHashMap<String, FunctionId>,
}

struct Importer<'a> {
    from: &'a Module,
    to: &'a mut Module,
    copies: FxHashMap<Symbol, Symbol>,
    /// Functions whose bodies are still to be copied, and where to.
    pending: Vec<(FunctionId, FunctionId)>,
}

impl Library {
    pub fn new(text: &[u8]) -> Self {
        let module = ptx::parse_library(text).expect("a test parses the built-in PTX");
        let public = module.functions.iter().filter(|(_, function)| function.linkage != Linkage::Internal);
        let functions = public.map(|(id, function)| (function.name.clone(), id)).collect();
        Self { module, functions }
    }

    /// Defines those of a module's undefined functions that the library has, with the same signature.
    pub fn import(&self, module: &mut Module, inlining: Inlining) {
        let (mut copies, mut pending) = (FxHashMap::default(), Vec::new());
        for (id, declared) in module.functions.iter_mut() {
            let Some(&own) = self.functions.get(&declared.name) else { continue };
            let offered = &self.module.functions[own];
            if offered.signature != declared.signature {
                continue;
            }
            if offered.body.is_none() {
                declared.attributes.is_system_call = is_undefined(declared);
            } else if is_undefined(declared) {
                (declared.linkage, declared.attributes.inlining) = (Linkage::Internal, inlining);
                pending.push((own, id));
            } else {
                continue;
            }
            copies.insert(Symbol::Function(own), Symbol::Function(id));
        }
        let mut importer = Importer { from: &self.module, to: module, copies, pending };
        while let Some((original, copy)) = importer.pending.pop() {
            importer.copy_body(original, copy);
        }
    }
}

impl Importer<'_> {
    fn copy_body(&mut self, original: FunctionId, copy: FunctionId) {
        let Some(mut body) = self.from.functions[original].body.clone() else { return };
        let insts: Vec<_> = body.blocks.values().flat_map(|block| &block.insts).copied().collect();
        for inst in insts {
            match body.op(inst) {
                Op::Address(symbol) => body.set_op(inst, Op::Address(self.symbol(symbol))),
                Op::Call(callee) => {
                    if let Symbol::Function(callee) = self.symbol(Symbol::Function(callee)) {
                        body.set_op(inst, Op::Call(callee));
                    }
                }
                _ => {}
            }
        }
        self.to.functions[copy].body = Some(body);
    }

    fn symbol(&mut self, symbol: Symbol) -> Symbol {
        if let Some(&copy) = self.copies.get(&symbol) {
            return copy;
        }
        let copy = match symbol {
            Symbol::Function(id) => Symbol::Function(self.function(id)),
            Symbol::Variable(id) => Symbol::Variable(self.variable(&self.from.variables[id])),
        };
        self.copies.insert(symbol, copy);
        copy
    }

    fn function(&mut self, id: FunctionId) -> FunctionId {
        let Declaration { name, parameters, signature, linkage, body, .. } = &self.from.functions[id];
        let (name, parameters, signature) = (name.clone(), parameters.clone(), signature.clone());
        let mut copy = Declaration { name, parameters, signature, ..Declaration::default() };
        match (body, linkage) {
            (None, _) => (copy.linkage, copy.attributes.is_system_call) = (Linkage::Extern, true),
            // rustc has inlined all that it should.
            (_, Linkage::Internal) => copy.attributes.inlining = Inlining::Never,
            _ => {}
        }
        let copy = self.to.functions.push(copy);
        self.pending.push((id, copy));
        copy
    }

    /// The state is weak, and everything else is a table or a text.
    fn variable(&mut self, variable: &Variable) -> ir::VariableId {
        let id = self.to.variables.push(variable.clone());
        if variable.linkage == Linkage::Internal {
            self.to.immutable.insert(id);
        }
        for index in 0..variable.relocations.len() {
            self.to.variables[id].relocations[index].symbol = self.symbol(variable.relocations[index].symbol);
        }
        id
    }
}
