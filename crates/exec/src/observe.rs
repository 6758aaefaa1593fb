//! A view of the instruction that a warp is about to run, for checkers, tracers and timing models.

use sass::Instruction;

use crate::engine::gang::Gang;
use crate::engine::grid::Grid;
use crate::engine::masks::Bits;
use crate::engine::registers::At;
use crate::engine::team::Context;
use crate::fault::{AccessKind, Space};

/// Sees every instruction of a launch before it runs. Worker threads call it concurrently.
pub trait Observer: Sync {
    /// When false, the calls are compiled out.
    const ENABLED: bool = true;

    fn issue(&self, issue: &Issue<'_>);
}

impl Observer for () {
    const ENABLED: bool = false;

    fn issue(&self, _: &Issue<'_>) {}
}

/// Where one lane of an instruction goes in memory. A generic address is given in the space that it turns out to be in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LaneAccess {
    pub lane: u32,
    pub kind: AccessKind,
    pub space: Space,
    pub address: u64,
    pub size: u32,
}

/// One warp at one instruction, which has not run yet.
pub struct Issue<'a> {
    grid: &'a Grid<'a>,
    gang: &'a Gang,
    block: [u32; 3],
    warp: usize,
    index: u32,
    lanes: u32,
}

impl<'a> Issue<'a> {
    pub(crate) fn new(gang: &'a Gang, context: &Context<'a>, warp: usize, index: u32, lanes: u32) -> Self {
        let block = context.blocks[gang.seats[warp].block].index;
        Self { grid: context.grid, gang, block, warp, index, lanes }
    }

    pub fn block(&self) -> [u32; 3] {
        self.block
    }

    /// The warp's index in its block.
    pub fn warp(&self) -> u32 {
        self.gang.seats[self.warp].warp as u32
    }

    /// The instruction's code address.
    pub fn pc(&self) -> u64 {
        self.grid.launch.program.address_of(self.index)
    }

    /// `None` for a word that does not decode.
    pub fn instruction(&self) -> Option<&'a Instruction> {
        self.grid.launch.program.instruction(self.index)
    }

    /// The lanes of the path.
    pub fn lanes(&self) -> u32 {
        self.lanes
    }

    /// Those of them whose guard holds.
    pub fn active_lanes(&self) -> u32 {
        self.lanes
            & self.gang.registers.test_warp(self.grid.launch.program.operations[self.index as usize].guard, self.warp)
    }

    /// What the active lanes will access.
    pub fn accesses(&self) -> impl Iterator<Item = LaneAccess> {
        self.grid.launch.program.references(self.index).flat_map(move |observed| {
            let reference = &observed.reference;
            Bits(self.active_lanes()).map(move |lane| {
                let (space, address) = reference
                    .space
                    .narrowed(&self.grid.windows, observed.address(&self.gang.registers, At::warp(self.warp), lane));
                LaneAccess {
                    lane: lane as u32,
                    kind: reference.kind,
                    space: space.public(),
                    address,
                    size: reference.bytes,
                }
            })
        })
    }
}
