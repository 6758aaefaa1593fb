//! Reductions within a team and across teams. clang supplies the code that moves and combines the variables.

use crate::Ident;
use crate::gpu::{self, WARP};
use crate::state::{Mode, task, team_size, thread, thread_number};

/// Pointers to a thread's private copies.
type List = *mut u8;
/// Fetches the copies of the lane that is `distance` above, and combines them with its own if `lane` and `rule` say so.
type Shuffle = unsafe extern "C" fn(own: List, lane: u16, distance: u16, rule: u16);
/// Moves the copies of lane 0 of warp `n` to thread `n`. The whole team calls it.
type Gather = unsafe extern "C" fn(own: List, warps: u32);
/// Copies or combines between the private copies and one record of a buffer.
type Transfer = unsafe extern "C" fn(records: *mut u8, record: u32, own: List);

/// The rule under which only even lanes combine. `lane` then serves as a switch.
const EVEN_LANES: u16 = 2;

/// Combines into lane 0 the copies of those lanes, of the first `width`, that are below `count`.
#[inline(always)]
unsafe fn fold_warp(own: List, shuffle: Shuffle, count: u32, width: u32) {
    let step = |distance: u32| shuffle(own, (gpu::lane() + distance >= count).into(), distance as u16, EVEN_LANES);
    if width > 4 {
        step(16);
        step(8);
        step(4);
    }
    step(2);
    step(1);
}

/// Combines into thread 0 the copies of the first `count` threads. The whole team calls it.
#[inline(always)]
unsafe fn fold_team(own: List, shuffle: Shuffle, gather: Gather, count: u32) {
    let (size, before) = (team_size(), gpu::thread_id() & !(WARP - 1));
    (*thread()).members = gpu::first_lanes(size - before);
    fold_warp(own, shuffle, count.saturating_sub(before).min(WARP), WARP);
    if count > WARP {
        let warps = count.div_ceil(WARP);
        gather(own, warps);
        if before == 0 {
            (*thread()).members = !0;
            fold_warp(own, shuffle, warps, warps);
        }
    }
}

/// Puts a team's result into the buffer, and tells whether it was the last to do so.
#[inline(always)]
unsafe fn deposit(records: *mut u8, length: u32, own: List, store: Transfer, combine: Transfer) -> bool {
    let launch = (*thread()).launch;
    // Teams take turns at the records in the order that they arrive, so none waits for one that has not started.
    let ticket =
        if (*thread()).teams <= length { gpu::block_id() } else { gpu::fetch_add(&raw mut (*launch).arrived, 1) };
    if ticket < length {
        store(records, ticket, own);
    } else {
        let record = ticket % length.max(1);
        while gpu::load_global(&raw const (*launch).finished) < ticket - record {
            gpu::pause(256);
        }
        gpu::fence();
        combine(records, record, own);
    }
    gpu::fence();
    let is_last = gpu::fetch_add(&raw mut (*launch).finished, 1) + 1 == (*thread()).teams;
    if is_last {
        gpu::fence();
    }
    is_last
}

#[inline(always)]
unsafe fn leads_team() -> bool {
    gpu::block_id() < (*thread()).teams && ((*thread()).mode == Mode::Generic || gpu::thread_id() == 0)
}

entry_points! {
    fn __kmpc_shuffle_int32(value: u32, distance: u16, _width: u16) -> u32 {
        gpu::from_lane_above(value, distance.into(), (*thread()).members)
    }

    fn __kmpc_shuffle_int64(value: u64, distance: u16, _width: u16) -> u64 {
        gpu::by_halves(value, |half| gpu::from_lane_above(half, distance.into(), (*thread()).members))
    }

    /// It gives 1 to the thread whose copies then hold the team's result.
    fn __kmpc_nvptx_parallel_reduce_nowait_v2(
        _: Ident, _bytes: u64, own: List, shuffle: Shuffle, gather: Gather,
    ) -> i32 {
        if team_size() > 1 {
            fold_team(own, shuffle, gather, team_size());
        }
        (thread_number() == 0).into()
    }

    // The compiler calls these two in place of a reduction across teams.
    fn __warpsmith_omp_leads_team() -> i32 { leads_team().into() }
    fn __warpsmith_omp_add_float(total: *mut f32, amount: f32) {
        // The atomic takes subnormal numbers for zero. Next to anything this large, that changes nothing.
        if amount.abs() >= 1e-30 {
            gpu::fetch_add_float(total, amount);
            return;
        }
        let mut seen = gpu::load_global(total.cast());
        loop {
            let (old, new) = (seen, (f32::from_bits(seen) + amount).to_bits());
            if new != old {
                seen = gpu::compare_and_swap_word(total.cast(), old, new);
            }
            if seen == old {
                break;
            }
        }
    }

    fn __kmpc_reduction_get_fixed_buffer() -> *mut u8 { (*(*thread()).launch).records }

    /// A team's result is in its main thread's copies, or thread 0's. It gives 1 to the thread that ends up with all.
    fn __kmpc_nvptx_teams_reduce_nowait_v2(
        _: Ident,
        records: *mut u8,
        length: u32,
        _bytes: u64,
        own: List,
        shuffle: Shuffle,
        gather: Gather,
        store: Transfer,
        combine_into_record: Transfer,
        load: Transfer,
        combine_from_record: Transfer,
    ) -> i32 {
        let is_alone = (*thread()).mode == Mode::Generic;
        let (number, size) = if is_alone { (0, 1) } else { (gpu::thread_id(), gpu::block_size()) };
        if (*thread()).teams == 1 || gpu::block_id() >= (*thread()).teams {
            return leads_team().into();
        }
        let is_last = number == 0 && deposit(records, length, own, store, combine_into_record);
        if !(if is_alone { is_last } else { gpu::sync_block_any(is_last) }) {
            return 0;
        }
        // Where the threads share one set of copies, thread 0 must do without the others.
        let count = (*thread()).teams.min(length);
        let helpers = if (*thread()).mode == Mode::Spmd { size.min(count) } else { 1 };
        if number < helpers {
            load(records, number, own);
            let mut record = number + helpers;
            while record < count {
                combine_from_record(records, record, own);
                record += helpers;
            }
        }
        if (*thread()).mode == Mode::Spmd {
            let parent = *task();
            *task() = parent.in_region(number, size);
            fold_team(own, shuffle, gather, helpers);
            *task() = parent;
        }
        (number == 0).into()
    }
}
