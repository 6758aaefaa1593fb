//! Ending a launch with a message.

use core::ffi::{CStr, c_char};

use crate::{Ident, gpu};

/// A failed assertion is the one way to stop whose text a driver is sure to print.
#[inline(never)]
#[cold]
unsafe fn fail(message: *const c_char, file: *const c_char, line: u32, function: *const c_char) -> ! {
    gpu::__assertfail(message, file, line, function, 1);
    gpu::trap()
}

#[inline(always)]
pub unsafe fn stop(message: &CStr) -> ! {
    stop_with(message.as_ptr())
}

#[inline(always)]
unsafe fn stop_with(message: *const c_char) -> ! {
    fail(message, c"warpsmith".as_ptr(), 0, c"OpenMP runtime".as_ptr())
}

entry_points! {
    /// The `error` directive.
    fn __kmpc_error(_: Ident, severity: i32, message: *const c_char) {
        const WARNING: i32 = 1;
        let message = if message.is_null() { c"an error directive was reached".as_ptr() } else { message };
        if severity != WARNING {
            stop_with(message);
        }
        gpu::vprintf(c"OpenMP warning: %s\n".as_ptr(), (&raw const message).cast());
    }

    // The parts of the C and C++ libraries that clang leaves to the runtime.
    fn __assert_fail(condition: *const c_char, file: *const c_char, line: u32, function: *const c_char) {
        fail(condition, file, line, function)
    }
    fn abort() { stop(c"abort was called") }
    fn __cxa_pure_virtual() { stop(c"a pure virtual function was called") }
}
