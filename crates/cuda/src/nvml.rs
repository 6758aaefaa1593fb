//! A minimal NVML: what build scripts and test runners ask to find out which GPUs there are.
//!
//! Like NVIDIA's, it ignores `CUDA_VISIBLE_DEVICES`. A virtual GPU has no sensors, and each process has its own memory,
//! so none counts as used.

use std::ffi::{CStr, c_char};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use profile::Profile;

use crate::abi::{Out, Text};
use crate::{Board, DRIVER_RELEASE, process};

/// `nvmlReturn_t`, apart from success.
#[derive(Clone, Copy)]
enum Failure {
    Uninitialised = 1,
    InvalidArgument = 2,
    NotSupported = 3,
    NotFound = 6,
    InsufficientSize = 7,
    DriverNotLoaded = 9,
    VersionMismatch = 25,
}

type Outcome<T = ()> = Result<T, Failure>;

impl From<device::Error> for Failure {
    /// Only a null pointer gives one.
    fn from(_: device::Error) -> Failure {
        Failure::InvalidArgument
    }
}

/// How many more calls there have been of `nvmlInit` than of `nvmlShutdown`.
static USERS: AtomicU32 = AtomicU32::new(0);

/// A board's number plus one.
type Handle = usize;

#[repr(C)]
struct Pci {
    short_id: [u8; 16],
    /// Domain, bus, device, and the ids of the device and of its subsystem.
    numbers: [u32; 5],
    id: [u8; 32],
}

/// `nvmlMemory_v2_t`: its version, then total, reserved, free and used bytes.
#[derive(Clone, Copy)]
#[repr(C)]
struct Memory(u32, [u64; 4]);

/// Defines C functions, each under one or more names, and `find`.
macro_rules! functions {
    ($($($name:ident)+ ($($argument:ident: $type:ty),*) $body:block)*) => {
        /// The C function with this name.
        pub(crate) fn find(name: &str) -> Option<usize> {
            $(if [$(stringify!($name)),+].contains(&name) {
                extern "C" fn function($($argument: $type),*) -> i32 {
                    fn call($($argument: $type),*) -> Outcome $body
                    call($($argument),*).map_or_else(|failure| failure as i32, |()| 0)
                }
                return Some(function as *const () as usize);
            })*
            (name == "nvmlErrorString").then_some(describe as *const () as usize)
        }
    };
}

functions! {
    nvmlInit nvmlInit_v2 nvmlInitWithFlags() {
        process::machine().ok_or(Failure::DriverNotLoaded)?;
        USERS.fetch_add(1, Relaxed);
        Ok(())
    }
    nvmlShutdown() {
        USERS.fetch_update(Relaxed, Relaxed, |users| users.checked_sub(1)).map(drop).or(Err(Failure::Uninitialised))
    }
    nvmlSystemGetDriverVersion(out: Out<u8>, room: u32) {
        machine().and_then(|_| set_text(out, room, DRIVER_RELEASE))
    }
    nvmlSystemGetNVMLVersion(out: Out<u8>, room: u32) {
        set_text(out, room, &format!("{}.{DRIVER_RELEASE}", process::VERSION / 1000))
    }
    nvmlSystemGetCudaDriverVersion nvmlSystemGetCudaDriverVersion_v2(out: Out<i32>) {
        Ok(out.set(process::VERSION)?)
    }
    nvmlDeviceGetCount nvmlDeviceGetCount_v2(out: Out<u32>) {
        Ok(out.set(machine()?.1.into())?)
    }
    nvmlDeviceGetHandleByIndex nvmlDeviceGetHandleByIndex_v2(index: u32, out: Out<Handle>) {
        let handle = index as Handle + 1;
        Ok(out.set(board(handle).map(|_| handle)?)?)
    }
    nvmlDeviceGetHandleByUUID(uuid: Text, out: Out<Handle>) {
        let (profile, uuid) = (machine()?.0, uuid.string()?);
        search(out, |board| board.uuid_text(profile) == uuid)
    }
    nvmlDeviceGetHandleByPciBusId nvmlDeviceGetHandleByPciBusId_v2(id: Text, out: Out<Handle>) {
        let id = id.string()?;
        search(out, |board| board.has_bus_id(&id))
    }
    nvmlDeviceGetIndex nvmlDeviceGetMinorNumber(device: Handle, out: Out<u32>) {
        Ok(out.set(board(device)?.1.0.into())?)
    }
    nvmlDeviceGetName(device: Handle, out: Out<u8>, room: u32) {
        set_text(out, room, &board(device)?.0.product)
    }
    nvmlDeviceGetUUID(device: Handle, out: Out<u8>, room: u32) {
        board(device).and_then(|(profile, board)| set_text(out, room, &board.uuid_text(profile)))
    }
    nvmlDeviceGetCudaComputeCapability(device: Handle, major: Out<u32>, minor: Out<u32>) {
        let sm = board(device)?.0.arch.sm;
        Ok(major.set(sm / 10).and(minor.set(sm % 10))?)
    }
    nvmlDeviceGetMemoryInfo(device: Handle, out: Out<[u64; 3]>) {
        let size = board(device)?.0.memory.size;
        Ok(out.set([size, size, 0])?)
    }
    nvmlDeviceGetMemoryInfo_v2(device: Handle, out: Out<Memory>) {
        let (size, version) = (board(device)?.0.memory.size, 2 << 24 | size_of::<Memory>() as u32);
        if out.cast::<u32>().input().get()? != version {
            return Err(Failure::VersionMismatch);
        }
        Ok(out.set(Memory(version, [size, 0, size, 0]))?)
    }
    nvmlDeviceGetPciInfo_v3(device: Handle, out: Out<Pci>) {
        const VENDOR: u32 = 0x10de;
        let board = board(device)?.1;
        let id = board.long_bus_id();
        Ok(out.set(Pci { short_id: padded(&id[4..]), numbers: [0, board.bus(), 0, VENDOR, VENDOR], id: padded(&id) })?)
    }
    nvmlDeviceGetComputeMode(device: Handle, out: Out<u32>) {
        Ok(out.set(board(device).map(|_| 0)?)?)
    }
    nvmlDeviceGetUtilizationRates nvmlDeviceGetTemperature nvmlDeviceGetPowerUsage nvmlDeviceGetFanSpeed
    nvmlDeviceGetClockInfo nvmlDeviceGetMigMode nvmlDeviceGetComputeRunningProcesses_v3(device: Handle) {
        board(device).and(Err(Failure::NotSupported))
    }
}

extern "C" fn describe(code: i32) -> *const c_char {
    let text: &CStr = match code {
        0 => c"Success",
        1 => c"Uninitialized",
        2 => c"Invalid Argument",
        3 => c"Not Supported",
        6 => c"Not Found",
        7 => c"Insufficient Size",
        9 => c"Driver Not Loaded",
        25 => c"Argument version mismatch",
        _ => c"Unknown Error",
    };
    text.as_ptr()
}

fn machine() -> Outcome<(&'static Profile, u8)> {
    process::machine().filter(|_| USERS.load(Relaxed) > 0).ok_or(Failure::Uninitialised)
}

fn board(handle: Handle) -> Outcome<(&'static Profile, Board)> {
    let (profile, count) = machine()?;
    (1..=count.into()).contains(&handle).then(|| (profile, Board(handle as u8 - 1))).ok_or(Failure::InvalidArgument)
}

fn search(out: Out<Handle>, is_wanted: impl Fn(Board) -> bool) -> Outcome {
    let found = (0..machine()?.1).find(|&index| is_wanted(Board(index))).ok_or(Failure::NotFound)?;
    Ok(out.set(Handle::from(found) + 1)?)
}

fn set_text(out: Out<u8>, room: u32, text: &str) -> Outcome {
    if text.len() >= room as usize {
        Err(Failure::InsufficientSize)
    } else {
        Ok(out.set_text(room as usize, text).map(drop)?)
    }
}

fn padded<const N: usize>(text: &str) -> [u8; N] {
    std::array::from_fn(|at| text.as_bytes().get(at).copied().unwrap_or(0))
}
