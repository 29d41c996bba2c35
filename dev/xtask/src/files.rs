//! Copies that leave an unchanged file alone, so that what embeds it is not rebuilt.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use walkdir::WalkDir;

pub fn copy_file(from: &Path, to: &Path) -> Result<()> {
    let content = fs::read(from).with_context(|| format!("cannot read {}", from.display()))?;
    update(to, &content, |draft| fs::copy(from, draft).map(drop))
}

pub fn write(path: &Path, content: &[u8]) -> Result<()> {
    update(path, content, |draft| fs::write(draft, content))
}

fn update(
    path: &Path,
    content: &[u8],
    write: impl FnOnce(&Path) -> std::io::Result<()>,
) -> Result<()> {
    if fs::read(path).is_ok_and(|old| old == content) {
        return Ok(());
    }
    replace(path, write)
}

/// Makes `to` hold exactly the files of `from`.
pub fn copy_tree(from: &Path, to: &Path) -> Result<()> {
    let wanted = list(from)?;
    for file in &wanted {
        copy_file(&from.join(file), &to.join(file))?;
    }
    for stale in list(to)?.iter().filter(|file| !wanted.contains(file)) {
        fs::remove_file(to.join(stale))?;
    }
    Ok(())
}

pub fn link(original: &Path, link: &Path) -> Result<()> {
    replace(link, |draft| symlink(original, draft))
}

/// The files under a directory, relative to it and sorted.
pub fn list(directory: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in WalkDir::new(directory).sort_by_file_name() {
        let entry = entry?;
        if entry.file_type().is_file() {
            files.push(entry.path().strip_prefix(directory)?.to_owned());
        }
    }
    Ok(files)
}

/// Goes through a rename, which works even while the old file is running.
fn replace(path: &Path, write: impl FnOnce(&Path) -> std::io::Result<()>) -> Result<()> {
    let draft = path.with_extension(std::process::id().to_string());
    path.parent()
        .map_or(Ok(()), fs::create_dir_all)
        .and_then(|()| write(&draft))
        .and_then(|()| fs::rename(&draft, path))
        .with_context(|| format!("cannot write {}", path.display()))
}
