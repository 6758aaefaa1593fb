//! Runs a kernel that fills one buffer, through NVIDIA's driver or on a virtual GPU.

use std::ffi::{CString, c_void};

use anyhow::{Result, ensure};
use device::{Config, Device, MemoryKind, Shape};
use libloading::Library;
use warpsmith_builder::Arch;

/// `CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR` and `_MINOR`.
const CAPABILITY: [i32; 2] = [75, 76];

pub struct Gpu {
    pub name: String,
    pub arch: Arch,
    kind: Kind,
}

enum Kind {
    Real(Library),
    Virtual(Device),
}

/// Calls a function of the driver, and turns its status into a `Result`.
macro_rules! call {
    ($driver:expr, $name:ident($($argument:expr => $ty:ty),*)) => {{
        // SAFETY: each call gives the types that cuda.h declares, and pointers to what outlives it.
        let status = unsafe { $driver.get::<unsafe extern "C" fn($($ty),*) -> i32>(stringify!($name).as_bytes())?($($argument),*) };
        ensure!(status == 0, "{} failed with CUDA error {status}", stringify!($name));
    }};
}

impl Gpu {
    pub fn open(profile: Option<&str>) -> Result<Gpu> {
        // SAFETY: loading NVIDIA's driver has no effect on this program's own state.
        if let Some(Ok(driver)) = profile.is_none().then(|| unsafe { Library::new("libcuda.so.1") }) {
            let (mut version, mut context) = ([0; 2], 0);
            call!(driver, cuInit(0 => u32));
            for (part, attribute) in version.iter_mut().zip(CAPABILITY) {
                call!(driver, cuDeviceGetAttribute(part => *mut u32, attribute => i32, 0 => i32));
            }
            call!(driver, cuDevicePrimaryCtxRetain(&mut context => *mut usize, 0 => i32));
            call!(driver, cuCtxSetCurrent(context => usize));
            let arch = Arch::new(10 * version[0] + version[1], false)?;
            return Ok(Gpu { name: "the driver's first GPU".into(), arch, kind: Kind::Real(driver) });
        }
        let profile = profile::Profile::load(profile.unwrap_or(profile::DEFAULT), &[])?;
        let (name, arch) = (format!("a virtual {}", profile.product), Arch::new(profile.arch.sm, false)?);
        Ok(Gpu { name, arch, kind: Kind::Virtual(Device::new(Config::new(profile))?) })
    }

    /// The grid and its blocks are squares with these sides.
    pub fn run(&self, cubin: &[u8], name: &str, [grid, block]: [u32; 2], out: &mut [u8]) -> Result<()> {
        match &self.kind {
            Kind::Virtual(device) => {
                let (kernel, context) = (device.load_module(cubin)?.kernel(name)?, device.create_context());
                let buffer = context.allocate(MemoryKind::Device, out.len() as u64, "pixels")?;
                context.launch(&kernel, Shape::new([grid, grid, 1], [block, block, 1]), &[&buffer.to_le_bytes()])?;
                context.read(buffer, out)?;
            }
            Kind::Real(driver) => {
                let (name, mut module, mut kernel, mut buffer) = (CString::new(name)?, 0, 0, 0);
                call!(driver, cuModuleLoadData(&mut module => *mut usize, cubin.as_ptr() => *const u8));
                call!(driver, cuModuleGetFunction(&mut kernel => *mut usize, module => usize, name.as_ptr().cast() => *const u8));
                call!(driver, cuMemAlloc_v2(&mut buffer => *mut u64, out.len() => usize));
                let arguments = [(&raw const buffer).cast()];
                call!(driver, cuLaunchKernel(
                    kernel => usize, grid => u32, grid => u32, 1 => u32, block => u32, block => u32, 1 => u32, 0 => u32,
                    0 => usize, arguments.as_ptr() => *const *const c_void, 0 => usize
                ));
                call!(driver, cuMemcpyDtoH_v2(out.as_mut_ptr() => *mut u8, buffer => u64, out.len() => usize));
            }
        }
        Ok(())
    }
}
