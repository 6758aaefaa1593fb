//! One architecture's view of the instruction set.

use crate::{Arch, Error, Instruction, Op, OperandKind};

/// Encodes, decodes, prints and parses for one architecture. `pc` is always a byte offset from the section's start.
pub struct Target {
    arch: Arch,
}

impl Target {
    pub const INSTRUCTION_BYTES: u32 = 16;

    pub fn of(arch: Arch) -> &'static Target {
        static TARGETS: std::sync::LazyLock<[Target; Arch::ALL.len()]> =
            std::sync::LazyLock::new(|| Arch::ALL.map(|arch| Target { arch }));
        &TARGETS[Arch::ALL.partition_point(|&other| other < arch)]
    }

    pub fn arch(&self) -> Arch {
        self.arch
    }

    /// `word` is the instruction's 16 bytes, little-endian.
    pub fn decode(&self, word: u128, _pc: u32) -> Result<Instruction, Error> {
        Err(Error::UnknownWord { arch: self.arch, word })
    }

    pub fn encode(&self, instruction: &Instruction, _pc: u32) -> Result<u128, Error> {
        let instruction = format!("{:?}", instruction.op);
        Err(Error::Unencodable { arch: self.arch, instruction, reason: "it has no form".into() })
    }

    /// The instruction as nvdisasm prints it, without the semicolon.
    pub fn print(&self, instruction: &Instruction, _pc: u32) -> String {
        format!("{:?}", instruction.op)
    }

    /// Reads what [`Target::print`] writes.
    pub fn parse(&self, text: &str, _pc: u32) -> Result<Instruction, Error> {
        Err(Error::Syntax(format!("unknown instruction `{text}`")))
    }

    /// Whether the architecture has the op at all.
    pub fn has(&self, _op: Op) -> bool {
        false
    }

    /// Whether the op has a form on uniform registers.
    pub fn has_uniform(&self, _op: Op) -> bool {
        false
    }

    /// Whether ptxas is known to put an operand of this kind in `slot` of the op's per-lane form. At most one source
    /// of an arithmetic op may be an immediate, a constant or a uniform register.
    pub fn accepts(&self, _op: Op, _slot: usize, _kind: OperandKind) -> bool {
        false
    }
}
