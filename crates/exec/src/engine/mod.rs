//! The state of running blocks, and the loop that advances it.
//!
//! A grid is cut into teams of blocks, a team into gangs of warps, and a warp into paths of lanes.

pub(crate) mod block;
mod control;
pub(crate) mod convergence;
pub(crate) mod dispatch;
pub(crate) mod gang;
pub(crate) mod grid;
mod host_call;
pub(crate) mod masks;
pub(crate) mod operation;
pub(crate) mod paths;
pub(crate) mod registers;
pub(crate) mod stack;
pub(crate) mod step;
pub(crate) mod team;
