//! Comparisons and selections.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use super::float::{Limits, is_brain};
use super::{Table, each_half};
use crate::Type::{self, *};
use crate::reference;

pub(super) fn add(table: &mut Table) {
    for ty in [B16, B32, B64, U16, U32, U64, S16, S32, S64, F32, F64, F16, BF16, F16x2, BF16x2] {
        for limits in Limits::of(ty, false) {
            for name in names(ty) {
                comparisons(table, ty, limits, name);
            }
        }
    }
    for ty in [B16, B32, B64, F32, F64] {
        table.raw(format!("selp.{ty}"), [ty, ty, Pred], ty, |[a, b, c]| if c == 1 { a } else { b });
        table.raw(format!("slct.{ty}.s32"), [ty, ty, S32], ty, |[a, b, c]| if S32.integer(c) >= 0 { a } else { b });
        for limits in Limits::of(F32, false) {
            let choose = move |[a, b, c]: [u64; 3]| if holds("ge", F32, limits, c, 0) { a } else { b };
            table.raw(format!("slct{limits}.{ty}.f32"), [ty, ty, F32], ty, choose);
        }
    }
}

fn names(ty: Type) -> &'static [&'static str] {
    match ty {
        B16 | B32 | B64 => &["eq", "ne"],
        U16 | U32 | U64 => &["eq", "ne", "lt", "le", "gt", "ge", "lo", "ls", "hi", "hs"],
        S16 | S32 | S64 => &["eq", "ne", "lt", "le", "gt", "ge"],
        _ => &["eq", "ne", "lt", "le", "gt", "ge", "equ", "neu", "ltu", "leu", "gtu", "geu", "num", "nan"],
    }
}

pub(super) fn ordering_holds(name: &str, ordering: Ordering) -> bool {
    match name.trim_end_matches('u') {
        "eq" => ordering == Equal,
        "ne" => ordering != Equal,
        "lt" | "lo" => ordering == Less,
        "le" | "ls" => ordering != Greater,
        "gt" | "hi" => ordering == Greater,
        "ge" | "hs" => ordering != Less,
        other => other == "num",
    }
}

fn holds(name: &str, ty: Type, limits: Limits, a: u64, b: u64) -> bool {
    if !ty.is_float() {
        return ordering_holds(name, ty.integer(a).cmp(&ty.integer(b)));
    }
    let [a, b] = [a, b].map(|x| reference::value(ty, limits.flush(ty, x & ty.mask())));
    a.partial_cmp(&b).map_or(name.ends_with('u') || name == "nan", |ordering| ordering_holds(name, ordering))
}

fn comparisons(table: &mut Table, ty: Type, limits: Limits, name: &'static str) {
    let since = if is_brain(ty) { 90 } else { 0 };
    let scalar = ty.half().unwrap_or(ty);
    // The second predicate is the high halves' answer, or else the opposite of the first.
    let both = move |a: u64, b: u64| {
        let first = holds(name, scalar, limits, a, b);
        [first, if ty == scalar { !first } else { holds(name, scalar, limits, a >> 16, b >> 16) }]
    };
    let lone = matches!(ty, F16 | BF16);
    let mut setp = |combiner: &str, third: &str, combine: fn(bool, bool) -> bool| {
        let meaning = move |[a, b, c]: [u64; 3]| both(a, b).map(|holds| combine(holds, c == 1));
        let opcode = format!("setp.{name}{combiner}{limits}.{ty}");
        let case = match (lone, third) {
            (true, "") => table.raw(opcode, [ty; 2], Pred, move |[a, b]| both(a, b)[0]),
            (false, "") => table.text(format!("{opcode} $x|$y, $a, $b;"), [ty; 2], [Pred; 2], move |[a, b]| both(a, b)),
            (true, _) => table
                .text(format!("{opcode} $x, $a, $b, {third};"), [ty, ty, Pred], [Pred], move |raw| [meaning(raw)[0]]),
            (false, _) => table.text(format!("{opcode} $x|$y, $a, $b, {third};"), [ty, ty, Pred], [Pred; 2], meaning),
        };
        case.since(since);
    };
    setp("", "", |holds, _| holds);
    // The other forms share the comparison itself, so one ordered and one unordered kind stand for all.
    if !matches!(name, "lt" | "geu") {
        return;
    }
    setp(".and", "$c", |holds, c| holds & c);
    setp(".or", "!$c", |holds, c| holds | !c);
    setp(".xor", "$c", |holds, c| holds ^ c);

    let results: &[Type] = match ty {
        F16x2 | BF16x2 => &[ty, U32],
        F16 | BF16 => &[ty, U16, S32],
        _ => &[U32, F32],
    };
    for &result in results {
        let each = result.half().unwrap_or(result);
        let truth = if each.is_float() { reference::nearest(each, 1.0) } else { u64::MAX };
        let set = move |raw| each_half(ty, raw, |ty, [a, b]| truth * u64::from(holds(name, ty, limits, a, b)));
        table.raw(format!("set.{name}{limits}.{result}.{ty}"), [ty; 2], result, set).since(since);
        let both = move |[a, b, c]: [u64; 3]| set([a, b]) * c;
        table.raw(format!("set.{name}.and{limits}.{result}.{ty}"), [ty, ty, Pred], result, both).since(since);
    }
}
