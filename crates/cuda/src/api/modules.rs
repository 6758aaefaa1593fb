//! Loading code by hand, as modules or as libraries.

use std::ffi::{CString, OsStr};
use std::os::unix::ffi::OsStrExt;

use device::{Image, Result, Status};

use super::jit::{JitOptions, Values};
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

pub fn read_file(path: Text) -> Result<Vec<u8>> {
    let path = OsStr::from_bytes(path.c_str()?.to_bytes());
    std::fs::read(path)
        .map_err(|error| Status::FileNotFound.because(format!("cannot read {}: {error}", path.display())))
}

fn read_image(call: Call, bytes: &[u8], options: JitOptions) -> Result<Image> {
    let device = call.device()?;
    options.report(|| device.read_image(bytes, options.max_registers()?))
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
    values: Values,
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
    values: Values,
    count: u32,
) -> Result<()> {
    load_library(call, out, image_bytes(image)?, JitOptions { count, keys, values })
}

fn load_library_file(
    call: Call,
    out: Out<Handle>,
    path: Text,
    keys: In<u32>,
    values: Values,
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
    describe_variable(variable, address, size)
}

fn owner(_: Call, out: Out<Handle>, function: Handle) -> Result<()> {
    out.set(FUNCTIONS.get(function)?.library.handle)
}
