//! The policy file that the page follows, and may save.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::input::Source;

const BOM: &str = "\u{feff}";

pub struct PolicyFile(pub PathBuf);

pub struct Reading {
    pub text: Result<String>,
    /// Names what was read, so that a save can tell whether the file has changed since. Absent if
    /// the file holds something that the page was not shown, and so must not replace.
    pub version: Option<String>,
}

impl PolicyFile {
    pub fn read(&self) -> Reading {
        let text = Source::read(&self.0).map(|source| source.text);
        let version = match &text {
            Ok(text) => {
                let mut hasher = DefaultHasher::new();
                text.hash(&mut hasher);
                Some(format!("{:x}", hasher.finish()))
            }
            Err(_) => matches!(self.0.try_exists(), Ok(false)).then(|| "missing".into()),
        };
        Reading { text, version }
    }

    /// Keeps the line endings and byte-order mark of `old`.
    pub fn write(&self, text: &str, old: &str) -> Result<()> {
        let mut text = text.trim_start_matches(BOM).replace("\r\n", "\n");
        if old.contains("\r\n") {
            text = text.replace('\n', "\r\n");
        }
        if old.starts_with(BOM) {
            text.insert_str(0, BOM);
        }
        replace(&self.0, &text).with_context(|| format!("cannot save {}", self.0.display()))
    }
}

/// In one step, so that `weir run` never reads half a policy. A symbolic link is followed.
fn replace(path: &Path, text: &str) -> Result<()> {
    let Ok(target) = path.canonicalize() else {
        return Ok(fs::write(path, text)?);
    };
    let permissions = fs::metadata(&target)?.permissions();
    ensure!(!permissions.readonly(), "it is read-only");
    let mut new = tempfile::NamedTempFile::new_in(target.parent().unwrap_or(&target))?;
    new.write_all(text.as_bytes())?;
    new.as_file().set_permissions(permissions)?;
    new.as_file().sync_all()?;
    new.persist(target)?;
    Ok(())
}
