//! Random words of a form, for comparing the tables with another disassembler.

use super::{BANK, Code, Form};
use crate::OperandKind;

impl Form {
    /// A word that is likely, but not certain, to be valid.
    pub fn sample(&self, random: &mut dyn FnMut() -> u64) -> u128 {
        let guard = if random().is_multiple_of(2) { 7 } else { random() % 16 };
        // Mostly a plain stall of one, since few control codes go with a reuse.
        let control = if random().is_multiple_of(4) { random() % (1 << 17) } else { 0x7f1 };
        let mut word = self.fixed_bits | u128::from(control) << 105 | u128::from(guard) << 12;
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
            word |= field.bits.place(number) | field.swizzle.place(random() % 5 * (random() % 2));
            if field.kind == OperandKind::Constant {
                word |= BANK.place(random() % 18);
            }
            for (bit, _) in field.flags() {
                word |= u128::from(bit != 0 && random().is_multiple_of(4)) << bit;
            }
        }
        word
    }
}
