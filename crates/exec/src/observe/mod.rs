//! How checkers and tracers follow a launch.
//!
//! An [`Observer`] belongs to the launch, and makes a [`Watcher`] for each team of blocks that runs. A watcher is called
//! from one thread, in the order in which its team does things, so it needs no locks.

mod issue;

use std::ops::Range;

pub use issue::{Issue, LaneAccess, Places};

use crate::engine::gang::Gang;
use crate::engine::grid::{Grid, STACK_TOP};
use crate::engine::masks::{Bits, Masks};
use crate::engine::team::{Context, Team};
use crate::fault::{AccessKind, Space};

pub trait Observer: Sync {
    /// A watcher, which is used for one team after another.
    fn watcher(&self) -> Box<dyn Watcher + '_>;

    /// For each index of the [`Program`](crate::Program), the classes of that instruction, one to a bit. Watchers see
    /// the first class until they [ask](Attention::classes) for others, and may be shown more. `None` stands for all.
    fn classes(&self) -> Option<&[u8]> {
        None
    }

    /// Whether an access to the driver's part of shared memory is to fault, unless the code asks where that is.
    fn is_strict(&self) -> bool {
        false
    }
}

pub trait Watcher {
    /// A team starts: one block, several small ones, or a cluster.
    fn start(&mut self, _team: &TeamView<'_>) {}

    fn before(&mut self, dispatch: &Dispatch<'_>) -> Attention;

    /// The instruction has run, and some watcher has asked for [`Attention::after`].
    fn after(&mut self, _dispatch: &Dispatch<'_>) {}

    /// All the team's threads have exited.
    fn finish(&mut self) {}
}

/// What a watcher wants to see next.
#[derive(Clone, Copy, Debug, Default)]
pub struct Attention {
    /// This instruction again, once it has run.
    pub after: bool,
    /// The [classes](Observer::classes) of instructions to show from now on, besides the first.
    pub classes: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BlockId {
    pub index: [u32; 3],
    /// Its place in the order of the grid. Those of a team are consecutive.
    pub serial: u64,
}

/// The blocks that run together on one host thread. Their warps are numbered block after block.
pub struct TeamView<'a> {
    grid: &'a Grid<'a>,
    team: &'a Team,
}

impl TeamView<'_> {
    pub fn blocks(&self) -> impl Iterator<Item = BlockId> {
        let blocks = self.team.blocks.iter().take((self.grid.blocks - self.team.blocks[0].serial) as usize);
        blocks.map(|block| BlockId { index: block.index, serial: block.serial })
    }

    /// How many blocks the launch's teams have. The last may have fewer.
    pub fn capacity(&self) -> usize {
        self.grid.blocks_per_team
    }

    /// The local address above each thread's stack.
    pub fn stack_top(&self) -> u32 {
        STACK_TOP
    }

    /// Where the host has the shared memory of the first block, and the distance to that of the next.
    pub fn shared_memory(&self) -> (*mut u8, usize) {
        (self.team.shared_start, self.team.shared_stride)
    }

    /// The offsets in a block's shared memory that do not fault.
    pub fn shared_bounds(&self) -> Range<u32> {
        self.grid.shared_start..self.grid.shared_bytes
    }
}

/// Part of what an instruction did whose addresses are not in registers: a bulk copy, or a warpgroup's product.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Indirect {
    Access {
        kind: AccessKind,
        space: Space,
        address: u64,
        size: u32,
    },
    /// The stores since the last of these count for the transaction barrier at this shared address.
    Completion(u32),
}

/// Some warps of a team at one instruction.
pub struct Dispatch<'a> {
    context: &'a Context<'a>,
    gang: &'a Gang,
    index: u32,
    lanes: &'a Masks,
    active: &'a Masks,
    warps: u8,
}

impl<'a> Dispatch<'a> {
    /// The instruction's index in the [`Program`](crate::Program).
    #[inline]
    pub fn index(&self) -> u32 {
        self.index
    }

    #[inline]
    pub fn issues(&self) -> impl Iterator<Item = Issue<'_>> {
        Bits(self.warps.into()).map(|warp| Issue { dispatch: self, warp })
    }
}

/// The watchers of one team. There are none in a launch without observers.
#[derive(Default)]
pub(crate) struct Watchers<'a> {
    each: Vec<Box<dyn Watcher + 'a>>,
    watched: Option<&'a [u8]>,
    attention: Attention,
    /// What `watched` was before the last of `each` joined as a guest, if it did.
    without_guest: Option<Option<&'a [u8]>>,
}

impl<'a> Watchers<'a> {
    pub fn new(observers: &[&'a dyn Observer]) -> Self {
        let watched = if let [only] = observers { only.classes() } else { None };
        Self { each: observers.iter().map(|&it| it.watcher()).collect(), watched, ..Self::default() }
    }

    /// Lets a watcher of the executor's own see every instruction from now on, or sends it away.
    pub fn set_guest(&mut self, guest: Option<Box<dyn Watcher + 'a>>) {
        if let Some(watched) = self.without_guest.take() {
            self.each.pop();
            self.watched = watched;
        }
        if let Some(guest) = guest {
            self.each.push(guest);
            self.without_guest = Some(self.watched.take());
        }
    }

    pub fn is_empty(&self) -> bool {
        self.each.is_empty()
    }

    pub fn start(&mut self, grid: &Grid<'_>, team: &Team) {
        self.attention = Attention::default();
        self.each.iter_mut().for_each(|watcher| watcher.start(&TeamView { grid, team }));
    }

    pub fn finish(&mut self) {
        self.each.iter_mut().for_each(|watcher| watcher.finish());
    }

    #[inline(always)]
    pub fn wants(&self, index: u32) -> bool {
        self.watched.is_none_or(|classes| classes[index as usize] & (self.attention.classes | 1) != 0)
    }

    /// Shows an instruction that is about to run, and says whether to show it afterwards too.
    #[inline(never)]
    pub fn before(&mut self, gang: &Gang, context: &mut Context<'_>, index: u32, warps: &Warps) -> bool {
        context.worker.indirect.get_or_insert_default().clear();
        self.attention = Attention::default();
        for watcher in &mut self.each {
            let Attention { after, classes } = watcher.before(&warps.at(gang, context, index));
            self.attention.after |= after;
            self.attention.classes |= classes;
        }
        self.attention.after
    }

    #[inline(never)]
    pub fn after(&mut self, gang: &Gang, context: &Context<'_>, index: u32, warps: &Warps) {
        self.each.iter_mut().for_each(|watcher| watcher.after(&warps.at(gang, context, index)));
    }
}

/// Who runs an instruction.
pub(crate) struct Warps {
    pub set: u8,
    pub lanes: Masks,
    /// The lanes whose guard held before it ran.
    pub active: Masks,
}

impl Warps {
    fn at<'a>(&'a self, gang: &'a Gang, context: &'a Context<'a>, index: u32) -> Dispatch<'a> {
        Dispatch { context, gang, index, lanes: &self.lanes, active: &self.active, warps: self.set }
    }
}
