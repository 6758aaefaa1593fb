//! Builds code that treats a row of 32-bit words as bytes. Offsets are aligned to the size, or to 4 if that is less.

use crate::ssa::{Register, SsaBuilder};
use crate::{Builder, Op, Value, Values};

impl Builder<'_> {
    pub fn permute(&mut self, low: Value, high: Value, selector: u32) -> Value {
        let selector = self.b32(selector);
        self.emit(Op::Permute, &[low, high, selector])
    }

    /// Extends the low `size` bytes of a value to 32 bits, if they are fewer.
    #[inline]
    pub fn extend(&mut self, value: Value, size: u32, signed: bool) -> Value {
        match size {
            1 | 2 if signed => self.emit(Op::SignExtend { bits: size as u8 * 8 }, &[value]),
            1 | 2 => self.and(value, (1 << (size * 8)) - 1),
            _ => value,
        }
    }

    /// Lays values of `size` bytes side by side, and gives the words that result.
    pub fn join_words(&mut self, values: &[Value], size: u32) -> Values {
        match size {
            8 => values.iter().flat_map(|&value| [self.low(value), self.high(value)]).collect(),
            1 | 2 => values.chunks(4 / size as usize).map(|parts| self.join_narrow(parts, size)).collect(),
            _ => values.into(),
        }
    }

    fn join_narrow(&mut self, parts: &[Value], size: u32) -> Value {
        match *parts {
            [a, b, c, d] => {
                let halves = [self.join_narrow(&[a, b], 1), self.join_narrow(&[c, d], 1)];
                self.join_narrow(&halves, 2)
            }
            [low, high] => self.permute(low, high, if size == 1 { 0x0040 } else { 0x5410 }),
            _ => parts[0],
        }
    }

    /// The `size` bytes at an offset in the words that `word` gives by index, extended to 32 bits.
    pub fn extract(
        &mut self,
        offset: u32,
        size: u32,
        signed: bool,
        mut word: impl FnMut(&mut Self, u32) -> Value,
    ) -> Value {
        let (low, byte) = (word(self, offset / 4), offset % 4);
        if size == 8 {
            let high = word(self, offset / 4 + 1);
            self.pack(low, high)
        } else if byte == 0 {
            self.extend(low, size, signed)
        } else if byte + size == 4 {
            self.shr(signed, low, u64::from(byte * 8))
        } else {
            let zero = self.b32(0);
            self.permute(low, zero, byte | if signed { (byte | 8) * 0x1110 } else { 0x4440 })
        }
    }

    /// Replaces one or two bytes of a word.
    pub fn merge(&mut self, word: Value, offset: u32, size: u32, value: Value) -> Value {
        let (shift, nibbles) = (offset * 4, (1 << (4 * size)) - 1);
        self.permute(word, value, 0x3210 & !(nibbles << shift) | (0x54 & nibbles) << shift)
    }
}

impl SsaBuilder {
    /// Writes the low `size` bytes of a value at an offset in a row of B32 registers.
    pub fn write_bytes(&mut self, b: &mut Builder, first: Register, offset: u32, size: u32, mut value: Value) {
        if size < 4 {
            let old = self.read(b.function, b.block, first.nth(offset / 4));
            value = b.merge(old, offset % 4, size, value);
        }
        for (word, value) in (offset / 4..).zip(b.join_words(&[value], size.max(4))) {
            self.write(b.block, first.nth(word), value);
        }
    }
}
