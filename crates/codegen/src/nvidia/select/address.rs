//! Addresses: of parameters, symbols and stack slots, and between the generic space and the others.

use ir::{IntCompare, Op as Ir, Space, Symbol, Value};
use sass::{BoolOp, MemSize, Op, Operand, SpecialRegister};

use super::wide::Pair;
use super::{Arg, Out, PLAIN, Selector, Word};
use crate::Error;
use crate::machine::{Class, Traits};
use crate::nvidia::op::Address;

const CONSTANT_BANK_BYTES: u32 = 1 << 16;

pub fn driver_pair(offset: u32) -> Pair {
    [Word::Driver(offset), Word::Driver(offset + 4)]
}

pub fn memory_size(bytes: u32, signed: bool) -> MemSize {
    match (bytes, signed) {
        (1, false) => MemSize::U8,
        (1, true) => MemSize::S8,
        (2, false) => MemSize::U16,
        (2, true) => MemSize::S16,
        (4, _) => MemSize::B32,
        (8, _) => MemSize::B64,
        _ => MemSize::B128,
    }
}

impl Selector<'_> {
    pub(super) fn address(&mut self, op: Ir, operands: &[Value]) -> Result<Pair, Error> {
        let lone = |word| [word, Word::ZERO];
        Ok(match op {
            Ir::Parameter { offset, size, signed } => {
                let offset = self.target.arch().driver_constants().parameters + offset;
                if size >= 4 {
                    return Ok(driver_pair(offset));
                }
                let size = PLAIN.with(memory_size(size.into(), signed));
                let word = self.compute(Op::LoadConstant, size, args![Operand::constant(0, offset), Operand::RZ]);
                self.last_traits().flags |= Traits::CONSTANT;
                lone(word)
            }
            Ir::Address(symbol) => {
                let address = Address { symbol, addend: 0 };
                let Symbol::Variable(variable) = symbol else { return Ok(whole(address)) };
                match self.context.module.variables[variable].space {
                    Space::Shared => lone(Word::SharedAddress(address)),
                    Space::Const => lone(Word::ConstantAddress(address)),
                    _ => whole(address),
                }
            }
            Ir::StackAddress(slot) => lone(Word::StackAddress(self.slot_offsets[slot.as_u32() as usize])),
            Ir::ToGeneric(Space::Param) | Ir::FromGeneric(Space::Param) if self.is_older => {
                return Err(self.unsupported("the generic address of a parameter"));
            }
            Ir::ToGeneric(space @ (Space::Shared | Space::Local)) if self.is_older => {
                let [start, _] = self.window(space);
                lone(self.add_words(&[self.word(operands[0]).into(), start.into()]))
            }
            Ir::ToGeneric(space) => {
                let (window, address) = (self.window(space), lone(self.word(operands[0])));
                self.add_pairs(&[(address, false), (window, false)])
            }
            Ir::FromGeneric(space) => {
                let [start, _] = self.window(space);
                lone(self.add_words(&[self.word(operands[0]).into(), super::Source::from(start).minus()]))
            }
            Ir::IsSpace(space) => lone(self.is_in_space(self.pair(operands[0]), space)),
            _ => return Err(self.unsupported(format_args!("{op:?}"))),
        })
    }

    /// The generic address at which a space starts.
    fn window(&mut self, space: Space) -> Pair {
        let constants = self.target.arch().driver_constants();
        match (space, constants.shared_window) {
            (Space::Generic | Space::Global, _) => [Word::ZERO; 2],
            (Space::Shared, Some(window)) => driver_pair(window),
            (Space::Shared, None) => [Word::ZERO, self.read_special(SpecialRegister::SHARED_WINDOW_HIGH, 0)],
            (Space::Local, _) => driver_pair(constants.local_window),
            (Space::Const, _) => driver_pair(constants.bank3_address),
            (Space::Param, _) => constants.parameters_address.map(driver_pair).unwrap_or_else(|| {
                let bank = driver_pair(constants.bank0_address.expect("a driver gives one of the two addresses"));
                self.add_pairs(&[(bank, false), ([Word::Immediate(constants.parameters), Word::ZERO], false)])
            }),
        }
    }

    fn is_in_space(&mut self, address: Pair, space: Space) -> Word {
        let queried = match space {
            Space::Generic => return Word::TRUE,
            Space::Param if self.is_older => return Word::ZERO,
            Space::Const => return self.is_in_window(address, space, CONSTANT_BANK_BYTES, None),
            Space::Param => return self.is_in_window(address, space, self.declaration.parameter_bytes(), None),
            Space::Global => sass::Space::Global,
            Space::Shared => sass::Space::Shared,
            Space::Local => sass::Space::Local,
        };
        let constants = self.target.arch().driver_constants();
        let inside = match (constants.shared_window.filter(|_| constants.has_low_windows), space) {
            (Some(shared), Space::Shared) => self.is_in_low_window(address, &[shared]),
            (Some(_), Space::Local) => self.is_in_low_window(address, &[constants.local_window]),
            (Some(shared), _) => self.is_in_low_window(address, &[shared, constants.local_window]).inverse(),
            (None, _) => {
                let inside = self.new_registers::<1>(Class::Predicate);
                let operands = args![Operand::RZ, Out(&inside), Arg::Tuple(&address), Operand::URZ, 0];
                self.emit(Op::QuerySpace, PLAIN.with(queried), operands);
                Word::Reg(inside[0])
            }
        };
        if space != Space::Global {
            return inside;
        }
        // To the hardware, constants are in global memory.
        self.is_in_window(address, Space::Const, CONSTANT_BANK_BYTES, Some((BoolOp::Or, inside.inverse()))).inverse()
    }

    fn is_in_window(&mut self, address: Pair, space: Space, bytes: u32, combine: super::logic::Combine) -> Word {
        let window = self.window(space);
        let offset = self.add_pairs(&[(address, false), (window, true)]);
        self.compare_words(IntCompare::Lt, false, &offset, &[Word::Immediate(bytes), Word::ZERO], combine)
    }
}

fn whole(address: Address) -> Pair {
    [Word::LowAddress(address), Word::HighAddress(address)]
}
