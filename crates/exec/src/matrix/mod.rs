//! Tensor-core instructions.
//!
//! A warp holds a matrix in fragments: in each register, lane `4g + t` has part of row (or for B, column) `g`.

pub(crate) mod exotic;
pub(crate) mod group;
pub(crate) mod movement;
pub(crate) mod product;

use crate::engine::masks::Active;
use crate::engine::step::{LaneFault, Outcome};
use crate::fault::FaultKind;

/// These instructions take a whole warp. On a GPU, anything less is undefined.
#[inline(always)]
fn require_whole_warps(active: &Active) -> Outcome {
    match active.partial {
        true => Err(LaneFault::of_first(
            FaultKind::IllegalInstruction("a matrix instruction in a divergent warp".into()),
            active,
        )),
        false => Ok(()),
    }
}
