//! From a program's addresses, which differ from run to run, to the ones that choose sets, slices and channels.

use std::ops::Range;

use super::LINE;

/// Each range gets this much room.
const ROOM: u64 = 1 << 40;
/// And so many fit below local memory.
const RANGES: u64 = 1 << 13;

/// Where a launch's memory lies. By default, addresses stay as they are.
#[derive(Debug, Default)]
pub struct Layout {
    device: Range<u64>,
    /// In rising order, each with its number.
    on_host: Vec<(u64, Range<u64>)>,
}

impl Layout {
    pub fn of(memory: &exec::Memory) -> Self {
        let mut ranges = memory.placed_ranges();
        Self { device: ranges.remove(0).1, on_host: ranges }
    }

    /// What to add to an address. It is a multiple of a line.
    #[inline]
    pub fn shift(&self, address: u64) -> u64 {
        if self.device.contains(&address) { self.device.start.wrapping_neg() } else { self.shift_on_host(address) }
    }

    #[cold]
    fn shift_on_host(&self, address: u64) -> u64 {
        let after = self.on_host.partition_point(|(_, range)| range.end <= address);
        let placed = self.on_host.get(after).map(|(number, range)| (number, range.start / LINE * LINE));
        let placed = placed.filter(|&(_, start)| start <= address);
        placed.map_or(0, |(number, start)| ((1 + number % RANGES) * ROOM).wrapping_sub(start))
    }
}
