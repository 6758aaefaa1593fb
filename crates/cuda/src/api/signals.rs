//! Stream memory operations.

use device::{Error, Result, Signal, SignalKind, Status, Work};

use super::{check_flags, unknown};
use crate::abi::In;
use crate::call::Call;
use crate::entry_points::Registry;
use crate::handles::Handle;

const WAIT_32: u32 = 1;
const WRITE_32: u32 = 2;
const WAIT_64: u32 = 4;
const WRITE_64: u32 = 5;
/// `CUstreamWaitValue_flags`.
const WAITS: [SignalKind; 4] =
    [SignalKind::WaitAtLeast, SignalKind::WaitEqual, SignalKind::WaitAnd, SignalKind::WaitNor];

/// `CUstreamBatchMemOpParams`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Operation {
    kind: u32,
    address: u64,
    value: u64,
    flags: u32,
    unused: [u64; 2],
}

pub fn register(registry: &mut Registry) {
    registry.add("cuStreamWaitValue32 cuStreamWaitValue32_v2", single::<WAIT_32>);
    registry.add("cuStreamWaitValue64 cuStreamWaitValue64_v2", single::<WAIT_64>);
    registry.add("cuStreamWriteValue32 cuStreamWriteValue32_v2", single::<WRITE_32>);
    registry.add("cuStreamWriteValue64 cuStreamWriteValue64_v2", single::<WRITE_64>);
    registry.add("cuStreamBatchMemOp cuStreamBatchMemOp_v2", |call: Call, stream, count: u32, all: In<_>, flags| {
        call.stream(stream)?.submit(work(call, all.slice(count as usize)?, flags)?)
    });
}

fn single<const KIND: u32>(call: Call, stream: Handle, address: u64, value: u64, flags: u32) -> Result<()> {
    call.stream(stream)?.submit(work(call, &[Operation { kind: KIND, address, value, flags, unused: [0; 2] }], 0)?)
}

pub fn work(call: Call, operations: &[Operation], flags: u32) -> Result<Work> {
    check_flags(flags, 0).and(Status::InvalidValue.unless(operations.len() <= 256, "the batch is too long"))?;
    let signals: Vec<Option<Signal>> = operations.iter().map(|it| it.signal()).collect::<Result<_>>()?;
    signals.iter().flatten().try_for_each(|signal| signal.check(call.device()?))?;
    Ok(Work::Signals(signals.into_iter().flatten().collect()))
}

impl Operation {
    /// `None` for a barrier: every operation here is one.
    fn signal(self) -> Result<Option<Signal>> {
        const FLUSH: u32 = 1 << 30;
        let kind = match (self.kind, self.flags) {
            (WAIT_32 | WAIT_64, 0..4) => WAITS[self.flags as usize],
            (WRITE_32 | WRITE_64, 0 | 1) => SignalKind::Write,
            (6, _) => return Ok(None),
            (3, _) | (WAIT_32 | WAIT_64, FLUSH..) => return Err(Error::unsupported("flushing remote writes")),
            _ => return unknown("there is no such memory operation or flag"),
        };
        let wide = self.kind >= WAIT_64;
        let value = if wide { self.value } else { self.value & u64::from(u32::MAX) };
        Ok(Some(Signal { kind, address: self.address, wide, value }))
    }

    /// The operation that would make a signal.
    pub fn words(Signal { kind, address, wide, value }: Signal) -> [u64; 6] {
        let wait = WAITS.iter().position(|&known| known == kind);
        let kind = [[WRITE_32, WRITE_64], [WAIT_32, WAIT_64]][usize::from(wait.is_some())][usize::from(wide)];
        [kind.into(), address, value, wait.unwrap_or(0) as u64, 0, 0]
    }
}
