//! The video instructions. They have too many combinations of selectors to list, so each opcode gets a fixed sample.
//!
//! ptxas 12.9 departs from the PTX reference when a scalar one merges into `.h1`, or saturates to anything but s32, and
//! when `vmad` has an unsigned operand of 32 bits. Those forms are left out.

use super::compare::ordering_holds;
use super::integer::element;
use super::{Table, optional};
use crate::Rng;
use crate::Type::{self, *};

type Operation = fn(i128, i128) -> i128;

const ARITHMETIC: [(&str, Operation); 5] = [
    ("vadd", |a, b| a + b),
    ("vsub", |a, b| a - b),
    ("vabsdiff", |a, b| (a - b).abs()),
    ("vmin", i128::min),
    ("vmax", i128::max),
];

/// A selector's text, and the width and index of the part that it selects.
type Part = (&'static str, u32, u32);
const PARTS: [Part; 7] =
    [("", 32, 0), (".b0", 8, 0), (".b1", 8, 1), (".b2", 8, 2), (".b3", 8, 3), (".h0", 16, 0), (".h1", 16, 1)];

pub(super) fn add(table: &mut Table) {
    let rng = &mut Rng::with_seed(0);
    for form in 0..6 {
        for (name, operation) in ARITHMETIC {
            scalar(table, rng, form, name, "", operation);
        }
        scalar(table, rng, form, "vshr", ".clamp", |a, b| a >> b.min(32));
        scalar(table, rng, form, "vshr", ".wrap", |a, b| a >> (b % 32));
        multiply_add(table, rng, form);
        for count in [2, 4] {
            for (name, operation) in ARITHMETIC {
                packed(table, rng, form, count, name, operation);
            }
            packed(table, rng, form, count, "vavrg", |a, b| (a + b + i128::from(a + b >= 0)) >> 1);
        }
    }
    for name in ["eq", "ne", "lt", "le", "gt", "ge"] {
        let ([a_type, b_type, _], [a_part, b_part]) = (types(rng), parts(rng));
        let holds = move |a: i128, b: i128| i128::from(ordering_holds(name, a.cmp(&b)));
        let text = format!("vset.{a_type}.{b_type}.{name} $x, $a{}, $b{};", a_part.0, b_part.0);
        table.text(text, [B32; 2], [B32], move |[a, b]| [holds(select(a_type, a, a_part), select(b_type, b, b_part))]);
        for count in [2, 4] {
            table.raw(format!("vset{count}.{a_type}.{b_type}.{name}"), [B32; 3], B32, move |[a, b, _]| {
                let bits = 32 / count;
                let lane = |at| holds(element(a_type, a, bits, at), element(b_type, b, bits, at)) << (bits * at);
                (0..count).map(lane).sum::<i128>()
            });
        }
    }
    for (mode, wrap) in [(".clamp", false), (".wrap", true)] {
        let shift = move |[a, b]: [i128; 2]| a << if wrap { b % 32 } else { b.min(32) };
        table.whole(format!("vshl.u32.u32.u32{mode}"), [U32; 2], B32, shift);
        table.whole(format!("vshl.u32.u32.u32{mode}.add"), [U32; 3], B32, move |[a, b, c]| shift([a, b]) + c);
    }
}

fn types(rng: &mut Rng) -> [Type; 3] {
    [(); 3].map(|()| if rng.bool() { U32 } else { S32 })
}

fn parts(rng: &mut Rng) -> [Part; 2] {
    [(); 2].map(|()| PARTS[rng.usize(..PARTS.len() + 4).saturating_sub(4)])
}

fn select(ty: Type, word: u64, (_, bits, index): Part) -> i128 {
    element(ty, word, bits, index)
}

fn saturate(ty: Type, bits: u32, x: i128) -> i128 {
    let least = -i128::from(ty.is_signed()) << (bits - 1);
    x.clamp(least, least + (1 << bits) - 1)
}

fn merge(word: i128, bits: u32, index: u32, x: i128) -> i128 {
    let mask = ((1 << bits) - 1) << (bits * index);
    word & !mask | x << (bits * index) & mask
}

/// Forms take turns to be plain, to accumulate and to merge, first without and then with saturation.
fn scalar(table: &mut Table, rng: &mut Rng, form: usize, name: &str, mode: &str, operation: Operation) {
    let ([ty, a_type, b_type], [a_part, b_part]) = (types(rng), parts(rng));
    let b_type = if mode.is_empty() { b_type } else { U32 };
    let (modifier, sat) = optional(".sat")[usize::from(form == 3 || form == 4)];
    let ty = if sat { S32 } else { ty };
    let (target, bits, index) = if form % 3 == 2 { PARTS[rng.usize(1..PARTS.len() - 1)] } else { PARTS[0] };
    let (secondary, third) = [("", ""), (".add", ", $c"), ("", ", $c")][form % 3];
    let text = format!(
        "{name}.{ty}.{a_type}.{b_type}{modifier}{mode}{secondary} $x{target}, $a{}, $b{}{third};",
        a_part.0, b_part.0
    );
    table.text(text, [B32; 3], [B32], move |[a, b, c]| {
        let exact = operation(select(a_type, a, a_part), select(b_type, b, b_part));
        let result = if sat { saturate(ty, bits, exact) } else { exact };
        [if secondary.is_empty() { merge(c.into(), bits, index, result) } else { result + i128::from(c) }]
    });
}

fn multiply_add(table: &mut Table, rng: &mut Rng, form: usize) {
    let ([_, a_type, b_type], [a_part, b_part]) = (types(rng), parts(rng));
    let [a_type, b_type] = [(a_type, a_part), (b_type, b_part)].map(|(ty, part)| if part.1 == 32 { S32 } else { ty });
    let ty = if a_type == U32 && b_type == U32 { U32 } else { S32 };
    let (scale, shift) = [("", 0), (".shr7", 7), (".shr15", 15)][form % 3];
    let ((plus_one, one), (modifier, sat)) = (optional(".po")[form % 2], optional(".sat")[form / 3]);
    let text =
        format!("vmad.{ty}.{a_type}.{b_type}{plus_one}{modifier}{scale} $x, $a{}, $b{}, $c;", a_part.0, b_part.0);
    table.text(text, [B32; 3], [B32], move |[a, b, c]| {
        let exact = (select(a_type, a, a_part) * select(b_type, b, b_part) + ty.integer(c) + i128::from(one)) >> shift;
        [if sat { saturate(ty, 32, exact) } else { exact }]
    });
}

/// Forms take turns to be plain, to saturate and to accumulate, first without and then with selectors and a mask.
fn packed(table: &mut Table, rng: &mut Rng, form: usize, count: u32, name: &str, operation: Operation) {
    let (bits, letter) = (32 / count, if count == 2 { 'h' } else { 'b' });
    let [ty, a_type, b_type] = types(rng);
    let modifier = ["", ".sat", ".add"][form % 3];
    let plain = form < 3;
    let mut sources = |first: u32| -> Vec<u32> {
        (0..count).map(|at| if plain { first + at } else { rng.u32(..2 * count) }).collect()
    };
    let (from_a, from_b) = (sources(0), sources(count));
    let mask = if plain { u32::MAX } else { rng.u32(1..1 << count) };
    let written: Vec<u32> = (0..count).filter(|at| mask >> at & 1 == 1).collect();
    let [x, a, b] = [&written, &from_a, &from_b].map(|indices| match plain {
        true => String::new(),
        false => indices.iter().rev().fold(format!(".{letter}"), |text, index| format!("{text}{index}")),
    });
    let text = format!("{name}{count}.{ty}.{a_type}.{b_type}{modifier} $x{x}, $a{a}, $b{b}, $c;");
    table.text(text, [B32; 3], [B32], move |[a, b, c]| {
        let both = b << 32 | a;
        [written.iter().fold(i128::from(c), |word, &at| {
            let read = |ty, from: &[u32]| element(ty, both, bits, from[at as usize]);
            let exact = operation(read(a_type, &from_a), read(b_type, &from_b));
            match modifier {
                ".add" => word + exact,
                ".sat" => merge(word, bits, at, saturate(ty, bits, exact)),
                _ => merge(word, bits, at, exact),
            }
        })]
    });
}
