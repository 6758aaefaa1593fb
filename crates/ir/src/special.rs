//! Special registers.

use crate::Type;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Axis {
    X,
    Y,
    Z,
}

/// A special register, with its PTX name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Special {
    /// `%tid`
    ThreadId(Axis),
    /// `%ntid`
    BlockSize(Axis),
    /// `%ctaid`
    BlockId(Axis),
    /// `%nctaid`
    GridSize(Axis),
    /// `%laneid`
    LaneId,
    /// `%warpid`
    WarpId,
    /// `%nwarpid`
    WarpIdCount,
    /// `%smid`
    SmId,
    /// `%nsmid`
    SmIdCount,
    /// `%gridid`
    GridId,
    /// `%lanemask_eq`
    LaneMaskEq,
    LaneMaskLt,
    LaneMaskLe,
    LaneMaskGt,
    LaneMaskGe,
    /// `%clock`
    Clock,
    /// `%clock64`
    Clock64,
    /// `%globaltimer`
    GlobalTimer,
    /// `%envreg0` to `%envreg31`
    Environment(u8),
    /// `%dynamic_smem_size`
    DynamicSharedSize,
    /// `%total_smem_size`
    TotalSharedSize,
    /// `%aggr_smem_size`
    AggregateSharedSize,
    /// `%reserved_smem_offset_begin` and `_0`: where the driver's part of shared memory starts.
    ReservedSharedStart,
    /// `%reserved_smem_offset_end`
    ReservedSharedEnd,
    /// `%reserved_smem_offset_cap`
    ReservedSharedLimit,
    /// `%reserved_smem_offset_1`: scratch space in that part, which cooperative groups use.
    ReservedSharedScratch,
    /// `%clusterid`
    ClusterId(Axis),
    /// `%nclusterid`
    ClusterCount(Axis),
    /// `%cluster_ctaid`
    BlockInCluster(Axis),
    /// `%cluster_nctaid`
    ClusterSize(Axis),
    /// `%cluster_ctarank`
    RankInCluster,
    /// `%cluster_nctarank`
    ClusterRanks,
    /// `%is_explicit_cluster`, as 0 or 1.
    ExplicitCluster,
}

impl Special {
    pub const fn ty(self) -> Type {
        match self {
            Self::GridId | Self::Clock64 | Self::GlobalTimer => Type::B64,
            _ => Type::B32,
        }
    }

    /// Whether two reads by one thread can differ.
    pub const fn is_volatile(self) -> bool {
        matches!(self, Self::Clock | Self::Clock64 | Self::GlobalTimer | Self::WarpId | Self::SmId)
    }
}
