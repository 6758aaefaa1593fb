//! Reconvergence before Volta: each warp has a stack of tokens, and only the paths above the top one can run.
//!
//! Lanes that pop wait in the innermost token of that kind. Once no path is left above a token, its lanes go on together.

use sass::Token;

use super::control;
use super::dispatch::Slice;
use super::gang::Gang;
use super::masks::Active;
use super::operation::Control;
use super::paths::Path;
use super::registers::{Condition, Predicate};
use super::step::{Compiled, LaneFault, Outcome};
use super::team::Context;
use crate::fault::FaultKind;
use crate::simd::Portable;

/// A GPU spills its stack to memory that the driver sets aside, and faults when that is full.
const DEEPEST: usize = 1 << 16;

#[derive(Hash)]
struct Entry {
    token: Token,
    waiting: Path,
    /// How many paths had been set aside when it was pushed.
    below: usize,
}

#[derive(Default, Hash)]
pub(crate) struct Stack(Vec<Entry>);

impl Stack {
    #[inline(always)]
    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Whether none of `ready` paths lies above the top token.
    #[inline(always)]
    pub fn covers(&self, ready: usize) -> bool {
        self.0.last().is_some_and(|top| top.below == ready)
    }

    /// Pops tokens until one has lanes, or a path lies above the next.
    #[inline]
    pub fn unwind(&mut self, ready: &mut Vec<Path>) {
        while let Some(top) = self.0.pop_if(|top| top.below == ready.len()) {
            if top.waiting.lanes != 0 {
                return ready.push(top.waiting);
            }
        }
    }

    #[inline]
    pub fn push(&mut self, token: Token, pc: u32, below: usize) -> Result<(), FaultKind> {
        self.0.push(Entry { token, waiting: Path { pc, lanes: 0 }, below });
        if self.0.len() > DEEPEST { Err(misuse("the reconvergence stack overflows")) } else { Ok(()) }
    }

    /// Gives whether there was such a token. Only a `SYNC` must find its own on top.
    #[inline]
    pub fn enter(&mut self, token: Token, lanes: u32) -> bool {
        let reach = if token == Token::Sync { 1 } else { usize::MAX };
        let found = self.0.iter_mut().rev().take(reach).find(|entry| entry.token == token);
        found.map(|entry| entry.waiting.lanes |= lanes).is_some()
    }

    pub fn waiting(&self) -> impl Iterator<Item = Path> {
        self.0.iter().map(|entry| entry.waiting).filter(|path| path.lanes != 0)
    }
}

#[cold]
fn misuse(reason: &str) -> FaultKind {
    FaultKind::IllegalInstruction(reason.into())
}

pub(crate) enum Stacked {
    Push {
        token: Token,
        target: u32,
    },
    /// `first` is what an instruction with `.S` does beforehand.
    Pop {
        token: Token,
        first: Option<Compiled>,
    },
    Call {
        target: u32,
    },
    /// A barrier that gives its own result. It runs twice: to arrive, and to `deliver` once the warp has been woken.
    Reduce {
        barrier: Box<Control>,
        deliver: Compiled,
    },
}

/// Set in the lanes that have arrived at a [`Stacked::Reduce`].
const HAS_ARRIVED: Condition = Condition::new(Predicate::LAST_TEMPORARY);

#[inline(always)]
pub(super) fn run(
    gang: &mut Gang,
    context: &mut Context<'_>,
    control: &Stacked,
    pc: u32,
    active: &Active,
    slice: &mut Slice,
) -> Outcome {
    if let Stacked::Pop { first: Some(step), .. } = control {
        step(gang, active, context)?;
    }
    for warp in active.each_warp() {
        let lanes = active.masks[warp];
        let blame = |kind| LaneFault::of_lanes(kind, warp, lanes);
        match *control {
            Stacked::Push { token, target } => gang.paths.push_token(warp, token, target).map_err(blame)?,
            Stacked::Pop { token, .. } => {
                gang.paths.lanes[warp] &= !lanes;
                wait(gang, warp, token, lanes)?;
                if gang.paths.lanes[warp] == 0 {
                    gang.paths.resume(warp);
                }
            }
            Stacked::Call { target } => {
                gang.paths.push_token(warp, Token::Return, pc + 1).map_err(blame)?;
                gang.paths.pc[warp] = target;
            }
            Stacked::Reduce { ref barrier, ref deliver } => reduce(gang, context, (barrier, deliver), pc, warp, slice)?,
        }
    }
    Ok(())
}

#[inline(always)]
pub(super) fn wait(gang: &mut Gang, warp: usize, token: Token, lanes: u32) -> Outcome {
    if gang.paths.stack(warp).enter(token, lanes) {
        return Ok(());
    }
    Err(LaneFault::of_lanes(
        misuse(&format!("the reconvergence stack has no {token:?} token to wait for")),
        warp,
        lanes,
    ))
}

#[inline(never)]
fn reduce(
    gang: &mut Gang,
    context: &mut Context<'_>,
    (barrier, deliver): (&Control, &Compiled),
    pc: u32,
    warp: usize,
    slice: &mut Slice,
) -> Outcome {
    let (lanes, arrived) = (gang.paths.lanes[warp], gang.registers.test_warp(HAS_ARRIVED, warp));
    gang.registers.assign_warp(HAS_ARRIVED, warp, lanes, !arrived);
    let active = Active::of_warp(warp, lanes);
    if arrived & lanes != 0 {
        return deliver(gang, &active, context);
    }
    control::run::<Portable>(gang, context, barrier, pc.wrapping_sub(1), &active, slice)
}
