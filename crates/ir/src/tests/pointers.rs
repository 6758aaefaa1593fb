//! Random programs that keep addresses of stack slots in stack slots, and loops whose rounds are overlapped.

use fastrand::Rng;

use super::interpreter::run;
use crate::Type::B64;
use crate::{
    Access, Attributes, Builder, Declaration, Edge, EntityRef, Function, IntCompare, Module, Op, Options, Slot,
    SlotData, Space, Terminator, Value, optimise,
};

/// Each slot has this many cells of 8 bytes that hold numbers, and then as many that hold their addresses.
const CELLS: u64 = 2;
const SLOTS: usize = 2;

struct Writer<'a> {
    b: Builder<'a>,
    rng: Rng,
}

impl Writer<'_> {
    fn cell(&mut self, slot: usize, index: u64) -> Value {
        let local = self.b.emit(Op::StackAddress(Slot::new(slot)), &[]);
        let generic = self.b.emit(Op::ToGeneric(Space::Local), &[local]);
        self.b.add(generic, 8 * index)
    }

    fn any_cell(&mut self, first: u64) -> Value {
        let (slot, index) = (self.rng.usize(..SLOTS), first + self.rng.u64(..CELLS));
        self.cell(slot, index)
    }

    fn load(&mut self, address: Value) -> Value {
        self.b.emit(Op::Load(Access::new(Space::Generic, 8)), &[address])
    }

    fn store(&mut self, space: Space, address: Value, value: Value) {
        self.b.inst(Op::Store(Access::new(space, 8)), &[address, value], &[]);
    }

    fn parameter(&mut self) -> Value {
        self.b.emit(Op::Parameter { offset: 8 * self.rng.u32(..8), size: 8, signed: false }, &[])
    }

    /// The address of a number: its own, or one that a cell holds.
    fn pointer(&mut self) -> Value {
        if self.rng.bool() {
            return self.any_cell(0);
        }
        let holder = self.any_cell(CELLS);
        self.load(holder)
    }

    fn statement(&mut self, depth: u32) {
        let (pointer, holder) = (self.pointer(), self.any_cell(CELLS));
        match self.rng.u8(..if depth < 2 { 9 } else { 7 }) {
            0 | 1 => self.store(Space::Generic, holder, pointer),
            2 | 3 => {
                let (old, step) = (self.load(pointer), self.parameter());
                let new = self.b.add(old, step);
                self.store(Space::Generic, pointer, new);
            }
            4 => {
                // The cell holds a number for a while, as when LLVM gives two variables one place.
                let number = self.parameter();
                self.store(Space::Generic, holder, number);
                self.print(holder);
                self.store(Space::Generic, holder, pointer);
            }
            5 | 6 => self.print(pointer),
            7 => {
                let (arm, after) = (self.b.function.add_block(), self.b.function.add_block());
                let number = self.parameter();
                let condition = self.b.compare(IntCompare::Lt, true, number, 0);
                self.b.branch(condition, arm, after);
                self.b.block = arm;
                (0..2).for_each(|_| self.statement(depth + 1));
                self.b.jump(after, &[]);
                self.b.block = after;
            }
            _ => {
                self.repeat(|writer, _, total| {
                    (0..2).for_each(|_| writer.statement(depth + 1));
                    total
                });
            }
        }
    }

    /// A loop of 1 to 8 rounds. `body` is given the round's number and a total, and gives the next. The last is returned.
    fn repeat(&mut self, body: impl FnOnce(&mut Self, Value, Value) -> Value) -> Value {
        let (header, after) = (self.b.function.add_block(), self.b.function.add_block());
        let (number, zero) = (self.parameter(), self.b.b64(0));
        let last = self.b.and(number, 7);
        self.b.jump(header, &[zero, zero]);
        self.b.block = header;
        let [round, total] = [(); 2].map(|()| self.b.function.add_parameter(header, B64));
        let total = body(self, round, total);
        let (again, next) = (self.b.compare(IntCompare::Lt, false, round, last), self.b.add(round, 1));
        self.b.branch(again, Edge::new(header, &[next, total]), after);
        self.b.block = after;
        total
    }

    fn print(&mut self, address: Value) {
        let (number, output) = (self.load(address), self.b.b64(0));
        self.store(Space::Global, output, number);
    }
}

fn module(seed: u64, write: impl FnOnce(&mut Writer)) -> Module {
    let mut body = Function::default();
    (0..SLOTS).for_each(|_| _ = body.slots.push(SlotData { size: 16 * CELLS as u32, alignment: 8 }));
    let mut writer = Writer { b: Builder::new(&mut body, Function::ENTRY), rng: Rng::with_seed(seed) };
    for (slot, index) in (0..SLOTS).flat_map(|slot| (0..CELLS).map(move |index| (slot, index))) {
        let (cell, holder) = (writer.cell(slot, index), writer.cell(slot, CELLS + index));
        let (number, pointer) = (writer.parameter(), writer.any_cell(0));
        writer.store(Space::Generic, cell, number);
        writer.store(Space::Generic, holder, pointer);
    }
    write(&mut writer);
    writer.b.terminate(Terminator::Exit);
    let attributes = Attributes { has_few_warps: true, ..Attributes::default() };
    let mut module = Module::default();
    module.functions.push(Declaration { is_kernel: true, attributes, body: Some(body), ..Declaration::default() });
    module
}

/// How many loads are left once it is optimised, which must keep its results.
fn loads_left(original: &Module) -> usize {
    let mut module = original.clone();
    optimise(&mut module, &Options::default());
    for input in 0..6 {
        assert_eq!(run(original, input), run(&module, input), "input {input}\n{original}\n{module}");
    }
    let ops = module.functions.values().flat_map(|function| &function.body).flat_map(Function::ops);
    ops.filter(|op| matches!(op, Op::Load(_))).count()
}

#[test]
fn forwarding_stored_addresses_keeps_results() {
    let programs =
        super::seeds().step_by(5).map(|seed| module(seed, |writer| (0..8).for_each(|_| writer.statement(0))));
    let left: Vec<_> = programs.map(|program| loads_left(&program)).collect();
    let promoted = left.iter().filter(|&&loads| loads == 0).count();
    assert!(promoted > left.len() / 4 && promoted < left.len(), "{promoted} of {} lost all loads", left.len());
}

#[test]
fn overlapped_rounds_end_with_the_last_ones_values() {
    for seed in 0..20 {
        let program = module(seed, |writer| {
            // A choice between slots keeps the loads generic.
            let (number, starts) = (writer.parameter(), [writer.cell(0, 0), writer.cell(1, 0)]);
            let is_first = writer.b.compare(IntCompare::Lt, true, number, 0);
            let start = writer.b.select(is_first, starts[0], starts[1]);
            let result = writer.repeat(|writer, round, total| {
                let index = writer.b.and(round, CELLS - 1);
                let offset = writer.b.shl(index, 3);
                let address = writer.b.add(start, offset);
                let loaded = writer.load(address);
                let tripled = writer.b.mul(total, 3);
                writer.b.add(tripled, loaded)
            });
            let output = writer.b.b64(0);
            writer.store(Space::Global, output, result);
        });
        assert_eq!(loads_left(&program), 4);
    }
}
