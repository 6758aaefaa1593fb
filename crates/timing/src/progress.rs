//! The bar that a long launch shows at a terminal.

use std::io::{IsTerminal, Write, stderr};
use std::time::{Duration, Instant};

const FIRST_DELAY: Duration = Duration::from_secs(1);
const WIDTH: usize = 20;
const NAME_WIDTH: usize = 20;
/// Returns to the start of the line, and erases it.
const CLEAR: &str = "\r\x1b[K";

pub(crate) struct Bar<'a> {
    name: &'a str,
    first: Instant,
    drawn: bool,
}

impl<'a> Bar<'a> {
    pub fn at_terminal(name: &'a str) -> Option<Self> {
        stderr().is_terminal().then(|| Bar { name, first: Instant::now() + FIRST_DELAY, drawn: false })
    }

    pub fn update(&mut self, finished: u64, total: u64, cycles: u64) {
        if Instant::now() < self.first {
            return;
        }
        self.drawn = true;
        let share = finished as f64 / total as f64;
        let (name, bar, percent) = (self.name, "#".repeat((share * WIDTH as f64) as usize), 100.0 * share);
        let line = format!("{CLEAR}warpsmith: {name:.NAME_WIDTH$} [{bar:-<WIDTH$}] {percent:.0}%, cycle {cycles}");
        // A closed terminal must not stop the launch.
        let _ = stderr().write_all(line.as_bytes());
    }
}

impl Drop for Bar<'_> {
    fn drop(&mut self) {
        if self.drawn {
            let _ = stderr().write_all(CLEAR.as_bytes());
        }
    }
}
