//! A directory of configuration that Envoy watches, for `weir run` and `weir export envoy --dir`.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use weir_deploy::{Deployment, MODULE_FILE, Options};

pub struct ConfigDir(pub PathBuf);

impl ConfigDir {
    pub fn options(&self, options: Options) -> Options {
        Options {
            filter: self.path("weir_filter.wasm"),
            module_dir: (options.module_dir.as_ref()).map(|_| self.0.display().to_string()),
            watched_dir: Some(self.0.display().to_string()),
            ..options
        }
    }

    /// The Wasm filter, or the native module.
    pub fn write_filter(&self, options: &Options) -> Result<()> {
        match options.module_dir {
            Some(_) => self.replace(&self.path(MODULE_FILE), filter(true)?),
            None => self.replace(&options.filter, filter(false)?),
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

pub fn filter(is_native: bool) -> Result<&'static [u8]> {
    let (filter, name) = match is_native {
        true => (
            weir_assets::MODULE,
            "native module, which is only for Linux",
        ),
        false => (weir_assets::FILTER, "filter"),
    };
    ensure!(
        !filter.is_empty(),
        "this build has no {name}; run `cargo xtask build`"
    );
    Ok(filter)
}
