//! What the parser accepts and refuses, and what the optimiser makes of it.

mod declarations;
mod errors;
mod optimised;
mod robustness;

const HEAD: &str = ".version 8.8\n.target sm_90\n.address_size 64\n";

/// A module whose kernel has these statements on line 7, some registers, and `%rd0` loaded from its parameter.
fn kernel(statements: &str) -> String {
    format!(
        "{HEAD}.entry k(.param .u64 out) {{\n\
         .reg .pred %p<4>; .reg .b16 %h<4>; .reg .b32 %r<10>; .reg .b64 %rd<10>; .reg .f32 %f<10>;\n\
         ld.param.u64 %rd0, [out];\n{statements}\n}}\n"
    )
}

fn parse(text: &str) -> ir::Module {
    warpsmith_ptx::parse(text.as_bytes()).unwrap_or_else(|error| panic!("{error}\n{text}"))
}

fn optimised(text: &str) -> ir::Module {
    let mut module = parse(text);
    ir::optimise(&mut module, &ir::Options::default());
    module
}

fn body(module: &ir::Module) -> &ir::Function {
    module.kernels().next().unwrap().1.body.as_ref().unwrap()
}

/// The constants that the kernel stores, in order.
fn stored_constants(text: &str) -> Vec<u64> {
    let module = optimised(text);
    let function = body(&module);
    let insts = function.blocks.values().flat_map(|block| &block.insts);
    let stores = insts.filter(|&&inst| matches!(function.op(inst), ir::Op::Store(_)));
    let values = stores.flat_map(|&inst| &function.operands(inst)[1..]);
    values
        .map(|&value| function.constant(value).unwrap_or_else(|| panic!("{value} is no constant\n{module}")))
        .collect()
}
