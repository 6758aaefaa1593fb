//! Keeps an eye on a launch that lasts: shows its progress, lets the host end it, and finds that it can never end.

use std::time::{Duration, Instant};

use exec::{Fault, FaultKind, Verdict};

use crate::crew::Crew;
use crate::dispatcher::Dispatcher;
use crate::island::{Outcome, Setup};
use crate::progress::Bar;
use crate::sm::Stuck;
use crate::{Cycle, Error, UNKNOWN};

const HEARTBEAT: Duration = Duration::from_millis(200);
/// The clock is read once in this many epochs.
const EPOCHS_A_LOOK: u32 = 16;
/// A search for warps that spin starts at most once in this many beats, and is given up after this many.
const BEATS_A_VIGIL: u32 = 4;
const PATIENCE: u32 = 100;
/// A dump of stuck warps ends after this many.
const LONGEST_DUMP: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Vigil {
    None,
    /// Over one island, which costs little.
    One(usize),
    All,
}

pub(crate) struct Watchdog<'a> {
    setup: &'a Setup<'a>,
    host: &'a dyn exec::Host,
    bar: Option<Bar<'a>>,
    epochs: u32,
    next_beat: Instant,
    /// Since the vigil last changed.
    beats: u32,
    vigil: Vigil,
}

impl<'a> Watchdog<'a> {
    pub fn new(setup: &'a Setup<'a>, host: &'a dyn exec::Host, name: &'a str) -> Self {
        let bar = setup.options.progress.then(|| Bar::at_terminal(name)).flatten();
        Watchdog { setup, host, bar, epochs: 0, next_beat: Instant::now() + HEARTBEAT, beats: 0, vigil: Vigil::None }
    }

    /// The host can only tell that it is alone if the helpers sleep.
    pub fn allows_helpers(&self) -> bool {
        self.vigil != Vigil::All
    }

    /// Follows an epoch, in which these islands `ran`.
    pub fn look(&mut self, crew: &Crew<'a>, dispatcher: &Dispatcher, ran: &[usize], now: Cycle) -> Outcome {
        self.epochs = (self.epochs + 1) % EPOCHS_A_LOOK;
        if self.epochs != 0 {
            return Ok(());
        }
        let verdict = match self.vigil {
            Vigil::None => Verdict::Undecided,
            _ if self.beats > PATIENCE || dispatcher.next_event() != UNKNOWN => Verdict::Lives,
            Vigil::One(index) => crew.island(index).verdict(),
            Vigil::All => crew.islands().map(|mut island| island.verdict()).max().unwrap_or(Verdict::Lives),
        };
        match verdict {
            Verdict::Undecided => {}
            Verdict::Spins if self.vigil != Vigil::All => self.keep(crew, Vigil::All),
            Verdict::Spins if self.host.is_alone() => return Err(deadlock(self.setup, crew)),
            Verdict::Spins | Verdict::Lives => self.keep(crew, Vigil::None),
        }
        let time = Instant::now();
        if time < self.next_beat {
            return Ok(());
        }
        (self.next_beat, self.beats) = (time + HEARTBEAT, self.beats + 1);
        if let (Vigil::None, BEATS_A_VIGIL.., Some(&index)) = (self.vigil, self.beats, ran.first()) {
            self.keep(crew, Vigil::One(index));
        }
        if let Some(bar) = &mut self.bar {
            bar.update(dispatcher.finished, dispatcher.total, now - self.setup.start);
        }
        let size = self.setup.launch.blocks_per_cluster() as u64;
        let kind = FaultKind::Interrupted { finished: dispatcher.finished * size, blocks: dispatcher.total * size };
        let place = crew.islands().find_map(|island| island.warps(self.setup).next()).map(|warp| fault(&warp, kind));
        place.filter(|place| !self.host.still_running(place)).map_or(Ok(()), |place| Err(Box::new(Error::Fault(place))))
    }

    fn keep(&mut self, crew: &Crew<'a>, vigil: Vigil) {
        (self.vigil, self.beats) = (vigil, 0);
        for (index, mut island) in crew.islands().enumerate() {
            island.clusters.stepper.keep_vigil(vigil == Vigil::All || vigil == Vigil::One(index));
        }
    }
}

fn fault(warp: &Stuck, kind: FaultKind) -> Box<Fault> {
    Box::new(Fault { kind, pc: warp.pc, thread: warp.thread, block: warp.block })
}

/// The failure of a launch in which every resident warp is stuck.
pub(crate) fn deadlock<'a>(setup: &Setup<'a>, crew: &Crew<'a>) -> Box<Error> {
    let mut stuck = Vec::new();
    crew.islands().for_each(|island| stuck.extend(island.warps(setup)));
    let mut dump = format!("{} warp{} can never end", stuck.len(), if stuck.len() == 1 { "" } else { "s" });
    stuck.iter().take(LONGEST_DUMP).for_each(|warp| dump += &format!("\n  {}", warp.text));
    if stuck.len() > LONGEST_DUMP {
        dump += &format!("\n  and {} more", stuck.len() - LONGEST_DUMP);
    }
    let first = stuck.first().expect("a cluster that has not finished has a warp");
    Box::new(Error::Fault(fault(first, FaultKind::Deadlock(dump))))
}
