//! Finds the launches whose instructions need not be recorded, because an earlier launch stands for them.

use std::hash::{DefaultHasher, Hash, Hasher};

use report::{Detail, Launch};
use rustc_hash::{FxHashMap, FxHashSet, FxHasher};

/// Figures within this factor may count as the same.
const TOLERANCE: f64 = 1.05;
/// After this many different launches of a kernel, similar totals are enough.
const EXACT_LAUNCHES: u32 = 64;

#[derive(Default)]
pub(super) struct Signatures {
    recorded: FxHashSet<u64>,
    /// A recorded signature for each digest of rough totals.
    similar: FxHashMap<u64, u64>,
    /// How many launches have been recorded, by their kernel's listing.
    launches: FxHashMap<u64, u32>,
}

/// A digest that JavaScript can hold exactly.
pub(super) fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish() >> 11
}

fn roughly(figure: u64) -> u32 {
    (figure as f64 + 1.0).log(TOLERANCE) as u32
}

impl Signatures {
    /// Gives the detail its signature, and drops its instructions unless that is new.
    pub fn sign(&mut self, detail: &mut Detail, launch: &Launch) {
        let mut each = FxHasher::default();
        detail.instructions.iter().for_each(|instruction| (instruction.pc, instruction.counts).hash(&mut each));
        let common = (&detail.listings, launch.block, launch.cycles.map(roughly));
        detail.signature = digest((common, each.finish()));
        let c = detail.counts;
        let rough =
            digest((common, [c.issued, c.sectors, c.ideal_sectors, c.wavefronts, c.ideal_wavefronts].map(roughly)));
        let launches = self.launches.entry(detail.listings[0]).or_default();
        match self.similar.get(&rough) {
            _ if self.recorded.contains(&detail.signature) => {}
            Some(&earlier) if *launches >= EXACT_LAUNCHES => {
                (detail.signature, detail.is_approximate) = (earlier, true)
            }
            _ => {
                *launches += 1;
                self.recorded.insert(detail.signature);
                self.similar.insert(rough, detail.signature);
                return;
            }
        }
        detail.instructions = Vec::new();
    }
}
