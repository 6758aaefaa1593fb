//! Portable IR to machine code.
