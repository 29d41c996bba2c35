//! A line of JSON for each change, in the ledger's log and in a file of their own.

use std::fs::{File, OpenOptions};
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};

use crate::log::log;

pub struct AuditLog(Option<File>);

impl AuditLog {
    pub fn open(path: Option<&Path>) -> Result<Self> {
        let open = |path: &Path| {
            let file = OpenOptions::new().create(true).append(true).open(path);
            file.with_context(|| format!("cannot write {}", path.display()))
        };
        Ok(Self(path.map(open).transpose()?))
    }

    pub fn write(&self, entry: &serde_json::Value) {
        log(entry);
        let line = format!("{entry}\n");
        if let Some(Err(error)) = self
            .0
            .as_ref()
            .map(|mut file| file.write_all(line.as_bytes()))
        {
            log(format_args!("error: cannot write the audit log: {error}"));
        }
    }
}
