//! Memory allocators. Every memory space is the device's heap.

use core::ptr::null_mut;

use crate::state::task;
use crate::{Caller, failure, gpu};

/// Zero for def-allocator-var, a small number for a predefined allocator, or the address of `Traits`.
type Allocator = usize;

pub const DEFAULT: Allocator = 1;
const PREDEFINED: Allocator = 1024;
/// What `malloc` gives.
const ALIGNMENT: usize = 16;

/// `omp_alloctrait_t`
#[repr(C)]
struct Trait {
    key: u32,
    value: usize,
}

const KEY_ALIGNMENT: u32 = 2;
const KEY_POOL_SIZE: u32 = 4;
const KEY_FALLBACK: u32 = 5;
const KEY_FALLBACK_ALLOCATOR: u32 = 6;
const VALUE_DEFAULT: usize = usize::MAX;
const FALL_BACK_TO_DEFAULT: usize = 11;
const FALL_BACK_TO_ABORT: usize = 13;
const FALL_BACK_TO_ALLOCATOR: usize = 14;

struct Traits {
    alignment: usize,
    /// The bytes that are left of its pool.
    room: u64,
    fallback: usize,
    other: Allocator,
}

/// Lies just before the memory that a caller gets.
struct Header {
    block: *mut u8,
    bytes: usize,
    allocator: Allocator,
}

/// Replaces what is left of a pool, unless `change` refuses.
unsafe fn update_room(traits: *mut Traits, change: impl Fn(u64) -> Option<u64>) -> bool {
    let room = &raw mut (*traits).room;
    let mut old = gpu::compare_and_swap(room, 0, 0);
    while let Some(new) = change(old) {
        let seen = gpu::compare_and_swap(room, old, new);
        if seen == old {
            return true;
        }
        old = seen;
    }
    false
}

unsafe fn give_back(allocator: Allocator, bytes: usize) {
    if allocator >= PREDEFINED {
        update_room(allocator as *mut Traits, |room| Some(room + bytes as u64));
    }
}

unsafe fn from_heap(alignment: usize, bytes: usize, allocator: Allocator) -> *mut u8 {
    let before = size_of::<Header>().next_multiple_of(ALIGNMENT);
    let block = bytes.checked_add(before + (alignment - ALIGNMENT)).map_or(null_mut(), |all| gpu::malloc(all));
    if block.is_null() {
        give_back(allocator, bytes);
        return block;
    }
    let memory = block.map_addr(|address| (address + before + alignment - 1) & !(alignment - 1));
    *memory.cast::<Header>().sub(1) = Header { block, bytes, allocator };
    memory
}

#[inline(never)]
unsafe fn allocate_with(mut alignment: usize, bytes: usize, mut allocator: Allocator) -> *mut u8 {
    if bytes == 0 || !alignment.is_power_of_two() {
        return null_mut();
    }
    alignment = alignment.max(ALIGNMENT);
    while allocator >= PREDEFINED {
        let traits = allocator as *mut Traits;
        alignment = alignment.max((*traits).alignment);
        if update_room(traits, |room| room.checked_sub(bytes as u64)) {
            let memory = from_heap(alignment, bytes, allocator);
            if !memory.is_null() {
                return memory;
            }
        }
        allocator = match (*traits).fallback {
            FALL_BACK_TO_DEFAULT => DEFAULT,
            FALL_BACK_TO_ALLOCATOR => (*traits).other,
            FALL_BACK_TO_ABORT => failure::stop(c"an allocator whose fallback is abort_fb has run out of memory"),
            _ => return null_mut(),
        };
    }
    from_heap(alignment, bytes, allocator)
}

#[inline(always)]
unsafe fn allocate(alignment: usize, bytes: usize, allocator: Allocator) -> *mut u8 {
    allocate_with(alignment, bytes, if allocator == 0 { (*task()).allocator } else { allocator })
}

#[inline(always)]
unsafe fn allocate_zeroed(alignment: usize, count: usize, size: usize, allocator: Allocator) -> *mut u8 {
    let bytes = count.saturating_mul(size);
    let memory = allocate(alignment, bytes, allocator);
    if !memory.is_null() {
        memory.write_bytes(0, bytes);
    }
    memory
}

/// clang does not test the memory that it gets for a variable.
#[inline(always)]
unsafe fn allocate_variable(alignment: usize, bytes: usize, allocator: Allocator) -> *mut u8 {
    let memory = allocate(alignment, bytes.max(1), allocator);
    if memory.is_null() {
        failure::stop(c"no memory is left for a variable that has an allocator: raise LIBOMPTARGET_HEAP_SIZE");
    }
    memory
}

#[inline(never)]
unsafe fn release(memory: *mut u8) {
    if !memory.is_null() {
        let Header { block, bytes, allocator } = memory.cast::<Header>().sub(1).read();
        give_back(allocator, bytes);
        gpu::free(block);
    }
}

#[inline(never)]
unsafe fn new_allocator(count: i32, list: *const Trait) -> Allocator {
    let mut traits = Traits { alignment: 1, room: u64::MAX, fallback: FALL_BACK_TO_DEFAULT, other: 0 };
    for index in 0..count {
        match *list.offset(index as isize) {
            Trait { value: VALUE_DEFAULT, .. } => {}
            Trait { key: KEY_ALIGNMENT, value } => traits.alignment = value,
            Trait { key: KEY_POOL_SIZE, value } => traits.room = value as u64,
            Trait { key: KEY_FALLBACK, value } => traits.fallback = value,
            Trait { key: KEY_FALLBACK_ALLOCATOR, value } => traits.other = value,
            // The heap meets any demand for access and synchronisation.
            _ => {}
        }
    }
    let is_valid =
        traits.alignment.is_power_of_two() && (traits.fallback != FALL_BACK_TO_ALLOCATOR || traits.other != 0);
    let memory = if is_valid { gpu::malloc(size_of::<Traits>()).cast::<Traits>() } else { null_mut() };
    if !memory.is_null() {
        *memory = traits;
    }
    memory as Allocator
}

#[inline(always)]
unsafe fn destroy_allocator(allocator: Allocator) {
    if allocator >= PREDEFINED {
        gpu::free(allocator as *mut u8);
    }
}

entry_points! {
    fn omp_init_allocator(_space: usize, count: i32, traits: *const Trait) -> Allocator { new_allocator(count, traits) }
    fn omp_destroy_allocator(allocator: Allocator) { destroy_allocator(allocator) }
    fn omp_set_default_allocator(allocator: Allocator) { (*task()).allocator = allocator.max(DEFAULT) }
    fn omp_get_default_allocator() -> Allocator { (*task()).allocator }

    fn omp_alloc(bytes: usize, allocator: Allocator) -> *mut u8 { allocate(1, bytes, allocator) }
    fn omp_aligned_alloc(alignment: usize, bytes: usize, allocator: Allocator) -> *mut u8 {
        allocate(alignment, bytes, allocator)
    }
    fn omp_calloc(count: usize, size: usize, allocator: Allocator) -> *mut u8 {
        allocate_zeroed(1, count, size, allocator)
    }
    fn omp_aligned_calloc(alignment: usize, count: usize, size: usize, allocator: Allocator) -> *mut u8 {
        allocate_zeroed(alignment, count, size, allocator)
    }
    fn omp_free(memory: *mut u8, _: Allocator) { release(memory) }

    fn omp_realloc(old: *mut u8, bytes: usize, allocator: Allocator, _: Allocator) -> *mut u8 {
        if old.is_null() {
            return allocate(1, bytes, allocator);
        }
        let header = old.cast::<Header>().sub(1);
        let new = allocate(1, bytes, if allocator == 0 { (*header).allocator } else { allocator });
        if !new.is_null() {
            new.copy_from_nonoverlapping(old, bytes.min((*header).bytes));
        }
        if !new.is_null() || bytes == 0 {
            release(old);
        }
        new
    }

    fn __kmpc_alloc(_: Caller, bytes: usize, allocator: Allocator) -> *mut u8 { allocate_variable(1, bytes, allocator) }
    fn __kmpc_aligned_alloc(_: Caller, alignment: usize, bytes: usize, allocator: Allocator) -> *mut u8 {
        allocate_variable(alignment, bytes, allocator)
    }
    fn __kmpc_free(_: Caller, memory: *mut u8, _: Allocator) { release(memory) }
    fn __kmpc_init_allocator(_: Caller, _space: usize, count: i32, traits: *const Trait) -> Allocator {
        new_allocator(count, traits)
    }
    fn __kmpc_destroy_allocator(_: Caller, allocator: Allocator) { destroy_allocator(allocator) }
}
