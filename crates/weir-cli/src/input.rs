//! Reading the YAML files that commands are given.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use weir_policy::{Diagnostic, Policy};
use weir_yaml::MAX_BYTES;

use crate::output::{self, Rendered};

#[derive(Clone, PartialEq)]
pub struct Source {
    pub path: PathBuf,
    pub text: String,
}

/// Opens a file, or standard input for `-`.
pub fn open(path: &Path) -> Result<Box<dyn Read + Send>> {
    if path == "-" {
        return Ok(Box::new(io::stdin()));
    }
    Ok(Box::new(
        File::open(path).with_context(|| cannot_read(path))?,
    ))
}

pub fn cannot_read(path: &Path) -> String {
    format!("cannot read {}", path.display())
}

impl Source {
    pub fn read(path: &Path) -> Result<Self> {
        Self::read_within(path, MAX_BYTES)
    }

    pub fn read_within(path: &Path, most_bytes: usize) -> Result<Self> {
        let name = path.display();
        let mut bytes = Vec::new();
        let read = open(path)?
            .take(most_bytes as u64 + 1)
            .read_to_end(&mut bytes);
        read.with_context(|| cannot_read(path))?;
        ensure!(
            bytes.len() <= most_bytes,
            "{name} is larger than {} MiB",
            most_bytes >> 20
        );
        let text = String::from_utf8(bytes).map_err(|error| {
            let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            let line = valid.split(|byte| *byte == b'\n').count();
            anyhow!("{name} is not UTF-8 text (line {line}); save it as UTF-8")
        })?;
        Ok(Self {
            path: path.to_owned(),
            text,
        })
    }

    /// Runs a parser on the text. Its diagnostics become an error that shows their lines.
    pub fn parse<T>(&self, parser: impl FnOnce(&str) -> Result<T, Vec<Diagnostic>>) -> Result<T> {
        let colour = output::has_colour(&io::stderr());
        parser(&self.text).map_err(|errors| Rendered(self.render(&errors, colour)).into())
    }

    pub fn render(&self, diagnostics: &[Diagnostic], colour: bool) -> String {
        weir_yaml::render(
            diagnostics,
            &self.text,
            &self.path.display().to_string(),
            colour,
        )
    }
}

/// A policy to simulate or replay.
pub fn policy(path: &Path) -> Result<Policy> {
    Source::read(path)?.parse(weir_policy::parse_to_rehearse)
}
