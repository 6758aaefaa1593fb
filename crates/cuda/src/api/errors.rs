//! The names and descriptions of error codes, the runtime's last error, and callbacks that hear of errors.

use std::ffi::{CStr, CString, c_char};
use std::sync::LazyLock;

use device::{Error, Result, Status};
use rustc_hash::FxHashMap;

use crate::abi::Out;
use crate::call::{Api, Call, LAST_ERROR};
use crate::entry_points::Registry;
use crate::handles::{Handle, Table};
use crate::process;

/// A row has a number, its names in the two APIs or `-`, and, if we can give that error, the description that
/// programs and their tests expect.
static ERRORS: LazyLock<FxHashMap<i32, Vec<CString>>> = LazyLock::new(|| {
    let row = |line: &str| {
        let (number, texts) = line.split_once('\t')?;
        Some((number.parse().ok()?, texts.split('\t').filter_map(|text| CString::new(text).ok()).collect()))
    };
    include_str!("../errors.tsv").lines().filter_map(row).collect()
});

/// It is given its data, a level, and a message with its length.
type LogCallback = extern "C" fn(usize, u32, *const c_char, usize);

static LOG_CALLBACKS: Table<(LogCallback, usize)> = Table::new(Status::InvalidValue);

pub fn register(registry: &mut Registry) {
    registry.add("cudaLogsRegisterCallback cuLogsRegisterCallback", add_log_callback);
    registry
        .add("cudaLogsUnregisterCallback cuLogsUnregisterCallback", |_: Call, it| LOG_CALLBACKS.remove(it).map(drop));
    registry.add_plain("cudaGetLastError", take_last_error as *const ());
    registry.add_plain("cudaPeekAtLastError", peek_at_last_error as *const ());
    registry.add_plain("cudaGetErrorName", runtime_text::<false> as *const ());
    registry.add_plain("cudaGetErrorString", runtime_text::<true> as *const ());
    registry.add_plain("cuGetErrorName", driver_text::<false> as *const ());
    registry.add_plain("cuGetErrorString", driver_text::<true> as *const ());
}

fn add_log_callback(_: Call, callback: Option<LogCallback>, data: usize, out: Out<Handle>) -> Result<()> {
    let callback = callback.ok_or(Status::InvalidValue.because("the callback is null"))?;
    out.offer(LOG_CALLBACKS.add((callback, data)));
    Ok(())
}

/// Tells the program's log callbacks why a call failed.
pub fn log(error: &Error) {
    const ERROR_LEVEL: u32 = 0;
    for (callback, data) in LOG_CALLBACKS.values() {
        callback(data, ERROR_LEVEL, format!("{error}\0").as_ptr().cast(), error.message.len());
    }
}

fn text(api: Api, code: i32, description: bool) -> Option<&'static CStr> {
    let row = ERRORS.get(&code)?;
    let name = Some(&row[usize::from(api == Api::Driver)]).filter(|name| name.as_bytes() != b"-")?;
    Some(row.get(2).filter(|_| description).unwrap_or(name))
}

extern "C" fn runtime_text<const DESCRIPTION: bool>(code: i32) -> *const c_char {
    text(Api::Runtime, code, DESCRIPTION).unwrap_or(c"unrecognized error code").as_ptr()
}

/// It is not an ordinary handler, because it must work after a fork.
extern "C" fn driver_text<const DESCRIPTION: bool>(code: i32, out: Out<*const c_char>) -> i32 {
    let text = text(Api::Driver, code, DESCRIPTION);
    let written = out.set(text.map_or(std::ptr::null(), CStr::as_ptr));
    if written.is_ok() && text.is_some() { 0 } else { Status::InvalidValue as i32 }
}

/// A kernel's fault is cleared like any other error, and the next call that uses the context brings it back.
extern "C" fn peek_at_last_error() -> i32 {
    process::check_not_forked().map_or_else(|error| Call::RUNTIME.code(error.status), |()| LAST_ERROR.get())
}

extern "C" fn take_last_error() -> i32 {
    let code = peek_at_last_error();
    LAST_ERROR.set(0);
    code
}
