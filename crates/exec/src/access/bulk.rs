//! Bulk and tensor copies, in chunks of 16 bytes, each with every check. A copy is done when its instruction is.

use lanes::convert::narrow;
use lanes::{AtomicOp, AtomicType, FloatFormat, Rounding};

use super::atomic::Update;
use super::transaction::Change;
use super::{AddressSpace, Lane};
use crate::engine::gang::Gang;
use crate::engine::grid::RANK_SHIFT;
use crate::engine::masks::Bits;
use crate::engine::step::{LaneFault, Outcome};
use crate::engine::team::Context;
use crate::fault::{AccessKind, FaultKind};
use crate::observe::Indirect;
use crate::tensor_map::{Origin, TensorElement, TensorMap};

pub(crate) const CHUNK: u32 = 16;
/// A box starts on a multiple of this in shared memory, and a swizzle permutes chunks within as much.
const BOX_ALIGNMENT: u32 = 128;
const MAP_ALIGNMENT: u32 = 64;
const NAN_FILL: u32 = lanes::half::OUT_OF_BOUNDS_NAN as u32 * 0x1_0001;

type Chunk = [u32; 4];
type Place = (AddressSpace, u64);

/// The unit that copies on behalf of one lane.
pub(crate) struct Copier<'a, 'b> {
    pub lane: Lane,
    pub gang: &'a mut Gang,
    pub context: &'a mut Context<'b>,
}

/// Where a copy into shared memory goes: to the same place in each block of a multicast's mask, if it has one.
#[derive(Clone, Copy)]
pub(crate) struct Delivery {
    pub address: u32,
    pub barrier: u32,
    pub blocks: Option<u32>,
}

impl Delivery {
    fn each(self) -> impl Iterator<Item = (u32, u32)> {
        let in_block = move |address: u32, rank: usize| match self.blocks {
            Some(_) => address % (1 << RANK_SHIFT) + ((rank as u32) << RANK_SHIFT),
            None => address,
        };
        Bits(self.blocks.unwrap_or(1)).map(move |rank| (in_block(self.address, rank), in_block(self.barrier, rank)))
    }
}

fn shared(address: u32) -> Place {
    (AddressSpace::Shared, address.into())
}

impl Copier<'_, '_> {
    fn fault(&self, kind: FaultKind) -> Box<LaneFault> {
        LaneFault::new(kind, self.lane.warp, self.lane.index)
    }

    /// Tells a timing model of a chunk in global memory.
    fn note(&mut self, (space, address): Place, stores: bool) {
        if let (AddressSpace::Global, Some(simulated)) = (space, &mut self.context.worker.simulated) {
            simulated.bulk.chunks.push(address);
            simulated.bulk.stores = stores;
        }
    }

    /// Tells watchers of a chunk. The generic address of a tensor map is no part of the copy.
    fn show(&mut self, kind: AccessKind, (space, address): Place, size: u32) {
        if let Some(log) = self.context.worker.indirect.as_mut().filter(|_| space != AddressSpace::Generic) {
            log.push((self.lane.warp, Indirect::Access { kind, space: space.public(), address, size }));
        }
    }

    fn read(&mut self, (space, address): Place) -> Outcome<Chunk> {
        self.show(AccessKind::Load, (space, address), CHUNK);
        self.note((space, address), false);
        self.lane.load(self.gang, self.context, space, address, CHUNK)
    }

    /// Stores a chunk, or combines it with what is there.
    fn write(&mut self, (space, address): Place, chunk: Chunk, update: Option<Update>) -> Outcome {
        self.note((space, address), true);
        self.show(if update.is_some() { AccessKind::Atomic } else { AccessKind::Store }, (space, address), CHUNK);
        let Copier { lane, gang, context } = self;
        context.worker.wrote |= space.is_wide();
        let Some(update) = update else { return lane.store(gang, context, (space, address), CHUNK, chunk) };
        let wide = matches!(update, Update::Combine(_, AtomicType::U64 | AtomicType::S64 | AtomicType::F64));
        let size = if wide { 8 } else { 4 };
        (0..CHUNK).step_by(size as usize).try_for_each(|offset| {
            lane.reduce(
                gang,
                context,
                (space, address + u64::from(offset)),
                update,
                &chunk[offset as usize / 4..][..size as usize / 4],
            )
        })
    }

    pub fn copy(&mut self, to: Place, from: Place, bytes: u32, update: Option<Update>) -> Outcome {
        for offset in (0..u64::from(bytes)).step_by(CHUNK as usize) {
            let chunk = self.read((from.0, from.1.wrapping_add(offset)))?;
            self.write((to.0, to.1.wrapping_add(offset)), chunk, update)?;
        }
        Ok(())
    }

    pub fn deliver(&mut self, to: Delivery, from: Place, bytes: u32, update: Option<Update>) -> Outcome {
        to.each().try_for_each(|(address, barrier)| {
            self.copy(shared(address), from, bytes, update)?;
            self.complete(barrier, bytes)
        })
    }

    fn complete(&mut self, barrier: u32, bytes: u32) -> Outcome {
        self.context.worker.simulated.iter_mut().for_each(|simulated| simulated.bulk.barriers.push(barrier));
        self.context
            .worker
            .indirect
            .iter_mut()
            .for_each(|log| log.push((self.lane.warp, Indirect::Completion(barrier))));
        let change = Change::completed(bytes);
        self.lane.update_barrier(self.gang, self.context, barrier, |state| change.applied(state)).map(drop)
    }

    /// The map at a generic address, which must have the instruction's rank and mode.
    pub fn tensor_map(&mut self, address: u64, rank: u32, columns: bool) -> Outcome<TensorMap> {
        if !address.is_multiple_of(MAP_ALIGNMENT.into()) {
            let place = (AddressSpace::Generic, address);
            return Err(self.lane.fault(self.context, FaultKind::Misaligned, place, MAP_ALIGNMENT, AccessKind::Load));
        }
        let mut chunks = [Chunk::default(); TensorMap::SIZE / CHUNK as usize];
        for (chunk, offset) in chunks.iter_mut().zip((0..).step_by(CHUNK as usize)) {
            *chunk = self.read((AddressSpace::Generic, address.wrapping_add(offset)))?;
        }
        let map = TensorMap::decode(&bytemuck::cast(chunks));
        let map = map.filter(|map| (map.rank, map.columns.is_some()) == (rank, columns));
        let map = map.filter(|map| map.row_bytes().is_multiple_of(CHUNK));
        let mode = if columns { "im2col" } else { "tiled" };
        let illegal =
            || FaultKind::IllegalInstruction(format!("no {mode} tensor map of rank {rank} is at {address:#x}"));
        let map = map.ok_or_else(|| self.fault(illegal()))?;
        if map.interleave != 0 && columns {
            return Err(self.fault(FaultKind::Unsupported("an im2col tensor map that is interleaved".into())));
        }
        Ok(map)
    }

    /// Visits each chunk of a box with its shared address, its global one, and how much of it is inside the tensor.
    /// Gives the bytes in the box.
    fn each_chunk(
        &mut self,
        map: &TensorMap,
        origin: Origin,
        start: u32,
        mut visit: impl FnMut(&mut Self, u32, u64, u32) -> Outcome,
    ) -> Outcome<u32> {
        let (element, rank) = (i64::from(map.unit_bytes()), map.rank as usize);
        if !start.is_multiple_of(BOX_ALIGNMENT) {
            return Err(self.lane.fault(
                self.context,
                FaultKind::Misaligned,
                shared(start),
                BOX_ALIGNMENT,
                AccessKind::Store,
            ));
        }
        let (mut row_start, mut bytes) = (start, 0u32);
        for row in map.rows(origin) {
            let (mut address, mut end) = (map.address, map.sizes[0] as i64 * element);
            for ((&coordinate, size), stride) in row[1..rank].iter().zip(&map.sizes[1..]).zip(map.strides) {
                address = address.wrapping_add((coordinate as u64).wrapping_mul(stride));
                end = if (coordinate as u64) < *size { end } else { 0 };
            }
            for offset in (0..i64::from(map.row_bytes())).step_by(CHUNK as usize) {
                let x = row[0] * element + offset;
                // A chunk that straddles the start is misaligned, and must fault as that.
                let inside = if x <= -i64::from(CHUNK) { 0 } else { (end - x.max(0)).clamp(0, CHUNK.into()) as u32 };
                let next = row_start.wrapping_add(offset as u32);
                let swizzled = next ^ (next / BOX_ALIGNMENT % (1 << map.swizzle) * CHUNK);
                visit(self, swizzled, address.wrapping_add_signed(x), inside)?;
            }
            (row_start, bytes) = (row_start.wrapping_add(map.row_pitch()), bytes.wrapping_add(map.row_bytes()));
        }
        Ok(bytes)
    }

    pub fn load_tensor(&mut self, map: &TensorMap, origin: Origin, to: Delivery) -> Outcome {
        to.each().try_for_each(|(start, barrier)| {
            let bytes = self.each_chunk(map, origin, start, |this, target, source, inside| {
                let mut chunk = [if map.nan_fill { NAN_FILL } else { 0 }; 4];
                if inside > 0 {
                    let mut loaded = this.read((AddressSpace::Global, source))?;
                    if map.tf32 {
                        loaded = loaded.map(|word| narrow(word, FloatFormat::TF32, Rounding::Nearest, false));
                    }
                    let inside = ..inside as usize;
                    bytemuck::bytes_of_mut(&mut chunk)[inside].copy_from_slice(&bytemuck::bytes_of(&loaded)[inside]);
                }
                this.write(shared(target), chunk, None)
            })?;
            self.complete(barrier, bytes)
        })
    }

    pub fn store_tensor(&mut self, map: &TensorMap, origin: Origin, from: u32, op: Option<AtomicOp>) -> Outcome {
        let element = match map.element {
            TensorElement::U8 | TensorElement::U16 => None,
            TensorElement::U32 => Some(AtomicType::U32),
            TensorElement::S32 => Some(AtomicType::S32),
            TensorElement::U64 => Some(AtomicType::U64),
            TensorElement::S64 => Some(AtomicType::S64),
            TensorElement::F16 => Some(AtomicType::F16x2),
            TensorElement::Bf16 => Some(AtomicType::BF16x2),
            TensorElement::F32 | TensorElement::F32FlushToZero => Some(AtomicType::F32),
            TensorElement::F64 => Some(AtomicType::F64),
        };
        let illegal =
            || self.fault(FaultKind::IllegalInstruction(format!("a reduction of {:?} elements", map.element)));
        let update =
            op.map(|op| element.map(|element| Update::Combine(op, element)).ok_or_else(illegal)).transpose()?;
        let store = |this: &mut Self, source, target, inside| {
            let chunk = this.read(shared(source))?;
            // As on an H100, a chunk that the end of a row cuts through is written whole.
            if inside > 0 { this.write((AddressSpace::Global, target), chunk, update) } else { Ok(()) }
        };
        self.each_chunk(map, origin, from, store).map(drop)
    }
}
