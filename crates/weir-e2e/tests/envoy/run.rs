//! `weir run`, as a user runs it.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;
use weir_e2e::{Call, Connection, Upstream, eventually, tools};

struct Run {
    child: Child,
    dir: TempDir,
}

impl Run {
    async fn start(policy: &str, upstream: &Upstream) -> (Self, SocketAddr) {
        let dir = TempDir::new().unwrap();
        fs::write(dir.path().join("policy.yaml"), policy).unwrap();
        let child = Command::new(tools::weir())
            .current_dir(&dir)
            .args(["run", "policy.yaml", "--workers=4"])
            .args(["--listen=0", "--admin=0", "--report=0"])
            .arg(format!("--upstream={}", upstream.address()))
            .arg("--envoy")
            .arg(tools::envoy())
            .stdout(Stdio::null())
            .stderr(File::create(dir.path().join("messages")).unwrap())
            .spawn()
            .unwrap();
        let mut run = Self { child, dir };
        let rest = run.until_it_says("Weir is ready on http://").await;
        (run, rest.split(',').next().unwrap().parse().unwrap())
    }

    fn save(&self, policy: &str) {
        fs::write(self.dir.path().join("policy.yaml"), policy).unwrap();
    }

    /// Returns what follows the words.
    async fn until_it_says(&mut self, words: &str) -> String {
        let messages = || fs::read_to_string(self.dir.path().join("messages")).unwrap();
        eventually(words, async || {
            assert!(self.child.try_wait().unwrap().is_none(), "{}", messages());
            let text = messages();
            text.contains(words) && text.ends_with('\n')
        })
        .await;
        messages().split_once(words).unwrap().1.to_owned()
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            // A signal that it can handle, so that it ends its Envoy.
            let _ = Command::new("kill")
                .arg(self.child.id().to_string())
                .status();
            let _ = self.child.wait();
        }
    }
}

fn per_ip(limit: u32) -> String {
    format!("limits: [{{ name: ip, per: [ip], sliding_window: {{ limit: {limit}, window: 1h }} }}]")
}

#[tokio::test]
async fn a_save_reloads_and_a_bad_save_changes_nothing() {
    let upstream = Upstream::start().await;
    let (mut run, address) = Run::start(&per_ip(2), &upstream).await;
    let (connection, call) = (Connection::http1(address).await, Call::get("/"));
    assert_eq!(connection.send(&call).await.remaining("ip"), Some(1));

    run.save(&per_ip(50).replace("window:", "widow:"));
    run.until_it_says("widow").await;
    run.until_it_says("Not reloaded").await;
    assert_eq!(connection.send(&call).await.remaining("ip"), Some(0));
    assert_eq!(connection.send(&call).await.status, 429);

    run.save(&per_ip(5));
    run.until_it_says("Reloaded ").await;
    assert_eq!(connection.send(&call).await.remaining("ip"), Some(2));

    drop(run);
    assert!(std::net::TcpStream::connect(address).is_err());
}

#[tokio::test]
async fn a_caller_cannot_choose_its_own_address() {
    let upstream = Upstream::start().await;
    let (_run, address) = Run::start(&per_ip(1), &upstream).await;
    assert_eq!(Call::get("/").send(address).await.status, 200);
    for claimed in [
        "192.0.2.1",
        "192.0.2.8, 192.0.2.9",
        "2001:db8::1",
        "rubbish",
        "",
    ] {
        let call = Call::get("/").header("x-forwarded-for", claimed);
        let call = call.header("x-envoy-external-address", claimed);
        assert_eq!(call.send(address).await.status, 429, "{claimed}");
    }
    if cfg!(target_os = "linux") {
        let neighbour = Connection::http1_from([127, 0, 0, 2].into(), address).await;
        assert_eq!(neighbour.send(&Call::get("/")).await.status, 200);
    }
}
