//! The `memset` calls. The runtime's are the driver's for bytes.

use device::{Fill, Place, Result};

use super::copies::{Extent, Later, Now, PitchedPointer, When};
use crate::call::Call;
use crate::entry_points::Registry;

pub fn register(registry: &mut Registry) {
    registry.add("cudaMemset cuMemsetD8_v2", fill::<1, Now>);
    registry.add("cudaMemsetAsync cuMemsetD8Async", fill::<1, Later>);
    registry.add("cuMemsetD16_v2", fill::<2, Now>);
    registry.add("cuMemsetD16Async", fill::<2, Later>);
    registry.add("cuMemsetD32_v2", fill::<4, Now>);
    registry.add("cuMemsetD32Async", fill::<4, Later>);
    registry.add("cudaMemset2D cuMemsetD2D8_v2", fill_2d::<1, Now>);
    registry.add("cudaMemset2DAsync cuMemsetD2D8Async", fill_2d::<1, Later>);
    registry.add("cuMemsetD2D16_v2", fill_2d::<2, Now>);
    registry.add("cuMemsetD2D16Async", fill_2d::<2, Later>);
    registry.add("cuMemsetD2D32_v2", fill_2d::<4, Now>);
    registry.add("cuMemsetD2D32Async", fill_2d::<4, Later>);
    registry.add("cudaMemset3D", fill_3d::<Now>);
    registry.add("cudaMemset3DAsync", fill_3d::<Later>);
}

fn submit(call: Call, place: Place, value: u32, size: u32, extent: [u64; 3], when: impl When) -> Result<()> {
    let (stream, asynchronous) = when.resolve(call)?;
    stream.fill(Fill::new(call.device()?, place, value, size, extent)?, asynchronous)
}

fn fill<const SIZE: u32, W: When>(call: Call, address: u64, value: u32, count: u64, when: W) -> Result<()> {
    fill_2d::<SIZE, W>(call, address, 0, value, count, 1, when)
}

fn fill_2d<const SIZE: u32, W: When>(
    call: Call,
    address: u64,
    pitch: u64,
    value: u32,
    count: u64,
    rows: u64,
    when: W,
) -> Result<()> {
    let extent = [count.saturating_mul(SIZE.into()), rows, 1];
    submit(call, Place::device(address).pitched(pitch, 0), value, SIZE, extent, when)
}

fn fill_3d<W: When>(call: Call, pointer: PitchedPointer, value: u32, extent: Extent, when: W) -> Result<()> {
    submit(call, Place::device(pointer.address).pitched(pointer.pitch, pointer.rows), value, 1, extent.0, when)
}
