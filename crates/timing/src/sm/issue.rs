//! Issues one instruction: its pipe, its register banks, its reservations and its statistics.

use exec::{Moment, Stepped, SteppedLaunch};
use report::Stall;

use super::effects::Stepping;
use super::{Hold, Policy, Sm, UNITS};
use crate::code::{Decoded, Effect, MOST_BANKS, Unit};
use crate::dependencies::{Dependencies, Issue, Times, Wait};
use crate::island::{Commit, Context, Outcome, Scratch};
use crate::trace::{Recorder, Run};
use crate::wheel::Event;
use crate::{Cycle, Error};

/// An instruction reads its operands within this many cycles of its issue, or holds up its sub-core. It is one less
/// than a power of two.
const READ_WINDOW: u8 = 3;
/// How long an instruction that is not a memory access takes to read its sources, if it reads them late.
const READ_TIME: Cycle = 6;

#[inline(always)]
fn each_bank(byte: u8) -> u32 {
    u32::from(byte) * u32::from_ne_bytes([1; MOST_BANKS])
}

impl<'a> Sm<'a> {
    /// Issues from a warp that the scheduler has picked, and prepares its next instruction.
    #[inline(always)]
    pub(super) fn issue<const PLAIN: bool>(
        &mut self,
        context: &mut Context<'a, '_>,
        sub_core: usize,
        warp: usize,
    ) -> Outcome {
        let (state, others) = (&self.warps[warp], !(1 << warp));
        (self.ready, self.dormant) = (self.ready & others, self.dormant & others);
        self.wanting[usize::from(state.unit) % UNITS] &= others;
        if !PLAIN && state.second_at.is_some() {
            return self.issue_both(context, sub_core, warp);
        }
        let (issue, run) = (self.issue_at(context.setup, warp, false), state.head.run);
        self.take_cycle::<PLAIN>(context, sub_core, warp, run, issue.decoded.unit);
        self.take_pipe(sub_core, issue.decoded);
        self.take_banks(context, sub_core, &issue);
        self.perform::<PLAIN>(context, sub_core, issue)?;
        if issue.decoded.stall == 0 {
            self.issue_partner(context, sub_core, warp, issue.decoded.unit)?;
        }
        self.prepare::<PLAIN>(context, warp, self.now + 1)
    }

    /// Dual issue: the next instruction goes in the same cycle as one without a stall, if nothing else holds it back.
    #[inline(never)]
    fn issue_partner(&mut self, context: &mut Context<'a, '_>, sub_core: usize, warp: usize, first: Unit) -> Outcome {
        let (now, head) = (self.now, &mut self.warps[warp].head);
        if head.run.is_over() || head.free.until > now + 1 {
            return Ok(());
        }
        head.free.until = now;
        let issue = self.issue_at(context.setup, warp, false);
        let (ready, unit, own) =
            (self.waits::<false>(&issue).ready(), issue.decoded.unit, &mut self.sub_cores[sub_core]);
        // A scheduler has one and a half pipes for single precision.
        let shares_pipe = (first, unit) == (Unit::Fma, Unit::Fma) && own.last_fma_pair + 1 < now;
        let is_free = own.free[unit as usize] <= now && (unit != Unit::Memory || self.accepts <= now);
        if ready > now || !(is_free || shares_pipe) {
            let head = &mut self.warps[warp].head;
            head.free = head.free.or(now + 1, Stall::FixedLatency);
            return Ok(());
        } else if shares_pipe {
            own.last_fma_pair = now;
        } else {
            self.take_pipe(sub_core, issue.decoded);
        }
        self.issue_beside(context, sub_core, issue)
    }

    /// Issues an instruction in a cycle that another of its warp has taken.
    pub(super) fn issue_beside(&mut self, context: &mut Context<'a, '_>, sub_core: usize, issue: Issue<'a>) -> Outcome {
        let run = Run { index: issue.index, lanes: issue.lanes, ..Run::default() };
        self.watch(context.setup, issue.warp, run, self.now..self.now + 1, Stall::Issued);
        self.take_banks(context, sub_core, &issue);
        context.scratch.tally.rows[issue.index as usize].co_issued += 1;
        self.perform::<false>(context, sub_core, issue).map(drop)
    }

    /// Charges the cycles for which a warp was ready. Those in which it issues are counted with its trace.
    #[inline(always)]
    pub(super) fn take_cycle<const PLAIN: bool>(
        &mut self,
        context: &mut Context<'a, '_>,
        sub_core: usize,
        warp: usize,
        run: Run,
        unit: Unit,
    ) {
        let (now, sub_core) = (self.now, &mut self.sub_cores[sub_core]);
        let elapsed = (now - sub_core.last_issue).min(64) as u8;
        let history = sub_core.history.unbounded_shl(elapsed.into());
        (sub_core.history, sub_core.last_issue) = (history | 1, now);
        // Subtracts from each byte, down to zero. Its top bit survives where that is not reached.
        let left = (sub_core.reads | each_bank(0x80)) - each_bank(elapsed);
        sub_core.reads = left & ((left & each_bank(0x80)) - (left >> 7 & each_bank(1)));
        // In a cycle without an issue, a busy pipe held the warp back. A long wait is judged by its end.
        let waited = now - std::mem::replace(&mut self.warps[warp].charged, now + 1);
        let passed_over = match waited {
            ..64 => u64::from((history << (63 - waited)).count_ones()),
            _ => u64::from(history.count_ones()) * waited / 64,
        };
        let reason = if unit == Unit::Memory { Stall::MemoryThrottle } else { Stall::PipeBusy };
        let stalls = &mut context.scratch.tally.rows[run.index as usize].stalls;
        stalls[reason] += waited - passed_over;
        stalls[Stall::NotSelected] += passed_over;
        if !PLAIN && self.watched.is_some() {
            self.watch(context.setup, warp, run, now - waited..now - passed_over, reason);
            self.watch(context.setup, warp, run, now - passed_over..now, Stall::NotSelected);
            self.watch(context.setup, warp, run, now..now + 1, Stall::Issued);
        }
    }

    /// Closes a pipe to the warps that want it, until it is free again.
    #[inline(always)]
    pub(super) fn take_pipe(&mut self, sub_core: usize, decoded: &Decoded) {
        let (sub_core, unit) = (&mut self.sub_cores[sub_core], decoded.unit as usize);
        let free = self.now + Cycle::from(if decoded.effect == Effect::GroupProduct { 1 } else { decoded.interval });
        let waiting = self.wanting[unit] & sub_core.members;
        (sub_core.free[unit], self.closed) = (free, self.closed | waiting);
        self.wheel.insert(Event::Open, waiting, free, self.now);
    }

    #[inline(always)]
    pub(super) fn take_banks(&mut self, context: &mut Context<'a, '_>, sub_core: usize, issue: &Issue<'_>) {
        let (sub_core, own) = (&mut self.sub_cores[sub_core], (issue.warp as u64) << 32 | u64::from(issue.index));
        let reuses = std::mem::replace(&mut sub_core.reuser, own + 1) == own;
        sub_core.reads += u32::from_ne_bytes(issue.decoded.bank_reads[usize::from(reuses)]);
        if sub_core.reads & !each_bank(READ_WINDOW) != 0 {
            let late = Cycle::from(sub_core.reads.to_ne_bytes().into_iter().fold(0, u8::max) - READ_WINDOW);
            sub_core.blocked = self.now + 1 + late;
            context.scratch.tally.bank_conflicts += late;
        }
    }

    /// Does what a path's instruction does, and moves the path past it. Unless it is `PLAIN`, gives the active lanes.
    #[inline(always)]
    pub(super) fn perform<const PLAIN: bool>(
        &mut self,
        context: &mut Context<'a, '_>,
        sub_core: usize,
        mut issue: Issue<'a>,
    ) -> Outcome<u32> {
        let (now, warp, decoded) = (self.now, issue.warp, issue.decoded);
        let state = &mut self.warps[warp];
        let written = now + Cycle::from(decoded.latency);
        let (mut times, mut pause) =
            (Times { issued: now, read: written.min(now + READ_TIME), written }, Wait::default());
        if PLAIN && (decoded.effect == Effect::Fixed) & !state.head.is_timed {
            state.head.run.index += 1;
            state.head.run.word += u32::from(decoded.is_guarded);
            state.settled = state.settled.max(written);
        } else {
            (issue.active, times.read, times.written, pause) =
                self.execute(context, sub_core, issue, times.read, written)?;
        }
        let stall = match &mut self.dependencies {
            Policy::Usual(policy) => policy.reserve(&issue, times),
            Policy::Other(_) if PLAIN => unreachable!("a plain SM has control codes"),
            Policy::Other(policy) => policy.reserve(&issue, times),
        };
        let state = &mut self.warps[warp];
        let cursor = if issue.is_secondary { &mut state.second } else { &mut state.head };
        cursor.free = pause.or(now + Cycle::from(stall.max(1)), Stall::FixedLatency);
        if !PLAIN && self.monitor.is_some() {
            self.check(&issue, times)?;
        }
        Ok(issue.active)
    }

    /// Gives an instruction's active lanes, when it has read and written, and what its path must wait for.
    #[inline(always)]
    fn execute(
        &mut self,
        context: &mut Context<'a, '_>,
        sub_core: usize,
        mut issue: Issue<'a>,
        read: Cycle,
        written: Cycle,
    ) -> Outcome<(u32, Cycle, Cycle, Wait)> {
        let is_timed = self.warps[issue.warp].head.is_timed;
        let stepping = if is_timed { self.step(context, issue.warp, issue.decoded)? } else { Stepping::default() };
        let state = &mut self.warps[issue.warp];
        let cursor = if issue.is_secondary { &mut state.second } else { &mut state.head };
        cursor.run.index += 1;
        if issue.decoded.is_guarded {
            issue.active = state.trace.words[cursor.run.word as usize] as u32;
            cursor.run.word += 1;
        }
        let mut times = Times { issued: self.now, read, written };
        let pause = self.take_effect(context, sub_core, &issue, &mut times, stepping);
        if is_timed {
            self.wake(context, self.now + 1)?;
        }
        Ok((issue.active, times.read, times.written, pause))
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
        self.warps[warp].search = Default::default();
        let nanoseconds = now * 1000 / u64::from(context.setup.profile.core.clock_mhz);
        let (code, Scratch { tally, shapes, .. }) = (context.setup.code, &mut *scratch);
        let first = warp.wrapping_sub(member % SteppedLaunch::GANG);
        let mut recorder = Recorder { code, tally, shapes, warps: &mut self.warps, first, address: 0 };
        let moment = Moment { cycle: now, nanoseconds, sm: self.number };
        let stepped = clusters.stepper.step(cluster, member, moment, &mut recorder).map_err(Error::Fault)?;
        let stepping = Stepping { address: recorder.address as u32, sleep };
        clusters.stepped(slot, now, &mut scratch.spares);
        self.warps[warp].trace.runs.clear();
        if stepped != Stepped::Done {
            clusters.commits.push((now, Commit::Step(stepped, slot, member)));
            self.warps[warp].hold = Hold::Epoch;
        }
        Ok(stepping)
    }
}
