//! The GPU itself: its profile, its address space and the threads that run kernels.

use std::io::Write;
use std::num::NonZeroUsize;
use std::sync::Arc;

use exec::Executor;
use profile::Profile;
use report::Recorder;

use crate::Result;
use crate::memory::{AddressSpace, Owners};

/// Takes what kernels print.
type Console = Arc<dyn Fn(&[u8]) + Send + Sync>;

/// How to make a [`Device`].
#[derive(Clone)]
pub struct Config {
    pub profile: Profile,
    /// Host threads per launch; by default, all that the host has.
    pub threads: Option<NonZeroUsize>,
    /// Compile a fatbin's PTX even if it has a cubin. By default, whether `CUDA_FORCE_PTX_JIT` is 1.
    pub force_ptx: bool,
    /// Wait for each kernel as it is submitted. By default, whether `CUDA_LAUNCH_BLOCKING` is 1.
    pub blocking_launches: bool,
    /// Hears of every launch and every fault.
    pub recorder: Option<Arc<dyn Recorder>>,
    /// Records more than events: see [`report::Profiling`].
    pub profiler: Option<Arc<crate::Profiler>>,
    /// Takes what kernels print, whenever the host waits for the device. By default, standard output.
    pub console: Console,
}

impl Config {
    pub fn new(profile: Profile) -> Config {
        let is_set = |variable| std::env::var_os(variable).is_some_and(|value| value == "1");
        Config {
            profile,
            threads: None,
            force_ptx: is_set("CUDA_FORCE_PTX_JIT"),
            blocking_launches: is_set("CUDA_LAUNCH_BLOCKING"),
            recorder: None,
            profiler: None,
            // A kernel cannot learn that its output was not wanted.
            console: Arc::new(|text| drop(std::io::stdout().write_all(text))),
        }
    }
}

impl Default for Config {
    fn default() -> Config {
        Config::new(Profile::default())
    }
}

/// A virtual GPU.
#[derive(Clone)]
pub struct Device(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub config: Config,
    pub executor: Executor,
    pub space: Arc<AddressSpace>,
    pub owners: Owners,
    /// Asking the system for it would add a call to every launch.
    pub pid: u32,
}

impl Device {
    pub fn new(config: Config) -> Result<Device> {
        let threads = config.threads.or_else(|| std::thread::available_parallelism().ok()).map_or(1, usize::from);
        let space = Arc::new(AddressSpace::new(config.profile.memory.size)?);
        let (executor, pid) = (Executor::new(threads), std::process::id());
        let device = Device(Arc::new(Shared { config, executor, space, owners: Owners::default(), pid }));
        device.record(|| report::Event::Process(pid));
        Ok(device)
    }

    pub fn profile(&self) -> &Profile {
        &self.0.config.profile
    }

    /// The simulated cycles so far, if launches are timed.
    pub fn clock(&self) -> Option<u64> {
        None
    }

    /// The SM and the cycles of each launch for which the timeline shows warps.
    pub(crate) fn watch(&self) -> Option<&report::Watch> {
        None
    }

    pub(crate) fn record(&self, event: impl FnOnce() -> report::Event) {
        if let Some(recorder) = &self.0.config.recorder {
            recorder.record(event());
        }
    }
}
