//! What each thread knows: its place in the nest of regions, and the control variables of the task that it runs.

use crate::dispatch::Dispatch;
use crate::gpu::{self, WARP, variable};
use crate::kernel::Launch;

#[derive(Clone, Copy, PartialEq)]
#[repr(u32)]
pub enum Mode {
    /// One thread runs the sequential code, and hands parallel regions to workers.
    Generic,
    /// Every thread runs the sequential code, which has no effects and holds one parallel construct.
    Spmd,
    /// Every thread runs the sequential code, in which LLVM has left the effects to thread 0.
    Guarded,
}

#[repr(C)]
pub struct Thread {
    pub mode: Mode,
    /// How many blocks serve as teams, and whether the runtime may still lower that.
    pub teams: u32,
    pub chooses_teams: u32,
    /// The kernel ends with a reduction across teams.
    pub reduces: u32,
    /// It is in a `distribute` loop, and not in a parallel region there.
    pub distributes: u32,
    /// How many teams' chunks that loop's threads step over, if its schedule is `loops::GRID_STRIDE`.
    pub strided_teams: u32,
    /// It has run the last iteration of that loop's latest chunk.
    pub ran_last: u32,
    /// The lanes that take part in the shuffles of the current reduction.
    pub members: u32,
    /// The bytes in use of its part of the shared stack.
    pub stack_used: u32,
    pub launch: *mut Launch,
    /// Where clang looks, after a `distribute` loop, to see whether to copy out the lastprivate variables.
    pub has_last: *mut i32,
    pub task: Task,
    pub dispatch: Dispatch,
}

/// A task's data environment. A new task starts with a copy of its parent's.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Task {
    /// How many parallel regions enclose it.
    pub level: u32,
    /// The thread's number in the outermost region, and the size of that region's team.
    pub outer_thread: u32,
    pub outer_size: u32,
    /// How many tasks on this thread have started and not ended, before this one.
    pub depth: u32,
    pub is_explicit: u32,
    pub is_final: u32,
    /// nthreads-var, or zero for as many as there are.
    pub threads: u32,
    pub dynamic: u32,
    pub max_active_levels: u32,
    pub schedule: u32,
    pub chunk: i32,
    pub default_device: i32,
    pub allocator: usize,
}

variable!(pub local thread: Thread = __warpsmith_omp_thread);

#[inline(always)]
pub unsafe fn task() -> *mut Task {
    &raw mut (*thread()).task
}

impl Task {
    pub const INITIAL: Self = Self {
        level: 0,
        outer_thread: 0,
        outer_size: 1,
        depth: 0,
        is_explicit: 0,
        is_final: 0,
        threads: 0,
        dynamic: 0,
        max_active_levels: 1,
        schedule: crate::dispatch::STATIC,
        // Neighbouring threads then touch neighbouring memory.
        chunk: 1,
        default_device: 0,
        allocator: crate::allocators::DEFAULT,
    };

    /// The implicit task of a parallel region that this task has met.
    #[inline(always)]
    pub fn in_region(self, thread: u32, size: u32) -> Self {
        let (outer_thread, outer_size) =
            if self.level == 0 { (thread, size) } else { (self.outer_thread, self.outer_size) };
        let (level, depth) = (self.level + 1, self.depth + 1);
        Self { level, outer_thread, outer_size, depth, is_explicit: 0, is_final: 0, ..self }
    }

    /// The number of the thread that runs its ancestor at that level.
    #[inline(always)]
    pub fn thread_at(&self, level: u32) -> u32 {
        if level == 1 { self.outer_thread } else { 0 }
    }

    #[inline(always)]
    pub fn size_at(&self, level: u32) -> u32 {
        if level == 1 { self.outer_size } else { 1 }
    }
}

#[inline(always)]
pub unsafe fn thread_number() -> u32 {
    (*task()).thread_at((*task()).level)
}

#[inline(always)]
pub unsafe fn team_size() -> u32 {
    (*task()).size_at((*task()).level)
}

/// The threads that wait for parallel regions in generic mode. The host adds a warp for the main thread.
#[inline(always)]
pub unsafe fn workers() -> u32 {
    gpu::block_size().saturating_sub(WARP)
}

/// The most threads that a parallel region can have.
#[inline(always)]
pub unsafe fn thread_limit() -> u32 {
    if (*thread()).mode == Mode::Generic { workers().max(1) } else { gpu::block_size() }
}
