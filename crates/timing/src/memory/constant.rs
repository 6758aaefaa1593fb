//! An SM's two levels of constant cache.

use profile::ConstantCache;
use report::MemoryTotals;

use super::LINE;
use super::cache::Cache;

const CONSTANT_LINE: u64 = 64;

pub struct Constants {
    costs: ConstantCache,
    levels: [Cache; 2],
    /// Lines keep their time of arrival from the start of the launch.
    start: u64,
    /// When the next indexed load can begin.
    free: u64,
}

impl Constants {
    pub fn new(costs: &ConstantCache) -> Self {
        let levels = [costs.size, costs.second_size].map(|size| Cache::new(u64::from(size) / CONSTANT_LINE));
        Self { costs: costs.clone(), levels, start: 0, free: 0 }
    }

    pub fn start_launch(&mut self, now: u64) {
        self.levels.iter_mut().for_each(Cache::clear);
        self.start = now;
    }

    /// When the word at `address` is there.
    #[inline]
    pub fn operand(&mut self, now: u64, address: u64, totals: &mut MemoryTotals) -> u64 {
        let [first, second] = &mut self.levels;
        let address = address / CONSTANT_LINE * LINE;
        let line = first.touch(address, drop);
        if line.valid == 0 {
            totals.constant_misses += 1;
            let known = std::mem::replace(&mut second.touch(address, drop).valid, 1) != 0;
            let wait = if known { self.costs.miss } else { self.costs.second_miss };
            // Past 2^32 cycles into a launch, only the warp that missed waits.
            (line.valid, line.arrival) = (1, (now + u64::from(wait)).saturating_sub(self.start) as u32);
            return now + u64::from(wait);
        }
        totals.constant_hits += 1;
        now.max(self.start + u64::from(line.arrival))
    }

    /// When an indexed load has read these addresses, which it does one after another.
    pub fn load(&mut self, now: u64, addresses: &[u64], totals: &mut MemoryTotals) -> u64 {
        let mut done = now;
        for &address in addresses {
            let begin = self.free.max(now);
            self.free = begin + u64::from(self.costs.interval);
            done = done.max(self.operand(begin, address, totals));
        }
        done + u64::from(self.costs.latency)
    }
}
