//! What a GPU can do at most, and how much of that a launch used.

use profile::{Profile, WARP_SIZE};
use serde::Serialize;

use super::SECTOR;
use crate::{Arithmetic, Launch};

/// Bytes that the L1 cache, or shared memory, delivers in a cycle.
const L1_WIDTH: u64 = 128;

/// For the whole GPU, in one cycle of its cores.
#[derive(Serialize)]
pub struct Peaks {
    /// In the order of [`Arithmetic::ALL`].
    pub flops: [f64; 4],
    pub instructions: f64,
    /// Bytes.
    pub l1: f64,
    pub l2: f64,
    pub dram: f64,
}

impl Peaks {
    /// The kind of arithmetic that would take longest at its peak, and its operations.
    pub fn main_arithmetic(&self, flops: [u64; 4]) -> Option<(Arithmetic, u64)> {
        let time = |&(kind, flops): &(Arithmetic, u64)| flops as f64 / self.flops[kind as usize];
        Arithmetic::ALL
            .into_iter()
            .zip(flops)
            .filter(|&(_, flops)| flops > 0)
            .max_by(|a, b| time(a).total_cmp(&time(b)))
    }

    pub fn of(profile: &Profile) -> Peaks {
        let Profile { core, pipeline, memory, .. } = profile;
        let partitions = f64::from(core.count * core.partitions);
        let multiply_adds = |interval: u32| 2.0 * f64::from(WARP_SIZE) / f64::from(interval);
        let has_groups = profile.arch.sm == 90;
        let tensor = 2.0 * f64::from(if has_groups { pipeline.group_tensor_rate } else { pipeline.tensor_rate });
        let [half, single, double] =
            [pipeline.half_interval, pipeline.fma_interval, pipeline.double_interval].map(multiply_adds);
        Peaks {
            flops: [2.0 * half, single, double, tensor].map(|flops| flops * partitions),
            instructions: partitions,
            l1: f64::from(core.count) * L1_WIDTH as f64,
            l2: profile.l2.bandwidth.into(),
            // Data moves on both edges of the memory's clock.
            dram: 2.0 * f64::from(memory.clock_mhz) * f64::from(memory.bus_bits / 8) / f64::from(core.clock_mhz),
        }
    }
}

/// How busy one unit was.
pub struct Load {
    /// As it stands in a sentence.
    pub unit: String,
    pub share: f64,
    /// More work for it comes from more sectors.
    pub moves_sectors: bool,
}

/// The cycles of a launch without those that start and end it.
pub(super) fn working_cycles(profile: &Profile, cycles: u64) -> u64 {
    cycles.saturating_sub((profile.pipeline.launch_latency + profile.pipeline.finish_latency).into()).max(1)
}

/// The units of an SM are measured while it has a block, and the others while any has.
pub(super) fn loads(profile: &Profile, launch: &Launch) -> Vec<Load> {
    let (Some(cycles), Some(timing)) = (launch.cycles, &launch.timing) else { return Vec::new() };
    let (peaks, memory, links) = (Peaks::of(profile), &timing.memory, &profile.interconnect);
    let sm_cycles = timing.sm_cycles.max(1) as f64;
    let cycles = (working_cycles(profile, cycles) as f64).max(sm_cycles / f64::from(profile.core.count));
    let partition_cycles = sm_cycles * f64::from(profile.core.partitions);
    let bytes = |sectors: u64| (sectors * SECTOR) as f64;
    let inward = bytes(memory.l2_reads.total()) / f64::from(links.reply_bandwidth);
    let outward = bytes(memory.l2_writes.total() + memory.l2_atomics.total()) / f64::from(links.request_bandwidth);
    let blocks = launch.grid.into_iter().map(f64::from).product::<f64>();
    let fixed = [
        ("block dispatch", 100.0 * blocks / f64::from(profile.pipeline.dispatch_rate) / cycles, false),
        ("instruction issue", timing.counts.issued as f64 / partition_cycles, false),
        ("shared memory", timing.counts.wavefronts as f64 / sm_cycles, false),
        ("the L1 cache", bytes(timing.counts.sectors) / L1_WIDTH as f64 / sm_cycles, true),
        ("the links to the L2", inward.max(outward) / sm_cycles, true),
        ("the L2 cache", bytes(memory.l2().total()) / peaks.l2 / cycles, true),
        ("DRAM", (memory.dram_read_bytes + memory.dram_write_bytes) as f64 / peaks.dram / cycles, true),
    ];
    let fixed = fixed.into_iter().map(|(unit, share, moves_sectors)| (unit.to_owned(), share, moves_sectors));
    let named = |pipe: &str| match pipe {
        "alu" | "fma" => format!("the {} pipe", pipe.to_uppercase()),
        "memory" => "the load/store pipe".into(),
        _ => format!("the {pipe} pipe"),
    };
    let pipes = timing.pipes.iter().map(|(pipe, &busy)| (named(pipe), busy as f64 / partition_cycles, false));
    let all = fixed.chain(pipes).filter(|&(_, share, _)| share > 0.0);
    let mut loads: Vec<_> =
        all.map(|(unit, share, moves_sectors)| Load { unit, share: share.min(1.0), moves_sectors }).collect();
    loads.sort_by(|a, b| b.share.total_cmp(&a.share));
    loads
}
