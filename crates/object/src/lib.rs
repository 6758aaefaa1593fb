//! Cubin and fatbin files.
