//! A shim: a small shared library with the name and the symbols of one of NVIDIA's.
//!
//! The build script compiles this file once per library, with a table of that library's entry
//! points. Each entry point is one jump through a slot, and the slots are filled from the warpsmith
//! executable, which is a shared library as well. So all shims in a process share one device, and
//! preloading one of them adds no symbols but its own.

#![no_std]
#![no_main]

use core::ffi::{c_char, c_int, c_void};

#[repr(C)]
struct Slot {
    target: *const c_void,
    /// Null in the slot that ends the table.
    name: *const c_char,
}

core::arch::global_asm!(include_str!(env!("SHIM_TABLE")));

const RTLD_LAZY: c_int = 1;

#[link(name = "dl")]
#[link(name = "c")]
unsafe extern "C" {
    static mut shim_slots: Slot;
    fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
    fn dlerror() -> *const c_char;
    fn dprintf(descriptor: c_int, format: *const c_char, ...) -> c_int;
    safe fn _exit(status: c_int) -> !;
}

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: unsafe extern "C" fn() = fill_slots;

/// # Safety
/// Only the dynamic loader calls this, once, before any entry point is used.
unsafe extern "C" fn fill_slots() {
    // SAFETY: the table ends with a null name, and the symbol has the type that the library gives it.
    unsafe {
        let library = dlopen(c"$ORIGIN/../libwarpsmith.so".as_ptr(), RTLD_LAZY);
        let find = if library.is_null() { library } else { dlsym(library, c"warpsmith_entry_point".as_ptr()) };
        if find.is_null() {
            dprintf(2, c"warpsmith: error: cannot load its library: %s\n".as_ptr(), dlerror());
            _exit(127);
        }
        let find: unsafe extern "C" fn(*const c_char) -> *const c_void = core::mem::transmute(find);
        let mut slot = &raw mut shim_slots;
        while !(*slot).name.is_null() {
            (*slot).target = find((*slot).name);
            slot = slot.add(1);
        }
    }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    _exit(127)
}
