//! Gives the code of every parallel region one signature, so that the runtime can call it and the optimiser inline it.

use ir::{
    Access, Builder, Declaration, Definition, Function, FunctionId, Inlining, Inst, Module, Op, Signature, Space,
    Symbol, Terminator, Type, Value,
};
use rustc_hash::{FxHashMap, FxHashSet};

pub const PARALLEL: &str = "__kmpc_parallel_60";
/// Which of its arguments is the region's code.
pub const REGION_ARGUMENT: usize = 5;
/// A region's code takes two pointers to thread numbers before the captured variables.
const FIXED_ARGUMENTS: usize = 2;

pub fn prepare(module: &mut Module) {
    let is_parallel = |function: &Declaration| function.name == PARALLEL && crate::is_undefined(function);
    let Some((parallel, _)) = module.functions.iter().find(|(_, function)| is_parallel(function)) else { return };
    let mut adapters = FxHashMap::default();
    for id in module.functions.keys() {
        let Some(mut body) = module.functions[id].body.take() else { continue };
        for (inst, region) in regions(&body, parallel) {
            let adapter = *adapters.entry(region).or_insert_with(|| add_adapter(module, region));
            body.set_op(inst, Op::Address(Symbol::Function(adapter)));
        }
        module.functions[id].body = Some(body);
    }
}

/// The instructions that name the code of a function's parallel regions. LLVM may have merged several calls into one.
fn regions(body: &Function, parallel: FunctionId) -> Vec<(Inst, FunctionId)> {
    let calls =
        body.blocks.values().flat_map(|block| &block.insts).filter(|&&inst| body.op(inst) == Op::Call(parallel));
    let mut work: Vec<Value> = calls.filter_map(|&call| body.operands(call).get(REGION_ARGUMENT).copied()).collect();
    let (mut seen, mut found) = (FxHashSet::default(), Vec::new());
    while let Some(value) = work.pop() {
        match body.definition(value) {
            _ if !seen.insert(value) => {}
            Definition::Result(inst, _) => match body.op(inst) {
                Op::Address(Symbol::Function(region)) => found.push((inst, region)),
                Op::Select | Op::Pack | Op::Low | Op::High => work.extend(body.operands(inst)),
                _ => {}
            },
            Definition::Parameter(block) => {
                let position = body.blocks[block].parameters.iter().position(|&parameter| parameter == value);
                let edges = body.blocks.values().flat_map(|from| from.terminator.edges());
                work.extend(
                    edges.filter(|edge| edge.target == block).filter_map(|edge| Some(edge.arguments[position?])),
                );
            }
            Definition::Constant(_) | Definition::Undefined => {}
        }
    }
    found
}

/// Adds a function that calls a region's code with the captured variables from a list, however many there are.
fn add_adapter(module: &mut Module, region: FunctionId) -> FunctionId {
    let declaration = &mut module.functions[region];
    declaration.attributes.inlining = Inlining::Always;
    let mut body = Function::default();
    let own = [(); FIXED_ARGUMENTS + 1].map(|()| body.add_parameter(Function::ENTRY, Type::B64));
    let mut b = Builder::new(&mut body, Function::ENTRY);
    let argument = |(index, ty): (usize, &Type)| match index.checked_sub(FIXED_ARGUMENTS) {
        None => own[index],
        Some(index) => {
            let access = Access { offset: 8 * index as i32, ..Access::new(Space::Generic, ty.bits() as u8 / 8) };
            b.emit(Op::Load(access), &[own[FIXED_ARGUMENTS]])
        }
    };
    let arguments: Vec<_> = declaration.signature.arguments.iter().enumerate().map(argument).collect();
    b.inst(Op::Call(region), &arguments, &declaration.signature.results);
    b.terminate(Terminator::Return(Default::default()));
    let adapter = Declaration {
        name: format!("{}$from_list", declaration.name),
        signature: Signature { arguments: vec![Type::B64; own.len()], results: Vec::new() },
        attributes: declaration.attributes,
        body: Some(body),
        ..Declaration::default()
    };
    module.functions.push(adapter)
}
