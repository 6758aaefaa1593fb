//! The model's latencies and bandwidths, beside those that RRZE-HPC/gpu-benches measured with the same patterns.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use xtask::{process, root};

use super::chart::{self, Curve, Panel};
use super::{Model, error, micro, read};

#[derive(clap::Args)]
pub struct Args {
    /// A checkout of the repository, at commit 1038c5d.
    folder: PathBuf,
    /// Change a value of the profiles.
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Only this profile, and draw nothing.
    #[arg(long)]
    gpu: Option<String>,
}

/// One of our profiles, and the name of the file that each of its series is compared with.
struct Card {
    gpu: &'static str,
    arch: &'static str,
    /// Of the card that was measured.
    clock_mhz: u32,
    file: &'static str,
    /// The oldest file of streams counts the threads of only one of an SM's two blocks.
    blocks_counted: f64,
    /// Each with the values of x that lie on a plateau; with none, every point counts.
    series: &'static [(&'static str, &'static [u32])],
}

const STREAMS: [&str; 4] = ["stream.fill", "stream.read", "stream.scale", "stream.triad"];

const CARDS: [Card; 4] = [
    Card {
        gpu: "v100",
        arch: "sm_70",
        clock_mhz: 1380,
        file: "v100",
        blocks_counted: 1.0,
        series: &[("chase", &[64, 2048, 22528]), ("reread", &[]), ("stream", &[])],
    },
    Card {
        gpu: "a100",
        arch: "sm_80",
        clock_mhz: 1410,
        file: "a100_80",
        blocks_counted: 1.0,
        series: &[
            ("chase", &[64, 4096, 28672, 163_840]),
            ("reread", &[]),
            ("chunks", &[2048, 4096, 8192, 16384, 65536, 131_072]),
            ("stream", &[]),
        ],
    },
    Card {
        gpu: "h100",
        arch: "sm_90",
        clock_mhz: 1980,
        file: "gh200",
        blocks_counted: 1.0,
        series: &[("chase", &[64, 4096, 45056, 163_840])],
    },
    Card {
        gpu: "h100-pcie",
        arch: "sm_90",
        clock_mhz: 1755,
        file: "h100_pcie",
        blocks_counted: 2.0,
        series: &[("chunks", &[2048, 4096, 8192, 16384, 65536, 131_072]), ("stream", &[])],
    },
];

/// The published curve that matches one of our series.
fn published(folder: &Path, card: &Card, series: &str, cores: f64) -> Result<Vec<(f64, f64)>> {
    let stream = STREAMS.iter().position(|&name| name == series);
    let benchmark = match series {
        "chase" => "gpu-latency",
        "reread" => "gpu-cache",
        "chunks" => "gpu-l2-cache",
        _ => "gpu-stream",
    };
    let text = read(&folder.join(benchmark).join(card.file).with_extension("txt"))?;
    let points = text.lines().filter(|line| !line.starts_with("clock")).filter_map(|line| {
        let numbers: Vec<f64> = line.split_whitespace().filter_map(|word| word.parse().ok()).collect();
        Some(match (series, stream) {
            (_, Some(column)) => {
                (numbers.get(1)? / cores * card.blocks_counted, numbers[numbers.len().checked_sub(6)? + column])
            }
            ("chase", _) => (*numbers.get(2)?, *numbers.get(4)?),
            ("reread", _) => (*numbers.first()?, *numbers.get(1)?),
            _ => (*numbers.get(1)?, *numbers.get(2)?),
        })
    });
    Ok(points.collect())
}

fn interpolate(curve: &[(f64, f64)], x: f64) -> Option<f64> {
    let &[(x0, y0), (x1, y1)] = curve.array_windows().find(|[from, to]| (from.0..=to.0).contains(&x))?;
    Some(y0 + (y1 - y0) * (x - x0) / (x1 - x0))
}

pub fn compare(binary: &Path, args: &Args) -> Result<()> {
    let cards: Vec<_> = CARDS.iter().filter(|card| args.gpu.as_ref().is_none_or(|gpu| gpu == card.gpu)).collect();
    let results = process::in_parallel(&cards, |card| {
        let changes = [&[format!("core.clock_mhz={}", card.clock_mhz)], &args.set[..]].concat();
        let series: Vec<_> = card.series.iter().map(|(series, _)| series.to_string()).collect();
        micro::simulate(&Model { binary, gpu: card.gpu, changes }, "hierarchy", card.arch, &series)
    });
    println!("| Profile | Series | x | Published | Model | Error |\n|---|---|--:|--:|--:|--:|");
    let (mut panels, mut misses) = (Vec::new(), 0);
    for (card, points) in cards.into_iter().zip(results) {
        let (points, cores) = (points?, profile::Profile::load(card.gpu, &[])?.core.count.into());
        for &(kind, plateaus) in card.series {
            let (axes, limit) = match kind {
                "chase" => ("cycles per load against KiB", 10.0),
                "stream" => ("GB/s against threads per SM", 15.0),
                _ => ("GB/s against KiB", 15.0),
            };
            let mut panel = Panel { title: format!("{} {kind}: {axes}", card.gpu), curves: Vec::new() };
            for ours in points.chunk_by(|a, b| a.series == b.series).filter(|ours| ours[0].series.starts_with(kind)) {
                let series = &ours[0].series;
                let theirs = published(&args.folder, card, series, cores)?;
                for point in ours.iter().filter(|point| plateaus.is_empty() || plateaus.contains(&(point.x as u32))) {
                    let value = interpolate(&theirs, point.x).with_context(|| format!("no {series} at {}", point.x))?;
                    let error = error(point.value, value);
                    println!(
                        "| {} | {series} | {} | {value:.0} | {:.0} | {error:+.1}% |",
                        card.gpu, point.x, point.value
                    );
                    misses += usize::from(error.abs() > limit);
                }
                let dots = ours.iter().map(|point| (point.x, point.value)).collect();
                panel.curves.push(Curve {
                    name: series.strip_prefix("stream.").unwrap_or("").into(),
                    line: theirs,
                    dots,
                });
            }
            panels.push(panel);
        }
    }
    if args.gpu.is_none() {
        std::fs::write(root().join("docs/calibration.svg"), chart::draw(&panels))?;
    }
    ensure!(misses == 0, "{misses} figures are more than 10% (latency) or 15% (bandwidth) from the published ones");
    Ok(())
}
