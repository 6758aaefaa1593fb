//! What an OpenMP program demands of its GPU.

/// clang lists a program's kernels, variables and `requires` directives here, as LLVM's `EntryTy`.
const SECTION: &[u8] = b"llvm_offload_entries";
const ENTRY_BYTES: usize = 56;
/// The lowest bytes of two fields, and the bits there that matter.
const FLAGS: usize = 12;
const IS_REQUIREMENT: u8 = 0x10;
const DATA: usize = 40;
const UNIFIED_SHARED_MEMORY: u8 = 0x8;

/// Whether this process's executable says `requires unified_shared_memory`. libomptarget does not tell the driver.
pub fn requires_unified_memory() -> bool {
    // SAFETY: the name ends with a zero.
    if unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"__tgt_register_lib".as_ptr()) }.is_null() {
        return false;
    }
    let program = std::fs::read("/proc/self/exe").unwrap_or_default();
    let mut entries = object::host_section(&program, SECTION).unwrap_or_default().chunks_exact(ENTRY_BYTES);
    entries.any(|entry| entry[FLAGS] == IS_REQUIREMENT && entry[DATA] & UNIFIED_SHARED_MEMORY != 0)
}
