//! The order of the passes, and the order in which a module's functions go through them.

use rayon::prelude::*;

use crate::passes::{self, CallGraph};
use crate::{Builder, Function, FunctionId, Linkage, Module, Op, SecondaryMap, Symbol, Type, Value, Values};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Options {
    /// Without it, code is only put into canonical form: nothing is inlined, unrolled or moved.
    pub optimise: bool,
    /// Fuse multiplications into additions where both allow it.
    pub contract: bool,
    /// Turn short branches into selects.
    pub selects: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self { optimise: true, contract: true, selects: true }
    }
}

/// Optimises the functions of one module, each on its own and on any thread.
pub struct Optimiser {
    options: Options,
    calls: CallGraph,
}

impl Optimiser {
    /// Simplifies the device functions, callees first, so that they are ready to be inlined.
    pub fn new(module: &mut Module, options: Options) -> Self {
        if options.optimise {
            passes::align_shared_variables(module);
        }
        let optimiser = Self { options, calls: CallGraph::new(module) };
        for level in optimiser.calls.levels().iter().filter(|_| options.optimise) {
            let bodies = for_each_function(module, level, |id| passes::compact(&optimiser.simplified(module, id)));
            level.iter().zip(bodies).for_each(|(&id, body)| module.functions[id].body = Some(body));
        }
        optimiser
    }

    fn simplified(&self, module: &Module, id: FunctionId) -> Function {
        let mut function = module.functions[id].body.clone().expect("only a function with a body is optimised");
        if self.options.optimise {
            passes::inline(&mut function, id, module, &self.calls);
        }
        passes::expand_float_builtins(&mut function);
        let clean = |function: &mut Function| {
            passes::simplify(function);
            passes::remove_dead_code(function);
        };
        clean(&mut function);
        // Unrolling an inner loop can make the one around it worth unrolling.
        for _ in 0..2 {
            if !(self.options.optimise && passes::unroll(&mut function)) {
                break;
            }
            clean(&mut function);
        }
        if passes::narrow(&mut function) | passes::rejoin_halves(&mut function) {
            clean(&mut function);
        }
        if self.options.optimise && passes::promote_slots(&mut function) {
            clean(&mut function);
        }
        check(&function, module, "simplification");
        function
    }

    /// A function's final code. Its ids are dense, its blocks are in reverse postorder, nothing in it is dead or
    /// unreachable, and it holds none of the ops that the optimiser expands.
    pub fn function(&self, module: &Module, id: FunctionId) -> Function {
        let Options { optimise, contract, selects } = self.options;
        let mut function = self.simplified(module, id);
        if contract {
            passes::contract(&mut function);
        }
        let mut unfinished = passes::simplify_control_flow(&mut function, optimise && selects);
        let first_new = function.inst_count();
        if passes::expand_integer_division(&mut function) {
            unfinished = true;
            if optimise {
                passes::hoist(&mut function, first_new);
            }
        }
        if unfinished {
            passes::simplify(&mut function);
        }
        if optimise {
            passes::merge_accesses(&mut function, module);
        }
        let function = passes::compact(&function);
        check(&function, module, "optimisation");
        function
    }
}

/// Runs `work` on each function, in parallel where there is enough to repay starting threads.
fn for_each_function(
    module: &Module,
    ids: &[FunctionId],
    work: impl Fn(FunctionId) -> Function + Sync,
) -> Vec<Function> {
    const PARALLEL_INSTS: usize = 3000;
    let insts: usize = ids.iter().flat_map(|&id| &module.functions[id].body).map(Function::inst_count).sum();
    if ids.len() < 2 || insts < PARALLEL_INSTS {
        ids.iter().map(|&id| work(id)).collect()
    } else {
        ids.par_iter().map(|&id| work(id)).collect()
    }
}

/// Debug builds verify the code between passes.
fn check(function: &Function, module: &Module, after: &str) {
    if cfg!(debug_assertions)
        && let Err(fault) = function.verify(module)
    {
        panic!("after {after}: {fault}\n{function}");
    }
}

/// Optimises every function that a kernel or another module can reach, and drops the bodies of the rest.
pub fn optimise(module: &mut Module, options: &Options) {
    let optimiser = Optimiser::new(module, *options);
    let exported = module.functions.iter().filter(|(_, data)| data.is_kernel || data.linkage != Linkage::Internal);
    let in_tables =
        module.variables.values().flat_map(|data| &data.relocations).filter_map(|entry| match entry.symbol {
            Symbol::Function(id) => Some(id),
            Symbol::Variable(_) => None,
        });
    let mut wave: Vec<_> = exported.map(|(id, _)| id).chain(in_tables).collect();
    let mut seen = SecondaryMap::<FunctionId, bool>::new();
    let mut bodies = SecondaryMap::<FunctionId, Option<Function>>::new();
    while !wave.is_empty() {
        wave.retain(|&id| module.functions[id].body.is_some() && !std::mem::replace(&mut seen[id], true));
        let done = for_each_function(module, &wave, |id| optimiser.function(module, id));
        for (id, body) in std::mem::take(&mut wave).into_iter().zip(done) {
            wave.extend(body.callees());
            bodies[id] = Some(body);
        }
    }
    module.functions.iter_mut().for_each(|(id, data)| data.body = bodies[id].take());
}

impl Function {
    /// Lets a target replace, in optimised code, the instructions that it lacks. `expand` is offered those that are
    /// `wanted`. It builds what gives their results, in new blocks if need be, and leaves the builder in the last.
    pub fn legalise(
        &mut self,
        wanted: impl Fn(Op) -> bool,
        expand: impl FnMut(&mut Builder, Op, &[Value], &[Type]) -> Option<Values>,
    ) {
        if passes::expand_insts(self, wanted, expand) {
            passes::simplify(self);
            *self = passes::compact(self);
        }
    }
    /// The functions that it calls or takes the address of, with repeats.
    pub fn callees(&self) -> impl Iterator<Item = FunctionId> {
        self.ops().filter_map(|op| match op {
            Op::Call(id) | Op::Address(Symbol::Function(id)) => Some(id),
            _ => None,
        })
    }

    /// The op of each instruction that is in a block.
    pub fn ops(&self) -> impl Iterator<Item = Op> {
        self.blocks.values().flat_map(|block| &block.insts).map(|&inst| self.op(inst))
    }
}
