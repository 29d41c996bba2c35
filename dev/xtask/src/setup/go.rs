//! The Go client that the page's tests compare with its model.

use std::path::Path;
use std::{env, fs};

use anyhow::{Context, Result};

use super::install_once;
use super::programs::{GO, apt_install};
use crate::workspace::{Run, Workspace};

const SOURCE: &str = "web/tests/clients/with_go.go";
const LIBRARY: &str = "src/github.com/hashicorp/go-retryablehttp";
const DEBIAN_PACKAGE: &str = "golang-github-hashicorp-go-retryablehttp-dev";
const DEBIAN_GOPATH: &str = "/usr/share/gocode";

pub fn client(workspace: &Workspace) -> Result<()> {
    let source = fs::read_to_string(workspace.root.join(SOURCE))?;
    let stamp = workspace.tools.join(".go-client");
    install_once("go-retryablehttp", &stamp, &source, || {
        GO.ensure(workspace)?;
        let has_library = |path: &String| Path::new(path).join(LIBRARY).exists();
        let gopath = env::var("GOPATH").ok().filter(has_library);
        let gopath = gopath.unwrap_or_else(|| DEBIAN_GOPATH.into());
        if !has_library(&gopath) {
            apt_install(workspace, DEBIAN_PACKAGE)?;
        }
        (workspace.command(workspace.tool("go")))
            .args(["build", "-o"])
            .args([workspace.tool("with_go"), SOURCE.into()])
            .envs([("GO111MODULE", "off"), ("CGO_ENABLED", "0")])
            .env("GOPATH", gopath)
            .env("GOCACHE", workspace.tools.join("go-cache"))
            .run()
    })
    .with_context(|| {
        format!("run `sudo apt-get install {DEBIAN_PACKAGE}`, or set GOPATH to hold {LIBRARY}")
    })
}
