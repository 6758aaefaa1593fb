//! NVIDIA's instruction sets as data.
//!
//! An [`Instruction`] says what to do and is the same for every encoding. A [`Target`] turns it into bits and text
//! and back, and answers what one architecture allows.

mod arch;
mod control;
mod encoding;
mod error;
mod form;
mod instruction;
mod modifiers;
mod older;
mod op;
mod operand;
mod registers;
mod target;
mod timing;
mod verify;
mod volta;

pub use arch::{Arch, DriverConstants, Limits};
pub use control::Control;
pub use encoding::Encoding;
pub use error::Error;
pub use form::Spelling;
pub use instruction::{Instruction, MAX_OPERANDS};
pub use modifiers::*;
pub use op::Op;
pub use operand::{Operand, OperandKind, SpecialRegister, Swizzle};
pub use registers::{Access, RegisterFile};
pub use target::Target;
pub use timing::{COUNTER_DELAY, MAX_DISTANCE, Pipe, Queue, Timing};
pub use verify::{Dependence, Fault, Hazard};
