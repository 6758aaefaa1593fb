use std::sync::Arc;
use std::sync::atomic::Ordering;

use warpsmith_device::{Advice, Fill, Location, MemoryKind, Place, Pool, Status, Transfer};

use crate::{context, status};

#[test]
fn the_profile_bounds_device_memory_and_a_context_gives_its_share_back() {
    let context = context();
    let (device, size) = (context.device().clone(), context.device().profile().memory.size);
    let most = context.allocate(MemoryKind::Device, size - 512, "most").unwrap();
    context.write(most + size - 516, b"last").unwrap();
    assert_eq!(status(context.write(most + size - 515, b"last")), Status::InvalidValue);
    assert_eq!(status(context.allocate(MemoryKind::Device, 513, "more")), Status::OutOfMemory);
    assert_eq!(status(context.allocate(MemoryKind::Device, u64::MAX, "absurd")), Status::OutOfMemory);
    assert_eq!(device.memory_at(most + 7).map(|info| info.address), Some(most));
    context.destroy();
    assert_eq!((device.free_memory(), device.memory_at(most).is_none()), (size, true));
    assert_eq!(status(context.allocate(MemoryKind::Device, 1, "late")), Status::ContextIsDestroyed);
}

#[test]
fn pitched_fills_and_copies_touch_only_their_rows() {
    let context = context();
    let (device, stream) = (context.device(), context.default_stream());
    let [source, target] = [(); 2].map(|()| context.allocate(MemoryKind::Device, 16, "rows").unwrap());
    context.write(source, b"abcdefghijklmnop").unwrap();
    let rows = |address| Place::device(address).pitched(4, 2);
    stream.fill(Fill::new(device, rows(target), 0x2d2e, 2, [4, 2, 2]).unwrap(), true).unwrap();
    let transfer = Transfer::new(device, rows(target).offset([1, 0, 0]), rows(source).offset([2, 1, 0]), [2, 1, 2]);
    stream.copy(transfer.unwrap(), true).unwrap();
    let mut result = [0; 16];
    context.read(target, &mut result).unwrap();
    assert_eq!(&result, b".gh-.-.-.op-.-.-");

    let copy = |extent| status(Transfer::new(device, rows(target), rows(source), extent));
    assert_eq!(
        [copy([5, 2, 1]), copy([4, 2, 3]), copy([4, 2, u64::MAX])],
        [Status::InvalidPitch, Status::InvalidValue, Status::InvalidValue]
    );
}

#[test]
fn a_stream_ordered_allocation_waits_for_earlier_frees() {
    let (stream, pool) = (context().create_stream(false), Arc::<Pool>::default());
    for _ in 0..5 {
        stream.free(stream.allocate(&pool, 50 << 30, "large").unwrap()).unwrap();
    }
    stream.synchronize().unwrap();
    assert_eq!((pool.used.load(Ordering::Relaxed), pool.peak.load(Ordering::Relaxed)), (0, 50 << 30));
}

#[test]
fn advice_holds_for_a_range_only_if_it_holds_throughout() {
    let context = context();
    let (device, start) = (context.device(), context.allocate(MemoryKind::Managed, 300, "managed").unwrap());
    let [host, gpu] = [Location::Host, Location::Device].map(Advice::PrefetchedTo);
    device.advise(start, 300, host).and(device.advise(start + 100, 100, gpu)).unwrap();
    let found = |offset, size| device.advice(start + offset, size, host).unwrap();
    assert_eq!(
        [found(0, 100), found(100, 100), found(0, 300), found(200, 100)],
        [Some(host), Some(gpu), None, Some(host)]
    );
    assert_eq!(status(device.advise(start, 301, host)), Status::InvalidValue);
}
