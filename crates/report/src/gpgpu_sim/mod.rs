//! The file formats of GPGPU-Sim and Accel-Sim, for people who have scripts and configurations for them.

mod configuration;
mod statistics;
mod trace;

pub use configuration::{Imported, import};
pub use statistics::write_statistics;
pub use trace::{
    BlockTrace, KernelTrace, LOCAL_WINDOW, SHARED_WINDOW, TraceFolder, TraceHeader, TracedInstruction, trace_operands,
};
