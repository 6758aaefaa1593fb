//! Turns the laid-out machine IR into real instructions: registers are filled in, and moves, calls, collectives and
//! a function's entry and exit become the sequences that they stand for.

use ir::Location;
use object::RelocationKind;
use sass::{Arch, Compare, Flag, Instruction, MemSize, Op, Operand, OperandKind, SpecialRegister, Target};

use super::op::{Address, Note, SOURCE_TABLES, Template, inverted_if, predicate_logic};
use super::{Needs, abi};
use crate::Spills;
use crate::machine::{Class, Function, InstId, Kind, Place, Ref, RegisterSet, Traits};
use crate::passes::layout::{Condition, Item};

/// One instruction, whose targets are still the numbers of lines.
#[derive(Clone, Copy)]
pub struct Line {
    pub instruction: Instruction,
    pub location: Location,
    pub mark: Mark,
    /// Some jump may land here.
    pub is_target: bool,
    /// Cycles to wait beyond what its own control code can say.
    pub padding: u8,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mark {
    None,
    Relocate(RelocationKind, Address),
    /// The immediate is half of the address of the line that it names.
    RelocateToLine(RelocationKind),
    /// A shuffle, vote or warp barrier, with the register that holds its mask.
    Synchronises(Option<u8>),
    /// It must wait for this general register as if it read it.
    After(u8),
}

/// A function's stack: what selection laid out, then spills, then what it must restore for its caller.
pub struct Frame {
    pub size: u32,
    is_kernel: bool,
    spills: u32,
    saves: u32,
    saved_registers: RegisterSet,
    saved_barriers: u16,
}

impl Frame {
    pub fn new(
        function: &Function<Template>,
        needs: &Needs,
        is_kernel: bool,
        used: RegisterSet,
        barriers: u16,
    ) -> Self {
        let (saved_registers, saved_barriers) = if is_kernel {
            (RegisterSet::EMPTY, 0)
        } else {
            (used & abi::preserved(), barriers & !abi::SCRATCH_BARRIERS)
        };
        let spills = needs.frame.saturating_add(3) & !3;
        let saves = spills.saturating_add(function.spill_words.iter().max().map_or(0, |last| 4 * (last + 1)));
        let end = saves.saturating_add(4 * (saved_registers.count() + saved_barriers.count_ones()));
        let size = end.checked_next_multiple_of(abi::STACK_ALIGNMENT.max(needs.frame_alignment)).unwrap_or(u32::MAX);
        Self { size, is_kernel, spills, saves, saved_registers, saved_barriers }
    }
}

struct Expander<'a> {
    target: &'a Target,
    function: &'a Function<Template>,
    frame: &'a Frame,
    lines: Vec<Line>,
    location: Location,
    guard: Operand,
    /// The line that each block starts at, and then the line after each instruction that is waited at.
    labels: Vec<u32>,
    /// The lines whose target is still an index into `labels`.
    unresolved: Vec<usize>,
    /// The whole warp has been gathered, and nothing since could have split it.
    gathered: bool,
    spills: Spills,
}

pub fn run(
    target: &Target,
    function: &Function<Template>,
    items: &[Item],
    needs: &Needs,
    frame: &Frame,
) -> (Vec<Line>, Spills) {
    let mut expander = Expander {
        target,
        function,
        frame,
        lines: Vec::with_capacity(items.len() + items.len() / 8 + 8),
        location: function.blocks[0].insts.first().map(|&first| function.inst(first).location).unwrap_or_default(),
        guard: Operand::PT,
        labels: vec![0; function.blocks.len() + function.insts.len()],
        unresolved: Vec::new(),
        gathered: false,
        spills: Spills::default(),
    };
    expander.enter(needs);
    for &item in items {
        match item {
            Item::Label(block) => (expander.labels[block], expander.gathered) = (expander.lines.len() as u32, false),
            Item::Inst(inst, condition) => expander.expand(inst, condition),
            Item::Jump(block, condition) => {
                expander.guard = guard_of(condition);
                expander.push_to_label(Op::Branch, &[Operand::target(block as u32), Operand::PT, Operand::URZ]);
            }
        }
    }
    // Instructions are fetched ahead, and must not run on into other code.
    expander.guard = Operand::PT;
    expander
        .push(Instruction::new(Op::Branch, &[Operand::target(expander.lines.len() as u32), Operand::PT, Operand::URZ]));

    let Expander { mut lines, labels, unresolved, spills, .. } = expander;
    for at in unresolved {
        let is_jump = lines[at].instruction.op == Op::Branch;
        let target = lines[at].instruction.operands.iter_mut().find(|operand| operand.kind == OperandKind::Target);
        let target = target.expect("the line has a target");
        target.value = labels[target.value as usize];
        let line = target.value as usize;
        lines[line].is_target |= is_jump;
    }
    (lines, spills)
}

fn guard_of(condition: Option<Condition>) -> Operand {
    condition.map_or(Operand::PT, |test| inverted_if(Operand::predicate(test.register.into()), test.inverted))
}

fn register(class: Class, number: u8) -> Operand {
    let kind = [OperandKind::Gpr, OperandKind::Predicate, OperandKind::UniformGpr][class as usize];
    Operand::new(kind, number.into())
}

impl Expander<'_> {
    fn push_marked(&mut self, instruction: Instruction, mark: Mark) {
        let instruction = instruction.guarded(self.guard);
        self.lines.push(Line { instruction, location: self.location, mark, is_target: false, padding: 0 });
    }

    fn push(&mut self, instruction: Instruction) {
        self.push_marked(instruction, Mark::None);
    }

    fn push_op(&mut self, op: Op, operands: &[Operand]) {
        self.push(Instruction::new(op, operands));
    }

    fn push_to_label(&mut self, op: Op, operands: &[Operand]) {
        self.unresolved.push(self.lines.len());
        self.push_op(op, operands);
    }

    fn expand(&mut self, id: InstId, condition: Option<Condition>) {
        let inst = self.function.inst(id);
        let own = self
            .function
            .guard_ref(id)
            .map(|guard| Condition { register: guard.physical, inverted: inst.guard_inverted });
        self.guard = guard_of(own.or(condition));
        self.location = if inst.location.line == 0 { self.location } else { inst.location };
        let after = |wait: InstId| self.function.blocks.len() + wait as usize;
        match inst.kind {
            Kind::Op(op) => self.expand_op(id, self.function.ops[op as usize]),
            Kind::Move { class, to, from } => self.copy(class, to, from, self.function.refs[inst.refs()].first()),
            Kind::Swap { class, a, b } => {
                for (to, from) in [(a, b), (b, a), (a, b)] {
                    self.exclusive_or(class, register(class, to), register(class, from));
                }
            }
            Kind::Enlist { barrier, wait } => {
                let operands = [Operand::barrier(barrier.into()), Operand::target(after(wait) as u32), Operand::PT];
                self.push_to_label(Op::ConvergenceSetup, &operands);
            }
            Kind::Wait { barrier } => {
                self.labels[after(id)] = self.lines.len() as u32 + 1;
                self.push_op(Op::ConvergenceWait, &[Operand::barrier(barrier.into()), Operand::PT]);
            }
            Kind::Leave { barrier } => {
                self.push_op(Op::ConvergenceBreak, &[Operand::barrier(barrier.into()), Operand::PT])
            }
            Kind::Yield => self.push_op(Op::Yield, &[Operand::PT]),
            Kind::Branch => unreachable!("layout turns branches into jumps"),
        }
        self.gathered &= !inst.traits.has(Traits::SCATTERS | Traits::SPLITS) && inst.traits.clobbers == 0;
    }

    fn expand_op(&mut self, id: InstId, Template { mut instruction, note }: Template) {
        let inst = self.function.inst(id);
        let implied = |range| {
            self.function.refs[range as std::ops::Range<usize>].iter().find(|word: &&Ref| word.slot == Ref::IMPLIED)
        };
        let (implied_result, implied_source) =
            (implied(inst.results()), implied(inst.sources()).map(|word| word.physical));
        for word in &self.function.refs[inst.refs()] {
            if word.width != 0 && !word.tied && word.slot < Ref::GUARD && word.physical != Ref::UNASSIGNED {
                instruction.operands[word.slot as usize].value = word.physical.into();
            }
        }
        match note {
            Note::None => self.push(instruction),
            Note::Relocate(kind, address) => self.push_marked(instruction, Mark::Relocate(kind, address)),
            Note::ThenHigh(_) | Note::WholeAddress(_) => {
                let low = instruction.operands[0].value as u8;
                (0..2).for_each(|word| self.constant_word(Template { instruction, note }, word, low + word));
            }
            Note::Arrival => {}
            Note::AfterImplied => self.push_marked(instruction, implied_source.map_or(Mark::None, Mark::After)),
            Note::InCallerFrame => {
                instruction.operands[instruction.op.definitions() + 2].value += self.frame.size;
                self.push(instruction);
            }
            Note::Call(callee) => self.call(instruction, callee),
            Note::Return => {
                self.restore();
                self.push(instruction);
            }
            Note::Collective => {
                if !(inst.traits.has(Traits::CONVERGED) || self.gathered) {
                    self.push(warp_sync(implied_source));
                    self.gathered = implied_source.is_none();
                }
                let is_listed = instruction.op != Op::Barrier;
                self.push_marked(instruction, if is_listed { Mark::Synchronises(implied_source) } else { Mark::None });
            }
            Note::Exclusive => {
                self.push(warp_sync(implied_source).with(Flag::Exclusive));
                self.push_marked(instruction, Mark::Synchronises(implied_source));
                if let Some(result) = implied_result.filter(|result| result.physical != Ref::UNASSIGNED) {
                    self.push_op(Op::Move, &[register(Class::General, result.physical), abi::UNIFORM_SCRATCH]);
                }
            }
        }
    }

    fn call(&mut self, instruction: Instruction, callee: Option<ir::FunctionId>) {
        let address = u32::from(abi::RETURN_ADDRESS);
        let kind = if self.target.arch() >= Arch::SM90 {
            self.push_op(Op::LoadAddress, &[Operand::gpr(address), Operand::target(self.lines.len() as u32 + 2)]);
            RelocationKind::CALL_SM90
        } else {
            let back = Operand::immediate(self.lines.len() as u32 + 3);
            for (half, kind) in (address..).zip([RelocationKind::IMMEDIATE_LOW, RelocationKind::IMMEDIATE_HIGH]) {
                self.push_marked(Instruction::new(Op::Move, &[Operand::gpr(half), back]), Mark::RelocateToLine(kind));
            }
            RelocationKind::CALL_SM70
        };
        let target = callee.map(|callee| Address { symbol: ir::Symbol::Function(callee), addend: 0 });
        self.push_marked(instruction, target.map_or(Mark::None, |target| Mark::Relocate(kind, target)));
    }

    /// Makes one word of a constant in the register `to`.
    fn constant_word(&mut self, Template { mut instruction, note }: Template, word: u8, to: u8) {
        instruction.operands[0].value = to.into();
        let mut mark = Mark::None;
        match note {
            Note::ThenHigh(high) if word == 1 => instruction.operands[1].value = high,
            Note::WholeAddress(address) => {
                mark = Mark::Relocate(
                    [RelocationKind::IMMEDIATE_LOW, RelocationKind::IMMEDIATE_HIGH][word as usize],
                    address,
                );
            }
            Note::Relocate(kind, address) => mark = Mark::Relocate(kind, address.plus(4 * i32::from(word))),
            _ => {}
        }
        if instruction.op == Op::LoadConstant && instruction.has(MemSize::B64) {
            instruction = instruction.with(MemSize::B32);
            instruction.operands[1].value += if mark == Mark::None { 4 * u32::from(word) } else { 0 };
        }
        self.push_marked(instruction, mark);
    }

    fn copy(&mut self, class: Class, to: Place, from: Place, stash: Option<&Ref>) {
        let stash = register(Class::General, stash.map_or(0, |stash| stash.physical));
        let slot_offset = |slot: u32| self.frame.spills + 4 * self.function.spill_words[slot as usize];
        let (yes, own) = (Operand::PT, |number| register(class, number));
        match (class, to, from) {
            (_, Place::Register(to), Place::Recomputed(origin, word)) => {
                let Kind::Op(op) = self.function.inst(origin).kind else { unreachable!("a constant is an op") };
                self.constant_word(self.function.ops[op as usize], word, to);
            }
            (_, Place::Register(to), Place::Slot(slot)) => {
                self.spills.load_bytes += 4;
                self.load(own(to), slot_offset(slot));
            }
            (_, Place::Slot(slot), Place::Register(from)) => {
                self.spills.store_bytes += 4;
                self.store(slot_offset(slot), own(from));
            }
            (Class::Predicate, Place::Register(to), Place::Register(from)) => {
                self.push(predicate_logic(own(to), [own(from), yes, yes], SOURCE_TABLES[0]));
            }
            (_, Place::Register(to), Place::Register(from)) => self.push_op(Op::Move, &[own(to), own(from)]),
            (Class::Predicate, Place::Register(to), _) => {
                let operands = [own(to), yes, stash, Operand::RZ, yes, yes];
                self.push(Instruction::new(Op::IntCompare, &operands).with(Compare::Ne));
            }
            (Class::Predicate, _, Place::Register(from)) => {
                self.push_op(Op::Select, &[stash, Operand::RZ, Operand::immediate(1), own(from).inverted()]);
            }
            (_, Place::Register(to), _) => self.push_op(Op::ToUniform, &[own(to), yes, stash]),
            (_, _, Place::Register(from)) => self.push_op(Op::Move, &[stash, own(from)]),
            _ => unreachable!("a move reads or writes a register"),
        }
    }

    fn exclusive_or(&mut self, class: Class, to: Operand, from: Operand) {
        let table = SOURCE_TABLES[0] ^ SOURCE_TABLES[1];
        let (zero, yes) = match class {
            Class::Predicate => return self.push(predicate_logic(to, [to, from, Operand::PT], table)),
            Class::General => (Operand::RZ, Operand::PT),
            Class::Uniform => (Operand::URZ, Operand::UPT),
        };
        self.push_op(Op::Logic3, &[to, yes, to, from, zero, Operand::immediate(table.into()), yes.inverted()]);
    }

    fn load(&mut self, to: Operand, offset: u32) {
        self.push_op(Op::LoadLocal, &[to, abi::STACK_POINTER, Operand::URZ, Operand::immediate(offset)]);
    }

    fn store(&mut self, offset: u32, from: Operand) {
        self.push_op(Op::StoreLocal, &[abi::STACK_POINTER, Operand::URZ, Operand::immediate(offset), from]);
    }

    fn move_stack_pointer(&mut self, bytes: u32) {
        let (stack, yes, no) = (abi::STACK_POINTER, Operand::PT, Operand::NOT_PT);
        if bytes != 0 {
            self.push_op(Op::IntAdd3, &[stack, yes, yes, stack, Operand::immediate(bytes), Operand::RZ, no, no]);
        }
    }

    /// Each register or convergence barrier that the caller gets back, and where it is kept. The barriers come first.
    fn saved(&self) -> impl Iterator<Item = (Operand, u32)> + use<> {
        let saved_barriers = self.frame.saved_barriers;
        let barriers = (0..16).filter(move |barrier| saved_barriers >> barrier & 1 == 1).map(Operand::barrier);
        let registers = self.frame.saved_registers.iter().map(|number| register(Class::General, number));
        barriers.chain(registers).zip((self.frame.saves..).step_by(4))
    }

    fn enter(&mut self, needs: &Needs) {
        let constants = self.target.arch().driver_constants();
        if self.frame.is_kernel && (self.frame.size > 0 || !needs.is_leaf()) {
            self.push_op(
                Op::LoadConstant,
                &[abi::STACK_POINTER, Operand::constant(0, constants.stack_pointer), Operand::RZ],
            );
        }
        if needs.own_shared {
            self.push_op(Op::ReadSpecial, &[abi::OWN_SHARED, Operand::special(SpecialRegister::CLUSTER_RANK)]);
        }
        if let Some(descriptor) = constants.memory_descriptor.filter(|_| needs.descriptor) {
            let operands = [Operand::uniform_gpr(abi::DESCRIPTOR), Operand::constant(0, descriptor), Operand::URZ];
            self.push(Instruction::new(Op::LoadConstant, &operands).with(MemSize::B64));
        }
        self.move_stack_pointer(self.frame.size.wrapping_neg());
        if needs.own_shared {
            let (own, zero, shift) = (abi::OWN_SHARED, Operand::URZ, Operand::immediate(abi::CLUSTER_RANK_SHIFT));
            self.push_op(Op::ShiftAdd, &[own, Operand::UPT, own, zero, zero, shift, Operand::NOT_UPT]);
        }
        for (saved, offset) in self.saved() {
            if saved.kind == OperandKind::Barrier {
                self.push(Instruction::new(Op::ConvergenceMove, &[abi::SCRATCH, saved]).with(Flag::Clear));
            }
            self.store(offset, if saved.kind == OperandKind::Barrier { abi::SCRATCH } else { saved });
        }
    }

    fn restore(&mut self) {
        for (saved, offset) in self.saved() {
            self.load(if saved.kind == OperandKind::Barrier { abi::SCRATCH } else { saved }, offset);
            if saved.kind == OperandKind::Barrier {
                self.push_op(Op::ConvergenceMove, &[saved, abi::SCRATCH]);
            }
        }
        self.move_stack_pointer(self.frame.size);
    }
}

/// With no register, it waits for the whole warp.
fn warp_sync(mask: Option<u8>) -> Instruction {
    let mask = mask.map_or(Operand::immediate(u32::MAX), |number| register(Class::General, number));
    Instruction::new(Op::WarpSync, &[mask, Operand::PT, Operand::immediate(0)])
}
