//! `warpsmith disasm`, `asm` and `verify`.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use object::{Cubin, EntryKind, Fatbin, Format, Function};
use sass::{Arch, Target};
use warpsmith::assembly::{self, Assembled};
use warpsmith::{files, hazards};

#[derive(clap::Args)]
pub struct Input {
    /// A cubin, or a fatbin, program or library that holds some
    file: PathBuf,
    /// The file is bare machine code for this architecture
    #[arg(long, value_name = "ARCH")]
    raw: Option<Arch>,
    /// Take only the cubins for this architecture
    #[arg(long, conflicts_with = "raw")]
    arch: Option<Arch>,
}

#[derive(clap::Args)]
pub struct DisasmArgs {
    /// Print instructions as `cuobjdump -sass` does, with no control codes or metadata
    #[arg(long)]
    plain: bool,
    #[command(flatten)]
    input: Input,
}

#[derive(clap::Args)]
pub struct AsmArgs {
    /// Text such as `disasm` prints
    file: PathBuf,
    /// Where the cubin goes
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
}

impl Input {
    /// Visits the cubins one at a time, since a library may unpack to gigabytes. Raw code becomes one function.
    fn for_each_cubin(&self, mut visit: impl FnMut(&Cubin) -> Result<()>) -> Result<()> {
        let bytes = files::read(&self.file)?;
        let path = self.file.display();
        if let Some(arch) = self.raw {
            let arch = object::Arch { sm: arch.number(), specific: arch.is_specific() };
            let functions = vec![Function { name: path.to_string(), code: bytes, ..Function::default() }];
            return visit(&Cubin { arch, functions, ..Cubin::default() });
        }
        let (mut visited, mut skipped) = (false, BTreeSet::new());
        let mut take =
            |arch: object::Arch, read: Box<dyn FnOnce() -> Result<Cubin> + '_>| match assembly::target_of(arch) {
                Ok(target) if self.arch.is_none_or(|wanted| wanted == target.arch()) => {
                    visited = true;
                    visit(&read().with_context(|| format!("cannot read {path}"))?)
                }
                _ => Ok(_ = skipped.insert(arch)),
            };
        if matches!(Format::of(&bytes), Format::Cubin | Format::Text) {
            for cubin in object::cubins_in(&bytes).with_context(|| format!("cannot read {path}"))? {
                take(cubin.arch, Box::new(|| Ok(cubin)))?;
            }
        }
        let fatbins = Fatbin::all_in(&bytes).with_context(|| format!("cannot read {path}"))?;
        for entry in fatbins.iter().flat_map(|fatbin| &fatbin.entries).filter(|entry| entry.kind == EntryKind::Cubin) {
            take(entry.arch, Box::new(|| Ok(Cubin::read(&entry.contents()?)?)))?;
        }
        let skipped = skipped.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
        ensure!(visited || !skipped.is_empty(), "{path} holds no machine code");
        let wanted = self.arch.map_or("sm_70 to sm_90a".to_owned(), |arch| arch.to_string());
        ensure!(visited, "{path} holds code for {skipped}, but none for {wanted}");
        if self.arch.is_none() && !skipped.is_empty() {
            eprintln!("warpsmith: left out the code for {skipped}, which is not supported");
        }
        Ok(())
    }
}

pub fn disasm(DisasmArgs { plain, input }: DisasmArgs) -> Result<ExitCode> {
    let mut stdout = std::io::stdout().lock();
    input.for_each_cubin(|cubin| match (input.raw.map(Target::of), plain) {
        (Some(target), true) => assembly::write_listing(target, &cubin.functions[0].code, &mut stdout),
        (Some(target), false) => assembly::write_raw(target, &cubin.functions[0].code, &mut stdout),
        (None, false) => assembly::write_module(cubin, &mut stdout),
        (None, true) => {
            writeln!(stdout, "\n\tcode for {}", cubin.arch)?;
            cubin.functions.iter().try_for_each(|function| {
                writeln!(stdout, "\t\tFunction : {}", function.name)?;
                assembly::write_listing(assembly::target_of(cubin.arch)?, &function.code, &mut stdout)?;
                Ok(writeln!(stdout, "\t\t..........\n\n")?)
            })
        }
    })?;
    Ok(ExitCode::SUCCESS)
}

pub fn asm(AsmArgs { file, output }: AsmArgs) -> Result<ExitCode> {
    let path = file.display();
    let text = String::from_utf8(files::read(&file)?).ok().with_context(|| format!("{path} is not UTF-8 text"))?;
    let bytes = match assembly::assemble(&text).with_context(|| path.to_string())? {
        Assembled::Module(cubin) => cubin.write(),
        Assembled::Raw(code) => code,
    };
    files::write(&output, &bytes)?;
    Ok(ExitCode::SUCCESS)
}

pub fn verify(input: Input) -> Result<ExitCode> {
    let mut stdout = std::io::stdout().lock();
    let mut count = 0;
    input.for_each_cubin(|cubin| {
        let found = hazards::find(cubin)?;
        count += found.len();
        // A closed pipe must not turn hazards into success.
        _ = found.iter().try_for_each(|hazard| writeln!(stdout, "{hazard}"));
        Ok(())
    })?;
    ensure!(count == 0, "{} has {count} hazard{}", input.file.display(), if count == 1 { "" } else { "s" });
    Ok(ExitCode::SUCCESS)
}
