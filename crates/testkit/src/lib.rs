//! Test support that several crates share: operands, a host reference, and kernels to check against it.
//!
//! Nothing here depends on the rest of the workspace, so an expected value can never come from the code under test.

pub mod operands;
pub mod reference;
mod types;

pub use fastrand::Rng;
pub use rustc_apfloat::Round;
pub use types::Type;
