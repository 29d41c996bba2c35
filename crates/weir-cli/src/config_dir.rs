//! A directory of configuration that Envoy watches, for `weir run` and `weir export envoy --dir`.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use weir_deploy::{Deployment, Options};

pub struct ConfigDir(pub PathBuf);

impl ConfigDir {
    pub fn options(&self, options: Options) -> Options {
        Options {
            filter: self.path("weir_filter.wasm"),
            watched_dir: Some(self.0.display().to_string()),
            ..options
        }
    }

    pub fn write_policy(&self, deployment: &Deployment) -> Result<()> {
        let files = deployment.watched_files();
        files
            .iter()
            .try_for_each(|(path, content)| self.replace(path, content.to_string()))
    }

    pub fn path(&self, name: &str) -> String {
        self.0.join(name).display().to_string()
    }

    /// A rename is the only change that Envoy watches for.
    pub fn replace(&self, path: &str, content: impl AsRef<[u8]>) -> Result<()> {
        let draft = self.path(&format!(".draft-{}", std::process::id()));
        let written = fs::write(&draft, content).and_then(|()| fs::rename(&draft, path));
        written.with_context(|| format!("cannot write {path}"))
    }
}

pub fn filter() -> Result<&'static [u8]> {
    let filter = weir_assets::FILTER;
    ensure!(
        !filter.is_empty(),
        "this build has no filter; run `cargo xtask build`"
    );
    Ok(filter)
}
