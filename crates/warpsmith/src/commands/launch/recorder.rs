//! Keeps the events of the launch, and lets Ctrl-C end it with a message that says where it is.

use std::ffi::c_int;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, Once};

use report::{Event, Recorder};

static INTERRUPTS: AtomicU64 = AtomicU64::new(0);

#[derive(Default)]
pub struct Events(Mutex<Vec<Event>>);

impl Events {
    pub fn take(&self) -> Vec<Event> {
        std::mem::take(&mut *self.0.lock().expect("recording an event does not panic"))
    }
}

impl Recorder for Events {
    fn record(&self, event: Event) {
        self.0.record(event);
    }

    fn running(&self, _: u64, place: Option<&str>) -> u64 {
        extern "C" fn count(_: c_int) {
            INTERRUPTS.fetch_add(1, Relaxed);
        }
        // Before the kernel has run for a while, and after, Ctrl-C just ends the command.
        static LISTENING: Once = Once::new();
        let handle = |handler| {
            // SAFETY: the handler only counts.
            unsafe { libc::signal(libc::SIGINT, handler) };
        };
        match place {
            Some(_) => LISTENING.call_once(|| handle(count as *const () as usize)),
            None => handle(libc::SIG_DFL),
        }
        INTERRUPTS.load(Relaxed)
    }
}
