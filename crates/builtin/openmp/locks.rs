//! Locks and critical sections. They hold across teams, and among the lanes of one warp.

use crate::state::task;
use crate::{Caller, Ident, gpu};

/// Zero when it is free. It has the size of `omp_lock_t`, but a critical section's is only aligned as this is.
type Lock = *mut u32;
/// Zero when it is free. Otherwise its owner, with the count of its acquisitions in the low bits.
type NestLock = *mut u64;

const COUNT_BITS: u32 = 16;
const COUNT: u64 = (1 << COUNT_BITS) - 1;

/// GPUs have no atomics on a thread's own stack, where no other thread could contend anyway.
#[inline(always)]
unsafe fn exchange(lock: Lock, new: u32) -> u32 {
    if gpu::is_local(lock.cast()) { lock.replace(new) } else { gpu::exchange(lock, new) }
}

#[inline(always)]
unsafe fn try_lock(lock: Lock) -> bool {
    let is_taken = exchange(lock, 1) == 0;
    if is_taken {
        gpu::fence();
    }
    is_taken
}

/// Waits longer after each failure, which leaves the memory system to the owner.
#[inline(always)]
unsafe fn keep_trying(mut succeeds: impl FnMut() -> bool) {
    let mut nanoseconds = 32;
    while !succeeds() {
        gpu::pause(nanoseconds);
        nanoseconds = (2 * nanoseconds).min(4096);
    }
}

#[inline(never)]
unsafe fn lock(lock: Lock) {
    keep_trying(|| try_lock(lock));
}

#[inline(always)]
unsafe fn unlock(lock: Lock) {
    gpu::fence();
    exchange(lock, 0);
}

/// Tells apart the tasks that are running, in this launch and in others.
#[inline(always)]
unsafe fn owner() -> u64 {
    let block = gpu::block_id().wrapping_add(gpu::launch_id().wrapping_mul(0x9e37_79b9)) & 0x0fff_ffff;
    (u64::from(block) << 20 | u64::from(gpu::thread_id() << 10 | (*task()).depth & 0x3ff)) << COUNT_BITS
}

#[inline(always)]
unsafe fn compare_and_swap(lock: NestLock, expected: u64, new: u64) -> u64 {
    if !gpu::is_local(lock.cast()) {
        gpu::compare_and_swap(lock, expected, new)
    } else if *lock == expected {
        lock.replace(new)
    } else {
        *lock
    }
}

/// It gives the new count, or zero if another task owns the lock.
#[inline(never)]
unsafe fn try_nest_lock(lock: NestLock, owner: u64) -> i32 {
    let old = compare_and_swap(lock, 0, owner + 1);
    if old == 0 {
        gpu::fence();
    } else if old & !COUNT != owner {
        return 0;
    } else if old & COUNT == COUNT {
        crate::failure::stop(c"a nested lock was set more than the limit of 65535 times");
    } else {
        compare_and_swap(lock, old, old + 1);
    }
    (old & COUNT) as i32 + 1
}

entry_points! {
    fn __kmpc_critical(_: Ident, _: Caller, name: Lock) { lock(name) }
    fn __kmpc_critical_with_hint(_: Ident, _: Caller, name: Lock, _: u32) { lock(name) }
    fn __kmpc_end_critical(_: Ident, _: Caller, name: Lock) { unlock(name) }

    fn omp_init_lock(own: Lock) { *own = 0 }
    fn omp_init_lock_with_hint(own: Lock, _: u32) { *own = 0 }
    fn omp_destroy_lock(_: Lock) {}
    fn omp_set_lock(own: Lock) { lock(own) }
    fn omp_unset_lock(own: Lock) { unlock(own) }
    fn omp_test_lock(own: Lock) -> i32 { try_lock(own).into() }

    fn omp_init_nest_lock(own: NestLock) { *own = 0 }
    fn omp_init_nest_lock_with_hint(own: NestLock, _: u32) { *own = 0 }
    fn omp_destroy_nest_lock(_: NestLock) {}
    fn omp_set_nest_lock(own: NestLock) { keep_trying(|| try_nest_lock(own, owner()) != 0) }
    fn omp_test_nest_lock(own: NestLock) -> i32 { try_nest_lock(own, owner()) }
    fn omp_unset_nest_lock(own: NestLock) {
        gpu::fence();
        let old = compare_and_swap(own, owner() + 1, 0);
        if old & COUNT > 1 {
            compare_and_swap(own, old, old - 1);
        }
    }
}
