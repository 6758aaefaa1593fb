//! Loops whose threads ask for each piece: dynamic, guided and runtime schedules, and ordered loops.
//!
//! The iterations of a region's loops are numbered on from one loop to the next. The team's counters then need no
//! resetting between loops, so a thread may start the next while others are still in this one.

use crate::gpu;
use crate::loops::{KIND, SIMD_CHUNKS, STATIC_CHUNKS, even_share, note_last};
use crate::state::{task, team_size, thread, thread_number};
use crate::team::{self, team};
use crate::{Caller, Ident};

/// The values of `omp_sched_t`.
pub const STATIC: u32 = 1;
pub const DYNAMIC: u32 = 2;
pub const GUIDED: u32 = 3;
pub const AUTO: u32 = 4;
pub const MONOTONIC: u32 = 1 << 31;

/// An implicit task's progress through the loops of its region.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Dispatch {
    /// The team's counters have been reset for this region.
    is_ready: u32,
    kind: u32,
    is_ordered: u32,
    /// What the team's count of ordered iterations is at this loop's start, and when the current iteration may go.
    ordered_base: u32,
    turn: u32,
    /// What the team's count of claimed iterations is at this loop's start.
    base: u64,
    /// The number that clang gives the first iteration.
    lower: u64,
    count: u64,
    chunk: u64,
    /// With a static schedule, the start of the thread's next piece. Otherwise the most that it knows to be claimed.
    next: u64,
    pub doacross: *mut crate::doacross::Space,
}

impl Dispatch {
    #[inline(always)]
    pub fn new(is_ready: bool) -> Self {
        let (is_ready, doacross) = (is_ready.into(), core::ptr::null_mut());
        Self {
            is_ready,
            kind: 0,
            is_ordered: 0,
            ordered_base: 0,
            turn: 0,
            base: 0,
            lower: 0,
            count: 0,
            chunk: 0,
            next: 0,
            doacross,
        }
    }
}

#[inline(always)]
unsafe fn own() -> *mut Dispatch {
    &raw mut (*thread()).dispatch
}

/// The `omp_sched_t` and chunk size that one of clang's schedules means. A chunk of zero splits the loop evenly.
#[inline(always)]
unsafe fn resolve(schedule: u32, chunk: i64) -> (u32, u64) {
    const DYNAMIC_CHUNKS: u32 = 3;
    const GUIDED_CHUNKS: u32 = 4;
    const RUNTIME: u32 = 5;
    const AUTOMATIC: u32 = 6;
    const GUIDED_SIMD: u32 = 14;
    const RUNTIME_SIMD: u32 = 15;
    let chunk = chunk.max(1) as u64;
    match (schedule & KIND, (*task()).schedule & !MONOTONIC) {
        (STATIC_CHUNKS | SIMD_CHUNKS, _) => (STATIC, chunk),
        (DYNAMIC_CHUNKS, _) => (DYNAMIC, chunk),
        (GUIDED_CHUNKS | GUIDED_SIMD, _) => (GUIDED, chunk),
        (AUTOMATIC, _) | (RUNTIME | RUNTIME_SIMD, AUTO) => (STATIC, 1),
        (RUNTIME | RUNTIME_SIMD, kind) => (kind, (*task()).chunk as u64),
        _ => (STATIC, 0),
    }
}

#[inline(always)]
unsafe fn start(schedule: u32, lower: u64, count: u64, chunk: i64) {
    const ORDERED: u32 = 1 << 6;
    let (own, number, size) = (own(), thread_number(), team_size());
    let (kind, chunk) = if size == 1 { (STATIC, 0) } else { resolve(schedule, chunk) };
    if (*own).is_ready == 0 && (kind != STATIC || schedule & ORDERED != 0 && size > 1) {
        team::barrier();
        if number == 0 {
            team::reset();
        }
        team::barrier();
        (*own).is_ready = 1;
    }
    ((*own).kind, (*own).lower, (*own).count, (*own).chunk) = (kind, lower, count, chunk.min(count));
    (*own).next = if kind == STATIC { u64::from(number).saturating_mul((*own).chunk) } else { 0 };
    (*own).is_ordered = schedule & ORDERED;
}

/// Claims a piece for each lane that asks along with this one, with one atomic for them all. It gives this lane's.
#[inline(never)]
unsafe fn claim(base: u64, count: u64, chunk: u64, mut claimed: u64, guided_among: u32) -> (u64, u64) {
    let members = gpu::lanes_with(base, gpu::active_lanes());
    let leader = members.trailing_zeros();
    let mut length = 0;
    while gpu::lane() == leader && claimed < count {
        let left = count - claimed;
        length = left.checked_div(2 * u64::from(guided_among)).unwrap_or(0).max(chunk);
        let end = claimed + length.saturating_mul(members.count_ones().into()).min(left);
        let seen = gpu::compare_and_swap(&raw mut (*team()).claimed, base + claimed, base + end) - base;
        if seen == claimed {
            break;
        }
        claimed = seen;
    }
    let (claimed, length) = (gpu::from_lane(claimed, leader, members), gpu::from_lane(length, leader, members));
    let rank = (members & gpu::first_lanes(gpu::lane())).count_ones();
    (claimed.saturating_add(length.saturating_mul(rank.into())), length)
}

/// The first and last iterations of the thread's next piece, and whether that ends the loop.
#[inline(always)]
unsafe fn next_piece() -> Option<(u64, u64, bool)> {
    let (own, size) = (own(), team_size());
    let Dispatch { kind, is_ordered, base, count, chunk, next, lower, .. } = *own;
    let (start, length) = match kind {
        STATIC if next >= count => (count, 0),
        STATIC if chunk == 0 => {
            (*own).next = count;
            even_share(count - 1, thread_number(), size.into())
        }
        STATIC => {
            (*own).next = next.saturating_add(chunk.saturating_mul(size.into()));
            (next, chunk)
        }
        _ => {
            let piece = claim(base, count, chunk, next, if kind == GUIDED { size } else { 0 });
            (*own).next = piece.0.saturating_add(piece.1);
            piece
        }
    };
    if start >= count {
        (*own).base += if kind == STATIC { 0 } else { count };
        (*own).ordered_base = (*own).ordered_base.wrapping_add(if is_ordered != 0 { count as u32 } else { 0 });
        return None;
    }
    (*own).turn = (*own).ordered_base.wrapping_add(start as u32);
    let last = start + (length.min(count - start) - 1);
    Some((lower.wrapping_add(start), lower.wrapping_add(last), last == count - 1))
}

#[inline(always)]
unsafe fn wait_for_turn() {
    let turn = (*own()).turn;
    if team_size() > 1 {
        gpu::wait_until(&raw mut (*team()).ordered, |ended| ended == turn);
        gpu::fence_block();
    }
}

/// An iteration that has no ordered region must still take its turn.
#[inline(always)]
unsafe fn end_ordered_iteration() {
    wait_for_turn();
    (*own()).turn = (*own()).turn.wrapping_add(1);
    if team_size() > 1 {
        gpu::exchange(&raw mut (*team()).ordered, (*own()).turn);
    }
}

macro_rules! dispatched_loops {
    ($($init:ident $next:ident $fini:ident: $ty:ident $unsigned:ident $step:ident;)*) => {$(entry_points! {
        fn $init(_: Ident, _: Caller, schedule: u32, lower: $ty, upper: $ty, _: $step, chunk: $step) {
            let count = if upper < lower { 0 } else { u64::from(upper.wrapping_sub(lower) as $unsigned) + 1 };
            start(schedule, lower as u64, count, chunk.into());
        }

        fn $next(_: Ident, _: Caller, is_last: *mut i32, lower: *mut $ty, upper: *mut $ty, stride: *mut $step) -> i32 {
            let Some((first, last, ends)) = next_piece() else { return 0 };
            (*lower, *upper, *stride, *is_last) = (first as $ty, last as $ty, 1, ends.into());
            note_last(ends);
            1
        }

        fn $fini(_: Ident, _: Caller) { end_ordered_iteration() }
    })*};
}

dispatched_loops! {
    __kmpc_dispatch_init_4 __kmpc_dispatch_next_4 __kmpc_dispatch_fini_4: i32 u32 i32;
    __kmpc_dispatch_init_4u __kmpc_dispatch_next_4u __kmpc_dispatch_fini_4u: u32 u32 i32;
    __kmpc_dispatch_init_8 __kmpc_dispatch_next_8 __kmpc_dispatch_fini_8: i64 u64 i64;
    __kmpc_dispatch_init_8u __kmpc_dispatch_next_8u __kmpc_dispatch_fini_8u: u64 u64 i64;
}

entry_points! {
    fn __kmpc_dispatch_deinit(_: Ident, _: Caller) {}
    fn __kmpc_ordered(_: Ident, _: Caller) { wait_for_turn() }
    fn __kmpc_end_ordered(_: Ident, _: Caller) {}
}
