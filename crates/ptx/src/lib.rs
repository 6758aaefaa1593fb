//! PTX text to portable IR.
//!
//! One quick pass reads the module's declarations and steps over function bodies. The bodies are then lowered in
//! parallel, straight from text to SSA, with no tree in between.

mod body;
mod constant;
mod cursor;
mod declarator;
mod error;
mod header;
mod initialiser;
mod instructions;
mod module;
mod types;

pub use error::Error;

/// The newest PTX version whose instructions are known, as major and minor. Newer text is read as far as it uses them.
pub const VERSION: (u32, u32) = (8, 8);

/// How deep braces and parentheses may nest.
const MAX_NESTING: usize = 256;

/// Offsets into the text are 32 bits wide.
const MAX_TEXT_BYTES: usize = 1 << 31;

/// Reads a module. With several faults, the error is the same for any number of threads.
pub fn parse(bytes: &[u8]) -> Result<ir::Module, Error> {
    parse_for(bytes, &|_| 0)
}

/// As [`parse`], given where the GPU has a kernel's parameters, from the module's own `.target`. A parameter's alignment
/// holds for its address there, and not for its offset.
pub fn parse_for(bytes: &[u8], parameter_start: &dyn Fn(ir::Target) -> u32) -> Result<ir::Module, Error> {
    read(bytes, false, parameter_start)
}

/// As [`parse`], for built-in code, which may declare `.local` variables outside functions.
pub fn parse_library(bytes: &[u8]) -> Result<ir::Module, Error> {
    read(bytes, true, &|_| 0)
}

fn read(bytes: &[u8], is_library: bool, parameter_start: &dyn Fn(ir::Target) -> u32) -> Result<ir::Module, Error> {
    if bytes.len() > MAX_TEXT_BYTES {
        return Err(Error { line: 1, column: 1, message: "the PTX is larger than the limit of 2 GiB".into() });
    }
    // `from_utf8` is much the faster on valid text.
    let text = str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Into::into);
    let text = text.trim_start_matches('\u{feff}').trim_end_matches(['\0', '\r', '\n']);
    module::parse(text, is_library, parameter_start).map_err(|fault| fault.locate(text))
}
