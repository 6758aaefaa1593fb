//! Copies that run beside the thread, the barriers that count them, and synchronisation beyond a block.

use crate::{AtomicOp, AtomicType, Ordering, Scope, Space};

/// What an arrival does with its operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Arrival {
    /// Arrives that many times.
    Count,
    /// The same, where that is known not to complete the phase.
    CountIncomplete,
    /// Expects that many more bytes, and arrives once.
    ExpectAndArrive,
    Expect,
    /// Counts that many bytes as done.
    Complete,
}

/// Where a bulk copy reads and writes. Shared memory that is written may be another block's in the cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Direction {
    GlobalToShared,
    SharedToGlobal,
    SharedToShared,
}

/// A `barrier` is the shared address of what PTX calls an `mbarrier`. Operands are B32 unless they say otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AsyncOp {
    /// `(shared address, global address: B64, bytes to read) -> ()`: PTX's `cp.async`. The rest of `size` is zeroed.
    Copy { size: u8, bypass_l1: bool },
    /// `() -> ()`: closes a group of plain or of bulk copies.
    Commit { bulk: bool },
    /// `() -> ()`: waits until at most that many groups are unfinished. `bulk_writes` also makes bulk writes visible.
    Wait { pending: u8, bulk_writes: bool },
    /// `(barrier) -> ()`: arrives once the thread's `Copy`s are done. `extra` expects one more arrival first.
    ArriveAfterCopies { extra: bool },

    /// `(barrier, count) -> ()`
    Init,
    /// `(barrier) -> ()`
    Invalidate,
    /// `(barrier, operand) -> [state: B64]`. Without a result, the barrier may be another block's. With `leave`, later
    /// phases expect that many fewer arrivals.
    Arrive { arrival: Arrival, leave: bool, ordering: Ordering, scope: Scope },
    /// `(barrier, phase) -> Pred`: whether the phase has ended. Its parity is bit 31, as in a state's high word. With
    /// `wait`, the thread may pause for it.
    Test { wait: bool, ordering: Ordering, scope: Scope },
    /// `(state: B64) -> B32`: the arrivals that were still awaited before a `CountIncomplete`.
    PendingCount,

    /// `(to, from, bytes, [barrier, unless it writes global memory], [mask of blocks]) -> ()`: PTX's `cp.async.bulk`
    /// and `cp.reduce.async.bulk`. Global addresses are B64.
    Bulk { direction: Direction, multicast: bool, reduction: Option<(AtomicOp, AtomicType)> },
    /// `(map: B64, shared address, barrier, coordinates, [extra]) -> ()`. With `columns`, which is PTX's `.im2col`, the low
    /// half of the extra word holds the offsets, evenly spread. A multicast's mask of blocks is the high half.
    TensorLoad { multicast: bool, columns: bool },
    /// `(map: B64, shared address, coordinates) -> ()`
    TensorStore { reduction: Option<AtomicOp>, columns: bool },
    /// `(map: B64) -> ()`: drops any cached copy of a tensor map.
    ForgetTensorMap,
    /// `(cluster address, barrier, 1, 2 or 4 words) -> ()`: PTX's `st.async` and `red.async`.
    RemoteStore { reduction: Option<(AtomicOp, AtomicType)> },
    /// `() -> ()`: orders ordinary accesses to shared or global memory with bulk ones.
    ProxyFence(Space),

    /// `() -> ()`: all threads of the warp arrive at the barrier of an explicit cluster.
    ClusterArrive { release: bool },
    /// `() -> ()`: all threads of the warp wait for it, and acquire.
    ClusterWait,
    /// `() -> ()`: lets grids that depend on this one start.
    ReleaseDependents,
    /// `() -> ()`: waits for the grids that this one depends on.
    AwaitPrerequisites,
}
