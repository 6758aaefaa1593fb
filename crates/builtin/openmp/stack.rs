//! The shared stack: room for variables that other threads may reach, which a GPU's own stack cannot give.

use crate::failure;
use crate::gpu::{self, variable};
use crate::state::{Mode, thread, workers};

const ALIGNMENT: usize = 16;
/// The part of the main thread in generic mode. All other threads split the rest evenly.
const MAIN_BYTES: u32 = 2048;
const OTHER_BYTES: u32 = 14336;

#[repr(C, align(16))]
struct Memory([u8; (MAIN_BYTES + OTHER_BYTES) as usize]);

variable!(shared memory: Memory = __warpsmith_omp_stack);

#[inline(never)]
pub unsafe fn from_heap(bytes: usize) -> *mut u8 {
    // Other threads may be about to give some back.
    for _ in 0..64 {
        let memory = gpu::malloc(bytes);
        if !memory.is_null() {
            return memory;
        }
        gpu::pause(20_000);
    }
    failure::stop(c"out of shared stack, and of the heap that it overflows into: raise LIBOMPTARGET_HEAP_SIZE")
}

/// Where the thread's part starts, and its size.
#[inline(always)]
unsafe fn own_part() -> (u32, u32) {
    if (*thread()).mode == Mode::Generic && gpu::thread_id() >= workers() {
        return (0, MAIN_BYTES);
    }
    let bytes = (OTHER_BYTES / gpu::block_size().max(1)) & !(ALIGNMENT as u32 - 1);
    (MAIN_BYTES + gpu::thread_id() * bytes, bytes)
}

#[inline(always)]
pub unsafe fn push(bytes: usize) -> *mut u8 {
    let (bytes, used, (start, limit)) = (bytes.max(1).next_multiple_of(ALIGNMENT), (*thread()).stack_used, own_part());
    if bytes > (limit - used) as usize {
        return from_heap(bytes);
    }
    (*thread()).stack_used = used + bytes as u32;
    memory().cast::<u8>().add((start + used) as usize)
}

#[inline(always)]
pub unsafe fn pop(memory: *mut u8, bytes: usize) {
    if gpu::is_shared(memory) {
        (*thread()).stack_used -= bytes.max(1).next_multiple_of(ALIGNMENT) as u32;
    } else {
        gpu::free(memory);
    }
}

entry_points! {
    fn __kmpc_alloc_shared(bytes: usize) -> *mut u8 { push(bytes) }
    fn __kmpc_free_shared(memory: *mut u8, bytes: usize) { pop(memory, bytes) }
}
