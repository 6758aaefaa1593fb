//! Keeps values that one instruction reads in different banks, as a bank gives one register in a cycle.

use crate::machine::{Class, Function, Reg, RegisterSet, Traits};

/// How many of the values that each is read with are remembered.
const PARTNERS: usize = 4;

pub struct Banks {
    registers: Vec<RegisterSet>,
    partners: Vec<[Reg; PARTNERS]>,
}

impl Banks {
    /// Register `n` is in bank `n % count`. With no banks, nothing conflicts.
    pub fn new<O>(function: &Function<O>, count: u8) -> Self {
        let registers = (0..count).map(|bank| (bank..=u8::MAX).step_by(count.into()).collect()).collect();
        let mut partners = vec![[Reg::UNDEFINED; PARTNERS]; if count == 0 { 0 } else { function.register_count() }];
        // Loops come last, and so have the last word.
        let in_turn = [false, true]
            .into_iter()
            .filter(|_| count != 0)
            .flat_map(|loops| function.blocks.iter().filter(move |block| block.innermost_loop.is_some() == loops));
        for &inst in
            in_turn.flat_map(|block| &block.insts).filter(|&&inst| !function.inst(inst).traits.has(Traits::READS_LATE))
        {
            let sources = || function.uses(inst).filter(|reg| reg.is(Class::General));
            for (own, other) in sources().flat_map(|own| sources().map(move |other| (own, other))) {
                // Only the later of the two can choose.
                let known = &mut partners[own.index()];
                if other < own && !known.contains(&other) {
                    *known = [other, known[0], known[1], known[2]];
                }
            }
        }
        Self { registers, partners }
    }

    /// The registers that share a bank with a value's partners, as far as that leaves it a bank.
    #[inline]
    pub fn conflicting(&self, reg: Reg, register_of: impl Fn(Reg) -> Option<u8>) -> RegisterSet {
        let partners = self.partners.get(reg.index()).into_iter().flatten().filter(|partner| partner.is_defined());
        let banks = partners.filter_map(|&partner| register_of(partner)).take(self.registers.len().saturating_sub(1));
        banks.fold(RegisterSet::EMPTY, |all, register| {
            all | self.registers[usize::from(register) % self.registers.len()]
        })
    }
}
