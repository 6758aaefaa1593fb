//! Asynchronous copies and stores, and the transaction barriers that they signal.

use sass::{Arrival, AtomicOp, Flag, Instruction, MemSize, Op, Operand};

use super::{Lowered, Lowering, STAGED, condition, flag, join, split};
use crate::access::copies::{HoldCopies, PendingCopies};
use crate::access::transaction::{Change, ampere_arrival};
use crate::access::{AddressSpace, Lane};
use crate::engine::masks::Bits;
use crate::engine::registers::{At, Condition, Row, Slot, Source};
use crate::fault::AccessKind;
use crate::simd::Portable;

/// Four registers for data in flight, after those that collectives use.
const IN_FLIGHT: Operand = Operand::gpr(STAGED + 16);

/// The dependence counters that stand for groups of copies, if code waits for those only by `DEPBAR`. Else none: a wait
/// in a control code is not seen here, so copies then arrive at once.
pub(crate) fn copy_counters<'a>(code: impl Iterator<Item = &'a Instruction> + Clone) -> u8 {
    let commits = code.clone().filter(|i| i.op == Op::CommitCopies);
    let counters = commits.fold(0, |counters, i| counters | 1 << i.control.write_counter.unwrap_or(0));
    if code.into_iter().any(|i| i.control.wait_mask & counters != 0) { 0 } else { counters }
}

impl Lowering<'_> {
    pub(super) fn copy_async(&mut self, i: &Instruction) {
        let [shared_base, shared_uniform, shared_offset, base, uniform, offset, valid, _] = i.operands;
        let (size, valid) = (i.get::<MemSize>(), condition(valid));
        let (bytes, zero) = (size.bytes(), self.immediate(0));
        let mut from = self.reference(i, AddressSpace::Global, AccessKind::Load, bytes, [base, uniform, offset]);
        // The address's low bits say how many bytes at the end are zeros. They are in the base or in the offset.
        let (unaligned, skew) = (from.base[0], if i.has(Flag::ZeroFill) { from.offset as u32 % bytes } else { 0 });
        from.offset -= skew as i32;
        if i.has(Flag::ZeroFill) {
            from.base[0] = self.masked(unaligned, !(bytes - 1), 0);
        }
        self.only_where(valid, |lowering| lowering.load_into(IN_FLIGHT, size, from));
        for word in (0..bytes / 4).filter(|_| valid != Condition::TRUE || i.has(Flag::ZeroFill)) {
            let (d, a) = (self.result_word(IN_FLIGHT, word), self.word(IN_FLIGHT, word));
            let (address, room) = (if i.has(Flag::ZeroFill) { unaligned } else { zero }, (bytes - 4 * word) as i32);
            compute!(self, d = |a, address; valid| {
                let kept = (room - ((address | skew) & (bytes - 1)) as i32).clamp(0, 4) as u32;
                if valid { a & !u32::MAX.unbounded_shl(8 * kept) } else { 0 }
            });
        }
        let to = self.reference(
            i,
            AddressSpace::Shared,
            AccessKind::Store,
            bytes,
            [shared_base, shared_uniform, shared_offset],
        );
        if self.copy_counters == 0 {
            return self.store_from(IN_FLIGHT, to);
        }
        let data = self.words(IN_FLIGHT);
        self.push(HoldCopies { reference: to, data });
    }

    /// What an instruction does to the copies that are held back, if the program holds any.
    pub(super) fn update_copies(&mut self, i: &Instruction) {
        let [counter, count, others, ..] = i.operands.map(|operand| operand.value);
        let update: fn(&mut PendingCopies, usize) = match i.op {
            _ if self.copy_counters == 0 => return,
            Op::CommitCopies => |copies, _| copies.commit(),
            Op::WaitCounter if others as u8 & self.copy_counters != 0 => |copies, _| copies.wait(0),
            Op::WaitCounter if 1 << (counter % 8) & self.copy_counters != 0 => PendingCopies::wait,
            Op::WaitCounter => return,
            _ => |copies, _| copies.finish(),
        };
        self.push_plain(move |gang, active, _| {
            active.each_warp().for_each(|warp| update(&mut gang.copies[warp], count as usize));
            Ok(())
        });
    }

    /// Has each active lane replace its barrier's state by `next` of that and its `operand`. `results` get the old state.
    fn update_barriers(
        &mut self,
        i: &Instruction,
        address: [Operand; 3],
        operand: Source,
        results: [Slot; 2],
        next: impl Fn(u64, u32) -> u64 + Send + Sync + 'static,
    ) {
        let reference = self.reference(i, AddressSpace::Shared, AccessKind::Atomic, 8, address);
        let lanes_and_first = i.has(Flag::NoComplete);
        self.push_plain(move |gang, active, context| {
            let (addresses, operand) = (reference.addresses(&gang.registers), gang.registers.view(operand));
            let sinks = gang.registers.sinks(&results, active, false);
            for warp in active.each_warp() {
                let (at, lanes, mut old) = (At::warp(warp), active.masks[warp], [Row::splat(0); 2]);
                for index in Bits(lanes) {
                    let (address, operand) = (addresses.of_lane(at, index) as u32, operand.lane(at, index));
                    let state =
                        Lane { warp, index }.update_barrier(gang, context, address, |state| next(state, operand))?;
                    [old[0].0[index], old[1].0[index]] = split(state);
                }
                if lanes_and_first {
                    // From these, the code that follows works out what each lane would have seen.
                    old = [Row::splat(lanes), Row::splat(old[1].0[lanes.trailing_zeros() as usize])];
                }
                sinks.iter().zip(&old).for_each(|(sink, row)| sink.set_row::<Portable>(at, active.kept(warp), row));
            }
            Ok(())
        });
    }

    pub(super) fn arrive(&mut self, i: &Instruction) {
        if i.op == Op::CopyArrive {
            self.update_copies(i);
        }
        let &address = i.sources().first_chunk().expect("an address");
        let operand = self.source(i.sources().get(3).copied().unwrap_or(Operand::RZ));
        let results = self.results(i.definitions().first().copied().unwrap_or(Operand::RZ));
        if !self.has_transaction_counts {
            return self.update_barriers(i, address, operand, results, |state, _| ampere_arrival(state));
        }
        let opt_out = i.has(Flag::OptOut);
        let arrival = (i.op == Op::TransactionArrive).then(|| i.get());
        let is_transaction = i.has(Flag::Transaction);
        self.update_barriers(i, address, operand, results, move |state, count| {
            let (arrivals, bytes) = match arrival {
                None if is_transaction => (0, 1u32.wrapping_neg()),
                None | Some(Arrival::One) => (1, 0),
                Some(Arrival::OneAndExpect) => (1, count),
                Some(Arrival::ExpectOne) => (0, 1),
                Some(Arrival::Expect) => (0, count),
                Some(Arrival::Complete) => (0, count.wrapping_neg()),
                Some(Arrival::Count) => (count, 0),
            };
            Change { arrivals, opt_out, bytes }.applied(state)
        });
    }

    pub(super) fn initialise_barrier(&mut self, i: &Instruction) {
        let [d, base, uniform, offset, data, ..] = i.operands;
        let reference = self.reference(i, AddressSpace::Shared, AccessKind::Store, 8, [base, uniform, offset]);
        let (data, results) = (self.words::<2>(data), self.results::<2>(d));
        self.push_plain(move |gang, active, context| {
            let (addresses, [low, high]) = (reference.addresses(&gang.registers), gang.registers.views(&data));
            let sinks = gang.registers.sinks(&results, active, false);
            for warp in active.each_warp() {
                let at = At::warp(warp);
                let (address, new) = (addresses.of_lane(at, 0) as u32, join(low.lane(at, 0), high.lane(at, 0)));
                let old = split(Lane { warp, index: 0 }.update_barrier(gang, context, address, |_| new)?);
                sinks.iter().zip(old).for_each(|(sink, word)| sink.set_row::<Portable>(at, None, &Row::splat(word)));
            }
            Ok(())
        });
    }

    /// Whether the phase of the given parity has ended, which is when the current one has the other parity.
    pub(super) fn test_phase(&mut self, i: &Instruction) {
        let [p, base, uniform, offset, parity, ..] = i.operands;
        let reference = self.reference(i, AddressSpace::Shared, AccessKind::Load, 8, [base, uniform, offset]);
        self.load_into(IN_FLIGHT, MemSize::B64, reference);
        let (p, high, parity) = (flag(p), self.word(IN_FLIGHT, 1), self.source(parity));
        compute!(self, [; p] = |high, parity| ([], [((high ^ parity) as i32) < 0]));
    }

    pub(super) fn store_async(&mut self, i: &Instruction) -> Lowered {
        let [base, uniform, offset, data, ..] = i.operands;
        let bytes =
            if i.op == Op::StoreAsync { i.get::<MemSize>().bytes() } else { i.get::<sass::AtomicType>().bytes() };
        if i.op == Op::StoreAsync {
            let reference = self.reference(i, AddressSpace::Shared, AccessKind::Store, bytes, [base, uniform, offset]);
            self.store_from(data, reference);
        } else {
            let operands = [Operand::RZ, Operand::PT, base, uniform, offset, data, Operand::RZ];
            self.atomic(
                &Instruction::new(Op::AtomicShared, &operands)
                    .with(i.get::<AtomicOp>())
                    .with(i.get::<sass::AtomicType>()),
            )?;
        }
        let (barrier, discard, zero) = (Operand::gpr(base.value + 1), self.results(Operand::RZ), self.immediate(0));
        self.update_barriers(i, [barrier, uniform, offset], zero, discard, move |state, _| {
            Change::completed(bytes).applied(state)
        });
        Ok(())
    }
}
