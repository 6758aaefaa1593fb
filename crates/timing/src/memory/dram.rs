//! DRAM: channels, each with a bus and with banks that keep one row open.

use profile::Profile;
use report::MemoryTotals;

use super::SECTOR;
use super::footprint::count_sectors;
use super::resource::{Cost, Queue, Spread, scatter};

/// Consecutive stretches of this many bytes go to different channels.
const STRIPE: u64 = 512;

#[derive(Clone, Copy, Default)]
struct Channel {
    bus: Queue,
    /// Lines written since the bus last turned round, and whether any was read in that time.
    writes: u32,
    was_read: bool,
}

#[derive(Clone, Copy, Default)]
struct Bank {
    /// One more than the number of the open row, and of the one before it.
    rows: [u64; 2],
    /// When the last access to the row before leaves the channel's queue.
    earlier_until: u64,
    /// When the open row was opened, and when its last access leaves the queue.
    opened: u64,
    until: u64,
    /// When its latest refresh ends.
    refreshed: u64,
}

pub struct Dram {
    channels: Vec<Channel>,
    banks: Vec<Bank>,
    banks_per_channel: u64,
    spread: Spread,
    stripes_per_row: Spread,
    /// For each mask of sectors, the mask of the whole atoms that hold them.
    atoms: [u8; 16],
    sector_cost: Cost,
    turnaround: Cost,
    refresh: u64,
    refresh_interval: u64,
    write_batch: u32,
    /// From a read's turn to its answer.
    pub latency: u64,
    activate: u64,
    row_cycle: u64,
}

impl Dram {
    pub fn new(profile: &Profile) -> Self {
        let (dram, memory) = (&profile.dram, &profile.memory);
        let cycles = |ns: u32| f64::from(ns) * f64::from(profile.core.clock_mhz) / 1000.0;
        // Data moves on both edges of the clock.
        let peak = f64::from(memory.bus_bits) / 4.0 * f64::from(memory.clock_mhz) / f64::from(profile.core.clock_mhz);
        let refresh_interval = (cycles(dram.refresh_interval_ns) as u64).max(1);
        let usable = peak * f64::from(dram.efficiency_percent) / 100.0;
        // Banks refresh at different times.
        let bank = |index| Bank { refreshed: scatter(index, refresh_interval), ..Bank::default() };
        let width = dram.atom / SECTOR as u32;
        let atoms = (0..4).step_by(width as usize).map(|first| ((1u8 << width) - 1) << first);
        Self {
            channels: vec![Channel::default(); dram.channels as usize],
            banks: (0..u64::from(dram.channels * dram.banks)).map(bank).collect(),
            banks_per_channel: dram.banks.into(),
            spread: Spread::new(dram.channels.into()),
            stripes_per_row: Spread::new(u64::from(dram.row) / STRIPE),
            atoms: std::array::from_fn(|mask| atoms.clone().filter(|atom| atom & mask as u8 != 0).sum()),
            sector_cost: Cost::per_sector(usable / f64::from(dram.channels)),
            turnaround: Cost::cycles(cycles(dram.turnaround_ns)),
            refresh: cycles(dram.refresh_ns) as u64,
            refresh_interval,
            write_batch: dram.write_batch,
            latency: cycles(dram.latency_ns) as u64,
            activate: cycles(dram.activate_ns) as u64,
            row_cycle: cycles(dram.row_cycle_ns) as u64,
        }
    }

    /// The sectors that are read when these are wanted.
    #[inline]
    pub fn whole_atoms(&self, sectors: u8) -> u8 {
        self.atoms[usize::from(sectors % 16)]
    }

    /// Gives the cycle of the read's turn on the bus.
    #[inline]
    pub fn read(&mut self, now: u64, address: u64, sectors: u8, totals: &mut MemoryTotals) -> u64 {
        totals.dram_read_bytes += u64::from(count_sectors(sectors)) * SECTOR;
        self.access(now, address, sectors, false, totals)
    }

    /// Gives the cycle in which the sectors have been taken.
    #[inline]
    pub fn write(&mut self, now: u64, address: u64, sectors: u8, totals: &mut MemoryTotals) -> u64 {
        totals.dram_write_bytes += u64::from(count_sectors(sectors)) * SECTOR;
        self.access(now, address, sectors, true, totals)
    }

    #[inline]
    fn access(&mut self, now: u64, address: u64, sectors: u8, writes: bool, totals: &mut MemoryTotals) -> u64 {
        let (stripe, index) = self.spread.of(address / STRIPE);
        let channel = &mut self.channels[index];
        channel.was_read |= !writes;
        channel.writes += u32::from(writes);
        if channel.writes == self.write_batch {
            channel.writes = 0;
            if std::mem::take(&mut channel.was_read) {
                channel.bus.take(now, self.turnaround);
            }
        }
        let mut turn = channel.bus.take(now, self.sector_cost.times(count_sectors(self.atoms[usize::from(sectors)])));

        let row = self.stripes_per_row.of(stripe).0 + 1;
        let bank = index as u64 * self.banks_per_channel + scatter(row << 10 | index as u64, self.banks_per_channel);
        let bank = &mut self.banks[bank as usize];
        let due = bank.refreshed + self.refresh_interval - self.refresh;
        if now >= due {
            (bank.refreshed, bank.rows) = (now - (now - due) % self.refresh_interval + self.refresh, [0; 2]);
        }
        // The controller reorders its queue, so an access joins those to its row that still wait.
        if bank.rows[1] == row && now < bank.earlier_until {
            totals.row_hits += 1;
            return turn;
        }
        if bank.rows[0] == row {
            totals.row_hits += 1;
        } else {
            totals.row_misses += 1;
            (bank.rows, bank.earlier_until) = ([row, bank.rows[0]], bank.until);
            bank.opened = (bank.opened + self.row_cycle).max(now.max(bank.refreshed) + self.activate);
        }
        turn = turn.max(bank.opened);
        bank.until = turn;
        turn
    }
}
