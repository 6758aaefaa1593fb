//! The description of one GPU.
