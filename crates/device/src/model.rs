//! The device's side of the cycle-level model: which launches it times, and the clock that events read.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use profile::Profile;
use timing::{Options, Simulator, Timed};

use crate::kernel::readable;
use crate::{Config, Device, Result, Status, Work};

/// Older copies than these are taken to have left the L2 cache.
const REMEMBERED_COPIES: usize = 1024;

pub(crate) struct Model {
    options: Options,
    simulator: Mutex<Simulator>,
    /// In cycles. It stands apart from the simulator so that a running launch holds up no copy and no event.
    clock: AtomicU64,
    /// What events take cycle 0 to be.
    origin: Instant,
    /// The launches so far of the kernels that the options choose.
    launches: AtomicU64,
    /// What has been copied to the device since the last timed launch.
    copies: Mutex<VecDeque<(u64, u64)>>,
}

impl Model {
    pub fn of(config: &Config, threads: usize) -> Result<Option<Model>> {
        let Some(options) = config.timing.clone() else { return Ok(None) };
        let per_instruction = options.per_instruction || config.profiler.as_ref().is_some_and(|it| it.keeps_detail());
        let simulator = Simulator::new(&config.profile, Options { per_instruction, ..options.clone() }, threads);
        let mut simulator = simulator.map_err(|error| Status::NotSupported.because(error.to_string()))?;
        simulator.policies = config.policies.clone().unwrap_or(simulator.policies);
        let simulator = Mutex::new(simulator);
        let (clock, launches, copies) = Default::default();
        Ok(Some(Model { options, simulator, clock, origin: Instant::now(), launches, copies }))
    }

    pub fn clock(&self) -> u64 {
        self.clock.load(Ordering::Relaxed)
    }

    /// Runs a launch if it is one to time. Any other takes no longer than an empty kernel.
    pub fn time(
        &self,
        launch: &exec::Launch<'_>,
        symbol: &str,
        profile: &Profile,
    ) -> Option<std::result::Result<Timed, timing::Error>> {
        let name = readable(symbol);
        if !self.options.chooses_kernel(&[symbol, &name])
            || !self.options.chooses_launch(self.launches.fetch_add(1, Ordering::Relaxed))
        {
            let overhead = profile.pipeline.launch_latency + profile.pipeline.finish_latency;
            self.clock.fetch_add(overhead.into(), Ordering::Relaxed);
            return None;
        }
        let mut simulator = self.simulator.lock();
        self.copies.lock().drain(..).for_each(|(address, bytes)| simulator.copied_to(address, bytes));
        simulator.wait_until(self.clock());
        let timed = simulator.run(launch, &name);
        self.clock.fetch_max(simulator.now(), Ordering::Relaxed);
        Some(timed)
    }

    /// Charges a copy or a fill at the peak rate of its slowest link.
    pub fn account_for(&self, work: &Work, profile: &Profile) {
        let (on_host, target, bytes, passes) = match work {
            Work::Copy(transfer) => {
                let (on_host, target, bytes) = transfer.outline();
                (on_host, target, bytes, 2.0)
            }
            Work::Fill(fill) => {
                let (place, _, _, extent) = fill.parts();
                ([false; 2], place.address(), extent.iter().product(), 1.0)
            }
            _ => return,
        };
        let megabytes_a_second = match on_host {
            [false, false] => f64::from(profile.memory.clock_mhz) * f64::from(profile.memory.bus_bits) / 4.0 / passes,
            _ => 1000.0 * f64::from(profile.pipeline.host_link_rate),
        };
        let cycles = bytes as f64 / megabytes_a_second * f64::from(profile.core.clock_mhz);
        self.clock.fetch_add(u64::from(profile.pipeline.copy_latency) + cycles as u64, Ordering::Relaxed);
        if !on_host[1] {
            let mut copies = self.copies.lock();
            if copies.len() == REMEMBERED_COPIES {
                copies.pop_front();
            }
            copies.push_back((target, bytes));
        }
    }
}

impl Device {
    /// The time that an event records: simulated if launches are timed, else the host's.
    pub(crate) fn instant(&self) -> Instant {
        let Some(model) = &self.0.model else { return Instant::now() };
        model.origin + Duration::from_secs_f64(model.clock() as f64 / (1e6 * f64::from(self.profile().core.clock_mhz)))
    }
}
