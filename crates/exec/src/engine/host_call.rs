//! Calls from guest code to the [`Host`](crate::Host).

use super::gang::Gang;
use super::masks::{Active, Bits};
use super::registers::{At, Name, split};
use super::step::{LaneFault, Outcome};
use super::team::Context;
use crate::access::{AddressSpace, Lane};
use crate::fault::FaultKind;
use crate::host::{Caller, HOST_FUNCTION_SPACING, HOST_FUNCTIONS};

/// Where NVIDIA's calling convention has the first argument, and the result.
const FIRST_ARGUMENT: u8 = 4;
const STACK_POINTER: usize = 1;

struct CallingLane<'a, 'b> {
    gang: &'a mut Gang,
    context: &'a mut Context<'b>,
    lane: Lane,
}

impl CallingLane<'_, '_> {
    fn register(&self, number: usize) -> u32 {
        let slot = u8::try_from(number)
            .ok()
            .and_then(|number| self.context.grid.launch.program.layout.existing(Name::Gpr(number)));
        slot.map_or(0, |slot| self.gang.registers.view(slot.into()).lane(At::warp(self.lane.warp), self.lane.index))
    }

    fn set_registers(&mut self, first: u8, words: &[u32]) {
        let Lane { warp, index } = self.lane;
        for (register, &word) in (first..).zip(words) {
            if let Some(slot) = self.context.grid.launch.program.layout.existing(Name::Gpr(register)) {
                self.gang.registers.sink(slot, &Active::of_warp(warp, 1 << index), false).set_lane(
                    At::warp(warp),
                    index,
                    word,
                );
            }
        }
    }
}

impl Caller for CallingLane<'_, '_> {
    fn argument(&self, index: usize) -> u32 {
        self.register(index + usize::from(FIRST_ARGUMENT))
    }

    fn stack_argument(&mut self, index: u32) -> Result<u32, FaultKind> {
        let address = self.register(STACK_POINTER).wrapping_add(4 * index).into();
        Ok(self.lane.load(self.gang, self.context, AddressSpace::Local, address, 4).map_err(|fault| fault.kind)?[0])
    }

    fn set_further_results(&mut self, words: &[u32]) {
        self.set_registers(FIRST_ARGUMENT + 2, words);
    }

    fn read(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), FaultKind> {
        for (offset, byte) in bytes.iter_mut().enumerate() {
            let address = address.wrapping_add(offset as u64);
            let words = self.lane.load(self.gang, self.context, AddressSpace::Generic, address, 1);
            *byte = words.map_err(|fault| fault.kind)?[0] as u8;
        }
        Ok(())
    }

    fn thread(&self) -> [u32; 3] {
        self.context.grid.thread_index(self.gang.seats[self.lane.warp].warp, self.lane.index)
    }

    fn block(&self) -> [u32; 3] {
        self.context.blocks[self.gang.seats[self.lane.warp].block].index
    }
}

pub(super) fn call(gang: &mut Gang, context: &mut Context<'_>, warp: usize, lanes: u32, address: u64) -> Outcome {
    let launch = &context.grid.launch;
    let index = ((address - HOST_FUNCTIONS) / HOST_FUNCTION_SPACING) as u16;
    for lane in Bits(lanes) {
        let mut caller = CallingLane { gang, context, lane: Lane { warp, index: lane } };
        let result = launch.host.call(index, &mut caller).map_err(|kind| LaneFault::new(kind, warp, lane))?;
        caller.set_registers(FIRST_ARGUMENT, &split(result));
    }
    context.worker.translations.refresh(launch.memory);
    Ok(())
}
