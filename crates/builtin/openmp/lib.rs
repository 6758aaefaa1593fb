//! The OpenMP device runtime: what clang 22's code calls on a GPU, and the user routines.
//!
//! A team of the league is one block. Only the outermost parallel region gets more than one thread, and its thread
//! numbers are those of the hardware. Tasks run at once, on the thread that makes them.
//!
//! Nearly all state is in one variable of each thread's own, which the compiler keeps in registers once it has inlined
//! the runtime into a kernel. So a test of that state is free wherever the answer is the same on every run.
//!
//! Every entry point trusts its pointers as far as the ABI and the OpenMP specification let it.

#![no_std]
#![feature(asm_experimental_arch)]
#![allow(unsafe_op_in_unsafe_fn, clippy::missing_safety_doc, clippy::too_many_arguments)]

/// Defines functions that C can call.
macro_rules! entry_points {
    ($($(#[$attribute:meta])* fn $name:ident($($argument:tt: $ty:ty),* $(,)?) $(-> $result:ty)? $body:block)*) => {$(
        $(#[$attribute])*
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $ty),*) $(-> $result)? $body
    )*};
}

mod allocators;
mod dispatch;
mod doacross;
mod failure;
mod gpu;
mod kernel;
mod locks;
mod loops;
mod parallel;
mod queries;
mod reduction;
mod stack;
mod state;
mod tasks;
mod team;

/// The place in the source that a call comes from. Nothing here reads it.
type Ident = *const u8;
/// What `__kmpc_global_thread_num` gave. Nothing here needs it.
type Caller = i32;
