//! Merges accesses to adjacent words of shared or local memory into vector accesses, where the alignment is known.

use smallvec::SmallVec;

use crate::analysis::Cfg;
use crate::substitution::Substitution;
use crate::{
    Access, Effect, EntityRef, Function, Inst, Linkage, Module, Op, Ordering, Space, Symbol, Type, Value, Values,
};

/// The widest access, in bytes.
const WIDEST: u32 = 16;
/// A load moves up by at most this many instructions, since its result holds a register from there on.
const MAX_DISTANCE: u32 = 200;
/// Loops that need more rounds than this to settle are left alone.
const MAX_ROUNDS: usize = 8;

/// Aligns each shared array as far as its size allows without padding.
pub(crate) fn align_shared_variables(module: &mut Module) {
    for variable in module.variables.values_mut().filter(|variable| variable.space == Space::Shared) {
        if variable.linkage != Linkage::Extern || variable.size == 0 {
            variable.alignment = variable.alignment.max(1 << variable.size.trailing_zeros().min(WIDEST.ilog2()));
        }
    }
}

/// A value's lowest `known` bits.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Residue {
    known: u8,
    bits: u8,
}

impl Residue {
    const UNKNOWN: Self = Self { known: 0, bits: 0 };

    fn new(known: u32, bits: u32) -> Self {
        let known = known.min(WIDEST.ilog2());
        Self { known: known as u8, bits: (bits & ((1 << known) - 1)) as u8 }
    }

    fn trailing_zeros(self) -> u32 {
        self.bits.trailing_zeros().min(self.known.into())
    }

    /// What holds of both.
    fn meet(self, other: Self) -> Self {
        Self::new(
            u32::from(self.known.min(other.known)).min((self.bits ^ other.bits).trailing_zeros()),
            self.bits.into(),
        )
    }
}

/// `None` is a parameter that no edge has reached yet.
struct Residues(Vec<Option<Residue>>);

impl Residues {
    fn new(function: &Function, module: &Module) -> Option<Self> {
        let (cfg, mut residues) = (Cfg::new(function), Self(vec![None; function.value_count()]));
        for _ in 0..MAX_ROUNDS {
            let mut settled = true;
            for &block in cfg.reverse_postorder() {
                for &inst in &function.blocks[block].insts {
                    if let &[result] = function.results(inst) {
                        residues.0[result.index()] = Some(residues.of_result(function, inst, module));
                    }
                }
                for edge in function.blocks[block].terminator.edges() {
                    for (parameter, &argument) in function.blocks[edge.target].parameters.iter().zip(&edge.arguments) {
                        let (old, new) = (residues.0[parameter.index()], residues.get(function, argument));
                        let met = Some(old.map_or(new, |old| old.meet(new)));
                        settled &= met == old || cfg.position(edge.target) > cfg.position(block);
                        residues.0[parameter.index()] = met;
                    }
                }
            }
            if settled {
                return Some(residues);
            }
        }
        None
    }

    #[inline]
    fn get(&self, function: &Function, value: Value) -> Residue {
        let constant = function.constant(value).map(|bits| Residue::new(32, bits as u32));
        constant.or(self.0[value.index()]).unwrap_or(Residue::UNKNOWN)
    }

    #[inline]
    fn of_result(&self, function: &Function, inst: Inst, module: &Module) -> Residue {
        let (op, operands) = (function.op(inst), function.operands(inst));
        let (a, b) = match (op, operands) {
            (Op::Address(Symbol::Variable(id)), _) => return Residue::new(module.variables[id].alignment.ilog2(), 0),
            (Op::StackAddress(slot), _) => return Residue::new(function.slots[slot].alignment.ilog2(), 0),
            (Op::Low | Op::Widen { .. }, &[a]) => return self.get(function, a),
            (Op::Add | Op::Sub | Op::Mul | Op::MulWide { .. } | Op::Shl | Op::And | Op::Or | Op::Xor, &[a, b])
            | (Op::Select, &[_, a, b]) => (self.get(function, a), self.get(function, b)),
            _ => return Residue::UNKNOWN,
        };
        let (both, x, y) = (u32::from(a.known.min(b.known)), u32::from(a.bits), u32::from(b.bits));
        match op {
            Op::Add => Residue::new(both, x + y),
            Op::Sub => Residue::new(both, x.wrapping_sub(y)),
            Op::Or => Residue::new(both, x | y),
            Op::Xor => Residue::new(both, x ^ y),
            Op::And => Residue::new(both.max(a.trailing_zeros()).max(b.trailing_zeros()), x & y),
            Op::Select => a.meet(b),
            Op::Shl => match function.constant(operands[1]).map(|by| by.min(8) as u32) {
                Some(by) => Residue::new(u32::from(a.known) + by, x << by),
                None => Residue::new(a.trailing_zeros(), 0),
            },
            _ => Residue::new(
                (u32::from(a.known) + b.trailing_zeros()).min(u32::from(b.known) + a.trailing_zeros()),
                x * y,
            ),
        }
    }
}

/// An access that may be merged. The order groups those to one base, by offset.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Candidate {
    /// Accesses with the same number may be brought together.
    run: u32,
    base: Value,
    offset: i32,
    size: u8,
    count: u8,
    position: u32,
}

impl Candidate {
    fn is_followed_by(&self, next: &Self) -> bool {
        (self.run, self.base, self.size) == (next.run, next.base, next.size)
            && self.offset.checked_add((self.size * self.count).into()) == Some(next.offset)
    }
}

fn candidates(function: &Function, insts: &[Inst], space: Space, found: &mut Vec<Candidate>) {
    found.clear();
    let (mut run, mut stores_to) = (0, None);
    for (position, &inst) in (0..).zip(insts) {
        let (access, stored) = match function.op(inst) {
            Op::Load(access) => (access, None),
            Op::Store(access) => (access, Some(function.operands(inst)[0])),
            op => {
                run += u32::from(op.effect() == Effect::Writes || stores_to.is_some() && op.effect() == Effect::Reads);
                continue;
            }
        };
        let is_plain = access.ordering == Ordering::Weak;
        if is_plain && access.space != space && access.space != Space::Generic {
            continue;
        }
        let fits = is_plain && access.space == space && access.size >= 4 && access.bytes() < WIDEST;
        // Loads pass loads. A store passes only the stores that come before it at lower offsets from the same base.
        let follows =
            |last: &Candidate| i64::from(last.offset) + i64::from(last.size * last.count) <= access.offset.into();
        let continues = stored == stores_to && (stored.is_none() || found.last().is_some_and(follows));
        run += u32::from(!continues || !fits && (stored.is_some() || !is_plain));
        stores_to = stored;
        if fits {
            let Access { offset, size, count, .. } = access;
            found.push(Candidate { run, base: function.operands(inst)[0], offset, size, count, position });
        } else {
            run += u32::from(stored.is_some());
        }
    }
    found.sort_unstable();
}

pub(crate) fn merge_accesses(function: &mut Function, module: &Module) {
    for slot in function.slots.values_mut().filter(|slot| slot.size >= 2 * WIDEST) {
        slot.alignment = slot.alignment.max(WIDEST);
    }
    if function.ops().any(|op| matches!(op, Op::Load(access) | Op::Store(access) if access.space == Space::Shared)) {
        merge_in(function, module, Space::Shared);
    }
    if !function.slots.is_empty() {
        merge_in(function, module, Space::Local);
    }
}

fn merge_in(function: &mut Function, module: &Module, space: Space) {
    let (mut residues, mut substitution, mut found) = (None, Substitution::default(), Vec::new());
    for block in function.blocks.keys() {
        candidates(function, &function.blocks[block].insts, space, &mut found);
        let mut dropped = Vec::new();
        for mut row in found.chunk_by(Candidate::is_followed_by).filter(|row| row.len() > 1) {
            let Some(residues) = residues.get_or_insert_with(|| Residues::new(function, module)) else { return };
            let base = residues.get(function, row[0].base);
            while !row.is_empty() {
                let (group, rest) = row.split_at(group_length(row, base));
                if group.len() > 1 {
                    let mut insts = std::mem::take(&mut function.blocks[block].insts);
                    merge(function, &mut insts, space, group, &mut substitution, &mut dropped);
                    function.blocks[block].insts = insts;
                }
                row = rest;
            }
        }
        dropped.sort_unstable();
        let (mut dropped, mut positions) = (dropped.into_iter().peekable(), 0..);
        function.blocks[block].insts.retain(|_| positions.next().and_then(|at| dropped.next_if_eq(&at)).is_none());
    }
    substitution.apply(function);
}

/// How many accesses at the start of a row make one aligned vector; 1 if none do.
fn group_length(row: &[Candidate], base: Residue) -> usize {
    let alignment =
        1 << Residue::new(base.known.into(), u32::from(base.bits).wrapping_add_signed(row[0].offset)).trailing_zeros();
    let makes_vector = |group: &[Candidate]| {
        let bytes: u32 = group.iter().map(|access| u32::from(access.size * access.count)).sum();
        let is_near = |a: &Candidate| group.iter().all(|b| a.position.abs_diff(b.position) <= MAX_DISTANCE);
        bytes.is_power_of_two() && bytes <= alignment && group.iter().all(is_near)
    };
    (2..=row.len().min(4)).rev().find(|&length| makes_vector(&row[..length])).unwrap_or(1)
}

/// Puts one access where the first load or the last store of the group was.
fn merge(
    function: &mut Function,
    insts: &mut [Inst],
    space: Space,
    group: &[Candidate],
    substitution: &mut Substitution,
    dropped: &mut Vec<u32>,
) {
    let members = || group.iter().map(|member| insts[member.position as usize]);
    let Candidate { base, offset, size, position, .. } = group[0];
    let count = group.iter().map(|member| member.count).sum();
    let access = Access { offset, count, ..Access::new(space, size) };
    let stored = members().flat_map(|inst| &function.operands(inst)[1..]);
    let operands: Values = [&base].into_iter().chain(stored).copied().collect();
    let loaded: Values = members().flat_map(|inst| function.results(inst)).copied().collect();
    let positions = group.iter().map(|member| member.position);
    let (op, kept) = if loaded.is_empty() {
        (Op::Store(access), positions.clone().fold(position, u32::max))
    } else {
        (Op::Load(access), positions.clone().fold(position, u32::min))
    };
    let types: SmallVec<[Type; 4]> = loaded.iter().map(|&value| function.ty(value)).collect();
    let merged = function.add_inst(op, &operands, &types, function.location(insts[kept as usize]));
    loaded.into_iter().zip(function.results(merged)).for_each(|(old, &new)| substitution.replace(old, new));
    insts[kept as usize] = merged;
    dropped.extend(positions.filter(|&position| position != kept));
}
