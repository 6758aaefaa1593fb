//! Errors, and their places in the text.

/// Why some PTX was refused. Lines and columns count from 1.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}, column {column}: {message}")]
pub struct Error {
    pub line: u32,
    pub column: u32,
    pub message: String,
}

/// An error at a byte offset. It is boxed to keep results small, and lines are counted only once it is final.
pub(crate) struct Fault(Box<(usize, String)>);

pub(crate) type Result<T> = std::result::Result<T, Fault>;

impl Fault {
    #[cold]
    pub fn new(offset: usize, message: std::fmt::Arguments) -> Self {
        Self(Box::new((offset, message.to_string())))
    }

    pub fn locate(self, text: &str) -> Error {
        let (offset, message) = *self.0;
        let before = &text[..text.floor_char_boundary(offset)];
        let line = memchr::memchr_iter(b'\n', before.as_bytes()).count() + 1;
        let column = before.chars().rev().take_while(|&character| character != '\n').count() + 1;
        Error { line: line as u32, column: column as u32, message }
    }
}

/// Returns an error at an offset.
macro_rules! fail {
    ($offset:expr, $($message:tt)*) => {
        return Err($crate::error::Fault::new($offset, format_args!($($message)*)))
    };
}
pub(crate) use fail;
