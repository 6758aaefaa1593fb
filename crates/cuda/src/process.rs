//! The one device of this process, and the messages about it.

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};

use device::{Config, Device, Error, Profiler, Result, Status};
use parking_lot::Mutex;
use report::{Event, Journal, Problem, Recorder};
use rustc_hash::FxHashSet;

use crate::Settings;

/// The CUDA version that both libraries report.
pub const VERSION: i32 = 12090;
/// After this many, messages that are neither faults nor refusals stop.
const MOST_EXPLANATIONS: usize = 100;

static RUN: LazyLock<Run> = LazyLock::new(Run::join);
static DEVICE: OnceLock<Result<Device>> = OnceLock::new();
static FORKED: AtomicBool = AtomicBool::new(false);

struct Run {
    settings: std::io::Result<Settings>,
    journal: Option<Journal>,
    profiler: Option<Arc<Profiler>>,
    /// The messages printed so far.
    said: Mutex<FxHashSet<String>>,
}

impl Run {
    fn join() -> Run {
        let (settings, journal) = match Settings::inherited() {
            Ok(Some((settings, journal))) => (Ok(settings), Some(journal)),
            Ok(None) => (Ok(Settings::default()), None),
            Err(error) => (Err(error), None),
        };
        let profiler = settings.as_ref().ok().and_then(|settings| Profiler::new(settings.profiling.clone()));
        Run { settings, journal, profiler, said: Mutex::default() }
    }

    /// Prints a message unless it was printed before.
    fn say_once(&self, message: &str) -> bool {
        let is_new = self.said.lock().insert(message.into());
        if is_new {
            say(&format!("error: {message}"));
        }
        is_new
    }
}

/// One write, so that lines of several processes do not mix. A closed standard error must not stop the program.
fn say(line: &str) {
    let _ = std::io::stderr().write_all(format!("warpsmith: {line}\n").as_bytes());
}

/// Prints problems as they happen, and passes events on to the run's journal.
struct Messenger;

impl Recorder for Messenger {
    fn record(&self, event: Event) {
        let repeated = match &event {
            // It counts again: the program must have made a new context to get here.
            Event::Fault(problem) => {
                RUN.say_once(&problem.message);
                false
            }
            Event::Refusal(problem) => !RUN.say_once(&problem.message),
            Event::Process(_) | Event::Launch(_) | Event::Finding(_) | Event::Listing(_) => false,
        };
        RUN.journal.iter().filter(|_| !repeated).for_each(|journal| journal.record(event.clone()));
    }
}

/// Prints a refusal and counts it, once.
pub fn refuse(problem: Problem) {
    Messenger.record(Event::Refusal(problem));
}

/// Prints the reason for an error that a GPU would give too, where the code alone would leave a person guessing.
pub fn explain(error: &Error) {
    if error.status != Status::NotSupported && RUN.said.lock().len() < MOST_EXPLANATIONS {
        RUN.say_once(&error.message);
    }
}

/// Makes a call of the C function at this address, and puts it on the timeline if there is one.
pub fn profile_call(function: usize, call: &dyn Fn() -> i32) -> i32 {
    let Some(profiler) = &RUN.profiler else { return call() };
    let clock = || DEVICE.get()?.as_ref().ok()?.clock();
    let (code, written) = profiler.time_call(|| crate::entry_points::name_of(function), clock, call);
    written.unwrap_or_else(refuse);
    code
}

/// The device, made on first use.
pub fn device() -> Result<&'static Device> {
    DEVICE.get_or_init(create_device).as_ref().map_err(Error::clone)
}

pub fn is_initialised() -> bool {
    DEVICE.get().is_some_and(Result::is_ok)
}

/// Threads do not survive a fork, and locks may be held for ever, so CUDA cannot be used in the child.
pub fn check_not_forked() -> Result<()> {
    Status::NotInitialized.unless(!FORKED.load(Ordering::Relaxed), "CUDA was initialised before this process forked")
}

fn create_device() -> Result<Device> {
    let settings = RUN.settings.as_ref().map_err(|cause| {
        Status::NotInitialized.because(format!("cannot join the `warpsmith run` that started this process: {cause}"))
    });
    let settings = settings.inspect_err(explain)?;
    if let Ok(visible) = std::env::var("CUDA_VISIBLE_DEVICES") {
        // The list ends at its first entry that names no device.
        let first = visible.split(',').next().unwrap_or_default().trim();
        Status::NoDevice.unless(first == "0" || first.starts_with("GPU-"), "CUDA_VISIBLE_DEVICES hides the GPU")?;
    }
    let config = Config {
        threads: settings.threads,
        recorder: Some(Arc::new(Messenger)),
        profiler: RUN.profiler.clone(),
        console: Arc::new(print),
        ..Config::new(settings.profile.clone())
    };
    let device = Device::new(config).inspect_err(explain)?;
    // SAFETY: both functions stay loaded for the life of the process.
    unsafe {
        libc::pthread_atfork(None, None, Some(on_fork));
        libc::atexit(on_exit);
    }
    Ok(device)
}

/// Goes through C's buffer, to stay in order with the program's own `printf`.
fn print(text: &[u8]) {
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
    }
    // SAFETY: `stdout` is always a stream, and the slice is valid.
    unsafe {
        libc::fwrite(text.as_ptr().cast(), 1, text.len(), stdout);
        libc::fflush(stdout);
    }
}

extern "C" fn on_fork() {
    FORKED.store(true, Ordering::Relaxed);
}

extern "C" fn on_exit() {
    if check_not_forked().is_ok() {
        let contexts = crate::call::CONTEXTS.values();
        let unfinished: usize = contexts.iter().map(|context| context.unfinished_launches()).sum();
        if unfinished > 0 {
            say(&format!("warning: the program is ending without having waited for {unfinished} of its launches"));
        }
    }
}
