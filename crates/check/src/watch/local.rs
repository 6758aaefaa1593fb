//! Local memory. Only its own thread reaches a stack, so all that matters is the stack's end and what was written.

use exec::{Bits, Places};
use sass::Operand;

use super::Watch;
use super::memory::Request;
use super::values::Flaws;
use crate::LANES;
use crate::cells::equal;
use crate::plan::Mode;
use crate::taint::Cause;

/// For each byte of a warp's stacks, from the top down, the lanes that have written it.
#[derive(Default)]
pub(super) struct Stack(Vec<u32>);

impl Stack {
    /// The `size` bytes that start `depth` bytes below the top, last first.
    #[inline(always)]
    pub fn bytes(&mut self, depth: u32, size: u32) -> &mut [u32] {
        if self.0.len() < depth as usize {
            self.0.resize(depth as usize, 0);
        }
        &mut self.0[(depth - size) as usize..depth as usize]
    }
}

impl Watch<'_> {
    /// How far below the top a local access starts, unless the executor will refuse it.
    #[inline(always)]
    pub(super) fn depth(&self, address: u32, size: u32) -> Option<u32> {
        Some(self.stack_top.wrapping_sub(address))
            .filter(|depth| (size..=self.inspection.launch.local_bytes).contains(depth))
    }

    #[inline(always)]
    pub(super) fn visit_stack(&mut self, request: &Request<'_>, places: &Places) -> Option<Box<Flaws>> {
        let (turn, mut left, mut flaws) = (request.turn, places.lanes, None);
        let ends =
            if self.inspection.plan.has_stack_pointer { turn.issue.words(Operand::gpr(1), 0) } else { [0; LANES] };
        let mut together = equal(places.low, [places.low[0]; LANES]) && equal(ends, [ends[0]; LANES]);
        while let Some(first) = Bits(left).next() {
            let lanes = if std::mem::take(&mut together) { left } else { 1 << first };
            left &= !lanes;
            let Some(depth) = self.depth(places.low[first], places.size) else { continue };
            if places.low[first] < ends[first] {
                self.out_of_bounds(turn, places, first, ", below the thread's stack frame");
                continue;
            }
            let bytes = self.warps[turn.warp].stack.bytes(depth, places.size);
            if request.mode != Mode::Load {
                bytes.iter_mut().for_each(|written| *written |= lanes);
            } else if bytes.iter().fold(lanes, |all, written| all & written) != lanes {
                for (byte, written) in bytes.iter().rev().enumerate() {
                    Bits(lanes & !written)
                        .for_each(|lane| Flaws::add(&mut flaws, Cause::Unwritten, lane, byte..byte + 1));
                }
            }
        }
        flaws
    }
}
