//! Appends instructions to a block. It does not simplify them: the optimiser does.

use crate::{
    Block, Edge, FloatCompare, FloatFormat, FloatMode, Function, Inst, IntCompare, Location, Op, ShuffleMode,
    Terminator, Type, Value, Values, VoteMode,
};

pub struct Builder<'a> {
    pub function: &'a mut Function,
    /// Where instructions go. Assign to it to move on.
    pub block: Block,
    /// Given to each new instruction.
    pub location: Location,
}

macro_rules! binary_ops {
    ($($name:ident => $op:expr,)*) => {$(
        pub fn $name(&mut self, a: Value, b: impl Operand) -> Value {
            self.binary($op, a, b)
        }
    )*};
}

/// A value, or a number that becomes a constant of the type that its place asks for.
pub trait Operand {
    fn into_value(self, function: &mut Function, ty: Type) -> Value;
}

impl Operand for Value {
    fn into_value(self, _: &mut Function, _: Type) -> Value {
        self
    }
}

impl Operand for u64 {
    fn into_value(self, function: &mut Function, ty: Type) -> Value {
        function.add_constant(ty, self)
    }
}

impl<'a> Builder<'a> {
    pub fn new(function: &'a mut Function, block: Block) -> Self {
        Self { function, block, location: Location::default() }
    }

    pub fn ty(&self, value: Value) -> Type {
        self.function.ty(value)
    }

    pub fn constant(&mut self, ty: Type, bits: u64) -> Value {
        self.function.add_constant(ty, bits)
    }

    pub fn pred(&mut self, holds: bool) -> Value {
        self.constant(Type::Pred, holds.into())
    }

    pub fn b32(&mut self, bits: u32) -> Value {
        self.constant(Type::B32, bits.into())
    }

    pub fn b64(&mut self, bits: u64) -> Value {
        self.constant(Type::B64, bits)
    }

    /// Appends an instruction with any number of results.
    #[inline]
    pub fn inst(&mut self, op: Op, operands: &[Value], results: &[Type]) -> Inst {
        let inst = self.function.add_inst(op, operands, results, self.location);
        self.function.blocks[self.block].insts.push(inst);
        inst
    }

    /// Appends an instruction with one result of the given type.
    pub fn typed(&mut self, op: Op, operands: &[Value], ty: Type) -> Value {
        let inst = self.inst(op, operands, &[ty]);
        self.function.result(inst)
    }

    /// Appends an instruction that gives that many B32s.
    pub fn words(&mut self, op: Op, operands: &[Value], count: usize) -> Values {
        let inst = self.function.add_typed(op, operands, std::iter::repeat_n(Type::B32, count), self.location);
        self.function.blocks[self.block].insts.push(inst);
        self.function.results(inst).into()
    }

    /// Appends an instruction with two results.
    pub fn pair(&mut self, op: Op, operands: &[Value], types: [Type; 2]) -> (Value, Value) {
        let inst = self.inst(op, operands, &types);
        let results = self.function.results(inst);
        (results[0], results[1])
    }

    /// Appends an instruction with one result, whose type follows from the op and operands. Not for `Address` or calls.
    pub fn emit(&mut self, op: Op, operands: &[Value]) -> Value {
        let ty = match op {
            Op::Compare { .. } | Op::FCompare { .. } | Op::IsSpace(_) => Type::Pred,
            Op::MulWide { .. } | Op::Widen { .. } | Op::Pack | Op::ToGeneric(_) => Type::B64,
            Op::Low | Op::High | Op::FromGeneric(_) | Op::StackAddress(_) => Type::B32,
            Op::ActiveMask | Op::MatchAny | Op::Vote(VoteMode::Ballot) => Type::B32,
            Op::Select | Op::Atomic(_) => self.ty(operands[1]),
            Op::FloatToFloat { mode: FloatMode { format, .. }, .. } | Op::IntToFloat { to: format, .. } => {
                Type::of_float(format)
            }
            Op::FloatToInt { to, .. } => Type::holding(to.bits()),
            Op::Parameter { size, .. } => Type::holding(u32::from(size) * 8),
            Op::Special(special) => special.ty(),
            Op::Load(access) => access.element_type(),
            _ => self.ty(operands[0]),
        };
        self.typed(op, operands, ty)
    }

    /// An op whose two operands have the same type.
    pub fn binary(&mut self, op: Op, a: Value, b: impl Operand) -> Value {
        let b = b.into_value(self.function, self.function.ty(a));
        self.emit(op, &[a, b])
    }

    binary_ops! {
        add => Op::Add,
        sub => Op::Sub,
        mul => Op::Mul,
        and => Op::And,
        or => Op::Or,
        xor => Op::Xor,
    }

    pub fn not(&mut self, a: Value) -> Value {
        self.emit(Op::Not, &[a])
    }

    pub fn neg(&mut self, a: Value) -> Value {
        let zero = self.constant(self.ty(a), 0);
        self.sub(zero, a)
    }

    pub fn shl(&mut self, a: Value, amount: impl Operand) -> Value {
        let amount = amount.into_value(self.function, Type::B32);
        self.emit(Op::Shl, &[a, amount])
    }

    pub fn shr(&mut self, signed: bool, a: Value, amount: impl Operand) -> Value {
        let amount = amount.into_value(self.function, Type::B32);
        self.emit(Op::Shr { signed }, &[a, amount])
    }

    pub fn compare(&mut self, compare: IntCompare, signed: bool, a: Value, b: impl Operand) -> Value {
        self.binary(Op::Compare { compare, signed }, a, b)
    }

    /// Compares f32 or f64 values, with subnormals kept.
    pub fn float_compare(&mut self, compare: FloatCompare, format: FloatFormat, a: Value, b: impl Operand) -> Value {
        self.binary(Op::FCompare { compare, format, ftz: false }, a, b)
    }

    pub fn select(&mut self, condition: Value, if_true: Value, if_false: impl Operand) -> Value {
        let if_false = if_false.into_value(self.function, self.function.ty(if_true));
        self.emit(Op::Select, &[condition, if_true, if_false])
    }

    pub fn pack(&mut self, low: Value, high: Value) -> Value {
        self.emit(Op::Pack, &[low, high])
    }

    pub fn low(&mut self, a: Value) -> Value {
        self.emit(Op::Low, &[a])
    }

    pub fn high(&mut self, a: Value) -> Value {
        self.emit(Op::High, &[a])
    }

    /// The value that a lane holds. The whole warp must take part.
    pub fn read_lane(&mut self, value: Value, lane: Value) -> Value {
        let operands = [value, lane, self.b32(31), self.b32(u32::MAX)];
        self.pair(Op::Shuffle(ShuffleMode::Index), &operands, [Type::B32, Type::Pred]).0
    }

    /// The two f16 of a word as f32, the lower first.
    pub fn widen_halves(&mut self, pair: Value) -> [Value; 2] {
        let widen = Op::FloatToFloat { from: FloatFormat::F16, mode: FloatMode::F32 };
        [pair, self.shr(false, pair, 16)].map(|half| self.emit(widen, &[half]))
    }

    /// Ends the current block.
    pub fn terminate(&mut self, terminator: Terminator) {
        let block = &mut self.function.blocks[self.block];
        (block.terminator, block.location) = (terminator, self.location);
    }

    pub fn jump(&mut self, target: Block, arguments: &[Value]) {
        self.terminate(Terminator::Jump(Edge::new(target, arguments)));
    }

    /// Each way is a [`Block`], or an [`Edge`] with arguments.
    pub fn branch(&mut self, condition: Value, if_true: impl Into<Edge>, if_false: impl Into<Edge>) {
        self.terminate(Terminator::Branch { condition, edges: [if_true.into(), if_false.into()], uniform: false });
    }
}
