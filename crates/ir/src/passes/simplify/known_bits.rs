//! Which bits of a value are known to be zero.

use super::Simplifier;
use crate::{Axis, EntityRef, Op, Special, Type, Value};

/// The lowest `count` bits.
pub(super) fn low_bits(count: u32) -> u64 {
    !u64::MAX.unbounded_shl(count)
}

impl Simplifier<'_> {
    /// The bits that may be set.
    #[inline]
    pub(super) fn ones(&self, value: Value) -> u64 {
        !self.zeros(value) & self.f.ty(value).mask()
    }

    #[inline]
    pub(super) fn zeros(&self, value: Value) -> u64 {
        self.f.constant(value).map_or_else(|| self.zeros.get(value.index()).copied().unwrap_or(0), |bits| !bits)
    }

    #[inline]
    pub(super) fn is_non_negative(&self, value: Value) -> bool {
        self.ones(value) >> (self.f.ty(value).bits() - 1) == 0
    }

    #[inline]
    pub(super) fn zeros_of(&self, op: Op, operands: &[Value], ty: Type) -> u64 {
        let ones = |index: usize| self.ones(operands[index]);
        let amount = || self.f.constant(operands[1]).map(|amount| amount as u32);
        // For a result that is at most `bound`, and a multiple of 2^`trailing`.
        let within = |bound: Option<u64>, trailing: u32| {
            bound.map_or(u64::MAX, |bound| low_bits(64 - bound.leading_zeros())) & !low_bits(trailing)
        };
        let product = |bounded: bool| {
            let trailing = ones(0).trailing_zeros() + ones(1).trailing_zeros();
            within(ones(0).checked_mul(ones(1)).filter(|_| bounded), trailing)
        };
        let unsigned = |signed: bool| !signed || operands.iter().all(|&value| self.is_non_negative(value));
        !match op {
            _ if ty == Type::Pred => u64::MAX,
            Op::And => ones(0) & ones(1),
            Op::Or | Op::Xor | Op::Max { .. } => ones(0) | ones(1),
            Op::Min { signed } if unsigned(signed) => within(Some(ones(0).min(ones(1))), 0) & (ones(0) | ones(1)),
            Op::Select => ones(1) | ones(2),
            Op::Add => within(ones(0).checked_add(ones(1)), (ones(0) | ones(1)).trailing_zeros()),
            Op::Sub => within(None, (ones(0) | ones(1)).trailing_zeros()),
            Op::Mul => product(true),
            Op::MulWide { signed } => product(unsigned(signed)),
            Op::Div { signed } if unsigned(signed) && amount().is_some_and(|by| by != 0) => within(Some(ones(0)), 0),
            Op::Rem { signed } if unsigned(signed) && amount().is_some_and(|by| by != 0) => within(Some(ones(1)), 0),
            Op::Shl => amount().map_or(within(None, ones(0).trailing_zeros()), |by| ones(0).unbounded_shl(by)),
            Op::Shr { signed: false } => amount().map_or(within(Some(ones(0)), 0), |by| ones(0).unbounded_shr(by)),
            Op::Widen { signed } => ones(0) | if signed { !low_bits(32) } else { 0 },
            Op::Pack => ones(0) | ones(1) << 32,
            Op::Low => ones(0),
            Op::High => ones(0) >> 32,
            Op::PopCount => 63,
            Op::Permute => self.f.constant(operands[2]).map_or(u64::MAX, |selector| {
                let (low, high, selector) = (ones(0) as u32, ones(1) as u32, selector as u32);
                lanes::int::permute(low, high, selector).into()
            }),
            Op::Load(access) if !access.signed => low_bits(u32::from(access.size) * 8),
            Op::Parameter { size, signed: false, .. } => low_bits(u32::from(size) * 8),
            Op::FloatToInt { to, .. } if !to.is_signed() => to.max(),
            Op::Special(Special::LaneId) => 31,
            Op::Special(Special::ThreadId(_)) => 1023,
            Op::Special(Special::BlockSize(_)) => 2047,
            Op::Special(Special::BlockId(Axis::X) | Special::GridSize(Axis::X)) => low_bits(31),
            Op::Special(Special::BlockId(_) | Special::GridSize(_)) => low_bits(16),
            _ => u64::MAX,
        }
    }
}
