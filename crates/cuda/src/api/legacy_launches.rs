//! The launch calls of CUDA 3, where a function remembers its block and its arguments. PyCUDA still uses some.

use device::{Launch, Result, Shape, Status, Work};

use crate::abi::In;
use crate::call::Call;
use crate::entry_points::Registry;
use crate::handles::Handle;
use crate::library::FUNCTIONS;
use crate::process;

const MOST_PARAMETER_BYTES: usize = 4096;

/// What a function's next such launch will use.
#[derive(Clone, Default)]
pub struct Prepared {
    block: [u32; 3],
    dynamic_shared: u32,
    parameters: Vec<u8>,
}

pub fn register(registry: &mut Registry) {
    registry.add("cuFuncSetBlockShape", |_: Call, function, x: u32, y: u32, z: u32| {
        Status::InvalidValue.unless([x, y, z].iter().all(|&size| size as i32 > 0), "a block's sizes are positive")?;
        prepare(function, |prepared| prepared.block = [x, y, z])
    });
    registry.add("cuFuncSetSharedSize", |_: Call, function, bytes| prepare(function, |it| it.dynamic_shared = bytes));
    // The kernel knows the size of its parameters.
    registry.add("cuParamSetSize", |_: Call, function, size| set_parameter(function, size, &[]));
    registry.add("cuParamSeti", |_: Call, function, at, value: u32| set_parameter(function, at, &value.to_ne_bytes()));
    registry.add("cuParamSetf", |_: Call, function, at, value: f32| set_parameter(function, at, &value.to_ne_bytes()));
    registry.add("cuParamSetv", |_: Call, function, at, value: In<u8>, size: u32| {
        set_parameter(function, at, value.slice(size as usize)?)
    });
    registry.add("cuLaunch", |call, function| launch(call, function, 1, 1, 0));
    registry.add("cuLaunchGrid", |call, function, width, height| launch(call, function, width, height, 0));
    registry.add("cuLaunchGridAsync", launch);
}

fn prepare(function: Handle, change: impl FnOnce(&mut Prepared)) -> Result<()> {
    change(&mut FUNCTIONS.get(function)?.prepared.lock());
    Ok(())
}

fn set_parameter(function: Handle, offset: u32, value: &[u8]) -> Result<()> {
    let end = offset as usize + value.len();
    Status::InvalidValue.unless(end <= MOST_PARAMETER_BYTES, "the parameters are too large")?;
    prepare(function, |Prepared { parameters, .. }| {
        parameters.resize(parameters.len().max(end), 0);
        parameters[offset as usize..end].copy_from_slice(value);
    })
}

fn launch(call: Call, function: Handle, width: u32, height: u32, stream: Handle) -> Result<()> {
    let (stream, function) = (call.stream(stream)?, FUNCTIONS.get(function)?);
    let Prepared { block, dynamic_shared, mut parameters } = function.prepared.lock().clone();
    let kernel = function.kernel(stream.context())?;
    parameters.resize(kernel.function().parameter_size() as usize, 0);
    let shape = Shape { dynamic_shared: dynamic_shared.into(), ..Shape::new([width, height, 1], block) };
    stream.submit(Work::Launch(Launch::new(&kernel, shape, parameters).inspect_err(process::explain)?))
}
