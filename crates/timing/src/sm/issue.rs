//! Issues one instruction: its pipe, its register banks, its reservations and its statistics.

use exec::{Moment, Stepped, SteppedLaunch};
use report::Stall;

use super::effects::Stepping;
use super::{Hold, Sm};
use crate::code::{Decoded, Effect, MOST_BANKS, Unit};
use crate::dependencies::{Issue, Times, Wait};
use crate::island::{Commit, Context, Outcome};
use crate::trace::{Recorder, Run};
use crate::{Cycle, Error};

/// An instruction reads its operands within this many cycles of its issue, or holds up its sub-core.
const READ_WINDOW: Cycle = 3;
/// How long an instruction that is not a memory access takes to read its sources, if it reads them late.
const READ_TIME: Cycle = 6;

impl<'a> Sm<'a> {
    /// Issues from a warp that the scheduler has picked, and prepares its next instruction.
    #[inline(always)]
    pub(super) fn issue(&mut self, context: &mut Context<'a, '_>, sub_core: usize, warp: usize) -> Outcome {
        if self.warps[warp].second_at.is_some() {
            return self.issue_both(context, sub_core, warp);
        }
        let (issue, run) = (self.issue_at(context.setup, warp, false), self.warps[warp].head.run);
        self.take_cycle(context, sub_core, warp, run, issue.decoded.unit);
        self.take_pipe(context, sub_core, &issue);
        let active = self.perform(context, sub_core, issue)?;
        count(context, run.index, active);
        self.prepare(context, warp, self.now + 1)
    }

    /// Charges the cycles for which a warp was ready, and this one.
    #[inline(always)]
    pub(super) fn take_cycle(
        &mut self,
        context: &mut Context<'a, '_>,
        sub_core: usize,
        warp: usize,
        run: Run,
        unit: Unit,
    ) {
        let (now, sub_core) = (self.now, &mut self.sub_cores[sub_core]);
        let history = sub_core.history.unbounded_shl((now - sub_core.last_issue).min(64) as u32);
        (sub_core.history, sub_core.last_issue) = (history | 1, now);
        // In a cycle without an issue, a busy pipe held the warp back. A long wait is judged by its end.
        let waited = now - self.warps[warp].charged;
        let seen = waited.min(63);
        let mut passed_over = u64::from((history << (63 - seen)).count_ones());
        if waited > seen {
            passed_over = passed_over * waited / seen;
        }
        let reason = if unit == Unit::Memory { Stall::MemoryThrottle } else { Stall::PipeBusy };
        self.charge(context, warp, run, Wait { until: now - passed_over, reason });
        self.charge(context, warp, run, Wait { until: now, reason: Stall::NotSelected });
        self.charge(context, warp, run, Wait { until: now + 1, reason: Stall::Issued });
    }

    #[inline(always)]
    pub(super) fn take_pipe(&mut self, context: &mut Context<'a, '_>, sub_core: usize, issue: &Issue<'_>) {
        let (now, sub_core, decoded) = (self.now, &mut self.sub_cores[sub_core], issue.decoded);
        let interval = if decoded.effect == Effect::GroupProduct { 1 } else { decoded.interval };
        let free = &mut sub_core.free[decoded.unit as usize];
        *free = (*free).max(now + Cycle::from(interval));
        let reuses =
            std::mem::replace(&mut sub_core.reuser, (issue.warp, issue.index + 1)) == (issue.warp, issue.index);
        let mut last = now + READ_WINDOW;
        for bank in 0..MOST_BANKS {
            let port = &mut sub_core.ports[bank];
            *port = (*port).max(now) + Cycle::from(decoded.bank_reads[usize::from(reuses)][bank]);
            last = last.max(*port);
        }
        sub_core.blocked = last - READ_WINDOW + 1;
        context.scratch.tally.bank_conflicts += last - READ_WINDOW - now;
    }

    /// Does what a path's instruction does, moves the path past it, and gives the lanes whose guard held.
    #[inline(always)]
    pub(super) fn perform(
        &mut self,
        context: &mut Context<'a, '_>,
        sub_core: usize,
        mut issue: Issue<'a>,
    ) -> Outcome<u32> {
        let (now, warp, decoded) = (self.now, issue.warp, issue.decoded);
        let mut stepping = Stepping::default();
        if self.warps[warp].head.is_timed {
            stepping = self.step(context, warp, decoded)?;
        }
        let state = &mut self.warps[warp];
        let cursor = if issue.is_secondary { &mut state.second } else { &mut state.head };
        cursor.run.index += 1;
        if decoded.is_guarded {
            issue.active = state.trace.words[cursor.run.word as usize] as u32;
            cursor.run.word += 1;
        }
        let written = now + Cycle::from(decoded.latency);
        let (mut times, mut pause) =
            (Times { issued: now, read: written.min(now + READ_TIME), written }, Wait::default());
        if decoded.effect == Effect::Fixed {
            state.settled = state.settled.max(times.written);
        } else {
            (times, pause) = self.take_effect(context, sub_core, &issue, times, stepping);
        }
        let stall = self.dependencies.reserve(&issue, times);
        let state = &mut self.warps[warp];
        let cursor = if issue.is_secondary { &mut state.second } else { &mut state.head };
        cursor.free = pause.or(now + Cycle::from(stall.max(1)), Stall::FixedLatency);
        if self.monitor.is_some() {
            self.check(&issue, times)?;
        }
        Ok(issue.active)
    }

    #[inline(never)]
    fn check(&mut self, issue: &Issue<'_>, times: Times) -> Outcome {
        let Some(monitor) = &mut self.monitor else { return Ok(()) };
        let checked = monitor.issue(issue.code, (issue.warp, issue.index), (issue.lanes, issue.active), times);
        checked.map_err(|what| Box::new(Error::Hazard(format!("in {}, {what}", self.name(issue.warp)))))
    }

    /// Executes a timed instruction, whose words then are the only ones in the trace.
    #[inline(never)]
    fn step(&mut self, context: &mut Context<'a, '_>, warp: usize, decoded: &Decoded) -> Outcome<Stepping> {
        let (slot, member, now) = (self.warps[warp].block, self.member(context.setup, warp), self.now);
        let (clusters, scratch) = (&mut *context.clusters, &mut *context.scratch);
        let cluster = clusters.running[slot].as_mut().expect("a warp that can run has its cluster");
        let sleep =
            if decoded.effect == Effect::Sleep { clusters.stepper.sleep_nanoseconds(cluster, member) } else { 0 };
        self.warps[warp].trace.clear();
        let nanoseconds = now * 1000 / u64::from(context.setup.profile.core.clock_mhz);
        let (code, rows, warps) = (context.setup.code, &mut scratch.tally.rows[..], &mut self.warps[..]);
        let first = warp.wrapping_sub(member % SteppedLaunch::GANG);
        let mut recorder = Recorder { code, rows, warps, first, address: 0 };
        let moment = Moment { cycle: now, nanoseconds, sm: self.number };
        let stepped = clusters.stepper.step(cluster, member, moment, &mut recorder).map_err(Error::Fault)?;
        let stepping = Stepping { address: recorder.address as u32, sleep };
        clusters.stepped(slot, now, &mut scratch.spares);
        self.warps[warp].trace.runs.clear();
        if stepped != Stepped::Done {
            clusters.commits.push((now, Commit::Step(stepped, slot, member)));
            self.warps[warp].hold = Hold::Epoch;
        }
        // Until this warp has moved past the instruction, its gang leaves it out when it runs ahead.
        self.wake(context, now + 1)?;
        Ok(stepping)
    }
}

#[inline(always)]
pub(super) fn count(context: &mut Context<'_, '_>, index: u32, active: u32) {
    let (tally, lanes) = (&mut context.scratch.tally, active.count_ones());
    let counts = &mut tally.rows[index as usize].counts;
    counts.issued += 1;
    counts.lanes += u64::from(lanes);
    tally.active_lanes[lanes as usize] += 1;
}
