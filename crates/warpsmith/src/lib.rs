//! Compile PTX to GPU machine code, and run CUDA programs without a GPU.

pub mod assembly;
pub mod files;
pub mod hazards;
