//! Tar files that record nothing of who built them or when, so that equal contents give an equal digest.

use std::io::Write;
use std::path::Path;

use anyhow::Result;
use flate2::Compression;
use flate2::write::GzEncoder;
use sha2::{Digest, Sha256};

/// The start of 2026. GNU tar warns of a time of zero.
const MODIFIED: u64 = 1_767_225_600;

pub struct Archive(tar::Builder<Vec<u8>>);

impl Archive {
    pub fn new() -> Self {
        Self(tar::Builder::new(Vec::new()))
    }

    pub fn add_file(&mut self, path: impl AsRef<Path>, content: &[u8]) -> Result<()> {
        self.add(path.as_ref(), content, 0o644)
    }

    pub fn add_program(&mut self, path: impl AsRef<Path>, content: &[u8]) -> Result<()> {
        self.add(path.as_ref(), content, 0o755)
    }

    pub fn add_directory(&mut self, path: &Path, mode: u32, owner: u64) -> Result<()> {
        let mut header = header(mode, owner);
        header.set_entry_type(tar::EntryType::Directory);
        Ok(self.0.append_data(&mut header, path, &[][..])?)
    }

    fn add(&mut self, path: &Path, content: &[u8], mode: u32) -> Result<()> {
        let mut header = header(mode, 0);
        header.set_size(content.len() as u64);
        Ok(self.0.append_data(&mut header, path, content)?)
    }

    pub fn finish(self) -> Result<Vec<u8>> {
        Ok(self.0.into_inner()?)
    }
}

fn header(mode: u32, owner: u64) -> tar::Header {
    let mut header = tar::Header::new_gnu();
    header.set_size(0);
    header.set_mode(mode);
    header.set_mtime(MODIFIED);
    header.set_uid(owner);
    header.set_gid(owner);
    header
}

pub fn gzip(content: &[u8]) -> Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(content)?;
    Ok(encoder.finish()?)
}

pub fn sha256(content: &[u8]) -> String {
    format!("{:x}", Sha256::digest(content))
}
