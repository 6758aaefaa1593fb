//! Random words of a form, for comparing the tables with another disassembler.

use super::{Code, Form};
use crate::encoding::CONTROL_AT;

impl Form {
    /// A word that is likely, but not certain, to be valid.
    pub fn sample(&self, random: &mut dyn FnMut() -> u64) -> u128 {
        let guard = if random().is_multiple_of(2) { 7 } else { random() % 16 };
        // Mostly a plain stall of one, since few control codes go with a reuse.
        let control = if random().is_multiple_of(4) { random() % (1 << 17) } else { 0x7f1 };
        let control = u128::from(control) << CONTROL_AT & self.encoding.control_bits();
        let mut word = self.fixed_bits | control | self.guard_at.map_or(0, |at| u128::from(guard) << at);
        for choice in &self.choices {
            word |= choice.options[random() as usize % choice.options.len()].word;
        }
        for field in &self.fields {
            // Zero, the hardwired registers and powers of two all change how an instruction is written.
            let number = match (random() % 8, field.code) {
                (0, _) => 0,
                (1 | 2, _) => u64::MAX,
                (_, Code::Relative { .. }) => (random() % 4096).wrapping_sub(2048) << 2,
                (_, Code::Words) => random() % (1 << 16),
                (3, _) => 1,
                (4, _) => 1 << (random() % u64::from(field.bits.width())),
                _ => random(),
            };
            let swizzle = random() % 5 * (random() % 2);
            let part = field.parts.get(swizzle as usize % field.parts.len().max(1));
            word |= field.bits.place(number) | field.swizzle.place(part.map_or(swizzle, |part| part.0));
            if field.bank.width() != 0 {
                word |= field.bank.place(random() % 18);
            }
            for (bit, _) in field.flags() {
                word |= u128::from(bit != 0 && random().is_multiple_of(4)) << bit;
            }
        }
        word
    }
}
