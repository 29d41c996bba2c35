//! The files of the image of `weir`: the program, and what it needs of this machine.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::archive::Archive;
use super::read;

pub const USER: u64 = 65_532;
pub const PROGRAM: &str = "/usr/local/bin/weir";
pub const DATA: &str = "/var/lib/weir";
/// Where Debian, Red Hat and SUSE keep the certificate authorities. The image has them in the first.
const AUTHORITIES: [&str; 3] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
];

pub fn layer(program: &Path) -> Result<Vec<u8>> {
    let mut programs = vec![(PathBuf::from(PROGRAM), read(program)?)];
    for library in libraries(program)? {
        programs.push((library.clone(), read(&library)?));
    }
    let authorities = AUTHORITIES.iter().find_map(|path| fs::read(path).ok());
    let files = [
        (
            AUTHORITIES[0],
            authorities
                .context("this machine has no certificate authorities; install ca-certificates")?,
        ),
        (
            "/etc/passwd",
            format!("weir:x:{USER}:{USER}::{DATA}:/sbin/nologin\n").into(),
        ),
        ("/etc/group", format!("weir:x:{USER}:\n").into()),
        ("/etc/nsswitch.conf", "hosts: files dns\n".into()),
    ];

    let mut layer = Archive::new();
    let paths = (programs.iter().map(|it| it.0.as_path()))
        .chain(files.iter().map(|it| Path::new(it.0)))
        .chain([Path::new(DATA)]);
    let parents = BTreeSet::from_iter(paths.flat_map(|path| path.ancestors().skip(1)));
    for parent in parents.into_iter().skip(1) {
        layer.add_directory(parent.strip_prefix("/")?, 0o755, 0)?;
    }
    layer.add_directory(Path::new(DATA).strip_prefix("/")?, 0o700, USER)?;
    layer.add_directory(Path::new("tmp"), 0o1777, 0)?;
    for (path, content) in &programs {
        layer.add_program(path.strip_prefix("/")?, content)?;
    }
    for (path, content) in &files {
        layer.add_file(Path::new(path).strip_prefix("/")?, content)?;
    }
    layer.finish()
}

/// With the dynamic loader.
fn libraries(program: &Path) -> Result<BTreeSet<PathBuf>> {
    let listed = Command::new("ldd")
        .arg(program)
        .output()
        .context("cannot run ldd")?;
    let text = String::from_utf8(listed.stdout)?;
    ensure!(!text.contains("not found"), "weir lacks a library:\n{text}");
    let paths = text.split_whitespace().filter(|word| word.starts_with('/'));
    Ok(paths.map(PathBuf::from).collect())
}
