//! Executes GPU machine code, whole warps at a time.
