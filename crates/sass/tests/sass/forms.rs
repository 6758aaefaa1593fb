//! Encoding, decoding, printing and parsing.

use std::collections::HashSet;

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use warpsmith_sass::*;

fn examples() -> impl Iterator<Item = (&'static Target, u32, u128, &'static str)> {
    include_str!("examples.tsv").lines().skip(1).map(|line| {
        let [arch, pc, word, text] = line.split('\t').collect::<Vec<_>>()[..] else { panic!("bad line: {line}") };
        let hex = |digits| u128::from_str_radix(digits, 16).unwrap();
        (Target::of(arch.parse().unwrap()), hex(pc) as u32, hex(word), text)
    })
}

#[track_caller]
fn assert_round_trips(target: &Target, word: u128) {
    let mut text = String::new();
    let instruction = target.disassemble(word, 0, Spelling::Exact, &mut text).unwrap();
    assert_eq!(target.encode(&instruction, 0), Ok(word), "{text}");
    let parsed = target.parse(&text, 0).map(|parsed| Instruction { control: instruction.control, ..parsed });
    assert_eq!(parsed, Ok(instruction), "{text}");
}

#[test]
fn examples_print_as_nvdisasm_does() {
    for (target, pc, word, text) in examples() {
        assert_eq!(target.print(&target.decode(word, pc).unwrap(), pc).trim_end(), text.trim_end());
    }
}

#[test]
fn maxwell_words_and_their_text_give_each_other() {
    let target = Target::of(Arch::SM52);
    let rows = include_str!("maxwell.tsv").lines().skip(1).map(|line| line.split_once('\t').unwrap());
    let checked = rows.map(|(digits, text)| {
        let parsed = target.parse(text, 8).unwrap();
        let word = target.encode(&parsed, 8).unwrap();
        assert_eq!(format!("{:016x}", word as u64), digits, "{text}");
        assert_eq!(target.print(&target.decode(word, 8).unwrap(), 8).trim_end(), text);
    });
    assert_eq!(checked.count(), 357);
}

#[test]
fn every_form_has_an_example_and_round_trips() {
    let key = |target: &Target, word| (target.decode(word, 0).unwrap().op, word & 0xfff);
    let shown: HashSet<_> = examples().map(|(target, _, word, _)| key(target, word)).collect();
    for target in Arch::ALL.map(Target::of) {
        for words in target.sample_words(8, 1) {
            let is_shown = target.encoding() != Encoding::Volta || shown.contains(&key(target, words[0]));
            assert!(is_shown, "{} {:#x} needs an example", target.arch(), words[0]);
            words.into_iter().for_each(|word| assert_round_trips(target, word));
        }
    }
}

#[test]
fn every_op_has_a_form() {
    for &op in Op::ALL {
        assert!(Arch::ALL.into_iter().any(|arch| Target::of(arch).has(op)), "{op:?}");
    }
}

/// Whatever is decoded can be encoded again, so no bit is ignored.
#[test]
fn a_flipped_bit_is_understood_or_makes_the_word_unknown() {
    let mut unknown = 0;
    for (target, _, word, _) in examples() {
        for flipped in (0..128).map(|bit| word ^ 1 << bit) {
            match target.decode(flipped, 0) {
                Ok(_) => assert_round_trips(target, flipped),
                Err(_) => unknown += 1,
            }
        }
    }
    assert!(unknown > 10_000);
}

#[test]
fn damaged_text_never_panics() {
    let mut generator = TestRng::deterministic_rng(RngAlgorithm::XorShift);
    let mut random = || generator.next_u64();
    let pieces = ["", "-", "|", "[", "]", ",", ".", "R", "UR", "0x", "99999999999", "é", "@", "+", "{", "1e999", ".L"];
    let mut refused = 0;
    for (target, pc, _, text) in examples() {
        for _ in 0..20 {
            let mut damaged = text.to_owned();
            let start = random() as usize % text.len();
            let end = text.len().min(start + random() as usize % 3);
            damaged.replace_range(start..end, pieces[random() as usize % pieces.len()]);
            match target.parse(&damaged, pc) {
                Ok(instruction) => assert!(target.encode(&instruction, pc).is_ok(), "{damaged}"),
                Err(_) => refused += 1,
            }
        }
    }
    assert!(refused > 1000);
}

/// The words are from ptxas 12.9's code for a `saxpy` kernel, without their control codes.
#[test]
fn default_modifiers_give_what_ptxas_writes() {
    let (r, zero) = (Operand::gpr, Operand::immediate(0));
    let load = Instruction::new(Op::LoadGlobal, &[r(2), r(2), Operand::descriptor(4), zero]);
    let wide = [r(2), Operand::PT, r(7), Operand::immediate(4), r(2), Operand::NOT_PT];
    let cases = [
        (load, 0x0c1e_1900_0000_0004_0202_7981),
        (Instruction::new(Op::IntMulAddWide, &wide), 0x078e_0202_0000_0004_0702_7825),
        (Instruction::new(Op::Exit, &[Operand::PT]).guarded(Operand::predicate(0)), 0x0380_0000_0000_0000_0000_094d),
    ];
    for (instruction, word) in cases {
        assert_eq!(Target::of(Arch::SM90).encode(&instruction, 0).unwrap() & ((1 << 105) - 1), word);
    }
}

#[test]
fn what_does_not_fit_is_refused_by_name() {
    let r = Operand::gpr;
    let add = Instruction::new(Op::FloatAdd, &[r(0), r(1), r(2)]);
    let shared = |offset| Instruction::new(Op::LoadShared, &[r(0), r(1), Operand::URZ, Operand::immediate(offset)]);
    let cases = [
        (shared(1 << 23), "`offset` does not fit"),
        (Instruction::new(Op::FloatAdd, &[r(256), r(1), r(2)]), "`d` does not fit"),
        (Instruction::new(Op::FloatAdd, &[r(0), Operand::immediate(0), r(2)]), "kinds of operand"),
        (Instruction::new(Op::IntAbs, &[r(0), r(1).negated()]), "`a` cannot take"),
        (Instruction::new(Op::IntAdd, &[r(0), r(1), r(2)]), "lacks the op"),
        (
            Instruction {
                control: Control { write_counter: Some(0), ..Control::default() },
                ..Instruction::new(Op::Exit, &[Operand::PT])
            },
            "cannot raise",
        ),
        (add.with(Flag::Relu), "these modifiers"),
        (add.guarded(Operand::uniform_predicate(0)), "guard"),
        (Instruction { control: Control { stall: 12, ..Control::default() }, ..add }, "must yield"),
    ];
    for (instruction, cause) in cases {
        let error = Target::of(Arch::SM80).encode(&instruction, 0).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
