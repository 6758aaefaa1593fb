//! A kernel's attributes and its occupancy.

use std::ffi::c_char;

use device::{Kernel, Result, Status};

use super::contexts::{check_cache_config, set_bank_size};
use super::launches::Configuration;
use super::{check_flags, unknown};
use crate::abi::{In, Out};
use crate::call::{Call, Context, hold_primary};
use crate::entry_points::Registry;
use crate::handles::Handle;
use crate::library::{FUNCTIONS, kernel};

const LOADED: u32 = 1;
/// The only flag of the occupancy calls. It concerns a cache that we do not have.
const NO_CACHING_OVERRIDE: u32 = 1;

pub fn register(registry: &mut Registry) {
    registry.add("cudaFuncGetAttributes", attributes);
    registry.add("cuFuncGetAttribute", get_attribute);
    // The devices are all alike.
    registry.add("cuKernelGetAttribute", |call: Call, out, attribute, function, ordinal| {
        call.device_at(ordinal).and_then(|_| get_attribute(call, out, attribute, function))
    });
    registry.add("cudaFuncSetAttribute cuFuncSetAttribute", |call, function, attribute, value| {
        set_attribute(&kernel(call, function)?, attribute, value)
    });
    registry.add("cudaKernelSetAttributeForDevice", |call, function, attribute, value, ordinal| {
        set_attribute(&kernel_on(call, function, ordinal)?, attribute, value)
    });
    registry.add("cuKernelSetAttribute", |call, attribute, value, function, ordinal| {
        set_attribute(&kernel_on(call, function, ordinal)?, attribute, value)
    });
    registry.add("cudaFuncSetCacheConfig cuFuncSetCacheConfig cuKernelSetCacheConfig", set_cache_config);
    registry.add("cudaFuncSetSharedMemConfig cuFuncSetSharedMemConfig", set_shared_config);
    registry.add("cudaFuncGetName cuFuncGetName cuKernelGetName", name);
    registry.add("cudaFuncGetParamInfo cuFuncGetParamInfo cuKernelGetParamInfo", parameter);
    registry.add("cuFuncLoad", |call, function| kernel(call, function).map(drop));
    registry
        .add("cuFuncIsLoaded", |call, out: Out<u32>, function| kernel(call, function).and_then(|_| out.set(LOADED)));

    registry.add(
        "cudaOccupancyMaxActiveBlocksPerMultiprocessor cuOccupancyMaxActiveBlocksPerMultiprocessor",
        |call, out, function, threads, shared| active_blocks(call, out, function, threads, shared, 0),
    );
    registry.add(
        "cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags",
        active_blocks,
    );
    registry.add("cuOccupancyMaxPotentialBlockSize cuOccupancyMaxPotentialBlockSizeWithFlags", best_block_size);
    registry.add("cudaOccupancyAvailableDynamicSMemPerBlock cuOccupancyAvailableDynamicSMemPerBlock", available_shared);
    registry.add("cudaOccupancyMaxActiveClusters cuOccupancyMaxActiveClusters", active_clusters);
    registry.add("cudaOccupancyMaxPotentialClusterSize cuOccupancyMaxPotentialClusterSize", largest_cluster);
}

/// For questions that a `CUkernel` answers without a context.
fn any_kernel(call: Call, function: Handle) -> Result<Kernel> {
    let function = FUNCTIONS.get(function)?;
    function.kernel_in(&function.library.any_module(call)?)
}

/// The values of all `CUfunction_attribute`s, by number.
fn values(kernel: &Kernel) -> [u32; 16] {
    let (function, settings) = (kernel.function(), kernel.settings());
    let [cluster_x, cluster_y, cluster_z] = kernel.required_cluster().unwrap_or_default();
    let cache_mode_ca = 0;
    [
        kernel.max_threads(),
        function.shared_size,
        kernel.constant_size() as u32,
        function.stack_size,
        function.registers,
        kernel.ptx_version(),
        kernel.binary_version(),
        cache_mode_ca,
        kernel.max_dynamic_shared(),
        settings.carveout.unwrap_or(u32::MAX),
        function.bounds.explicit_cluster.into(),
        cluster_x,
        cluster_y,
        cluster_z,
        settings.large_clusters.into(),
        settings.cluster_policy,
    ]
}

/// `cudaFuncAttributes` without its reserved end: three sizes, then `int`s.
#[repr(C)]
struct Attributes([u64; 3], [u32; 13]);

fn attributes(call: Call, out: Out<Attributes>, function: Handle) -> Result<()> {
    let values = values(&kernel(call, function)?);
    let (sizes, ints) = ([1, 2, 3], [0, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 15, 14]);
    out.set(Attributes(sizes.map(|number| values[number].into()), ints.map(|number| values[number])))
}

fn get_attribute(call: Call, out: Out<u32>, attribute: u32, function: Handle) -> Result<()> {
    let value = values(&any_kernel(call, function)?).get(attribute as usize).copied();
    value.map_or(unknown("there is no such function attribute"), |value| out.set(value))
}

/// The kernel in the current context if that is on this device, and else in the device's primary context.
fn kernel_on(call: Call, function: Handle, ordinal: i32) -> Result<Kernel> {
    let (device, function) = (call.device_at(ordinal)?, FUNCTIONS.get(function)?);
    let current = Context::current().filter(|context| context.device().ordinal() == device.ordinal());
    function.kernel(&current.unwrap_or_else(|| hold_primary(device)))
}

fn set_attribute(kernel: &Kernel, attribute: u32, value: i32) -> Result<()> {
    match (attribute, u32::try_from(value)) {
        (8, Ok(bytes)) => kernel.configure(|settings| settings.max_dynamic_shared = Some(bytes)),
        (9, percent) if value >= -1 => kernel.configure(|settings| settings.carveout = percent.ok()),
        (11..=13, Ok(size)) => kernel.configure(|settings| settings.cluster[attribute as usize - 11] = size),
        (14, _) => kernel.configure(|settings| settings.large_clusters = value != 0),
        (15, Ok(policy @ 0..=2)) => kernel.configure(|settings| settings.cluster_policy = policy),
        _ => unknown("that function attribute cannot be set to this"),
    }
}

/// A preference that a GPU may ignore too.
fn set_cache_config(call: Call, function: Handle, config: u32) -> Result<()> {
    any_kernel(call, function).and(check_cache_config(config))
}

fn set_shared_config(call: Call, function: Handle, config: u32) -> Result<()> {
    kernel(call, function).and(set_bank_size(call, config))
}

fn name(_: Call, out: Out<*const c_char>, function: Handle) -> Result<()> {
    out.set(FUNCTIONS.get(function)?.name.as_ptr())
}

fn parameter(call: Call, function: Handle, index: usize, offset: Out<u64>, size: Out<u64>) -> Result<()> {
    let kernel = any_kernel(call, function)?;
    let Some(parameter) = kernel.function().parameters.get(index) else { return unknown("there is no such parameter") };
    size.offer(parameter.size.into());
    offset.set(parameter.offset.into())
}

fn positive(value: i32) -> Result<u32> {
    Status::InvalidValue.unless(value > 0, "a size is not positive").map(|()| value as u32)
}

fn active_blocks(call: Call, out: Out<u32>, function: Handle, threads: i32, shared: u64, flags: u32) -> Result<()> {
    check_flags(flags, NO_CACHING_OVERRIDE)?;
    out.set(kernel(call, function)?.blocks_per_core(positive(threads)?, shared))
}

type SharedForSize = Option<extern "C" fn(u32) -> u64>;

fn best_block_size(
    call: Call,
    grid: Out<u32>,
    block: Out<u32>,
    function: Handle,
    shared_for: SharedForSize,
    shared: u64,
    limit: i32,
) -> Result<()> {
    let kernel = kernel(call, function)?;
    let shared = |threads| shared_for.map_or(shared, |shared_for| shared_for(threads));
    let threads = kernel.best_block_size(if limit == 0 { u32::MAX } else { positive(limit)? }, shared);
    grid.set(threads.map_or(0, |threads| kernel.resident_blocks(threads, shared(threads))))?;
    block.set(threads.unwrap_or(0))
}

fn available_shared(call: Call, out: Out<u64>, function: Handle, blocks: i32, threads: i32) -> Result<()> {
    out.set(kernel(call, function)?.dynamic_shared_for(positive(blocks)?, positive(threads)?)?)
}

fn active_clusters(call: Call, out: Out<u32>, function: Handle, configuration: In<Configuration>) -> Result<()> {
    out.set(kernel(call, function)?.resident_clusters(&configuration.get()?.shape(call)?)?)
}

fn largest_cluster(call: Call, out: Out<u32>, function: Handle, configuration: In<Configuration>) -> Result<()> {
    out.set(kernel(call, function)?.largest_cluster(&configuration.get()?.shape(call)?))
}
