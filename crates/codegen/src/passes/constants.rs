//! Decides where constants are made. Selection makes them in every block that needs them; this merges equal ones, and
//! moves those in loops to the front of their outermost loop.
//!
//! A uniform constant that outlives its block gets a register that nothing else in the function uses. That makes it
//! safe whichever of the warp's paths writes it, and whenever.

use rustc_hash::FxHashMap;

use crate::machine::{BlockId, Class, Function, Inst, InstId, Kind, MachineOp, Ref, RegisterSet, Traits};

/// How many general registers the constants of one nest of loops may hold.
const MOST_GENERAL_REGISTERS: usize = 10;
/// Within a block, a constant is made again if it was last needed more instructions ago than this.
const REACH: usize = 64;

struct Placer<'f, O> {
    function: &'f mut Function<O>,
    /// For the result of a merged instruction, the result that stands for it. A dedicated one stands for itself.
    merged_into: Vec<Option<(InstId, u8)>>,
    unused_uniform: RegisterSet,
    dedicated: FxHashMap<O, u8>,
}

/// `dedicated` are the uniform registers that may each be given to one constant.
pub fn run<O: MachineOp>(function: &mut Function<O>, dedicated: RegisterSet) {
    let merged_into = vec![None; function.register_count()];
    let mut placer = Placer { function, merged_into, unused_uniform: dedicated, dedicated: FxHashMap::default() };
    placer.hoist_from_loops();
    placer.merge_repeats();
    placer.rename();
}

impl<O: MachineOp> Placer<'_, O> {
    fn shareable(&self, inst: InstId) -> Option<O> {
        match self.function.inst(inst) {
            &Inst { kind: Kind::Op(op), traits, .. } if traits.has(Traits::SHAREABLE) => {
                Some(self.function.ops[op as usize])
            }
            _ => None,
        }
    }

    fn is_uniform(&self, inst: InstId) -> bool {
        self.function.results(inst)[0].reg.is(Class::Uniform)
    }

    fn is_dedicated(&self, inst: InstId) -> bool {
        self.function.results(inst)[0].physical != Ref::UNASSIGNED
    }

    fn merge(&mut self, repeat: InstId, kept: InstId) {
        for (result, word) in self.function.definitions(repeat).zip(0..) {
            self.merged_into[result.index()] = Some((kept, word));
        }
    }

    /// Gives a uniform constant its own registers, if there are any left.
    fn dedicate(&mut self, inst: InstId, op: O) -> bool {
        let results = self.function.inst(inst).results();
        if self.is_dedicated(inst) {
            return true;
        }
        let known = self.dedicated.get(&op).copied();
        let Some(base) = known.or(self.unused_uniform.tuple_starts(results.len()).first()) else { return false };
        self.dedicated.insert(op, base);
        for ((result, register), word) in self.function.refs[results].iter_mut().zip(base..).zip(0..) {
            result.physical = register;
            self.merged_into[result.reg.index()] = Some((inst, word));
            self.unused_uniform.remove(register);
        }
        true
    }

    fn hoist_from_loops(&mut self) {
        let function = &*self.function;
        let mut blocks: Vec<_> = (0..function.blocks.len())
            .filter(|&block| !function.blocks[block].cold)
            .filter_map(|block| {
                function.loops_around(block).enumerate().last().map(|(depth, nest)| (depth, block, nest))
            })
            .collect();
        // The deepest loops choose first.
        blocks.sort_by_key(|&(depth, ..)| std::cmp::Reverse(depth));
        let mut hoisted: FxHashMap<(usize, O), InstId> = FxHashMap::default();
        let mut general_left = vec![MOST_GENERAL_REGISTERS; function.loops.len()];
        for (_, block, nest) in blocks {
            let preheader = self.function.blocks[self.function.loops[nest].header].predecessors[0];
            let mut insts = std::mem::take(&mut self.function.blocks[block].insts);
            insts.retain(|&inst| {
                let Some(op) = self.shareable(inst) else { return true };
                if let Some(&kept) = hoisted.get(&(nest, op)) {
                    self.merge(inst, kept);
                    return false;
                }
                let has_room = if self.is_uniform(inst) {
                    self.dedicate(inst, op)
                } else {
                    let left = general_left[nest].checked_sub(self.function.results(inst).len());
                    left.inspect(|&left| general_left[nest] = left).is_some()
                };
                if has_room {
                    self.function.blocks[preheader].insts.push(inst);
                    hoisted.insert((nest, op), inst);
                }
                !has_room
            });
            self.function.blocks[block].insts = insts;
        }
    }

    fn merge_repeats(&mut self) {
        // The latest instruction that makes each constant, its block, and when it was last needed.
        let mut latest: FxHashMap<O, (InstId, BlockId, usize)> = FxHashMap::default();
        let (subtrees, mut position) = (self.function.dominator_subtrees(), 0);
        for block in 0..self.function.blocks.len() {
            // No register that the allocator manages is kept for a constant across this position.
            let mut barrier = position;
            let mut insts = std::mem::take(&mut self.function.blocks[block].insts);
            insts.retain(|&inst| {
                position += 1;
                if self.function.inst(inst).traits.has(Traits::FENCE | Traits::COLLECTIVE) {
                    barrier = position;
                }
                let Some(op) = self.shareable(inst) else { return true };
                let entry = latest.entry(op).or_insert((inst, block, position));
                let (kept, home, needed) = *entry;
                let is_near = needed > barrier && position - needed <= REACH && !self.is_dedicated(inst);
                let is_repeat = kept != inst
                    && (is_near
                        || self.is_uniform(kept)
                            && subtrees[home].contains(&subtrees[block].start)
                            && self.dedicate(kept, op));
                *entry = if is_repeat { (kept, home, position) } else { (inst, block, position) };
                if is_repeat {
                    self.merge(inst, kept);
                }
                !is_repeat
            });
            self.function.blocks[block].insts = insts;
        }
    }

    /// Points the readers of merged constants at the ones that stay, and takes dedicated registers from the allocator.
    fn rename(self) {
        for at in 0..self.function.refs.len() {
            let mut stand_in = None;
            let mut link = self.merged_into.get(self.function.refs[at].reg.index()).copied().flatten();
            while let Some((kept, word)) = link {
                let result = self.function.results(kept)[word as usize];
                stand_in = Some(result);
                link = self.merged_into[result.reg.index()].filter(|&next| next != (kept, word));
            }
            if let Some(Ref { reg, physical, .. }) = stand_in {
                let word = &mut self.function.refs[at];
                (word.reg, word.physical) = (if physical == Ref::UNASSIGNED { reg } else { reg.dedicated() }, physical);
            }
        }
    }
}
