//! Batches of copies. They run in the order given, which is one of those that CUDA allows.

use device::{Place, Result, Status, Stream, Transfer};

use super::copies::{Request, anywhere};
use super::{arrays, streams, unknown};
use crate::abi::{In, Out};
use crate::call::Call;
use crate::entry_points::Registry;
use crate::handles::Handle;

/// `CUmemcpyAttributes`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Attributes {
    order: Order,
    hints: [u32; 5],
}

/// `CUmemcpySrcAccessOrder`.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Order(u32);

/// `CUmemcpy3DOperand`: a pointer with its row length and rows, or an array with an offset. All count elements.
#[derive(Clone, Copy)]
#[repr(C)]
struct Operand {
    kind: u32,
    pointer_or_array: u64,
    numbers: [u64; 3],
}

/// `CUDA_MEMCPY3D_BATCH_OP`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Operation {
    source: Operand,
    target: Operand,
    extent: [u64; 3],
    order: Order,
    flags: u32,
}

pub fn register(registry: &mut Registry) {
    registry.add("cudaMemcpyBatchAsync cuMemcpyBatchAsync", linear);
    registry.add("cudaMemcpyBatchAsync_v13 cuMemcpyBatchAsync_v2", |call, to, from, sizes, n, how, firsts, m, on| {
        linear(call, to, from, sizes, n, how, firsts, m, Out::DECLINED, on)
    });
    registry.add("cudaMemcpy3DBatchAsync cuMemcpy3DBatchAsync", boxes);
    registry.add("cudaMemcpy3DBatchAsync_v13 cuMemcpy3DBatchAsync_v2", |call, count, operations, flags, on| {
        boxes(call, count, operations, Out::DECLINED, flags, on)
    });
}

/// The stream of a batch of `count` items.
pub fn stream(call: Call, handle: Handle, count: usize, flags: u64) -> Result<Stream> {
    let stream = call.stream(handle)?;
    let allowed = count > 0 && flags == 0 && !streams::is_legacy(&stream);
    Status::InvalidValue.unless(allowed, "a batch is not empty, has no flags and is not for the legacy stream")?;
    stream.context().forbid_during_capture(|capturing| capturing == stream.id()).map(|()| stream)
}

/// One value for each of `count` items, from values that each hold from some item on.
pub fn spread<T: Copy>(values: In<T>, firsts: In<usize>, runs: usize, count: usize) -> Result<Vec<T>> {
    let (values, firsts) = (values.slice(runs)?, firsts.slice(runs)?);
    let rising = firsts.first() == Some(&0) && firsts.is_sorted_by(|a, b| a < b) && firsts[runs - 1] < count;
    Status::InvalidValue.unless(rising, "the indices of a batch's attributes rise from 0")?;
    Ok((0..count).map(|item| values[firsts.partition_point(|&first| first <= item) - 1]).collect())
}

/// Checks all copies before it submits any.
fn submit(
    call: Call,
    stream: &Stream,
    count: usize,
    culprit: Out<usize>,
    describe: impl Fn(usize) -> Result<(Request, Order)>,
) -> Result<()> {
    const DURING_THE_CALL: u32 = 2;
    let check = |index| {
        let (request, Order(order)) = describe(index)?;
        Status::InvalidValue.unless(matches!(order, 1..=3), "there is no such order of access")?;
        Ok((request.check(call)?, order == DURING_THE_CALL))
    };
    let checked = (0..count).map(|index| check(index).inspect_err(|_| culprit.offer(index)));
    let transfers: Vec<(Transfer, bool)> = checked.collect::<Result<_>>()?;
    let reads_now = transfers.iter().any(|&(_, now)| now);
    transfers.into_iter().try_for_each(|(transfer, _)| stream.copy(transfer, true))?;
    if reads_now { stream.synchronize() } else { Ok(()) }
}

#[rustfmt::skip]
fn linear(
    call: Call, targets: In<u64>, sources: In<u64>, sizes: In<u64>, count: usize, attributes: In<Attributes>,
    firsts: In<usize>, runs: usize, culprit: Out<usize>, on: Handle,
) -> Result<()> {
    culprit.offer(usize::MAX);
    let (stream, sizes) = (stream(call, on, count, 0)?, sizes.slice(count)?);
    let attributes = spread(attributes, firsts, runs, count)?;
    submit(call, &stream, count, culprit, |index| {
        let (target, source) = (anywhere(targets.at(index).get()?), anywhere(sources.at(index).get()?));
        Ok((Request::linear(target, source, sizes[index]), attributes[index].order))
    })
}

impl Operand {
    const POINTER: u32 = 1;
    const ARRAY: u32 = 2;

    fn array(self) -> Handle {
        if self.kind == Self::ARRAY { self.pointer_or_array } else { 0 }
    }

    /// The `extent` counts bytes.
    fn place(self, element: u64, extent: [u64; 3]) -> Result<Place> {
        let [x, y, z] = self.numbers;
        let x = x.saturating_mul(element);
        match self.kind {
            Self::POINTER => Ok(anywhere(self.pointer_or_array).pitched_or_tight(x, y, extent)),
            Self::ARRAY => arrays::array(self.pointer_or_array)?.region([x, y, z], extent),
            _ => unknown("there is no such kind of operand"),
        }
    }
}

fn boxes(call: Call, count: usize, all: In<Operation>, culprit: Out<usize>, flags: u64, on: Handle) -> Result<()> {
    culprit.offer(usize::MAX);
    submit(call, &stream(call, on, count, flags)?, count, culprit, |index| {
        let Operation { source, target, mut extent, order, .. } = all.at(index).get()?;
        let element = arrays::common_element([source.array(), target.array()])?;
        extent[0] = extent[0].saturating_mul(element);
        Ok((Request { target: target.place(element, extent)?, source: source.place(element, extent)?, extent }, order))
    })
}
