//! Portable SSA and its target-independent passes.
