//! Bulk and tensor copies. Their operands are uniform, and each warp that runs one makes one copy.

use sass::{BulkDirection, Flag, Instruction, Op, TensorRank};

use super::memory::update_of;
use super::{Lowered, Lowering, join};
use crate::access::atomic::Update;
use crate::access::bulk::{CHUNK, Copier, Delivery};
use crate::access::{AddressSpace, Lane};
use crate::engine::registers::{At, Source};
use crate::engine::step::Outcome;
use crate::tensor_map::Origin;

impl Lowering<'_> {
    fn once_per_warp<const N: usize>(
        &mut self,
        sources: [Source; N],
        copy: impl Fn(Copier<'_, '_>, [u32; N]) -> Outcome + Send + Sync + 'static,
    ) {
        self.push_plain(move |gang, active, context| {
            active.each_warp().try_for_each(|warp| {
                let index = active.masks[warp].trailing_zeros() as usize;
                let words = sources.map(|source| gang.registers.view(source).lane(At::warp(warp), index));
                copy(Copier { lane: Lane { warp, index }, gang, context }, words)
            })
        });
    }

    pub(super) fn copy_bulk(&mut self, i: &Instruction) -> Lowered {
        let ([to, from, size, ..], direction, multicast) = (i.operands, i.get(), i.has(Flag::Multicast));
        let update = (i.op == Op::BulkReduce).then(|| update_of(i)).transpose()?;
        let ([to0, to1], [from0, from1], size) = (self.words(to), self.words(from), self.source(size));
        self.once_per_warp([to0, to1, from0, from1, size], move |mut copier, [to0, to1, from0, from1, size]| {
            let (bytes, shared) = (size % (1 << 16) * CHUNK, (AddressSpace::Shared, from0.into()));
            let delivery = Delivery { address: to0, barrier: to1, blocks: multicast.then_some(size >> 16) };
            match direction {
                BulkDirection::SharedToGlobal => {
                    copier.copy((AddressSpace::Global, join(to0, to1)), shared, bytes, update)
                }
                BulkDirection::SharedToShared => copier.deliver(delivery, shared, bytes, update),
                BulkDirection::GlobalToShared => {
                    copier.deliver(delivery, (AddressSpace::Global, join(from0, from1)), bytes, update)
                }
            }
        });
        Ok(())
    }

    pub(super) fn copy_tensor(&mut self, i: &Instruction) -> Lowered {
        let ([arguments, map, extra, ..], multicast) = (i.operands, i.has(Flag::Multicast));
        let (loads, rank) = (i.op == Op::TensorLoad, i.get::<TensorRank>() as u32 + 1);
        let op = match (i.op == Op::TensorReduce).then(|| update_of(i)).transpose()? {
            Some(Update::Combine(op, _)) => Some(op),
            _ => None,
        };
        let (first, columns) = (if loads { 2 } else { 1 }, i.has(Flag::ImageToColumns));
        let [c0, c1, c2, c3, c4] = [0, 1, 2, 3, 4].map(|axis| self.word(arguments, first + axis.min(rank - 1)));
        let ([shared, barrier], [low, high], extra) = (self.words(arguments), self.words(map), self.source(extra));
        let sources = [shared, barrier, low, high, extra, c0, c1, c2, c3, c4];
        self.once_per_warp(sources, move |mut copier, [address, barrier, low, high, extra, coordinates @ ..]| {
            let map = copier.tensor_map(join(low, high), rank, columns)?;
            let origin = Origin { coordinates: coordinates.map(|word| word as i32), offsets: extra & 0xffff };
            if loads {
                copier.load_tensor(
                    &map,
                    origin,
                    Delivery { address, barrier, blocks: multicast.then_some(extra >> 16) },
                )
            } else {
                copier.store_tensor(&map, origin, address, op)
            }
        });
        Ok(())
    }
}
