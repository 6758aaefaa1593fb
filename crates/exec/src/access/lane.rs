//! One lane's access, in any space, with every check.

use super::AddressSpace;
use crate::engine::gang::Gang;
use crate::engine::grid::{BANK_BYTES, CONSTANT_BANKS, RANK_SHIFT, STACK_TOP};
use crate::engine::registers::Row;
use crate::engine::step::{LaneFault, Outcome};
use crate::engine::team::Context;
use crate::fault::{Access, AccessKind, FaultKind, Space};
use crate::memory::Windows;

/// What all lanes that come this way share in the cache of translations.
const SITE: usize = 0;
/// How far below its limit a stack can be and still have overflowed, rather than be pointed at by mistake.
const OVERFLOW_REACH: u32 = 1 << 20;

#[derive(Clone, Copy)]
pub(crate) struct Lane {
    pub warp: usize,
    pub index: usize,
}

/// An aligned place that has passed the checks.
pub(crate) struct Location {
    pub pointer: *mut u8,
    /// The distance in bytes from each word to the next.
    pub stride: isize,
    /// How many of the bytes lie inside their allocation. The rest may be read, but not changed.
    pub inside: u32,
    pub space: Space,
}

impl AddressSpace {
    /// The space that a generic address is in, and its address there.
    #[inline(always)]
    pub fn narrowed(self, windows: &Windows, address: u64) -> (Self, u64) {
        let (window, offset) = (address & !windows.offsets, address & windows.offsets);
        match self {
            Self::Generic if window == windows.shared => (Self::Shared, offset),
            Self::Generic if window == windows.local => (Self::Local, offset),
            Self::Generic | Self::Global if window == windows.parameters => (Self::Constant(0), offset),
            Self::Generic => (Self::Global, address),
            _ => (self, address),
        }
    }

    pub fn public(self) -> Space {
        match self {
            Self::Global | Self::Generic => Space::Global,
            Self::Shared => Space::Shared,
            Self::Local => Space::Local,
            Self::Constant(_) => Space::Constant,
        }
    }
}

impl Lane {
    #[cold]
    pub fn fault(
        self,
        context: &Context<'_>,
        what: fn(Access) -> FaultKind,
        (space, address): (AddressSpace, u64),
        size: u32,
        kind: AccessKind,
    ) -> Box<LaneFault> {
        let (space, address) = space.narrowed(&context.grid.windows, address);
        let nearest = (space == AddressSpace::Global).then(|| context.grid.launch.memory.nearest(address)).flatten();
        LaneFault::new(what(Access { kind, space: space.public(), address, size, nearest }), self.warp, self.index)
    }

    /// Checks an access of 1, 2, 4, 8 or 16 bytes. Only a store must lie wholly inside its allocation.
    pub fn resolve(
        self,
        gang: &mut Gang,
        context: &mut Context<'_>,
        (space, address): (AddressSpace, u64),
        bytes: u32,
        kind: AccessKind,
    ) -> Outcome<Location> {
        let grid = context.grid;
        let (space, address) = space.narrowed(&grid.windows, address);
        let fault = |context: &Context<'_>, what| Err(self.fault(context, what, (space, address), bytes, kind));
        if address & u64::from(bytes - 1) != 0 {
            return fault(context, FaultKind::Misaligned);
        }
        let (pointer, stride, room) = match space {
            AddressSpace::Global | AddressSpace::Generic => {
                let Some(extent) = context.worker.translations.find(grid.launch.memory, SITE, address) else {
                    return fault(context, FaultKind::OutOfBounds);
                };
                let offset = address - extent.address;
                let size = if kind == AccessKind::Load { extent.size } else { extent.writable };
                (extent.host.wrapping_add(offset as usize), 4, size.saturating_sub(offset))
            }
            AddressSpace::Shared => {
                let (rank, offset) = ((address >> RANK_SHIFT) as usize, address as u32 % (1 << RANK_SHIFT));
                let start = match grid.launch.cluster {
                    Some(_) if rank < grid.blocks_per_team => context.shared.wrapping_add(rank * context.shared_stride),
                    None if rank == 0 => gang.seats[self.warp].shared,
                    _ => return fault(context, FaultKind::OutOfBounds),
                };
                if !(grid.shared_start..grid.shared_bytes).contains(&offset) {
                    return fault(context, FaultKind::OutOfBounds);
                }
                (start.wrapping_add(offset as usize), 4, (grid.shared_bytes - offset).into())
            }
            AddressSpace::Local if kind != AccessKind::Atomic => {
                let (address, limit) = (address as u32, grid.launch.local_bytes);
                let Some(row) = gang.stack_row(self.warp, address, limit) else {
                    if (STACK_TOP - limit).wrapping_sub(address) <= OVERFLOW_REACH && address < STACK_TOP {
                        return Err(LaneFault::new(FaultKind::StackOverflow { limit }, self.warp, self.index));
                    }
                    return fault(context, FaultKind::OutOfBounds);
                };
                let pointer = row.cast::<u8>().wrapping_add(self.index * 4 + address as usize % 4);
                (pointer, -(size_of::<Row>() as isize), bytes.into())
            }
            _ => return fault(context, FaultKind::InvalidSpace),
        };
        let inside = room.min(bytes.into()) as u32;
        match kind {
            AccessKind::Store if inside < bytes => fault(context, FaultKind::OutOfBounds),
            AccessKind::Atomic if inside == 0 => fault(context, FaultKind::OutOfBounds),
            _ => Ok(Location { pointer, stride, inside, space: space.public() }),
        }
    }

    /// Loads into the first words, with zeros above.
    pub fn load(
        self,
        gang: &mut Gang,
        context: &mut Context<'_>,
        space: AddressSpace,
        address: u64,
        bytes: u32,
    ) -> Outcome<[u32; 4]> {
        if let (AddressSpace::Constant(bank), offset) = space.narrowed(&context.grid.windows, address) {
            let misaligned = offset & u64::from(bytes - 1) != 0;
            if misaligned || offset >= BANK_BYTES.into() {
                let what = if misaligned { FaultKind::Misaligned } else { FaultKind::OutOfBounds };
                return Err(self.fault(context, what, (space, address), bytes, AccessKind::Load));
            }
            let bank = context.grid.banks[usize::from(bank) % CONSTANT_BANKS];
            let value: [u8; 16] =
                std::array::from_fn(
                    |byte| if byte < bytes as usize { bank.byte(offset as u32 + byte as u32) } else { 0 },
                );
            return Ok(bytemuck::cast(value));
        }
        let Location { pointer, stride, space, .. } =
            self.resolve(gang, context, (space, address), bytes, AccessKind::Load)?;
        if let Some(writes) = context.worker.held_writes(space) {
            return Ok(writes.read(pointer, bytes as usize));
        }
        let mut words = [0; 4];
        // SAFETY: `resolve` has checked the place, and every space's storage is padded to 16 bytes.
        unsafe {
            if stride == 4 || bytes <= 4 {
                pointer.copy_to_nonoverlapping(words.as_mut_ptr().cast(), bytes as usize);
            } else {
                (0..bytes as usize / 4).for_each(|word| words[word] = *pointer.offset(word as isize * stride).cast());
            }
        }
        Ok(words)
    }

    pub fn store(
        self,
        gang: &mut Gang,
        context: &mut Context<'_>,
        place: (AddressSpace, u64),
        bytes: u32,
        words: [u32; 4],
    ) -> Outcome {
        let Location { pointer, stride, space, .. } = self.resolve(gang, context, place, bytes, AccessKind::Store)?;
        if let Some(writes) = context.worker.held_writes(space) {
            writes.store(pointer, &bytemuck::bytes_of(&words)[..bytes as usize]);
            return Ok(());
        }
        // SAFETY: `resolve` has checked the place.
        unsafe {
            if stride == 4 || bytes <= 4 {
                pointer.copy_from_nonoverlapping(words.as_ptr().cast(), bytes as usize);
            } else {
                (0..bytes as usize / 4).for_each(|word| *pointer.offset(word as isize * stride).cast() = words[word]);
            }
        }
        Ok(())
    }
}
