//! Whether any thread of this process could still change what a waiting kernel reads.

use std::fs;

/// The names of the executor's helpers, and of the thread that starts a context's forgotten streams.
const HELPER: &str = "warpsmith";
const WATCHER: &str = "warpsmith-watch";

pub(crate) fn thread_id() -> u64 {
    thread_local! {
        // SAFETY: it has no preconditions.
        static ID: u64 = unsafe { libc::gettid() } as u64;
    }
    ID.with(|&id| id)
}

/// Whether every thread waits, with no time limit, for another thread of the process. The one that is `driving` the
/// launch, its helpers and so many `watchers` do not count. Where Linux does not tell, the answer is no.
pub(crate) fn others_are_asleep(driving: u64, mut watchers: u32) -> bool {
    let Ok(entries) = fs::read_dir("/proc/self/task") else { return false };
    let threads: Vec<u64> = entries.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    threads.iter().filter(|&&thread| thread != driving).all(|thread| {
        let read = |file| fs::read_to_string(format!("/proc/self/task/{thread}/{file}")).unwrap_or_default();
        match read("comm").trim_end() {
            WATCHER => watchers.checked_sub(1).map(|left| watchers = left).is_some(),
            // The main thread of the `warpsmith` command has that name too.
            HELPER if *thread != u64::from(std::process::id()) => true,
            _ => waits_for_one_of(&read("syscall"), &threads),
        }
    })
}

/// Reads a line of `/proc/PID/task/TID/syscall`: the call's number, then its arguments in hexadecimal.
fn waits_for_one_of(call: &str, threads: &[u64]) -> bool {
    let mut words = call.split_whitespace();
    let is_futex = words.next().and_then(|number| number.parse().ok()) == Some(libc::SYS_futex);
    let arguments: Vec<u64> = words.filter_map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok()).collect();
    let &[_, operation, value, timeout, ..] = &arguments[..] else { return false };
    // Another process can wake a futex that is not private, unless it is a join, which waits on a thread's id.
    is_futex && timeout == 0 && (operation & libc::FUTEX_PRIVATE_FLAG as u64 != 0 || threads.contains(&value))
}
