//! Which of a divergent warp's paths issues, and where paths join.
//!
//! The executor runs paths one after another, in the order that `core.path_order` gives, and joins them where the code
//! says. A policy here may replay two of them in another order, or as one. Each lane keeps its own order, so no policy
//! can change a result.

use std::sync::Arc;

use exec::JumpsFirst;
use profile::PathOrder;

use crate::Cycle;

/// One of two paths that could go on.
#[derive(Clone, Copy, Debug)]
pub struct Path {
    /// Its next instruction. Indices rise with addresses within a function.
    pub index: u32,
    pub lanes: u32,
    /// When that can issue.
    pub ready: Cycle,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Choice {
    First,
    Second,
    /// Both issue as one instruction. They must be at the same one.
    Joined,
}

pub trait Reconvergence: Send + Sync {
    /// `first` is the path that the executor ran first.
    fn choose(&self, first: Path, second: Path) -> Choice;
}

struct Interleave;

impl Reconvergence for Interleave {
    fn choose(&self, first: Path, second: Path) -> Choice {
        if second.ready < first.ready { Choice::Second } else { Choice::First }
    }
}

struct LowestPc;

impl Reconvergence for LowestPc {
    fn choose(&self, first: Path, second: Path) -> Choice {
        match first.index.cmp(&second.index) {
            std::cmp::Ordering::Less => Choice::First,
            std::cmp::Ordering::Equal => Choice::Joined,
            std::cmp::Ordering::Greater => Choice::Second,
        }
    }
}

pub(crate) fn named(name: profile::Reconvergence) -> Option<Arc<dyn Reconvergence>> {
    match name {
        profile::Reconvergence::Barrier => None,
        profile::Reconvergence::Interleave => Some(Arc::new(Interleave)),
        profile::Reconvergence::LowestPc => Some(Arc::new(LowestPc)),
    }
}

/// Ties go to the earlier side.
pub(crate) fn jumps_first(order: PathOrder) -> Option<JumpsFirst> {
    match order {
        PathOrder::Earlier => None,
        PathOrder::Later => Some(|jump, fall| jump.0 > fall.0),
        PathOrder::Larger => Some(|jump, fall| (fall.1.count_ones(), jump.0) < (jump.1.count_ones(), fall.0)),
        PathOrder::Smaller => Some(|jump, fall| (jump.1.count_ones(), jump.0) < (fall.1.count_ones(), fall.0)),
    }
}
