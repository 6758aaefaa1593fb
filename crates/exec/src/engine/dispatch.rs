//! The dispatch loop: runs one gang.
//!
//! It takes the warps that are furthest back in the code, and runs them together until they part, block, or catch up
//! with others. Warps that had parted thus tend to meet again.

use sass::BarrierMode;

use super::control;
use super::gang::Gang;
use super::masks::{Active, Bits, Masks};
use super::operation::{Action, Operation};
use super::paths::{Arrival, IDLE, Path, Wait};
use super::step::{LaneFault, Outcome};
use super::team::Context;
use crate::fault::{Fault, FaultKind};
use crate::observe::{Issue, Observer};
use crate::simd::{Simd, at_level};

/// How many backward jumps a time slice allows. Any loop that waits for another warp or block must come to its end.
const SLICE: i32 = 1 << 14;
/// What a yield counts for, since it marks a loop that probably waits.
pub(super) const YIELD_COST: i32 = SLICE / 32;
/// What each warp still gets once the slice has run out.
const GRACE: i32 = SLICE / 8;

/// A team's turn on its thread.
pub(crate) struct Slice {
    fuel: i32,
    expired: bool,
    /// Stop after one instruction of this warp.
    single: Option<usize>,
}

impl Slice {
    pub fn new() -> Self {
        Self { fuel: SLICE, expired: false, single: None }
    }

    pub fn one_instruction(warp: usize) -> Self {
        Self { single: Some(warp), ..Self::new() }
    }

    pub fn has_expired(&self) -> bool {
        self.expired
    }
}

/// Runs until no warp of the gang can, or all that can have used up their time.
pub(crate) fn run(
    gang: &mut Gang,
    context: &mut Context<'_>,
    slice: &mut Slice,
    observer: &impl Observer,
) -> Result<(), Box<Fault>> {
    at_level!(context.grid.launch.program.level,
        fn<O: Observer>(gang: &mut Gang, context: &mut Context<'_>, slice: &mut Slice, observer: &O) -> Result<(), Box<Fault>> {
            schedule::<W, S, O>(gang, context, slice, observer)
        }
    )
}

/// The warps that run together.
struct Run {
    pc: u32,
    /// Where other warps wait to join.
    stop: u32,
    path: Active,
    /// The warp that goes on alone from here.
    solo: Option<usize>,
}

#[inline(always)]
fn schedule<const W: usize, S: Simd<W>, O: Observer>(
    gang: &mut Gang,
    context: &mut Context<'_>,
    slice: &mut Slice,
    observer: &O,
) -> Result<(), Box<Fault>> {
    let (mut spent, mut solo) = (0u8, slice.single);
    loop {
        solo = solo.filter(|&warp| gang.paths.pc[warp] != IDLE && spent & 1 << warp == 0);
        let excluded = solo.map_or(spent, |warp| !(1 << warp));
        let pcs = gang.paths.pc | Masks::of_warps(excluded);
        let pc = pcs.least();
        if pc == IDLE {
            return Ok(());
        }
        let warps = pcs.equal::<W, S>(Masks::splat(pc));
        let chosen = Masks::of_warps(warps);
        let stop = if slice.single.is_some() { 0 } else { (pcs | chosen).least() };
        let mut run = Run { pc, stop, path: Active::new::<W, S>(gang.paths.lanes & chosen, gang.paths.live), solo };
        if let Err(fault) = advance::<W, S, O>(gang, context, slice, &mut run, observer) {
            return Err(gang.locate(context, run.pc, *fault));
        }
        if slice.single.is_some() {
            return Ok(());
        }
        solo = run.solo;
        if slice.fuel <= 0 {
            (slice.fuel, slice.expired) = (GRACE, true);
            spent |= warps;
        }
    }
}

/// Runs the warps of `run` for as long as they stay together, and leaves their state in the gang.
#[inline(always)]
fn advance<const W: usize, S: Simd<W>, O: Observer>(
    gang: &mut Gang,
    context: &mut Context<'_>,
    slice: &mut Slice,
    run: &mut Run,
    observer: &O,
) -> Outcome {
    let operations: &[Operation] = &context.grid.launch.program.operations;
    let (path, stop) = (run.path, run.stop);
    let chosen = Masks::of_warps(path.warps);
    let (mut pc, mut issued) = (run.pc, 0);
    let outcome = loop {
        let operation = &operations[pc as usize];
        macro_rules! attempt {
            ($step:expr) => {
                if let Err(fault) = $step {
                    break Err(fault);
                }
            };
        }
        macro_rules! guarded {
            ($($condition:expr)?) => {
                path.masks & gang.registers.test(operation.guard) $(& gang.registers.test($condition))?
            };
        }
        macro_rules! issue {
            () => {
                issued += 1;
                if O::ENABLED {
                    path.each_warp()
                        .for_each(|warp| observer.issue(&Issue::new(gang, context, warp, pc, path.masks[warp])));
                }
            };
        }
        // Moves the lanes on to the next instruction, for a handler that then deals with some of them.
        macro_rules! leave {
            () => {
                gang.paths.pc = gang.paths.pc.merged(chosen, Masks::splat(pc + 1))
            };
        }

        if let Action::Plain(step) = &operation.action {
            issue!();
            attempt!(step(gang, &path, context));
        } else {
            if let Action::Racy(_) = operation.action {
                // Going in step here could hide a missing barrier, so the first warp goes ahead on its own.
                let first = path.warps & path.warps.wrapping_neg();
                if guarded!().occupied::<W, S>() & !first != 0 && context.grid.warps_per_block > 1 {
                    run.solo = Some(first.trailing_zeros() as usize);
                    gang.paths.pc = gang.paths.pc.merged(chosen, Masks::splat(pc));
                    break Ok(());
                }
            }
            issue!();
            match &operation.action {
                Action::Plain(step) | Action::Guarded(step) | Action::Racy(step) => {
                    let active = Active::new::<W, S>(guarded!(), gang.paths.live);
                    if active.warps != 0 {
                        attempt!(step(gang, &active, context));
                    }
                }
                Action::Uniform(step) => {
                    let active = Active::new::<W, S>(guarded!(), gang.paths.live).widened::<W, S>(gang.paths.live);
                    if active.warps != 0 {
                        attempt!(step(gang, &active, context));
                    }
                }
                Action::Nothing => {}
                &Action::Branch { target, condition } => {
                    let taken = guarded!(condition);
                    let (some, all) = (taken.occupied::<W, S>(), taken.equal::<W, S>(path.masks));
                    if some != 0 {
                        if target <= pc {
                            if target == pc {
                                break Err(endless(taken, some));
                            }
                            slice.fuel -= 1;
                        }
                        if all != u8::MAX {
                            leave!();
                            gang.paths.pc = gang.paths.pc.merged(Masks::of_warps(some & all), Masks::splat(target));
                            for warp in Bits((some & !all).into()) {
                                let jumping = Path { pc: target, lanes: taken[warp] };
                                control::diverge(
                                    gang,
                                    warp,
                                    jumping,
                                    Path { pc: pc + 1, lanes: path.masks[warp] & !taken[warp] },
                                );
                            }
                            break Ok(());
                        }
                        pc = target;
                        if pc < stop && slice.fuel > 0 {
                            continue;
                        }
                        gang.paths.pc = gang.paths.pc.merged(chosen, Masks::splat(pc));
                        break Ok(());
                    }
                }
                &Action::Exit { condition } => {
                    let leaving = Active::new::<W, S>(guarded!(condition), gang.paths.live);
                    if leaving.whole && context.alone {
                        (gang.paths.live, gang.paths.pc) = (Masks::NONE, Masks::splat(IDLE));
                        break Ok(());
                    } else if leaving.warps != 0 {
                        leave!();
                        break control::exit(gang, context, &leaving);
                    }
                }
                &Action::ConvergenceSetup { barrier, condition } => {
                    let active = Active::new::<W, S>(guarded!(condition), gang.paths.live);
                    gang.paths.convergence.assign::<W, S>(barrier, &active, active.masks, gang.paths.live);
                }
                &Action::ConvergenceWait { barrier, condition } => {
                    let lanes = guarded!(condition);
                    let members = gang.paths.convergence.members(barrier, lanes, path.warps);
                    let missing = members & gang.paths.live & !lanes;
                    let blocked = missing.occupied::<W, S>() & (members & lanes).occupied::<W, S>();
                    if blocked != 0 {
                        leave!();
                        // Paths that have only this instruction left need not be dispatched one by one.
                        let absorb = !O::ENABLED && slice.single.is_none() && operation.is_unconditional(condition);
                        let arrivals = control::Arrivals { pc, barrier, lanes, members, blocked };
                        break control::reconverge(gang, context, &arrivals, absorb);
                    }
                }
                &Action::SyncThreads { id } => {
                    let arriving = Active::new::<W, S>(guarded!(), gang.paths.live);
                    if !(arriving.whole && context.alone) && arriving.warps != 0 {
                        slice.fuel -= 1;
                        leave!();
                        let on = Wait::Block(Arrival { id, threads: 0, mode: BarrierMode::Sync });
                        break control::wait_all(gang, context, pc, &arriving, on);
                    }
                }
                Action::Other(control, condition) => {
                    let active = Active::new::<W, S>(guarded!(*condition), gang.paths.live);
                    if active.warps != 0 {
                        leave!();
                        break control::run(gang, context, control, pc, &active, &mut slice.fuel);
                    }
                }
            }
        }
        pc += 1;
        if pc >= stop {
            gang.paths.pc = gang.paths.pc.merged(chosen, Masks::splat(pc));
            break Ok(());
        }
    };
    context.worker.instructions += issued * u64::from(path.warps.count_ones());
    run.pc = pc;
    outcome
}

#[cold]
fn endless(lanes: Masks, warps: u8) -> Box<LaneFault> {
    let warp = warps.trailing_zeros() as usize;
    LaneFault::of_lanes(FaultKind::Deadlock("the instruction branches to itself".into()), warp, lanes[warp])
}
