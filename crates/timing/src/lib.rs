//! The cycle-level model of a GPU.

pub mod memory;
