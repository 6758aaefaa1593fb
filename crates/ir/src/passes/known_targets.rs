//! Makes direct the calls through pointers whose targets are known, and folds loads from immutable variables.

use super::expand::expand_insts;
use crate::{Access, Function, FunctionId, Inst, Module, Op, Ordering, Space, Symbol, Value, Values};

/// The function that a call through a pointer reaches, if it is known and takes what the call passes.
fn known_callee(function: &Function, inst: Inst, module: &Module) -> Option<FunctionId> {
    let (pointer, arguments) = function.operands(inst).split_first()?;
    let (Op::Address(Symbol::Function(id)), _) = function.producer(*pointer)? else { return None };
    let (callee, ty) = (&module.functions[id], |&value: &Value| function.ty(value));
    let fits = arguments.iter().map(ty).eq(callee.signature.arguments.iter().copied())
        && function.results(inst).iter().map(ty).eq(callee.signature.results.iter().copied());
    (fits && !callee.is_kernel).then_some(id)
}

/// The bits of each element that a load gives, unless an address is among them.
fn known_contents(function: &Function, access: Access, address: Value, module: &Module) -> Option<Vec<u64>> {
    let (Op::Address(Symbol::Variable(id)), _) = function.producer(address)? else { return None };
    let (variable, start) = (&module.variables[id], u64::try_from(access.offset).ok()?);
    let end = start + u64::from(access.bytes());
    let is_relocated = variable.relocations.iter().any(|at| at.offset < end && start < at.offset + u64::from(at.size));
    if !module.immutable.contains(&id) || access.space != variable.space || end > variable.size || is_relocated {
        return None;
    }
    let unused = 64 - 8 * u32::from(access.size);
    let element = |start: u64| {
        let bytes = (start..start + u64::from(access.size)).map(|at| variable.initialiser.get(at as usize));
        let bits = bytes.rev().fold(0, |bits, byte| bits << 8 | byte.map_or(0, |&byte| u64::from(byte)));
        if access.signed { ((bits << unused) as i64 >> unused) as u64 } else { bits }
    };
    Some((start..end).step_by(access.size.into()).map(element).collect())
}

pub(crate) fn fold_known_targets(function: &mut Function, module: &Module) -> bool {
    let mut changed = false;
    let insts = function.blocks.values().flat_map(|block| &block.insts).copied();
    let calls: Vec<_> = insts.filter(|&inst| function.op(inst) == Op::CallIndirect).collect();
    for inst in calls {
        if let Some(callee) = known_callee(function, inst, module) {
            function.rewrite(inst, Op::Call(callee), &Values::from_slice(&function.operands(inst)[1..]));
            changed = true;
        }
    }
    if !module.immutable.is_empty() {
        let is_plain_load =
            |op| matches!(op, Op::Load(Access { space: Space::Global | Space::Const, ordering: Ordering::Weak, .. }));
        changed |= expand_insts(function, is_plain_load, |b, op, operands, _| {
            let Op::Load(access) = op else { return None };
            let contents = known_contents(b.function, access, operands[0], module)?;
            Some(contents.into_iter().map(|bits| b.constant(access.element_type(), bits)).collect())
        });
    }
    changed
}
