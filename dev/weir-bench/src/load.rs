//! One second of closed-loop load, from wrk or h2load.

use std::net::SocketAddr;
use std::process::Stdio;

use tokio::process::Command;

use crate::cores::{self, Side};

const CONNECTIONS: u64 = 32;

#[derive(Clone, Copy)]
pub struct Load {
    pub path: &'static str,
    /// Requests take turns among this many values of `x-key`.
    pub keys: u64,
    /// h2load cannot vary a header, so HTTP/2 load has one key.
    pub http2: bool,
}

impl Default for Load {
    fn default() -> Self {
        Self {
            path: "/api/items",
            keys: 10_000,
            http2: false,
        }
    }
}

pub struct Sent {
    pub answered: u64,
    /// Answered with a status of 400 or more.
    pub refused: u64,
    pub seconds: f64,
}

impl Load {
    /// `earlier` is how many requests were answered in earlier calls, so that the keys go on from there.
    pub async fn send(&self, to: SocketAddr, earlier: u64) -> Sent {
        let url = format!("http://{to}{}", self.path);
        let (sent, output) = if self.http2 {
            let mut h2load = Command::new("h2load");
            h2load.args(["-D1", "-c4", &format!("-m{}", CONNECTIONS / 4)]);
            let output = run(h2load.args(["-H", "x-key: user-00000000", &url])).await;
            (read_h2load(&output), output)
        } else {
            let mut wrk = Command::new("wrk");
            wrk.args(["-d1s", "-t1", &format!("-c{CONNECTIONS}"), "-s"]);
            wrk.args([
                concat!(env!("CARGO_MANIFEST_DIR"), "/src/keys.lua"),
                &url,
                "--",
            ]);
            let output = run(wrk.args([self.keys, earlier].map(|n| n.to_string()))).await;
            (read_wrk(&output), output)
        };
        let sent = sent.filter(|sent| sent.answered > 0);
        sent.unwrap_or_else(|| panic!("the load failed: {output}"))
    }
}

async fn run(command: &mut Command) -> String {
    let child = command.stdout(Stdio::piped()).kill_on_drop(true).spawn();
    let child = child.expect("the load generator to start");
    cores::pin(child.id().expect("a running process"), Side::Load);
    let output = child
        .wait_with_output()
        .await
        .expect("the load generator's output");
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// The whole numbers on the line that starts with `label`.
fn numbers<const N: usize>(output: &str, label: &str) -> Option<[u64; N]> {
    let line = output.lines().find_map(|line| line.strip_prefix(label))?;
    let numbers: Vec<_> = line
        .split(' ')
        .filter_map(|word| word.parse().ok())
        .collect();
    numbers.try_into().ok()
}

fn read_wrk(output: &str) -> Option<Sent> {
    let [answered, refused, micros] = numbers(output, "result")?;
    Some(Sent {
        answered,
        refused,
        seconds: micros as f64 / 1e6,
    })
}

fn read_h2load(output: &str) -> Option<Sent> {
    let [ok, moved, refused, failed] = numbers(output, "status codes:")?;
    Some(Sent {
        answered: ok + moved + refused + failed,
        refused: refused + failed,
        seconds: 1.0,
    })
}
