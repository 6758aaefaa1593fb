//! The options of the cycle-level model, and the summary that it ends a run with.

use std::cmp::Reverse;

use report::{Counts, MemoryTotals, Stall, Stalls, Statistics, Traffic};
use timing::{LaunchRange, Options};

/// The summary has the kernels that took longest.
const MOST_KERNELS: usize = 10;
const MOST_STALLS: usize = 3;

#[derive(clap::Args)]
#[command(next_help_heading = "Timing options")]
pub struct TimingOptions {
    /// Run the cycle-level model
    #[arg(long)]
    pub timing: bool,
    /// Time only the kernels whose name contains this, and run the rest at full speed
    #[arg(long, value_name = "TEXT", requires = "timing")]
    timing_kernel: Vec<String>,
    /// Time only these of their launches, counted from 0 in each process: 3, 3-5 or 0,10-
    #[arg(long, value_name = "LIST", value_delimiter = ',', requires = "timing")]
    timing_launches: Vec<LaunchRange>,
    /// Put each instruction's counts and stalls in the statistics
    #[arg(long, requires = "timing")]
    per_instruction: bool,
    /// Fail if an instruction issues over a pending write on its lanes
    #[arg(long, requires = "timing")]
    monitor: bool,
}

impl TimingOptions {
    pub fn options(&self, profile: &profile::Profile) -> Result<Option<Options>, timing::Error> {
        if self.timing {
            timing::Simulator::check(profile)?;
        }
        Ok(self.timing.then(|| Options {
            kernels: self.timing_kernel.clone(),
            launches: self.timing_launches.clone(),
            monitor: self.monitor,
            per_instruction: self.per_instruction,
            watch: None,
            progress: true,
        }))
    }

    /// Two lines for each kernel.
    pub fn summary(&self, statistics: &Statistics) -> Vec<String> {
        let mut kernels = std::collections::BTreeMap::<&str, Sums>::new();
        for launch in &statistics.launches {
            let (Some(cycles), Some(timing)) = (launch.cycles, &launch.timing) else { continue };
            let sums = kernels.entry(&launch.kernel).or_default();
            sums.launches += 1;
            sums.cycles += cycles;
            sums.sm_cycles += timing.sm_cycles;
            sums.stalls += timing.stalls;
            sums.counts += timing.counts;
            sums.traffic += timing.traffic;
            sums.memory += timing.memory;
        }
        let mut kernels: Vec<_> = kernels.into_iter().collect();
        kernels.sort_by_key(|(_, sums)| Reverse(sums.cycles));
        let listed = kernels.iter().take(MOST_KERNELS);
        let mut lines: Vec<_> = listed.flat_map(|(kernel, sums)| sums.lines(kernel, &statistics.profile)).collect();
        if kernels.len() > MOST_KERNELS {
            lines.push(format!("and {} shorter kernels, which --stats lists", kernels.len() - MOST_KERNELS));
        } else if self.timing && kernels.is_empty() && !statistics.launches.is_empty() && statistics.faults.is_empty() {
            lines.push("no launch was timed: --timing-kernel and --timing-launches chose none".into());
        }
        lines
    }
}

/// Over the launches of one kernel.
#[derive(Default)]
struct Sums {
    launches: u64,
    cycles: u64,
    sm_cycles: u64,
    stalls: Stalls,
    counts: Counts,
    traffic: Traffic,
    memory: MemoryTotals,
}

impl Sums {
    fn lines(&self, kernel: &str, profile: &profile::Profile) -> [String; 2] {
        let ratio = |part: u64, whole: u64| part as f64 / whole.max(1) as f64;
        let Sums { launches, cycles, counts, traffic, memory, .. } = self;
        let slots = self.sm_cycles * u64::from(profile.core.threads / profile::WARP_SIZE);
        let headline = format!(
            "{}: {cycles} cycles ({:.1} µs) in {launches} launch{}, IPC {:.1}, occupancy {:.0}%, {:.1} lanes active",
            device::readable(kernel),
            ratio(*cycles, profile.core.clock_mhz.into()),
            if *launches == 1 { "" } else { "es" },
            ratio(counts.issued, *cycles),
            100.0 * ratio(self.stalls.total(), slots),
            ratio(counts.lanes, counts.issued),
        );
        let mut stalls: Vec<_> = self.stalls.iter().filter(|&(stall, _)| stall != Stall::Issued).collect();
        stalls.sort_by_key(|&(_, cycles)| Reverse(cycles));
        let share = |&(stall, cycles): &(Stall, u64)| {
            format!("{} {:.0}%", stall.name().replace('_', " "), 100.0 * ratio(cycles, self.stalls.total()))
        };
        let stalls = stalls.iter().take(MOST_STALLS).map(share).collect::<Vec<_>>().join(", ");
        let l2 = memory.l2();
        let details = format!(
            "  stalls: {stalls}; hits: L1 {:.0}%, L2 {:.0}%; DRAM {:.2} MB",
            100.0 * ratio(traffic.l1_hits, traffic.l1_hits + traffic.l1_misses),
            100.0 * ratio(l2.hits + l2.pending, l2.hits + l2.pending + l2.misses),
            (memory.dram_read_bytes + memory.dram_write_bytes) as f64 / 1e6,
        );
        [headline, details]
    }
}
