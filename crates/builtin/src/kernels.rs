//! Finds what a kernel asks of the OpenMP runtime, and asks for something cheaper where that is known to do the same.

use ir::{Declaration, Function, FunctionId, Inst, Linkage, Module, Op, Symbol};

use crate::regions::{PARALLEL, REGION_ARGUMENT};
use crate::{is_undefined, reductions};

/// The host reads each kernel's variable of this name, and nothing writes it.
const ENVIRONMENT_SUFFIX: &str = "_kernel_environment";
/// The byte of that variable that holds the mode, and one of its values.
const MODE_OFFSET: usize = 2;
const SPMD: u8 = 2;

/// Arguments of `__kmpc_parallel_60`.
const CONDITION_ARGUMENT: usize = 2;
const THREADS_ARGUMENT: usize = 3;
/// Arguments of the functions that start static loops, and the values of the first.
const SCHEDULE_ARGUMENT: usize = 2;
const CHUNK_ARGUMENT: usize = 8;
const STATIC_CHUNKS: u64 = 33;
const DISTRIBUTE_CHUNKS: u64 = 91;
/// A schedule of our own, which `openmp/loops.rs` explains.
const GRID_STRIDE: u64 = 31;

pub fn prepare(module: &mut Module) {
    let environments = module.variables.iter().filter(|(_, variable)| variable.linkage != Linkage::Extern);
    let environments: Vec<_> = environments
        .filter_map(|(id, variable)| Some((variable.name.strip_suffix(ENVIRONMENT_SUFFIX)?.to_owned(), id)))
        .collect();
    let kernels: rustc_hash::FxHashMap<_, _> = module.kernels().map(|(id, kernel)| (kernel.name.clone(), id)).collect();
    for (name, environment) in environments {
        let Some(&kernel) = kernels.get(&name) else { continue };
        module.immutable.insert(environment);
        let mode = module.variables[environment].initialiser.get(MODE_OFFSET).copied();
        module.functions[kernel].body.iter_mut().for_each(Function::simplify);
        if mode == Some(SPMD) {
            use_grid_stride(module, kernel);
        }
        module.functions[kernel].attributes.has_few_warps =
            only_call(module, kernel, reductions::ACROSS_TEAMS).is_some();
        reductions::use_atomics(module, kernel);
    }
}

/// A function's one call to an entry point whose name starts so.
pub fn only_call<'a>(module: &'a Module, caller: FunctionId, prefix: &str) -> Option<(&'a Function, Inst)> {
    let body = module.functions[caller].body.as_ref()?;
    let matches = |callee: &Declaration| is_undefined(callee) && callee.name.starts_with(prefix);
    let insts = body.blocks.values().flat_map(|block| &block.insts).copied();
    let mut calls = insts.filter(|&inst| matches!(body.op(inst), Op::Call(id) if matches(&module.functions[id])));
    calls.next().filter(|_| calls.next().is_none()).map(|call| (body, call))
}

/// The one call, if these of its arguments have these values.
fn call_with(module: &Module, caller: FunctionId, prefix: &str, arguments: &[(usize, u64)]) -> Option<Inst> {
    let (body, call) = only_call(module, caller, prefix)?;
    let constant = |index: usize| body.constant(*body.operands(call).get(index)?);
    arguments.iter().all(|&(index, value)| constant(index) == Some(value)).then_some(call)
}

/// Marks a `distribute parallel for` whose teams take chunks in turn, and whose threads take iterations in turn.
fn use_grid_stride(module: &mut Module, kernel: FunctionId) -> Option<()> {
    let outer = call_with(module, kernel, "__kmpc_distribute_static_init_", &[(SCHEDULE_ARGUMENT, DISTRIBUTE_CHUNKS)])?;
    let parallel =
        call_with(module, kernel, PARALLEL, &[(CONDITION_ARGUMENT, 1), (THREADS_ARGUMENT, u32::MAX.into())])?;
    let body = module.functions[kernel].body.as_ref()?;
    let (Op::Address(Symbol::Function(region)), _) = body.producer(*body.operands(parallel).get(REGION_ARGUMENT)?)?
    else {
        return None;
    };
    module.functions[region].body.as_mut()?.simplify();
    let inner = call_with(
        module,
        region,
        "__kmpc_for_static_init_",
        &[(SCHEDULE_ARGUMENT, STATIC_CHUNKS), (CHUNK_ARGUMENT, 1)],
    )?;
    for (function, call) in [(kernel, outer), (region, inner)] {
        let body = module.functions[function].body.as_mut()?;
        body.operands_mut(call)[SCHEDULE_ARGUMENT] = body.add_constant(ir::Type::B32, GRID_STRIDE);
    }
    Some(())
}
