//! Runs one thread of a module's kernel.

use std::collections::BTreeMap;

use crate::evaluate::evaluate;
use crate::{Definition, EntityRef, Function, Module, Op, Space, Terminator, Value};

const SHARED_WINDOW: u64 = 1 << 40;
const LOCAL_WINDOW: u64 = 2 << 40;

struct Thread<'a> {
    module: &'a Module,
    parameters: [u64; 8],
    /// By generic address.
    memory: BTreeMap<u64, u8>,
    stack: u64,
    /// What it stored to global memory, in order.
    output: Vec<u64>,
}

/// The values that the kernel stores to global memory, for parameters drawn from the seed.
pub(super) fn run(module: &Module, seed: u64) -> Vec<u64> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let parameters = std::array::from_fn(|_| super::programs::edge_value(&mut rng));
    let mut thread = Thread { module, parameters, memory: BTreeMap::new(), stack: 0, output: Vec::new() };
    thread.call(module.kernels().next().unwrap().1.body.as_ref().unwrap(), Vec::new());
    thread.output
}

fn generic(space: Space, address: u64) -> u64 {
    match space {
        Space::Shared => SHARED_WINDOW + u64::from(address as u32),
        Space::Local => LOCAL_WINDOW + u64::from(address as u32),
        _ => address,
    }
}

impl Thread<'_> {
    fn call(&mut self, function: &Function, mut arguments: Vec<u64>) -> Vec<u64> {
        let frame = self.stack;
        self.stack += 1 << 16;
        let mut values = vec![0; function.value_count()];
        let mut block = &function.blocks[Function::ENTRY];
        let read = |values: &[u64], operands: &[Value]| -> Vec<u64> {
            let bits = |&value: &Value| match function.definition(value) {
                Definition::Constant(bits) => bits,
                Definition::Undefined => 0x5a5a_5a5b & function.ty(value).mask(),
                _ => values[value.index()],
            };
            operands.iter().map(bits).collect()
        };
        loop {
            block.parameters.iter().zip(arguments).for_each(|(value, bits)| values[value.index()] = bits);
            for &inst in &block.insts {
                let (op, operands) = (function.op(inst), read(&values, function.operands(inst)));
                let results = self.perform(op, &operands, frame).unwrap_or_else(|| {
                    let bits = evaluate(op, function.ty(function.operands(inst)[0]), &operands);
                    vec![bits.unwrap_or_else(|| panic!("{op:?} cannot be interpreted"))]
                });
                for (&value, bits) in function.results(inst).iter().zip(results) {
                    values[value.index()] = bits & function.ty(value).mask();
                }
            }
            let edge = match &block.terminator {
                Terminator::Jump(edge) => edge,
                Terminator::Branch { condition, edges, .. } => &edges[1 - read(&values, &[*condition])[0] as usize],
                Terminator::Trap => panic!("no random program traps"),
                end => {
                    self.stack = frame;
                    return read(&values, end.operands());
                }
            };
            (block, arguments) = (&function.blocks[edge.target], read(&values, &edge.arguments));
        }
    }

    /// The ops that the constant folder does not know.
    fn perform(&mut self, op: Op, operands: &[u64], frame: u64) -> Option<Vec<u64>> {
        Some(match op {
            Op::Parameter { offset, .. } => vec![self.parameters[offset as usize / 8]],
            Op::Address(_) => vec![0x100],
            Op::StackAddress(slot) => vec![frame + 256 * slot.index() as u64],
            Op::ToGeneric(space) => vec![generic(space, operands[0])],
            Op::FromGeneric(_) => vec![operands[0]],
            Op::Native { function, .. } => vec![lanes::approx::evaluate(function, operands[0] as u32).into()],
            Op::AddCarry => {
                let sum = operands.iter().sum::<u64>();
                vec![sum, sum >> 32]
            }
            Op::Call(id) => self.call(self.module.functions[id].body.as_ref().unwrap(), operands.to_vec()),
            Op::Store(access) if access.space == Space::Global => {
                self.output.extend(operands[1..].iter().map(|bits| bits << (64 - access.size * 8)));
                Vec::new()
            }
            Op::Load(access) | Op::Store(access) => {
                let start = generic(access.space, operands[0].wrapping_add_signed(access.offset.into()));
                assert!(start.is_multiple_of(access.bytes().into()), "a misaligned {op:?}");
                let size = usize::from(access.size);
                let stored = operands[1..].iter().flat_map(|bits| bits.to_le_bytes().into_iter().take(size));
                self.memory.extend((start..).zip(stored));
                let bytes: Vec<u8> = (start..start + u64::from(access.bytes())).map(|at| self.memory[&at]).collect();
                let format = crate::IntFormat::new(size as u32 * 8, access.signed)?;
                let number = |bytes: &[u8]| bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
                bytes.chunks(size).map(|element| format.extend(number(element))).collect()
            }
            _ => return None,
        })
    }
}
