//! Observes a launch, and writes it as a trace for Accel-Sim.

use std::collections::hash_map::Entry;
use std::io;

use exec::{Issue, Space};
use report::gpgpu_sim::{KernelTrace, LOCAL_WINDOW, SHARED_WINDOW, TracedInstruction, trace_operands};
use rustc_hash::FxHashMap;
use sass::{Instruction, Op, Operand, OperandKind};

use super::listing::access;

/// What is the same each time that an instruction runs.
struct Template {
    offset: u32,
    operands: String,
    reaches_memory: bool,
    is_generic: bool,
    immediate: u32,
    exits: bool,
}

impl Template {
    fn new(instruction: &Instruction, offset: u32, text: &str) -> Template {
        // Accel-Sim's own tracer gives the first register of each operand, and no uniform register or predicate.
        let register = |operand: &Operand| (operand.kind == OperandKind::Gpr).then_some(operand.value);
        let destination = instruction.definitions().iter().find_map(register);
        let sources = instruction.sources().iter().filter(|operand| !operand.is_hardwired());
        let opcode = report::opcode(text);
        let op = instruction.op;
        Template {
            offset,
            operands: trace_operands(opcode, destination, &sources.filter_map(register).collect::<Vec<_>>()),
            reaches_memory: access(op).is_some(),
            is_generic: matches!(op, Op::LoadGeneric | Op::StoreGeneric | Op::AtomicGeneric),
            immediate: if op == Op::WaitCounter { instruction.operands[1].value } else { 0 },
            // Blocks with an exit under a second condition are written when the launch ends.
            exits: op == Op::Exit && instruction.operands[0] == Operand::PT,
        }
    }
}

pub(super) struct Tracer<'a> {
    pub trace: KernelTrace<'a>,
    /// The first failure to write.
    pub outcome: io::Result<()>,
    templates: FxHashMap<u64, Template>,
    addresses: Vec<u64>,
}

impl<'a> Tracer<'a> {
    pub fn new(trace: KernelTrace<'a>) -> Self {
        Tracer { trace, outcome: Ok(()), templates: FxHashMap::default(), addresses: Vec::new() }
    }

    /// `describe` gives the instruction's offset in its function, and its text.
    pub fn issue(&mut self, issue: &Issue, describe: impl FnOnce() -> Option<(u32, String)>) {
        let template = match self.templates.entry(issue.pc()) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                // A word that does not decode fails the launch.
                let (Some(instruction), Some((offset, text))) = (issue.instruction(), describe()) else { return };
                entry.insert(Template::new(instruction, offset, &text))
            }
        };
        self.addresses.clear();
        let mut bytes = 4;
        if template.reaches_memory {
            let is_copy = issue.instruction().is_some_and(|instruction| instruction.op == Op::CopyAsync);
            for access in issue.accesses().filter(|access| !is_copy || access.space == Space::Global) {
                bytes = access.size;
                self.addresses.push(match access.space {
                    Space::Shared if template.is_generic => SHARED_WINDOW + access.address,
                    Space::Local if template.is_generic => LOCAL_WINDOW + access.address,
                    _ => access.address,
                });
            }
            // The format has exactly one address for each active lane, even one that copies nothing.
            let last = self.addresses.last().copied().unwrap_or(0);
            self.addresses.resize(issue.active_lanes().count_ones() as usize, last);
        }
        let instruction = TracedInstruction {
            offset: template.offset,
            lanes: issue.active_lanes(),
            operands: &template.operands,
            memory: template.reaches_memory.then_some((bytes, &self.addresses)),
            immediate: template.immediate,
            exits: template.exits,
        };
        if self.outcome.is_ok() {
            self.outcome = self.trace.add(issue.block(), issue.warp(), &instruction);
        }
    }
}
