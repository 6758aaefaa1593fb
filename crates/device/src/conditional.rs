//! Graph nodes that run their bodies or not, by a value that kernels set.

use std::sync::Arc;

use crate::{Buffer, Context, Fill, MemoryKind, Place, Result, Schedule, Work};

/// A word of device memory. Its address is the handle that kernels pass to `cudaGraphSetConditional`.
#[derive(Clone)]
pub struct Condition {
    word: Arc<Buffer>,
    /// Sets the value that it has at the start of each launch, if there is one.
    pub(crate) reset: Option<Work>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Control {
    /// The first body if the value is not 0, and else the second, if there is one.
    If,
    While,
    /// The body that the value numbers, if there is one.
    Switch,
}

/// The bodies are graphs while they can be edited, and then schedules.
#[derive(Clone)]
pub struct Conditional<Body> {
    pub control: Control,
    pub handle: u64,
    pub bodies: Vec<Body>,
}

impl Condition {
    pub fn new(context: &Context, default: Option<u32>) -> Result<Condition> {
        let word = Arc::new(context.allocate_buffer(MemoryKind::Device, 4, "a graph's condition")?);
        let reset = |value| Fill::new(context.device(), Place::device(word.address()), value, 4, [4, 1, 1]);
        Ok(Condition { reset: default.map(reset).transpose()?.map(Work::Fill), word })
    }

    pub fn handle(&self) -> u64 {
        self.word.address()
    }
}

impl Conditional<Schedule> {
    pub(crate) fn perform(&self, context: &Context, stream: u64) -> Result<()> {
        loop {
            let mut value = [0; 4];
            context.device().0.space.memory.read(self.handle, &mut value)?;
            let value = u32::from_le_bytes(value) as usize;
            let chosen = if self.control == Control::Switch { value } else { usize::from(value == 0) };
            let Some(body) = self.bodies.get(chosen) else { return Ok(()) };
            body.steps().try_for_each(|work| work.perform(context, stream))?;
            if self.control != Control::While || context.check().is_err() {
                return Ok(());
            }
        }
    }
}
