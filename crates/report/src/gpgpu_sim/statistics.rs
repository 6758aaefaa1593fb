//! Statistics under GPGPU-Sim's names and in its layout, for the scripts that search its output.
//!
//! As there, a block follows each launch, and what is not named for one launch adds up from the start of the run.

use std::io::{self, Write};

use profile::WARP_SIZE;

use crate::analysis::{SECTOR, share};
use crate::{MemoryTotals, Sectors, Stall, Statistics, Timing, Totals};

#[derive(Default)]
struct SoFar {
    totals: Totals,
    blocks: u64,
    host_seconds: f64,
    active_lanes: Vec<u64>,
    /// A scheduler's cycles without an issue: for a busy unit, with no warp to take, and for an operand.
    unused_slots: [u64; 3],
}

/// Writes the blocks of the launches that were timed. Scripts take a run without the last line for one that crashed.
pub fn write_statistics(statistics: &Statistics, has_ended_well: bool, out: &mut impl Write) -> io::Result<()> {
    let core = &statistics.profile.core;
    let bandwidth = |memory: &MemoryTotals, cycles: u64| {
        share(memory.l2().total() * SECTOR, cycles) * f64::from(core.clock_mhz) / 1000.0
    };
    let mut so_far = SoFar { active_lanes: vec![0; WARP_SIZE as usize + 1], ..SoFar::default() };
    for (launch, number) in statistics.launches.iter().zip(1..) {
        let (Some(cycles), Some(timing)) = (launch.cycles, &launch.timing) else { continue };
        so_far.totals.add(launch);
        so_far.blocks += launch.grid.into_iter().map(u64::from).product::<u64>();
        so_far.host_seconds += launch.host_seconds;
        so_far.add(timing, core.partitions.into());
        let totals @ Totals { counts, memory, .. } = &so_far.totals;

        writeln!(out, "kernel_name = {} ", launch.kernel.replace(char::is_control, " "))?;
        writeln!(out, "kernel_launch_uid = {number} ")?;
        writeln!(out, "gpu_sim_cycle = {cycles}\ngpu_sim_insn = {}", timing.counts.lanes)?;
        writeln!(out, "gpu_ipc = {:12.4}", share(timing.counts.lanes, cycles))?;
        writeln!(out, "gpu_tot_sim_cycle = {}\ngpu_tot_sim_insn = {}", totals.cycles, counts.lanes)?;
        writeln!(out, "gpu_tot_ipc = {:12.4}", share(counts.lanes, totals.cycles))?;
        writeln!(out, "gpu_tot_issued_cta = {}", so_far.blocks)?;
        writeln!(out, "gpu_occupancy = {:.4}% ", 100.0 * timing.occupancy)?;
        writeln!(out, "gpu_tot_occupancy = {:.4}% ", 100.0 * totals.occupancy(&statistics.profile))?;
        writeln!(out, "L2_BW  = {:12.4} GB/Sec", bandwidth(&timing.memory, cycles))?;
        writeln!(out, "L2_BW_total  = {:12.4} GB/Sec", bandwidth(memory, totals.cycles))?;
        write_core_caches(memory, out)?;
        writeln!(out, "gpgpu_n_tot_thrd_icount = {}", counts.issued * u64::from(WARP_SIZE))?;
        writeln!(out, "gpgpu_n_tot_w_icount = {}", counts.issued)?;
        writeln!(out, "gpgpu_n_shmem_bkconflict = {}", counts.wavefronts.saturating_sub(counts.ideal_wavefronts))?;
        let [busy, idle, waiting] = so_far.unused_slots;
        write!(out, "Warp Occupancy Distribution:\nStall:{busy}\tW0_Idle:{idle}\tW0_Scoreboard:{waiting}")?;
        so_far
            .active_lanes
            .iter()
            .enumerate()
            .skip(1)
            .try_for_each(|(lanes, count)| write!(out, "\tW{lanes}:{count}"))?;
        writeln!(out, "\ntotal dram reads = {}", memory.dram_read_bytes / SECTOR)?;
        writeln!(out, "total dram writes = {}", memory.dram_write_bytes / SECTOR)?;
        write_l2(memory, out)?;
        so_far.write_speed(core.clock_mhz, out)?;
    }
    if has_ended_well { writeln!(out, "GPGPU-Sim: *** exit detected ***") } else { Ok(()) }
}

impl SoFar {
    fn add(&mut self, timing: &Timing, partitions: u64) {
        self.active_lanes.iter_mut().zip(&timing.active_lanes).for_each(|(sum, count)| *sum += count);
        // We count stalls by warp and not by scheduler, so the empty slots are divided in the warps' proportions.
        let unused = (timing.sm_cycles * partitions).saturating_sub(timing.counts.issued);
        let stalled =
            timing.warp_cycles.saturating_sub(timing.stalls[Stall::Issued] + timing.stalls[Stall::NotSelected]);
        let part = |reasons: &[Stall]| {
            (unused as f64 * share(reasons.iter().map(|&stall| timing.stalls[stall]).sum(), stalled)) as u64
        };
        let busy = part(&[Stall::PipeBusy, Stall::MemoryThrottle]);
        let waiting = part(&[Stall::FixedLatency, Stall::ShortLatency, Stall::LongLatency, Stall::Tensor]);
        let slots = [busy, unused.saturating_sub(busy + waiting), waiting];
        self.unused_slots.iter_mut().zip(slots).for_each(|(sum, slots)| *sum += slots);
    }

    fn write_speed(&self, clock_mhz: u32, out: &mut impl Write) -> io::Result<()> {
        let whole = self.host_seconds.ceil().max(1.0) as u64;
        let (days, hours, minutes, seconds) = (whole / 86_400, whole / 3600 % 24, whole / 60 % 60, whole % 60);
        writeln!(
            out,
            "\ngpgpu_simulation_time = {days} days, {hours} hrs, {minutes} min, {seconds} sec ({whole} sec)"
        )?;
        let rate = |count: u64| (count as f64 / self.host_seconds) as u64;
        writeln!(out, "gpgpu_simulation_rate = {} (inst/sec)", rate(self.totals.counts.lanes))?;
        writeln!(out, "gpgpu_simulation_rate = {} (cycle/sec)", rate(self.totals.cycles))?;
        writeln!(
            out,
            "gpgpu_silicon_slowdown = {}x\n",
            u64::from(clock_mhz) * 1_000_000 / rate(self.totals.cycles).max(1)
        )
    }
}

fn write_core_caches(memory: &MemoryTotals, out: &mut impl Write) -> io::Result<()> {
    let data = [
        ("GLOBAL_ACC_R", memory.l1_global_reads),
        ("LOCAL_ACC_R", memory.l1_local_reads),
        ("GLOBAL_ACC_W", memory.l1_global_writes),
        ("LOCAL_ACC_W", memory.l1_local_writes),
    ];
    let constant = Sectors { hits: memory.constant_hits, pending: 0, misses: memory.constant_misses };
    let mut all = Sectors::default();
    data.iter().for_each(|&(_, sectors)| all += sectors);
    write_totals("\tL1D", all, out)?;
    write_totals("\tL1C", constant, out)?;
    write_breakdown("Total_core_cache_stats", data.into_iter().chain([("CONST_ACC_R", constant)]), out)
}

fn write_l2(memory: &MemoryTotals, out: &mut impl Write) -> io::Result<()> {
    // GPGPU-Sim sends an atomic as a read.
    let mut reads = memory.l2_reads;
    reads += memory.l2_atomics;
    write_totals("L2", memory.l2(), out)?;
    write_breakdown("L2_cache_stats", [("GLOBAL_ACC_R", reads), ("GLOBAL_ACC_W", memory.l2_writes)], out)
}

fn write_totals(cache: &str, sectors: Sectors, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "{cache}_total_cache_accesses = {}", sectors.total())?;
    writeln!(out, "{cache}_total_cache_misses = {}", sectors.misses)?;
    writeln!(out, "{cache}_total_cache_miss_rate = {:.4}", share(sectors.misses, sectors.total()))?;
    writeln!(out, "{cache}_total_cache_pending_hits = {}", sectors.pending)
}

fn write_breakdown<'a>(
    cache: &str,
    kinds: impl IntoIterator<Item = (&'a str, Sectors)>,
    out: &mut impl Write,
) -> io::Result<()> {
    writeln!(out, "{cache}:")?;
    for (kind, sectors) in kinds {
        // MSHR_HIT is not part of the total. A miss of a sector is a MISS here, whether or not its line is present.
        let Sectors { hits, pending, misses } = sectors;
        let outcomes = [("HIT", hits), ("HIT_RESERVED", pending), ("MISS", misses), ("SECTOR_MISS", 0)];
        for (outcome, count) in outcomes.into_iter().chain([("MSHR_HIT", pending), ("TOTAL_ACCESS", sectors.total())]) {
            writeln!(out, "\t{cache}_breakdown[{kind}][{outcome}] = {count}")?;
        }
    }
    Ok(())
}
