//! PTX text to portable IR.
