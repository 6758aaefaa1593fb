//! Storage that lasts for a launch. A timing model keeps thousands of warps at once, and on huge pages they cost few faults.

use std::sync::Mutex;

use super::backing::Backing;

/// Up to this much comes from the heap, which is quicker for a small launch.
const FROM_HEAP: usize = 512 << 10;
const CHUNK: usize = 2 << 20;

#[derive(Default)]
pub(crate) struct Arena(Mutex<Chunks>);

#[derive(Default)]
struct Chunks {
    chunks: Vec<Backing>,
    /// What is left of the last, and what has been asked for in all.
    left: usize,
    asked: usize,
}

impl Arena {
    /// Zeros that live as long as the arena, and are aligned if every size is; or none, if the heap should give them.
    pub fn take(&self, bytes: usize) -> Option<*mut u8> {
        let mut state = self.0.lock().ok()?;
        state.asked += bytes;
        if state.asked <= FROM_HEAP || bytes > CHUNK {
            return None;
        } else if state.left < bytes {
            state.chunks.push(Backing::zeroed(CHUNK)?);
            state.left = CHUNK;
        }
        state.left -= bytes;
        Some(state.chunks.last()?.start().wrapping_add(state.left))
    }
}
