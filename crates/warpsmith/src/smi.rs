//! What this executable does under the name `nvidia-smi`: the queries with which scripts find out about GPUs.

use std::io::{Write, stdout};
use std::process::ExitCode;

use clap::Parser;
use cuda::{Board, DRIVER_RELEASE, VERSION};
use profile::Profile;

/// The statuses that NVIDIA's tool documents.
const INVALID_ARGUMENT: u8 = 2;
const NOT_FOUND: u8 = 6;
const NO_DRIVER: u8 = 9;
/// What a virtual GPU has no sensor for.
const UNMEASURED: [&str; 7] = ["utilization.", "temperature.", "power.", "clocks.", "fan.", "pstate", "mig.mode."];

/// Describe warpsmith's virtual GPUs.
#[derive(Parser)]
#[command(name = "nvidia-smi")]
struct Args {
    /// List the GPUs
    #[arg(short = 'L', long)]
    list_gpus: bool,
    /// Print these fields, such as index,name,compute_cap,memory.total
    #[arg(long, value_name = "FIELDS", value_delimiter = ',', requires = "format")]
    query_gpu: Vec<String>,
    /// csv, and maybe noheader and nounits
    #[arg(long, value_delimiter = ',', value_parser = ["csv", "noheader", "nounits"])]
    format: Vec<String>,
    /// Only the GPUs with these indices, UUIDs or PCI bus ids
    #[arg(short, long, value_delimiter = ',')]
    id: Vec<String>,
}

/// A field's heading, its value and its unit.
fn field<'a>(name: &'a str, profile: &Profile, count: u8, board: Board) -> Option<(&'a str, String, Option<&'a str>)> {
    let (heading, value) = match name {
        "index" => (name, board.0.to_string()),
        "count" => (name, count.to_string()),
        "name" | "gpu_name" => ("name", profile.product.clone()),
        "uuid" | "gpu_uuid" => ("uuid", board.uuid_text(profile)),
        "pci.bus_id" | "gpu_bus_id" => ("pci.bus_id", board.long_bus_id()),
        "driver_version" => (name, DRIVER_RELEASE.into()),
        "compute_cap" => (name, format!("{}.{}", profile.arch.sm / 10, profile.arch.sm % 10)),
        "compute_mode" => (name, "Default".into()),
        "memory.total" | "memory.free" => return Some((name, (profile.memory.size >> 20).to_string(), Some("MiB"))),
        "memory.used" | "memory.reserved" => return Some((name, "0".into(), Some("MiB"))),
        "clocks.max.sm" | "clocks.max.graphics" => {
            return Some((name, profile.core.clock_mhz.to_string(), Some("MHz")));
        }
        _ if UNMEASURED.iter().any(|start| name.starts_with(start)) => (name, "[N/A]".into()),
        _ => return None,
    };
    Some((heading, value, None))
}

fn answer(args: &Args) -> Result<Vec<String>, (u8, String)> {
    let (profile, count) = cuda::machine().ok_or((NO_DRIVER, "cannot read the settings of `warpsmith run`".into()))?;
    let all = || (0..count).map(Board);
    let named = |id: &String| {
        let found =
            all().find(|board| id.parse() == Ok(board.0) || *id == board.uuid_text(profile) || board.has_bus_id(id));
        found.ok_or((NOT_FOUND, "No devices were found".to_owned()))
    };
    let boards: Vec<Board> =
        if args.id.is_empty() { all().collect() } else { args.id.iter().map(named).collect::<Result<_, _>>()? };
    if args.query_gpu.is_empty() {
        let (major, minor) = (VERSION / 1000, VERSION % 1000 / 10);
        let banner = format!(
            "| NVIDIA-SMI {DRIVER_RELEASE} (warpsmith)   Driver Version: {DRIVER_RELEASE}   CUDA Version: {major}.{minor} |"
        );
        let line = |board: &Board| format!("GPU {}: {} (UUID: {})", board.0, profile.product, board.uuid_text(profile));
        return Ok(Some(banner).filter(|_| !args.list_gpus).into_iter().chain(boards.iter().map(line)).collect());
    }
    let has = |option: &str| args.format.iter().any(|given| given == option);
    let row = |board: Board, is_header: bool| {
        let cell = |name: &String| {
            let unknown = || (INVALID_ARGUMENT, format!("Field \"{name}\" is not a valid field to query."));
            Ok(match field(name.trim(), profile, count, board).ok_or_else(unknown)? {
                (heading, _, Some(unit)) if is_header => format!("{heading} [{unit}]"),
                (heading, ..) if is_header => heading.into(),
                (_, value, Some(unit)) if !has("nounits") => format!("{value} {unit}"),
                (_, value, _) => value,
            })
        };
        Ok(args.query_gpu.iter().map(cell).collect::<Result<Vec<_>, _>>()?.join(", "))
    };
    let header = (!has("noheader")).then(|| row(Board(0), true));
    header.into_iter().chain(boards.into_iter().map(|board| row(board, false))).collect()
}

pub fn run() -> ExitCode {
    let (status, lines) =
        answer(&Args::parse()).map_or_else(|(status, message)| (status, vec![message]), |lines| (0, lines));
    // A reader that has seen enough, such as `head`, is no failure.
    let _ = writeln!(stdout(), "{}", lines.join("\n"));
    ExitCode::from(status)
}
