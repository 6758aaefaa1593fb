//! The start and end of a target region.

use crate::dispatch::Dispatch;
use crate::gpu::{self, WARP};
use crate::state::{Mode, Task, Thread, thread, workers};
use crate::{Ident, parallel};

/// The start of a `*_kernel_environment` variable, which the compiler treats as constant.
#[repr(C)]
struct Environment {
    uses_state_machine: u8,
    may_nest: u8,
    mode: u8,
    /// The least and the most. The teams are zero if there is no `num_teams` clause.
    threads: [i32; 2],
    teams: [i32; 2],
    /// The size of what is reduced across teams.
    reduction_bytes: u32,
}

const GENERIC: u8 = 1;
const SPMD: u8 = 2;

/// What the host prepares for each launch of a kernel that reduces across teams. The counters start at zero.
#[repr(C)]
pub struct Launch {
    pub arrived: u32,
    pub finished: u32,
    pub records: *mut u8,
}

/// Tells a thread to run the region's code.
const RUN: i32 = -1;

entry_points! {
    fn __kmpc_target_init(environment: *const Environment, launch: *mut Launch) -> i32 {
        let mode = match (*environment).mode & (GENERIC | SPMD) {
            GENERIC => Mode::Generic,
            SPMD => Mode::Spmd,
            _ => Mode::Guarded,
        };
        *thread() = Thread {
            mode,
            teams: gpu::grid_size(),
            chooses_teams: ((*environment).teams[1] == 0).into(),
            reduces: ((*environment).reduction_bytes != 0).into(),
            distributes: 0,
            strided_teams: 1,
            ran_last: 1,
            members: 0,
            stack_used: 0,
            launch,
            has_last: core::ptr::null_mut(),
            task: Task::INITIAL,
            dispatch: Dispatch::new(false),
        };
        let main = (gpu::block_size() - 1) & !(WARP - 1);
        if mode == Mode::Generic && gpu::thread_id() != main {
            if gpu::thread_id() < workers() {
                parallel::serve();
            }
            gpu::exit();
        }
        RUN
    }

    fn __kmpc_target_deinit() {
        if (*thread()).mode == Mode::Generic {
            parallel::dismiss_workers();
        }
    }

    fn __kmpc_global_thread_num(_: Ident) -> u32 { crate::state::thread_number() }
    fn __kmpc_is_spmd_exec_mode() -> i8 { ((*thread()).mode != Mode::Generic).into() }
    fn __kmpc_get_hardware_thread_id_in_block() -> u32 {
        // LLVM asks this before each store that it leaves to thread 0. Others may still be reading the old value.
        if (*thread()).mode == Mode::Guarded && (*thread()).task.level == 0 {
            gpu::sync_block();
        }
        gpu::thread_id()
    }
    fn __kmpc_get_hardware_num_threads_in_block() -> u32 { gpu::block_size() }
    fn __kmpc_get_hardware_num_blocks() -> u32 { gpu::grid_size() }
    fn __kmpc_get_warp_size() -> u32 { WARP }
}
