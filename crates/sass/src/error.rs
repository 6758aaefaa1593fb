use crate::Arch;

/// Why a word, an instruction or a text was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("unsupported architecture `{0}`; the supported ones are {names}", names = Arch::ALL.map(|arch| arch.to_string()).join(", "))]
    UnknownArch(String),
    #[error("unknown {arch} instruction {word:#034x}")]
    UnknownWord { arch: Arch, word: u128 },
    #[error("{arch} cannot encode `{instruction}`: {reason}")]
    Unencodable { arch: Arch, instruction: String, reason: String },
    #[error("{size} bytes are not a whole number of {arch} instructions below 2 GB")]
    BadSize { arch: Arch, size: usize },
    #[error("{0}")]
    Syntax(String),
}
