//! The file formats of GPGPU-Sim and Accel-Sim, for people who have scripts and configurations for them.

mod trace;

pub use trace::{
    KernelTrace, LOCAL_WINDOW, SHARED_WINDOW, TraceFolder, TraceHeader, TracedInstruction, trace_operands,
};
