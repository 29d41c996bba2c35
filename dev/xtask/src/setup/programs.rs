//! Programs of which any recent version will do. One already on the machine is linked rather than installed.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use super::{announce, cargo_install, conda_install};
use crate::files;
use crate::workspace::{Run, Workspace};

pub struct Program {
    /// Its name in `.tools/bin`.
    name: &'static str,
    /// Other names and places under which a machine may have it.
    aliases: &'static [&'static str],
    /// Tried in order.
    sources: &'static [Source],
    /// What a person runs when no source works.
    advice: &'static str,
}

enum Source {
    Conda(&'static str),
    Cargo(&'static str),
    /// Installs outside the checkout, so it comes last, and only for root.
    Debian(&'static str),
}

pub const WASM_PACK: Program = Program {
    name: "wasm-pack",
    aliases: &[],
    sources: &[
        Source::Conda("wasm-pack=0.14.0"),
        Source::Cargo("wasm-pack@0.14.0"),
    ],
    advice: "`cargo install --locked wasm-pack`",
};

pub const CHROMIUM: Program = Program {
    name: "chromium",
    aliases: &[
        "chromium-browser",
        "google-chrome",
        "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    ],
    sources: &[Source::Debian("chromium")],
    advice: "`sudo apt-get install chromium` or `brew install --cask google-chrome`",
};

pub const FIREFOX: Program = Program {
    name: "firefox",
    aliases: &[
        "firefox-esr",
        "/Applications/Firefox.app/Contents/MacOS/firefox",
    ],
    sources: &[Source::Debian("firefox-esr")],
    advice: "`sudo apt-get install firefox-esr` or `brew install --cask firefox`",
};

pub const GO: Program = Program {
    name: "go",
    aliases: &[],
    sources: &[Source::Debian("golang-go")],
    advice: "`sudo apt-get install golang-go` or `brew install go`",
};

pub const CHROMEDRIVER: Program = Program {
    name: "chromedriver",
    aliases: &[],
    sources: &[Source::Debian("chromium-driver")],
    advice: "`sudo apt-get install chromium-driver` or `brew install --cask chromedriver`",
};

pub const VALKEY: Program = Program {
    name: "valkey-server",
    aliases: &["redis-server"],
    sources: &[Source::Conda("valkey-server=9.1.0")],
    advice: "`sudo apt-get install redis-server` or `brew install valkey`",
};

pub const WRK: Program = Program {
    name: "wrk",
    aliases: &[],
    sources: &[Source::Conda("wrk"), Source::Debian("wrk")],
    advice: "`sudo apt-get install wrk`",
};

pub const H2LOAD: Program = Program {
    name: "h2load",
    aliases: &[],
    sources: &[Source::Debian("nghttp2-client")],
    advice: "`sudo apt-get install nghttp2-client`",
};

pub const NGINX: Program = Program {
    name: "nginx",
    aliases: &["/usr/sbin/nginx"],
    sources: &[Source::Conda("nginx")],
    advice: "`sudo apt-get install nginx-light`",
};

pub const CADDY: Program = Program {
    name: "caddy",
    aliases: &[],
    sources: &[Source::Conda("caddy"), Source::Debian("caddy")],
    advice: "`sudo apt-get install caddy` or `brew install caddy`",
};

pub const TRAEFIK: Program = Program {
    name: "traefik",
    aliases: &[],
    sources: &[Source::Conda("traefik")],
    advice: "`micromamba install -c conda-forge traefik` or `brew install traefik`",
};

pub const KUBERNETES: [Program; 3] = [
    Program {
        name: "etcd",
        aliases: &[],
        sources: &[Source::Conda("etcd"), Source::Debian("etcd-server")],
        advice: "`sudo apt-get install etcd-server`",
    },
    Program {
        name: "kube-apiserver",
        aliases: &[],
        sources: &[Source::Conda("kubernetes-server")],
        advice: "`micromamba install -c conda-forge kubernetes-server`",
    },
    Program {
        name: "kubectl",
        aliases: &[],
        sources: &[Source::Conda("kubernetes-client")],
        advice: "`micromamba install -c conda-forge kubernetes-client`",
    },
];

pub const PROMETHEUS: Program = Program {
    name: "prometheus",
    aliases: &[],
    sources: &[Source::Conda("prometheus"), Source::Debian("prometheus")],
    advice: "`sudo apt-get install prometheus`",
};

pub const SYSTEMD_ANALYZE: Program = Program {
    name: "systemd-analyze",
    aliases: &[],
    sources: &[Source::Debian("systemd")],
    advice: "`sudo apt-get install systemd`",
};

pub const HAPROXY: Program = Program {
    name: "haproxy",
    aliases: &["/usr/sbin/haproxy"],
    sources: &[Source::Debian("haproxy")],
    advice: "`sudo apt-get install haproxy` or `brew install haproxy`",
};

pub const TIME: Program = Program {
    name: "time",
    aliases: &[],
    sources: &[Source::Debian("time")],
    advice: "`sudo apt-get install time`",
};

impl Program {
    pub fn ensure(&self, workspace: &Workspace) -> Result<()> {
        let link = workspace.tool(self.name);
        if link.exists() {
            return Ok(());
        }
        let binary = self.find().map_or_else(|| self.install(workspace), Ok)?;
        if binary != link {
            files::link(&binary, &link)?;
        }
        Ok(())
    }

    fn find(&self) -> Option<PathBuf> {
        let mut names = [self.name].into_iter().chain(self.aliases.iter().copied());
        names.find_map(|name| which::which(name).ok())
    }

    fn install(&self, workspace: &Workspace) -> Result<PathBuf> {
        announce(self.name);
        for source in self.sources {
            match self.install_from(source, workspace) {
                Ok(binary) => return Ok(binary),
                Err(error) => eprintln!("{error:#}"),
            }
        }
        bail!("{} is missing; run {}", self.name, self.advice)
    }

    fn install_from(&self, source: &Source, workspace: &Workspace) -> Result<PathBuf> {
        match *source {
            Source::Conda(package) => {
                let prefix = workspace.tools.join(self.name);
                conda_install(workspace, &prefix, &[package])?;
                // nginx's entry in `bin` is a script that does not work through a link.
                let [daemon, program] = ["sbin", "bin"].map(|dir| prefix.join(dir).join(self.name));
                Ok(if daemon.exists() { daemon } else { program })
            }
            Source::Cargo(package) => {
                cargo_install(workspace, package)?;
                Ok(workspace.tool(self.name))
            }
            Source::Debian(package) => {
                apt_install(workspace, package)?;
                self.find()
                    .with_context(|| format!("{package} did not provide {}", self.name))
            }
        }
    }
}

pub fn apt_install(workspace: &Workspace, package: &str) -> Result<()> {
    ensure!(rustix::process::geteuid().is_root(), "apt-get needs root");
    let apt = |args: &[&str]| {
        let mut apt = workspace.command("apt-get");
        apt.env("DEBIAN_FRONTEND", "noninteractive");
        apt.arg("-qq").args(args).read()
    };
    apt(&["update"])?;
    apt(&["install", "--yes", "--no-install-recommends", package]).map(drop)
}
