//! `weir ledger` on stores that want TLS, a client's certificate and a password.

use std::fs;

use rcgen::SanType;
use tempfile::TempDir;
use weir_e2e::ledger_client::{LedgerClient, users};
use weir_e2e::{Ledger, Valkey};

use crate::support::certificates::Authority;

const STORE: &str = "WEIR_STORE_PASSWORD";
const SENTINEL: &str = "WEIR_SENTINEL_PASSWORD";

/// One certificate serves the servers and the ledger alike.
struct Pems(TempDir);

impl Pems {
    fn new() -> Self {
        let (dir, authority) = (TempDir::new().unwrap(), Authority::new());
        let identity = authority.issue("store", vec![SanType::IpAddress([127, 0, 0, 1].into())]);
        let from_windows = format!("\u{feff}{}", authority.pem().replace('\n', "\r\n"));
        for (name, pem) in [
            ("ca", authority.pem()),
            ("windows", from_windows),
            ("cert", identity.certificate),
            ("key", identity.key),
            ("stranger", Authority::new().pem()),
        ] {
            fs::write(dir.path().join(name), pem).unwrap();
        }
        Self(dir)
    }

    fn path(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }

    fn config(&self, more: &str) -> String {
        let [ca, cert, key] = ["ca", "cert", "key"].map(|name| self.path(name));
        format!(
            "tls-port $TLS_PORT\ntls-ca-cert-file {ca}\ntls-cert-file {cert}\ntls-key-file {key}\n{more}"
        )
    }

    async fn ledger(&self, url: &str, ca: &str, env: &[(&str, &str)]) -> Result<Ledger, String> {
        let [ca, cert, key] = [ca, "cert", "key"].map(|name| self.path(name));
        Ledger::start_with(url, |weir| {
            weir.args([
                "--store-ca",
                &ca,
                "--store-cert",
                &cert,
                "--store-key",
                &key,
            ]);
            weir.envs(env.iter().copied());
        })
        .await
    }
}

async fn assert_counts(ledger: Result<Ledger, String>, prefix: &str) {
    let (ledger, users) = (ledger.unwrap(), users(prefix, 20));
    assert_eq!(LedgerClient::new(&ledger, 2, 1).drain(&users).await, 40);
    assert!(!ledger.process.log().contains("hunter"));
}

#[track_caller]
fn assert_refused(ledger: Result<Ledger, String>, says: &str) {
    let log = ledger.err().expect(says);
    assert!(log.contains(says) && !log.contains("hunter"), "{log}");
}

#[tokio::test]
async fn a_server_is_checked_and_its_password_is_never_shown() {
    let pems = Pems::new();
    let store = Valkey::start(&pems.config("requirepass hunter2")).await;
    let url = |credentials: &str| format!("rediss://{credentials}127.0.0.1:{}", store.tls_port);

    assert_counts(pems.ledger(&url(":hunter2@"), "ca", &[]).await, "ann").await;
    let env = [(STORE, "hunter2\n")];
    assert_counts(pems.ledger(&url(""), "windows", &env).await, "bob").await;
    for (credentials, ca, says) in [
        (":hunter3@", "ca", "refuses this user or password"),
        ("", "ca", "set WEIR_STORE_PASSWORD"),
        (":hunter2@", "stranger", "invalid peer certificate"),
        (":hunter2@", "key", "key holds no certificate"),
    ] {
        assert_refused(pems.ledger(&url(credentials), ca, &[]).await, says);
    }
}

#[tokio::test]
async fn sentinels_have_a_password_of_their_own() {
    let pems = Pems::new();
    let primary = Valkey::start(&pems.config("requirepass hunter2")).await;
    // On a busy machine, a primary that is slow to answer is not down.
    let config = "tls-replication yes\nrequirepass hunter5\nsentinel auth-pass main hunter2\n\
                  sentinel down-after-milliseconds main 60000";
    let sentinel = Valkey::sentinel(primary.tls_port, &pems.config(config)).await;
    let url = |name| format!("rediss+sentinel://127.0.0.1:{}/{name}", sentinel.tls_port);

    let env = [(STORE, "hunter2"), (SENTINEL, "hunter5")];
    assert_counts(pems.ledger(&url("main/2"), "ca", &env).await, "ann").await;
    let keyspace = primary.ask("AUTH hunter2\r\nINFO keyspace").await;
    assert!(keyspace.contains("db2:keys="), "{keyspace}");
    assert_refused(pems.ledger(&url("main"), "ca", &env[..1]).await, SENTINEL);
    assert_refused(pems.ledger(&url("main"), "ca", &env[1..]).await, STORE);
    let unknown = pems.ledger(&url("other"), "ca", &env).await;
    assert_refused(unknown, "no sentinel knows");
    let untrusted = pems.ledger(&url("main"), "stranger", &env).await;
    assert_refused(untrusted, "invalid peer certificate");
}

#[tokio::test]
async fn every_node_of_a_cluster_is_reached_over_tls() {
    let pems = Pems::new();
    let nodes = Valkey::cluster(&pems.config("tls-cluster yes")).await;
    for node in &nodes {
        node.ask("CONFIG SET requirepass hunter2").await;
    }
    let url = format!("rediss+cluster://127.0.0.1:{}", nodes[0].tls_port);
    let env = [(STORE, "hunter2")];
    assert_counts(pems.ledger(&url, "ca", &env).await, "ann").await;
    assert_refused(pems.ledger(&url, "ca", &[]).await, STORE);
    let untrusted = pems.ledger(&url, "stranger", &env).await;
    assert_refused(untrusted, "invalid peer certificate");
}
