//! The C ABI of libcuda and libcudart, on the virtual device.
//!
//! This crate checks arguments and maps handles; what the calls do is in `device`. Where the two APIs have the same
//! call, one handler serves both. Programs reach the handlers through the [`shims`].

mod abi;
mod api;
mod board;
mod call;
mod entry_points;
mod handles;
mod library;
mod nvml;
mod openmp;
mod process;
mod settings;

pub use board::Board;
pub use entry_points::{EntryPoint, entry_points, warpsmith_entry_point};
pub use process::{DRIVER_RELEASE, VERSION, machine};
pub use settings::Settings;

/// Small shared libraries with the names and symbols of NVIDIA's. Each expects the warpsmith executable at
/// `../libwarpsmith.so`.
pub mod shims {
    /// `libcudart.so.12` and `libcudart.so.13`, each with its version.
    pub const RUNTIMES: [(u32, &[u8]); 2] = [
        (12, include_bytes!(concat!(env!("OUT_DIR"), "/libcudart.so.12"))),
        (13, include_bytes!(concat!(env!("OUT_DIR"), "/libcudart.so.13"))),
    ];
    /// `libcuda.so.1`.
    pub const DRIVER: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libcuda.so.1"));
    /// `libnvidia-ml.so.1`.
    pub const NVML: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libnvidia-ml.so.1"));
}
