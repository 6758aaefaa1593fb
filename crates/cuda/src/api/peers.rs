//! Access between devices. Every pair can be peers.

use std::sync::Arc;

use device::{Device, MemoryInfo, Protection, Result, Status};
use parking_lot::Mutex;

use super::{check_flags, unknown};
use crate::abi::Out;
use crate::call::{CONTEXTS, Call, Context, hold_primary};
use crate::entry_points::Registry;
use crate::handles::Handle;

/// Pairs of a context and one whose memory it may reach. The device keeps this by device, so the first pair of two
/// devices grants access and the last takes it away.
static PAIRS: Mutex<Vec<[Arc<Context>; 2]>> = Mutex::new(Vec::new());

pub fn register(registry: &mut Registry) {
    registry.add("cudaDeviceCanAccessPeer cuDeviceCanAccessPeer", |call: Call, out: Out<i32>, own, peer| {
        call.device_at(own).and(call.device_at(peer)).and_then(|_| out.set((own != peer).into()))
    });
    registry.add("cudaDeviceGetP2PAttribute cuDeviceGetP2PAttribute", attribute);
    registry.add("cudaDeviceEnablePeerAccess", |call: Call, peer, flags| {
        enable(call, hold_primary(call.device_at(peer)?), flags)
    });
    registry.add("cuCtxEnablePeerAccess", |call, peer, flags| enable(call, CONTEXTS.get(peer)?, flags));
    registry.add("cudaDeviceDisablePeerAccess", |call: Call, peer| disable(call, &hold_primary(call.device_at(peer)?)));
    registry.add("cuCtxDisablePeerAccess", |call, peer: Handle| disable(call, &*CONTEXTS.get(peer)?));
}

fn attribute(call: Call, out: Out<i32>, attribute: u32, own: i32, peer: i32) -> Result<()> {
    call.device_at(own).and(call.device_at(peer))?;
    Status::InvalidDevice.unless(own != peer, "a device is not its own peer")?;
    match attribute {
        // The link's rank, and whether only some atomics work.
        1 | 5 => out.set(0),
        // Access, atomics and arrays.
        2..=4 => out.set(1),
        _ => unknown("there is no such peer attribute"),
    }
}

fn devices([own, peer]: &[Arc<Context>; 2]) -> [&Device; 2] {
    [own.device(), peer.device()]
}

fn enable(call: Call, peer: Arc<Context>, flags: u32) -> Result<()> {
    let (pair, mut pairs) = ([call.context()?, peer], PAIRS.lock());
    check_flags(flags, 0)?;
    let [own, peer] = devices(&pair);
    Status::PeerAccessUnsupported.unless(own.ordinal() != peer.ordinal(), "a device is not its own peer")?;
    let is_new = !pairs.iter().any(|known| (0..2).all(|end| known[end].id() == pair[end].id()));
    Status::PeerAccessAlreadyEnabled.unless(is_new, "peer access is enabled already")?;
    own.set_peer_access(peer, true);
    pairs.push(pair);
    Ok(())
}

fn disable(call: Call, peer: &Context) -> Result<()> {
    let context = call.context()?;
    // Its launches were made while they had access.
    context.drain()?;
    let was_enabled = forget(|[own, other]| own.id() == context.id() && other.id() == peer.id());
    Status::PeerAccessNotEnabled.unless(was_enabled, "peer access was not enabled")
}

/// For a context that is being destroyed.
pub fn leave(context: &Context) {
    forget(|pair| pair.iter().any(|end| end.id() == context.id()));
}

fn forget(chosen: impl Fn(&[Arc<Context>; 2]) -> bool) -> bool {
    let mut pairs = PAIRS.lock();
    let gone: Vec<_> = pairs.extract_if(.., |pair| chosen(pair)).collect();
    for ends @ [own, peer] in gone.iter().map(devices) {
        let remains = pairs.iter().any(|pair| devices(pair).map(Device::ordinal) == ends.map(Device::ordinal));
        own.set_peer_access(peer, remains);
    }
    !gone.is_empty()
}

/// Waits for all contexts whose work may use an allocation. Their faults are theirs to report.
pub fn drain_users(info: &MemoryInfo) {
    let is_user = |context: &Context| info.protection(context.device().ordinal()) != Protection::None;
    CONTEXTS.values().iter().filter(|context| is_user(context)).for_each(|context| _ = context.drain());
}
