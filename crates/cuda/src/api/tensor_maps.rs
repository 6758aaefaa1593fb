//! Tensor maps, for Hopper's bulk tensor copies.

use device::{Columns, Result, Status, TensorElement, TensorMap};

use super::unknown;
use crate::abi::{In, Out};
use crate::call::Call;
use crate::entry_points::Registry;
use crate::process;

type Bytes = [u8; TensorMap::SIZE];

pub fn register(registry: &mut Registry) {
    registry.add("cuTensorMapEncodeTiled", encode_tiled);
    registry.add("cuTensorMapEncodeIm2col", encode_columns);
    registry.add("cuTensorMapReplaceAddress", replace_address);
}

/// The given values, followed by `rest`.
fn padded<T: Copy, const N: usize>(values: In<T>, count: usize, rest: T) -> Result<[T; N]> {
    let values = values.slice(count.min(N))?;
    Ok(std::array::from_fn(|index| values.get(index).copied().unwrap_or(rest)))
}

fn store(call: Call, out: Out<Bytes>, map: &TensorMap) -> Result<()> {
    Status::InvalidValue.unless(out.address().is_multiple_of(64), "a tensor map is aligned to 64 bytes")?;
    let encoded = call.device()?.encode_tensor_map(map);
    out.set(encoded.inspect_err(|error| process::explain(&error.status.because(format!("in a tensor map, {error}"))))?)
}

/// A map of what both kinds have, with a box of one element.
fn describe(
    (element, rank, address): (u32, u32, u64),
    (sizes, strides, element_strides): (In<u64>, In<u64>, In<u32>),
    [interleave, swizzle, l2_promotion, fill]: [u32; 4],
) -> Result<TensorMap> {
    use TensorElement::*;
    // `CUtensorMapDataType`, whose last two are the 32-bit floats again, rounded to tf32.
    let elements = [U8, U16, U32, S32, U64, S64, F16, F32, F64, Bf16, F32FlushToZero, F32, F32FlushToZero];
    let Some(&known) = elements.get(element as usize).filter(|_| l2_promotion <= 3 && fill <= 1) else {
        return unknown("this GPU has no such element type, promotion or fill");
    };
    let count = rank as usize;
    Ok(TensorMap {
        address,
        rank,
        element: known,
        tf32: element >= 11,
        interleave,
        swizzle,
        nan_fill: fill == 1,
        sizes: padded(sizes, count, 1)?,
        strides: padded(strides, count.saturating_sub(1), 0)?,
        box_sizes: [1; 5],
        element_strides: padded(element_strides, count, 1)?,
        columns: None,
    })
}

#[rustfmt::skip]
fn encode_tiled(
    call: Call, out: Out<Bytes>, element: u32, rank: u32, address: u64, sizes: In<u64>, strides: In<u64>,
    box_sizes: In<u32>, element_strides: In<u32>, interleave: u32, swizzle: u32, l2_promotion: u32, fill: u32,
) -> Result<()> {
    let modes = [interleave, swizzle, l2_promotion, fill];
    let map = describe((element, rank, address), (sizes, strides, element_strides), modes)?;
    store(call, out, &TensorMap { box_sizes: padded(box_sizes, rank as usize, 1)?, ..map })
}

#[rustfmt::skip]
fn encode_columns(
    call: Call, out: Out<Bytes>, element: u32, rank: u32, address: u64, sizes: In<u64>, strides: In<u64>,
    lower: In<i32>, upper: In<i32>, channels: u32, pixels: u32, element_strides: In<u32>,
    interleave: u32, swizzle: u32, l2_promotion: u32, fill: u32,
) -> Result<()> {
    let (modes, axes) = ([interleave, swizzle, l2_promotion, fill], rank.saturating_sub(2) as usize);
    let map = describe((element, rank, address), (sizes, strides, element_strides), modes)?;
    let columns = Some(Columns { pixels, corners: [padded(lower, axes, 0)?, padded(upper, axes, 0)?] });
    store(call, out, &TensorMap { box_sizes: [channels, 1, 1, 1, 1], columns, ..map })
}

fn replace_address(call: Call, out: Out<Bytes>, address: u64) -> Result<()> {
    let Some(map) = TensorMap::decode(&out.input().get()?) else { return unknown("this is not a tensor map") };
    store(call, out, &TensorMap { address, ..map })
}
