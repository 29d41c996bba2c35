//! The ledger's log, on standard error.

use std::fmt::Display;
use std::io::{self, Write};

/// Unlike `eprintln!`, does not panic when the terminal has gone.
pub fn log(message: impl Display) {
    let _ = writeln!(io::stderr(), "{message}");
}
