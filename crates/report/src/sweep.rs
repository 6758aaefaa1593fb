//! The results of a sweep, as CSV and as a page of charts.
//!
//! They hold nothing that depends on the host, so the same plan always gives the same table.

use std::collections::BTreeMap;

use profile::Profile;
use serde::{Deserialize, Serialize};

use crate::analysis::share;
use crate::{Launch, Stall, Statistics, Totals};

/// The columns that every row has, and then those of timed launches. One column for each stall follows.
const COLUMNS: [&str; 12] = [
    "launches",
    "warp_instructions",
    "cycles",
    "microseconds",
    "ipc",
    "occupancy",
    "active_lanes",
    "sectors",
    "bank_conflicts",
    "l1_hit_rate",
    "l2_hit_rate",
    "dram_bytes",
];

/// Figures by the name of their column. Those that were not measured are absent.
pub type Figures = BTreeMap<String, f64>;

/// What one job measured.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Measured {
    pub total: Figures,
    /// By symbol.
    pub kernels: BTreeMap<String, Figures>,
}

impl Measured {
    pub fn of(statistics: &Statistics) -> Measured {
        let mut kernels = BTreeMap::<&str, Vec<&Launch>>::new();
        statistics.launches.iter().for_each(|launch| kernels.entry(&launch.kernel).or_default().push(launch));
        let figures = |launches: &[&Launch]| figures(&statistics.profile, launches);
        Measured {
            total: figures(&statistics.launches.iter().collect::<Vec<_>>()),
            kernels: kernels.into_iter().map(|(kernel, launches)| (kernel.into(), figures(&launches))).collect(),
        }
    }
}

fn stall_column(stall: Stall) -> String {
    format!("stall_{}", stall.name())
}

fn figures(profile: &Profile, launches: &[&Launch]) -> Figures {
    let mut totals = Totals::default();
    launches.iter().for_each(|launch| totals.add(launch));
    let Totals { cycles, counts, stalls, .. } = totals;
    let values: [f64; COLUMNS.len()] = [
        launches.len() as f64,
        launches.iter().map(|launch| launch.warp_instructions).sum::<u64>() as f64,
        cycles as f64,
        share(cycles, profile.core.clock_mhz.into()),
        share(counts.issued, cycles),
        totals.occupancy(profile),
        share(counts.lanes, counts.issued),
        counts.sectors as f64,
        counts.wavefronts.saturating_sub(counts.ideal_wavefronts) as f64,
        totals.l1_hit_rate(),
        totals.l2_hit_rate(),
        totals.dram_bytes() as f64,
    ];
    let stalled = Stall::ALL.iter().map(|&stall| (stall_column(stall), share(stalls[stall], stalls.total())));
    let all = COLUMNS.into_iter().map(String::from).zip(values).chain(stalled);
    let measured = all.take(if cycles == 0 { 2 } else { usize::MAX });
    measured
        .map(|(name, value)| (name, if value.fract() == 0.0 { value } else { (value * 1e4).round() / 1e4 }))
        .collect()
}

/// One program on one GPU with one value for each setting.
#[derive(Debug, Serialize)]
pub struct Row {
    pub program: String,
    pub gpu: String,
    pub values: Vec<String>,
    pub failure: Option<String>,
    pub measured: Option<Measured>,
    /// Paths from the folder of the table.
    pub log: String,
    pub report: Option<String>,
    /// The end of the log of a job that failed.
    pub log_tail: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Table {
    pub title: String,
    /// The keys of each row's `values`.
    pub settings: Vec<String>,
    pub rows: Vec<Row>,
}

impl Table {
    /// One line for each job.
    pub fn programs_csv(&self) -> Vec<u8> {
        let lines = self.rows.iter().map(|row| {
            (row, row.failure.as_deref().unwrap_or("ok"), row.measured.as_ref().map(|measured| &measured.total))
        });
        self.csv("status", lines)
    }

    /// One line for each kernel of each job that ended well.
    pub fn kernels_csv(&self) -> Vec<u8> {
        let lines = self.rows.iter().flat_map(|row| {
            let kernels = row.measured.iter().flat_map(|measured| &measured.kernels);
            kernels.map(move |(kernel, figures)| (row, kernel.as_str(), Some(figures)))
        });
        self.csv("kernel", lines)
    }

    pub fn page(&self) -> String {
        crate::page::sweep(self)
    }

    fn csv<'a>(&self, heading: &str, lines: impl Iterator<Item = (&'a Row, &'a str, Option<&'a Figures>)>) -> Vec<u8> {
        let columns: Vec<_> =
            COLUMNS.into_iter().map(String::from).chain(Stall::ALL.iter().copied().map(stall_column)).collect();
        let mut csv = String::new();
        let mut write = |cells: Vec<&str>| csv += &(cells.into_iter().map(cell).collect::<Vec<_>>().join(",") + "\n");
        let [settings, figures] = [&self.settings, &columns].map(|names| names.iter().map(String::as_str));
        write(["program", "gpu"].into_iter().chain(settings).chain([heading]).chain(figures).chain(["log"]).collect());
        for (row, text, figures) in lines {
            let figure = |name| figures.and_then(|figures| figures.get(name)).map(f64::to_string).unwrap_or_default();
            let figures: Vec<String> = columns.iter().map(figure).collect();
            let [values, figures] = [&row.values, &figures].map(|cells| cells.iter().map(String::as_str));
            write(
                [&*row.program, &row.gpu]
                    .into_iter()
                    .chain(values)
                    .chain([text])
                    .chain(figures)
                    .chain([&*row.log])
                    .collect(),
            );
        }
        csv.into_bytes()
    }
}

/// Quotes as RFC 4180 says. A spreadsheet would run text that starts like a formula, so that gets an apostrophe.
fn cell(text: &str) -> String {
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@']) && text.parse::<f64>().is_err();
    let text = format!("{}{text}", if is_formula { "'" } else { "" });
    if text.contains([',', ';', '"', '\t', '\r', '\n']) { format!("\"{}\"", text.replace('"', "\"\"")) } else { text }
}
