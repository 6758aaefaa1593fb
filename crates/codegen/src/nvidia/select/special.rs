//! Special registers. Some are hardware's, and the rest are words that the driver puts in constant bank 0.

use ir::{Axis, Special};
use sass::{Flag, IntType, Op, Operand, Rounding, SpecialRegister};

use super::address::driver_pair;
use super::wide::Pair;
use super::{PLAIN, Selector, Source, Word};
use crate::Error;
use crate::machine::{Class, Clobbers, RegisterSet, Traits};
use crate::nvidia::abi;
use crate::nvidia::op::Note;

/// `SR_VIRTCFG`, which holds `%nwarpid` in bits 8 to 15.
const CONFIGURATION: SpecialRegister = SpecialRegister(2);
/// Words of constant bank 0, read from the output of ptxas 12.9.
const IS_EXPLICIT_CLUSTER: u32 = 0x140;

impl Selector<'_> {
    /// The driver's part of shared memory comes first from Hopper on, and last before that.
    fn reserved_shared(&mut self, special: Special, size: u32, [scratch, end]: [u32; 2]) -> Word {
        self.needs.reserved_shared = true;

        match special {
            Special::ReservedSharedEnd => Word::Driver(end),
            Special::ReservedSharedScratch => Word::Driver(scratch),
            Special::ReservedSharedStart if self.has_clusters() => Word::ZERO,
            _ if self.has_clusters() => Word::Driver(size),
            _ => {
                let total = self.read_special(SpecialRegister::SHARED_SIZE, 0);
                let below = if special == Special::ReservedSharedStart { Word::Driver(size) } else { Word::ZERO };
                self.add_words(&[total.into(), Source::from(below).minus()])
            }
        }
    }

    pub(super) fn read_special(&mut self, register: SpecialRegister, flags: u16) -> Word {
        let word = self.compute(Op::ReadSpecial, PLAIN, args![Operand::special(register)]);
        self.last_traits().flags |= flags;
        word
    }

    pub(super) fn special(&mut self, special: Special) -> Result<Pair, Error> {
        let constants = self.target.arch().driver_constants();
        let along = |first: SpecialRegister, axis: Axis| SpecialRegister(first.0 + axis as u8);
        let vector = |first: u32, axis: Axis| Word::Driver(first + 4 * axis as u32);
        let word = match special {
            Special::ThreadId(axis) => self.read_special(along(SpecialRegister::TID_X, axis), Traits::VARYING),
            Special::BlockId(axis) => self.read_special(along(SpecialRegister::CTAID_X, axis), 0),
            Special::BlockSize(axis) => vector(constants.block_size, axis),
            Special::GridSize(axis) => vector(constants.grid_size, axis),
            Special::LaneId => self.read_special(SpecialRegister::LANE_ID, Traits::VARYING),
            Special::LaneMaskEq => self.read_special(SpecialRegister::LANE_MASK_EQ, Traits::VARYING),
            Special::LaneMaskLt => self.read_special(SpecialRegister::LANE_MASK_LT, Traits::VARYING),
            Special::LaneMaskLe => self.read_special(SpecialRegister::LANE_MASK_LE, Traits::VARYING),
            Special::LaneMaskGt => self.read_special(SpecialRegister::LANE_MASK_GT, Traits::VARYING),
            Special::LaneMaskGe => self.read_special(SpecialRegister::LANE_MASK_GE, Traits::VARYING),
            Special::WarpId => self.second_byte(SpecialRegister::VIRTUAL_ID, 0x7f),
            Special::WarpIdCount => self.second_byte(CONFIGURATION, 0xff),
            Special::SmId if constants.sm_count.is_none() => self.multiprocessors(SpecialRegister::VIRTUAL_ID),
            Special::SmId => self.read_special(SpecialRegister::SM_ID, 0),
            Special::SmIdCount => constants.sm_count.map_or_else(|| self.multiprocessors(CONFIGURATION), Word::Driver),
            Special::GridId => return Ok(driver_pair(constants.grid_id)),
            Special::Environment(index) => Word::Driver(constants.environment + 4 * u32::from(index)),
            Special::DynamicSharedSize => Word::Driver(constants.dynamic_shared_size),
            Special::TotalSharedSize => {
                let total = self.read_special(SpecialRegister::SHARED_SIZE, 0);
                let reserved =
                    constants.reserved_shared_size.filter(|_| self.has_clusters()).map_or(Word::ZERO, Word::Driver);
                self.add_words(&[total.into(), Source::from(reserved).minus()])
            }
            Special::AggregateSharedSize if let Some(bound) = constants.shared_size_bound => {
                let operands = [self.read_special(SpecialRegister::SHARED_SIZE, 0), Word::Driver(bound)];
                self.compute(Op::IntMinMax, PLAIN.with(IntType::U32), args![operands[0], operands[1], Operand::PT])
            }
            Special::ReservedSharedStart
            | Special::ReservedSharedEnd
            | Special::ReservedSharedLimit
            | Special::ReservedSharedScratch
                if let Some((size, places)) = constants.reserved_shared_size.zip(constants.reserved_shared_places) =>
            {
                self.reserved_shared(special, size, places)
            }
            Special::Clock | Special::Clock64 | Special::GlobalTimer => return Ok(self.read_timer(special)),
            _ => self
                .cluster_special(special)
                .ok_or_else(|| self.unsupported(format_args!("the register {special:?}")))?,
        };
        Ok([word, Word::ZERO])
    }

    pub(super) fn resize(&mut self, count: u32, grows: bool) -> Result<(), Error> {
        self.require(Op::GrowRegisters, "`setmaxnreg`")?;
        if count < abi::FEWEST_REGISTERS || !count.is_multiple_of(8) {
            return Err(self.unsupported(format_args!("`setmaxnreg` to {count}, which is no multiple of 8 from 24 up")));
        }
        let leaves = abi::nameable(count);
        let mut clobbers = Clobbers { leaves: Some(leaves), ..Clobbers::default() };
        clobbers.registers[Class::General as usize] = RegisterSet::ALL - RegisterSet::range(0..leaves);
        if grows {
            clobbers.registers[Class::Predicate as usize].insert(abi::GRANTED.value as u8);
            self.emit(Op::GrowRegisters, PLAIN, args![Operand::uniform_predicate(0), count]);
        } else {
            self.emit(Op::ShrinkRegisters, PLAIN, args![count]);
        }
        self.note(Note::Resize);
        self.out.clobbers.push(clobbers);
        *self.last_traits() = Traits { clobbers: self.out.clobbers.len() as u32 - 1, ..Traits::flags(Traits::FENCE) };
        self.needs.resizes = true;
        self.recent.clear();
        Ok(())
    }

    fn multiprocessors(&mut self, register: SpecialRegister) -> Word {
        let whole = self.read_special(register, 0);
        self.bit_field(whole, 20, 9)
    }

    fn second_byte(&mut self, register: SpecialRegister, mask: u32) -> Word {
        let whole = self.read_special(register, 0);
        let shifted = self.shift_right(whole, Word::Immediate(8), false);
        self.and(shifted, Word::Immediate(mask))
    }

    fn read_timer(&mut self, timer: Special) -> Pair {
        let register =
            if timer == Special::GlobalTimer { SpecialRegister::GLOBAL_TIMER_LOW } else { SpecialRegister::CLOCK_LOW };
        if self.is_older {
            let op = if self.target.has(Op::ReadSpecialPair) { Op::ReadSpecialPair } else { Op::ReadSpecial };
            let mut read = |word: u8| {
                let narrow = PLAIN.with_if(op == Op::ReadSpecialPair, Flag::Narrow);
                let word = self.compute(op, narrow, args![Operand::special(SpecialRegister(register.0 + word))]);
                self.last_traits().flags |= Traits::FENCE;
                word
            };
            if timer == Special::Clock {
                return [read(0), Word::ZERO];
            }
            // If the low word has just wrapped, the high word that is read after it is the right one.
            let [before, low, after] = [1, 0, 1].map(read);
            let is_late = self.compare_words(ir::IntCompare::Lt, true, &[low], &[Word::ZERO], None);
            return [low, self.select_word(is_late, before, after)];
        }
        let source = args![Operand::special(register)];
        let words = match timer {
            Special::Clock => [self.compute(Op::ReadSpecialPair, PLAIN.with(Flag::Narrow), source), Word::ZERO],
            _ => self.compute_pair(Op::ReadSpecialPair, PLAIN, source),
        };
        self.last_traits().flags |= Traits::FENCE;
        words
    }

    fn cluster_special(&mut self, special: Special) -> Option<Word> {
        let constants = self.target.arch().driver_constants();
        let (sizes, reciprocals) = (constants.cluster_size?, constants.cluster_size_reciprocal?);
        let vector = |first: u32, axis: Axis| Word::Driver(first + 4 * axis as u32);
        Some(match special {
            Special::ClusterSize(axis) => vector(sizes, axis),
            Special::ClusterCount(axis) => vector(constants.cluster_count?, axis),
            Special::ClusterRanks => Word::Driver(constants.cluster_blocks?),
            Special::RankInCluster => self.read_special(SpecialRegister::CLUSTER_RANK, 0),
            Special::ExplicitCluster => Word::Driver(IS_EXPLICIT_CLUSTER),
            Special::ClusterId(axis) | Special::BlockInCluster(axis) => {
                let block = self.read_special(SpecialRegister(SpecialRegister::CTAID_X.0 + axis as u8), 0);
                let as_float = self.compute(Op::IntToFloatFast, PLAIN.with(IntType::U32), args![block]);
                let quotient = self.compute(Op::FloatMul, PLAIN, args![as_float, vector(reciprocals, axis)]);
                let truncated = PLAIN.with(IntType::U32).with(Rounding::Zero).with(Flag::NanToZero);
                let cluster = self.compute(Op::FloatToInt, truncated, args![quotient]);
                if special == Special::ClusterId(axis) {
                    return Some(cluster);
                }
                let first = self.multiply_add(cluster, vector(sizes, axis), Word::ZERO.into());
                self.add_words(&[block.into(), Source::from(first).minus()])
            }
            _ => return None,
        })
    }
}
