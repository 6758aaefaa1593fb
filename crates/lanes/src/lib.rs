//! What each arithmetic operation computes for one lane, on raw bits, as NVIDIA's hardware does.

mod kinds;

pub use kinds::*;
