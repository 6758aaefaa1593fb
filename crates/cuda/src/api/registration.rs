//! The calls by which nvcc's generated code registers a program's fatbins, kernels and variables.
//!
//! They run before `main`, so they only take notes: nothing is read until it is used.

use std::sync::Arc;

use device::{Error, Result, Status, Variable};
use report::Problem;

use crate::abi::{In, Lasting, Out, Text};
use crate::call::Call;
use crate::entry_points::Registry;
use crate::handles::{Handle, Table};
use crate::library::{FUNCTIONS, Function, LIBRARIES, Library, image_bytes, linked_parts};
use crate::process;

/// By the address of the variable's twin on the host.
static SYMBOLS: Table<Symbol> = Table::new(Status::InvalidSymbol);

#[derive(Clone)]
struct Symbol {
    library: Arc<Library>,
    name: Arc<str>,
    /// For a managed variable, where the program keeps its address.
    pointer: Option<Lasting<Out<u64>>>,
}

pub fn register(registry: &mut Registry) {
    registry.add_plain("__cudaRegisterFatBinary", register_fatbin as *const ());
    registry.add("__cudaRegisterFatBinaryEnd", |_: Call, handle| library(handle).map(drop));
    registry.add("__cudaUnregisterFatBinary", unregister_fatbin);
    registry.add("__cudaRegisterFunction", register_function);
    registry.add("__cudaRegisterVar", register_variable);
    registry.add("__cudaRegisterManagedVar", register_managed_variable);
    registry.add_plain("__cudaInitModule", initialise_managed_variables as *const ());
    registry.add("cudaGetSymbolAddress", |call, out: Out<u64>, symbol| out.set(variable(call, symbol)?.address));
    registry.add("cudaGetSymbolSize", |call, out: Out<u64>, symbol| out.set(variable(call, symbol)?.size));
    registry.add("cudaGetFuncBySymbol cudaGetKernel __cudaGetKernel", function_handle);
}

/// Generated code treats this handle as a pointer, so it is one: to the library's handle.
extern "C" fn register_fatbin(wrapper: In<u8>) -> *const Handle {
    let wrapper = Lasting::new(wrapper);
    let read =
        move || process::devices()?[0].read_linked_image(image_bytes(wrapper.get())?, &linked_parts(wrapper.get())?);
    let library = Library::create(None, move || read().inspect_err(report_unusable));
    Box::into_raw(Box::new(library.handle))
}

/// A GPU would not run a program without code for it either. But it would take whatever else nvcc made.
fn report_unusable(error: &Error) {
    if error.status == Status::NoCodeForGpu {
        process::explain(error);
    } else {
        process::refuse(Problem::fatal(error.message.clone()));
    }
}

fn library(handle: In<Handle>) -> Result<Arc<Library>> {
    LIBRARIES.get(handle.get()?)
}

fn unregister_fatbin(_: Call, handle: In<Handle>) -> Result<()> {
    let library = library(handle)?;
    SYMBOLS.retain(|symbol| symbol.library.handle != library.handle);
    Library::unload(library.handle)?;
    // SAFETY: it is the handle of a library that was still registered, so `register_fatbin` boxed it.
    drop(unsafe { Box::from_raw(handle.address() as *mut Handle) });
    Ok(())
}

/// A template's stub is registered by every file that instantiates it. Any of their kernels will do.
fn register_function(_: Call, handle: In<Handle>, stub: u64, _: Text, name: Text) -> Result<()> {
    if FUNCTIONS.get(stub).is_err() {
        FUNCTIONS.insert(stub, Function::new(library(handle)?, name.c_str()?));
    }
    Ok(())
}

fn register_variable(_: Call, handle: In<Handle>, twin: u64, _: Text, name: Text) -> Result<()> {
    SYMBOLS.insert(twin, Symbol { library: library(handle)?, name: name.string()?.into(), pointer: None });
    Ok(())
}

fn register_managed_variable(_: Call, handle: In<Handle>, pointer: Out<u64>, _: Text, name: Text) -> Result<()> {
    let symbol =
        Symbol { library: library(handle)?, name: name.string()?.into(), pointer: Some(Lasting::new(pointer)) };
    SYMBOLS.insert(pointer.address(), symbol);
    Ok(())
}

/// Gives the program the addresses of its managed variables, and says whether that worked.
extern "C" fn initialise_managed_variables(handle: In<Handle>) -> bool {
    let initialise = |call: Call| {
        let library = library(handle)?;
        for symbol in SYMBOLS.values().into_iter().filter(|symbol| symbol.library.handle == library.handle) {
            let Some(pointer) = symbol.pointer else { continue };
            let module = library.module(&**call.context()?)?;
            let address = module.variable(&symbol.name)?.address;
            pointer.get().set(address)?;
            // The host's name for the variable now stands for this address.
            SYMBOLS.insert(address, Symbol { pointer: None, ..symbol });
        }
        Ok(())
    };
    Call::RUNTIME.serve(&initialise) == 0
}

/// The device variable that the host knows by this address.
pub fn variable(call: Call, symbol: u64) -> Result<Variable> {
    let context = call.context()?;
    let Symbol { library, name, .. } = SYMBOLS.get(symbol)?;
    library.module(&context)?.variable(&name).map_err(|error| Status::InvalidSymbol.because(error.message))
}

/// The address of a kernel's stub serves as its handle in both APIs.
fn function_handle(_: Call, out: Out<Handle>, stub: u64) -> Result<()> {
    FUNCTIONS.get(stub).and_then(|_| out.set(stub))
}
