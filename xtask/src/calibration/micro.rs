//! The microbenchmarks on the model, beside their results on the H100.

use std::path::Path;

use anyhow::{Context, Result};
use xtask::process;

use super::{Model, error, error_cells, program, read, recording, rows};

/// Those under `workloads/micro/` that print their own figures.
pub const PROGRAMS: [&str; 4] = ["pipelines", "core_memory", "hopper", "hierarchy"];

#[derive(clap::Args)]
pub struct Args {
    /// Change a value of the profile.
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Only the programs with one of these names, and the series that start with one.
    filters: Vec<String>,
}

pub struct Point {
    pub series: String,
    pub x: f64,
    pub value: f64,
}

impl Point {
    fn parse(fields: &[&str]) -> Result<Self> {
        let [series, x, value] = fields else { anyhow::bail!("`{}` is not a result", fields.join(" ")) };
        Ok(Self { series: series.to_string(), x: x.parse()?, value: value.parse()? })
    }
}

/// Runs some series of a microbenchmark, or all of them.
pub fn simulate(model: &Model, name: &str, arch: &str, series: &[String]) -> Result<Vec<Point>> {
    let output = model.run(&program(&format!("micro/{name}"), arch)?, &[&["1".into()], series].concat())?.0;
    rows(&output).map(|fields| Point::parse(&fields)).collect()
}

/// What the H100 gave for a microbenchmark.
pub fn recorded(name: &str) -> Result<Vec<Point>> {
    let text = read(&recording("microbenchmarks.tsv"))?;
    rows(&text).filter(|fields| fields[0] == name).map(|fields| Point::parse(&fields[1..])).collect()
}

pub fn compare(binary: &Path, args: &Args) -> Result<()> {
    let model = Model { binary, gpu: "h100", changes: args.set.clone() };
    let results = process::in_parallel(&PROGRAMS, |&name| {
        let measured = recorded(name)?;
        let whole = args.filters.is_empty() || args.filters.iter().any(|filter| filter == name);
        if !whole && !args.filters.iter().any(|filter| measured.iter().any(|point| point.series.starts_with(filter))) {
            return Ok(Vec::new());
        }
        let points = simulate(&model, name, "sm_90", if whole { &[] } else { &args.filters })?.into_iter();
        let with_measured = points.map(|point| {
            let same = measured.iter().find(|other| (&other.series, other.x) == (&point.series, point.x));
            Ok((same.with_context(|| format!("{} at {} was not recorded", point.series, point.x))?.value, point))
        });
        with_measured.collect::<Result<Vec<_>>>()
    });
    let results = results.into_iter().collect::<Result<Vec<_>>>()?;
    println!("| Series | x | H100 | Model | Error |\n|---|--:|--:|--:|--:|");
    for (measured, Point { series, x, value }) in results.iter().flatten() {
        println!("| {series} | {x} | {measured} | {value} | {:+.1}% |", error(*value, *measured));
    }
    println!("\n| Program | Points | Mean error | Median | Worst |\n|---|--:|--:|--:|--:|");
    for (name, points) in PROGRAMS.iter().zip(&results).filter(|(_, points)| !points.is_empty()) {
        println!("| {name} | {} |", error_cells(points.iter().map(|(measured, point)| error(point.value, *measured))));
    }
    Ok(())
}
