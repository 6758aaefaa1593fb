//! The options of the cycle-level model, and the summary that it ends a run with.

use std::cmp::Reverse;

use report::{Stall, Statistics, Totals};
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
        let mut kernels = std::collections::BTreeMap::<&str, Totals>::new();
        for launch in statistics.launches.iter().filter(|launch| launch.timing.is_some()) {
            kernels.entry(&launch.kernel).or_default().add(launch);
        }
        let mut kernels: Vec<_> = kernels.into_iter().collect();
        kernels.sort_by_key(|(_, sums)| Reverse(sums.cycles));
        let listed = kernels.iter().take(MOST_KERNELS);
        let mut lines: Vec<_> = listed.flat_map(|(kernel, sums)| lines_of(kernel, sums, &statistics.profile)).collect();
        if kernels.len() > MOST_KERNELS {
            lines.push(format!("and {} shorter kernels, which --stats lists", kernels.len() - MOST_KERNELS));
        } else if self.timing && kernels.is_empty() && !statistics.launches.is_empty() && statistics.faults.is_empty() {
            lines.push("no launch was timed: --timing-kernel and --timing-launches chose none".into());
        }
        lines
    }
}

/// The summary of one kernel.
fn lines_of(kernel: &str, sums: &Totals, profile: &profile::Profile) -> [String; 2] {
    let ratio = |part: u64, whole: u64| part as f64 / whole.max(1) as f64;
    let Totals { launches, cycles, counts, .. } = sums;
    let headline = format!(
        "{}: {cycles} cycles ({:.1} µs) in {launches} launch{}, IPC {:.1}, occupancy {:.0}%, {:.1} lanes active",
        device::readable(kernel),
        ratio(*cycles, profile.core.clock_mhz.into()),
        if *launches == 1 { "" } else { "es" },
        ratio(counts.issued, *cycles),
        100.0 * sums.occupancy(profile),
        ratio(counts.lanes, counts.issued),
    );
    let mut stalls: Vec<_> = sums.stalls.iter().filter(|&(stall, _)| stall != Stall::Issued).collect();
    stalls.sort_by_key(|&(_, cycles)| Reverse(cycles));
    let share = |&(stall, cycles): &(Stall, u64)| {
        format!("{} {:.0}%", stall.name().replace('_', " "), 100.0 * ratio(cycles, sums.stalls.total()))
    };
    let stalls = stalls.iter().take(MOST_STALLS).map(share).collect::<Vec<_>>().join(", ");
    let details = format!(
        "  stalls: {stalls}; hits: L1 {:.0}%, L2 {:.0}%; DRAM {:.2} MB",
        100.0 * sums.l1_hit_rate(),
        100.0 * sums.l2_hit_rate(),
        sums.dram_bytes() as f64 / 1e6,
    );
    [headline, details]
}
