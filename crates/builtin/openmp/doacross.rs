//! Loops whose iterations wait for each other by number: `ordered(n)` with `depend(sink)` and `depend(source)`.

use crate::state::{team_size, thread, thread_number};
use crate::{Caller, Ident, gpu, stack, team};

/// One loop of the nest. Its iterations are numbered from zero, in steps of one.
#[derive(Clone, Copy)]
#[repr(C)]
struct Dimension {
    lower: i64,
    /// clang passes the number of iterations here.
    upper: i64,
    step: i64,
}

/// On the heap, followed by the size of each dimension and then a bit for each iteration that has been posted.
#[repr(C)]
pub struct Space {
    dimensions: usize,
}

impl Space {
    #[inline(always)]
    unsafe fn sizes(space: *mut Self) -> *mut u64 {
        space.add(1).cast()
    }

    #[inline(never)]
    unsafe fn new(dimensions: *const Dimension, count: usize) -> *mut Self {
        let size = |index: usize| ((*dimensions.add(index)).upper - (*dimensions.add(index)).lower + 1).max(1) as u64;
        let words = (0..count).map(size).fold(1, u64::saturating_mul).div_ceil(64) as usize;
        let space = stack::from_heap((1 + count + words) * 8).cast::<Self>();
        (*space).dimensions = count;
        (0..count).for_each(|index| *Self::sizes(space).add(index) = size(index));
        Self::sizes(space).add(count).write_bytes(0, words);
        space
    }

    /// The word and bit of an iteration, unless it is outside the loops or one thread runs them all.
    #[inline(always)]
    unsafe fn flag(iteration: *const i64) -> Option<(*mut u32, u32)> {
        if team_size() == 1 {
            return None;
        }
        let space = (*thread()).dispatch.doacross;
        let mut number = 0;
        for index in 0..(*space).dimensions {
            let (own, size) = (*iteration.add(index) as u64, *Self::sizes(space).add(index));
            number = number * size + (own < size).then_some(own)?;
        }
        let flags = Self::sizes(space).add((*space).dimensions).cast::<u32>();
        Some((flags.add(number as usize / 32), 1 << (number % 32)))
    }
}

entry_points! {
    fn __kmpc_doacross_init(_: Ident, _: Caller, count: u32, dimensions: *const Dimension) {
        if team_size() > 1 {
            let make = || Space::new(dimensions, count as usize).cast();
            (*thread()).dispatch.doacross = team::broadcast(thread_number() == 0, make).cast();
        }
    }

    fn __kmpc_doacross_wait(_: Ident, _: Caller, iteration: *const i64) {
        if let Some((word, bit)) = Space::flag(iteration) {
            gpu::wait_until(word, |posted| posted & bit != 0);
            gpu::fence_block();
        }
    }

    fn __kmpc_doacross_post(_: Ident, _: Caller, iteration: *const i64) {
        if let Some((word, bit)) = Space::flag(iteration) {
            gpu::fence_block();
            gpu::fetch_or(word, bit);
        }
    }

    fn __kmpc_doacross_fini(_: Ident, _: Caller) {
        team::barrier();
        if team_size() > 1 && thread_number() == 0 {
            gpu::free((*thread()).dispatch.doacross.cast());
        }
    }
}
