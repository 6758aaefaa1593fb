//! `warpsmith link`, which also answers to the name nvlink.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, ensure};
use object::{Arch, LinkError, Linker};
use warpsmith::files;

use crate::stand_in::{self, Lacking, Words};

/// nvcc names this library in every link. It holds only device-side launches, which we lack.
const DEVICE_RUNTIME: &str = "cudadevrt";

/// Link relocatable cubins, host objects that hold them, and archives of either.
///
/// A long flag may follow one dash or two.
#[derive(clap::Parser)]
#[command(name = "warpsmith link")]
struct Flags {
    #[arg(value_name = "FILE", required_unless_present = "version")]
    inputs: Vec<PathBuf>,
    /// The architecture, such as sm_90
    #[arg(long, value_name = "NAME", required_unless_present = "version")]
    arch: Option<String>,
    /// Where the cubin goes
    #[arg(short, long, value_name = "FILE", required_unless_present = "version")]
    output_file: Option<PathBuf>,
    /// Link the archive libNAME.a, if there is one
    #[arg(short, long, value_name = "NAME", value_delimiter = ',')]
    library: Vec<String>,
    /// Look for archives here
    #[arg(short = 'L', long, value_name = "FOLDER", value_delimiter = ',')]
    library_path: Vec<PathBuf>,
    /// List the linked host objects in this file, for nvcc's start-up code
    #[arg(long, value_name = "FILE")]
    register_link_binaries: Option<PathBuf>,
    /// Print each kernel's resources
    #[arg(short, long)]
    verbose: bool,
    /// Print the version
    #[arg(short = 'V', long)]
    version: bool,
    #[arg(short, long, default_value_t = 64, hide = true)]
    machine: u32,
    /// Flags that change nothing here.
    #[arg(short = 'g', long, short_alias = 'w', hide = true, aliases = [
        "disable-infos", "disable-warnings", "extra-warnings", "extrawarn", "ignore-host-info", "use-host-info",
        "report-arch", "shared", "suppress-arch-warning", "suppress-stack-size-warning", "warning-as-error", "Werror",
    ])]
    debug: bool,
    /// Likewise, with a value.
    #[arg(long, hide = true, aliases = ["host-ccbin", "maxrregcount", "split-compile", "Ofast-compile", "Ofc"])]
    cpu_arch: Option<String>,
}

pub fn run(words: Words) -> Result<ExitCode> {
    let flags: Flags = stand_in::parse(&words.words)?;
    let (false, Some(arch), Some(output)) = (flags.version, &flags.arch, &flags.output_file) else {
        println!("{}", stand_in::banner("nvlink"));
        return Ok(ExitCode::SUCCESS);
    };
    stand_in::require_64_bits(flags.machine)?;
    let arch: Arch = arch.parse().map_err(Lacking)?;
    ensure!((70..=90).contains(&arch.sm), Lacking(format!("linking for {arch} is not supported")));

    // A library that is not found is the host linker's business: nvcc passes us all of its -l flags.
    let find = |name: &String| {
        flags.library_path.iter().map(|folder| folder.join(format!("lib{name}.a"))).find(|path| path.exists())
    };
    let libraries = flags.library.iter().filter(|&name| name != DEVICE_RUNTIME).filter_map(find);
    let mut linker = Linker::new(arch);
    let mut seen = Vec::new();
    for path in flags.inputs.iter().cloned().chain(libraries) {
        // Build systems name a library once for each target that needs it.
        let identity = path.canonicalize().with_context(|| format!("cannot read {}", path.display()))?;
        if !seen.contains(&identity) && !path.ends_with(format!("lib{DEVICE_RUNTIME}.a")) {
            linker.add_file(&path.to_string_lossy(), &files::read(&path)?).map_err(classify)?;
            seen.push(identity);
        }
    }
    let registration = registration(linker.host_modules());
    let cubin = linker.finish().map_err(classify)?;
    if flags.verbose {
        for kernel in cubin.kernels() {
            eprintln!("nvlink info    : Function properties for '{}':", kernel.name);
            let object::Function { registers, barriers, stack_size, shared_size, .. } = kernel;
            eprintln!(
                "nvlink info    : used {registers} registers, used {barriers} barriers, {stack_size} stack, {shared_size} bytes smem"
            );
        }
    }
    files::write(output, &cubin.write())?;
    flags.register_link_binaries.iter().try_for_each(|path| files::write(path, registration.as_bytes()))?;
    Ok(ExitCode::SUCCESS)
}

/// Marks the failures that nvlink may not share.
pub fn classify(error: LinkError) -> anyhow::Error {
    match &error {
        LinkError::Undefined { name, .. } if name.starts_with("__cuda") || name.starts_with("cuda") => {
            Lacking(format!("'{name}' is in NVIDIA's device runtime, which is not supported")).into()
        }
        LinkError::Undefined { name, .. } if let Some(reason) = builtin::explain_missing(name) => {
            anyhow!("{error}: {reason}")
        }
        LinkError::NoCode { .. }
        | LinkError::Input { error: object::Error::Unsupported(_), .. }
        | LinkError::Relocation(object::Error::Unsupported(_)) => Lacking(error.to_string()).into(),
        _ => error.into(),
    }
}

/// The text that the toolkit's `crt/link.stub` includes.
fn registration(modules: &[String]) -> String {
    let entries: String = modules.iter().map(|name| format!("DEFINE_REGISTER_FUNC({name})\n")).collect();
    format!("#define NUM_PRELINKED_OBJECTS {}\n{entries}", modules.len())
}
