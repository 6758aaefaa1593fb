//! A warp's second path, which co-issue and the reconvergence policies need.
//!
//! The executor has run the paths one after another. A later run in the trace may issue before the runs ahead of it if
//! it shares no lane with them, and none of them orders the whole warp.

use exec::Next;
use report::Stall;

use super::prepare::Waits;
use super::{Sm, Warp};
use crate::code::Unit;
use crate::dependencies::Issue;
use crate::island::{Context, Outcome, Setup};
use crate::reconvergence::{Choice, Path};
use crate::trace::Run;
use crate::{Code, Cycle, UNKNOWN};

/// How many words of trace a warp may make in search of a second path.
const LONGEST_SEARCH: usize = 1024;

/// How far a search has come, which holds while the head keeps its lanes.
#[derive(Clone, Copy, Default)]
pub(super) struct Search {
    /// The first run that has not been looked at, and the lanes of those before it.
    position: usize,
    lanes: u32,
    /// A run that orders the whole warp is in the way.
    is_fenced: bool,
}

impl Search {
    pub fn forget(&mut self, runs: usize) {
        self.position = self.position.saturating_sub(runs);
    }
}

impl Warp {
    /// The place of the first run that could issue now, if the trace has one.
    fn search(&mut self, code: &Code<'_>) -> Option<usize> {
        let (search, trace) = (&mut self.search, &self.trace);
        if search.position < trace.next || search.is_fenced && search.position == trace.next {
            *search = Search { position: trace.next, ..Search::default() };
        }
        search.lanes |= self.head.run.lanes;
        while !search.is_fenced && search.lanes != !0 {
            let run = trace.runs.get(search.position)?;
            if !run.is_over() {
                if run.lanes & search.lanes == 0 && !code.has_fence(run.index, run.index + 1) {
                    return Some(search.position);
                }
                (search.lanes, search.is_fenced) = (search.lanes | run.lanes, code.has_fence(run.index, run.end));
            }
            search.position += 1;
        }
        None
    }
}

impl<'a> Sm<'a> {
    /// Says whether a warp has a second path, after looking for one if it had none.
    #[inline(never)]
    pub(super) fn find_second(&mut self, context: &mut Context<'a, '_>, warp: usize) -> Outcome<bool> {
        let (setup, state) = (context.setup, &self.warps[warp]);
        let head = state.head.run;
        if state.second_at.is_some() || state.head.is_timed || head.lanes == !0 {
            return Ok(state.second_at.is_some());
        } else if setup.code.has_fence(head.index, head.end) {
            return Ok(false);
        }
        loop {
            let state = &mut self.warps[warp];
            if let Some(position) = state.search(setup.code) {
                let run = state.trace.runs[position];
                if run.lanes != state.second.run.lanes {
                    // It has just split off, and its lanes last issued from either slot.
                    state.second.free = state.second.free.or(state.head.free.until, Stall::Branch);
                    state.second.run = Run { lanes: !0, ..Run::default() };
                }
                state.second.take_up(run, &state.head, setup, self.now);
                (state.second.slot, state.second.is_timed) = (1 - state.head.slot, false);
                state.second_at = Some(position as u32);
                return Ok(true);
            }
            let (search, trace) = (state.search, &state.trace);
            let backlog = trace.words.len() - state.head.run.word as usize + 2 * (trace.runs.len() - trace.next);
            if search.is_fenced
                || search.lanes == !0
                || backlog > LONGEST_SEARCH
                || self.next(context, warp) != Next::Ahead
            {
                return Ok(false);
            }
            self.run_ahead(context, warp)?;
        }
    }

    /// Both paths' instructions with what they wait for, and the policy's choice between them.
    fn choose(&mut self, setup: &Setup<'a>, warp: usize, earliest: Cycle) -> ([(Issue<'a>, Waits); 2], Choice) {
        let paths = [false, true].map(|is_secondary| {
            let issue = self.issue_at(setup, warp, is_secondary);
            (issue, self.waits::<false>(&issue))
        });
        let [first, second] = paths.map(|(issue, waits)| Path {
            index: issue.index,
            lanes: issue.lanes,
            ready: waits.ready().max(earliest),
        });
        let choice = setup.policies.reconvergence.as_ref().map_or(Choice::First, |policy| policy.choose(first, second));
        assert!(choice != Choice::Joined || first.index == second.index, "only paths at one instruction can join");
        (paths, choice)
    }

    pub(super) fn prepare_both(&mut self, setup: &Setup<'a>, warp: usize, earliest: Cycle) {
        let (paths, choice) = self.choose(setup, warp, earliest);
        let (issue, waits) = &paths[leader(&paths, choice)];
        if waits.ready() == UNKNOWN {
            (self.unresolved, self.dormant) = (self.unresolved | 1 << warp, self.dormant | 1 << warp);
        } else {
            let operands = waits.0[1];
            self.dormant |= u64::from(operands.reason == Stall::LongLatency && operands.until > earliest) << warp;
            self.schedule(warp, issue.decoded.unit, waits.ready().max(earliest));
        }
    }

    /// Issues from one path of a warp that has two, and from the other too if that can go with it.
    #[inline(never)]
    pub(super) fn issue_both(&mut self, context: &mut Context<'a, '_>, sub_core: usize, warp: usize) -> Outcome {
        let (now, setup) = (self.now, context.setup);
        let (paths, choice) = self.choose(setup, warp, now);
        let leader = leader(&paths, choice);
        let ((issue, waits), (other, other_waits)) = (paths[leader], paths[1 - leader]);
        let is_free = |unit: Unit| {
            self.sub_cores[sub_core].free[unit as usize] <= now && (unit != Unit::Memory || self.accepts <= now)
        };
        if waits.ready() > now || !is_free(issue.decoded.unit) {
            // The choice has changed since the warp was woken, and the cycle is lost.
            self.prepare_both(setup, warp, now + 1);
            return Ok(());
        }
        // Paths on disjoint lanes can share a pipe.
        let may_follow = setup.profile.core.co_issue && other_waits.ready() <= now && is_free(other.decoded.unit);
        let state = &self.warps[warp];
        let run = if issue.is_secondary { state.second.run } else { state.head.run };
        waits.0.into_iter().for_each(|wait| self.charge::<false>(context, warp, run, wait));
        self.take_cycle::<false>(context, sub_core, warp, run, issue.decoded.unit);
        let co_issues = may_follow && choice != Choice::Joined;
        let shares_pipe = co_issues && other.decoded.unit == issue.decoded.unit;
        let longer = if shares_pipe && other.decoded.interval > issue.decoded.interval { other } else { issue };
        self.take_pipe(sub_core, longer.decoded);
        self.take_banks(context, sub_core, &issue);
        let active = self.perform::<false>(context, sub_core, issue)?;
        if choice == Choice::Joined {
            let more = self.perform::<false>(context, sub_core, other)?;
            let tally = &mut context.scratch.tally;
            tally.recount(active, active | more);
            let issues = &mut tally.active_lanes[more.count_ones() as usize];
            *issues = issues.wrapping_sub(1);
            tally.rows[other.index as usize].joined += 1;
        } else if co_issues {
            if !shares_pipe {
                self.take_pipe(sub_core, other.decoded);
            }
            self.issue_beside(context, sub_core, other)?;
        }

        let state = &mut self.warps[warp];
        let second = state.second.run;
        if second.is_over() || setup.code.has_fence(second.index, second.index + 1) {
            let position = state.second_at.take().expect("the warp has two paths");
            state.trace.runs[position as usize] = second;
        }
        self.prepare::<false>(context, warp, now + 1)
    }
}

/// The path whose instruction the warp waits for.
fn leader(paths: &[(Issue<'_>, Waits); 2], choice: Choice) -> usize {
    match choice {
        Choice::First => 0,
        Choice::Second => 1,
        Choice::Joined => usize::from(paths[1].1.ready() > paths[0].1.ready()),
    }
}
