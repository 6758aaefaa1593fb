/// Why a file could not be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("not a {0}")]
    WrongFormat(&'static str),
    #[error("truncated or damaged {file}: {cause}")]
    Damaged { file: &'static str, cause: String },
    #[error("{0} is not supported")]
    Unsupported(String),
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub(crate) fn damaged(file: &'static str, cause: impl ToString) -> Self {
        Self::Damaged { file, cause: cause.to_string() }
    }
}
