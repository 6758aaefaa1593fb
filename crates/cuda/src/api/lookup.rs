//! Finding driver functions by name and version, and refusing the driver's private tables.

use std::ffi::{CStr, c_void};
use std::sync::LazyLock;

use device::{Result, Status};
use report::Problem;
use rustc_hash::FxHashMap;

use super::unknown;
use crate::abi::{Out, Text};
use crate::call::Call;
use crate::entry_points::{self, Registry};
use crate::process::{self, OLDER_RUNTIME, VERSION};

const FOUND: u32 = 0;
const NO_SUCH_SYMBOL: u32 = 1;
const VERSION_TOO_OLD: u32 = 2;

struct Symbol {
    name: &'static str,
    /// The CUDA version that introduced it.
    since: i32,
    per_thread: bool,
}

/// The driver's symbols by the name that they share, as `cuMemAlloc` for `cuMemAlloc_v2`.
static FAMILIES: LazyLock<FxHashMap<&str, Vec<Symbol>>> = LazyLock::new(|| {
    let mut families: FxHashMap<_, Vec<_>> = FxHashMap::default();
    for (name, since) in include_str!("../../entry_points/driver.txt").lines().filter_map(|line| line.split_once(' ')) {
        let symbol =
            Symbol { name, since: since.parse().unwrap_or(0), per_thread: entry_points::parse(name).1.per_thread };
        families.entry(name.split('_').next().unwrap_or(name)).or_default().push(symbol);
    }
    families
});

pub fn register(registry: &mut Registry) {
    registry.add("cuGetProcAddress", find_or_fail);
    registry.add("cuGetProcAddress_v2 cudaGetDriverEntryPointByVersion", find);
    registry.add("cudaGetDriverEntryPoint", find_for::<OLDER_RUNTIME>);
    registry.add("cudaGetDriverEntryPoint_v13", find_for::<VERSION>);
    registry.add_plain("cuGetExportTable", export_table as *const ());
}

fn find(call: Call, name: Text, out: Out<usize>, version: i32, flags: u64, why: Out<u32>) -> Result<()> {
    let per_thread = match flags {
        0 => call.per_thread,
        1 | 2 => flags == 2,
        _ => return unknown("there is no such search flag"),
    };
    Status::InvalidValue.unless(version <= VERSION, "the version is newer than the driver")?;
    let family = FAMILIES.get(name.string()?.as_str());
    let eligible = family.into_iter().flatten().filter(|it| it.since <= version && (per_thread || !it.per_thread));
    let symbol = eligible.max_by_key(|symbol| (symbol.per_thread, symbol.since));
    why.offer(symbol.map_or(family.map_or(NO_SUCH_SYMBOL, |_| VERSION_TOO_OLD), |_| FOUND));
    out.set(symbol.and_then(|symbol| entry_points::find(symbol.name)).unwrap_or(0))
}

fn find_for<const VERSION: i32>(call: Call, name: Text, out: Out<usize>, flags: u64, why: Out<u32>) -> Result<()> {
    find(call, name, out, VERSION, flags, why)
}

/// Before CUDA 12, not finding a function was an error.
fn find_or_fail(call: Call, name: Text, out: Out<usize>, version: i32, flags: u64) -> Result<()> {
    find(call, name, out, version, flags, Out::DECLINED)?;
    Status::NotFound.unless(out.input().get()? != 0, "the driver has no such function")
}

/// The tables are private to NVIDIA's libraries, so this always fails. What that means depends on who asks.
extern "C" fn export_table(out: Out<usize>) -> i32 {
    const CAUSE: &str = "needs private interfaces of NVIDIA's driver (cuGetExportTable)";
    out.offer(0);
    match calling_library() {
        // These compilers carry on without.
        Some(name) if ["libnvrtc", "libnvJitLink", "libnvvm"].iter().any(|compiler| name.starts_with(compiler)) => {}
        Some(name) if name.starts_with("libcudart") => process::refuse(Problem::fatal(format!(
            "NVIDIA's {name} {CAUSE}; warpsmith replaces only libcudart.so.12 and .13, so build with CUDA 12 or 13"
        ))),
        Some(name) => process::refuse(Problem::new(format!(
            "{name} {CAUSE}; if it is yours, it is linked with the static cudart: rebuild it with `-cudart shared`"
        ))),
        None => process::refuse(Problem::fatal(format!(
            "the program is linked with the static cudart, which {CAUSE}; rebuild it with `-cudart shared`"
        ))),
    }
    Status::NotSupported as i32
}

/// The file name of the nearest caller outside warpsmith, or `None` if that is the program itself.
fn calling_library() -> Option<String> {
    let object = |address: *const c_void| {
        // SAFETY: the structure is plain data, and `dladdr` accepts any address.
        unsafe {
            let mut info: libc::Dl_info = std::mem::zeroed();
            (libc::dladdr(address, &mut info) != 0).then_some(info)
        }
    };
    let mut frames = [std::ptr::null_mut(); 16];
    // SAFETY: the buffer has the length given, and `getauxval` has no preconditions.
    let (depth, entry) = unsafe { (libc::backtrace(frames.as_mut_ptr(), 16), libc::getauxval(libc::AT_ENTRY)) };
    let (ours, program) = (object(export_table as *const c_void)?.dli_fbase, object(entry as *const c_void)?.dli_fbase);
    // A sanitizer's wrapper may lie before our own frames.
    let objects = frames[..depth as usize].iter().filter_map(|&frame| object(frame));
    let caller = objects.skip_while(|info| info.dli_fbase != ours).find(|info| info.dli_fbase != ours);
    let caller = caller.filter(|info| info.dli_fbase != program)?;
    // SAFETY: `dladdr` gives the name of a library that is on the stack, and so is loaded.
    let path = unsafe { CStr::from_ptr(caller.dli_fname) }.to_string_lossy();
    path.rsplit('/').next().map(String::from)
}
