//! The data behind the profile of one run.
//!
//! Launches are stored by column, and their sentences once each. Figures for each instruction are kept within a
//! budget, so that the page grows by a few hundred bytes for a launch, however long its kernel.

use std::collections::{HashMap, HashSet};

use serde::Serialize;

use crate::analysis::{Hotspots, Peaks, Subject, WASTEFUL, Work};
use crate::{Arithmetic, Code, Finding, Launch, Listing, Stall, Stalls, Statistics};

pub const FORMAT: u32 = 1;
/// The rows of instructions that a page holds, beyond those of each kernel's longest launch.
const ROW_BUDGET: usize = 40_000;
/// The units that are shown for a launch.
const LOADS: usize = 7;

/// By id.
type Listings<'a> = HashMap<u64, &'a Listing>;

#[derive(Serialize)]
pub struct Run<'a> {
    format: u32,
    version: &'a str,
    title: &'a str,
    gpu: Gpu<'a>,
    /// Each reason's name and meaning.
    stalls: Vec<(&'static str, &'static str)>,
    wasteful: f64,
    strings: Vec<String>,
    listings: &'a [Listing],
    profiles: Vec<Instructions>,
    launches: Columns,
    findings: &'a [Finding],
    /// Faults and refusals.
    problems: Vec<&'a str>,
}

#[derive(Serialize)]
struct Gpu<'a> {
    name: &'a str,
    product: &'a str,
    sms: u32,
    clock_mhz: u32,
    /// Of one SM.
    warps: u32,
    peaks: Peaks,
}

/// What the instructions of one launch did.
#[derive(Serialize)]
struct Instructions {
    launch: usize,
    listings: Vec<u64>,
    /// The code address, the counts in the order of [`crate::Counts`], and then pairs of a stall and its cycles.
    rows: Vec<Vec<u64>>,
}

/// One entry for each launch. A `usize` that stands for text is an index into the strings.
#[derive(Default, Serialize)]
struct Columns {
    symbol: Vec<usize>,
    name: Vec<usize>,
    pid: Vec<u32>,
    compiled: Vec<u8>,
    /// Grid, block, registers and shared bytes.
    shape: Vec<[u32; 8]>,
    /// Blocks of one SM by threads, registers, shared memory and their own limit. 0 is no limit.
    limits: Vec<[u32; 4]>,
    instructions: Vec<u64>,
    /// Lanes, requests, sectors, ideal sectors, wavefronts and ideal wavefronts.
    counts: Vec<[u64; 6]>,
    /// The main kind of arithmetic, and the operations of that kind.
    flops: Vec<Option<(Arithmetic, u64)>>,
    /// An index into the profiles, and 1 if that is of a launch that did other work.
    profile: Vec<Option<(usize, u8)>>,
    label: Vec<usize>,
    verdict: Vec<usize>,
    /// Label, problem, remedy and code address, or 0.
    advice: Vec<Vec<(usize, usize, usize, u64)>>,
    time: Vec<Option<Time>>,
}

/// Cycles; achieved occupancy in thousandths; pairs of a stall and its cycles; pairs of a unit and its load in
/// thousandths; and L1 read sectors and hits, L2 read and write sectors and hits, and DRAM's read and written bytes.
#[derive(Serialize)]
struct Time(u64, u64, Vec<u64>, Vec<u64>, [u64; 7]);

#[derive(Default)]
struct Strings(HashMap<String, usize>);

impl Strings {
    fn index(&mut self, text: &str) -> usize {
        let next = self.0.len();
        self.0.get(text).copied().unwrap_or_else(|| *self.0.entry(text.into()).or_insert(next))
    }

    fn into_list(self) -> Vec<String> {
        let mut entries: Vec<_> = self.0.into_iter().collect();
        entries.sort_by_key(|&(_, index)| index);
        entries.into_iter().map(|(text, _)| text).collect()
    }
}

/// The first launch with some signature, which holds the detail for all of them.
struct Original<'a> {
    launch: usize,
    listings: Vec<&'a Listing>,
    work: Work<'a>,
    hotspots: Hotspots,
    /// Its index among the page's profiles, if it is within the budget.
    profile: Option<usize>,
}

impl<'a> Original<'a> {
    fn new(launch: usize, listings: Vec<&'a Listing>, work: Work<'a>) -> Self {
        Original { launch, listings, hotspots: work.hotspots(), work, profile: None }
    }
}

impl<'a> Run<'a> {
    pub fn new(statistics: &'a Statistics, title: &'a str) -> Run<'a> {
        let Statistics { profile, launches, .. } = statistics;
        let listings: Listings = statistics.listings.iter().map(|listing| (listing.id, listing)).collect();
        let mut originals = originals(launches, &listings);
        let profiles = keep_within_budget(launches, &mut originals);
        let mut kept: HashMap<&[u64], Vec<(u64, usize)>> = HashMap::new();
        for (index, profile) in profiles.iter().enumerate() {
            kept.entry(&profile.listings[..1]).or_default().push((launches[profile.launch].warp_instructions, index));
        }
        kept.values_mut().for_each(|sizes| sizes.sort());
        // Of the launches of the same kernel that were kept, the next larger one.
        let similar = |launch: &Launch| {
            launch.detail.as_ref().filter(|detail| detail.counts.issued > 0)?;
            let sizes = kept.get(launch.detail.as_ref()?.listings.get(..1)?)?;
            let larger = sizes.partition_point(|&(size, _)| size < launch.warp_instructions);
            sizes.get(larger).or(sizes.last()).map(|&(_, index)| (index, 1))
        };

        let (peaks, unknown) = (Peaks::of(profile), Original::new(0, Vec::new(), Work::default()));
        let (mut columns, mut strings) = (Columns::default(), Strings::default());
        for launch in launches {
            let original = launch.detail.as_ref().and_then(|detail| originals.get(&detail.signature));
            let original = original.unwrap_or(&unknown);
            let is_approximate = launch.detail.as_ref().is_some_and(|detail| detail.is_approximate);
            columns
                .profile
                .push(original.profile.map(|index| (index, is_approximate.into())).or_else(|| similar(launch)));
            let kernel = launch.detail.as_ref().and_then(|detail| listings.get(detail.listings.first()?));
            columns.name.push(strings.index(kernel.map_or(&launch.kernel, |listing| &listing.name)));
            columns.add(&Subject::new(profile, launch, &original.work), original, &peaks, &mut strings);
        }

        let mut seen = HashSet::new();
        let problems = statistics.faults.iter().chain(&statistics.refusals).map(|problem| problem.message.as_str());
        let (core, warps) = (&profile.core, profile.core.threads / profile::WARP_SIZE);
        Run {
            format: FORMAT,
            version: &statistics.version,
            title,
            gpu: Gpu {
                name: &profile.name,
                product: &profile.product,
                sms: core.count,
                clock_mhz: core.clock_mhz,
                warps,
                peaks,
            },
            stalls: Stall::ALL.iter().map(|stall| (stall.name(), stall.meaning())).collect(),
            wasteful: WASTEFUL,
            strings: strings.into_list(),
            listings: &statistics.listings,
            profiles,
            launches: columns,
            findings: &statistics.findings,
            problems: problems.filter(|message| seen.insert(*message)).collect(),
        }
    }
}

fn originals<'a>(launches: &'a [Launch], listings: &Listings<'a>) -> HashMap<u64, Original<'a>> {
    let mut originals = HashMap::new();
    for (index, launch) in launches.iter().enumerate() {
        let Some(detail) = launch.detail.as_ref().filter(|detail| !detail.instructions.is_empty()) else { continue };
        let used: Vec<&Listing> = detail.listings.iter().filter_map(|id| listings.get(id).copied()).collect();
        if !used.is_empty() && !originals.contains_key(&detail.signature) {
            let work = Work::new(&used, &detail.instructions);
            originals.insert(detail.signature, Original::new(index, used, work));
        }
    }
    originals
}

/// Takes each kernel's longest launch, then each one's second longest, and so on.
fn keep_within_budget(launches: &[Launch], originals: &mut HashMap<u64, Original>) -> Vec<Instructions> {
    let mut candidates: Vec<&mut Original> = originals.values_mut().collect();
    candidates.sort_by_key(|original| {
        let launch = &launches[original.launch];
        (std::cmp::Reverse(launch.cycles.unwrap_or(launch.warp_instructions)), original.launch)
    });
    let mut ranks = HashMap::<u64, usize>::new();
    let rank = |original: &Original| *ranks.entry(original.listings[0].id).and_modify(|rank| *rank += 1).or_default();
    let mut ranked: Vec<_> = candidates
        .iter()
        .map(|original| &**original)
        .map(rank)
        .collect::<Vec<_>>()
        .into_iter()
        .zip(candidates)
        .collect();
    ranked.sort_by_key(|&(rank, _)| rank);
    let (mut profiles, mut spent) = (Vec::new(), 0);
    for (rank, original) in ranked {
        spent += if rank == 0 { 0 } else { original.work.executed.len() };
        if spent > ROW_BUDGET {
            break;
        }
        let rows = original.work.executed.iter().map(|executed| {
            let (statistics, c) = (executed.statistics, executed.statistics.counts);
            let memory = [c.requests, c.sectors, c.ideal_sectors, c.wavefronts, c.ideal_wavefronts];
            [statistics.pc, c.issued, c.lanes, c.divergent]
                .into_iter()
                .chain(memory)
                .chain(pairs(&statistics.stalls))
                .collect()
        });
        let listings = original.listings.iter().map(|listing| listing.id).collect();
        original.profile = Some(profiles.len());
        profiles.push(Instructions { launch: original.launch, listings, rows: rows.collect() });
    }
    profiles
}

fn pairs(stalls: &Stalls) -> impl Iterator<Item = u64> + use<> {
    stalls.iter().flat_map(|(stall, cycles)| [stall as u64, cycles])
}

fn thousandths(share: f64) -> u64 {
    (share * 1000.0).round() as u64
}

impl Columns {
    fn add(&mut self, subject: &Subject, original: &Original, peaks: &Peaks, strings: &mut Strings) {
        let Subject { launch, occupancy, .. } = subject;
        let ([gx, gy, gz], [bx, by, bz], limits) = (launch.grid, launch.block, occupancy.limits);
        self.symbol.push(strings.index(&launch.kernel));
        self.pid.push(launch.pid);
        self.compiled.push((launch.code == Code::Compiled).into());
        self.shape.push([gx, gy, gz, bx, by, bz, launch.registers, launch.shared_bytes]);
        let shared = if limits.shared == u32::MAX { 0 } else { limits.shared };
        self.limits.push([limits.threads, limits.registers, shared, limits.blocks]);
        self.instructions.push(launch.warp_instructions);
        let timed = launch.timing.as_ref().map(|timing| timing.counts);
        let c = timed.or(launch.detail.as_ref().map(|detail| detail.counts)).unwrap_or_default();
        self.counts.push([c.lanes, c.requests, c.sectors, c.ideal_sectors, c.wavefronts, c.ideal_wavefronts]);
        self.flops.push(launch.detail.as_ref().and_then(|detail| peaks.main_arithmetic(detail.flops)));

        let diagnosis = subject.diagnose(&original.hotspots);
        self.label.push(strings.index(&diagnosis.label));
        self.verdict.push(strings.index(&diagnosis.verdict));
        let advice = diagnosis.advice.iter().map(|advice| {
            let [label, problem, remedy] =
                [advice.label, &advice.problem, &advice.remedy].map(|text| strings.index(text));
            (label, problem, remedy, advice.pc.unwrap_or(0))
        });
        self.advice.push(advice.collect());

        self.time.push(launch.cycles.zip(launch.timing.as_ref()).map(|(cycles, timing)| {
            let (memory, loads) = (&timing.memory, subject.loads.iter().take(LOADS));
            let loads = loads.flat_map(|load| [strings.index(&load.unit) as u64, thousandths(load.share)]);
            let (l1, l2) = (timing.traffic, memory.l2());
            let traffic = [
                l1.l1_hits + l1.l1_misses,
                l1.l1_hits,
                memory.l2_reads.total(),
                l2.total() - memory.l2_reads.total(),
                l2.hits + l2.pending,
                memory.dram_read_bytes,
                memory.dram_write_bytes,
            ];
            Time(cycles, thousandths(timing.occupancy), pairs(&timing.stalls).collect(), loads.collect(), traffic)
        }));
    }
}
