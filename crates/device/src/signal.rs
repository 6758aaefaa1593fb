//! Stream memory operations: a stream writes a word, or waits until one has some value.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::time::Duration;

use crate::{Context, Device, Result, Status};

const LONGEST_NAP: Duration = Duration::from_millis(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SignalKind {
    Write,
    /// The comparison is cyclic.
    WaitAtLeast,
    WaitEqual,
    /// Until some bit is set in both.
    WaitAnd,
    /// Until some bit is clear in both.
    WaitNor,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Signal {
    pub kind: SignalKind,
    pub address: u64,
    /// The word has 64 bits, and not 32.
    pub wide: bool,
    pub value: u64,
}

/// For what nothing announces, such as another process's store.
pub(crate) fn poll_until(mut done: impl FnMut() -> bool) {
    let mut nap = Duration::from_micros(10);
    while !done() {
        std::thread::sleep(nap);
        nap = LONGEST_NAP.min(nap * 2);
    }
}

impl Signal {
    fn bytes(&self) -> u64 {
        if self.wide { 8 } else { 4 }
    }

    pub fn check(&self, device: &Device) -> Result<()> {
        Status::InvalidValue.unless(self.address.is_multiple_of(self.bytes()), "the word is not aligned")?;
        Ok(device.0.space.memory.range(self.address, self.bytes()).map(drop)?)
    }

    pub(crate) fn perform(&self, context: &Context) -> Result<()> {
        self.check(context.device())?;
        let (_alive, word) = context.device().0.space.memory.range(self.address, self.bytes())?;
        // SAFETY: the word is aligned, and lies in an allocation that is held.
        let narrow = || unsafe { AtomicU32::from_ptr(word.cast()) };
        // SAFETY: as above.
        let wide = || unsafe { AtomicU64::from_ptr(word.cast()) };
        let load = || if self.wide { wide().load(Ordering::Acquire) } else { narrow().load(Ordering::Acquire).into() };
        if matches!(self.kind, SignalKind::Write) {
            context.device().note_write(self.address, None, self.bytes());
        }
        match self.kind {
            SignalKind::Write if self.wide => wide().store(self.value, Ordering::Release),
            SignalKind::Write => narrow().store(self.value as u32, Ordering::Release),
            _ => poll_until(|| self.is_met_by(load()) || context.check().is_err()),
        }
        Ok(())
    }

    fn is_met_by(&self, word: u64) -> bool {
        let all = u64::MAX >> (64 - 8 * self.bytes());
        match self.kind {
            SignalKind::Write => true,
            SignalKind::WaitAtLeast => word.wrapping_sub(self.value) & all <= all / 2,
            SignalKind::WaitEqual => word == self.value & all,
            SignalKind::WaitAnd => word & self.value != 0,
            SignalKind::WaitNor => !(word | self.value) & all != 0,
        }
    }
}
