//! The instructions that random programs draw on: those of the table whose every result bit is defined.

use std::sync::LazyLock;

use crate::Rng;
use crate::Type::{self, *};
use crate::instructions::{self, Case};

/// Programs use only what every target from this SM version on has.
pub(super) const SM: u32 = 70;

/// Beginnings of a case's text, and how often to choose one that begins so. What compilers combine is common.
#[rustfmt::skip]
const WEIGHTS: [(&[&str], u32); 16] = [
    (&["add.s32", "add.s64", "sub.s32", "sub.s64", "neg.s", "add.u16"], 20),
    (&["mul.lo", "mad.lo", "mul.wide", "mad.wide"], 10),
    (&["xor.b", "xor.b32", "and.b", "or.b", "not.b", "lop3"], 14),
    (&["shl", "shr.u", "shr.s"], 8),
    (&["setp.lt.s32", "setp.lt.u", "setp.ge.s", "setp.ne.b", "setp.eq.b32", "setp.gt.f32", "setp"], 12),
    (&["and.pred", "or.pred", "xor.pred", "not.pred"], 3),
    (&["selp", "mov"], 10),
    (&["cvt.u64.u32", "cvt.s64.s32", "cvt.u32.u64", "cvt.s32.s", "cvt.u32.u", "cvt.u16.u"], 6),
    (&["add.rn.f", "sub.rn.f", "mul.rn.f", "fma.rn.f", "fma.rn.f32", "neg.f", "abs.f"], 12),
    (&["cvt.rn.f", "cvt.rzi", "cvt.f64", "{ .reg .pred %nan"], 5),
    (&["min", "max", "abs.s", "mul.hi", "mad.hi", "sad", "mul24", "dp", "slct", "set.", "testp"], 4),
    (&["bfe", "bfi", "shf", "prmt", "popc", "clz", "brev", "bfind", "add.cc", "sub.cc", "mad.lo.cc"], 4),
    (&["div.u", "div.s", "rem", "div.rn", "rcp.rn", "sqrt.rn"], 2),
    (&["add.rn", "mul.rn", "fma.rn.f16", "neg.f16", "abs.f16", "cvt.rn.f16", "cvt.f32.f16", "setp.lt.f16"], 4),
    (&["mov.b32 {", "mov.b32 $x, {"], 1),
    (&["add", "mul", "fma", "cvt", "div", "sqrt"], 3),
];

/// The type of the registers that hold a value. Floats have their own, because a NaN's bits are not defined.
pub(super) fn class(ty: Type) -> Option<Type> {
    match ty {
        Pred | F16 | F16x2 | F32 | F64 => Some(ty),
        U8 | S8 | B16 | U16 | S16 => Some(B16),
        B32 | U32 | S32 => Some(B32),
        B64 | U64 | S64 => Some(B64),
        _ => None,
    }
}

/// Whether the second operand is an integer divisor, which must not be zero.
pub(super) fn divides(case: &Case) -> bool {
    (case.text.starts_with("div.") || case.text.starts_with("rem."))
        && case.operands.len() == 2
        && !case.results[0].is_float()
}

struct Catalogue {
    /// For each row of the weights, the cases of each beginning.
    weighted: Vec<Vec<Vec<&'static Case>>>,
    collective: Vec<&'static Case>,
}

static CASES: LazyLock<Vec<&Case>> = LazyLock::new(|| {
    let mut cases: Vec<_> = instructions::cases(SM).collect();
    cases.retain(|case| {
        let held = case.operands.iter().chain(&case.results).all(|&ty| class(ty).is_some());
        let approximate = case.text.contains("approx") || case.text.contains("div.full");
        let open = case.text.contains("ftz") && case.text.contains(".f16.f32");
        // Such a shuffle can read a lane that takes no part.
        let partial = case.text.contains("@%member shfl");
        held && case.constants && !approximate && !open && !partial && case.results.iter().all(|ty| ty.bits() != 8)
    });
    cases
});

static CATALOGUE: LazyLock<Catalogue> = LazyLock::new(|| {
    let beginning =
        |start: &&str| CASES.iter().copied().filter(|case| !case.collective && case.text.starts_with(start)).collect();
    Catalogue {
        weighted: WEIGHTS.iter().map(|(starts, _)| starts.iter().map(beginning).collect()).collect(),
        collective: CASES.iter().copied().filter(|case| case.collective).collect(),
    }
});

pub(super) fn choose<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.u32(..choices.len() as u32) as usize]
}

pub(super) fn scalar(rng: &mut Rng) -> &'static Case {
    let mut ticket = rng.u32(..WEIGHTS.iter().map(|(_, weight)| weight).sum::<u32>());
    let mut row = 0;
    while let Some(rest) = ticket.checked_sub(WEIGHTS[row].1) {
        (ticket, row) = (rest, row + 1);
    }
    let beginnings = &CATALOGUE.weighted[row];
    let cases = &beginnings[rng.u32(..beginnings.len() as u32) as usize];
    choose(rng, cases)
}

pub(super) fn collective(rng: &mut Rng) -> &'static Case {
    choose(rng, &CATALOGUE.collective)
}

/// The first case whose text begins so.
pub(super) fn named(start: &str) -> &'static Case {
    CASES.iter().copied().find(|case| case.text.starts_with(start)).expect("the table has the case")
}
