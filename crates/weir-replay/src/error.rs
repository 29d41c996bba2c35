//! Why a log cannot be replayed at all. A single bad line is not an error; it is counted.

use std::{fmt, io};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(pub String);

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self(format!(
            "cannot use the temporary file that sorts the log: {error}"
        ))
    }
}

/// Bytes from a log, made short and safe for a message.
pub(crate) fn quote(bytes: &[u8]) -> String {
    weir_yaml::quote(&String::from_utf8_lossy(bytes))
}
