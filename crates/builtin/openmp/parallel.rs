//! Parallel regions, and the loop in which workers wait for them.

use crate::dispatch::Dispatch;
use crate::gpu::{self, variable};
use crate::state::{Mode, Task, task, thread, thread_limit};
use crate::{Caller, Ident, failure, stack, team};

/// A region's code. clang's takes each captured variable as an argument; the compiler passes one that takes their list.
type Region = unsafe extern "C" fn(caller: *const u32, thread: *const u32, captured: *mut usize);
/// The same code for workers. It asks for the list with `__kmpc_get_shared_variables`.
type Wrapper = unsafe extern "C" fn(level: u16, thread: u32);

/// What the main thread asks of the workers.
#[repr(C)]
struct Order {
    /// `None` ends the kernel.
    wrapper: Option<Wrapper>,
    captured: *mut usize,
    size: u32,
    parent: Task,
    /// Holds a short list of captured variables.
    room: [usize; ROOM],
}

const ROOM: usize = 32;

variable!(shared order: Order = __warpsmith_omp_order);

/// The life of a worker. Each region has a barrier with the main thread before it, and one after.
#[inline(always)]
pub unsafe fn serve() {
    loop {
        gpu::sync_block();
        let (Some(wrapper), size) = ((*order()).wrapper, (*order()).size) else { return };
        if gpu::thread_id() < size {
            *task() = (*order()).parent.in_region(gpu::thread_id(), size);
            (*thread()).dispatch = Dispatch::new(true);
            wrapper(0, gpu::thread_id());
        }
        gpu::sync_block();
    }
}

#[inline(always)]
pub unsafe fn dismiss_workers() {
    (*order()).wrapper = None;
    gpu::sync_block();
}

#[inline(always)]
unsafe fn hand_to_workers(wrapper: Wrapper, size: u32, captured: *mut usize, count: usize) {
    let order = order();
    let list =
        if count <= ROOM { (&raw mut (*order).room).cast() } else { stack::from_heap(count * 8).cast::<usize>() };
    for index in 0..count {
        list.add(index).write_volatile(*captured.add(index));
    }
    ((*order).wrapper, (*order).captured, (*order).size, (*order).parent) = (Some(wrapper), list, size, *task());
    team::reset();
    gpu::sync_block();
    gpu::sync_block();
    if count > ROOM {
        gpu::free(list.cast());
    }
}

#[inline(always)]
unsafe fn size_of_region(parent: &Task, condition: i32, clause: i32) -> u32 {
    let wanted = if clause > 0 { clause as u32 } else { parent.threads };
    if parent.level > 0 || condition == 0 || parent.max_active_levels == 0 {
        1
    } else if wanted == 0 {
        thread_limit()
    } else {
        wanted.min(thread_limit())
    }
}

entry_points! {
    fn __kmpc_parallel_60(
        _: Ident,
        _: Caller,
        condition: i32,
        threads: i32,
        _binding: i32,
        region: Region,
        wrapper: Option<Wrapper>,
        captured: *mut usize,
        count: usize,
        is_strict: i32,
    ) {
        let own = thread();
        let (parent, dispatch, distributes) = ((*own).task, (*own).dispatch, (*own).distributes);
        let size = size_of_region(&parent, condition, threads);
        if is_strict != 0 && condition != 0 && threads > 0 && size != threads as u32 {
            failure::stop(c"a parallel region cannot have the threads that its strict num_threads clause asks for");
        }
        if let (Mode::Generic, 2.., Some(wrapper)) = ((*own).mode, size, wrapper) {
            return hand_to_workers(wrapper, size, captured, count);
        }
        let all_are_here = (*own).mode != Mode::Generic && parent.level == 0;
        // The pieces of a `distribute parallel for` are independent, so a thread may go on to the next by itself.
        let runs_freely = (*own).mode == Mode::Spmd && distributes != 0 && size == gpu::block_size();
        let meets = all_are_here && !runs_freely;
        let number = if all_are_here { gpu::thread_id() } else { 0 };
        if all_are_here {
            (*own).ran_last = 0;
        }
        if meets {
            if number == 0 {
                team::reset();
            }
            gpu::sync_block();
        }
        if runs_freely && all_are_here || number < size {
            (*own).task = parent.in_region(number, size);
            ((*own).dispatch, (*own).distributes) = (Dispatch::new(meets), 0);
            region(&number, &number, captured);
            ((*own).task, (*own).dispatch, (*own).distributes) = (parent, dispatch, distributes);
        }
        if meets {
            gpu::sync_block();
        }
    }

    fn __kmpc_get_shared_variables(list: *mut *mut usize) { *list = (*order()).captured }
    fn __kmpc_parallel_level(_: Ident, _: Caller) -> u16 { (*task()).level as u16 }
    // Threads cannot be bound to places.
    fn __kmpc_push_proc_bind(_: Ident, _: Caller, _: i32) {}
    // The host has applied these clauses in choosing the launch's size.
    fn __kmpc_push_num_teams(_: Ident, _: Caller, _: i32, _: i32) {}
    fn __kmpc_set_thread_limit(_: Ident, _: Caller, _: i32) {}
}
