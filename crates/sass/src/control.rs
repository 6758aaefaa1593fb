/// What the compiler tells the scheduler about one instruction. From Maxwell on, the hardware checks no hazard itself.
///
/// Fermi has only the default. Kepler has a stall of up to 32 and no counters; any scheduling byte that is not a stall
/// is kept in `wait_mask`, with `yields` set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Control {
    /// Cycles before the warp may issue its next instruction, 0 to 15. Before Volta, 0 issues the two together.
    pub stall: u8,
    /// The scheduler should prefer another warp next. From Volta on, a stall of 0 or above 11 needs this, and a reused
    /// operand rules it out. The word holds its inverse.
    pub yields: bool,
    /// The counter that stays raised until the results are written.
    pub write_counter: Option<u8>,
    /// The counter that stays raised until the sources have been read.
    pub read_counter: Option<u8>,
    /// Bit `n` holds the instruction back until counter `n` is zero.
    pub wait_mask: u8,
}

impl Default for Control {
    fn default() -> Self {
        Control { stall: 1, yields: false, write_counter: None, read_counter: None, wait_mask: 0 }
    }
}
