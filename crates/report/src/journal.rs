//! The folder in which all processes of a run record their events.
//!
//! An event is one line, appended by one write, so nothing is lost when a process crashes and the
//! lines of different processes do not mix. Launches are also counted in a file that every process
//! maps, so that a run without statistics pays no system call for them.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use memmap2::MmapRaw;
use profile::Profile;

use crate::{Event, Recorder, Statistics, Summary};

const EVENTS: &str = "events.jsonl";
/// Starts the name of a file that says where a long launch is.
const RUNNING: &str = "running-";
const COUNTERS: &str = "counters";

#[repr(C)]
struct Counters {
    launches: AtomicU64,
    /// Events that could not be written.
    lost: AtomicU64,
    interrupts: AtomicU64,
}

/// One process's access to the events of a run.
pub struct Journal {
    events: PathBuf,
    counters: MmapRaw,
    keeps_launches: bool,
}

impl Journal {
    /// Starts an empty journal in `folder`.
    pub fn create(folder: &Path) -> io::Result<Journal> {
        fs::write(folder.join(EVENTS), [])?;
        fs::write(folder.join(COUNTERS), [0; size_of::<Counters>()])?;
        Journal::open(folder, true)
    }

    /// Joins the journal in `folder`. Unless it `keeps_launches`, it only counts them.
    pub fn open(folder: &Path, keeps_launches: bool) -> io::Result<Journal> {
        let counters = MmapRaw::map_raw(&File::options().read(true).write(true).open(folder.join(COUNTERS))?)?;
        if counters.len() != size_of::<Counters>() {
            return Err(io::Error::other("the journal's counters are damaged"));
        }
        Ok(Journal { events: folder.join(EVENTS), counters, keeps_launches })
    }

    /// Everything recorded so far, by all processes.
    pub fn read(&self, profile: &Profile) -> io::Result<(Statistics, Summary)> {
        let mut events = Vec::new();
        let mut lost = self.counters().lost.load(Ordering::Relaxed);
        let mut lines = BufReader::new(File::open(&self.events)?);
        let mut line = Vec::new();
        // A last line without its end belongs to a process that is still writing, or was killed there.
        while lines.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
            match serde_json::from_slice(&line) {
                Ok(event) => events.push(event),
                Err(_) => lost += 1,
            }
            line.clear();
        }
        if lost > 0 {
            return Err(io::Error::other(format!("{lost} events could not be written to {}", self.events.display())));
        }
        let statistics = Statistics::new(profile, events);
        let summary = Summary {
            processes: statistics.processes.len() as u64,
            launches: self.counters().launches.load(Ordering::Relaxed),
            refusals: statistics.refusals.len() as u64,
            findings: (statistics.faults.len() + statistics.findings.len()) as u64,
        };
        Ok((statistics, summary))
    }

    /// Ends the long launches of every process. A signal handler may call it.
    pub fn interrupt(&self) {
        self.counters().interrupts.fetch_add(1, Ordering::Relaxed);
    }

    /// Where the long launches were last seen that have not ended.
    pub fn unfinished(&self) -> io::Result<Vec<String>> {
        let entries = fs::read_dir(self.events.with_file_name(""))?.flatten();
        let places = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(RUNNING));
        Ok(places.filter_map(|entry| fs::read_to_string(entry.path()).ok()).collect())
    }

    fn counters(&self) -> &Counters {
        // SAFETY: the mapping is page-aligned, has this size, and is only ever accessed atomically.
        unsafe { &*self.counters.as_ptr().cast() }
    }

    /// Opens the file each time, because a program may close or reuse any descriptor that we keep.
    fn append(&self, event: &Event) -> io::Result<()> {
        let mut line = serde_json::to_vec(event)?;
        line.push(b'\n');
        File::options().append(true).open(&self.events)?.write_all(&line)
    }
}

impl Recorder for Journal {
    fn running(&self, thread: u64, place: Option<&str>) -> u64 {
        let [draft, path] = ["draft-", RUNNING].map(|start| self.events.with_file_name(format!("{start}{thread}")));
        // It is only a courtesy, which must not fail the launch.
        let _ = match place {
            Some(place) => fs::write(&draft, place).and_then(|()| fs::rename(draft, path)),
            None => fs::remove_file(path),
        };
        self.counters().interrupts.load(Ordering::Relaxed)
    }

    fn record(&self, event: Event) {
        if matches!(event, Event::Launch(_)) {
            self.counters().launches.fetch_add(1, Ordering::Relaxed);
            if !self.keeps_launches {
                return;
            }
        }
        if self.append(&event).is_err() {
            self.counters().lost.fetch_add(1, Ordering::Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Code, Launch, Problem};

    fn launch(pid: u32) -> Event {
        Event::Launch(Launch {
            kernel: "k\n\"".into(),
            pid,
            code: Code::Compiled,
            grid: [1; 3],
            block: [32, 1, 1],
            registers: 8,
            shared_bytes: 0,
            warp_instructions: 7,
            host_seconds: 0.5,
            cycles: None,
            timing: None,
            detail: None,
        })
    }

    #[test]
    fn writers_merge_into_one_file_in_the_documented_format() {
        let folder = tempfile::tempdir().unwrap();
        let reader = Journal::create(folder.path()).unwrap();
        std::thread::scope(|scope| {
            for pid in 0..4 {
                let writer = Journal::open(folder.path(), pid != 0).unwrap();
                scope.spawn(move || {
                    writer.record(Event::Process(pid));
                    (0..100).for_each(|_| writer.record(launch(pid)));
                });
            }
        });
        reader.record(Event::Refusal(Problem::new("no")));
        File::options().append(true).open(&reader.events).unwrap().write_all(b"{\"launch\":{\"ker").unwrap();

        let (statistics, summary) = reader.read(&Profile::default()).unwrap();
        assert_eq!(summary.to_string(), "4 processes, 400 launches, 1 refusal, 0 findings");
        assert_eq!(statistics.launches.len(), 300);
        let json: serde_json::Value = serde_json::from_str(&statistics.to_json()).unwrap();
        assert_eq!((json["format"].as_u64(), json["gpu"].as_str()), (Some(1), Some("h100")));
        assert_eq!(json["profile"]["core"]["count"], 132);
        assert_eq!(json["launches"][0]["code"], "compiled");
        assert_eq!(json["launches"][0]["kernel"], "k\n\"");
    }

    #[test]
    fn a_lost_event_is_an_error() {
        let folder = tempfile::tempdir().unwrap();
        let journal = Journal::create(folder.path()).unwrap();
        fs::remove_file(&journal.events).unwrap();
        journal.record(Event::Fault(Problem::new("lost")));
        fs::write(&journal.events, []).unwrap();
        assert!(journal.read(&Profile::default()).unwrap_err().to_string().starts_with("1 events"));
    }
}
