//! Results go to standard output; errors and notes to standard error.

use std::io::{self, ErrorKind, IsTerminal, Write};
use std::{env, fmt};

use anyhow::{Context, Result};
use serde::Serialize;

/// An error that is already laid out for a terminal.
#[derive(Debug)]
pub struct Rendered(pub String);

impl fmt::Display for Rendered {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Rendered {}

pub fn has_colour(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// A reader that has had enough, such as `head`, is not an error.
pub fn print(content: impl AsRef<[u8]>) -> Result<()> {
    print_more(content).map(drop)
}

/// Says whether the reader wants more.
pub fn print_more(content: impl AsRef<[u8]>) -> Result<bool> {
    let mut stdout = io::stdout();
    match stdout
        .write_all(content.as_ref())
        .and_then(|()| stdout.flush())
    {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        written => written.map(|()| true).context("cannot write the output"),
    }
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    print(serde_json::to_string_pretty(value)? + "\n")
}

/// Unlike `eprintln!`, does not panic when the terminal has gone.
pub fn note(message: impl fmt::Display) {
    let _ = writeln!(io::stderr(), "{message}");
}

pub fn report(error: &anyhow::Error) {
    match error.downcast_ref::<Rendered>() {
        Some(rendered) => note(rendered),
        None => note(format_args!("error: {error:#}")),
    }
}

/// `1 limit`, `2 limits`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
