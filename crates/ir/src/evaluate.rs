//! What an op gives for constant operands.

use lanes::{convert, f32, f64, int};

use crate::{Clamp, DotShape, FloatFormat, FloatMode, IntFormat, Op, Type};

/// The op's one result, not yet truncated to its type. `ty` is the type of the first operand.
///
/// `None` for what is left to run time: approximations, most 16-bit floats, and division by zero.
pub(crate) fn evaluate(op: Op, ty: Type, operands: &[u64]) -> Option<u64> {
    let [a, b, c] = std::array::from_fn(|index| operands.get(index).copied().unwrap_or(0));
    let [x, y, z] = [a, b, c].map(|bits| bits as u32);
    let wide = |bits, signed| extended(bits, ty, signed);
    Some(match op {
        Op::Add => a.wrapping_add(b),
        Op::Sub => a.wrapping_sub(b),
        Op::Mul => a.wrapping_mul(b),
        Op::MulHigh { signed } => (wide(a, signed).wrapping_mul(wide(b, signed)) >> ty.bits()) as u64,
        Op::MulWide { signed } => int::mul_wide(x, y, signed),
        Op::Div { signed } => wide(a, signed).checked_div(wide(b, signed))? as u64,
        Op::Rem { signed } => wide(a, signed).checked_rem(wide(b, signed))? as u64,
        Op::Abs => wide(a, true).unsigned_abs() as u64,
        Op::Min { signed } => wide(a, signed).min(wide(b, signed)) as u64,
        Op::Max { signed } => wide(a, signed).max(wide(b, signed)) as u64,
        Op::Dot { shape: DotShape::Bytes, a_signed, b_signed } => int::dp4a(x, y, z, [a_signed, b_signed]).into(),
        Op::Dot { shape, a_signed, b_signed } => {
            int::dp2a(x, y, z, [a_signed, b_signed], shape == DotShape::HalvesHigh).into()
        }
        Op::Compare { compare, signed } => compare.holds(wide(a, signed), wide(b, signed)).into(),
        Op::And => a & b,
        Op::Or => a | b,
        Op::Xor => a ^ b,
        Op::Not => !a,
        Op::Logic3(table) => int::lop3(x, y, z, table).into(),
        Op::Select => [c, b][a as usize],
        Op::Shl => a.unbounded_shl(y),
        Op::Shr { signed } => (wide(a, signed) >> y.min(64)) as u64,
        Op::Funnel { left: true, wrap } => int::funnel_left(x, y, z, IntFormat::U32, wrap)[1].into(),
        Op::Funnel { left: false, wrap } => int::funnel_right(x, y, z, IntFormat::U32, wrap)[0].into(),
        Op::Permute => int::permute(x, y, z).into(),
        Op::PopCount => x.count_ones().into(),
        Op::BitReverse => x.reverse_bits().into(),
        Op::FindLeadingOne { signed, from_top } => int::find_leading(x, signed, from_top).into(),
        Op::SignExtend { bits } => IntFormat::new(bits.into(), true)?.extend(a),
        Op::Widen { signed } => wide(a, signed) as u64,
        Op::Pack => a | b << 32,
        Op::Low => a,
        Op::High => a >> 32,
        Op::FNeg(format) => a ^ sign_bits(format),
        Op::FAbs(format) => a & !sign_bits(format),
        Op::IntToFloat { from, to, rounding } => convert::int_to_float(a, from, to, rounding),
        Op::FloatToInt { from, to, rounding, ftz } => convert::float_to_int(flush(a, from, ftz), from, to, rounding),
        Op::FloatToFloat { from, mode: FloatMode { format, rounding, ftz, .. } } => {
            flush(convert::float_to_float(flush(a, from, ftz), from, format, rounding), format, ftz)
        }
        _ => return arithmetic(op, [a, b, c]),
    })
}

/// The number that some bits stand for.
pub(crate) fn extended(bits: u64, ty: Type, signed: bool) -> i128 {
    match ty {
        Type::B32 if signed => i128::from(bits as i32),
        Type::B64 if signed => i128::from(bits as i64),
        _ => i128::from(bits),
    }
}

/// The sign bit of each number in a word of that format.
pub fn sign_bits(format: FloatFormat) -> u64 {
    if format.bits() == 16 { 0x8000_8000 } else { 1 << (format.bits() - 1) }
}

fn flush(bits: u64, format: FloatFormat, ftz: bool) -> u64 {
    if ftz && format == FloatFormat::F32 { f32::ftz(bits as u32).into() } else { bits }
}

fn arithmetic(op: Op, operands: [u64; 3]) -> Option<u64> {
    let FloatMode { format, rounding, ftz, clamp } = match op {
        Op::FAdd { mode, .. } | Op::FMul { mode, .. } | Op::Fma(mode) | Op::FRound(mode) => mode,
        Op::FMin { format, ftz, .. } | Op::FMax { format, ftz, .. } | Op::FCompare { format, ftz, .. } => {
            FloatMode { ftz, ..FloatMode::nearest(format) }
        }
        _ => return None,
    };
    macro_rules! in_format {
        ($lanes:ident, $mul:ident, $fma:ident, $operands:expr) => {{
            let [a, b, c] = $operands;
            let result = match op {
                Op::FAdd { .. } => $lanes::add(a, b, rounding),
                Op::FMul { .. } => $lanes::$mul(a, b, rounding),
                Op::Fma(_) => $lanes::$fma(a, b, c, rounding),
                Op::FRound(_) => $lanes::round_to_integer(a, rounding),
                Op::FMin { nan: false, .. } => $lanes::min(a, b),
                Op::FMax { nan: false, .. } => $lanes::max(a, b),
                Op::FCompare { compare, .. } => return Some($lanes::compare(compare, a, b).into()),
                _ => return None,
            };
            if clamp == Clamp::Unit { $lanes::sat(result) } else { result }
        }};
    }
    let operands = operands.map(|bits| flush(bits, format, ftz));
    match format {
        FloatFormat::F32 if ftz => {
            Some(f32::ftz(in_format!(f32, mul_ftz, fma_ftz, operands.map(|bits| bits as u32))).into())
        }
        FloatFormat::F32 => Some(in_format!(f32, mul, fma, operands.map(|bits| bits as u32)).into()),
        FloatFormat::F64 => Some(in_format!(f64, mul, fma, operands)),
        _ => None,
    }
}
