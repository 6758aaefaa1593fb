//! The video instructions, one lane at a time.

use sass::{
    Compare, Flag, Instruction, IntType, Op, Operand, ResultShift, SecondOp, Signedness, Sum, Swizzle, VideoOp,
};

use super::TRUTH;
use super::integer::{clamped, value_of, with_signs};
use crate::lower::bits::A;
use crate::lower::{Lowered, Lowering, Refused, condition};

fn holds(i: &Instruction, a: i64, b: i64) -> bool {
    // The bits of a comparison stand for less, equal and greater.
    i.get::<Compare>() as u32 >> (a.cmp(&b) as i32 + 1) & 1 == 1
}

fn operate(i: &Instruction, a: i64, b: i64) -> i64 {
    let count = if i.has(Flag::Wrap) { b & 31 } else { b.min(32) };
    match i.get() {
        VideoOp::Add => a + b,
        VideoOp::AddPlusOne => a + b + 1,
        VideoOp::Average => (a + b + i64::from(a + b >= 0)) >> 1,
        VideoOp::Difference => (a - b).abs(),
        VideoOp::Min => a.min(b),
        VideoOp::Max => a.max(b),
        // The intermediate result has 34 bits.
        VideoOp::ShiftLeft => a << count << 30 >> 30,
        VideoOp::ShiftRight => a >> count,
        VideoOp::Compare => holds(i, a, b).into(),
    }
}

fn scalar(i: &Instruction, [a, b]: [i64; 2], c: u32) -> u32 {
    let (signed, second) = (i.has(Signedness::Signed) && !i.has(VideoOp::Compare), i.get::<SecondOp>());
    let (bits, place) = match second {
        SecondOp::LowHalf | SecondOp::HighHalf => (16, if second == SecondOp::HighHalf { 16 } else { 0 }),
        SecondOp::FirstByte | SecondOp::ThirdByte => (8, if second == SecondOp::ThirdByte { 16 } else { 0 }),
        _ => (32, 0),
    };
    let result = operate(i, with_signs(a, i.operands[1]), with_signs(b, i.operands[2]));
    let result = if i.has(Flag::Saturate) { clamped(result, bits, signed) } else { result };
    let (other, mask) = (value_of(c, if signed { IntType::S32 } else { IntType::U32 }, 0), !0 >> (32 - bits) << place);
    match second {
        SecondOp::Add => (result + other) as u32,
        SecondOp::Min => result.min(other) as u32,
        SecondOp::Max => result.max(other) as u32,
        _ => (result as u32) << place & mask | c & !mask,
    }
}

fn multiply_add(i: &Instruction, [a, b]: [i64; 2], c: u32) -> u32 {
    let [_, first, _, third, ..] = i.operands;
    let types = [i.get::<IntType>(), i.modifiers.source()];
    let signed = types.iter().any(|ty| ty.is_signed()) || first.is_negated() || third.is_negated();
    let c = with_signs(value_of(c, if signed { IntType::S32 } else { IntType::U32 }, 0), third);
    let sum = i128::from(with_signs(a, first)) * i128::from(b) + i128::from(c) + i128::from(i.has(Sum::PlusOne));
    let sum = sum >> [0, 7, 15][i.get::<ResultShift>() as usize];
    if i.has(Flag::Saturate) {
        clamped(sum.clamp(i64::MIN.into(), i64::MAX.into()) as i64, 32, signed) as u32
    } else {
        sum as u32
    }
}

impl Lowering<'_> {
    pub(super) fn video(&mut self, &i: &Instruction) {
        let [first, second, third] = *i.sources().first_chunk().expect("three sources");
        let index = |operand: Operand| match operand.swizzle {
            Swizzle::High | Swizzle::Byte1 => 1,
            Swizzle::Byte2 => 2,
            Swizzle::Byte3 => 3,
            _ => 0,
        };
        let parts = move |a, b| [value_of(a, i.get(), index(first)), value_of(b, i.modifiers.source(), index(second))];
        let [a, b, c] = self.sources([first, second, third]);
        if i.op == Op::VideoCompare {
            let truth = condition(TRUTH);
            compute!(self, rare [; truth] = |a, b| ([], [holds(&i, parts(a, b)[0], parts(a, b)[1])]));
            return self.combine(&i, [truth, condition(third), truth], A);
        }
        let (d, function) = (self.result(i.operands[0]), if i.op == Op::Video { scalar } else { multiply_add });
        compute!(self, rare d = |a, b, c| function(&i, parts(a, b), c));
    }

    pub(super) fn video_lanes(&mut self, &i: &Instruction) -> Lowered {
        let [d, first, second, c, lanes, a_selector, b_selector, _] = i.operands;
        let (d, [a, b, c], bits) = (self.result(d), self.sources([first, second, c]), i.get::<IntType>().bits());
        // The elements of `b:a` that each lane takes. ptxas arranges other bytes with `PRMT`.
        let elements = |selector: u32, is_b: bool| match (bits, selector) {
            (16, _) => Ok([selector & 3, selector >> 2, 0, 0]),
            (_, 0..4) => Ok([selector + 4 * u32::from(is_b); 4]),
            (_, 4..8) => Ok([0, 1, 2, 3].map(|lane| if is_b { lane + 8 - selector } else { lane + selector - 4 })),
            _ => Err(Refused),
        };
        let elements = [elements(a_selector.value, false)?, elements(b_selector.value, true)?];
        let (count, mask) = (32 / bits, !0 >> (32 - bits));
        compute!(self, rare d = |a, b, c| (0..count).filter(|lane| lanes.value >> lane & 1 == 1).fold(c, |all, lane| {
            let value = |source: usize, ty, operand| {
                let element = elements[source][lane as usize];
                with_signs(value_of(if element < count { a } else { b }, ty, element % count), operand)
            };
            let result = operate(&i, value(0, i.get(), first), value(1, i.modifiers.source(), second));
            let result = if i.has(Flag::Saturate) { clamped(result, bits, i.has(Signedness::Signed)) } else { result } as u32;
            if i.has(SecondOp::Add) { all.wrapping_add(result) } else { all & !(mask << (lane * bits)) | (result & mask) << (lane * bits) }
        }));
        Ok(())
    }
}
