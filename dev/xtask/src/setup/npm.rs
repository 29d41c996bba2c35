//! The playground's npm packages.

use std::fs;

use anyhow::{Context, Result};

use super::install_once;
use crate::workspace::{Run, Workspace};

pub fn packages(workspace: &Workspace) -> Result<()> {
    let web = workspace.web();
    let lock = fs::read_to_string(web.join("package-lock.json"))
        .context("cannot read web/package-lock.json")?;
    let stamp = web.join("node_modules/.installed");
    install_once("npm packages", &stamp, &lock, || {
        workspace.npm(&["ci", "--no-audit", "--no-fund"]).run()
    })
    .context(
        "the page's packages need Node.js 20.19 or later; install it, then run `npm ci` in web/",
    )
}
