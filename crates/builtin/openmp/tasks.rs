//! Explicit tasks. Each runs to its end when it is made, which meets every dependence and leaves none to wait for.

use crate::state::{Task, task};
use crate::{Caller, Ident, stack};

type Routine = unsafe extern "C" fn(caller: Caller, task: *mut Descriptor) -> i32;
/// Initialises the private variables of a copy of a taskloop's task.
type Duplicate = unsafe extern "C" fn(copy: *mut Descriptor, original: *mut Descriptor, is_last: i32);

/// The start of clang's record of a task. Its private variables follow, and then pointers to the shared ones.
#[repr(C)]
struct Descriptor {
    shared: *mut u8,
    routine: Routine,
    part: i32,
    destructors: Routine,
}

/// Lies just before a descriptor.
#[repr(C, align(16))]
struct Header {
    /// Of the whole allocation.
    bytes: u32,
    flags: u32,
    /// While an undeferred task runs.
    parent: *mut Task,
}

const FINAL: u32 = 2;
const HAS_DESTRUCTORS: u32 = 8;
/// Flags of our own. An untied task ends each of its parts by submitting itself again.
const STARTED: u32 = 1 << 30;
const SUBMITTED_AGAIN: u32 = 1 << 31;

#[inline(always)]
unsafe fn header(descriptor: *mut Descriptor) -> *mut Header {
    descriptor.cast::<Header>().sub(1)
}

/// Makes the task the current one, and gives its parent.
#[inline(always)]
unsafe fn begin(descriptor: *mut Descriptor) -> Task {
    let (parent, flags) = (*task(), &raw mut (*header(descriptor)).flags);
    *flags |= STARTED;
    let is_final = parent.is_final | u32::from(*flags & FINAL != 0);
    *task() = Task { depth: parent.depth + 1, is_explicit: 1, is_final, ..parent };
    parent
}

#[inline(always)]
unsafe fn run_other_parts(descriptor: *mut Descriptor) {
    let flags = &raw mut (*header(descriptor)).flags;
    while *flags & SUBMITTED_AGAIN != 0 {
        *flags &= !SUBMITTED_AGAIN;
        ((*descriptor).routine)(0, descriptor);
    }
}

#[inline(always)]
unsafe fn destroy(descriptor: *mut Descriptor) {
    if (*header(descriptor)).flags & HAS_DESTRUCTORS != 0 {
        ((*descriptor).destructors)(0, descriptor);
    }
    stack::pop(header(descriptor).cast(), (*header(descriptor)).bytes as usize);
}

#[inline(never)]
unsafe fn submit(descriptor: *mut Descriptor) {
    let flags = &raw mut (*header(descriptor)).flags;
    *flags |= SUBMITTED_AGAIN;
    if *flags & STARTED == 0 {
        let parent = begin(descriptor);
        run_other_parts(descriptor);
        destroy(descriptor);
        *task() = parent;
    }
}

#[inline(never)]
unsafe fn allocate(flags: u32, own_bytes: usize, shared_bytes: usize, routine: Routine) -> *mut Descriptor {
    let own_bytes = own_bytes.next_multiple_of(8);
    let bytes = size_of::<Header>() + own_bytes + shared_bytes.next_multiple_of(8);
    let header = stack::push(bytes).cast::<Header>();
    let descriptor = header.add(1).cast::<Descriptor>();
    // A taskloop copies all of it, and checkers report the copying of padding that nothing wrote.
    (0..bytes / 8).for_each(|word| header.cast::<u64>().add(word).write_volatile(0));
    ((*header).bytes, (*header).flags) = (bytes as u32, flags);
    ((*descriptor).shared, (*descriptor).routine, (*descriptor).part) =
        (descriptor.byte_add(own_bytes).cast(), routine, 0);
    descriptor
}

/// How a taskloop is split.
const GRAINSIZE: i32 = 1;
const NUM_TASKS: i32 = 2;

#[inline(never)]
unsafe fn taskloop(
    pattern: *mut Descriptor,
    (lower, upper, step): (*mut u64, *mut u64, i64),
    (split, amount, is_strict): (i32, u64, bool),
    duplicate: Option<Duplicate>,
) {
    // clang numbers the iterations upwards from zero, so an empty loop ends at -1.
    let (step, amount) = (step.max(1) as u64, amount.max(1));
    let count = if (*upper as i64) < *lower as i64 { 0 } else { (*upper - *lower) / step + 1 };
    let tasks = match split {
        GRAINSIZE if is_strict => count.div_ceil(amount),
        GRAINSIZE => (count / amount).max(1),
        NUM_TASKS => amount,
        _ => 1,
    }
    .min(count);
    let (bytes, mut done) = ((*header(pattern)).bytes as usize, 0);
    for index in 0..tasks {
        let left = count - done;
        let length =
            if split == GRAINSIZE && is_strict { amount.min(left) } else { left.div_ceil((tasks - index).max(1)) };
        let memory = stack::push(bytes).cast::<u64>();
        (0..bytes / 8).for_each(|word| memory.add(word).write_volatile(*header(pattern).cast::<u64>().add(word)));
        let copy = memory.cast::<Header>().add(1).cast::<Descriptor>();
        let moved = move |field: *mut u8| copy.byte_offset(field.byte_offset_from(pattern));
        (*copy).shared = moved((*pattern).shared).cast();
        *moved(lower.cast()).cast() = *lower + done * step;
        *moved(upper.cast()).cast() = *lower + (done + length - 1) * step;
        done += length;
        if let Some(duplicate) = duplicate {
            duplicate(copy, pattern, (done == count).into());
        }
        submit(copy);
    }
    destroy(pattern);
}

type Dependences = *const u8;

entry_points! {
    fn __kmpc_omp_task_alloc(
        _: Ident, _: Caller, flags: u32, own_bytes: usize, shared_bytes: usize, routine: Routine,
    ) -> *mut Descriptor {
        allocate(flags, own_bytes, shared_bytes, routine)
    }

    fn __kmpc_omp_task(_: Ident, _: Caller, descriptor: *mut Descriptor) -> i32 {
        submit(descriptor);
        0
    }

    fn __kmpc_omp_task_with_deps(
        _: Ident, _: Caller, descriptor: *mut Descriptor, _: i32, _: Dependences, _: i32, _: Dependences,
    ) -> i32 {
        submit(descriptor);
        0
    }

    /// clang calls the task's routine itself, between this and `complete_if0`. The parent waits on the shared stack.
    fn __kmpc_omp_task_begin_if0(_: Ident, _: Caller, descriptor: *mut Descriptor) {
        let parent = stack::push(size_of::<Task>()).cast::<Task>();
        *parent = begin(descriptor);
        (*header(descriptor)).parent = parent;
    }

    fn __kmpc_omp_task_complete_if0(_: Ident, _: Caller, descriptor: *mut Descriptor) {
        run_other_parts(descriptor);
        let parent = (*header(descriptor)).parent;
        *task() = *parent;
        stack::pop(parent.cast(), size_of::<Task>());
        destroy(descriptor);
    }

    fn __kmpc_taskloop(
        _: Ident, _: Caller, pattern: *mut Descriptor, _condition: i32, lower: *mut u64, upper: *mut u64, step: i64,
        _no_group: i32, split: i32, amount: u64, duplicate: Option<Duplicate>,
    ) {
        taskloop(pattern, (lower, upper, step), (split, amount, false), duplicate)
    }

    fn __kmpc_taskloop_5(
        _: Ident, _: Caller, pattern: *mut Descriptor, _condition: i32, lower: *mut u64, upper: *mut u64, step: i64,
        _no_group: i32, split: i32, amount: u64, is_strict: i32, duplicate: Option<Duplicate>,
    ) {
        taskloop(pattern, (lower, upper, step), (split, amount, is_strict != 0), duplicate)
    }

    fn __kmpc_omp_taskwait(_: Ident, _: Caller) -> i32 { 0 }
    fn __kmpc_omp_taskyield(_: Ident, _: Caller, _: i32) -> i32 { 0 }
    fn __kmpc_omp_wait_deps(_: Ident, _: Caller, _: i32, _: Dependences, _: i32, _: Dependences) {}
    fn __kmpc_omp_taskwait_deps_51(_: Ident, _: Caller, _: i32, _: Dependences, _: i32, _: Dependences, _: i32) {}
    fn __kmpc_omp_reg_task_with_affinity(_: Ident, _: Caller, _: *mut Descriptor, _: i32, _: *const u8) -> i32 { 0 }
    fn __kmpc_taskgroup(_: Ident, _: Caller) {}
    fn __kmpc_end_taskgroup(_: Ident, _: Caller) {}

    // The tasks of a reduction run one after another on one thread, so they can all update the original.
    fn __kmpc_taskred_init(_: Caller, _: i32, items: *mut u8) -> *mut u8 { items }
    fn __kmpc_taskred_modifier_init(_: Ident, _: Caller, _: i32, _: i32, items: *mut u8) -> *mut u8 { items }
    fn __kmpc_task_reduction_modifier_fini(_: Ident, _: Caller, _: i32) {}
    fn __kmpc_task_reduction_get_th_data(_: Caller, _group: *mut u8, original: *mut u8) -> *mut u8 { original }
}
