//! The user routines that read and set control variables, and XL Fortran's forms of some.

use core::ffi::CStr;

use crate::dispatch::{AUTO, MONOTONIC, STATIC};
use crate::gpu::{self, variable};
use crate::state::{task, team_size, thread, thread_limit, thread_number};

/// libomptarget fills this in when it loads a program, and checks its size.
#[repr(C)]
struct Device {
    debug_kind: u32,
    device_count: i32,
    device_number: i32,
    dynamic_shared_bytes: u32,
    clock_frequency: u64,
    /// Pairs of a function's address on the host and on the device, in the order of the first.
    indirect_calls: *const [usize; 2],
    indirect_call_count: usize,
    hardware_parallelism: u64,
}

/// nteams-var and teams-thread-limit-var, which belong to the device. They are zero until they are set.
#[repr(C)]
struct League {
    teams: i32,
    thread_limit: i32,
}

variable!(global device: Device = __omp_rtl_device_environment);
variable!(global league: League = __warpsmith_omp_league);

const SUPPORTED_ACTIVE_LEVELS: u32 = 1;
const TICK: f64 = 1e-9;

#[inline(always)]
unsafe fn active_level() -> i32 {
    ((*task()).outer_size > 1).into()
}

/// -1 for a level that does not enclose the task.
#[inline(always)]
unsafe fn at_level(level: i32, answer: impl Fn(u32) -> u32) -> i32 {
    if level as u32 <= (*task()).level { answer(level as u32) as i32 } else { -1 }
}

#[inline(always)]
unsafe fn debug_print<T>(format: &CStr, address: *const u8, value: T) {
    #[repr(C)]
    struct Arguments<T>(u32, *const u8, T);
    let arguments = Arguments(gpu::block_id(), address, value);
    gpu::vprintf(format.as_ptr(), (&raw const arguments).cast());
}

#[inline(always)]
unsafe fn or_zero<T: Copy + Default>(address: *const T) -> T {
    address.as_ref().copied().unwrap_or_default()
}

entry_points! {
    fn omp_get_wtick() -> f64 { TICK }
    fn omp_get_wtime() -> f64 { gpu::nanoseconds() as f64 * TICK }

    fn omp_get_thread_num() -> u32 { thread_number() }
    fn omp_get_num_threads() -> u32 { team_size() }
    fn omp_get_thread_limit() -> u32 { thread_limit() }
    fn omp_get_num_procs() -> u32 { thread_limit() }
    fn omp_get_max_threads() -> u32 { if (*task()).threads == 0 { thread_limit() } else { (*task()).threads } }
    fn omp_set_num_threads(count: i32) {
        if count > 0 {
            (*task()).threads = count as u32;
        }
    }

    fn omp_in_parallel() -> i32 { active_level() }
    fn omp_in_final() -> u32 { (*task()).is_final }
    fn omp_in_explicit_task() -> u32 { (*task()).is_explicit }
    fn omp_get_level() -> u32 { (*task()).level }
    fn omp_get_active_level() -> i32 { active_level() }
    fn omp_get_ancestor_thread_num(level: i32) -> i32 { at_level(level, |level| (*task()).thread_at(level)) }
    fn omp_get_team_size(level: i32) -> i32 { at_level(level, |level| (*task()).size_at(level)) }

    fn omp_get_dynamic() -> u32 { (*task()).dynamic }
    fn omp_set_dynamic(enabled: i32) { (*task()).dynamic = (enabled != 0).into() }
    fn omp_get_nested() -> i32 { ((*task()).max_active_levels > 1).into() }
    fn omp_set_nested(enabled: i32) {
        if enabled != 0 {
            (*task()).max_active_levels = SUPPORTED_ACTIVE_LEVELS;
        }
    }
    fn omp_get_supported_active_levels() -> u32 { SUPPORTED_ACTIVE_LEVELS }
    fn omp_get_max_active_levels() -> u32 { (*task()).max_active_levels }
    fn omp_set_max_active_levels(levels: i32) {
        if levels >= 0 {
            (*task()).max_active_levels = SUPPORTED_ACTIVE_LEVELS.min(levels as u32);
        }
    }

    fn omp_get_schedule(kind: *mut u32, chunk: *mut i32) { (*kind, *chunk) = ((*task()).schedule, (*task()).chunk) }
    fn omp_set_schedule(kind: u32, chunk: i32) {
        if (STATIC..=AUTO).contains(&(kind & !MONOTONIC)) {
            // A static schedule's default is not chunks of one, but an even split.
            ((*task()).schedule, (*task()).chunk) = (kind, chunk.max((kind & !MONOTONIC != STATIC).into()));
        }
    }

    // Threads are not bound, and there are no places.
    fn omp_get_proc_bind() -> i32 { 0 }
    fn omp_get_num_places() -> i32 { 0 }
    fn omp_get_place_num_procs(_: i32) -> i32 { 0 }
    fn omp_get_place_proc_ids(_: i32, _: *mut i32) {}
    fn omp_get_place_num() -> i32 { -1 }
    fn omp_get_partition_num_places() -> i32 { 0 }
    fn omp_get_partition_place_nums(_: *mut i32) {}

    fn omp_get_cancellation() -> i32 { 0 }
    fn omp_get_max_task_priority() -> i32 { 0 }

    fn omp_get_num_teams() -> u32 { (*thread()).teams }
    fn omp_get_team_num() -> u32 { gpu::block_id() }
    fn omp_get_max_teams() -> i32 { (*league()).teams }
    fn omp_set_num_teams(count: i32) { (*league()).teams = count }
    fn omp_get_teams_thread_limit() -> i32 { (*league()).thread_limit }
    fn omp_set_teams_thread_limit(count: i32) { (*league()).thread_limit = count }

    fn omp_is_initial_device() -> i32 { 0 }
    fn omp_get_num_devices() -> i32 { (*device()).device_count }
    fn omp_get_initial_device() -> i32 { (*device()).device_count }
    fn omp_get_device_num() -> i32 { (*device()).device_number }
    fn omp_get_default_device() -> i32 { (*task()).default_device }
    fn omp_set_default_device(number: i32) { (*task()).default_device = number }

    /// The device's address of a function that was declared `indirect`, given either address.
    fn __llvm_omp_indirect_call_lookup(address: usize) -> usize {
        let pairs = (0..(*device()).indirect_call_count).map(|index| *(*device()).indirect_calls.add(index));
        pairs.filter(|pair| pair[0] == address).map(|pair| pair[1]).next().unwrap_or(address)
    }

    fn __xlf_omp_is_initial_device_i4() -> i32 { 0 }
    fn __xlf_omp_is_initial_device_i8() -> i64 { 0 }
    fn __xlf_omp_get_team_num_i4() -> i64 { gpu::block_id().into() }
    fn __xlf_omp_get_num_teams_i4() -> i64 { (*thread()).teams.into() }
    fn xlf_debug_print_int(value: *const i32) { debug_print(c"xlf DEBUG %d): %p %d\n", value.cast(), or_zero(value)) }
    fn xlf_debug_print_long(value: *const i64) { debug_print(c"xlf DEBUG %d): %p %ld\n", value.cast(), or_zero(value)) }
    fn xlf_debug_print_float(value: *const f32) {
        debug_print(c"xlf DEBUG %d): %p %f\n", value.cast(), f64::from(or_zero(value)))
    }
    fn xlf_debug_print_double(value: *const f64) {
        debug_print(c"xlf DEBUG %d): %p %f\n", value.cast(), or_zero(value))
    }
    fn xlf_debug_print_addr(address: *const u8) { debug_print(c"xlf DEBUG %d): %p \n", address, ()) }
}
