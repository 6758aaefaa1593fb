//! Puts constant words in registers.

use object::RelocationKind;
use sass::{Arch, MemSize, Op, Operand, SpecialRegister};
use smallvec::SmallVec;

use super::operands::is_bank_pair;
use super::{Out, PLAIN, Selector, Word};
use crate::machine::{Class, Reg, Traits};
use crate::nvidia::abi;
use crate::nvidia::op::Note;

/// A constant that was last needed longer ago than this many others is made again, so as not to hold a register.
const REMEMBERED: usize = 10;

/// What registers hold in the current block.
#[derive(Default)]
pub struct RecentConstants {
    /// The most recently used comes last.
    held: Vec<([Word; 2], usize, [Reg; 2])>,
    /// Before Volta: the carry that the condition codes hold, and the latest generic address with its predicate.
    pub carry: Option<(ir::Value, Reg)>,
    pub outside: Option<([Word; 2], Word)>,
    /// And the latest absolute value that a product has needed.
    pub absolute: Option<(super::Source, [Word; 2])>,
}

impl RecentConstants {
    pub fn clear(&mut self) {
        self.held.clear();
        (self.carry, self.outside, self.absolute) = (None, None, None);
    }

    pub fn forget_uniform(&mut self) {
        self.held.retain(|entry| !entry.2[0].is(Class::Uniform));
    }

    fn find(&mut self, words: &[Word], class: Class) -> Option<[Reg; 2]> {
        let (index, word) =
            self.held.iter().enumerate().filter(|(_, entry)| entry.2[0].is(class)).find_map(|(index, entry)| {
                // One word of a general pair is better left to that pair.
                let word = entry.0[..entry.1].windows(words.len()).position(|held| held == words)?;
                (class == Class::Uniform || entry.1 == words.len()).then_some((index, word))
            })?;
        let regs = self.held[index].2;
        self.held[index..].rotate_left(1);
        Some([regs[word], regs[1]])
    }

    fn remember(&mut self, words: &[Word], regs: [Reg; 2]) {
        if self.held.len() == REMEMBERED {
            self.held.remove(0);
        }
        self.held.push(([words[0], words[words.len() - 1]], words.len(), regs));
    }
}

/// Whether one instruction of the machine IR can make both words.
fn is_one_constant(low: Word, high: Word) -> bool {
    match (low, high) {
        (Word::Immediate(_), Word::Immediate(_)) => true,
        (Word::LowAddress(low), Word::HighAddress(high)) => low == high,
        _ => is_bank_pair(low, high),
    }
}

impl Selector<'_> {
    /// From Hopper on, a shared address holds its block's rank in the cluster.
    pub(super) fn has_clusters(&self) -> bool {
        self.target.arch() >= Arch::SM90
    }

    pub(super) fn has_own_shared_register(&self) -> bool {
        self.has_clusters() && self.declaration.is_kernel
    }

    /// General registers for the words of one operand. A constant that shares a tuple with other values gets a
    /// register to itself, which the allocator can put beside them.
    pub(super) fn general_registers(&mut self, words: &[Word]) -> SmallVec<[Reg; 4]> {
        match *words {
            [word] if !matches!(word, Word::Reg(_)) => self.shared_constant(words, Class::General)[..1].into(),
            [low, high] if is_one_constant(low, high) => self.shared_constant(words, Class::General)[..].into(),
            [Word::Reg(low), Word::Reg(high)] => [low, high][..].into(),
            [low, high] => {
                let known = self.recent.find(words, Class::General);
                let regs = known.unwrap_or_else(|| [low, high].map(|word| self.own_register(word)));
                if known.is_none() {
                    self.recent.remember(words, regs);
                }
                regs[..].into()
            }
            _ => words.iter().map(|&word| self.own_register(word)).collect(),
        }
    }

    /// A general register that holds a word. A constant gets a new one.
    pub(super) fn own_register(&mut self, word: Word) -> Reg {
        if let Word::Reg(reg) = word { reg } else { self.make_constant(&[word], Class::General, 0)[0] }
    }

    /// Registers that hold one or two constant words, and that other instructions may read too.
    pub(super) fn shared_constant(&mut self, words: &[Word], class: Class) -> [Reg; 2] {
        if let Some(regs) = self.recent.find(words, class) {
            return regs;
        }
        // Neighbouring parameters tend to be needed together, and uniform registers are plentiful.
        if let ([Word::Driver(offset)], Class::Uniform) = (words, class)
            && (offset | 7) < self.target.arch().driver_constants().parameters + self.declaration.parameter_bytes()
        {
            let pair = self.shared_constant(&[Word::Driver(offset & !7), Word::Driver(offset | 4)], class);
            return [pair[*offset as usize / 4 % 2]; 2];
        }
        let regs = self.make_constant(words, class, Traits::SHAREABLE);
        self.recent.remember(words, regs);
        regs
    }

    fn make_constant(&mut self, words: &[Word], class: Class, flags: u16) -> [Reg; 2] {
        let first = self.out.new_register(class);
        let regs = [first, if words.len() == 2 { self.out.new_register(class) } else { first }];
        let out = Out(&regs[..words.len()]);
        let uniform = class == Class::Uniform;
        let mut note = Note::None;
        match words[0] {
            Word::Driver(_) | Word::Constant(_) => {
                let constant = self.spelt_out(words[0], &mut note);
                if let Note::Relocate(kind, _) = &mut note {
                    *kind = RelocationKind::CONSTANT_BYTE;
                }
                let size = PLAIN.with_if(words.len() == 2, MemSize::B64);
                self.emit(
                    Op::LoadConstant,
                    size,
                    args![out, constant, if uniform { Operand::URZ } else { Operand::RZ }],
                );
            }
            Word::StackAddress(offset) => {
                let (zero, none) = (Operand::RZ, Operand::NOT_PT);
                self.emit_into(Op::IntAdd3, PLAIN, &[out.0], args![abi::STACK_POINTER, offset, zero, none, none]);
            }
            Word::SharedAddress(_) if self.has_clusters() => {
                let offset = self.spelt_out(words[0], &mut note);
                if !self.declaration.is_kernel {
                    let rank = self.read_special(SpecialRegister::CLUSTER_RANK, 0);
                    self.emit_into(
                        Op::ShiftAdd,
                        PLAIN,
                        &[out.0],
                        args![rank, offset, Operand::RZ, abi::CLUSTER_RANK_SHIFT, Operand::NOT_PT],
                    );
                    self.note(note);
                    return regs;
                }
                self.needs.own_shared = true;
                if !uniform {
                    let held = self.shared_constant(words, Class::Uniform);
                    self.emit(Op::Move, PLAIN, args![out, super::Arg::Held(&held[..1], Operand::URZ)]);
                    return regs;
                }
                let (yes, no) = (Operand::UPT, Operand::NOT_UPT);
                self.emit(Op::IntAdd3, PLAIN, args![out, yes, yes, abi::OWN_SHARED, offset, Operand::URZ, no, no]);
            }
            low => {
                let value = self.spelt_out(low, &mut note);
                match words.get(1) {
                    Some(&Word::Immediate(high)) => note = Note::ThenHigh(high),
                    Some(&Word::HighAddress(address)) => note = Note::WholeAddress(address),
                    _ => {}
                }
                self.emit(Op::Move, PLAIN, args![out, value]);
            }
        }
        self.note(note);
        self.last_traits().flags |= Traits::CONSTANT | flags | if uniform { Traits::UNGUARDED } else { 0 };
        regs
    }

    /// A constant word as an immediate or a constant-bank operand, and the relocation that this takes.
    pub(super) fn spelt_out(&self, word: Word, note: &mut Note) -> Operand {
        let (kind, address) = match word {
            Word::Immediate(bits) => return Operand::immediate(bits),
            Word::Driver(offset) => return Operand::driver_constant(offset),
            Word::Constant(address) => {
                *note = Note::Relocate(RelocationKind::CONSTANT_WORD, address);
                return Operand::constant(object::VARIABLE_BANK, 0);
            }
            Word::ConstantAddress(address) => (RelocationKind::IMMEDIATE_16, address),
            Word::SharedAddress(address) => (RelocationKind::IMMEDIATE, address),
            Word::LowAddress(address) => (RelocationKind::IMMEDIATE_LOW, address),
            Word::HighAddress(address) => (RelocationKind::IMMEDIATE_HIGH, address),
            Word::Reg(_) | Word::Not(_) | Word::StackAddress(_) => unreachable!("{word:?} is not known when linking"),
        };
        *note = Note::Relocate(kind, address);
        Operand::immediate(0)
    }
}
