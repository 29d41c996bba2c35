//! What a release is made of: an archive for people, and images of the filter and of `weir` for clusters.

mod archive;
mod image;
mod rootfs;

use std::env::consts::{ARCH, OS};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use crate::build::{self, Part, Profile};
use crate::files;
use crate::workspace::Workspace;
use archive::{Archive, gzip, sha256};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Of the archive, and of the folder in it.
pub fn archive_name() -> String {
    format!("weir-{VERSION}-{ARCH}-{OS}")
}

pub fn image_name() -> String {
    format!("weir-{VERSION}-{ARCH}.oci.tar")
}

pub fn run(workspace: &Workspace, builds: bool) -> Result<()> {
    if builds {
        build::parts(workspace, &[Part::Cli], Profile::Release)?;
    }
    let dist = workspace.dist();
    let name = archive_name();
    let mut packages = vec![
        (
            format!("{name}.tar.gz"),
            release(workspace, Path::new(&name))?,
        ),
        (
            format!("weir-filter-{VERSION}.oci.tar"),
            image::of_filter(&read(&workspace.filter())?)?,
        ),
    ];
    if OS == "linux" {
        packages.push((image_name(), image::of_weir(&dist.join("weir"))?));
    }
    let mut sums = String::new();
    for (file, content) in &packages {
        fs::write(dist.join(file), content)?;
        sums += &format!("{}  {file}\n", sha256(content));
    }
    fs::write(dist.join("SHA256SUMS"), sums)?;

    let names = packages.iter().map(|(file, _)| file.as_str());
    for file in ["weir", "weir_filter.wasm", "web/"]
        .into_iter()
        .chain(cfg!(target_os = "linux").then_some("libweir.so"))
        .chain(names)
        .chain(["SHA256SUMS"])
    {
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
    if cfg!(target_os = "linux") {
        archive.add_file(top.join("libweir.so"), &read(&workspace.module())?)?;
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
