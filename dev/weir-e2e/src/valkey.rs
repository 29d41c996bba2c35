//! Valkey servers: alone, as a cluster, and under Sentinel.

use std::fs;
use std::process::Command;

use futures_util::future::join_all;
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::{Process, eventually, patiently, tools};

const READY: &str = "Ready to accept connections";

pub struct Valkey {
    pub process: Process,
    pub port: u16,
    /// What `$TLS_PORT` in its configuration stands for.
    pub tls_port: u16,
}

impl Valkey {
    /// With these further lines of configuration. It saves nothing unless they say so.
    pub async fn start(config: &str) -> Self {
        Self::launch(&[], READY, &format!("save \"\"\n{config}")).await
    }

    /// Three primaries, each with a third of the slots.
    pub async fn cluster(config: &str) -> Vec<Self> {
        let config = format!(
            "cluster-enabled yes\ncluster-require-full-coverage no\ncluster-port $BUS_PORT\n{config}"
        );
        let nodes = join_all([&config[..]; 3].map(Self::start)).await;
        let myself = nodes[0].ask("CLUSTER NODES").await;
        let bus = myself.split(['@', ',', ' ']).nth(2).expect("a bus port");
        for (node, slots) in nodes.iter().zip(["0 5460", "5461 10922", "10923 16383"]) {
            let port = nodes[0].port;
            let join =
                format!("CLUSTER ADDSLOTSRANGE {slots}\r\nCLUSTER MEET 127.0.0.1 {port} {bus}");
            node.ask(&join).await;
        }
        for node in &nodes {
            node.until("CLUSTER INFO", "cluster_state:ok").await;
        }
        nodes
    }

    /// A sentinel that watches the server at this port as `main`, and needs no other to agree.
    pub async fn sentinel(primary: u16, config: &str) -> Self {
        let config = format!(
            "sentinel monitor main 127.0.0.1 {primary} 1\n\
             sentinel down-after-milliseconds main 1000\nsentinel failover-timeout main 3000\n{config}"
        );
        Self::launch(&["--sentinel"], "+monitor", &config).await
    }

    async fn launch(args: &[&str], ready: &str, config: &str) -> Self {
        loop {
            let [port, tls_port, bus_port] = [(); 3].map(|()| tools::free_port());
            let dir = TempDir::with_prefix("weir-valkey-").expect("a directory");
            let config = format!("bind 127.0.0.1\nport {port}\n{config}\n")
                .replace("$TLS_PORT", &tls_port.to_string())
                .replace("$BUS_PORT", &bus_port.to_string());
            fs::write(dir.path().join("valkey.conf"), config).expect("a written file");
            let mut command = Command::new(tools::valkey());
            command.arg("./valkey.conf").args(args);
            let mut process = Process::spawn_in(command, dir);
            match process.until_it_says(ready).await {
                Ok(_) => {
                    return Self {
                        process,
                        port,
                        tls_port,
                    };
                }
                Err(log) => assert!(log.contains("Address already in use"), "{log}"),
            }
        }
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    /// After SIGKILL, on the same port and with whatever it saved.
    pub async fn restart(&mut self) {
        self.process.restart();
        self.process.until_it_says(READY).await.expect("a restart");
    }

    /// Sends inline commands, and returns the replies as they came.
    pub async fn ask(&self, commands: &str) -> String {
        const END: &str = "end-of-replies";
        let exchange = async {
            let mut stream = TcpStream::connect(("127.0.0.1", self.port)).await?;
            stream
                .write_all(format!("{commands}\r\nPING {END}\r\n").as_bytes())
                .await?;
            let mut reply = Vec::new();
            while !String::from_utf8_lossy(&reply).contains(END) {
                assert!(stream.read_buf(&mut reply).await? > 0, "Valkey hung up");
            }
            std::io::Result::Ok(String::from_utf8_lossy(&reply).into_owned())
        };
        patiently(commands, exchange).await.expect("a reply")
    }

    pub async fn until(&self, command: &str, says: &str) {
        eventually(says, async || self.ask(command).await.contains(says)).await;
    }
}
