//! The C ABI of libcuda and libcudart, on the virtual device.
//!
//! This crate checks arguments and maps handles; what the calls do is in `device`. Where the two APIs have the same
//! call, one handler serves both. Programs reach the handlers through the [`shims`].

mod abi;
mod api;
mod call;
mod entry_points;
mod handles;
mod library;
mod process;
mod settings;

pub use entry_points::{EntryPoint, entry_points, warpsmith_entry_point};
pub use settings::Settings;

/// Small shared libraries with the names and symbols of NVIDIA's. Each expects the warpsmith executable at
/// `../libwarpsmith.so`.
pub mod shims {
    /// `libcudart.so.12`.
    pub const RUNTIME: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libcudart.so.12"));
    /// `libcuda.so.1`.
    pub const DRIVER: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libcuda.so.1"));
}
