//! Finds and removes the instructions and block parameters that nothing needs.

use crate::analysis::Cfg;
use crate::{Definition, Effect, EntityRef, Function, Inst, Value};

pub(super) struct Liveness {
    values: Vec<bool>,
}

impl Liveness {
    pub fn new(function: &Function, cfg: &Cfg) -> Self {
        let incoming = cfg.incoming_edges(function);
        let positions = function.parameter_positions();
        let mut values = vec![false; function.value_count()];
        let mut work = Vec::new();
        work.extend(&function.blocks[Function::ENTRY].parameters);
        for &block in cfg.reverse_postorder() {
            let data = &function.blocks[block];
            for &inst in data.insts.iter().filter(|&&inst| function.op(inst).effect() == Effect::Writes) {
                work.extend(function.operands(inst));
            }
            work.extend(data.terminator.operands());
        }
        while let Some(value) = work.pop() {
            if std::mem::replace(&mut values[Value::index(value)], true) {
                continue;
            }
            match function.definition(value) {
                Definition::Result(inst, _) => {
                    work.extend(function.operands(inst).iter().filter(|operand| !values[operand.index()]));
                }
                Definition::Parameter(block) => {
                    let edges = incoming.get(block.as_u32()).iter();
                    work.extend(edges.map(|&edge| function.edge(edge).arguments[positions[value.index()] as usize]));
                }
                Definition::Constant(_) | Definition::Undefined => {}
            }
        }
        Self { values }
    }

    #[inline]
    pub fn has_value(&self, value: Value) -> bool {
        self.values[value.index()]
    }

    #[inline]
    pub fn has_inst(&self, function: &Function, inst: Inst) -> bool {
        function.results(inst).iter().any(|&result| self.has_value(result))
            || function.op(inst).effect() == Effect::Writes
    }
}

pub(crate) fn remove_dead_code(function: &mut Function) {
    let cfg = Cfg::new(function);
    let live = Liveness::new(function, &cfg);
    for &block in cfg.reverse_postorder() {
        let mut data = std::mem::take(&mut function.blocks[block]);
        data.insts.retain(|&inst| live.has_inst(function, inst));
        for edge in data.terminator.edges_mut() {
            let target = if edge.target == block { &data.parameters } else { &function.blocks[edge.target].parameters };
            let mut parameters = target.iter();
            edge.arguments.retain(|_| parameters.next().is_some_and(|&parameter| live.has_value(parameter)));
        }
        function.blocks[block] = data;
    }
    for &block in cfg.reverse_postorder() {
        function.blocks[block].parameters.retain(|&mut parameter| live.has_value(parameter));
    }
}
