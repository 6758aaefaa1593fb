//! The lane functions against an independent reference, on edge and seeded random operands.

mod approx;
mod float;
mod int;

use testkit::{Rng, Type, operands};

fn samples<const N: usize>(types: [Type; N], count: usize) -> Vec<[u64; N]> {
    operands::tuples(&mut Rng::with_seed(1), &types, count).as_chunks().0.to_vec()
}
