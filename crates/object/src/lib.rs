//! The files that hold GPU code: cubins, and the fatbins that wrap them inside host programs.
//!
//! [`Cubin`] describes a module by what it means. Reading gives one and writing takes one, so nothing outside this
//! crate knows about ELF sections.

mod arch;
mod model;

pub use arch::Arch;
pub use model::*;
