//! Checks a tensor map against the rules of `cuTensorMapEncodeTiled` and `cuTensorMapEncodeIm2col`.

use exec::{Columns, TensorElement, TensorMap};

use crate::{Device, Result, Status};

const TENSOR_COPIES_SINCE: u32 = 90;

impl Device {
    /// The bytes that a kernel's tensor copies read. Array entries beyond the rank must be in range too.
    pub fn encode_tensor_map(&self, map: &TensorMap) -> Result<[u8; TensorMap::SIZE]> {
        use TensorElement::*;
        let alignment = if map.interleave == 2 { 32 } else { 16 };
        let row = map.row_bytes();
        let rules = [
            (self.profile().arch.sm >= TENSOR_COPIES_SINCE, "this GPU has no tensor copies"),
            (map.interleave <= 2 && map.swizzle <= 3, "this GPU has no such interleave or swizzle"),
            (
                if map.interleave == 0 && map.columns.is_none() { 1..=5 } else { 3..=5 }.contains(&map.rank),
                "the rank is out of range",
            ),
            (map.address.is_multiple_of(alignment), "the address is not aligned"),
            (map.sizes.iter().all(|size| (1..=1 << 32).contains(size)), "a size is out of range"),
            (
                map.strides.iter().all(|stride| stride.is_multiple_of(alignment) && *stride < 1 << 40),
                "a stride is not possible",
            ),
            (map.box_sizes.iter().all(|size| (1..=256).contains(size)), "a size of the box is out of range"),
            (map.element_strides.iter().all(|stride| (1..=8).contains(stride)), "an element stride is out of range"),
            (map.interleave != 0 || row.is_multiple_of(16), "a row of the box is not a multiple of 16 bytes"),
            (
                map.interleave != 0 || map.swizzle == 0 || row <= 16 << map.swizzle.min(3),
                "a row is wider than the swizzle",
            ),
            (map.interleave != 2 || map.swizzle == 1, "a 32-byte interleave needs a 32-byte swizzle"),
            (!map.nan_fill || matches!(map.element, F16 | F32 | F32FlushToZero | F64 | Bf16), "integers have no NaN"),
        ];
        rules.into_iter().try_for_each(|(holds, broken)| Status::InvalidValue.unless(holds, broken))?;
        if let Some(Columns { pixels, corners: [lower, upper] }) = map.columns {
            let limit = 1 << (map.corner_bits() - 1);
            let fits = lower.iter().chain(&upper).all(|corner| (-limit..limit).contains(corner));
            let has_area = (0..3).all(|axis| map.sizes[axis + 1] as i64 + i64::from(upper[axis]) > lower[axis].into());
            Status::InvalidValue.unless(fits && has_area, "a corner is out of range")?;
            Status::InvalidValue.unless((1..=1024).contains(&pixels), "the number of pixels is out of range")?;
        }
        Ok(map.encode())
    }
}
