//! The driver for a timing model: the caller chooses which warp runs its next instruction, and when.

use crate::engine::dispatch::{self, Slice};
use crate::engine::grid::Grid;
use crate::engine::masks::{Masks, WARPS};
use crate::engine::paths::IDLE;
use crate::engine::team::{self, Team, Worker};
use crate::fault::Fault;
use crate::launch::{Counts, Launch};
use crate::observe::Issue;
use crate::simd::DefaultFloatMode;

/// A launch whose blocks the caller starts and steps.
pub struct SteppedLaunch<'a> {
    grid: Grid<'a>,
}

impl<'a> SteppedLaunch<'a> {
    pub fn new(launch: &Launch<'a>) -> Result<Self, Box<Fault>> {
        Ok(Self { grid: Grid::new(launch, false)? })
    }

    /// How many clusters the grid has. Without clusters, each block is one.
    pub fn clusters(&self) -> u64 {
        self.grid.teams()
    }

    /// Starts one of them.
    pub fn start(&self, index: u64) -> SteppedCluster<'_> {
        assert!(index < self.clusters(), "the grid has no cluster {index}");
        let mut team = Team::new(&self.grid);
        team.start(&self.grid, index);
        SteppedCluster { grid: &self.grid, team, worker: Worker::default() }
    }
}

/// The warps of a running block or cluster, numbered block after block.
pub struct SteppedCluster<'a> {
    grid: &'a Grid<'a>,
    team: Team,
    worker: Worker,
}

impl SteppedCluster<'_> {
    pub fn warps(&self) -> usize {
        self.grid.warps_per_block * self.grid.blocks_per_team
    }

    /// The warp's next instruction, with its addresses, or `None` while it is blocked and once it has exited.
    pub fn next(&self, warp: usize) -> Option<Issue<'_>> {
        let (gang, warp) = (&self.team.gangs[warp / WARPS], warp % WARPS);
        let (pc, block) = (gang.paths.pc[warp], self.team.blocks[gang.seats[warp].block].index);
        (pc != IDLE).then(|| Issue::in_block(self.grid, gang, block, warp, pc, gang.paths.lanes[warp]))
    }

    /// Runs the warp's next instruction, if it has one. A deadlock is the fault of the step that completes it.
    pub fn step(&mut self, warp: usize) -> Result<(), Box<Fault>> {
        let _mode = DefaultFloatMode::enter();
        self.worker.translations.refresh(self.grid.launch.memory);
        let (gangs, mut context) = self.team.split(self.grid, &mut self.worker);
        if gangs[warp / WARPS].paths.pc[warp % WARPS] == IDLE {
            return Ok(());
        }
        let mut slice = Slice::one_instruction(context.worker, warp % WARPS);
        dispatch::run(&mut gangs[warp / WARPS], &mut context, &mut slice, &())?;
        gangs.iter_mut().for_each(|gang| gang.wake(context.blocks));
        team::open_cluster_barrier(gangs);
        let stuck = gangs.iter().all(|gang| gang.paths.pc == Masks::splat(IDLE))
            && gangs.iter().any(|gang| gang.paths.live != Masks::NONE);
        if stuck { Err(team::deadlock(gangs, &context)) } else { Ok(()) }
    }

    pub fn has_finished(&self) -> bool {
        self.team.gangs.iter().all(|gang| gang.paths.live == Masks::NONE)
    }

    pub fn counts(&self) -> Counts {
        Counts { warp_instructions: self.worker.instructions }
    }
}
