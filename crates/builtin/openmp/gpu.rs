//! The instructions and driver services that the runtime is built on.

use core::arch::asm;
use core::ffi::c_char;

pub const WARP: u32 = 32;

unsafe extern "C" {
    pub fn malloc(bytes: usize) -> *mut u8;
    pub fn free(memory: *mut u8);
    pub fn vprintf(format: *const c_char, arguments: *const u8) -> i32;
    pub fn __assertfail(message: *const c_char, file: *const c_char, line: u32, function: *const c_char, width: usize);
}

/// Declares a variable that separately compiled files share, and a function that gives its address.
macro_rules! variable {
    ($(#[$attribute:meta])* $visibility:vis $space:ident $name:ident: $ty:ty = $symbol:ident) => {
        core::arch::global_asm!(
            concat!(".weak .", stringify!($space), " .align {} .b8 ", stringify!($symbol), "[{}];"),
            const align_of::<$ty>(),
            const size_of::<$ty>(),
        );
        $(#[$attribute])*
        #[inline(always)]
        $visibility unsafe fn $name() -> *mut $ty {
            let address;
            core::arch::asm!(
                concat!("cvta.", stringify!($space), ".u64 {}, ", stringify!($symbol), ";"),
                out(reg64) address,
                options(pure, nomem, nostack),
            );
            address
        }
    };
}
pub(crate) use variable;

macro_rules! special_registers {
    ($($name:ident = $register:literal;)*) => {$(
        #[inline(always)]
        pub unsafe fn $name() -> u32 {
            let value;
            asm!(concat!("mov.u32 {}, %", $register, ";"), out(reg32) value, options(pure, nomem, nostack));
            value
        }
    )*};
}

special_registers! {
    thread_id = "tid.x";
    block_size = "ntid.x";
    block_id = "ctaid.x";
    grid_size = "nctaid.x";
    multiprocessors = "nsmid";
    launch_id = "gridid";
}

#[inline(always)]
pub unsafe fn lane() -> u32 {
    thread_id() % WARP
}

#[inline(always)]
pub unsafe fn nanoseconds() -> u64 {
    let time;
    asm!("mov.u64 {}, %globaltimer;", out(reg64) time, options(nomem, nostack));
    time
}

/// The lowest `count` lanes of a warp, or all of them.
#[inline(always)]
pub unsafe fn first_lanes(count: u32) -> u32 {
    let others: u32;
    asm!("shl.b32 {}, -1, {};", out(reg32) others, in(reg32) count, options(pure, nomem, nostack));
    !others
}

#[inline(always)]
pub unsafe fn exit() -> ! {
    asm!("exit;", options(noreturn, nostack))
}

#[inline(always)]
pub unsafe fn trap() -> ! {
    asm!("trap;", options(noreturn, nostack))
}

/// Waits for every thread of the block that has not exited.
#[inline(always)]
pub unsafe fn sync_block() {
    asm!("barrier.sync 0;");
}

/// As `sync_block`, and tells whether any thread passed `true`.
#[inline(always)]
pub unsafe fn sync_block_any(holds: bool) -> bool {
    let any: u32;
    asm!(
        "{{ .reg .pred own, any; setp.ne.u32 own, {1}, 0; barrier.red.or.pred any, 0, own; selp.u32 {0}, 1, 0, any; }}",
        out(reg32) any,
        in(reg32) u32::from(holds),
    );
    any != 0
}

/// Waits for that many threads, in whole warps, while the others may wait in `sync_block`.
#[inline(always)]
pub unsafe fn sync_warps(threads: u32) {
    asm!("barrier.sync 1, {};", in(reg32) threads);
}

#[inline(always)]
pub unsafe fn sync_lanes(members: u32) {
    asm!("bar.warp.sync {};", in(reg32) members);
}

#[inline(always)]
pub unsafe fn active_lanes() -> u32 {
    let members;
    asm!("activemask.b32 {};", out(reg32) members);
    members
}

/// The members that pass the same value.
#[inline(always)]
pub unsafe fn lanes_with(value: u64, members: u32) -> u32 {
    let same;
    asm!("match.any.sync.b64 {}, {}, {};", out(reg32) same, in(reg64) value, in(reg32) members);
    same
}

#[inline(always)]
pub unsafe fn from_lane(value: u64, lane: u32, members: u32) -> u64 {
    by_halves(value, |mut half| {
        asm!("shfl.sync.idx.b32 {0}, {0}, {1}, 31, {2};", inout(reg32) half, in(reg32) lane, in(reg32) members);
        half
    })
}

#[inline(always)]
pub unsafe fn from_lane_above(mut value: u32, distance: u32, members: u32) -> u32 {
    asm!("shfl.sync.down.b32 {0}, {0}, {1}, 31, {2};", inout(reg32) value, in(reg32) distance, in(reg32) members);
    value
}

#[inline(always)]
pub fn by_halves(value: u64, map: impl Fn(u32) -> u32) -> u64 {
    u64::from(map(value as u32)) | u64::from(map((value >> 32) as u32)) << 32
}

macro_rules! space_tests {
    ($($name:ident = $space:literal;)*) => {$(
        #[inline(always)]
        pub unsafe fn $name(address: *const u8) -> bool {
            let holds: u32;
            asm!(
                concat!("{{ .reg .pred inside; isspacep.", $space, " inside, {1}; selp.u32 {0}, 1, 0, inside; }}"),
                out(reg32) holds,
                in(reg64) address.addr(),
                options(pure, nomem, nostack),
            );
            holds != 0
        }
    )*};
}

space_tests! {
    is_shared = "shared";
    is_local = "local";
}

/// Orders this thread's accesses for the other threads of its block.
#[inline(always)]
pub unsafe fn fence_block() {
    asm!("fence.acq_rel.cta;");
}

/// Orders this thread's accesses for every thread of the GPU.
#[inline(always)]
pub unsafe fn fence() {
    asm!("fence.acq_rel.gpu;");
}

/// A strong flush, as OpenMP defines it.
#[inline(always)]
pub unsafe fn flush() {
    asm!("fence.sc.gpu;");
}

#[inline(always)]
pub unsafe fn pause(nanoseconds: u32) {
    asm!("nanosleep.u32 {};", in(reg32) nanoseconds);
}

macro_rules! atomics {
    ($($name:ident($($operand:ident),*): $ty:ident in $class:ident = $text:literal;)*) => {$(
        /// Relaxed, and it gives the old value.
        #[inline(always)]
        pub unsafe fn $name(address: *mut $ty, $($operand: $ty),*) -> $ty {
            let old;
            asm!($text, out($class) old, in(reg64) address, $(in($class) $operand),*);
            old
        }
    )*};
}

atomics! {
    fetch_add(amount): u32 in reg32 = "atom.add.u32 {}, [{}], {};";
    fetch_or(bits): u32 in reg32 = "atom.or.b32 {}, [{}], {};";
    fetch_add_float(amount): f32 in reg32 = "atom.global.add.f32 {}, [{}], {};";
    compare_and_swap_word(expected, new): u32 in reg32 = "atom.global.cas.b32 {}, [{}], {}, {};";
    exchange(new): u32 in reg32 = "atom.exch.b32 {}, [{}], {};";
    compare_and_swap(expected, new): u64 in reg64 = "atom.cas.b64 {}, [{}], {}, {};";
}

#[inline(always)]
pub unsafe fn load_global(address: *const u32) -> u32 {
    let value;
    asm!("ld.relaxed.gpu.global.u32 {}, [{}];", out(reg32) value, in(reg64) address);
    value
}

/// Waits until a word that other threads change with atomics passes the test. The caller fences afterwards.
#[inline(always)]
pub unsafe fn wait_until(address: *mut u32, passes: impl Fn(u32) -> bool) {
    // In machine code a volatile load of shared memory is a plain one, which race checkers would report.
    while !passes(fetch_or(address, 0)) {
        pause(32);
    }
}
