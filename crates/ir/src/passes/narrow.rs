//! Does 64-bit arithmetic in 32 bits where only the low half of its result is ever used, as for shared and local
//! addresses.

use crate::analysis::Cfg;
use crate::substitution::Substitution;
use crate::{Builder, Definition, EntityRef, Function, Op, Type, Value, Values};

/// Whether the low half of its result depends only on the low halves of its operands.
fn is_truncating(op: Op) -> bool {
    use Op::*;
    matches!(op, Add | Sub | Mul | MulWide { .. } | And | Or | Xor | Not | Shl | Select)
}

fn could_narrow(function: &Function, value: Value) -> bool {
    function.ty(value) == Type::B64
        && match function.definition(value) {
            Definition::Result(inst, _) => is_truncating(function.op(inst)),
            Definition::Parameter(block) => block != Function::ENTRY,
            Definition::Constant(_) | Definition::Undefined => false,
        }
}

/// The values whose high half is needed.
fn wide_values(function: &Function, cfg: &Cfg) -> Vec<bool> {
    let (incoming, positions) = (cfg.incoming_edges(function), function.parameter_positions());
    let mut work = Vec::new();
    for data in cfg.reverse_postorder().iter().map(|&block| &function.blocks[block]) {
        for &inst in
            data.insts.iter().filter(|&&inst| function.op(inst) != Op::Low && !is_truncating(function.op(inst)))
        {
            work.extend(function.operands(inst).iter().filter(|&&value| function.ty(value) == Type::B64));
        }
        work.extend(data.terminator.operands());
    }
    let mut wide = vec![false; function.value_count()];
    while let Some(value) = work.pop() {
        if !could_narrow(function, value) || std::mem::replace(&mut wide[Value::index(value)], true) {
            continue;
        }
        if let Definition::Parameter(block) = function.definition(value) {
            let edges = incoming.get(block.as_u32()).iter();
            work.extend(edges.map(|&edge| function.edge(edge).arguments[positions[value.index()] as usize]));
        } else if let Some((_, operands)) = function.producer(value) {
            work.extend(operands);
        }
    }
    wide
}

/// The function must hold no dead code.
pub(crate) fn narrow(function: &mut Function) -> bool {
    let insts = function.blocks.values().flat_map(|block| &block.insts);
    let lows = insts.filter(|&&inst| function.op(inst) == Op::Low).map(|&inst| function.operands(inst)[0]);
    let truncated: Vec<_> = lows.filter(|&value| could_narrow(function, value)).collect();
    if truncated.is_empty() {
        return false;
    }
    let cfg = Cfg::new(function);
    let wide = wide_values(function, &cfg);
    if truncated.iter().all(|value| wide[value.index()]) {
        return false;
    }
    let narrows = |function: &Function, value: Value| could_narrow(function, value) && !wide[value.index()];
    for &block in cfg.reverse_postorder() {
        for parameter in function.blocks[block].parameters.clone() {
            if narrows(function, parameter) {
                function.set_type(parameter, Type::B32);
            }
        }
    }
    let mut substitution = Substitution::default();
    for &block in cfg.reverse_postorder() {
        let mut b = Builder::new(function, block);
        let low = |b: &mut Builder, value| if b.ty(value) == Type::B64 { b.low(value) } else { value };
        for inst in std::mem::take(&mut b.function.blocks[block].insts) {
            let (op, operands) = (b.function.op(inst), Values::from_slice(b.function.operands(inst)));
            b.location = b.function.location(inst);
            if op == Op::Low && b.ty(operands[0]) == Type::B32 {
                substitution.replace(b.function.result(inst), operands[0]);
                continue;
            }
            if is_truncating(op) && narrows(b.function, b.function.result(inst)) {
                let operands: Values = operands.into_iter().map(|value| low(&mut b, value)).collect();
                b.function.rewrite(inst, if let Op::MulWide { .. } = op { Op::Mul } else { op }, &operands);
                b.function.set_type(b.function.result(inst), Type::B32);
            }
            b.function.blocks[block].insts.push(inst);
        }
        let mut terminator = std::mem::take(&mut b.function.blocks[block].terminator);
        for edge in terminator.edges_mut() {
            for (index, argument) in edge.arguments.iter_mut().enumerate() {
                if b.ty(b.function.blocks[edge.target].parameters[index]) == Type::B32 {
                    *argument = low(&mut b, *argument);
                }
            }
        }
        function.blocks[block].terminator = terminator;
    }
    substitution.apply(function);
    true
}
