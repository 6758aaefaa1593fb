//! Integer arithmetic.

use super::{Table, each_half, optional};
use crate::Type::{self, *};

pub(super) fn add(table: &mut Table) {
    for ty in [U16, S16, U32, S32, U64, S64] {
        arithmetic(table, ty);
    }
    table.whole("add.sat.s32", [S32; 2], S32, |[a, b]| S32.saturate(a + b));
    table.whole("sub.sat.s32", [S32; 2], S32, |[a, b]| S32.saturate(a - b)).without_constants();
    table.whole("mad.hi.sat.s32", [S32; 3], S32, |[a, b, c]| S32.saturate(((a * b) >> 32) + c));
    table.whole("min.relu.s32", [S32; 2], S32, |[a, b]| a.min(b).max(0)).since(90);
    table.whole("max.relu.s32", [S32; 2], S32, |[a, b]| a.max(b).max(0)).since(90);
    for ty in [U32, S32] {
        narrow_products(table, ty);
    }
    for ty in [U32, S32, U64, S64] {
        carries(table, ty);
    }
    packed(table);
}

/// The high half of a product, which for two u64 does not fit an i128.
fn high_product(ty: Type, a: i128, b: i128) -> i128 {
    if ty.is_signed() { (a * b) >> ty.bits() } else { ((a as u128 * b as u128) >> ty.bits()) as i128 }
}

fn arithmetic(table: &mut Table, ty: Type) {
    table.whole(format!("add.{ty}"), [ty; 2], ty, |[a, b]| a + b);
    table.whole(format!("sub.{ty}"), [ty; 2], ty, |[a, b]| a - b);
    table.whole(format!("mul.lo.{ty}"), [ty; 2], ty, |[a, b]| a.wrapping_mul(b));
    table.whole(format!("mul.hi.{ty}"), [ty; 2], ty, move |[a, b]| high_product(ty, a, b));
    table.whole(format!("mad.lo.{ty}"), [ty; 3], ty, |[a, b, c]| a.wrapping_mul(b).wrapping_add(c));
    table.whole(format!("mad.hi.{ty}"), [ty; 3], ty, move |[a, b, c]| high_product(ty, a, b) + c);
    table.whole(format!("sad.{ty}"), [ty; 3], ty, |[a, b, c]| (a - b).abs() + c);
    table.whole(format!("div.{ty}"), [ty; 2], ty, |[a, b]| a.checked_div(b));
    table.whole(format!("rem.{ty}"), [ty; 2], ty, |[a, b]| a.checked_rem(b));
    table.whole(format!("min.{ty}"), [ty; 2], ty, |[a, b]| a.min(b));
    table.whole(format!("max.{ty}"), [ty; 2], ty, |[a, b]| a.max(b));
    if ty.is_signed() {
        table.whole(format!("abs.{ty}"), [ty], ty, |[a]| a.abs());
        table.whole(format!("neg.{ty}"), [ty], ty, |[a]| -a);
    }
    if ty.bits() < 64 {
        let wide = if ty.bits() == 16 { B32 } else { B64 };
        table.whole(format!("mul.wide.{ty}"), [ty; 2], wide, |[a, b]| a * b);
        table.whole(format!("mad.wide.{ty}"), [ty, ty, wide], wide, |[a, b, c]| a * b + c);
    }
    for divisor in [3, 7, 10, 14, 64, 641, -5] {
        let text = format!("div.{ty} $x, $a, {divisor}; rem.{ty} $y, $a, {divisor};");
        let divisor = ty.integer(divisor as u64);
        table.text(text, [ty], [ty; 2], move |[a]| [ty.integer(a) / divisor, ty.integer(a) % divisor]);
    }
}

/// Element `index` of `bits` bits, extended as `ty` is signed or not.
pub(super) fn element(ty: Type, word: u64, bits: u32, index: u32) -> i128 {
    let value = i128::from(word >> (bits * index)) & ((1 << bits) - 1);
    if ty.is_signed() && value >> (bits - 1) == 1 { value - (1 << bits) } else { value }
}

fn narrow_products(table: &mut Table, ty: Type) {
    let product = move |a, b| element(ty, a, 24, 0) * element(ty, b, 24, 0);
    for (part, shift) in [("lo", 0), ("hi", 16)] {
        table.raw(format!("mul24.{part}.{ty}"), [ty; 2], ty, move |[a, b]| product(a, b) >> shift);
        table.raw(format!("mad24.{part}.{ty}"), [ty; 3], ty, move |[a, b, c]| (product(a, b) >> shift) + i128::from(c));
    }
    if ty.is_signed() {
        table.raw("mad24.hi.sat.s32", [ty; 3], ty, move |[a, b, c]| ty.saturate((product(a, b) >> 16) + ty.integer(c)));
    }
    for other in [U32, S32] {
        for (name, count, first) in [("dp4a", 4, 0), ("dp2a.lo", 2, 0), ("dp2a.hi", 2, 2)] {
            let dot = move |[a, b, c]: [u64; 3]| {
                let term = |index| element(ty, a, 32 / count, index) * element(other, b, 8, first + index);
                (0..count).map(term).sum::<i128>() + i128::from(c)
            };
            table.raw(format!("{name}.{ty}.{other}"), [B32; 3], B32, dot).since(61);
        }
    }
}

/// Two-word chains, with the last carry read out.
fn carries(table: &mut Table, ty: Type) {
    let bits = ty.bits();
    let words = move |low: i128, high: i128| [low, high + (low >> bits), (high + (low >> bits)) >> bits];
    let text = format!("add.cc.{ty} $x, $a, $b; addc.cc.{ty} $y, $c, $d; addc.{ty} $z, 0, 0;");
    table.text(text, [ty; 4], [ty; 3], move |raw| {
        let [a, b, c, d] = raw.map(i128::from);
        words(a + b, c + d)
    });
    let text = format!("sub.cc.{ty} $x, $a, $b; subc.cc.{ty} $y, $c, $d; subc.{ty} $z, 0, 0;");
    table.text(text, [ty; 4], [ty; 3], move |raw| {
        let [a, b, c, d] = raw.map(i128::from);
        words(a - b, c - d)
    });
    for (first, second) in [("lo", "hi"), ("hi", "lo")] {
        let text =
            format!("mad.{first}.cc.{ty} $x, $a, $b, $c; madc.{second}.cc.{ty} $y, $a, $b, $d; addc.{ty} $z, 0, 0;");
        table.text(text, [ty; 4], [ty; 3], move |[a, b, c, d]| {
            let (a, b) = (ty.integer(a), ty.integer(b));
            let part =
                |part| if part == "lo" { a.wrapping_mul(b) } else { high_product(ty, a, b) } & i128::from(ty.mask());
            words(part(first) + i128::from(c), part(second) + i128::from(d))
        });
    }
}

fn packed(table: &mut Table) {
    type Operation = fn(i128, i128) -> i128;
    let operations: [(&str, Operation); 3] = [("add", |a, b| a + b), ("min", i128::min), ("max", i128::max)];
    for (ty, (name, operation)) in [U16x2, S16x2].into_iter().flat_map(|ty| operations.map(|row| (ty, row))) {
        for (modifier, relu) in optional(".relu").into_iter().filter(|&(_, relu)| !relu || ty == S16x2 && name != "add")
        {
            let half = move |half: Type, [a, b]: [u64; 2]| {
                operation(half.integer(a), half.integer(b)).max(if relu { 0 } else { i128::MIN }) as u64
            };
            table.raw(format!("{name}{modifier}.{ty}"), [ty; 2], ty, move |pairs| each_half(ty, pairs, half)).since(90);
        }
    }
}
