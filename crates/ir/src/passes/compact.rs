//! Copies code: into a fresh, dense function, and for the passes that duplicate it.

use super::dead_code::Liveness;
use crate::analysis::Cfg;
use crate::{Block, BlockData, Definition, EntityRef, Function, Inst, Op, SecondaryMap, Slot, Value};

/// Copies the live code of one function into another.
pub(super) struct Copier<'a> {
    from: &'a Function,
    values: Vec<Option<Value>>,
    operands: Vec<Value>,
    /// The copy of each slot, made when first used.
    slots: &'a mut SecondaryMap<Slot, Option<Slot>>,
}

impl<'a> Copier<'a> {
    pub fn new(from: &'a Function, slots: &'a mut SecondaryMap<Slot, Option<Slot>>) -> Self {
        Self { from, values: vec![None; from.value_count()], operands: Vec::new(), slots }
    }

    /// Copies the reachable blocks in reverse postorder: the entry into `entry`, the rest into new blocks.
    pub fn copy(&mut self, to: &mut Function, entry: Block) {
        let (from, cfg) = (self.from, Cfg::new(self.from));
        let (live, offset) = (Liveness::new(from, &cfg), to.blocks.len() as u32 - 1);
        let place =
            |block| if block == Function::ENTRY { entry } else { Block::from_u32(offset + cfg.position(block)) };
        for &block in cfg.reverse_postorder() {
            let (data, copy) = (&from.blocks[block], place(block));
            if block != Function::ENTRY {
                to.add_block();
            }
            for &parameter in data.parameters.iter().filter(|&&parameter| live.has_value(parameter)) {
                self.values[parameter.index()] = Some(to.add_parameter(copy, from.ty(parameter)));
            }
            let mut insts = Vec::with_capacity(data.insts.len());
            for &inst in data.insts.iter().filter(|&&inst| live.has_inst(from, inst)) {
                insts.push(self.inst(to, inst));
            }
            let mut terminator = data.terminator.clone();
            for edge in terminator.edges_mut() {
                live.drop_dead_arguments(from, edge);
                edge.target = place(edge.target);
            }
            terminator.map_uses(|value| self.value(to, value));
            let parameters = std::mem::take(&mut to.blocks[copy].parameters);
            to.blocks[copy] = BlockData { parameters, insts, terminator, ..*data };
        }
    }

    #[inline(always)]
    fn value(&mut self, to: &mut Function, value: Value) -> Value {
        self.values[value.index()].unwrap_or_else(|| self.constant(to, value))
    }

    #[inline(never)]
    fn constant(&mut self, to: &mut Function, value: Value) -> Value {
        *self.values[value.index()].insert(match self.from.definition(value) {
            Definition::Constant(bits) => to.add_constant(self.from.ty(value), bits),
            Definition::Undefined => to.add_undefined(self.from.ty(value)),
            _ => unreachable!("{value} is used before it is defined"),
        })
    }

    #[inline]
    fn inst(&mut self, to: &mut Function, inst: Inst) -> Inst {
        let from = self.from;
        let op = match from.op(inst) {
            Op::StackAddress(slot) => {
                Op::StackAddress(*self.slots[slot].get_or_insert_with(|| to.slots.push(from.slots[slot])))
            }
            op => op,
        };
        self.operands.clear();
        for &value in from.operands(inst) {
            let copy = self.value(to, value);
            self.operands.push(copy);
        }
        let copy = to.add_typed(
            op,
            &self.operands,
            from.results(inst).iter().map(|&value| from.ty(value)),
            from.location(inst),
        );
        for (old, &new) in from.results(inst).iter().zip(to.results(copy)) {
            self.values[old.index()] = Some(new);
        }
        copy
    }
}

/// The function without its dead and unreachable parts, renumbered in reverse postorder.
pub(crate) fn compact(function: &Function) -> Function {
    let mut dense = Function::with_capacity(function.size());
    Copier::new(function, &mut SecondaryMap::new()).copy(&mut dense, Function::ENTRY);
    dense
}
