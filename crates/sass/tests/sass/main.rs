//! The instruction tables and the verifier, with no vendor tool.

mod forms;
mod hazards;
