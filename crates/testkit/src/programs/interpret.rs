//! What a program computes. All threads go through the tree together, under a mask.

use std::collections::HashMap;

use super::*;
use crate::instructions::Expected;
use crate::reference;

/// One bit for each thread.
type Mask = u128;
type Row = [u64; THREADS];
type Cells = Vec<[u8; CELL]>;

fn threads(mask: Mask) -> impl Iterator<Item = usize> {
    (0..THREADS).filter(move |thread| mask >> thread & 1 == 1)
}

fn those(mask: Mask, holds: impl Fn(usize) -> bool) -> Mask {
    threads(mask).filter(|&thread| holds(thread)).map(|thread| 1 << thread).sum()
}

impl Program {
    pub(super) fn expected(&self) -> Vec<u64> {
        let mut frame = Frame::new(self, 0, &[]);
        let finished = frame.run(Mask::MAX);
        let global = frame.memory[Space::Global as usize].as_flattened();
        let mut output: Vec<_> = global.as_chunks().0.iter().map(|&bytes| u64::from_le_bytes(bytes)).collect();
        output.extend(frame.tally.map(u64::from));
        for &register in &self.routines[0].results {
            let ty = self.routines[0].registers[register].0;
            output.extend(frame.registers[register].iter().enumerate().map(|(thread, &bits)| match bits {
                _ if finished >> thread & 1 == 0 => 0,
                _ if ty.is_float() && reference::value(ty, bits).is_nan() => ty.mask(),
                _ => bits,
            }));
        }
        output
    }
}

struct Frame<'p> {
    program: &'p Program,
    routine: &'p Routine,
    registers: Vec<Row>,
    memory: [Cells; 3],
    tally: [u32; THREADS],
    /// The threads that have jumped to each target, and wait there.
    waiting: HashMap<Target, Mask>,
}

impl<'p> Frame<'p> {
    fn new(program: &'p Program, routine: usize, arguments: &[Row]) -> Self {
        let routine = &program.routines[routine];
        let start = |&(ty, start): &(Type, Start)| {
            std::array::from_fn(|thread| {
                ty.mask()
                    & match start {
                        Start::Constant(bits) => bits,
                        Start::Input(row) => program.input[row * THREADS + thread],
                        Start::Uniform(index) => program.uniforms[index],
                        Start::Thread => thread as u64,
                        Start::Argument(index) => arguments[index][thread],
                    }
            })
        };
        let (registers, memory) =
            (routine.registers.iter().map(start).collect(), [(); 3].map(|()| vec![[0; CELL]; THREADS]));
        Self { program, routine, registers, memory, tally: [0; THREADS], waiting: HashMap::new() }
    }

    /// Gives the threads that reach the routine's end.
    fn run(&mut self, mask: Mask) -> Mask {
        self.body(&self.routine.body, mask) | self.arrivals(Target::Return)
    }

    fn arrivals(&mut self, target: Target) -> Mask {
        self.waiting.remove(&target).unwrap_or(0)
    }

    fn holding(&self, condition: Condition, mask: Mask) -> Mask {
        those(mask, |thread| (self.registers[condition.register][thread] == 1) != condition.negated)
    }

    fn guarded(&self, guard: Option<Condition>, mask: Mask) -> Mask {
        guard.map_or(mask, |guard| self.holding(guard, mask))
    }

    fn read(&self, operand: Operand, thread: usize) -> u64 {
        match operand {
            Operand::Register(register) => self.registers[register][thread],
            Operand::Constant(bits) => bits,
        }
    }

    fn write(&mut self, register: Register, thread: usize, bits: u64) {
        self.registers[register][thread] = bits & self.routine.registers[register].0.mask();
    }

    /// Gives the threads that come out at the bottom.
    fn body(&mut self, body: &[Statement], mask: Mask) -> Mask {
        body.iter().fold(mask, |mask, statement| if mask == 0 { 0 } else { self.statement(statement, mask) })
    }

    fn statement(&mut self, statement: &Statement, mask: Mask) -> Mask {
        match statement {
            Statement::Compute { guard, case, operands, results } => {
                self.compute(case, operands, results, self.guarded(*guard, mask));
            }
            Statement::Access { guard, store, pointer, ty, offset, data } => {
                for thread in threads(self.guarded(*guard, mask)) {
                    self.access(thread, *store, *pointer, *ty, *offset, data);
                }
            }
            Statement::Tally { slot, value } => {
                for thread in threads(mask) {
                    let sum = &mut self.tally[self.registers[*slot][thread] as usize % 4];
                    *sum = sum.wrapping_add(self.registers[*value][thread] as u32);
                }
            }
            Statement::Exchange { value, from, result } => {
                let source = |thread: usize| thread / BLOCK * BLOCK + self.registers[*from][thread] as usize % BLOCK;
                self.registers[*result] = std::array::from_fn(|thread| self.registers[*value][source(thread)]);
            }
            Statement::Count { condition, result } => {
                let votes = self.holding(*condition, mask);
                let count = |thread: usize| ((votes >> (thread / BLOCK * BLOCK)) as u64).count_ones().into();
                self.registers[*result] = std::array::from_fn(count);
            }
            Statement::Broadcast { condition, body, value, result } => {
                let members = self.body(body, self.holding(*condition, mask));
                let values = self.registers[*value];
                for (thread, warp) in threads(members).map(|thread| (thread, thread / 32 * 32)) {
                    self.write(*result, thread, values[warp + ((members >> warp) as u32).ilog2() as usize]);
                }
            }
            Statement::Call { callees, choice, arguments, result } => {
                let (first, arguments) =
                    (self.guarded(*choice, mask), arguments.map(|register| self.registers[register]));
                for (&callee, mask) in callees.iter().zip([first, mask & !first]) {
                    let mut frame = Frame::new(self.program, callee, &arguments);
                    for thread in threads(frame.run(mask)) {
                        self.write(*result, thread, frame.registers[frame.routine.results[0]][thread]);
                    }
                }
            }
            Statement::If { condition, arms } => {
                let taken = self.holding(*condition, mask);
                return self.body(&arms[0], taken) | self.body(&arms[1], mask & !taken);
            }
            Statement::IfAny { condition, body } => {
                let votes = self.holding(*condition, mask);
                let taken = those(mask, |thread| (votes >> (thread / 32 * 32)) as u32 != 0);
                return self.body(body, taken) | mask & !taken;
            }
            Statement::Switch { index, arms } => {
                let masks = [0, 1, 2, 3].map(|arm| those(mask, |thread| self.registers[*index][thread] % 4 == arm));
                return arms.iter().zip(masks).map(|(arm, mask)| self.body(arm, mask)).sum();
            }
            Statement::Loop { label, trips, tests_at_top, counter, body } => {
                let trips: Row = std::array::from_fn(|thread| match *trips {
                    Trips::Constant(count) => count,
                    Trips::Uniform(index) => self.program.uniforms[index] % 8,
                    Trips::Varying(register) => self.registers[register][thread] % 4,
                });
                let (mut inside, mut done, mut trip) = (mask, 0, 0);
                while inside != 0 {
                    let staying = those(inside, |thread| trip < trips[thread] + u64::from(!tests_at_top));
                    done |= inside & !staying;
                    threads(staying).for_each(|thread| self.write(*counter, thread, trip));
                    inside = self.body(body, staying) | self.arrivals(Target::Continue(*label));
                    trip += 1;
                }
                return done | self.arrivals(Target::Break(*label));
            }
            Statement::Leave { condition, target } => {
                let leaving = self.holding(*condition, mask);
                *self.waiting.entry(*target).or_default() |= leaving;
                return mask & !leaving;
            }
            Statement::Tangle { entry, blocks, jumps } => {
                let (mut at, mut fuel) = (vec![0; blocks.len() + 1], [FUEL; THREADS]);
                at[1] = self.holding(*entry, mask);
                at[0] = mask & !at[1];
                while let Some(index) = (0..blocks.len()).find(|&index| at[index] != 0) {
                    let out = self.body(&blocks[index], std::mem::take(&mut at[index]));
                    let jumping = those(self.holding(jumps[index].0, out), |thread| fuel[thread] > 0);
                    threads(jumping).for_each(|thread| fuel[thread] -= 1);
                    at[jumps[index].1] |= jumping;
                    at[index + 1] |= out & !jumping;
                }
                return at[blocks.len()];
            }
        }
        mask
    }

    fn compute(&mut self, case: &Case, operands: &[Operand], results: &[Register], mask: Mask) {
        let (mut lanes, ones) = ([[0; 4]; THREADS], u64::from(catalogue::divides(case)));
        for thread in threads(mask) {
            for (at, (&operand, ty)) in operands.iter().zip(&case.operands).enumerate() {
                lanes[thread][at] = self.read(operand, thread) & ty.mask() & case.masks[at];
            }
            lanes[thread][1] |= ones;
        }
        for thread in threads(mask) {
            for (&register, expected) in results.iter().zip(case.expect(&lanes, thread)) {
                let Expected::Bits(bits) = expected else { panic!("`{}` is not fully defined", case.text) };
                self.write(register, thread, bits);
            }
        }
    }

    fn access(&mut self, thread: usize, store: bool, pointer: Pointer, ty: Type, offset: Operand, data: &[Register]) {
        let space = match pointer {
            Pointer::Direct(space) => space,
            Pointer::Generic(condition, spaces) => spaces[usize::from(self.holding(condition, 1 << thread) == 0)],
        };
        let size = ty.bits() as usize / 8;
        let offset = self.read(offset, thread) as usize & (CELL - size * data.len());
        for (at, &register) in data.iter().enumerate() {
            let place = &mut self.memory[space as usize][thread][offset + at * size..][..size];
            let mut bytes = self.registers[register][thread].to_le_bytes();
            if store {
                place.copy_from_slice(&bytes[..size]);
            } else {
                bytes[..size].copy_from_slice(place);
                self.write(register, thread, ty.integer(u64::from_le_bytes(bytes)) as u64);
            }
        }
    }
}
