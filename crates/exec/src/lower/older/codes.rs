//! The condition codes. Each test that an instruction can make of them is a predicate of its own, in the place of a
//! uniform one, and an instruction computes only those that some later one reads.

use sass::{CodeTest, Compare, Flag, Instruction, Op, Operand};

use crate::engine::registers::{Condition, Source};
use crate::lower::bits::{A, B, C};
use crate::lower::{Lowering, condition};
use crate::program::Placed;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Code {
    Zero,
    Sign,
    Carry,
    /// `IADD3` keeps its second carry here, and `LEA` whether a low word lies in the shared window.
    Overflow,
    Less,
    LessOrEqual,
    Above,
}

impl Code {
    pub fn operand(self) -> Operand {
        Operand::uniform_predicate(self as u32)
    }

    pub fn condition(self) -> Condition {
        condition(self.operand())
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Codes(u8);

impl Codes {
    fn of(codes: &[Code]) -> Codes {
        Codes(codes.iter().fold(0, |set, &code| set | 1 << code as u8))
    }

    fn among(operand: Operand) -> Codes {
        Codes(if operand.is_hardwired() { 0 } else { 1 << operand.value })
    }

    pub fn has(self, code: Code) -> bool {
        self.0 >> code as u8 & 1 == 1
    }

    pub fn is_within(self, codes: &[Code]) -> bool {
        self.0 & !Codes::of(codes).0 == 0
    }

    /// With those that they are made from.
    fn closed(mut self) -> Codes {
        use Code::*;
        for (derived, from) in [(LessOrEqual, [Less, Zero]), (Less, [Sign, Overflow]), (Above, [Carry, Zero])] {
            self.0 |= if self.has(derived) { Codes::of(&from).0 } else { 0 };
        }
        self
    }
}

/// No result here is both zero and negative, which is how the codes say NaN.
pub fn test(i: &Instruction) -> Operand {
    use CodeTest::*;
    let (operand, holds) = match i.get() {
        True | Ordered => (Operand::PT, true),
        False | Unordered => (Operand::PT, false),
        test @ (Eq | EqU | Ne | NeU) => (Code::Zero.operand(), matches!(test, Eq | EqU)),
        test @ (Lt | LtU | Ge | GeU) => (Code::Less.operand(), matches!(test, Lt | LtU)),
        test @ (Le | LeU | Gt | GtU) => (Code::LessOrEqual.operand(), matches!(test, Le | LeU)),
        test @ (Overflow | NoOverflow) => (Code::Overflow.operand(), test == Overflow),
        test @ (Carry | NoCarry) => (Code::Carry.operand(), test == Carry),
        test @ (Sign | NoSign) => (Code::Sign.operand(), test == Sign),
        test @ (Above | NotAbove) => (Code::Above.operand(), test == Above),
    };
    if holds { operand } else { operand.inverted() }
}

/// How the low words compare, whose difference has set the codes.
pub fn low_comparison(i: &Instruction) -> Operand {
    match i.get() {
        Compare::Lt => Code::Carry.operand().inverted(),
        Compare::Ge => Code::Carry.operand(),
        Compare::Eq => Code::Zero.operand(),
        Compare::Ne => Code::Zero.operand().inverted(),
        Compare::Gt => Code::Above.operand(),
        Compare::Le => Code::Above.operand().inverted(),
        Compare::True => Operand::PT,
        _ => Operand::NOT_PT,
    }
}

/// Before Maxwell, `P2R` and `R2P` find the codes from this bit of the predicates.
const AMONG_PREDICATES: u32 = 12;

/// The mask of such a move of the codes.
pub fn among_predicates(i: &Instruction) -> Option<Operand> {
    let mask = i.sources().get(1).filter(|_| matches!(i.op, Op::PredicatesToRegister | Op::RegisterToPredicates))?;
    let codes = mask.value >> AMONG_PREDICATES & 0xf;
    (mask.kind == sass::OperandKind::Immediate && codes != 0).then_some(Operand::immediate(codes))
}

fn read_by(i: &Instruction) -> Codes {
    use Code::*;
    match i.op {
        Op::PredicatesToRegister if among_predicates(i).is_some() => Codes::of(&[Zero, Sign, Carry, Overflow]),
        _ if !i.has(Flag::ReadsCodes) => Codes::default(),
        Op::IntCompare | Op::IntSet => Codes::among(low_comparison(i)),
        Op::IntAdd3 => Codes::of(&[Carry, Overflow]),
        Op::AddressAdd if !i.operands[1].is_hardwired() => Codes::of(&[Carry, Overflow]),
        Op::IntAdd | Op::AddressAdd | Op::WordMulAdd | Op::ShortMulAdd => Codes::of(&[Carry]),
        Op::Logic | Op::Logic3 => Codes::of(&[Zero]),
        Op::IntMinMax => Codes::of(&[Zero, Sign]),
        Op::PredicatesToRegister => Codes::of(&[Zero, Sign, Carry, Overflow]),
        _ => Codes::among(test(i)),
    }
}

/// For each instruction that sets the codes, those that it must compute. Whatever is read after any jump, before it is
/// set again, is taken to be needed at every jump.
pub fn needed(section: &Placed) -> Vec<Codes> {
    let mut is_entered = vec![false; section.length() + 1];
    for i in section.instructions().filter(|i| i.operands[0].kind == sass::OperandKind::Target) {
        is_entered[(section.encoding.index_of(i.operands[0].value) as usize).min(section.length())] = true;
    }
    let (mut needed, mut exposed) = (vec![Codes::default(); section.length()], Codes::default());
    loop {
        let (before, mut live) = (exposed, Codes::default());
        for index in (0..section.length()).rev() {
            let Some(i) = section.instruction(index) else { continue };
            if i.has(Flag::ThenSyncs) || matches!(i.op, Op::Branch | Op::BranchIndirect | Op::StackCall | Op::PopToken)
            {
                exposed.0 |= live.0;
                live = exposed;
            }
            if i.op == Op::RegisterToPredicates && among_predicates(i).is_some() {
                needed[index] = live.closed();
            } else if i.has(Flag::SetsCodes) {
                needed[index] = live.closed();
                // The upper part of a wider operation is zero only if the lower was.
                let handed_on = if i.has(Flag::ReadsCodes) { needed[index].0 & Codes::of(&[Code::Zero]).0 } else { 0 };
                live.0 = if i.guard == Operand::PT { 0 } else { live.0 } | handed_on;
            }
            live.0 |= read_by(i).0;
            exposed.0 |= if is_entered[index] { live.0 } else { 0 };
        }
        if exposed == before {
            return needed;
        }
    }
}

impl Lowering<'_> {
    /// Where a code goes, if it is needed.
    pub(super) fn code_result(&self, code: Code) -> Condition {
        if self.codes.has(code) { code.condition() } else { Condition::DISCARD }
    }

    /// Sets the codes that follow from a result, and from the carry and the overflow that have been set already.
    pub(super) fn finish_codes(&mut self, i: &Instruction, result: Source) {
        let zero = self.immediate(0);
        if self.codes.has(Code::Zero) && i.has(Flag::ReadsCodes) && i.op != Op::IntSet {
            let is_zero = self.temporary_predicate();
            self.test_equal(is_zero, result, zero);
            self.predicate_logic(Code::Zero.condition(), [is_zero, Code::Zero.condition(), Condition::TRUE], A & B);
        } else if self.codes.has(Code::Zero) {
            self.test_equal(Code::Zero.condition(), result, zero);
        }
        if self.codes.has(Code::Sign) {
            self.test_integers(Code::Sign.condition(), lanes::IntCompare::Lt, true, result, zero);
        }
        self.derive_codes();
    }

    /// The same for an op that neither carries nor overflows.
    pub(super) fn set_codes(&mut self, i: &Instruction, result: Source) {
        for code in [Code::Carry, Code::Overflow] {
            self.predicate_logic(self.code_result(code), [Condition::TRUE; 3], 0);
        }
        self.finish_codes(i, result);
    }

    pub(super) fn derive_codes(&mut self) {
        let [zero, sign, carry, overflow] = [Code::Zero, Code::Sign, Code::Carry, Code::Overflow].map(Code::condition);
        self.predicate_logic(self.code_result(Code::Less), [sign, overflow, zero], A ^ B);
        self.predicate_logic(self.code_result(Code::LessOrEqual), [sign, overflow, zero], (A ^ B) | C);
        self.predicate_logic(self.code_result(Code::Above), [carry, zero, zero], A & !B);
    }

    /// `P2R` and `R2P` on the codes.
    pub(super) fn move_codes(&mut self, i: &Instruction) {
        let [z, s, c, o] = [Code::Zero, Code::Sign, Code::Carry, Code::Overflow].map(Code::condition);
        let own = (i.sources()[1], 8 * i.get::<sass::Part>() as u32);
        let (mask, shift) = among_predicates(i).map_or(own, |mask| (mask, AMONG_PREDICATES));
        let [a, mask] = self.sources([i.sources()[0], mask]);
        if i.op == Op::PredicatesToRegister {
            let d = self.result(i.operands[0]);
            return compute!(self, rare d = |a, mask; z, s, c, o| {
                let bits = [o, c, s, z].into_iter().fold(0, |bits, set| bits << 1 | u32::from(set));
                a ^ (a ^ bits << shift) & (mask & 0xff) << shift
            });
        }
        compute!(self, rare [; z, s, c, o] = |a, mask; z, s, c, o| {
            ([], std::array::from_fn(|bit| if mask >> bit & 1 == 1 { a >> shift >> bit & 1 == 1 } else { [z, s, c, o][bit] }))
        });
        self.derive_codes();
    }
}
