//! A timeline in the Trace Event format, which Perfetto opens.
//!
//! Every process appends whole events to the one file, so nothing is held in memory. The format lets the closing
//! bracket be missing, so the timeline of a run that was killed opens too.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// Linux's process and thread ids stay below this, so tracks that are neither get numbers above it.
const ID_LIMIT: u32 = 1 << 22;
/// Events are written in pieces of about this size.
const PIECE: usize = 1 << 16;

/// A timeline that has been started.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TimelineFile {
    path: PathBuf,
    origin: SystemTime,
    /// Its times are simulated cycles, each written as a nanosecond, because Perfetto has nothing shorter.
    simulated: bool,
}

impl TimelineFile {
    pub fn create(path: &Path, simulated: bool) -> io::Result<TimelineFile> {
        fs::write(path, "[\n")?;
        Ok(TimelineFile { path: std::path::absolute(path)?, origin: SystemTime::now(), simulated })
    }

    /// Ends the file, which makes it plain JSON.
    pub fn finish(&self) -> io::Result<()> {
        let clock = if self.simulated { "1 ns is one simulated cycle" } else { "host time" };
        let last = json!({"ph": "M", "name": "warpsmith", "pid": 0, "args": {"clock": clock}});
        self.append(format!("{last}\n]\n").as_bytes())
    }

    /// Opens the file each time, because a program may close or reuse any descriptor that we keep.
    fn append(&self, events: &[u8]) -> io::Result<()> {
        File::options().append(true).open(&self.path)?.write_all(events)
    }
}

/// A row of the timeline.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Track {
    /// A host thread, by its id.
    Thread(u32),
    Stream {
        context: u64,
        stream: u64,
    },
    /// A warp's place in an SM.
    Slot {
        sm: u32,
        partition: u32,
        slot: u32,
    },
}

/// Something that took time.
pub struct Slice<'a> {
    pub track: Track,
    pub category: &'static str,
    pub name: &'a str,
    /// Nanoseconds, or cycles.
    pub time: Range<u64>,
    /// An object, shown when the slice is selected.
    pub details: Value,
}

/// One process's access to a timeline.
pub struct Timeline {
    file: TimelineFile,
    pid: u32,
    /// The process and thread numbers of the tracks that have been named.
    tracks: Mutex<HashMap<Track, (u32, u32)>>,
    /// When the last call of each host thread ended, in simulated time.
    call_ends: Mutex<HashMap<u32, u64>>,
}

impl Timeline {
    pub fn join(file: TimelineFile) -> Timeline {
        Timeline { file, pid: std::process::id(), tracks: Mutex::default(), call_ends: Mutex::default() }
    }

    pub fn path(&self) -> &Path {
        &self.file.path
    }

    /// The present, given the simulated clock if there is one.
    pub fn now(&self, cycles: Option<u64>) -> u64 {
        if self.file.simulated {
            return cycles.unwrap_or(0);
        }
        self.file.origin.elapsed().map_or(0, |elapsed| elapsed.as_nanos() as u64)
    }

    pub fn add<'a>(&self, slices: impl IntoIterator<Item = Slice<'a>>) -> io::Result<()> {
        let mut text = Vec::new();
        for Slice { track, category, name, mut time, details } in slices {
            if let (Track::Thread(thread), true) = (track, self.file.simulated) {
                // Calls take no simulated time, and Perfetto would stack those of one instant, up to a limit.
                let mut ends = self.call_ends.lock().unwrap_or_else(PoisonError::into_inner);
                let end = ends.entry(thread).or_default();
                time = time.start.max(*end)..time.end.max(time.start.max(*end) + 1);
                *end = time.end;
            }
            let (pid, tid) = self.numbers(track, &mut text)?;
            let [start, length] = [time.start, time.end.saturating_sub(time.start)].map(|time| time as f64 / 1000.0);
            write!(
                text,
                r#"{{"ph":"X","pid":{pid},"tid":{tid},"ts":{start},"dur":{length},"cat":"{category}","name":"#
            )?;
            serde_json::to_writer(&mut text, name)?;
            writeln!(text, r#","args":{details}}},"#)?;
            if text.len() > PIECE {
                self.file.append(&text)?;
                text.clear();
            }
        }
        self.file.append(&text)
    }

    /// A track's numbers. At its first use, the events that name it are added to `text`.
    fn numbers(&self, track: Track, text: &mut Vec<u8>) -> io::Result<(u32, u32)> {
        let mut tracks = self.tracks.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&numbers) = tracks.get(&track) {
            return Ok(numbers);
        }
        let invented = ID_LIMIT + tracks.len() as u32;
        let (group, title, tid, name) = match track {
            Track::Thread(id) => (0, "CUDA calls".into(), id, "thread".into()),
            Track::Stream { context, stream } => {
                let name = if stream == 0 { "default stream".into() } else { format!("stream {stream}") };
                (1, "Streams".into(), invented, format!("{name} (context {context})"))
            }
            Track::Slot { sm, partition, slot } => {
                let order = 2 * ID_LIMIT + (partition << 12) + slot;
                (2, format!("SM {sm}"), order, format!("sub-core {partition}, warp slot {slot:02}"))
            }
        };
        let pid = self.pid + group * ID_LIMIT;
        let unit = if self.file.simulated { " (1 ns = 1 cycle)" } else { "" };
        let title = format!("{title} of process {}{unit}", self.pid);
        for (kind, name) in [("process_name", title), ("thread_name", name)] {
            writeln!(text, "{},", json!({"ph": "M", "name": kind, "pid": pid, "tid": tid, "args": {"name": name}}))?;
        }
        tracks.insert(track, (pid, tid));
        Ok((pid, tid))
    }
}
