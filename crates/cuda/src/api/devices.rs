//! Versions, and finding and describing the devices.

use device::{MAX_LINEAR_TEXELS, Result, Status};

use super::attributes::{self, Layout};
use super::{check_flags, unknown};
use crate::abi::{In, Out, Text};
use crate::call::{Call, bind_primary};
use crate::entry_points::Registry;
use crate::process;

pub fn register(registry: &mut Registry) {
    registry.add("cuInit", |_: Call, flags: u32| check_flags(flags, 0).and_then(|()| process::devices().map(drop)));
    registry.add("cudaDriverGetVersion cudaRuntimeGetVersion_v13 cuDriverGetVersion", version::<{ process::VERSION }>);
    registry.add("cudaRuntimeGetVersion", version::<{ process::OLDER_RUNTIME }>);
    registry.add("cudaGetDeviceCount cuDeviceGetCount", count);
    registry
        .add("cuDeviceGet", |call: Call, out: Out<i32>, ordinal| out.set(call.device_at(ordinal)?.ordinal().into()));
    registry.add("cudaGetDevice", |call: Call, out: Out<i32>| out.set(call.device()?.ordinal().into()));
    registry.add("cudaSetDevice", |call: Call, ordinal| call.device_at(ordinal).map(bind_primary).map(drop));
    registry.add("cudaChooseDevice", choose);
    registry.add("cudaSetValidDevices", set_valid_devices);
    registry.add("cudaDeviceGetAttribute cuDeviceGetAttribute", attribute);
    registry.add("cudaGetDeviceProperties", |call, out, at| properties(call, out, at, Layout::Cuda11));
    registry.add("cudaGetDeviceProperties_v2", |call, out, at| properties(call, out, at, Layout::Cuda12));
    registry.add("cudaGetDeviceProperties_v13", |call, out, at| properties(call, out, at, Layout::Cuda13));
    registry.add("cuDeviceGetProperties", driver_properties);
    registry.add("cuDeviceGetName", name);
    registry.add("cuDeviceGetUuid cuDeviceGetUuid_v2", uuid);
    registry.add("cuDeviceTotalMem_v2", total_memory);
    registry.add("cuDeviceComputeCapability", compute_capability);
    registry.add("cudaDeviceGetPCIBusId cuDeviceGetPCIBusId", bus_id);
    registry.add("cudaDeviceGetByPCIBusId cuDeviceGetByPCIBusId", by_bus_id);
    registry.add("cudaDeviceGetTexture1DLinearMaxWidth", |call, out, _: In<u8>, ordinal| texels(call, out, ordinal));
    registry.add("cuDeviceGetTexture1DLinearMaxWidth", |call, out, _: u32, _: u32, ordinal| texels(call, out, ordinal));
}

fn version<const VERSION: i32>(_: Call, out: Out<i32>) -> Result<()> {
    out.set(VERSION)
}

fn count(call: Call, out: Out<i32>) -> Result<()> {
    let count = call.devices().map(<[_]>::len);
    out.set(count.clone().unwrap_or(0) as i32).and(count.map(drop))
}

/// The devices are all alike.
fn choose(call: Call, out: Out<i32>, wanted: In<u8>) -> Result<()> {
    call.device().and(wanted.get()).and_then(|_| out.set(0))
}

fn set_valid_devices(call: Call, ordinals: In<i32>, count: u32) -> Result<()> {
    ordinals.slice(count as usize)?.iter().try_for_each(|&ordinal| call.device_at(ordinal).map(drop))
}

fn attribute(call: Call, out: Out<u32>, number: u32, ordinal: i32) -> Result<()> {
    let device = call.device_at(ordinal)?;
    let value = attributes::attribute(device.profile(), process::board(device)?, number);
    value.map_or(unknown("there is no such device attribute"), |value| out.set(value))
}

fn properties(call: Call, out: Out<u8>, ordinal: i32, layout: Layout) -> Result<()> {
    let device = call.device_at(ordinal)?;
    out.set_all(attributes::properties(device.profile(), process::board(device)?, layout))
}

/// `CUdevprop` is these attributes.
fn driver_properties(call: Call, out: Out<u32>, ordinal: i32) -> Result<()> {
    let mut numbers = (1..=14).enumerate();
    numbers.try_for_each(|(field, number)| attribute(call, out.at(field), number, ordinal))
}

fn name(call: Call, out: Out<u8>, capacity: i32, ordinal: i32) -> Result<()> {
    out.set_text(capacity.max(0) as usize, &call.device_at(ordinal)?.profile().product).map(drop)
}

fn uuid(call: Call, out: Out<[u8; 16]>, ordinal: i32) -> Result<()> {
    let device = call.device_at(ordinal)?;
    out.set(process::board(device)?.uuid(device.profile()))
}

fn total_memory(call: Call, out: Out<u64>, ordinal: i32) -> Result<()> {
    out.set(call.device_at(ordinal)?.profile().memory.size)
}

fn compute_capability(call: Call, major: Out<u32>, minor: Out<u32>, ordinal: i32) -> Result<()> {
    let sm = call.device_at(ordinal)?.profile().arch.sm;
    major.set(sm / 10).and(minor.set(sm % 10))
}

fn bus_id(call: Call, out: Out<u8>, capacity: i32, ordinal: i32) -> Result<()> {
    let bus = process::board(call.device_at(ordinal)?)?.bus();
    out.set_text(capacity.max(0) as usize, &format!("0000:{bus:02X}:00.0")).map(drop)
}

fn by_bus_id(call: Call, out: Out<i32>, id: Text) -> Result<()> {
    let devices = call.devices()?;
    let Some(bus) = crate::Board::bus_of(&id.string()?) else { return unknown("that is not a bus id") };
    let found = devices.iter().find(|device| process::board(device).is_ok_and(|board| board.bus() == bus));
    out.set(found.ok_or(Status::InvalidDevice.because("no device has this bus id"))?.ordinal().into())
}

fn texels(call: Call, out: Out<u64>, ordinal: i32) -> Result<()> {
    call.device_at(ordinal).and_then(|_| out.set(MAX_LINEAR_TEXELS))
}
