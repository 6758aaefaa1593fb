//! What the threads of a parallel region share, and the constructs that synchronise them.

use crate::gpu::{self, WARP, variable};
use crate::state::{Mode, task, team_size, thread, thread_number};
use crate::{Caller, Ident, failure};

/// Counters that start at zero in each parallel region, and only go up.
#[repr(C)]
pub struct Team {
    /// How many iterations have been handed out, over all dynamic and guided loops.
    pub claimed: u64,
    /// How many iterations have ended, over all ordered loops.
    pub ordered: u32,
    /// How many threads have come to a barrier that the hardware cannot keep, and how many such barriers are over.
    arrived: u32,
    barriers: u32,
    /// What one thread hands to the others, between two barriers.
    message: *mut u8,
}

variable!(pub shared team: Team = __warpsmith_omp_team);

/// One thread calls this, while no other is in a parallel region.
#[inline(always)]
pub unsafe fn reset() {
    let team = team();
    ((*team).claimed, (*team).ordered, (*team).arrived, (*team).barriers) = (0, 0, 0, 0);
}

/// Waits for the other threads of the innermost parallel region.
#[inline(always)]
pub unsafe fn barrier() {
    if (*task()).level != 1 {
    } else if (*thread()).mode != Mode::Generic && team_size() == gpu::block_size() {
        gpu::sync_block();
    } else {
        barrier_among(team_size());
    }
}

/// A barrier for the first threads of a block. The hardware counts only whole warps.
#[inline(never)]
unsafe fn barrier_among(size: u32) {
    if size == 1 {
    } else if size < WARP {
        gpu::sync_lanes(gpu::first_lanes(size));
    } else if size.is_multiple_of(WARP) {
        gpu::sync_warps(size);
    } else {
        let (arrived, barriers) = (&raw mut (*team()).arrived, &raw mut (*team()).barriers);
        let round = gpu::fetch_or(barriers, 0);
        gpu::fence_block();
        if gpu::fetch_add(arrived, 1) + 1 == size {
            gpu::exchange(arrived, 0);
            gpu::fence_block();
            gpu::fetch_add(barriers, 1);
        }
        gpu::wait_until(barriers, |now| now != round);
        gpu::fence_block();
    }
}

/// Gives every thread of the team what `make` gives the one that `sends`. No thread may send again before a barrier.
#[inline(always)]
pub unsafe fn broadcast(sends: bool, make: impl FnOnce() -> *mut u8) -> *mut u8 {
    if sends {
        (*team()).message = make();
    }
    barrier();
    (*team()).message
}

type CopyList = unsafe extern "C" fn(to: *mut *mut u8, from: *mut *mut u8);

/// The ABI does not give the sizes of `copyprivate` variables.
const COPYPRIVATE_BYTES: usize = 4096;
const GUARD: u64 = 0x5741_5250_534d_4954;

/// Copies variables that are on this thread's stack, which no other can read, to the heap. It gives their list.
#[inline(never)]
unsafe fn publish(list: *mut *mut u8, count: usize, copy: CopyList) -> *mut u8 {
    let (header, stride) = ((count * 8).next_multiple_of(16), COPYPRIVATE_BYTES + 16);
    let memory = crate::stack::from_heap(header + count * stride);
    let place = |index: usize| memory.add(header + index * stride);
    let guard = |index: usize| place(index).add(COPYPRIVATE_BYTES).cast::<u64>();
    // The assignment operator of a C++ class may read its target.
    memory.cast::<u64>().write_bytes(0, (header + count * stride) / 8);
    for index in 0..count {
        let own = *list.add(index);
        *memory.cast::<*mut u8>().add(index) = if gpu::is_local(own) { place(index) } else { own };
        *guard(index) = GUARD;
    }
    copy(memory.cast(), list);
    if (0..count).any(|index| guard(index).read_volatile() != GUARD) {
        failure::stop(c"a copyprivate variable is larger than the limit of 4096 bytes");
    }
    memory
}

entry_points! {
    fn __kmpc_barrier(_: Ident, _: Caller) { barrier() }
    fn __kmpc_barrier_simple_spmd(_: Ident, _: Caller) { gpu::sync_block() }
    fn __kmpc_flush(_: Ident) { gpu::flush() }
    fn __kmpc_warp_active_thread_mask() -> u64 { gpu::active_lanes().into() }
    fn __kmpc_syncwarp(members: u64) { gpu::sync_lanes(members as u32) }

    fn __kmpc_master(_: Ident, _: Caller) -> i32 { (thread_number() == 0).into() }
    fn __kmpc_end_master(_: Ident, _: Caller) {}
    fn __kmpc_masked(_: Ident, _: Caller, filter: u32) -> i32 { (thread_number() == filter).into() }
    fn __kmpc_end_masked(_: Ident, _: Caller) {}
    fn __kmpc_single(_: Ident, _: Caller) -> i32 { (thread_number() == 0).into() }
    fn __kmpc_end_single(_: Ident, _: Caller) {}

    fn __kmpc_copyprivate(_: Ident, _: Caller, bytes: usize, list: *mut *mut u8, copy: CopyList, sends: i32) {
        if team_size() == 1 {
            return;
        }
        let published = broadcast(sends != 0, || publish(list, bytes / 8, copy));
        if sends == 0 {
            copy(list, published.cast());
        }
        barrier();
        if sends != 0 {
            gpu::free(published);
        }
    }

    // cancel-var is false, so nothing is ever cancelled.
    fn __kmpc_cancel(_: Ident, _: Caller, _: i32) -> i32 { 0 }
    fn __kmpc_cancellationpoint(_: Ident, _: Caller, _: i32) -> i32 { 0 }
    fn __kmpc_cancel_barrier(_: Ident, _: Caller) -> i32 {
        barrier();
        0
    }
}
