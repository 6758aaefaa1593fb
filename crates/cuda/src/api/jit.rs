//! The options of calls that compile, and the linker.

use std::sync::Arc;
use std::time::Instant;

use device::{Error, Linker, Result, Status};
use parking_lot::Mutex;

use super::modules::read_file;
use super::unknown;
use crate::abi::{In, Lasting, Out, Text};
use crate::call::Call;
use crate::entry_points::Registry;
use crate::handles::{Handle, Table};
use crate::process;

static LINKS: Table<Arc<Mutex<Link>>> = Table::new(Status::InvalidHandle);

struct Link {
    linker: Linker,
    /// CUDA requires these to stay valid for the life of the link.
    options: Lasting<JitOptions>,
    /// The program is given a pointer to it.
    cubin: Vec<u8>,
}

/// A list of `CUjit_option`s. A value is a number or a pointer, and some are also results.
#[derive(Clone, Copy)]
pub struct JitOptions {
    pub count: u32,
    pub keys: In<u32>,
    pub values: Values,
}

pub type Values = Out<Out<u8>>;

pub fn register(registry: &mut Registry) {
    registry.add("cuLinkCreate cuLinkCreate_v2", create);
    registry.add("cuLinkAddData cuLinkAddData_v2", add_data);
    registry.add("cuLinkAddFile cuLinkAddFile_v2", add_file);
    registry.add("cuLinkComplete", complete);
    registry.add("cuLinkDestroy", |_: Call, link| LINKS.remove(link).map(drop));
}

impl JitOptions {
    pub const NONE: JitOptions = JitOptions { count: 0, keys: In::ABSENT, values: Out::DECLINED };
    const MAX_REGISTERS: u32 = 0;
    const WALL_TIME: u32 = 2;
    /// Each log's size is the option after it.
    const INFO_LOG: u32 = 3;
    const ERROR_LOG: u32 = 5;
    const HOST_SYMBOL_NAMES: u32 = 17;
    const LAST: u32 = 33;

    fn slot(self, key: u32) -> Result<Option<Values>> {
        let position = self.keys.slice(self.count as usize)?.iter().position(|&given| given == key);
        Ok(position.map(|index| self.values.at(index)))
    }

    /// An `unsigned` in a pointer's place.
    fn number(self, key: u32) -> Result<Option<u32>> {
        self.slot(key)?.map(|slot| Ok(slot.input().get()?.address() as u32)).transpose()
    }

    pub fn max_registers(self) -> Result<Option<u32>> {
        Ok(self.number(Self::MAX_REGISTERS)?.filter(|&limit| limit > 0))
    }

    /// The buffer's size is replaced by the text's, so a log that stays empty must be left alone until the end.
    fn write_log(self, key: u32, text: &str) -> Result<()> {
        let (Some(buffer), Some(size), Some(room)) = (self.slot(key)?, self.slot(key + 1)?, self.number(key + 1)?)
        else {
            return Ok(());
        };
        let written = buffer.input().get()?.set_text(room as usize, text);
        size.cast().set(written.map_or(0, |bytes| bytes as u64 - 1))
    }

    fn check(self) -> Result<()> {
        if self.keys.slice(self.count as usize)?.iter().any(|&key| key > Self::LAST) {
            return unknown("there is no such JIT option");
        }
        self.slot(Self::HOST_SYMBOL_NAMES)?.map_or(Ok(()), |_| Err(Error::unsupported("CU_JIT_GLOBAL_SYMBOL_NAMES")))
    }

    /// Does the last step of a job, and fills in the options that tell how it went.
    pub fn report<T>(self, job: impl FnOnce() -> Result<T>) -> Result<T> {
        self.check()?;
        let started = Instant::now();
        let outcome = job().inspect_err(process::explain);
        self.slot(Self::WALL_TIME)?.inspect(|slot| slot.cast().offer(started.elapsed().as_secs_f32() * 1000.0));
        self.write_log(Self::INFO_LOG, "")?;
        self.write_log(Self::ERROR_LOG, outcome.as_ref().err().map_or("", |error| &error.message))?;
        outcome
    }
}

fn create(call: Call, count: u32, keys: In<u32>, values: Values, out: Out<Handle>) -> Result<()> {
    let options = JitOptions { count, keys, values };
    options.check()?;
    let linker = call.context()?.device().linker(options.max_registers()?);
    out.create(|| {
        Ok(LINKS.add(Arc::new(Mutex::new(Link { linker, options: Lasting::new(options), cubin: Vec::new() }))))
    })
}

fn add(link: Handle, kind: u32, name: &str, bytes: &[u8], own: JitOptions) -> Result<()> {
    const NVVM: u32 = 5;
    if kind == NVVM {
        return Err(Error::unsupported("linking NVVM IR"));
    }
    Status::InvalidValue.unless(kind < NVVM, "there is no such kind of input")?;
    let link = LINKS.get(link)?;
    let Link { linker, options, .. } = &mut *link.lock();
    linker.max_registers = own.max_registers()?.or(options.get().max_registers()?);
    linker.add(name, bytes).or_else(|error| options.get().report(|| Err(error)))
}

#[rustfmt::skip]
fn add_data(
    _: Call, link: Handle, kind: u32, data: In<u8>, size: usize, name: Text, count: u32, keys: In<u32>, values: Values,
) -> Result<()> {
    let name = name.string().unwrap_or_else(|_| "an input".into());
    add(link, kind, &name, data.slice(size)?, JitOptions { count, keys, values })
}

fn add_file(_: Call, link: Handle, kind: u32, path: Text, count: u32, keys: In<u32>, values: Values) -> Result<()> {
    add(link, kind, &path.string()?, &read_file(path)?, JitOptions { count, keys, values })
}

fn complete(_: Call, link: Handle, out: Out<*const u8>, size: Out<usize>) -> Result<()> {
    let link = LINKS.get(link)?;
    let Link { linker, options, cubin } = &mut *link.lock();
    *cubin = options.get().report(|| linker.finish())?.to_cubin();
    size.offer(cubin.len());
    out.set(cubin.as_ptr())
}
