//! Follows the addresses of stack slots through the slots that they are stored in, as in a list of arguments.
//!
//! Storing a slot's address keeps the slot out of registers. Here each load that must give such an address is replaced
//! by it, and a store whose readers are all replaced no longer names it. The analysis supposes that no slot escapes,
//! and starts again whenever it finds one that does.

use std::collections::{BTreeMap, BTreeSet};

use crate::analysis::Cfg;
use crate::substitution::Substitution;
use crate::{Access, Builder, EntityRef, Function, Inst, Op, Ordering, SecondaryMap, Slot, Space, Type, Value};

/// These keep the pass linear.
const MAX_SWEEPS: usize = 16;
const MAX_WORDS: usize = 256;

#[derive(Clone, Copy, PartialEq)]
struct Pointer {
    slot: Slot,
    offset: i64,
}

#[derive(Clone, Copy, PartialEq)]
enum Word {
    Low(Pointer),
    High(Pointer),
    /// Part of an address on some paths.
    Unclear,
}

/// The words that hold parts of generic addresses, by slot and index.
type Memory = BTreeMap<(Slot, i64), Word>;

struct Analysis<'a> {
    function: &'a Function,
    pointers: Vec<Option<Pointer>>,
    escaped: BTreeSet<Slot>,
    /// Pairs of a slot and one whose address has been stored in it.
    holds: BTreeSet<(Slot, Slot)>,
    /// In the latest sweep: the loaded values that are addresses, and the operands of stores that are.
    loads: Vec<Value>,
    stores: Vec<(Inst, usize)>,
}

impl Analysis<'_> {
    fn escape(&mut self, value: Value) {
        self.escaped.extend(self.pointers[value.index()].map(|pointer| pointer.slot));
    }

    /// The address that an instruction computes from another.
    fn derived(&self, inst: Inst) -> Option<Pointer> {
        let (function, op) = (self.function, self.function.op(inst));
        if let Op::StackAddress(slot) = op {
            return Some(Pointer { slot, offset: 0 });
        }
        let operands = function.operands(inst);
        let Pointer { slot, offset } = self.pointers[operands.first()?.index()]?;
        let constant = || {
            let bits = function.constant(operands[1])?;
            Some(if function.ty(operands[1]) == Type::B32 { bits as i32 } else { i32::try_from(bits as i64).ok()? })
        };
        let offset = match op {
            Op::ToGeneric(Space::Local) | Op::FromGeneric(Space::Local) => offset,
            Op::Add => offset + i64::from(constant()?),
            Op::Or => offset | i64::from(constant().filter(|&bits| (bits as u32) < function.slots[slot].alignment)?),
            _ => return None,
        };
        Some(Pointer { slot, offset })
    }

    /// Where an access starts, if it stays within a slot that has not escaped.
    fn target(&self, access: Access, address: Value) -> Option<Pointer> {
        let Pointer { slot, offset } = self.pointers[address.index()]?;
        let offset = offset + i64::from(access.offset);
        let is_inside = offset >= 0 && offset + i64::from(access.bytes()) <= self.function.slots[slot].size.into();
        let is_plain = matches!(access.space, Space::Local | Space::Generic) && access.ordering == Ordering::Weak;
        let is_aligned = offset % i64::from(access.size) == 0;
        (is_inside && is_plain && is_aligned && !self.escaped.contains(&slot)).then_some(Pointer { slot, offset })
    }

    fn load(&mut self, inst: Inst, access: Access, from: Pointer, memory: &Memory) {
        for (index, &result) in (0..).zip(self.function.results(inst)) {
            let word = (from.offset + index * i64::from(access.size)) / 4;
            let high = memory.get(&(from.slot, word + 1)).filter(|_| access.size == 8);
            match (memory.get(&(from.slot, word)), high) {
                (None, None) => {}
                (Some(Word::Low(low)), Some(Word::High(high))) if low == high => {
                    self.pointers[result.index()] = Some(*low);
                    self.loads.push(result);
                }
                _ => self.escaped.extend(self.holds.iter().filter(|pair| pair.0 == from.slot).map(|pair| pair.1)),
            }
        }
    }

    fn store(&mut self, inst: Inst, access: Access, to: Pointer, memory: &mut Memory) {
        for (index, &stored) in self.function.operands(inst).iter().enumerate().skip(1) {
            let word = (to.offset + (index as i64 - 1) * i64::from(access.size)) / 4;
            match (self.pointers[stored.index()], access.size) {
                (Some(pointer), 8) => {
                    memory.extend([((to.slot, word), Word::Low(pointer)), ((to.slot, word + 1), Word::High(pointer))]);
                    self.holds.insert((to.slot, pointer.slot));
                    self.stores.push((inst, index));
                    continue;
                }
                (_, 1 | 2) => drop(memory.entry((to.slot, word)).and_modify(|word| *word = Word::Unclear)),
                (_, size) => (0..i64::from(size) / 4).for_each(|part| _ = memory.remove(&(to.slot, word + part))),
            }
            self.escape(stored);
        }
    }

    fn step(&mut self, inst: Inst, memory: &mut Memory) {
        let (op, operands) = (self.function.op(inst), self.function.operands(inst));
        self.function.results(inst).iter().for_each(|result| self.pointers[result.index()] = None);
        if let Some(pointer) = self.derived(inst) {
            self.pointers[self.function.result(inst).index()] = Some(pointer);
            return;
        }
        let target =
            if let Op::Load(access) | Op::Store(access) = op { self.target(access, operands[0]) } else { None };
        match (op, target) {
            (Op::Load(access), Some(from)) => self.load(inst, access, from, memory),
            (Op::Store(access), Some(to)) => self.store(inst, access, to, memory),
            _ => operands.iter().for_each(|&value| self.escape(value)),
        }
    }

    /// Tells whether it came to an answer.
    fn solve(&mut self) -> bool {
        let (function, cfg) = (self.function, Cfg::new(self.function));
        let mut at_entry = SecondaryMap::<_, Option<Memory>>::new();
        for _ in 0..MAX_SWEEPS {
            let (escaped_before, mut is_stable) = (self.escaped.len(), true);
            (self.loads, self.stores) = Default::default();
            for &block in cfg.reverse_postorder() {
                let mut memory = at_entry[block].clone().unwrap_or_default();
                function.blocks[block].insts.iter().for_each(|&inst| self.step(inst, &mut memory));
                function.blocks[block].terminator.uses().for_each(|value| self.escape(value));
                if memory.len() > MAX_WORDS {
                    return false;
                }
                for next in function.successors(block) {
                    is_stable &= !merge(&mut at_entry[next], &memory) || cfg.position(next) > cfg.position(block);
                }
            }
            if self.escaped.len() > escaped_before {
                at_entry.clear();
            } else if is_stable {
                return true;
            }
        }
        false
    }
}

/// Tells whether `known` changed.
fn merge(known: &mut Option<Memory>, arriving: &Memory) -> bool {
    let Some(known) = known else { return known.replace(arriving.clone()).is_none() };
    let differs = |place: &&(Slot, i64)| {
        known.get(place).is_none_or(|own| *own != Word::Unclear && Some(own) != arriving.get(place))
    };
    let unclear: Vec<_> = known.keys().chain(arriving.keys()).filter(differs).copied().collect();
    known.extend(unclear.iter().map(|&place| (place, Word::Unclear)));
    !unclear.is_empty()
}

/// The function must hold no dead code.
pub(crate) fn forward_stored_addresses(function: &mut Function) -> bool {
    if function.slots.is_empty() || !function.ops().any(|op| op == Op::ToGeneric(Space::Local)) {
        return false;
    }
    let (pointers, (escaped, holds, loads, stores)) = (vec![None; function.value_count()], Default::default());
    let mut analysis = Analysis { function, pointers, escaped, holds, loads, stores };
    if !analysis.solve() {
        return false;
    }
    let Analysis { pointers, escaped, loads, mut stores, .. } = analysis;
    let stays_private = |value: Value| pointers[value.index()].is_some_and(|pointer| !escaped.contains(&pointer.slot));
    stores.retain(|&(inst, index)| stays_private(function.operands(inst)[index]));
    for &(inst, index) in &stores {
        function.operands_mut(inst)[index] = function.add_undefined(Type::B64);
    }
    let entry = std::mem::take(&mut function.blocks[Function::ENTRY].insts);
    let (mut b, mut substitution) = (Builder::new(function, Function::ENTRY), Substitution::default());
    for &loaded in &loads {
        let Some(Pointer { slot, offset }) = pointers[loaded.index()] else { continue };
        let local = b.emit(Op::StackAddress(slot), &[]);
        let generic = b.emit(Op::ToGeneric(Space::Local), &[local]);
        substitution.replace(loaded, b.add(generic, offset as u64));
    }
    function.blocks[Function::ENTRY].insts.extend(entry);
    substitution.apply(function);
    !(loads.is_empty() && stores.is_empty())
}
