//! The driver's copies.

use device::{Place, Result, Transfer};

use super::copies::{Later, Now, Request, When, anywhere, in_array, is_on_device};
use super::{arrays, unknown};
use crate::abi::In;
use crate::call::{CONTEXTS, Call};
use crate::entry_points::Registry;
use crate::handles::Handle;

/// An argument that is one end of a linear copy.
trait End: Copy {
    fn place(self) -> Place;
}

/// A host address, or a unified one.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Any(u64);

#[derive(Clone, Copy)]
#[repr(transparent)]
struct Device(u64);

impl End for Any {
    fn place(self) -> Place {
        anywhere(self.0)
    }
}

impl End for Device {
    fn place(self) -> Place {
        Place::device(self.0)
    }
}

/// The fields that say which memory an end of a 2-D or 3-D copy is in.
#[derive(Clone, Copy)]
#[repr(C)]
struct Memory {
    kind: u32,
    host: u64,
    device: u64,
    array: Handle,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct End2d {
    origin: [u64; 2],
    memory: Memory,
    pitch: u64,
}

/// `CUDA_MEMCPY2D`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Copy2d {
    source: End2d,
    target: End2d,
    extent: [u64; 2],
}

#[derive(Clone, Copy)]
#[repr(C)]
struct End3d {
    origin: [u64; 3],
    level: u64,
    memory: Memory,
    /// Only in the peer form.
    context: Handle,
    pitch: u64,
    rows: u64,
}

/// `CUDA_MEMCPY3D` and `CUDA_MEMCPY3D_PEER`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Copy3d {
    source: End3d,
    target: End3d,
    extent: [u64; 3],
}

pub fn register(registry: &mut Registry) {
    registry.add("cuMemcpy", copy::<Any, Any, Now>);
    registry.add("cuMemcpyAsync", copy::<Any, Any, Later>);
    registry.add("cuMemcpyHtoD_v2", copy::<Device, Any, Now>);
    registry.add("cuMemcpyHtoDAsync_v2", copy::<Device, Any, Later>);
    registry.add("cuMemcpyDtoH_v2", copy::<Any, Device, Now>);
    registry.add("cuMemcpyDtoHAsync_v2", copy::<Any, Device, Later>);
    registry.add("cuMemcpyDtoD_v2", copy::<Device, Device, Now>);
    registry.add("cuMemcpyDtoDAsync_v2", copy::<Device, Device, Later>);
    registry.add("cuMemcpyPeer", copy_peer::<Now>);
    registry.add("cuMemcpyPeerAsync", copy_peer::<Later>);
    registry.add("cuMemcpyHtoA_v2", to_array::<Any, Now>);
    registry.add("cuMemcpyHtoAAsync_v2", to_array::<Any, Later>);
    registry.add("cuMemcpyDtoA_v2", to_array::<Device, Now>);
    registry.add("cuMemcpyAtoH_v2", from_array::<Any, Now>);
    registry.add("cuMemcpyAtoHAsync_v2", from_array::<Any, Later>);
    registry.add("cuMemcpyAtoD_v2", from_array::<Device, Now>);
    registry.add("cuMemcpyAtoA_v2", between_arrays);
    registry.add("cuMemcpy2D_v2 cuMemcpy2DUnaligned_v2", copy_2d::<Now>);
    registry.add("cuMemcpy2DAsync_v2", copy_2d::<Later>);
    registry.add("cuMemcpy3D_v2 cuMemcpy3DPeer", copy_3d::<Now>);
    registry.add("cuMemcpy3DAsync_v2 cuMemcpy3DPeerAsync", copy_3d::<Later>);
}

fn copy<T: End, S: End, W: When>(call: Call, target: T, source: S, bytes: u64, when: W) -> Result<()> {
    Request::linear(target.place(), source.place(), bytes).submit(call, when)
}

fn copy_peer<W: When>(
    call: Call,
    to: Device,
    to_context: Handle,
    from: Device,
    from_context: Handle,
    bytes: u64,
    when: W,
) -> Result<()> {
    CONTEXTS.get(to_context).and(CONTEXTS.get(from_context))?;
    copy(call, to, from, bytes, when)
}

fn to_array<S: End, W: When>(call: Call, array: Handle, offset: u64, source: S, bytes: u64, when: W) -> Result<()> {
    Request::linear(in_array(array, offset, 0)?, source.place(), bytes).submit(call, when)
}

fn from_array<T: End, W: When>(call: Call, target: T, array: Handle, offset: u64, bytes: u64, when: W) -> Result<()> {
    Request::linear(target.place(), in_array(array, offset, 0)?, bytes).submit(call, when)
}

fn between_arrays(call: Call, to: Handle, to_x: u64, from: Handle, from_x: u64, bytes: u64, when: Now) -> Result<()> {
    Request::linear(in_array(to, to_x, 0)?, in_array(from, from_x, 0)?, bytes).submit(call, when)
}

impl End3d {
    fn place(self, extent: [u64; 3]) -> Result<Place> {
        let start = match self.memory.kind {
            1 => anywhere(self.memory.host),
            2 => Place::device(self.memory.device),
            3 => return arrays::array(self.memory.array)?.region(self.origin, extent),
            4 => anywhere(self.memory.device),
            _ => return unknown("there is no such kind of memory"),
        };
        Ok(start.pitched_or_tight(self.pitch, self.rows, extent).offset(self.origin))
    }
}

impl Copy3d {
    /// A description that would make the copy.
    pub fn describe(device: &device::Device, transfer: &Transfer) -> Copy3d {
        let (target, source, extent) = transfer.parts();
        let end = |place: Place| {
            let (nothing, address) = (Memory { kind: 0, host: 0, device: 0, array: 0 }, place.address());
            let (origin, memory) = match arrays::locate(place) {
                Some((array, origin, _)) => (origin, Memory { kind: 3, array, ..nothing }),
                None if is_on_device(device, place) => ([0; 3], Memory { kind: 2, device: address, ..nothing }),
                None => ([0; 3], Memory { kind: 1, host: address, ..nothing }),
            };
            End3d { origin, level: 0, memory, context: 0, pitch: place.pitch(), rows: place.rows() }
        };
        Copy3d { source: end(source), target: end(target), extent }
    }

    pub fn request(self) -> Result<Request> {
        let Copy3d { source, target, extent } = self;
        Ok(Request { target: target.place(extent)?, source: source.place(extent)?, extent })
    }
}

fn copy_2d<W: When>(call: Call, copy: In<Copy2d>, when: W) -> Result<()> {
    let Copy2d { source, target, extent: [width, rows] } = copy.get()?;
    let end = |End2d { origin: [x, y], memory, pitch }| End3d {
        origin: [x, y, 0],
        level: 0,
        memory,
        context: 0,
        pitch,
        rows,
    };
    Copy3d { source: end(source), target: end(target), extent: [width, rows, 1] }.request()?.submit(call, when)
}

fn copy_3d<W: When>(call: Call, copy: In<Copy3d>, when: W) -> Result<()> {
    copy.get()?.request()?.submit(call, when)
}
