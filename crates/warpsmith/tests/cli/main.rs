//! The commands as a user runs them, with no vendor tool.

mod compile;
mod launch;
mod link;
mod run;
mod sandbox;
