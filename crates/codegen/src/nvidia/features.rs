//! Names, in PTX's terms, the feature that makes a function too new for its target.

use ir::{Approx, Clamp, Element, FloatFormat, MatrixOp, Op};

/// The feature that an op uses, if older targets lack it, and the first target that has it.
fn feature(op: Op) -> Option<(&'static str, u32)> {
    let formats = match op {
        Op::FAdd { mode, .. }
        | Op::FMul { mode, .. }
        | Op::Fma(mode)
        | Op::FRound(mode)
        | Op::PackFloats { mode, .. } => [mode.format; 2],
        Op::FloatToFloat { from, mode } => [from, mode.format],
        Op::FMin { format, .. } | Op::FMax { format, .. } | Op::FCompare { format, .. } | Op::Native { format, .. } => {
            [format; 2]
        }
        Op::UnpackFloats { from: format, .. }
        | Op::FloatToInt { from: format, .. }
        | Op::IntToFloat { to: format, .. } => [format; 2],
        _ => [FloatFormat::F32; 2],
    };
    Some(match op {
        _ if formats.iter().any(|format| format.bits() == 8) => ("8-bit floats", 89),
        Op::Fma(_) | Op::FMin { .. } | Op::FMax { .. } | Op::PackFloats { .. } if formats[0] == FloatFormat::BF16 => {
            ("bf16", 80)
        }
        _ if formats.contains(&FloatFormat::BF16) => ("this operation on bf16", 90),
        Op::FMin { nan: true, .. } | Op::FMax { nan: true, .. } => ("`min.NaN` or `max.NaN`", 80),
        Op::FMin { .. } | Op::FMax { .. } if formats[0] == FloatFormat::F16 => ("`min` or `max` on f16", 80),
        Op::Fma(mode) | Op::PackFloats { mode, .. } if mode.clamp == Clamp::Relu => ("`.relu`", 80),
        Op::PackFloats { .. } => ("this form of `cvt`", 80),
        Op::Native { function: Approx::Tanh, .. } => ("`tanh`", 75),
        Op::Reduce(_) => ("`redux`", 80),
        Op::Matrix(MatrixOp::Multiply(product)) if product.a == Element::F64 && product.m == 16 => {
            ("this shape of `mma` on f64", 90)
        }
        Op::Matrix(MatrixOp::Multiply(product)) if product.m == 16 && (product.a, product.k) != (Element::F16, 8) => {
            ("this form of `mma`", 80)
        }
        Op::MatchAny | Op::MatchAll => ("`match`", 70),
        Op::Matrix(_) => ("matrix instructions", 70),
        _ => return None,
    })
}

pub fn missing(body: &ir::Function, arch: sass::Arch) -> Option<String> {
    body.ops().filter_map(feature).find(|&(_, since)| arch.number() < since).map(|(name, _)| name.into())
}
