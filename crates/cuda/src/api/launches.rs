//! Launching kernels.

use std::cell::RefCell;

use device::{Error, Kernel, Launch, Result, Shape, Status, Work};

use super::{events, unknown};
use crate::abi::{Dim3, In, Out};
use crate::call::{Api, Call};
use crate::entry_points::Registry;
use crate::handles::{Handle, ThreadStack};
use crate::library::FUNCTIONS;
use crate::process;

/// One pointer for each parameter.
pub type Arguments = In<In<u8>>;

thread_local! {
    /// What stands between `<<<` and `>>>`, kept while the kernel's arguments are evaluated.
    static PENDING: RefCell<ThreadStack<(Dim3, Dim3, u64, Handle)>> = const { RefCell::new(ThreadStack::EMPTY) };
}

pub fn register(registry: &mut Registry) {
    registry.add("__cudaPushCallConfiguration", push_configuration);
    registry.add("__cudaPopCallConfiguration", pop_configuration);
    registry.add("cudaLaunchKernel __cudaLaunchKernel", runtime_launch::<false>);
    registry.add("cudaLaunchCooperativeKernel", runtime_launch::<true>);
    registry.add("cudaLaunchKernel_v13", launch_in_13::<false>);
    registry.add("cudaLaunchCooperativeKernel_v13", launch_in_13::<true>);
    registry.add("cudaLaunchKernelExC_v13", |call, how: In<Configuration>, f, arguments| {
        as_in_13(call, how.get()?.stream, extended_launch(call, how, f, arguments, In::ABSENT))
    });
    registry.add("cuLaunchKernel", driver_launch::<false>);
    registry.add("cuLaunchCooperativeKernel", |call, f, gx, gy, gz, bx, by, bz, shared, stream, arguments| {
        driver_launch::<true>(call, f, gx, gy, gz, bx, by, bz, shared, stream, arguments, In::ABSENT)
    });
    registry.add("cudaLaunchKernelExC", |call, how, f, arguments| extended_launch(call, how, f, arguments, In::ABSENT));
    registry.add("cuLaunchKernelEx", extended_launch);
}

fn push_configuration(_: Call, grid: Dim3, block: Dim3, shared: u64, stream: Handle) -> Result<()> {
    PENDING.with_borrow_mut(|pending| pending.push((grid, block, shared, stream)));
    Ok(())
}

fn pop_configuration(_: Call, grid: Out<Dim3>, block: Out<Dim3>, shared: Out<u64>, stream: Out<Handle>) -> Result<()> {
    let popped = PENDING.with_borrow_mut(ThreadStack::pop);
    let popped = popped.ok_or(Status::MissingConfiguration.because("the kernel was called without <<<...>>>"))?;
    grid.set(popped.0).and(block.set(popped.1)).and(shared.set(popped.2)).and(stream.set(popped.3))
}

/// The parameter block, from one pointer per parameter or from the driver's `extra` list.
fn parameters(kernel: &Kernel, arguments: Arguments, extra: In<In<u8>>) -> Result<Vec<u8>> {
    let function = kernel.function();
    if extra.is_null() {
        let pointers = arguments.slice(function.parameters.len())?.iter().zip(&function.parameters);
        let arguments: Result<Vec<_>> = pointers.map(|(pointer, wanted)| pointer.slice(wanted.size as usize)).collect();
        return kernel.pack(&arguments?);
    }
    Status::InvalidValue.unless(arguments.is_null(), "the arguments are given in two ways")?;
    let (mut buffer, mut size) = (In::ABSENT, 0);
    for pair in (0..).step_by(2) {
        match extra.at(pair).get()?.address() {
            0 => break,
            1 => buffer = extra.at(pair + 1).get()?,
            2 => size = extra.at(pair + 1).get()?.cast::<usize>().get()?,
            _ => return unknown("there is no such entry of `extra`"),
        }
    }
    let wanted = function.parameter_size() as usize;
    Status::LaunchOutOfResources.unless(size <= wanted, "a kernel was given too many arguments")?;
    let mut bytes = buffer.slice(size)?.to_vec();
    bytes.resize(wanted, 0);
    Ok(bytes)
}

/// Programs often ignore a launch's error, so the reason for one is printed.
pub fn work(
    context: &device::Context,
    function: Handle,
    shape: Shape,
    arguments: Arguments,
    extra: In<In<u8>>,
) -> Result<Work> {
    let kernel = FUNCTIONS.get(function)?.kernel(context)?;
    let launch = parameters(&kernel, arguments, extra).and_then(|parameters| Launch::new(&kernel, shape, parameters));
    launch.map(Work::Launch).inspect_err(process::explain)
}

fn launch(
    call: Call,
    function: Handle,
    shape: Shape,
    stream: Handle,
    arguments: Arguments,
    extra: In<In<u8>>,
) -> Result<()> {
    let stream = call.stream(stream)?;
    let at_home = call.api == Api::Driver || stream.context().device().ordinal() == call.device()?.ordinal();
    Status::InvalidHandle.unless(at_home, "the stream is not on the current device").inspect_err(process::explain)?;
    stream.submit(work(stream.context(), function, shape, arguments, extra)?)
}

fn runtime_launch<const COOPERATIVE: bool>(
    call: Call,
    function: Handle,
    grid: Dim3,
    block: Dim3,
    arguments: Arguments,
    dynamic_shared: u64,
    stream: Handle,
) -> Result<()> {
    let shape = Shape { dynamic_shared, cooperative: COOPERATIVE, ..Shape::new(grid.0, block.0) };
    launch(call, function, shape, stream, arguments, In::ABSENT)
}

#[rustfmt::skip]
fn launch_in_13<const COOPERATIVE: bool>(
    call: Call, function: Handle, grid: Dim3, block: Dim3, arguments: Arguments, shared: u64, stream: Handle,
) -> Result<()> {
    as_in_13(call, stream, runtime_launch::<COOPERATIVE>(call, function, grid, block, arguments, shared, stream))
}

/// CUDA 13's runtime leaves it to the driver to find an impossible shape. So the code differs, and a capture is spoilt.
fn as_in_13(call: Call, stream: Handle, outcome: Result<()>) -> Result<()> {
    match outcome {
        Err(Error { status: Status::InvalidConfiguration, message }) => {
            Err(call.stream(stream)?.spoil_capture(Status::InvalidValue.because(message)))
        }
        outcome => outcome,
    }
}

#[rustfmt::skip]
fn driver_launch<const COOPERATIVE: bool>(
    call: Call, function: Handle, gx: u32, gy: u32, gz: u32, bx: u32, by: u32, bz: u32, shared: u32, stream: Handle,
    arguments: Arguments, extra: In<In<u8>>,
) -> Result<()> {
    let shape = Shape::new([gx, gy, gz], [bx, by, bz]);
    let shape = Shape { dynamic_shared: shared.into(), cooperative: COOPERATIVE, ..shape };
    launch(call, function, shape, stream, arguments, extra)
}

/// `cudaLaunchConfig_t` and `CUlaunchConfig`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Configuration {
    grid: Dim3,
    block: Dim3,
    /// The driver has 32 bits here, and then padding.
    dynamic_shared: u64,
    stream: Handle,
    attributes: In<Attribute>,
    attribute_count: u32,
}

/// `CUlaunchAttribute`.
#[derive(Clone, Copy)]
#[repr(C, align(8))]
pub struct Attribute {
    id: u32,
    padding: u32,
    value: [u32; 16],
}

impl Attribute {
    pub const COOPERATIVE: u32 = 2;
    pub const CLUSTER: u32 = 4;
    const PROGRAMMATIC_EVENT: u32 = 7;
    const COMPLETION_EVENT: u32 = 12;
    const DEVICE_UPDATABLE: u32 = 13;
    const LAST: u32 = 16;

    pub fn new(id: u32, value: [u32; 16]) -> Attribute {
        Attribute { id, padding: 0, value }
    }

    pub fn apply(self, shape: &mut Shape) -> Result<()> {
        let [x, y, z, ..] = self.value;
        match self.id {
            Self::COOPERATIVE => shape.cooperative = x != 0,
            Self::CLUSTER => shape.cluster = Some([x, y, z]).filter(|cluster| *cluster != [0; 3]),
            Self::DEVICE_UPDATABLE if x != 0 => return Err(Error::unsupported("a device-updatable kernel node")),
            // Hints, and permissions to overlap that we need not use.
            ..=Self::LAST => {}
            _ => return unknown("there is no such launch attribute"),
        }
        Ok(())
    }
}

impl Configuration {
    fn attributes<'a>(self) -> Result<&'a [Attribute]> {
        self.attributes.slice(self.attribute_count as usize)
    }

    pub fn shape(self, call: Call) -> Result<Shape> {
        let dynamic_shared = call.pick(self.dynamic_shared, self.dynamic_shared & u64::from(u32::MAX));
        let mut shape = Shape { dynamic_shared, ..Shape::new(self.grid.0, self.block.0) };
        self.attributes()?.iter().try_for_each(|attribute| attribute.apply(&mut shape))?;
        Ok(shape)
    }
}

fn extended_launch(
    call: Call,
    how: In<Configuration>,
    function: Handle,
    arguments: Arguments,
    extra: In<In<u8>>,
) -> Result<()> {
    let how = how.get()?;
    launch(call, function, how.shape(call)?, how.stream, arguments, extra)?;
    // These events may fire before the kernel ends, but need not.
    for &Attribute { id, value: [low, high, ..], .. } in how.attributes()? {
        if matches!(id, Attribute::PROGRAMMATIC_EVENT | Attribute::COMPLETION_EVENT) {
            events::record(call, u64::from(high) << 32 | u64::from(low), how.stream, 0)?;
        }
    }
    Ok(())
}
