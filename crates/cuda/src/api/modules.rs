//! Loading code by hand, as modules or as libraries.

use std::ffi::{CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::time::Instant;

use device::{Error, Image, Result, Status};

use super::unknown;
use crate::abi::{In, Out, Text};
use crate::call::Call;
use crate::entry_points::Registry;
use crate::handles::Handle;
use crate::library::{FUNCTIONS, LIBRARIES, Library, describe_variable, image_bytes};
use crate::process;

const LAZY_LOADING: u32 = 2;

pub fn register(registry: &mut Registry) {
    registry.add("cuModuleLoad", |call, out, path| load_module(call, out, &read_file(path)?, JitOptions::NONE));
    registry.add("cuModuleLoadData cuModuleLoadFatBinary", load_module_data);
    registry.add("cuModuleLoadDataEx", load_module_with_options);
    registry.add("cudaLibraryLoadData cuLibraryLoadData", load_library_data);
    registry.add("cudaLibraryLoadFromFile cuLibraryLoadFromFile", load_library_file);
    registry.add("cuModuleUnload cudaLibraryUnload cuLibraryUnload", |_: Call, handle| Library::unload(handle));
    registry.add("cuModuleGetFunction cudaLibraryGetKernel cuLibraryGetKernel", function);
    registry.add("cuModuleGetFunctionCount cudaLibraryGetKernelCount cuLibraryGetKernelCount", function_count);
    registry.add("cuModuleEnumerateFunctions cudaLibraryEnumerateKernels cuLibraryEnumerateKernels", functions);
    registry.add("cuModuleGetGlobal_v2 cudaLibraryGetGlobal cuLibraryGetGlobal", global);
    registry.add("cudaLibraryGetManaged cuLibraryGetManaged", managed);
    registry.add("cuLibraryGetModule", |_: Call, out: Out<Handle>, library| out.set(LIBRARIES.get(library)?.handle));
    registry.add("cuKernelGetFunction", |_: Call, out: Out<Handle>, kernel| FUNCTIONS.get(kernel).and(out.set(kernel)));
    registry.add("cuFuncGetModule cuKernelGetLibrary", owner);
    registry.add("cuModuleGetLoadingMode", |call: Call, out: Out<u32>| call.device().and(out.set(LAZY_LOADING)));
}

/// A list of `CUjit_option`s. A value is a number or a pointer, and some are also results.
#[derive(Clone, Copy)]
pub struct JitOptions {
    pub count: u32,
    pub keys: In<u32>,
    pub values: Out<Out<u8>>,
}

impl JitOptions {
    const NONE: JitOptions = JitOptions { count: 0, keys: In::ABSENT, values: Out::DECLINED };
    const WALL_TIME: u32 = 2;
    /// Each log's size is the option after it.
    const INFO_LOG: u32 = 3;
    const ERROR_LOG: u32 = 5;
    const HOST_SYMBOL_NAMES: u32 = 17;
    const LAST: u32 = 33;

    fn slot(self, key: u32) -> Result<Option<Out<Out<u8>>>> {
        let position = self.keys.slice(self.count as usize)?.iter().position(|&given| given == key);
        Ok(position.map(|index| self.values.at(index)))
    }

    fn write_log(self, key: u32, text: &str) -> Result<()> {
        let (Some(buffer), Some(size)) = (self.slot(key)?, self.slot(key + 1)?) else { return Ok(()) };
        // The size is an `unsigned` in a pointer's place.
        let size = size.cast::<u64>();
        let written = buffer.input().get()?.set_text(size.input().get()? as u32 as usize, text);
        size.set(written.map_or(0, |bytes| bytes as u64 - 1))
    }

    /// Does a job that compiles or links, and fills in the options that tell how it went.
    pub fn report<T>(self, job: impl FnOnce() -> Result<T>) -> Result<T> {
        if self.keys.slice(self.count as usize)?.iter().any(|&key| key > Self::LAST) {
            return unknown("there is no such JIT option");
        }
        if self.slot(Self::HOST_SYMBOL_NAMES)?.is_some() {
            return Err(Error::unsupported("CU_JIT_GLOBAL_SYMBOL_NAMES"));
        }
        let started = Instant::now();
        let outcome = job().inspect_err(process::explain);
        self.slot(Self::WALL_TIME)?.inspect(|slot| slot.cast().offer(started.elapsed().as_secs_f32() * 1000.0));
        self.write_log(Self::INFO_LOG, "")?;
        self.write_log(Self::ERROR_LOG, outcome.as_ref().err().map_or("", |error| &error.message))?;
        outcome
    }
}

pub fn read_file(path: Text) -> Result<Vec<u8>> {
    let path = OsStr::from_bytes(path.c_str()?.to_bytes());
    std::fs::read(path)
        .map_err(|error| Status::FileNotFound.because(format!("cannot read {}: {error}", path.display())))
}

fn read_image(call: Call, bytes: &[u8], options: JitOptions) -> Result<Image> {
    let device = call.device()?;
    options.report(|| device.read_image(bytes))
}

fn load_module(call: Call, out: Out<Handle>, bytes: &[u8], options: JitOptions) -> Result<()> {
    let context = call.context()?;
    out.create(|| {
        let image = read_image(call, bytes, options)?;
        let library = Library::create(Some(context.id()), || Ok(image));
        let loaded = library.module(&context).inspect_err(process::explain);
        loaded.map(|_| library.handle).inspect_err(|_| drop(Library::unload(library.handle)))
    })
}

fn load_module_data(call: Call, out: Out<Handle>, image: In<u8>) -> Result<()> {
    load_module(call, out, image_bytes(image)?, JitOptions::NONE)
}

fn load_module_with_options(
    call: Call,
    out: Out<Handle>,
    image: In<u8>,
    count: u32,
    keys: In<u32>,
    values: Out<Out<u8>>,
) -> Result<()> {
    load_module(call, out, image_bytes(image)?, JitOptions { count, keys, values })
}

fn load_library(call: Call, out: Out<Handle>, bytes: &[u8], options: JitOptions) -> Result<()> {
    out.create(|| read_image(call, bytes, options).map(|image| Library::create(None, || Ok(image)).handle))
}

/// The library options that follow these arguments only tell a driver what it may leave uncopied.
fn load_library_data(
    call: Call,
    out: Out<Handle>,
    image: In<u8>,
    keys: In<u32>,
    values: Out<Out<u8>>,
    count: u32,
) -> Result<()> {
    load_library(call, out, image_bytes(image)?, JitOptions { count, keys, values })
}

fn load_library_file(
    call: Call,
    out: Out<Handle>,
    path: Text,
    keys: In<u32>,
    values: Out<Out<u8>>,
    count: u32,
) -> Result<()> {
    load_library(call, out, &read_file(path)?, JitOptions { count, keys, values })
}

fn function(call: Call, out: Out<Handle>, library: Handle, name: Text) -> Result<()> {
    let library = LIBRARIES.get(library)?;
    library.any_module(call)?.kernel(&name.string()?)?;
    out.set(library.function(name.c_str()?))
}

fn function_count(call: Call, out: Out<u32>, library: Handle) -> Result<()> {
    out.set(LIBRARIES.get(library)?.any_module(call)?.kernels().count() as u32)
}

fn functions(call: Call, out: Out<Handle>, most: u32, library: Handle) -> Result<()> {
    let library = LIBRARIES.get(library)?;
    let module = library.any_module(call)?;
    let names = module.kernels().filter_map(|kernel| CString::new(kernel.function().name.clone()).ok());
    out.set_all(names.take(most as usize).map(|name| library.function(&name)))
}

fn global(call: Call, address: Out<u64>, size: Out<u64>, library: Handle, name: Text) -> Result<()> {
    let context = call.context()?;
    describe_variable(LIBRARIES.get(library)?.module(&context)?.variable(&name.string()?)?, address, size)
}

fn managed(call: Call, address: Out<u64>, size: Out<u64>, library: Handle, name: Text) -> Result<()> {
    let library = LIBRARIES.get(library)?;
    let module = library.any_module(call)?;
    let variable = module.variable(&name.string()?)?;
    Status::NotFound.unless(variable.managed, "the variable is not managed")?;
    library.pin(module);
    describe_variable(variable, address, size)
}

fn owner(_: Call, out: Out<Handle>, function: Handle) -> Result<()> {
    out.set(FUNCTIONS.get(function)?.library.handle)
}
