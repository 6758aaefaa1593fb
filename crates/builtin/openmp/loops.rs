//! Loops with a static schedule, over the threads of a team or the teams of a league.
//!
//! clang numbers a loop's iterations upwards in steps of one, and calls these only for a loop that has some.

use crate::state::{Mode, team_size, thread, thread_number};
use crate::{Caller, Ident, gpu};

/// The bits of a schedule that say its kind. The rest are modifiers.
pub const KIND: u32 = 0x1f;
pub const STATIC_CHUNKS: u32 = 1;
pub const SIMD_CHUNKS: u32 = 13;
const DISTRIBUTE_CHUNKS: u32 = 27;
/// The compiler gives this to both loops of a `distribute parallel for` whose threads take single iterations in turn.
/// If a team's chunk has one for each thread, the team then starts one region for all of its chunks, in which each
/// thread steps over the other teams'. Every iteration runs where it would have, in a plain grid-stride loop.
const GRID_STRIDE: u32 = 31;

/// The first iteration and the number of them that one of `parts` gets, when `last + 1` are split evenly.
#[inline(always)]
pub unsafe fn even_share(last: u64, part: u32, parts: u64) -> (u64, u64) {
    core::hint::assert_unchecked(parts != 0);
    // The first `extra + 1` parts have one iteration more. The count itself may not fit.
    let (each, extra, part) = (last / parts, last % parts, u64::from(part));
    (part * each + part.min(extra + 1), each.wrapping_add((part <= extra).into()))
}

/// What one thread or team runs of a loop, counting from the loop's first iteration.
struct Share {
    /// Its first piece. If it has none, that starts just after the loop's last iteration.
    start: u64,
    length: u64,
    /// The distance to its next piece.
    stride: u64,
    has_last: bool,
}

/// With a chunk up to this size, nothing overflows unless clang's own loop would.
const SMALL_CHUNK: u64 = 1024;

#[inline(always)]
unsafe fn share(schedule: u32, last: u64, chunk: i64, part: u32, parts: u64) -> Share {
    core::hint::assert_unchecked(parts != 0);
    if !matches!(schedule & KIND, STATIC_CHUNKS | SIMD_CHUNKS | DISTRIBUTE_CHUNKS | GRID_STRIDE) {
        let (start, length) = even_share(last, part, parts);
        let has_last = length != 0 && start + (length - 1) == last;
        return Share { start, length, stride: last.wrapping_add(1), has_last };
    }
    let (chunk, part) = (chunk.max(1) as u64, u64::from(part));
    let has_last = last / chunk % parts == part;
    if chunk <= SMALL_CHUNK {
        return Share { start: part * chunk, length: chunk, stride: parts * chunk, has_last };
    }
    let (count, chunks) = (last.wrapping_add(1), last / chunk + 1);
    let start = if part < chunks { part * chunk } else { count };
    let stride = if part + parts < chunks { parts * chunk } else { count - start };
    Share { start, length: chunk.min(count - start), stride, has_last }
}

/// Each team of a reduction ends with a long chain of dependent steps, so all should be resident at once. The host
/// launches more than that. Some room stays free for those to pass through, and a short loop is best left to half.
#[inline(always)]
unsafe fn teams_for_reduction(last: u64, chunk: u64) -> u32 {
    const RESIDENT_THREADS: u64 = 2048;
    const SHORT_LOOP_CHUNKS: u64 = 8;
    let resident = gpu::multiprocessors() * (RESIDENT_THREADS / chunk).clamp(1, 32) as u32;
    let most = resident - resident / 32;
    let chunks = last / chunk + 1;
    if chunks >= SHORT_LOOP_CHUNKS * u64::from(most) { most } else { (most / 2).min(chunks as u32).max(1) }
}

/// Teams take equally long, so a few more than the GPU holds in whole waves would cost a wave of their own.
#[inline(always)]
unsafe fn teams_in_whole_waves() -> u32 {
    /// The usual numbers of teams that a multiprocessor holds divide this.
    const FOR_EACH_MULTIPROCESSOR: u32 = 24;
    let whole = gpu::multiprocessors() * FOR_EACH_MULTIPROCESSOR;
    if gpu::grid_size().wrapping_sub(whole) < gpu::multiprocessors() { whole } else { gpu::grid_size() }
}

/// Records whether a thread has the last iteration of a worksharing loop.
#[inline(always)]
pub unsafe fn note_last(has_last: bool) {
    (*thread()).ran_last |= u32::from(has_last && (*thread()).task.level == 1);
}

macro_rules! static_loops {
    ($($for_init:ident $distribute_init:ident: $ty:ident $unsigned:ident $step:ident;)*) => {$(
        const _: () = {
            #[inline(always)]
            unsafe fn assign(
                schedule: u32,
                (has_last, lower, upper, stride): (*mut i32, *mut $ty, *mut $ty, *mut $step),
                chunk: $step,
                part: u32,
                parts: $unsigned,
            ) {
                let last = (*upper).wrapping_sub(*lower) as $unsigned;
                let share = share(schedule, last.into(), chunk.into(), part, parts.into());
                *lower = (*lower).wrapping_add(share.start as $ty);
                *upper = (*lower).wrapping_add(share.length as $ty).wrapping_sub(1);
                (*stride, *has_last) = (share.stride as $step, share.has_last.into());
            }

            entry_points! {
                fn $for_init(
                    _: Ident, _: Caller, schedule: u32,
                    has_last: *mut i32, lower: *mut $ty, upper: *mut $ty, stride: *mut $step, _: $step, chunk: $step,
                ) {
                    let teams = if schedule == GRID_STRIDE { (*thread()).strided_teams } else { 1 };
                    let threads = u64::from(teams) * u64::from(team_size());
                    assign(schedule, (has_last, lower, upper, stride), chunk, thread_number(), threads as $unsigned);
                    note_last(*has_last != 0);
                }

                fn $distribute_init(
                    _: Ident, _: Caller, schedule: u32,
                    has_last: *mut i32, lower: *mut $ty, upper: *mut $ty, stride: *mut $step, _: $step, chunk: $step,
                ) {
                    let (end, takes_all) = (*upper, schedule == GRID_STRIDE && chunk == gpu::block_size() as $step);
                    let own = thread();
                    if schedule == GRID_STRIDE && (*own).chooses_teams != 0 {
                        let last = end.wrapping_sub(*lower) as $unsigned;
                        (*own).teams = if (*own).reduces != 0 {
                            (*own).teams.min(teams_for_reduction(last.into(), chunk.max(1) as u64))
                        } else {
                            teams_in_whole_waves()
                        };
                    }
                    assign(schedule, (has_last, lower, upper, stride), chunk, gpu::block_id(), (*own).teams.into());
                    (*own).has_last = has_last;
                    ((*own).distributes, (*own).strided_teams) = (1, if takes_all { (*own).teams } else { 1 });
                    if schedule == GRID_STRIDE && (*own).chooses_teams != 0 && gpu::block_id() >= (*own).teams {
                        *lower = end.wrapping_add(1);
                    }
                    if takes_all {
                        (*upper, *stride) = (end, end.wrapping_sub(*lower).wrapping_add(1) as $step);
                    }
                }
            }
        };
    )*};
}

static_loops! {
    __kmpc_for_static_init_4 __kmpc_distribute_static_init_4: i32 u32 i32;
    __kmpc_for_static_init_4u __kmpc_distribute_static_init_4u: u32 u32 i32;
    __kmpc_for_static_init_8 __kmpc_distribute_static_init_8: i64 u64 i64;
    __kmpc_for_static_init_8u __kmpc_distribute_static_init_8u: u64 u64 i64;
}

entry_points! {
    fn __kmpc_for_static_fini(_: Ident, _: Caller) {}
    fn __kmpc_distribute_static_fini(_: Ident, _: Caller) {
        let own = thread();
        (*own).distributes = 0;
        // In SPMD mode each thread has its own copy of the team's variables, and only one of them has the last value.
        if (*own).mode == Mode::Spmd {
            *(*own).has_last &= (*own).ran_last as i32;
        }
    }
}
