//! Random programs over a few registers, dense in the patterns that the passes look for, with any control flow.

use fastrand::Rng;

use crate::Type::{B32, B64, Pred};
use crate::ssa::{Register, SsaBuilder};
use crate::{
    Access, Block, Builder, Declaration, Edge, EntityRef, Function, FunctionId, IntCompare, Linkage, Module, Op,
    Signature, Slot, SlotData, Space, Symbol, Terminator, Type, Value, Variable, VariableId,
};

/// The last counts down the backward branches.
const REGISTERS: [Type; 10] = [B32, B32, B32, B32, B64, B64, B64, Pred, Pred, B32];
const FUEL: usize = REGISTERS.len() - 1;
const ARRAY_BYTES: u32 = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Construction {
    /// Every block takes every register as a parameter.
    PassEverything,
    Minimal,
}

pub(super) fn edge_value(rng: &mut Rng) -> u64 {
    let bit = 1u64 << rng.choice([0, 1, 2, 3, 4, 5, 7, 8, 15, 16, 24, 31, 32, 63]).unwrap();
    match rng.u8(..8) {
        0 => rng.u64(..),
        1 => rng.u64(..70),
        2 => bit.wrapping_neg(),
        3 | 4 => bit - 1,
        5 => rng.choice([0, 1, 8, 16, 24, 32]).unwrap(),
        _ => bit,
    }
}

struct Generator<'a> {
    rng: Rng,
    b: Builder<'a>,
    how: Construction,
    ssa: SsaBuilder,
    registers: [Register; REGISTERS.len()],
    current: Vec<Value>,
    /// A function that it may call.
    callee: Option<FunctionId>,
    /// Whether arrays are indexed by computed values.
    indexes: bool,
}

pub(super) fn random_module(seed: u64, how: Construction) -> Module {
    let mut module = Module::default();
    let (size, (initialiser, relocations)) = (ARRAY_BYTES.into(), Default::default());
    let (space, linkage) = (Space::Shared, Linkage::Internal);
    let name = "array".into();
    module.variables.push(Variable {
        name,
        space,
        linkage,
        size,
        alignment: 8,
        managed: false,
        initialiser,
        relocations,
    });
    let signature = Signature { arguments: vec![B32, B64], results: vec![B32] };
    let body = Some(random_function(!seed, how, None));
    let callee = module.functions.push(Declaration { signature, body, ..Default::default() });
    let body = Some(random_function(seed, how, Some(callee)));
    module.functions.push(Declaration { is_kernel: true, body, ..Default::default() });
    module
}

fn random_function(seed: u64, how: Construction, callee: Option<FunctionId>) -> Function {
    let (mut function, mut ssa, mut rng) = (Function::default(), SsaBuilder::default(), Rng::with_seed(seed));
    function.slots.push(SlotData { size: ARRAY_BYTES, alignment: 8 });
    let blocks: Vec<_> = (0..rng.usize(1..10)).map(|_| function.add_block()).collect();
    let (registers, indexes) = (REGISTERS.map(|ty| ssa.declare(ty, 1)), rng.bool());
    let b = Builder::new(&mut function, Function::ENTRY);
    let mut generator = Generator { rng, b, how, ssa, registers, current: Vec::new(), callee, indexes };
    generator.begin(blocks[0]);
    blocks.iter().for_each(|&block| generator.fill(block, blocks[blocks.len() - 1]));
    generator.ssa.finish(&mut function);
    function
}

impl Generator<'_> {
    fn read(&mut self, index: usize) -> Value {
        match self.how {
            Construction::PassEverything => self.current[index],
            Construction::Minimal => self.ssa.read(self.b.function, self.b.block, self.registers[index]),
        }
    }

    fn write(&mut self, index: usize, value: Value) {
        match self.how {
            Construction::PassEverything => self.current[index] = value,
            Construction::Minimal => self.ssa.write(self.b.block, self.registers[index], value),
        }
    }

    fn edge(&self, target: Block) -> Edge {
        Edge::new(target, if self.how == Construction::Minimal { &[] } else { &self.current })
    }

    fn begin(&mut self, first: Block) {
        for (index, ty) in REGISTERS.into_iter().enumerate() {
            let value = match (ty, index, self.callee) {
                (_, 0 | 4, None) => self.b.function.add_parameter(Function::ENTRY, ty),
                (Pred, ..) | (_, FUEL, _) | (.., None) => self.b.constant(ty, index as u64),
                _ => self
                    .b
                    .emit(Op::Parameter { offset: index as u32 * 8, size: ty.bits() as u8 / 8, signed: false }, &[]),
            };
            self.current.push(value);
            self.write(index, value);
        }
        for (space, offset) in
            [Space::Local, Space::Shared].into_iter().flat_map(|space| (0..4).map(move |at| (space, at * 8)))
        {
            let (base, value) = (self.base(space), self.expression(B64, 0));
            self.b.inst(Op::Store(Access { offset, ..Access::new(space, 8) }), &[base, value], &[]);
        }
        self.b.terminate(Terminator::Jump(self.edge(first)));
    }

    fn fill(&mut self, block: Block, last: Block) {
        self.enter(block);
        for _ in 0..self.rng.choice([0, 1, 1, 2, 8]).unwrap() {
            self.statement();
        }
        if block == last {
            (0..FUEL).filter(|&index| REGISTERS[index] != Pred).for_each(|index| {
                let value = self.read(index);
                self.show(value);
            });
            let end =
                if self.callee.is_some() { Terminator::Exit } else { Terminator::Return([self.read(1)][..].into()) };
            return self.b.terminate(end);
        }
        let near = (block.index() + self.rng.usize(1..3)).min(last.index());
        let (near, anywhere) = (Block::new(near), Block::new(self.rng.usize(1..=last.index())));
        if self.rng.u8(..4) == 0 {
            return self.b.terminate(Terminator::Jump(self.edge(near)));
        }
        let mut condition = self.expression(Pred, 1);
        if anywhere <= block {
            let fuel = self.read(FUEL);
            let (left, less) = (self.b.compare(IntCompare::Gt, true, fuel, 0), self.b.add(fuel, u64::MAX));
            self.write(FUEL, less);
            condition = self.b.and(condition, left);
        }
        self.b.branch(condition, self.edge(anywhere), self.edge(near));
    }

    fn show(&mut self, value: Value) {
        let (address, size) = (self.b.b64(0), self.b.ty(value).bits() as u8 / 8);
        self.b.inst(Op::Store(Access::new(Space::Global, size)), &[address, value], &[]);
    }

    fn base(&mut self, space: Space) -> Value {
        let op = if space == Space::Local {
            Op::StackAddress(Slot::new(0))
        } else {
            Op::Address(Symbol::Variable(VariableId::new(0)))
        };
        self.b.typed(op, &[], B32)
    }

    fn statement(&mut self) {
        let (index, depth) = (self.rng.usize(..FUEL), self.rng.u32(..4));
        let ty = REGISTERS[index];
        let value = match (self.rng.u8(..12), self.callee) {
            (0 | 1, _) if ty != Pred => return self.accesses(index),
            (3, _) if self.rng.bool() => return self.counted_loop(),
            (2, Some(callee)) if ty == B32 => {
                let arguments = [self.expression(B32, 1), self.expression(B64, 1)];
                self.b.typed(Op::Call(callee), &arguments, B32)
            }
            _ => self.expression(ty, depth),
        };
        self.write(index, value);
        if ty != Pred && self.rng.u8(..3) == 0 {
            self.show(value);
        }
    }

    /// Goes on in a new block that takes what `edge` passes.
    fn enter(&mut self, block: Block) {
        self.b.block = block;
        if self.how == Construction::PassEverything {
            self.current = REGISTERS.map(|ty| self.b.function.add_parameter(block, ty)).into();
        }
    }

    fn counted_loop(&mut self) {
        let [header, after] = [(); 2].map(|()| self.b.function.add_block());
        let (rounds, step) = (self.rng.choice([1, 2, 3, 5, 48]).unwrap(), self.rng.choice([1, 4, -1i32]).unwrap());
        let (counter, start) = (self.b.function.add_parameter(header, B32), self.b.b32(7));
        let counting = |this: &Self, count| {
            let mut edge = this.edge(header);
            edge.arguments.insert(0, count);
            edge
        };
        self.b.terminate(Terminator::Jump(counting(self, start)));
        self.enter(header);
        self.write(0, counter);
        (0..self.rng.u8(1..3)).for_each(|_| if rounds < 48 { self.statement() } else { self.show(counter) });
        let stepped = self.b.add(counter, step as u64);
        let ordered = if step > 0 { [IntCompare::Lt, IntCompare::Le] } else { [IntCompare::Gt, IntCompare::Ge] };
        let compare = self.rng.choice([IntCompare::Ne, ordered[0], ordered[1]]).unwrap();
        let bound = 7 + rounds * step - if compare == IntCompare::Ne { 0 } else { self.rng.i32(0..2) };
        let more = self.b.compare(compare, compare != IntCompare::Ne, stepped, bound as u64);
        self.b.branch(more, counting(self, stepped), self.edge(after));
        self.enter(after);
    }

    /// A few loads and stores near each other, through an address built in one of several ways.
    fn accesses(&mut self, index: usize) {
        let size = if REGISTERS[index] == B64 { 8 } else { self.rng.choice([1, 2, 4, 4, 4]).unwrap() };
        let mut space = self.rng.choice([Space::Local, Space::Shared]).unwrap();
        let base = self.base(space);
        let step = if self.indexes { self.expression(B32, 0) } else { self.b.b32(self.rng.u32(..)) };
        let step = self.b.and(step, self.rng.choice([0, 8, 16, u64::from(size)]).unwrap());
        let wide = self.b.emit(Op::Widen { signed: false }, &[step]);
        let address = match self.rng.u8(..3) {
            0 => self.b.add(base, step),
            1 => {
                let base = self.b.emit(Op::Widen { signed: false }, &[base]);
                let sum = self.b.add(base, wide);
                self.b.low(sum)
            }
            _ => {
                let base = self.b.emit(Op::ToGeneric(std::mem::replace(&mut space, Space::Generic)), &[base]);
                self.b.add(base, wide)
            }
        };
        let (mut stores, slots) = (self.rng.bool(), 16 / i32::from(size));
        for slot in (self.rng.i32(..).rem_euclid(2)..slots).take(4) {
            let offset = if self.rng.u8(..6) == 0 { self.rng.i32(0..slots) } else { slot } * i32::from(size);
            let access = Access { offset, ..Access::new(space, size) };
            stores ^= self.rng.u8(..8) == 0;
            if stores {
                let value = self.expression(REGISTERS[index], 1);
                self.b.inst(Op::Store(access), &[address, value], &[]);
            } else {
                let value = self.b.emit(Op::Load(Access { signed: size < 4 && self.rng.bool(), ..access }), &[address]);
                self.write(index, value);
                self.show(value);
            }
        }
    }

    fn operand(&mut self, ty: Type, depth: u32) -> Value {
        if self.rng.u8(..3) == 0 { self.b.constant(ty, edge_value(&mut self.rng)) } else { self.expression(ty, depth) }
    }

    fn expression(&mut self, ty: Type, depth: u32) -> Value {
        if depth == 0 {
            let choices: Vec<_> = (0..FUEL).filter(|&index| REGISTERS[index] == ty).collect();
            let index = self.rng.choice(choices).unwrap();
            return self.read(index);
        }
        let (signed, compared) = (self.rng.bool(), self.rng.choice([B32, B64]).unwrap());
        let compare = IntCompare::ALL[self.rng.usize(1..7)];
        let (op, types): (Op, &[Type]) = match (ty, self.rng.u8(..22)) {
            (_, 0 | 1) => (Op::And, &[ty; 2]),
            (_, 2) => (Op::Or, &[ty; 2]),
            (_, 3) => (Op::Xor, &[ty; 2]),
            (_, 4) => (Op::Not, &[ty]),
            (_, 5 | 6) => (Op::Select, &[Pred, ty, ty]),
            (Pred, _) => (Op::Compare { compare, signed }, &[compared; 2]),
            (_, 7 | 8) => (Op::Add, &[ty; 2]),
            (_, 9) => (Op::Sub, &[ty; 2]),
            (_, 10) => (Op::Mul, &[ty; 2]),
            (_, 11 | 12) => (Op::Shl, &[ty, B32]),
            (_, 13 | 14) => (Op::Shr { signed }, &[ty, B32]),
            (_, 15) => {
                (self.rng.choice([Op::Min { signed }, Op::Max { signed }, Op::MulHigh { signed }]).unwrap(), &[ty; 2])
            }
            (_, 16) if self.rng.bool() => (Op::Abs, &[ty]),
            (_, 16) => (self.rng.choice([Op::Div { signed }, Op::Rem { signed }]).unwrap(), &[ty; 2]),
            (B32, 17 | 18) => (if signed { Op::High } else { Op::Low }, &[B64]),
            (B32, 19) => (Op::SignExtend { bits: if signed { 8 } else { 16 } }, &[B32]),
            (B32, _) => (Op::Permute, &[B32; 3]),
            (_, 17) => (Op::Pack, &[B32; 2]),
            (_, 18) => (Op::MulWide { signed }, &[B32; 2]),
            _ => (Op::Widen { signed }, &[B32]),
        };
        let mut operands: Vec<_> = types.iter().map(|&ty| self.operand(ty, depth - 1)).collect();
        match op {
            Op::Permute => operands[2] = self.b.b32(self.rng.u32(..) & self.rng.choice([0x7777, 0xffff]).unwrap()),
            Op::Div { .. } | Op::Rem { .. } => operands[1] = self.b.or(operands[1], 1 << self.rng.u8(..4)),
            _ => {}
        }
        self.b.emit(op, &operands)
    }
}
