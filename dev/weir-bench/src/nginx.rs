//! An upstream that is much faster than the proxy in front of it.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr, TcpStream};

use tempfile::TempDir;
use tokio::process::{Child, Command};
use weir_e2e::{eventually, tools};

use crate::cores::{self, Side};

/// Serves its files under `/files/`, and a two-byte reply everywhere else.
pub struct Nginx {
    pub address: SocketAddr,
    _process: Child,
    _dir: TempDir,
}

impl Nginx {
    pub async fn start(files: &[(&str, &str)]) -> Self {
        let dir = TempDir::with_prefix("weir-nginx-").expect("a temporary directory");
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, tools::free_port()));
        let config = include_str!("nginx.conf").replace("ADDRESS", &address.to_string());
        fs::write(dir.path().join("nginx.conf"), config).expect("a written file");
        fs::create_dir(dir.path().join("files")).expect("a directory");
        for (name, content) in files {
            fs::write(dir.path().join("files").join(name), content).expect("a written file");
        }
        let process = Command::new("nginx")
            .args(["-e", "stderr", "-c", "nginx.conf", "-p"])
            .arg(dir.path())
            .kill_on_drop(true)
            .spawn()
            .expect("nginx to start");
        cores::pin(process.id().expect("a running nginx"), Side::Load);
        eventually("nginx", async || TcpStream::connect(address).is_ok()).await;
        Self {
            address,
            _process: process,
            _dir: dir,
        }
    }
}
