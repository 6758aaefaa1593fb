//! Operations that GPUs lack, expanded into ones that they have.
//!
//! The exact ones start from the special-function unit's estimate, and rely on nothing but its documented error.
//! Their common case is a few FMAs and a test; the rest goes to a cold block.

mod approximate;
mod atomics;
mod float_division;
mod floats;
mod integer_division;
mod square_root;
#[cfg(test)]
mod tests;

use floats::Floats;

use crate::{Builder, FloatFormat, Op, Value};

/// Appends the expansion of `op` and gives its result, or `None` for an op that needs none. The builder may be left in
/// a new block.
pub fn expand(builder: &mut Builder, op: Op, operands: &[Value]) -> Option<Value> {
    Some(match (op, operands) {
        (Op::Div { signed }, &[a, b]) => integer_division::divide(builder, signed, a, b).quotient,
        (Op::Rem { signed }, &[a, b]) => integer_division::divide(builder, signed, a, b).remainder,
        (Op::FDiv(mode), &[a, b]) => float_division::divide(&mut Floats::new(builder, mode.format), mode, a, b),
        (Op::FRcp(mode), &[b]) => {
            let mut floats = Floats::new(builder, mode.format);
            let one = floats.constant(1.0);
            float_division::divide(&mut floats, mode, one, b)
        }
        (Op::FSqrt(mode), &[x]) => square_root::square_root(&mut Floats::new(builder, mode.format), mode, x),
        (Op::FDivApprox { full, ftz }, &[a, b]) => {
            approximate::divide(&mut Floats::new(builder, FloatFormat::F32), full, ftz, a, b)
        }
        (Op::Approximate { function, format, ftz }, &[x]) => {
            approximate::evaluate(&mut Floats::new(builder, format), function, ftz, x)
        }
        (Op::Atomic(atomic), &[address, operand]) => atomics::expand(builder, atomic, address, operand)?,
        _ => return None,
    })
}
