//! Versions, and finding and describing the device. There is one, so it has no peers.

use device::{MAX_LINEAR_TEXELS, Result, Status};

use super::attributes::{self, OLD_PROPERTIES_SIZE, PROPERTIES_SIZE};
use super::{check_flags, unknown};
use crate::abi::{In, Out, Text};
use crate::call::{Call, bind_primary};
use crate::entry_points::Registry;
use crate::process;

const PCI_BUS_ID: &str = "0000:01:00.0";

pub fn register(registry: &mut Registry) {
    registry.add("cuInit", |_: Call, flags: u32| check_flags(flags, 0).and_then(|()| process::device().map(drop)));
    registry.add("cudaDriverGetVersion cudaRuntimeGetVersion cuDriverGetVersion", version);
    registry.add("cudaGetDeviceCount cuDeviceGetCount", count);
    registry.add("cuDeviceGet", |call: Call, out: Out<i32>, ordinal| call.device_at(ordinal).and_then(|_| out.set(0)));
    registry.add("cudaGetDevice", |call: Call, out: Out<i32>| call.device().and_then(|_| out.set(0)));
    registry.add("cudaSetDevice", |call: Call, ordinal| call.device_at(ordinal).map(bind_primary).map(drop));
    registry.add("cudaChooseDevice", choose);
    registry.add("cudaSetValidDevices", set_valid_devices);
    registry.add("cudaDeviceGetAttribute cuDeviceGetAttribute", attribute);
    registry.add("cudaGetDeviceProperties", properties::<OLD_PROPERTIES_SIZE>);
    registry.add("cudaGetDeviceProperties_v2", properties::<PROPERTIES_SIZE>);
    registry.add("cuDeviceGetName", name);
    registry.add("cuDeviceGetUuid cuDeviceGetUuid_v2", uuid);
    registry.add("cuDeviceTotalMem_v2", total_memory);
    registry.add("cuDeviceComputeCapability", compute_capability);
    registry.add("cudaDeviceGetPCIBusId cuDeviceGetPCIBusId", bus_id);
    registry.add("cudaDeviceGetByPCIBusId cuDeviceGetByPCIBusId", by_bus_id);
    registry.add("cudaDeviceGetTexture1DLinearMaxWidth", |call, out, _: In<u8>, ordinal| texels(call, out, ordinal));
    registry.add("cuDeviceGetTexture1DLinearMaxWidth", |call, out, _: u32, _: u32, ordinal| texels(call, out, ordinal));
    registry.add("cudaDeviceCanAccessPeer cuDeviceCanAccessPeer", can_access_peer);
    registry.add("cudaDeviceEnablePeerAccess cudaDeviceGetP2PAttribute cuDeviceGetP2PAttribute", no_peer);
    registry.add("cudaDeviceDisablePeerAccess", disable_peer_access);
}

fn version(_: Call, out: Out<i32>) -> Result<()> {
    out.set(process::VERSION)
}

fn count(call: Call, out: Out<i32>) -> Result<()> {
    let device = call.device();
    out.set(device.is_ok().into()).and(device.map(drop))
}

fn choose(call: Call, out: Out<i32>, wanted: In<u8>) -> Result<()> {
    call.device().and(wanted.get()).and_then(|_| out.set(0))
}

fn set_valid_devices(call: Call, ordinals: In<i32>, count: u32) -> Result<()> {
    ordinals.slice(count as usize)?.iter().try_for_each(|&ordinal| call.device_at(ordinal).map(drop))
}

fn attribute(call: Call, out: Out<u32>, number: u32, ordinal: i32) -> Result<()> {
    let value = attributes::attribute(call.device_at(ordinal)?.profile(), number);
    value.map_or(unknown("there is no such device attribute"), |value| out.set(value))
}

fn properties<const SIZE: usize>(call: Call, out: Out<u8>, ordinal: i32) -> Result<()> {
    out.set_all(attributes::properties(call.device_at(ordinal)?.profile()).into_iter().take(SIZE))
}

fn name(call: Call, out: Out<u8>, capacity: i32, ordinal: i32) -> Result<()> {
    out.set_text(capacity.max(0) as usize, &call.device_at(ordinal)?.profile().product).map(drop)
}

fn uuid(call: Call, out: Out<[u8; 16]>, ordinal: i32) -> Result<()> {
    out.set(attributes::uuid(call.device_at(ordinal)?.profile()))
}

fn total_memory(call: Call, out: Out<u64>, ordinal: i32) -> Result<()> {
    out.set(call.device_at(ordinal)?.profile().memory.size)
}

fn compute_capability(call: Call, major: Out<u32>, minor: Out<u32>, ordinal: i32) -> Result<()> {
    let sm = call.device_at(ordinal)?.profile().arch.sm;
    major.set(sm / 10).and(minor.set(sm % 10))
}

fn bus_id(call: Call, out: Out<u8>, capacity: i32, ordinal: i32) -> Result<()> {
    call.device_at(ordinal)?;
    out.set_text(capacity.max(0) as usize, PCI_BUS_ID).map(drop)
}

/// The domain or the function may be left out.
fn by_bus_id(call: Call, out: Out<i32>, id: Text) -> Result<()> {
    call.device()?;
    let numbers: Option<Vec<u32>> =
        id.string()?.split([':', '.']).map(|part| u32::from_str_radix(part, 16).ok()).collect();
    let ours = matches!(numbers.as_deref(), Some([0, 1, 0, 0] | [0, 1, 0] | [1, 0, 0]));
    Status::InvalidDevice.unless(ours, "no device has this bus id").and_then(|()| out.set(0))
}

fn texels(call: Call, out: Out<u64>, ordinal: i32) -> Result<()> {
    call.device_at(ordinal).and_then(|_| out.set(MAX_LINEAR_TEXELS))
}

fn can_access_peer(call: Call, out: Out<i32>, ordinal: i32, peer: i32) -> Result<()> {
    call.device_at(ordinal).and(call.device_at(peer)).and_then(|_| out.set(0))
}

fn no_peer(_: Call) -> Result<()> {
    Err(Status::InvalidDevice.because("there is no second device"))
}

fn disable_peer_access(call: Call, peer: i32) -> Result<()> {
    call.device_at(peer).and(Err(Status::PeerAccessNotEnabled.because("a device is not its own peer")))
}
