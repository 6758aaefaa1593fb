//! Keeps a stack slot in registers when every access to it is at a constant offset.

use crate::analysis::Cfg;
use crate::ssa::{Register, SsaBuilder};
use crate::substitution::Substitution;
use crate::{Access, Builder, Function, Inst, Op, Ordering, SecondaryMap, Slot, Space, Type, Value, Values};

/// A larger slot would only be spilled again.
const MAX_BYTES: u32 = 2048;

fn slot_of(function: &Function, value: Value) -> Option<Slot> {
    if let (Op::StackAddress(slot), _) = function.producer(value)? { Some(slot) } else { None }
}

/// The slot that a load or store stays inside.
fn direct_access(function: &Function, inst: Inst) -> Option<(Slot, Access)> {
    let (Op::Load(access) | Op::Store(access)) = function.op(inst) else { return None };
    let (slot, offset) = (slot_of(function, function.operands(inst)[0])?, u32::try_from(access.offset).ok()?);
    let inside = offset + access.bytes() <= function.slots[slot].size && offset % u32::from(access.size.min(4)) == 0;
    (inside && access.space == Space::Local && access.ordering == Ordering::Weak).then_some((slot, access))
}

/// The function must hold no dead code.
pub(crate) fn promote_slots(function: &mut Function) -> bool {
    if function.slots.is_empty() {
        return false;
    }

    let cfg = Cfg::new(function);
    let (mut escapes, mut is_used) = (SecondaryMap::<Slot, bool>::new(), SecondaryMap::<Slot, bool>::new());
    for data in cfg.reverse_postorder().iter().map(|&block| &function.blocks[block]) {
        let accesses = data.insts.iter().filter_map(|&inst| direct_access(function, inst));
        accesses.for_each(|(slot, _)| is_used[slot] = true);
        let others = |&inst| &function.operands(inst)[direct_access(function, inst).is_some().into()..];
        let uses = data.insts.iter().flat_map(others).copied().chain(data.terminator.uses());
        uses.filter_map(|value| slot_of(function, value)).for_each(|slot| escapes[slot] = true);
    }
    let mut ssa = SsaBuilder::default();
    let mut words = SecondaryMap::<Slot, Option<Register>>::new();
    for (slot, data) in function.slots.iter().filter(|&(slot, _)| is_used[slot] && !escapes[slot]) {
        if data.size <= MAX_BYTES {
            words[slot] = Some(ssa.declare(Type::B32, data.size.div_ceil(4)));
        }
    }
    if words.is_empty() {
        return false;
    }
    let mut substitution = Substitution::default();
    for &block in cfg.reverse_postorder() {
        let mut b = Builder::new(function, block);
        for inst in std::mem::take(&mut b.function.blocks[block].insts) {
            let Some((Some(first), access)) =
                direct_access(b.function, inst).map(|(slot, access)| (words[slot], access))
            else {
                b.function.blocks[block].insts.push(inst);
                continue;
            };
            b.location = b.function.location(inst);
            let (size, start) = (u32::from(access.size), access.offset as u32);
            let offsets = (0..).map(|index| start + index * size);
            for (result, offset) in Values::from_slice(b.function.results(inst)).into_iter().zip(offsets.clone()) {
                let word = |b: &mut Builder, word| ssa.read(b.function, block, first.nth(word));
                substitution.replace(result, b.extract(offset, size, access.signed, word));
            }
            for (stored, offset) in Values::from_slice(&b.function.operands(inst)[1..]).into_iter().zip(offsets) {
                let stored = substitution.resolve(stored);
                ssa.write_bytes(&mut b, first, offset, size, stored);
            }
        }
    }
    substitution.apply(function);
    ssa.finish(function);
    true
}
