//! What a release is made of: an archive for people, and an image of the filter for clusters.

mod archive;
mod image;

use std::env::consts::{ARCH, OS};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use crate::build::{self, Part, Profile};
use crate::files;
use crate::workspace::Workspace;
use archive::{Archive, gzip, sha256};

const VERSION: &str = env!("CARGO_PKG_VERSION");

pub fn run(workspace: &Workspace) -> Result<()> {
    build::parts(workspace, &[Part::Cli], Profile::Release)?;
    let dist = workspace.dist();
    let name = format!("weir-{VERSION}-{ARCH}-{OS}");
    let packages = [
        (
            format!("{name}.tar.gz"),
            release(workspace, Path::new(&name))?,
        ),
        (
            format!("weir-filter-{VERSION}.oci.tar"),
            image::of_filter(&read(&workspace.filter())?)?,
        ),
    ];
    let mut sums = String::new();
    for (file, content) in &packages {
        fs::write(dist.join(file), content)?;
        sums += &format!("{}  {file}\n", sha256(content));
    }
    fs::write(dist.join("SHA256SUMS"), sums)?;

    let written = [
        "weir",
        "weir_filter.wasm",
        "web/",
        &packages[0].0,
        &packages[1].0,
        "SHA256SUMS",
    ];
    for file in written {
        println!("target/dist/{file}");
    }
    Ok(())
}

fn release(workspace: &Workspace, top: &Path) -> Result<Vec<u8>> {
    let (root, dist) = (&workspace.root, &workspace.dist());
    let mut archive = Archive::new();
    archive.add_program(top.join("weir"), &read(&dist.join("weir"))?)?;
    for (base, file) in [
        (dist, "weir_filter.wasm"),
        (root, "README.md"),
        (root, "CHANGELOG.md"),
        (root, "LICENSE"),
    ] {
        archive.add_file(top.join(file), &read(&base.join(file))?)?;
    }
    for (base, directory) in [
        (dist, "web"),
        (root, "docs"),
        (root, "envoy"),
        (root, "monitoring"),
        (root, "presets"),
    ] {
        for file in files::list(&base.join(directory))? {
            let file = Path::new(directory).join(file);
            archive.add_file(top.join(&file), &read(&base.join(&file))?)?;
        }
    }
    gzip(&archive.finish()?)
}

fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}
