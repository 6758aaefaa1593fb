//! Special registers, such as `%tid.x`.

use ir::{Axis, IntCompare, Op, Special, Type, Value, Values};

use super::Lowering;
use super::operands::lane_number;
use crate::error::{Result, fail};
use crate::types::Ty;

fn by_axis(name: &str) -> Option<fn(Axis) -> Special> {
    Some(match name {
        "%tid" => Special::ThreadId,
        "%ntid" => Special::BlockSize,
        "%ctaid" => Special::BlockId,
        "%nctaid" => Special::GridSize,
        "%clusterid" => Special::ClusterId,
        "%nclusterid" => Special::ClusterCount,
        "%cluster_ctaid" => Special::BlockInCluster,
        "%cluster_nctaid" => Special::ClusterSize,
        _ => return None,
    })
}

fn scalar(name: &str) -> Option<Special> {
    Some(match name {
        "%laneid" => Special::LaneId,
        "%warpid" => Special::WarpId,
        "%nwarpid" => Special::WarpIdCount,
        "%smid" => Special::SmId,
        "%nsmid" => Special::SmIdCount,
        "%gridid" => Special::GridId,
        "%lanemask_eq" => Special::LaneMaskEq,
        "%lanemask_lt" => Special::LaneMaskLt,
        "%lanemask_le" => Special::LaneMaskLe,
        "%lanemask_gt" => Special::LaneMaskGt,
        "%lanemask_ge" => Special::LaneMaskGe,
        "%clock" => Special::Clock,
        "%clock64" | "%clock_hi" => Special::Clock64,
        "%globaltimer" | "%globaltimer_lo" | "%globaltimer_hi" => Special::GlobalTimer,
        "%dynamic_smem_size" => Special::DynamicSharedSize,
        "%total_smem_size" => Special::TotalSharedSize,
        "%aggr_smem_size" => Special::AggregateSharedSize,
        "%reserved_smem_offset_begin" | "%reserved_smem_offset_0" => Special::ReservedSharedStart,
        "%reserved_smem_offset_end" => Special::ReservedSharedEnd,
        "%reserved_smem_offset_cap" => Special::ReservedSharedLimit,
        "%reserved_smem_offset_1" => Special::ReservedSharedScratch,
        "%cluster_ctarank" => Special::RankInCluster,
        "%cluster_nctarank" => Special::ClusterRanks,
        "%is_explicit_cluster" => Special::ExplicitCluster,
        _ => Special::Environment(name.strip_prefix("%envreg")?.parse().ok().filter(|&number| number < 32)?),
    })
}

fn is_counter(name: &str) -> bool {
    matches!(name.strip_suffix("_64").unwrap_or(name).as_bytes(), [b'%', b'p', b'm', b'0'..=b'7'])
}

impl Lowering<'_, '_> {
    /// Reads a register such as `%tid` as a whole, if that is what comes next.
    #[inline]
    pub(super) fn special_vector(&mut self, ty: Ty, count: u32) -> Option<Values> {
        let mut after = self.cursor;
        let special =
            (count == 4 && ty.holder() == Type::B32 && after.at_name()).then(|| by_axis(after.name().ok()?))??;
        self.cursor = after;
        let axes = [Axis::X, Axis::Y, Axis::Z].map(|axis| self.b.emit(Op::Special(special(axis)), &[]));
        Some(axes.into_iter().chain([self.b.b32(0)]).collect())
    }

    /// The value of a name that nothing declares.
    pub(super) fn special(&mut self, name: &str, at: usize, ty: Ty) -> Result<Value> {
        let special = match by_axis(name) {
            Some(special) => match self.cursor.dotted_if(lane_number) {
                Some(3) if ty != Ty::Pred => return Ok(self.b.constant(ty.holder(), 0)),
                Some(axis @ 0..3) => special([Axis::X, Axis::Y, Axis::Z][axis as usize]),
                _ => fail!(at, "`{name}` needs `.x`, `.y` or `.z`"),
            },
            // PTX leaves what the performance counters count undefined.
            None if ty != Ty::Pred && is_counter(name) => return Ok(self.b.constant(ty.holder(), 0)),
            None if name == "%current_graph_exec" => fail!(at, "`{name}` is not supported"),
            None => scalar(name).ok_or_else(|| Self::undeclared(name, at))?,
        };
        let value = self.b.emit(Op::Special(special), &[]);
        Ok(match (special.ty(), ty.holder()) {
            (_, Type::Pred) if special == Special::ExplicitCluster => self.b.compare(IntCompare::Ne, false, value, 0),
            (Type::B64, Type::B32) if name.ends_with("_hi") => self.b.high(value),
            (Type::B64, Type::B32) => self.b.low(value),
            (held, wanted) if held == wanted => value,
            _ => fail!(at, "`{name}` cannot be read as {ty}"),
        })
    }
}
