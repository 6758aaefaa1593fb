//! The IR as text, for tests and debugging.

use std::fmt::{self, Display, Formatter};

use crate::analysis::Cfg;
use crate::{Definition, Edge, Function, Inst, Module, Terminator, Value};

impl Function {
    /// One instruction as text.
    pub fn display(&self, inst: Inst) -> impl Display {
        fmt::from_fn(move |f| {
            if !self.results(inst).is_empty() {
                write!(f, "{} = ", self.definitions(self.results(inst)))?;
            }
            write!(f, "{:?}", self.op(inst))?;
            if !self.operands(inst).is_empty() {
                write!(f, " {}", self.uses(self.operands(inst)))?;
            }
            Ok(())
        })
    }

    fn definitions(&self, values: &[Value]) -> impl Display {
        list(values, |&value, f| write!(f, "{value}: {:?}", self.ty(value)))
    }

    fn uses(&self, values: &[Value]) -> impl Display {
        list(values, |&value, f| match self.definition(value) {
            Definition::Constant(bits) if bits < 10 => write!(f, "{bits}"),
            Definition::Constant(bits) => write!(f, "{bits:#x}"),
            Definition::Undefined => f.write_str("undefined"),
            Definition::Parameter(_) | Definition::Result(..) => write!(f, "{value}"),
        })
    }

    fn edges(&self, edges: &[Edge]) -> impl Display {
        list(edges, |edge, f| write!(f, "{}({})", edge.target, self.uses(&edge.arguments)))
    }
}

fn list<T>(items: &[T], write: impl Fn(&T, &mut Formatter) -> fmt::Result) -> impl Display {
    fmt::from_fn(move |f| {
        items.iter().enumerate().try_for_each(|(index, item)| {
            f.write_str(if index == 0 { "" } else { ", " })?;
            write(item, f)
        })
    })
}

impl Display for Function {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        for (slot, data) in &self.slots {
            writeln!(f, "{slot}: {} bytes, aligned to {}", data.size, data.alignment)?;
        }
        for &block in Cfg::new(self).reverse_postorder() {
            let data = &self.blocks[block];
            writeln!(f, "{block}({}):{}", self.definitions(&data.parameters), if data.cold { " cold" } else { "" })?;
            for &inst in &data.insts {
                writeln!(f, "    {}", self.display(inst))?;
            }
            let (operands, edges) = (self.uses(data.terminator.operands()), self.edges(data.terminator.edges()));
            match data.terminator {
                Terminator::Jump(_) => writeln!(f, "    jump {edges}"),
                Terminator::Branch { .. } => writeln!(f, "    branch {operands}, {edges}"),

                Terminator::Return(_) => writeln!(f, "    return {operands}"),
                Terminator::Exit => writeln!(f, "    exit"),
                Terminator::Trap => writeln!(f, "    trap"),
            }?;
        }
        Ok(())
    }
}

impl Display for Module {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        for (id, variable) in &self.variables {
            writeln!(f, "{id} {}: {:?}, {} bytes", variable.name, variable.space, variable.size)?;
        }
        for (id, function) in &self.functions {
            writeln!(f, "{id} {}{}", function.name, if function.is_kernel { " (kernel)" } else { "" })?;
            if let Some(body) = &function.body {
                writeln!(f, "{body}")?;
            }
        }
        Ok(())
    }
}
