//! Places the variables that each thread has a copy of, for the life of a kernel.
//!
//! A kernel keeps them in its frame, where they can be promoted like any stack slot. Every thread's frame is at the same
//! local address. So if a function that the kernel calls may need them, one word of shared memory for each tells where
//! they are. That word takes over the variable's name and linkage.

use crate::substitution::Substitution;
use crate::{
    Access, Axis, BarrierKind, BlockData, Builder, Function, FunctionId, IntCompare, Module, Op, SecondaryMap,
    SlotData, Space, Special, Symbol, Type, Value, Values, VariableId,
};

const WORD: Access = Access::new(Space::Shared, 4);

#[derive(Default)]
pub(crate) struct ThreadVariables {
    variables: Vec<(VariableId, SlotData)>,
    /// Whether calling a function may lead to a use of them.
    may_use: SecondaryMap<FunctionId, bool>,
}

impl ThreadVariables {
    /// Also turns each into its word of shared memory.
    pub fn new(module: &mut Module) -> Self {
        let mut own = Self::default();
        for (id, variable) in module.variables.iter_mut().filter(|(_, variable)| variable.space == Space::Local) {
            own.variables.push((id, SlotData { size: variable.size as u32, alignment: variable.alignment }));
            (variable.space, variable.size, variable.alignment) = (Space::Shared, 4, 4);
        }
        if own.variables.is_empty() {
            return own;
        }
        let mut callers = SecondaryMap::<FunctionId, Vec<FunctionId>>::new();
        let mut users = Vec::new();
        for (id, declaration) in &module.functions {
            let mut ops = declaration.body.iter().flat_map(Function::ops);
            let is_unknown = declaration.body.is_none() && !declaration.attributes.is_system_call;
            if is_unknown || ops.any(|op| op == Op::CallIndirect || own.position(op).is_some()) {
                users.push(id);
            }
            declaration.body.iter().flat_map(Function::callees).for_each(|callee| callers[callee].push(id));
        }
        while let Some(id) = users.pop() {
            if !std::mem::replace(&mut own.may_use[id], true) {
                users.extend(&callers[id]);
            }
        }
        own
    }

    /// Which of them the op takes the address of.
    fn position(&self, op: Op) -> Option<usize> {
        self.variables.iter().position(|&(id, _)| op == Op::Address(Symbol::Variable(id)))
    }

    /// Tells whether it changed the function.
    pub fn place(&self, function: &mut Function, is_kernel: bool) -> bool {
        if self.variables.is_empty() {
            return false;
        }
        let may_use = |op| matches!(op, Op::Call(id) if self.may_use[id]) || op == Op::CallIndirect;
        let shares = is_kernel && function.ops().any(may_use);
        let uses = function.blocks.values().flat_map(|block| &block.insts);
        let uses: Vec<_> =
            uses.filter_map(|&inst| Some((self.position(function.op(inst))?, function.result(inst)))).collect();
        if uses.is_empty() && !shares {
            return false;
        }
        let (rest, entry) = (function.add_block(), std::mem::take(&mut function.blocks[Function::ENTRY]));
        function.blocks[Function::ENTRY].parameters = entry.parameters.clone();
        function.blocks[rest] = BlockData { parameters: Values::new(), ..entry };
        let mut b = Builder::new(function, Function::ENTRY);
        let mut places = Vec::new();
        for &(id, data) in &self.variables {
            let word = b.typed(Op::Address(Symbol::Variable(id)), &[], Type::B32);
            let address = if is_kernel {
                let slot = b.function.slots.push(data);
                b.emit(Op::StackAddress(slot), &[])
            } else {
                b.emit(Op::Load(WORD), &[word])
            };
            places.push([word, address]);
        }
        if shares {
            publish(&mut b, &places);
        }
        b.jump(rest, &[]);
        let mut substitution = Substitution::default();
        uses.into_iter().for_each(|(position, old)| substitution.replace(old, places[position][1]));
        substitution.apply(function);
        true
    }
}

/// Has the first thread write each address to its word, before any thread goes on.
fn publish(b: &mut Builder, places: &[[Value; 2]]) {
    let (writes, waits) = (b.function.add_block(), b.function.add_block());
    let thread = b.emit(Op::Special(Special::ThreadId(Axis::X)), &[]);
    let is_first = b.compare(IntCompare::Eq, false, thread, 0);
    b.branch(is_first, writes, waits);
    b.block = writes;
    for place in places {
        b.inst(Op::Store(WORD), place, &[]);
    }
    b.jump(waits, &[]);
    b.block = waits;
    let barrier = b.b32(0);
    b.inst(Op::Barrier { kind: BarrierKind::Sync, counted: false, aligned: false }, &[barrier], &[]);
}
