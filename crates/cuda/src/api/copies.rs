//! The runtime's copies, and what the driver's copies and the fills share with them.

use device::{Device, MemoryKind, Place, Result, Status, Stream, Transfer, Work};

use super::{arrays, peers, registration};
use crate::abi::In;
use crate::call::Call;
use crate::entry_points::Registry;
use crate::handles::Handle;

/// The last argument of a call that has a synchronous and an asynchronous form.
pub trait When: Copy {
    /// The stream, and whether the call is asynchronous.
    fn resolve(self, call: Call) -> Result<(Stream, bool)>;
}

/// No argument: in the C calling convention, a type of no size takes no place.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Now([u8; 0]);

/// A stream.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Later(Handle);

impl When for Now {
    fn resolve(self, call: Call) -> Result<(Stream, bool)> {
        Ok((call.stream(0)?, false))
    }
}

impl When for Later {
    fn resolve(self, call: Call) -> Result<(Stream, bool)> {
        Ok((call.stream(self.0)?, true))
    }
}

/// `cudaExtent`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Extent(pub [u64; 3]);

/// `cudaPitchedPtr`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct PitchedPointer {
    pub address: u64,
    pub pitch: u64,
    pub width: u64,
    pub rows: u64,
}

/// A copy as a caller describes it.
pub struct Request {
    pub target: Place,
    pub source: Place,
    pub extent: [u64; 3],
}

/// `cudaMemcpyKind`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Direction(u32);

/// One end of a `cudaMemcpy3DParms`.
#[derive(Clone, Copy)]
#[repr(C)]
struct End3d {
    array: Handle,
    position: [u64; 3],
    pointer: PitchedPointer,
}

/// `cudaMemcpy3DParms`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Copy3d {
    source: End3d,
    target: End3d,
    extent: Extent,
    direction: Direction,
}

/// `cudaMemcpy3DPeerParms`, whose ends each have a device.
#[derive(Clone, Copy)]
#[repr(C)]
struct PeerCopy3d(End3d, i32, End3d, i32, Extent);

pub fn register(registry: &mut Registry) {
    registry.add("cudaMemcpy", copy::<Now>);
    registry.add("cudaMemcpyAsync", copy::<Later>);
    registry.add("cudaMemcpy2D", copy_2d::<Now>);
    registry.add("cudaMemcpy2DAsync", copy_2d::<Later>);
    registry.add("cudaMemcpy3D", copy_3d::<Now>);
    registry.add("cudaMemcpy3DAsync", copy_3d::<Later>);
    registry.add("cudaMemcpyPeer", copy_peer::<Now>);
    registry.add("cudaMemcpyPeerAsync", copy_peer::<Later>);
    registry.add("cudaMemcpy3DPeer", copy_3d_peer::<Now>);
    registry.add("cudaMemcpy3DPeerAsync", copy_3d_peer::<Later>);
    registry.add("cudaMemcpyToSymbol", to_symbol::<Now>);
    registry.add("cudaMemcpyToSymbolAsync", to_symbol::<Later>);
    registry.add("cudaMemcpyFromSymbol", from_symbol::<Now>);
    registry.add("cudaMemcpyFromSymbolAsync", from_symbol::<Later>);
    registry.add("cudaMemcpyToArray", to_array::<Now>);
    registry.add("cudaMemcpyToArrayAsync", to_array::<Later>);
    registry.add("cudaMemcpyFromArray", from_array::<Now>);
    registry.add("cudaMemcpyFromArrayAsync", from_array::<Later>);
    registry.add("cudaMemcpyArrayToArray", between_arrays);
    registry.add("cudaMemcpy2DToArray", to_array_2d::<Now>);
    registry.add("cudaMemcpy2DToArrayAsync", to_array_2d::<Later>);
    registry.add("cudaMemcpy2DFromArray", from_array_2d::<Now>);
    registry.add("cudaMemcpy2DFromArrayAsync", from_array_2d::<Later>);
    registry.add("cudaMemcpy2DArrayToArray", between_arrays_2d);
}

/// An address that the caller has said is the host's, or has left open.
pub fn anywhere(address: u64) -> Place {
    // SAFETY: CUDA requires a host range to be valid for as long as a copy uses it.
    unsafe { Place::anywhere(address) }
}

impl Direction {
    const DEVICE_TO_DEVICE: Direction = Direction(3);

    /// Whether an end may be the host's, and whether it may be the device's, by the bit that says "device".
    fn allows(self, device_bit: u32) -> Result<(bool, bool)> {
        const INFERRED: u32 = 4;
        Status::InvalidCopyDirection.unless(self.0 <= INFERRED, "there is no such direction")?;
        Ok((self.0 & device_bit == 0, self.0 & device_bit != 0 || self.0 == INFERRED))
    }

    fn end(self, device_bit: u32, address: u64) -> Result<Place> {
        Ok(if self.allows(device_bit)?.0 { anywhere(address) } else { Place::device(address) })
    }

    fn device_end(self, device_bit: u32, place: Place) -> Result<Place> {
        Status::InvalidCopyDirection.unless(self.allows(device_bit)?.1, "that end is on the device").map(|()| place)
    }
}

const TARGET: u32 = 1;
const SOURCE: u32 = 2;

impl Request {
    pub fn linear(target: Place, source: Place, bytes: u64) -> Request {
        Request { target, source, extent: [bytes, 1, 1] }
    }

    pub fn between(target: u64, source: u64, bytes: u64, direction: Direction) -> Result<Request> {
        Ok(Request::linear(direction.end(TARGET, target)?, direction.end(SOURCE, source)?, bytes))
    }

    pub fn to_symbol(
        call: Call,
        symbol: u64,
        source: u64,
        bytes: u64,
        offset: u64,
        direction: Direction,
    ) -> Result<Request> {
        let target = direction.device_end(TARGET, symbol_place(call, symbol, offset, bytes)?)?;
        Ok(Request::linear(target, direction.end(SOURCE, source)?, bytes))
    }

    pub fn from_symbol(
        call: Call,
        target: u64,
        symbol: u64,
        bytes: u64,
        offset: u64,
        direction: Direction,
    ) -> Result<Request> {
        let source = direction.device_end(SOURCE, symbol_place(call, symbol, offset, bytes)?)?;
        Ok(Request::linear(direction.end(TARGET, target)?, source, bytes))
    }

    pub fn check(self, call: Call) -> Result<Transfer> {
        Transfer::new(call.device()?, self.target, self.source, self.extent)
    }

    /// A graph has no place for an empty copy.
    pub fn node(self, call: Call) -> Result<Work> {
        Status::InvalidValue.unless(!self.extent.contains(&0), "the copy is empty")?;
        self.check(call).map(Work::Copy)
    }

    pub fn submit(self, call: Call, when: impl When) -> Result<()> {
        let (stream, asynchronous) = when.resolve(call)?;
        let (device, several) = (stream.context().device(), call.devices()?.len() > 1);
        let ends = [self.target, self.source].into_iter().filter(|_| several && !asynchronous);
        let remote = ends.filter_map(|end| device.memory_at(end.address()));
        let remote: Vec<_> =
            remote.filter(|info| info.kind == MemoryKind::Device && info.device != device.ordinal()).collect();
        // A synchronous copy between devices is ordered with the work of both.
        remote.iter().for_each(peers::drain_users);
        stream.copy(self.check(call)?, asynchronous)?;
        if remote.is_empty() { Ok(()) } else { stream.synchronize() }
    }
}

fn symbol_place(call: Call, symbol: u64, offset: u64, bytes: u64) -> Result<Place> {
    let variable = registration::variable(call, symbol)?;
    Status::InvalidValue
        .unless(offset.saturating_add(bytes) <= variable.size, "the copy does not fit in the variable")?;
    Ok(Place::device(variable.address + offset))
}

/// Unlike a linear copy, one with a pitch must fit in it even if it has one row.
fn with_pitch(place: Place, pitch: u64, width: u64, rows: u64) -> Result<Place> {
    let status = if rows > 1 { Status::InvalidPitch } else { Status::InvalidValue };
    status.unless(width <= pitch, "a row is wider than its pitch").map(|()| place.pitched(pitch, 0))
}

/// Whether a place is the device's and not the host's.
pub fn is_on_device(device: &Device, place: Place) -> bool {
    device.memory_at(place.address()).is_some_and(|info| matches!(info.kind, MemoryKind::Device | MemoryKind::Managed))
}

impl Copy3d {
    /// A description that would make the copy.
    pub fn describe(device: &Device, transfer: &Transfer) -> Copy3d {
        let (target, source, mut extent) = transfer.parts();
        let end = |place: Place| match arrays::locate(place) {
            Some((array, [x, y, z], element)) => {
                End3d { array, position: [x / element, y, z], pointer: Default::default() }
            }
            None => {
                let (address, pitch, rows) = (place.address(), place.pitch(), place.rows());
                End3d { array: 0, position: [0; 3], pointer: PitchedPointer { address, pitch, width: extent[0], rows } }
            }
        };
        let (ends, bit) = ([end(source), end(target)], |place, bit| if is_on_device(device, place) { bit } else { 0 });
        extent[0] /= arrays::common_element(ends.map(|end| end.array)).unwrap_or(1);
        let direction = Direction(bit(target, TARGET) | bit(source, SOURCE));
        Copy3d { source: ends[0], target: ends[1], extent: Extent(extent), direction }
    }

    /// Where an array takes part, widths and its position count its elements, and not bytes.
    pub fn request(self) -> Result<Request> {
        let Copy3d { source, target, extent: Extent(mut extent), direction } = self;
        let element = arrays::common_element([source.array, target.array])?;
        extent[0] = extent[0].saturating_mul(element);
        let place = |End3d { array, position: [x, y, z], pointer }, end| {
            Status::InvalidValue.unless((array == 0) != (pointer.address == 0), "an end is an array or a pointer")?;
            if array == 0 {
                Ok(direction.end(end, pointer.address)?.pitched(pointer.pitch, pointer.rows).offset([x, y, z]))
            } else {
                direction.device_end(end, arrays::array(array)?.region([x.saturating_mul(element), y, z], extent)?)
            }
        };
        Ok(Request { target: place(target, TARGET)?, source: place(source, SOURCE)?, extent })
    }
}

fn copy<W: When>(call: Call, target: u64, source: u64, bytes: u64, direction: Direction, when: W) -> Result<()> {
    Request::between(target, source, bytes, direction)?.submit(call, when)
}

fn copy_2d<W: When>(
    call: Call,
    to: u64,
    to_pitch: u64,
    from: u64,
    from_pitch: u64,
    width: u64,
    rows: u64,
    direction: Direction,
    when: W,
) -> Result<()> {
    let target = with_pitch(direction.end(TARGET, to)?, to_pitch, width, rows)?;
    let source = with_pitch(direction.end(SOURCE, from)?, from_pitch, width, rows)?;
    Request { target, source, extent: [width, rows, 1] }.submit(call, when)
}

fn copy_3d<W: When>(call: Call, copy: In<Copy3d>, when: W) -> Result<()> {
    copy.get()?.request()?.submit(call, when)
}

fn copy_peer<W: When>(
    call: Call,
    to: u64,
    to_device: i32,
    from: u64,
    from_device: i32,
    bytes: u64,
    when: W,
) -> Result<()> {
    call.device_at(to_device).and(call.device_at(from_device))?;
    copy(call, to, from, bytes, Direction::DEVICE_TO_DEVICE, when)
}

fn copy_3d_peer<W: When>(call: Call, copy: In<PeerCopy3d>, when: W) -> Result<()> {
    let PeerCopy3d(source, source_device, target, target_device, extent) = copy.get()?;
    call.device_at(source_device).and(call.device_at(target_device))?;
    Copy3d { source, target, extent, direction: Direction::DEVICE_TO_DEVICE }.request()?.submit(call, when)
}

fn to_symbol<W: When>(
    call: Call,
    symbol: u64,
    from: u64,
    bytes: u64,
    offset: u64,
    direction: Direction,
    when: W,
) -> Result<()> {
    Request::to_symbol(call, symbol, from, bytes, offset, direction)?.submit(call, when)
}

fn from_symbol<W: When>(
    call: Call,
    to: u64,
    symbol: u64,
    bytes: u64,
    offset: u64,
    direction: Direction,
    when: W,
) -> Result<()> {
    Request::from_symbol(call, to, symbol, bytes, offset, direction)?.submit(call, when)
}

/// The start of a linear copy, which runs on from one row of the array into the next.
pub fn in_array(array: Handle, x: u64, y: u64) -> Result<Place> {
    arrays::array(array)?.region([x, y, 0], [0, 1, 1])
}

fn to_array<W: When>(
    call: Call,
    array: Handle,
    x: u64,
    y: u64,
    from: u64,
    bytes: u64,
    direction: Direction,
    when: W,
) -> Result<()> {
    let target = direction.device_end(TARGET, in_array(array, x, y)?)?;
    Request::linear(target, direction.end(SOURCE, from)?, bytes).submit(call, when)
}

fn from_array<W: When>(
    call: Call,
    to: u64,
    array: Handle,
    x: u64,
    y: u64,
    bytes: u64,
    direction: Direction,
    when: W,
) -> Result<()> {
    let source = direction.device_end(SOURCE, in_array(array, x, y)?)?;
    Request::linear(direction.end(TARGET, to)?, source, bytes).submit(call, when)
}

#[rustfmt::skip]
fn between_arrays(
    call: Call, to: Handle, to_x: u64, to_y: u64, from: Handle, from_x: u64, from_y: u64, bytes: u64,
    direction: Direction, when: Now,
) -> Result<()> {
    let target = direction.device_end(TARGET, in_array(to, to_x, to_y)?)?;
    Request::linear(target, direction.device_end(SOURCE, in_array(from, from_x, from_y)?)?, bytes).submit(call, when)
}

#[rustfmt::skip]
fn to_array_2d<W: When>(
    call: Call, array: Handle, x: u64, y: u64, from: u64, pitch: u64, width: u64, rows: u64, direction: Direction,
    when: W,
) -> Result<()> {
    let extent = [width, rows, 1];
    let target = direction.device_end(TARGET, arrays::array(array)?.region([x, y, 0], extent)?)?;
    Request { target, source: with_pitch(direction.end(SOURCE, from)?, pitch, width, rows)?, extent }.submit(call, when)
}

#[rustfmt::skip]
fn from_array_2d<W: When>(
    call: Call, to: u64, pitch: u64, array: Handle, x: u64, y: u64, width: u64, rows: u64, direction: Direction,
    when: W,
) -> Result<()> {
    let extent = [width, rows, 1];
    let source = direction.device_end(SOURCE, arrays::array(array)?.region([x, y, 0], extent)?)?;
    Request { target: with_pitch(direction.end(TARGET, to)?, pitch, width, rows)?, source, extent }.submit(call, when)
}

#[rustfmt::skip]
fn between_arrays_2d(
    call: Call, to: Handle, to_x: u64, to_y: u64, from: Handle, from_x: u64, from_y: u64, width: u64, rows: u64,
    direction: Direction, when: Now,
) -> Result<()> {
    let extent = [width, rows, 1];
    let target = direction.device_end(TARGET, arrays::array(to)?.region([to_x, to_y, 0], extent)?)?;
    let source = direction.device_end(SOURCE, arrays::array(from)?.region([from_x, from_y, 0], extent)?)?;
    Request { target, source, extent }.submit(call, when)
}
