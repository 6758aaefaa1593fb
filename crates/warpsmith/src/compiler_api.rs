//! NVIDIA's `nvPTXCompiler*` C API, for programs that compile in their own process.
//!
//! The executable exports these functions itself (see `build.rs`). Every pointer must be null, or valid as
//! `nvPTXCompiler.h` describes.

use std::ffi::{CStr, OsStr, OsString, c_char};
use std::os::unix::ffi::OsStrExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::NonNull;

use crate::commands::compile;
use crate::stand_in::{self, CUDA_RELEASE};

#[repr(C)]
enum Status {
    Success = 0,
    InvalidHandle = 1,
    InvalidInput = 2,
    CompilationFailure = 3,
    Internal = 4,
    NotCompiled = 6,
}

#[derive(Default)]
struct Compiler {
    ptx: Vec<u8>,
    cubin: Option<Vec<u8>>,
    errors: Vec<u8>,
    information: Vec<u8>,
}

fn store<T>(place: Option<&mut T>, value: T) -> Status {
    place.map_or(Status::InvalidInput, |place| {
        *place = value;
        Status::Success
    })
}

#[unsafe(no_mangle)]
extern "C" fn nvPTXCompilerGetVersion(major: Option<&mut u32>, minor: Option<&mut u32>) -> Status {
    let mut numbers = CUDA_RELEASE.split('.').flat_map(str::parse);
    match store(major, numbers.next().unwrap_or(0)) {
        Status::Success => store(minor, numbers.next().unwrap_or(0)),
        failure => failure,
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvPTXCompilerCreate(out: Option<&mut *mut Compiler>, length: usize, ptx: *const u8) -> Status {
    if out.is_none() || ptx.is_null() {
        return Status::InvalidInput;
    }
    // SAFETY: the caller's promise.
    let ptx = unsafe { std::slice::from_raw_parts(ptx, length) }.to_vec();
    store(out, Box::into_raw(Box::new(Compiler { ptx, ..Compiler::default() })))
}

#[unsafe(no_mangle)]
extern "C" fn nvPTXCompilerDestroy(handle: Option<&mut Option<Box<Compiler>>>) -> Status {
    handle.and_then(Option::take).map_or(Status::InvalidHandle, |_| Status::Success)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvPTXCompilerCompile(
    compiler: Option<&mut Compiler>,
    count: i32,
    options: *const *const c_char,
) -> Status {
    let Some(compiler) = compiler else { return Status::InvalidHandle };
    // SAFETY: the caller's promise.
    let option =
        |index| unsafe { Some(CStr::from_ptr(options.as_ref().and_then(|_| options.add(index).read().as_ref())?)) };
    let options = (0..count.max(0) as usize).map(|index| Some(OsStr::from_bytes(option(index)?.to_bytes()).to_owned()));
    let Some(options) = options.collect::<Option<Vec<OsString>>>() else { return Status::InvalidInput };
    let mut information = String::new();
    let outcome = catch_unwind(AssertUnwindSafe(|| compile::in_memory(&compiler.ptx, options, &mut information)));
    let (status, cubin, errors) = match outcome {
        Ok(Ok(cubin)) => (Status::Success, Some(cubin), String::new()),
        Ok(Err(error)) => (Status::CompilationFailure, None, stand_in::error_line("ptxas", &error) + "\n"),
        Err(_) => (Status::Internal, None, "ptxas fatal   : internal error\n".into()),
    };
    (compiler.cubin, compiler.errors, compiler.information) = (cubin, log(errors), log(information));
    status
}

/// A log ends with a zero, unless it is empty.
fn log(text: String) -> Vec<u8> {
    if text.is_empty() { Vec::new() } else { (text + "\0").into() }
}

/// Defines the two calls that give the size and the contents of one result.
macro_rules! result {
    ($size:ident, $contents:ident, |$compiler:ident| $bytes:expr) => {
        #[unsafe(no_mangle)]
        extern "C" fn $size(compiler: Option<&Compiler>, out: Option<&mut usize>) -> Status {
            let Some($compiler) = compiler else { return Status::InvalidHandle };
            $bytes.map_or(Status::NotCompiled, |bytes| store(out, bytes.len()))
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $contents(compiler: Option<&Compiler>, out: Option<NonNull<u8>>) -> Status {
            let Some($compiler) = compiler else { return Status::InvalidHandle };
            let Some(bytes) = $bytes else { return Status::NotCompiled };
            let Some(out) = out else { return Status::InvalidInput };
            // SAFETY: the caller's promise.
            unsafe { out.as_ptr().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
            Status::Success
        }
    };
}

result!(nvPTXCompilerGetCompiledProgramSize, nvPTXCompilerGetCompiledProgram, |it| it.cubin.as_ref());
result!(nvPTXCompilerGetErrorLogSize, nvPTXCompilerGetErrorLog, |it| Some(&it.errors));
result!(nvPTXCompilerGetInfoLogSize, nvPTXCompilerGetInfoLog, |it| Some(&it.information));

/// A compilation is over too soon to be worth cancelling, so the callback is refused.
#[unsafe(no_mangle)]
extern "C" fn nvPTXCompilerSetFlowCallback(compiler: Option<&mut Compiler>) -> Status {
    let Some(compiler) = compiler else { return Status::InvalidHandle };
    compiler.errors = log("nvPTXCompilerSetFlowCallback is not supported\n".into());
    Status::InvalidInput
}
