//! From a seed to a program. Each program first draws its own size and mix, so that they differ widely.

use super::catalogue::{self, choose};
use super::*;
use crate::Type::*;
use crate::{Rng, operands};

const CLASSES: [Type; 8] = [Pred, B16, B32, B64, F32, F64, F16, F16x2];

/// The type of each row of the input.
const ROWS: [Type; 12] = [B32, B64, F32, B32, F64, B16, B32, B64, F32, B32, F64, B16];

/// The input and the uniforms. They do not depend on the generator, so a kept program outlives changes to it.
pub(super) fn data(seed: u64) -> (Vec<u64>, [u64; UNIFORMS]) {
    let rng = &mut Rng::with_seed(crate::digest([seed, 0]));
    let mut input = Vec::new();
    for ty in ROWS {
        let edges = operands::edges(ty);
        input.extend(
            (0..THREADS).map(|_| if rng.u32(..5) == 0 { choose(rng, &edges) } else { operands::random(rng, ty) }),
        );
    }
    (input, std::array::from_fn(|_| rng.u64(..)))
}

impl Program {
    pub fn new(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(crate::digest([seed]));
        let (input, uniforms) = data(seed);
        let count = choose(rng, &[1, 1, 1, 1, 2, 4]);
        let routines = (0..count).map(|index| Generator::routine(rng, index, count)).collect();
        let register_limit = choose(rng, &[None, None, None, Some(24), Some(32), Some(64)]);
        Self { seed, routines, input, uniforms, register_limit }
    }
}

struct Generator<'r> {
    rng: &'r mut Rng,
    /// The registers of each class. Every fourth is meant for values on which all threads agree.
    pools: [Vec<Register>; 8],
    /// The register of each class that was written last.
    latest: [Register; 8],
    /// The operands of the last computation. Using them again makes idioms such as a compare and its select.
    recent: Vec<(Type, Operand)>,
    /// Values are folded into this as they go, so that few mistakes are overwritten unseen.
    checksum: Register,
    in_kernel: bool,
    callees: std::ops::Range<usize>,
    /// Out of 100 statements, how many are control flow, and how many touch memory.
    control: u32,
    memory: u32,
    /// A routine either lets threads leave early, or has them work together.
    leaves: bool,
    budget: u32,
    labels: u32,
}

/// What is known at a place in the tree.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Together {
    Nobody,
    Warp,
    Block,
}

impl Generator<'_> {
    fn routine(rng: &mut Rng, index: usize, count: usize) -> Routine {
        let in_kernel = index == 0;
        let pressure = choose(rng, if in_kernel { &[1, 1, 2, 4, 8, 16] } else { &[1, 1, 4] });
        let mut registers = Vec::new();
        let pools =
            [(Pred, 2), (B16, 1), (B32, 4), (B64, 2), (F32, 2), (F64, 1), (F16, 1), (F16x2, 1)].map(|(ty, share)| {
                let first = registers.len();
                for at in 0..2 + share * pressure {
                    let from = |types: &[Type]| {
                        (0..types.len())
                            .filter(|&at| types[at] == ty || matches!(ty, Pred | F16 | F16x2))
                            .collect::<Vec<_>>()
                    };
                    let (rows, arguments) = (from(&ROWS), from(&ARGUMENTS));
                    let start = match rng.u32(..10) {
                        0 => Start::Constant(operands::any(rng, ty)),
                        _ if !in_kernel && !ARGUMENTS.contains(&ty) => Start::Constant(operands::any(rng, ty)),
                        _ if !in_kernel => Start::Argument(choose(rng, &arguments)),
                        _ if at % 4 == 0 => Start::Uniform(rng.u32(..UNIFORMS as u32) as usize),
                        1 if ty == B32 => Start::Thread,
                        _ => Start::Input(choose(rng, &rows)),
                    };
                    registers.push((ty, start));
                }
                (first..registers.len()).collect::<Vec<_>>()
            });
        let checksum = registers.len();
        registers.push((B64, Start::Constant(0)));
        let mut generator = Generator {
            latest: pools.each_ref().map(|pool| pool[0]),
            pools,
            recent: Vec::new(),
            checksum,
            in_kernel,
            callees: index + 1..count,
            control: choose(rng, &[0, 4, 10, 20]),
            memory: choose(rng, &[0, 5, 20]),
            leaves: !in_kernel || rng.u32(..3) == 0,
            budget: choose(rng, if in_kernel { &[10, 30, 60, 150] } else { &[5, 20] }) + 10 * pressure,
            labels: 0,
            rng,
        };
        let together = if generator.leaves { Together::Nobody } else { Together::Block };
        let body = generator.body(u32::MAX, together, &[], 0);
        let kept = choose(rng, &[2, 10]);
        let mut results = vec![checksum];
        results.extend(
            (0..checksum).filter(|&register| in_kernel && registers[register].0 != F16x2 && rng.u32(..10) < kept),
        );
        Routine { registers, body, results }
    }

    fn chance(&mut self, percent: u32) -> bool {
        self.rng.u32(..100) < percent
    }

    fn class_index(ty: Type) -> usize {
        CLASSES.iter().position(|&class| Some(class) == catalogue::class(ty)).expect("the catalogue has no other types")
    }

    fn any(&mut self, ty: Type, uniform: bool) -> Register {
        let pool = &self.pools[Self::class_index(ty)];
        let at = self.rng.u32(..pool.len() as u32) as usize;
        pool[if uniform { at / 4 * 4 } else { at }]
    }

    /// Often the latest result, so that instructions form the chains that compilers combine.
    fn source(&mut self, ty: Type) -> Register {
        if self.chance(35) { self.latest[Self::class_index(ty)] } else { self.any(ty, false) }
    }

    fn destinations(&mut self, types: &[Type], uniform: bool) -> Vec<Register> {
        let mut chosen = Vec::new();
        for &ty in types {
            let mut register = if uniform { self.any(ty, true) } else { self.source(ty) };
            while chosen.contains(&register) {
                register = self.any(ty, false);
            }
            self.latest[Self::class_index(ty)] = register;
            chosen.push(register);
        }
        chosen
    }

    fn destination(&mut self, ty: Type) -> Register {
        self.destinations(&[ty], false)[0]
    }

    fn condition(&mut self) -> Condition {
        Condition { register: self.source(Pred), negated: self.rng.bool() }
    }

    fn guard(&mut self) -> Option<Condition> {
        self.chance(12).then(|| self.condition())
    }

    fn constant(&mut self, ty: Type) -> Operand {
        let small = !ty.is_float() && self.chance(50);
        Operand::Constant(if small { self.rng.u64(..34) } else { operands::any(self.rng, ty) })
    }

    fn compute(&mut self, case: &'static Case) -> Statement {
        let uniform = self.chance(15);
        let shifts = case.text.starts_with("shl") || case.text.starts_with("shr");
        let (recent, mut operands) = (std::mem::take(&mut self.recent), Vec::new());
        for (at, &ty) in case.operands.iter().enumerate() {
            let class = CLASSES[Self::class_index(ty)];
            let again: Vec<_> = recent.iter().filter(|(other, _)| *other == class).collect();
            let has_literals = !matches!(ty, Pred | F16 | F16x2);
            let operand = if !again.is_empty() && self.chance(20) {
                choose(self.rng, &again).1
            } else if has_literals && self.chance(if at == 0 { 4 } else { 25 + 55 * u32::from(shifts) }) {
                self.constant(ty)
            } else {
                Operand::Register(if uniform { self.any(ty, true) } else { self.source(ty) })
            };
            self.recent.push((class, operand));
            operands.push(operand);
        }
        // ptxas 12.9 loses the guard of a `set` that gives a float, and of `testp`.
        let guard = if case.collective || ["set.", "testp."].iter().any(|start| case.text.starts_with(start)) {
            None
        } else {
            self.guard()
        };
        Statement::Compute { guard, case, operands, results: self.destinations(&case.results, uniform) }
    }

    fn observe(&mut self) -> Statement {
        let sum = Operand::Register(self.checksum);
        let (name, operands) = if self.rng.bool() {
            let weight = Operand::Constant(self.rng.u64(..1 << 31) | 1);
            ("mad.wide.u32", vec![Operand::Register(self.source(B32)), weight, sum])
        } else {
            ("xor.b64", vec![Operand::Register(self.source(B64)), sum])
        };
        Statement::Compute { guard: None, case: catalogue::named(name), operands, results: vec![self.checksum] }
    }

    fn access(&mut self) -> Statement {
        let spaces: &[Space] =
            if self.in_kernel { &[Space::Global, Space::Shared, Space::Local] } else { &[Space::Local] };
        let [first, second] = [(); 2].map(|()| choose(self.rng, spaces));
        let pointer =
            if self.chance(20) { Pointer::Generic(self.condition(), [first, second]) } else { Pointer::Direct(first) };
        let ty = choose(self.rng, &[U8, S8, U16, S16, B32, B32, B32, B64, B64]);
        let count = choose(self.rng, &[1, 1, 2, 4]).min(128 / ty.bits() as usize);
        let (store, class) = (self.rng.bool(), if ty == B64 { B64 } else { B32 });
        let offset =
            if self.rng.bool() { Operand::Register(self.source(B32)) } else { Operand::Constant(self.rng.u64(..64)) };
        let data = if store {
            (0..count).map(|_| self.source(class)).collect()
        } else {
            self.destinations(&vec![class; count], false)
        };
        Statement::Access { guard: self.guard(), store, pointer, ty, offset, data }
    }

    fn call(&mut self) -> Statement {
        let callees: Vec<_> = self.callees.clone().collect();
        Statement::Call {
            callees: [(); 2].map(|()| choose(self.rng, &callees)),
            choice: self.chance(20).then(|| self.condition()),
            arguments: ARGUMENTS.map(|ty| self.source(ty)),
            result: self.destination(B64),
        }
    }

    /// `loops` are the labels of those that may be left from here.
    fn body(&mut self, length: u32, together: Together, loops: &[u32], depth: u32) -> Vec<Statement> {
        let mut body = Vec::new();
        while body.len() < length as usize && self.budget > 0 {
            self.budget -= 1;
            let statement = if depth < 4 && self.chance(self.control) {
                // A fresh comparison keeps both ways likely.
                let compare = catalogue::named(choose(self.rng, &["setp.lt.s32", "setp.gt.u32", "setp.ge.s64"]));
                body.push(self.compute(compare));
                self.control_flow(together, loops, depth + 1)
            } else if self.chance(self.memory) {
                match self.rng.u32(..10) {
                    0 if self.in_kernel => Statement::Tally { slot: self.source(B32), value: self.source(B32) },
                    1 if together == Together::Block => Statement::Exchange {
                        value: self.source(B32),
                        from: self.source(B32),
                        result: self.destination(B32),
                    },
                    2 if together == Together::Block => {
                        Statement::Count { condition: self.condition(), result: self.destination(B32) }
                    }
                    _ => self.access(),
                }
            } else if !self.callees.is_empty() && depth < 3 && self.chance(4) {
                self.call()
            } else if together >= Together::Warp && self.chance(4) {
                let case = catalogue::collective(self.rng);
                self.compute(case)
            } else if self.chance(12) {
                self.observe()
            } else {
                let case = catalogue::scalar(self.rng);
                self.compute(case)
            };
            body.push(statement);
        }
        body
    }

    fn nested(&mut self, together: Together, loops: &[u32], depth: u32) -> Vec<Statement> {
        let length = choose(self.rng, &[0, 1, 2, 4, 8, 20]);
        self.body(length, together, loops, depth)
    }

    fn control_flow(&mut self, together: Together, loops: &[u32], depth: u32) -> Statement {
        let apart = |generator: &mut Self| generator.nested(Together::Nobody, loops, depth);
        let condition = self.condition();
        match self.rng.u32(..20) {
            0..3 if !loops.is_empty() => {
                let label = choose(self.rng, loops);
                Statement::Leave {
                    condition,
                    target: choose(self.rng, &[Target::Break(label), Target::Continue(label)]),
                }
            }
            3 if self.leaves && depth > 1 => {
                let target = if self.in_kernel && self.rng.bool() { Target::Exit } else { Target::Return };
                Statement::Leave { condition, target }
            }
            4 | 5 if together >= Together::Warp => {
                Statement::IfAny { condition, body: self.nested(Together::Warp, &[], depth) }
            }
            14 | 15 if together >= Together::Warp => {
                let body = self.nested(Together::Nobody, &[], depth);
                Statement::Broadcast { condition, body, value: self.source(B32), result: self.destination(B32) }
            }
            6 if self.chance(50) => Statement::Switch { index: self.source(B32), arms: [(); 4].map(|()| apart(self)) },
            7 | 8 => {
                let count = self.rng.u32(2..5);
                let blocks = (0..count).map(|_| apart(self)).collect();
                let jumps = (0..count).map(|_| (self.condition(), self.rng.u32(..count) as usize)).collect();
                Statement::Tangle { entry: condition, blocks, jumps }
            }
            9..14 => self.counted_loop(together, loops, depth),
            _ => {
                Statement::If { condition, arms: [apart(self), if self.rng.bool() { apart(self) } else { Vec::new() }] }
            }
        }
    }

    fn counted_loop(&mut self, together: Together, loops: &[u32], depth: u32) -> Statement {
        self.labels += 1;
        let label = self.labels;
        let trips = match self.rng.u32(..3) {
            0 => Trips::Constant(self.rng.u64(..if depth == 1 { 10 } else { 4 })),
            1 if self.in_kernel && depth < 3 => Trips::Uniform(self.rng.u32(..UNIFORMS as u32) as usize),
            _ => Trips::Varying(self.source(B32)),
        };
        let counter = self.destination(B32);
        let body = if together > Together::Nobody && !matches!(trips, Trips::Varying(_)) && self.rng.bool() {
            self.nested(together, &[], depth)
        } else {
            self.nested(Together::Nobody, &[loops, &[label]].concat(), depth)
        };
        Statement::Loop { label, trips, tests_at_top: self.rng.bool(), counter, body }
    }
}
