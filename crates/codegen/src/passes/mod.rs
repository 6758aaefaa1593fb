//! The passes over the machine IR that every target shares, in the order that they run.

pub mod converge;
pub mod dead_code;
mod divergence;
pub mod hoist;
pub mod layout;
pub mod liveness;
pub mod predicate;
pub mod schedule;
