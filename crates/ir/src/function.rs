//! A function's body: flat arrays of values, instructions and blocks.
//!
//! Passes unlink what they drop, so the arrays can hold dead entries: walk the blocks to see the program. After
//! optimisation the arrays are dense, and blocks are numbered in reverse postorder.

use cranelift_entity::{PrimaryMap, entity_impl};
use rustc_hash::FxHashMap;

use crate::{Edge, FloatFormat, Op, Terminator, Values};

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(u32);
entity_impl!(Value, "v");

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Inst(u32);
entity_impl!(Inst, "inst");

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Block(u32);
entity_impl!(Block, "block");

/// A piece of a function's stack frame.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Slot(u32);
entity_impl!(Slot, "slot");

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    Pred,
    B32,
    B64,
}

impl Type {
    /// The type in which a number of that width lives.
    pub const fn holding(bits: u32) -> Self {
        if bits > 32 { Self::B64 } else { Self::B32 }
    }

    pub const fn of_float(format: FloatFormat) -> Self {
        Self::holding(format.bits())
    }

    pub const fn bits(self) -> u32 {
        match self {
            Self::Pred => 1,
            Self::B32 => 32,
            Self::B64 => 64,
        }
    }

    /// All of its bits set.
    pub const fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }
}

/// Where a value comes from. Constants and undefined values belong to no block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Definition {
    /// Zero-extended; a Pred is 0 or 1.
    Constant(u64),
    /// Any bits.
    Undefined,
    /// A parameter of the block.
    Parameter(Block),
    /// A result of the instruction, and which.
    Result(Inst, u32),
}

/// A place in the source that the PTX was made from (`.loc`). Line 0 is nowhere.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Location {
    pub line: u32,
    /// A key of [`crate::Module::files`].
    pub file: u16,
    pub column: u16,
}

/// Whether a file is one of the toolkit's that wrap instructions, such as `atomicAdd`. Code that is inlined from there
/// is placed at its call, which is the line that people want.
pub fn is_intrinsics_header(path: &str) -> bool {
    const STARTS: [&str; 8] =
        ["sm_", "device_", "cuda_", "texture_", "surface_", "crt/", "cuda/", "cooperative_groups"];
    path.rsplit_once("/include/").is_some_and(|(_, name)| STARTS.iter().any(|start| name.starts_with(start)))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SlotData {
    pub size: u32,
    pub alignment: u32,
}

#[derive(Clone, Debug, Default)]
pub struct BlockData {
    pub parameters: Values,
    pub insts: Vec<Inst>,
    pub terminator: Terminator,
    /// The terminator's.
    pub location: Location,
    /// Seldom run: worth laying out of line, and not worth optimising.
    pub cold: bool,
    /// A loop with this header must not be unrolled.
    pub no_unroll: bool,
}

#[derive(Clone, Copy, Debug)]
struct InstData {
    op: Op,
    /// Where its operands start in the pool. Its results follow them.
    start: u32,
    operands: u16,
    results: u16,
    location: Location,
}

/// The code of a kernel or device function. The entry block has no predecessors; its parameters are a device
/// function's arguments.
#[derive(Clone, Debug)]
pub struct Function {
    pub blocks: PrimaryMap<Block, BlockData>,
    pub slots: PrimaryMap<Slot, SlotData>,
    insts: PrimaryMap<Inst, InstData>,
    definitions: PrimaryMap<Value, Definition>,
    types: Vec<Type>,
    pool: Vec<Value>,
    /// By bits and type; the type of an undefined value has its top bit set.
    constants: FxHashMap<(u64, u8), Value>,
}

impl Default for Function {
    fn default() -> Self {
        Self::with_capacity(0)
    }
}

impl Function {
    pub const ENTRY: Block = Block(0);

    /// An empty entry block, and room for about that many instructions.
    pub fn with_capacity(insts: usize) -> Self {
        Self {
            blocks: [BlockData::default()].into_iter().collect(),
            slots: PrimaryMap::new(),
            insts: PrimaryMap::with_capacity(insts),
            definitions: PrimaryMap::with_capacity(insts + insts / 2),
            types: Vec::with_capacity(insts + insts / 2),
            pool: Vec::with_capacity(insts * 3),
            constants: FxHashMap::with_capacity_and_hasher((insts / 8).min(1024), Default::default()),
        }
    }

    /// A bound on value ids, for sizing side tables.
    #[inline]
    pub fn value_count(&self) -> usize {
        self.types.len()
    }

    /// A bound on instruction ids.
    #[inline]
    pub fn inst_count(&self) -> usize {
        self.insts.len()
    }

    #[inline]
    pub fn ty(&self, value: Value) -> Type {
        self.types[value.0 as usize]
    }

    #[inline]
    pub fn definition(&self, value: Value) -> Definition {
        self.definitions[value]
    }

    /// The bits of a constant, zero-extended.
    #[inline]
    pub fn constant(&self, value: Value) -> Option<u64> {
        if let Definition::Constant(bits) = self.definitions[value] { Some(bits) } else { None }
    }

    #[inline]
    pub fn defining_inst(&self, value: Value) -> Option<Inst> {
        if let Definition::Result(inst, _) = self.definitions[value] { Some(inst) } else { None }
    }

    /// The op and operands of the instruction whose first result this is, for matching patterns.
    #[inline]
    pub fn producer(&self, value: Value) -> Option<(Op, &[Value])> {
        let Definition::Result(inst, 0) = self.definitions[value] else { return None };
        Some((self.op(inst), self.operands(inst)))
    }

    #[inline]
    pub fn op(&self, inst: Inst) -> Op {
        self.insts[inst].op
    }

    #[inline]
    pub fn location(&self, inst: Inst) -> Location {
        self.insts[inst].location
    }

    #[inline]
    pub fn operands(&self, inst: Inst) -> &[Value] {
        let data = &self.insts[inst];
        &self.pool[data.start as usize..][..data.operands as usize]
    }

    #[inline]
    pub fn operands_mut(&mut self, inst: Inst) -> &mut [Value] {
        let data = &self.insts[inst];
        &mut self.pool[data.start as usize..][..data.operands as usize]
    }

    #[inline]
    pub fn results(&self, inst: Inst) -> &[Value] {
        let data = &self.insts[inst];
        &self.pool[data.start as usize + data.operands as usize..][..data.results as usize]
    }

    /// The first result.
    #[inline]
    pub fn result(&self, inst: Inst) -> Value {
        self.results(inst)[0]
    }

    /// The targets of a block's edges, repeats included.
    #[inline]
    pub fn successors(&self, block: Block) -> impl DoubleEndedIterator<Item = Block> + ExactSizeIterator {
        self.blocks[block].terminator.edges().iter().map(|edge| edge.target)
    }

    #[inline]
    pub(crate) fn add_value(&mut self, ty: Type, definition: Definition) -> Value {
        self.types.push(ty);
        self.definitions.push(definition)
    }

    /// The one value for these bits, which are truncated to the type.
    pub fn add_constant(&mut self, ty: Type, bits: u64) -> Value {
        self.intern(ty, Some(bits & ty.mask()))
    }

    pub fn add_undefined(&mut self, ty: Type) -> Value {
        self.intern(ty, None)
    }

    fn intern(&mut self, ty: Type, bits: Option<u64>) -> Value {
        *self.constants.entry((bits.unwrap_or(0), ty as u8 | u8::from(bits.is_none()) << 7)).or_insert_with(|| {
            self.types.push(ty);
            self.definitions.push(bits.map_or(Definition::Undefined, Definition::Constant))
        })
    }

    pub fn add_block(&mut self) -> Block {
        self.blocks.push(BlockData::default())
    }

    pub fn add_parameter(&mut self, block: Block, ty: Type) -> Value {
        let value = self.add_value(ty, Definition::Parameter(block));
        self.blocks[block].parameters.push(value);
        value
    }

    /// Makes an instruction that is in no block yet. It takes at most 65,535 operands, and as many results.
    #[inline]
    pub fn add_inst(&mut self, op: Op, operands: &[Value], results: &[Type], location: Location) -> Inst {
        self.add_typed(op, operands, results.iter().copied(), location)
    }

    #[inline(always)]
    pub(crate) fn add_typed(
        &mut self,
        op: Op,
        operands: &[Value],
        results: impl ExactSizeIterator<Item = Type>,
        location: Location,
    ) -> Inst {
        let start = self.pool.len() as u32;
        let data = InstData { op, start, operands: operands.len() as u16, results: results.len() as u16, location };
        let inst = self.insts.push(data);
        // For so few, this is quicker than a call to copy memory.
        operands.iter().for_each(|&value| self.pool.push(value));
        for (index, ty) in results.enumerate() {
            let value = self.add_value(ty, Definition::Result(inst, index as u32));
            self.pool.push(value);
        }
        inst
    }

    /// How many instructions are in blocks.
    pub fn size(&self) -> usize {
        self.blocks.values().map(|block| block.insts.len()).sum()
    }

    /// An edge, by its source and its index there.
    #[inline]
    pub(crate) fn edge(&self, (block, index): (Block, u32)) -> &Edge {
        &self.blocks[block].terminator.edges()[index as usize]
    }

    /// For each value that is a block's parameter, which one it is.
    pub(crate) fn parameter_positions(&self) -> Vec<u32> {
        let mut positions = vec![0; self.value_count()];
        for (position, value) in self.blocks.values().flat_map(|block| (0..).zip(&block.parameters)) {
            positions[value.0 as usize] = position;
        }
        positions
    }

    pub fn set_op(&mut self, inst: Inst, op: Op) {
        self.insts[inst].op = op;
    }

    pub(crate) fn set_type(&mut self, value: Value, ty: Type) {
        self.types[value.0 as usize] = ty;
    }

    /// Replaces every operand and edge argument.
    pub(crate) fn map_uses(&mut self, mut map: impl FnMut(Value) -> Value) {
        for block in self.blocks.values_mut() {
            for &inst in &block.insts {
                let data = &self.insts[inst];
                let operands = &mut self.pool[data.start as usize..][..data.operands as usize];
                operands.iter_mut().for_each(|value| *value = map(*value));
            }
            block.terminator.map_uses(&mut map);
        }
    }

    /// Changes what an instruction does, and keeps its results.
    pub fn rewrite(&mut self, inst: Inst, op: Op, operands: &[Value]) {
        let data = &mut self.insts[inst];
        data.op = op;
        if operands.len() == data.operands as usize {
            self.operands_mut(inst).copy_from_slice(operands);
            return;
        }
        let results = data.start as usize + data.operands as usize;
        (data.start, data.operands) = (self.pool.len() as u32, operands.len() as u16);
        self.pool.extend_from_slice(operands);
        self.pool.extend_from_within(results..results + data.results as usize);
    }
}
