//! Just enough of the CUDA driver API to run a test kernel.

use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::ptr::null_mut;

use anyhow::{Result, ensure};
use libloading::Library;
use testkit::kernel::{Kernel, STACK_BYTES};

type Handle = *mut c_void;

const LIMIT_STACK_SIZE: c_int = 0;

/// Calls a driver function, given each argument's type as `cuda.h` declares it.
macro_rules! call {
    ($driver:expr, $name:ident($($argument:expr => $ty:ty),*)) => {{
        // SAFETY: the types are those of `cuda.h`, and every pointer passed is valid for the call's duration.
        let status = unsafe {
            $driver.0.get::<unsafe extern "C" fn($($ty),*) -> c_int>(stringify!($name).as_bytes())?($($argument),*)
        };
        ensure!(status == 0, "{} failed with CUDA error {status}", stringify!($name));
    }};
}

/// The driver, with the first GPU's context current. A module lasts as long as the process.
pub struct Driver(Library);

pub struct Module(Handle);

impl Driver {
    pub fn open() -> Result<Self> {
        // SAFETY: the driver's initialisers ask nothing of the process.
        let driver = Self(unsafe { Library::new("libcuda.so.1") }?);
        let mut context = null_mut();
        call!(driver, cuInit(0 => c_uint));
        call!(driver, cuDevicePrimaryCtxRetain(&mut context => *mut Handle, 0 => c_int));
        call!(driver, cuCtxSetCurrent(context => Handle));
        call!(driver, cuCtxSetLimit(LIMIT_STACK_SIZE => c_int, STACK_BYTES as usize => usize));
        Ok(driver)
    }

    /// The GPU's name, its SM version, and the driver's CUDA version.
    pub fn describe(&self) -> Result<(String, u32, c_int)> {
        let (mut name, mut major, mut minor, mut version) = ([0u8; 256], 0, 0, 0);
        call!(self, cuDeviceGetName(name.as_mut_ptr().cast() => *mut c_char, 255 => c_int, 0 => c_int));
        call!(self, cuDeviceComputeCapability(&mut major => *mut c_int, &mut minor => *mut c_int, 0 => c_int));
        call!(self, cuDriverGetVersion(&mut version => *mut c_int));
        Ok((CStr::from_bytes_until_nul(&name)?.to_string_lossy().into(), (10 * major + minor) as u32, version))
    }

    pub fn load(&self, cubin: &[u8]) -> Result<Module> {
        let mut module = null_mut();
        call!(self, cuModuleLoadData(&mut module => *mut Handle, cubin.as_ptr() => *const u8));
        Ok(Module(module))
    }

    fn upload(&self, words: &[u64]) -> Result<u64> {
        let (mut address, size) = (0, size_of_val(words));
        call!(self, cuMemAlloc_v2(&mut address => *mut u64, size => usize));
        call!(self, cuMemcpyHtoD_v2(address => u64, words.as_ptr() => *const u64, size => usize));
        Ok(address)
    }

    pub fn run(&self, module: &Module, kernel: &Kernel) -> Result<Vec<u64>> {
        let (mut function, name) = (null_mut(), CString::new(&*kernel.name)?);
        call!(self, cuModuleGetFunction(
            &mut function => *mut Handle, module.0 => Handle, name.as_ptr() => *const c_char
        ));
        let mut output = vec![0; kernel.output_len()];
        let buffers = [self.upload(&kernel.input)?, self.upload(&output)?];
        let arguments: Vec<*const u64> = buffers.iter().chain(&kernel.uniforms).map(std::ptr::from_ref).collect();
        call!(self, cuLaunchKernel(
            function => Handle,
            (kernel.threads / kernel.block) as c_uint => c_uint, 1 => c_uint, 1 => c_uint,
            kernel.block as c_uint => c_uint, 1 => c_uint, 1 => c_uint,
            0 => c_uint, null_mut() => Handle, arguments.as_ptr() => *const *const u64, null_mut() => Handle
        ));
        call!(self, cuCtxSynchronize());
        let size = size_of_val(&*output);
        call!(self, cuMemcpyDtoH_v2(output.as_mut_ptr() => *mut u64, buffers[1] => u64, size => usize));
        for buffer in buffers {
            call!(self, cuMemFree_v2(buffer => u64));
        }
        Ok(output)
    }
}
