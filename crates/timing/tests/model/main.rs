mod core;
mod failures;
mod harness;
mod policies;
mod synchronisation;
