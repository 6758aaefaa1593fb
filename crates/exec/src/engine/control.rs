//! Control instructions, where warps have to be taken one at a time.
//!
//! On entry every warp of the path has been moved on to the next instruction with all its lanes.

use sass::{BarrierMode, BranchMode};

use super::dispatch::YIELD_COST;
use super::gang::{Gang, Tally};
use super::host_call;
use super::masks::{Active, Bits, LANES, Masks, WARPS};
use super::operation::Control;
use super::paths::{Arrival, IDLE, Path, Settled, Wait};
use super::registers::{At, Row, Source};
use super::step::{LaneFault, Outcome};
use super::team::Context;
use crate::fault::FaultKind;
use crate::host::HOST_FUNCTIONS;

/// Runs the earlier of two paths first, which keeps a loop going and brings the gang's warps together.
#[inline(always)]
pub(super) fn diverge(gang: &mut Gang, warp: usize, one: Path, other: Path) {
    let (first, second) = if one.pc < other.pc { (one, other) } else { (other, one) };
    gang.paths.run(warp, first);
    gang.paths.set_aside(warp, second);
}

/// Takes `lanes` out of the running path, and sets the rest aside.
#[inline(always)]
fn withdraw(gang: &mut Gang, warp: usize, lanes: u32) {
    gang.paths.set_aside(warp, Path { pc: gang.paths.pc[warp], lanes: gang.paths.lanes[warp] & !lanes });
}

fn settle(gang: &mut Gang, context: &mut Context<'_>, warp: usize, blame: u32) -> Outcome {
    match gang.paths.settle(warp).map_err(|kind| LaneFault::of_lanes(kind, warp, blame))? {
        Settled::Running => {}
        Settled::Arrived(arrival) => arrive(gang, context, warp, arrival),
        Settled::Exited => context.blocks[gang.seats[warp].block].warp_exited(),
    }
    Ok(())
}

/// A whole warp, which has set its paths aside, comes to a block barrier.
#[inline(always)]
fn arrive(gang: &mut Gang, context: &mut Context<'_>, warp: usize, arrival: Arrival) {
    let seat = gang.seats[warp % WARPS];
    context.blocks[seat.block].arrive(seat.warp, arrival, std::mem::take(&mut gang.tallies[warp % WARPS]));
    if arrival.mode == BarrierMode::Arrive {
        gang.paths.resume(warp);
    } else {
        gang.parked |= 1 << warp;
    }
}

pub(super) fn exit(gang: &mut Gang, context: &mut Context<'_>, leaving: &Active) -> Outcome {
    for warp in leaving.each_warp() {
        let lanes = leaving.masks[warp];
        gang.paths.live[warp] &= !lanes;
        gang.paths.lanes[warp] &= !lanes;
        if gang.paths.lanes[warp] == 0 {
            settle(gang, context, warp, gang.paths.live[warp])?;
        }
    }
    Ok(())
}

/// The lanes that come to a `BSYNC`.
pub(super) struct Arrivals {
    pub pc: u32,
    pub barrier: u8,
    pub lanes: Masks,
    pub members: Masks,
    /// The warps whose barrier has members elsewhere.
    pub blocked: u8,
}

#[inline(always)]
pub(super) fn reconverge(gang: &mut Gang, context: &mut Context<'_>, arrivals: &Arrivals, absorb: bool) -> Outcome {
    let Arrivals { pc, barrier, .. } = *arrivals;
    for warp in Bits(arrivals.blocked.into()) {
        let (mut lanes, members) = (arrivals.lanes[warp], arrivals.members[warp]);
        if absorb {
            let (more, paths) = gang.paths.absorb(warp, pc, members);
            lanes |= more;
            context.worker.instructions += paths;
            if members & gang.paths.live[warp] & !lanes == 0 {
                gang.paths.lanes[warp] = lanes;
                continue;
            }
        }
        withdraw(gang, warp, lanes);
        gang.paths.block(warp, Path { pc, lanes }, Wait::Convergence { barrier, members }, pc + 1);
        settle(gang, context, warp, lanes)?;
    }
    Ok(())
}

pub(super) fn wait_all(gang: &mut Gang, context: &mut Context<'_>, pc: u32, active: &Active, on: Wait) -> Outcome {
    active.each_warp().try_for_each(|warp| wait(gang, context, warp, Path { pc, lanes: active.masks[warp] }, on))
}

#[inline(always)]
fn wait(gang: &mut Gang, context: &mut Context<'_>, warp: usize, path: Path, on: Wait) -> Outcome {
    if let Wait::Block(arrival) = on
        && path.lanes == gang.paths.live[warp]
    {
        gang.paths.set_aside(warp, Path { pc: path.pc + 1, ..path });
        gang.paths.pc[warp] = IDLE;
        arrive(gang, context, warp, arrival);
        return Ok(());
    }
    withdraw(gang, warp, path.lanes);
    gang.paths.block(warp, path, on, path.pc + 1);
    settle(gang, context, warp, path.lanes)
}

pub(super) fn run(
    gang: &mut Gang,
    context: &mut Context<'_>,
    control: &Control,
    pc: u32,
    active: &Active,
    fuel: &mut i32,
) -> Outcome {
    *fuel -= 1;
    match control {
        Control::Yield => (*fuel, context.worker.polled) = (*fuel - YIELD_COST, true),
        Control::WarpSync { collective: Some(collective), .. } => (collective.stage)(gang, active, context)?,
        _ => {}
    }
    for warp in active.each_warp() {
        let path = Path { pc, lanes: active.masks[warp] };
        let row = |gang: &Gang, source: Source| gang.registers.view(source).row(At::warp(warp));
        let first = |gang: &Gang, source: Source| row(gang, source).0[path.lanes.trailing_zeros() as usize % LANES];
        match *control {
            Control::BranchIf { target, mode, lanes, conditions: [guard, condition] } => {
                let named =
                    lanes.map_or(!0, |(source, inverted)| first(gang, source) ^ u32::from(inverted).wrapping_neg());
                // A lane whose guard is false counts as absent: ptxas marks the lanes whose mask differs that way.
                let willing =
                    path.lanes & gang.registers.test_warp(guard, warp) & gang.registers.test_warp(condition, warp);
                let converged = willing == path.lanes && named & gang.paths.live[warp] == willing;
                let taken = match mode {
                    BranchMode::Divergent => !converged,
                    BranchMode::Convergent => converged,
                    BranchMode::Uniform | BranchMode::Plain => willing == path.lanes,
                };
                if taken {
                    gang.paths.pc[warp] = target;
                }
            }
            Control::Jump { base, offset, is_call } => {
                withdraw(gang, warp, path.lanes);
                for ([low, high], lanes) in Row::groups(offset.map(|source| row(gang, source)), path.lanes) {
                    let address = base.wrapping_add(u64::from(low) | u64::from(high) << 32);
                    let pc = match context.grid.launch.program.index_of(address) {
                        Some(pc) => pc,
                        None if is_call && (HOST_FUNCTIONS..1 << 32).contains(&address) => {
                            host_call::call(gang, context, warp, lanes, address)?;
                            pc + 1
                        }
                        None => return Err(LaneFault::of_lanes(FaultKind::InvalidPc(address), warp, lanes)),
                    };
                    gang.paths.set_aside(warp, Path { pc, lanes });
                }
                gang.paths.resume(warp);
            }
            Control::Break { barrier } => gang.paths.break_out(warp, barrier, path.lanes),
            Control::WarpSync { lanes, exclusive, ref collective } => {
                let collective_end = collective.as_ref().map(|collective| collective.end);
                let (named, live) = (row(gang, lanes), gang.paths.live[warp]);
                let strays =
                    Row::groups([named], path.lanes).fold(0, |strays, ([named], lanes)| strays | lanes & !named);
                if strays != 0 {
                    let reason = "a warp synchronisation whose mask leaves out the thread itself".into();
                    return Err(LaneFault::of_lanes(FaultKind::IllegalInstruction(reason), warp, strays));
                }
                let all_here = Row::groups([named], path.lanes).all(|([named], _)| named & live & !path.lanes == 0);
                if all_here && !exclusive && collective_end.is_none() {
                    continue;
                }
                withdraw(gang, warp, path.lanes);
                for ([named], lanes) in Row::groups([named], path.lanes) {
                    let on = if collective_end.is_some() { Wait::Collective(named) } else { Wait::Lanes(named) };
                    gang.paths.block(warp, Path { pc, lanes }, on, collective_end.unwrap_or(pc + 1));
                }
                settle(gang, context, warp, path.lanes)?;
            }
            Control::EndCollective { ref deliver } => {
                if !gang.paths.disperse(warp) {
                    deliver(gang, &Active::of_warp(warp, path.lanes), context)?;
                }
            }
            Control::Yield => {
                let lanes = gang.paths.lanes[warp];
                if lanes != gang.paths.live[warp] {
                    gang.paths.give_way(warp, Path { pc: pc + 1, lanes });
                }
            }
            Control::Barrier { id, threads, packed, mode, vote } => {
                let threads = first(gang, threads) >> (4 * u32::from(packed)) & 0xfff;
                let arrival = Arrival { id: first(gang, id) as u8 % 16, threads, mode };
                let Tally { ayes, voters } = &mut gang.tallies[warp];
                *ayes += (path.lanes & gang.registers.test_warp(vote, warp)).count_ones();
                *voters += path.lanes.count_ones();
                wait(gang, context, warp, path, Wait::Block(arrival))?;
            }
        }
    }
    Ok(())
}
