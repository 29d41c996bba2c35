//! The private directory that holds Envoy's configuration while it runs.

use anyhow::{Context, Result};
use tempfile::TempDir;
use weir_deploy::Deployment;

use crate::config_dir::ConfigDir;

pub struct Files {
    pub dir: ConfigDir,
    _removed_on_drop: TempDir,
}

impl Files {
    pub fn new() -> Result<Self> {
        let dir = TempDir::with_prefix("weir-run-").context("cannot make a temporary directory")?;
        Ok(Self {
            dir: ConfigDir(dir.path().to_owned()),
            _removed_on_drop: dir,
        })
    }

    pub fn bootstrap(&self) -> String {
        self.dir.path("envoy.json")
    }

    /// Envoy writes this one.
    pub fn admin_address(&self) -> String {
        self.dir.path("admin-address")
    }

    pub fn install(&self, deployment: &Deployment) -> Result<()> {
        let dir = &self.dir;
        // An earlier start may have left an address that is now another Envoy's.
        dir.replace(&self.admin_address(), "")?;
        dir.write_filter(&deployment.options)?;
        dir.replace(&self.bootstrap(), deployment.bootstrap().to_string())?;
        dir.write_policy(deployment)
    }
}
