//! Memory. Shared and local addresses are generic in windows of 24 bits, which lie below 4 GB.

use ir::{Access, Cache, IntCompare, Ordering, Space, Value};
use sass::{BoolOp, Eviction, Flag, Modifiers, Op, Operand, Order};

use crate::machine::{Class, State, Traits};
use crate::nvidia::select::address::memory_size;
use crate::nvidia::select::wide::Pair;
use crate::nvidia::select::{Arg, PLAIN, Selector, Word, word_count};

const WINDOW: u32 = 0xff00_0000;

impl Selector<'_> {
    /// Whether a load goes through the texture cache, as on GK110 one of memory that does not change can.
    pub fn is_fetched(&self, access: Access) -> bool {
        let has_only_loads = !self.target.has(Op::StoreGlobal) && self.target.has(Op::LoadGlobal);
        has_only_loads && access.space == Space::Global && access.non_coherent
    }

    /// The cache operators, which are all that orders an access to global memory.
    pub fn cache_operator(&self, access: Access, is_load: bool) -> Modifiers {
        let has_own_loads = self.target.has(Op::StoreGlobal);
        match (access.ordering, access.cache) {
            _ if self.is_fetched(access) => PLAIN.with(Order::Constant),
            (Ordering::Weak, Cache::GlobalLevel) => self.strong(ir::Scope::Gpu),
            (Ordering::Weak, Cache::Uncached) => self.strong(ir::Scope::System),
            (Ordering::Weak, _) if access.non_coherent && has_own_loads => PLAIN.with(Order::Constant),
            (Ordering::Weak, Cache::Streaming) if !(is_load && has_own_loads) => PLAIN.with(Eviction::First),
            (Ordering::Weak, _) => PLAIN,
            _ => self.strong(ir::Scope::System),
        }
    }

    /// What Maxwell's generic accesses must be told: that their address is not a shared one.
    pub fn is_outside_shared(&mut self, address: Pair) -> Word {
        if let Some((_, outside)) = self.recent.outside.filter(|&(known, _)| known == address) {
            return outside;
        }
        let (_, codes) = self.carry_out(Op::AddressAdd, PLAIN, args![address[0], Operand::RZ, Operand::RZ, 0], None);
        let ([high], [outside]) = (self.new_registers(Class::General), self.new_registers(Class::Predicate));
        let sources = args![Operand::RZ, Operand::RZ, Arg::Tuple(&address[1..]), 0];
        self.emit_on_codes(
            Op::AddressAdd,
            PLAIN.with(Flag::High),
            &[&[high], &[outside]],
            sources,
            [Some(codes), None],
        );
        self.recent.outside = Some((address, Word::Reg(outside)));
        Word::Reg(outside)
    }

    /// Whether an address lies in any of the windows that start at these words of the driver's.
    pub fn is_in_low_window(&mut self, [low, high]: Pair, windows: &[u32]) -> Word {
        let start = self.and(low, Word::Immediate(WINDOW));
        let matches = windows.iter().fold(Word::ZERO, |earlier, &window| {
            self.compare_words(IntCompare::Eq, false, &[start], &[Word::Driver(window)], Some((BoolOp::Or, earlier)))
        });
        self.compare_words(IntCompare::Eq, false, &[high], &[Word::ZERO], Some((BoolOp::And, matches)))
    }

    pub fn locked_access(&mut self, operands: &[Value], results: &[Value]) {
        let (place, [done]) = (self.place(Space::Shared, operands[0], 0, true), self.new_registers(Class::Predicate));
        let [base, uniform, offset] = place.args();
        let size = |words: usize| PLAIN.with(memory_size(4 * words as u32, false));
        if let [value, _] = *results {
            let loaded = self.new_tuple(word_count(self.source.ty(value)));
            self.emit_into(Op::LoadLocked, size(loaded.len()), &[&loaded, &[done]], &[base, uniform, offset]);
            self.define_all(results, loaded.into_iter().chain([done]).map(Word::Reg));
        } else {
            // Only Kepler's store can fail.
            let can_fail = self.target.encoding() != sass::Encoding::Fermi;
            let (data, outcome) = (self.all_words(&operands[1..]), [&[done][..]]);
            let sources = [base, uniform, offset, Arg::Tuple(&data)];
            self.emit_into(Op::StoreUnlocked, size(data.len()), &outcome[..can_fail.into()], &sources);
            self.define(results[0], if can_fail { Word::Reg(done) } else { Word::TRUE });
        }
        self.note(place.note);
        self.mark_access(State::MEMORY, State::MEMORY, Traits::POLLS);
    }
}
