//! Picks the machine code for this GPU out of what a program offers, compiling PTX where it must.

use std::sync::Arc;

use object::{Cubin, EntryKind, Fatbin, Format};
use report::Code;

use crate::{Device, Error, Result, Status};

/// Machine code that this GPU can run. It can be loaded any number of times.
#[derive(Clone)]
pub struct Image {
    pub(crate) cubin: Arc<Cubin>,
    pub(crate) code: Code,
}

impl Image {
    /// Code that the caller has compiled or read.
    pub fn new(cubin: Cubin, code: Code) -> Image {
        Image { cubin: Arc::new(cubin), code }
    }
}

impl Device {
    /// Reads a cubin, a fatbin or PTX text. From a fatbin it takes a matching cubin, or else compiles the PTX.
    pub fn read_image(&self, bytes: &[u8]) -> Result<Image> {
        match Format::of(bytes) {
            Format::Cubin => Ok(Image::new(Cubin::read(bytes)?, Code::Embedded)),
            Format::Fatbin => self.read_fatbin(&Fatbin::parse(bytes)?),
            Format::Text => self.compile(bytes),
            Format::Host | Format::Archive => Err(Status::InvalidImage.because("not a cubin, a fatbin or PTX")),
        }
    }

    fn read_fatbin(&self, fatbin: &Fatbin) -> Result<Image> {
        let (sm, forced) = (self.profile().arch.sm, self.0.config.force_ptx);
        if let Some(cubin) = fatbin.best_cubin(sm).filter(|_| !forced) {
            return Ok(Image::new(Cubin::read(&cubin.contents()?)?, Code::Embedded));
        }
        let newer = fatbin.entries.iter().filter(|entry| forced && entry.kind == EntryKind::Ptx);
        match fatbin.best_ptx(sm).or(newer.min_by_key(|entry| entry.arch)) {
            Some(ptx) => self.compile(&ptx.contents()?),
            None => Err(no_code(fatbin, sm, forced)),
        }
    }

    fn compile(&self, _ptx: &[u8]) -> Result<Image> {
        Err(Error::unsupported("compiling PTX"))
    }
}

fn no_code(fatbin: &Fatbin, sm: u32, forced: bool) -> Error {
    let describe = |entry: &object::Entry| match entry.kind {
        EntryKind::Ptx => format!("PTX for {}", entry.arch),
        EntryKind::Cubin => format!("a cubin for {}", entry.arch),
        _ => "code that only NVIDIA's linker reads".into(),
    };
    let held: Vec<String> = fatbin.entries.iter().map(describe).collect();
    let held = if held.is_empty() { "nothing".into() } else { held.join(", ") };
    let wanted =
        if forced { "no PTX, which CUDA_FORCE_PTX_JIT=1 asks for".into() } else { format!("no code for sm_{sm}") };
    Status::NoCodeForGpu.because(format!("the program has {wanted}; it has {held}"))
}
