//! The commands as a user runs them, with no vendor tool.

mod link;
mod run;
mod sandbox;
