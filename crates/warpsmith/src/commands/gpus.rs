//! `warpsmith gpus`: lists the profiles, or prints one.

use std::io::{Write, stdout};
use std::process::ExitCode;

use anyhow::Result;
use profile::Profile;

#[derive(clap::Args)]
pub struct Args {
    /// Print this profile as TOML, to edit and pass to --gpu
    name: Option<String>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut out = stdout().lock();
    if let Some(name) = args.name {
        out.write_all(profile::built_in_text(&name)?.as_bytes())?;
        return Ok(ExitCode::SUCCESS);
    }
    for name in profile::built_in_names() {
        let Profile { arch, core, memory, product, .. } = Profile::load(name, &[])?;
        let (arch, gigabytes) = (String::from(arch), memory.size as f64 / f64::from(1 << 30));
        let default = if name == profile::DEFAULT { " (default)" } else { "" };
        writeln!(out, "{name:<9} {arch}  {:>3} SMs  {gigabytes:>4.1} GiB  {product}{default}", core.count)?;
    }
    Ok(ExitCode::SUCCESS)
}
