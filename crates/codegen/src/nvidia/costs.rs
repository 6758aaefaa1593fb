//! What selection and scheduling ask of the target for every instruction.

use std::sync::OnceLock;

use sass::{Instruction, Op, OperandKind, Target};

use crate::machine::Traits;

const DIRECT_KINDS: [OperandKind; 3] = [OperandKind::Immediate, OperandKind::Constant, OperandKind::UniformGpr];

pub struct Costs {
    target: &'static Target,
    /// For each op and each of [`DIRECT_KINDS`], the slots that take it.
    slots: Vec<OnceLock<[u8; 3]>>,
}

impl Costs {
    pub fn new(target: &'static Target) -> Self {
        Self { target, slots: vec![OnceLock::new(); Op::ALL.len()] }
    }

    pub fn accepts(&self, op: Op, slot: usize, kind: OperandKind) -> bool {
        let slots_taking =
            |kind| (0..op.slots().len()).map(|slot| u8::from(self.target.accepts(op, slot, kind)) << slot).sum();
        let slots = self.slots[op as usize].get_or_init(|| DIRECT_KINDS.map(slots_taking));
        DIRECT_KINDS.iter().zip(slots).any(|(&direct, slots)| direct == kind && slots >> slot & 1 == 1)
    }

    #[inline]
    pub fn traits(&self, instruction: &Instruction) -> Traits {
        let timing = self.target.timing(instruction);
        let flags = Traits::flags(if timing.writes_late { Traits::READS_LATE } else { 0 });
        Traits { latency: timing.latency, pipe: timing.pipe as u8, interval: timing.issue_interval, ..flags }
    }
}
