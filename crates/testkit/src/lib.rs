//! Test support that several crates share: operands, a host reference, and kernels to check against it.
//!
//! Nothing here depends on the rest of the workspace, so an expected value can never come from the code under test.

mod forms;
pub mod frame;
pub mod instructions;
pub mod kernel;
pub mod operands;
pub mod programs;
pub mod recording;
pub mod reference;
mod scenarios;
pub mod suite;
mod types;

pub use fastrand::Rng;
pub use rustc_apfloat::Round;
pub use types::Type;

/// A hash that is the same in every build and on every host, for seeds and for recordings.
pub fn digest(words: impl IntoIterator<Item = u64>) -> u64 {
    words.into_iter().fold(0, |hash: u64, word| {
        let mixed = (hash ^ word).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        mixed ^ mixed >> 29
    })
}
