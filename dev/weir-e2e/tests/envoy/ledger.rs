//! `weir ledger` on each of its stores.

use futures_util::future::join_all;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use weir_core::wire::{MAX_BODY, PATH};
use weir_e2e::ledger_client::{LedgerClient, first_call, lease_call, users};
use weir_e2e::{Call, Ledger, Shop, Valkey, eventually, patiently};

/// What every store must do. Clients take turns among the ledgers.
async fn keeps_exact_counts(ledgers: &mut [Ledger]) {
    let fleet = |ledgers: &[Ledger], limit, size: usize, seed: usize| {
        let client =
            |n: usize| LedgerClient::new(&ledgers[n % ledgers.len()], limit, (seed + n) as u128);
        Vec::from_iter((0..size).map(client))
    };
    let drain = async |mut fleet: Vec<LedgerClient>, users: &[String]| {
        let totals = join_all(fleet.iter_mut().map(|client| client.drain(users))).await;
        totals.into_iter().sum::<usize>()
    };
    // Many proxies on one record, and then more records than fit in one call.
    let (hot, many) = (users("hot", 1), users("many", 600));
    assert_eq!(drain(fleet(ledgers, 500, 20, 100), &hot).await, 500);
    assert_eq!(drain(fleet(ledgers, 3, 2, 200), &many).await, 3 * 600);

    for ledger in ledgers.iter_mut() {
        assert!(ledger.metric("items_total").await.unwrap() > 600.0);
        ledger.restart().await;
    }
    assert_eq!(drain(fleet(ledgers, 500, 2, 300), &hot).await, 0);
    assert_eq!(drain(fleet(ledgers, 4, 2, 400), &many).await, 600);
}

async fn two_ledgers(url: &str) -> Vec<Ledger> {
    join_all([url, url].map(Ledger::start)).await
}

/// Makes a user with only the rights that the docs list, and returns a URL's credentials.
async fn least_privileged(servers: &[&Valkey]) -> &'static str {
    let rights = Shop::RIGHTS;
    assert!(include_str!("../../../../docs/ledger.md").contains(rights));
    for server in servers {
        server
            .ask(&format!("ACL SETUSER weir on >secret {rights}"))
            .await;
    }
    "weir:secret@"
}

async fn refusal_to_start(store: &str) -> String {
    Ledger::start_with(store, |_| {}).await.err().expect(store)
}

#[tokio::test]
async fn a_file_keeps_exact_counts_for_one_ledger_only() {
    let mut ledgers = [Ledger::start("ledger.redb").await];
    keeps_exact_counts(&mut ledgers).await;
    let file = ledgers[0].process.dir().join("ledger.redb");
    let log = refusal_to_start(file.to_str().unwrap()).await;
    assert!(log.contains("is in use by another process"), "{log}");
}

#[tokio::test]
async fn a_server_keeps_exact_counts_and_every_record_expires() {
    let store = Valkey::start("").await;
    let user = least_privileged(&[&store]).await;
    let url = format!("redis://{user}127.0.0.1:{}/3", store.port);
    keeps_exact_counts(&mut two_ledgers(&url).await).await;
    let info = store.ask("INFO keyspace").await;
    let count = |name| info.split_once(name).unwrap().1.split(',').next().unwrap();
    assert!(count("keys=").parse::<u32>().unwrap() > 600, "{info}");
    assert_eq!(count("keys="), count("expires="));
}

#[tokio::test]
async fn a_cluster_keeps_exact_counts_on_all_its_nodes() {
    let mut nodes = Valkey::cluster("").await;
    let user = least_privileged(&Vec::from_iter(&nodes)).await;
    let url = format!("redis+cluster://{user}127.0.0.1:{}", nodes[0].port);
    keeps_exact_counts(&mut two_ledgers(&url).await).await;
    for node in &nodes {
        assert!(node.ask("INFO keyspace").await.contains("db0:keys="));
    }
    let log = refusal_to_start(&nodes[0].url()).await;
    assert!(log.contains("write redis+cluster://"), "{log}");

    let ledger = Ledger::start(&url).await;
    nodes[2].process.kill();
    let passed = LedgerClient::new(&ledger, 5, 1)
        .admits(&users("late", 300))
        .await;
    assert!(
        (150..250).contains(&passed),
        "{passed} passed on two nodes of three"
    );
    // A lone user's batch may hold nothing that a live node keeps. It must be answered all the same.
    let (mut client, mut passed) = (LedgerClient::new(&ledger, 5, 2), 0);
    for user in users("lone", 12) {
        passed += client.admits(&[user]).await;
    }
    assert!((1..12).contains(&passed), "{passed}");
}

#[tokio::test]
async fn counts_survive_a_failover_with_sentinel() {
    let mut primary = Valkey::start("repl-diskless-sync-delay 0").await;
    let replica = Valkey::start(&format!("replicaof 127.0.0.1 {}", primary.port)).await;
    replica
        .until("INFO replication", "master_link_status:up")
        .await;
    let sentinel = Valkey::sentinel(primary.port, "").await;
    sentinel.until("SENTINEL REPLICAS main", "\r\nok\r\n").await;
    let credentials = least_privileged(&[&primary, &replica]).await;
    let ledger = Ledger::start(&format!(
        "redis+sentinel://{credentials}127.0.0.1:{}/main",
        sentinel.port
    ))
    .await;
    let (mut client, user) = (LedgerClient::new(&ledger, 100, 1), users("ann", 1));
    for _ in 0..40 {
        assert_eq!(client.admits(&user).await, 1);
    }
    primary
        .until("SET replicated yes\r\nWAIT 1 1000", ":1")
        .await;

    primary.process.kill();
    let other = LedgerClient::new(&ledger, 100, 2).drain(&user).await;
    assert!(other > 0);
    assert_eq!(other + client.drain(&user).await, 60);
    assert!(replica.ask("ROLE").await.contains("master"));
    let log = ledger.process.log();
    assert!(
        log.contains("the store failed") && log.contains("works again"),
        "{log}"
    );
    let log = refusal_to_start(&sentinel.url()).await;
    assert!(log.contains("write redis+sentinel://"), "{log}");
}

#[tokio::test]
async fn a_stalled_or_dead_store_fails_requests_and_health_until_it_is_back() {
    let mut store = Valkey::start("").await;
    let ledger = Ledger::start(&store.url()).await;
    let call = lease_call(first_call(5, 1, &users("ann", 1)));
    let until_health = async |healthy: bool| {
        eventually("a change of health", async || {
            ledger.is_healthy().await == healthy
        })
        .await;
    };
    store.process.stall();
    assert_eq!(call.send(ledger.address).await.status, 503);
    until_health(false).await;
    store.process.resume();
    until_health(true).await;
    // With no request to show it.
    store.process.kill();
    until_health(false).await;
    store.restart().await;
    until_health(true).await;
    assert_eq!(
        LedgerClient::new(&ledger, 5, 2)
            .drain(&users("bob", 1))
            .await,
        5
    );
}

#[tokio::test]
async fn a_record_of_a_later_version_is_left_alone() {
    let store = Valkey::start("").await;
    let ledger = Ledger::start(&store.url()).await;
    assert_eq!(
        LedgerClient::new(&ledger, 5, 1)
            .admits(&users("ann", 1))
            .await,
        1
    );
    let keys = store.ask("KEYS weir:*:*").await;
    let keys = Vec::from_iter(keys.lines().filter(|line| line.starts_with("weir:")));
    for key in &keys {
        store.ask(&format!("SET {key} newer")).await;
    }
    let call = lease_call(first_call(5, 2, &users("ann", 1)));
    eventually("a complaint", async || {
        call.send(ledger.address).await;
        ledger.process.log().contains("newer ledger")
    })
    .await;
    for key in &keys {
        assert!(store.ask(&format!("GET {key}")).await.contains("newer"));
    }
}

#[tokio::test]
async fn only_a_sound_call_with_the_token_reaches_the_store() {
    let ledger = Ledger::start("ledger.redb").await;
    let body = first_call(5, 1, &users("ann", 1));
    let bare = Call::post(PATH, body.clone());
    let typed = bare
        .clone()
        .header("content-type", "application/octet-stream");
    for (call, status) in [
        (typed.clone(), 401),
        (typed.header("authorization", "Bearer a-guess"), 401),
        (
            bare.header("authorization", format!("Bearer {}", Ledger::TOKEN)),
            400,
        ),
        (lease_call(Vec::new()), 400),
        (lease_call(body[..body.len() / 2].to_vec()), 400),
        (Call::get(PATH), 404),
    ] {
        assert_eq!(call.send(ledger.address).await.status, status, "{call:?}");
    }
    let (mut stream, mut status) = (TcpStream::connect(ledger.address).await.unwrap(), [0; 12]);
    stream
        .write_all(head(MAX_BODY + 1).as_bytes())
        .await
        .unwrap();
    patiently("a refusal", stream.read_exact(&mut status))
        .await
        .unwrap();
    assert_eq!(&status, b"HTTP/1.1 413");
    assert_eq!(ledger.metric("items_total").await, Some(0.0));
    assert_eq!(
        ledger
            .metric("rejected_total{reason=\"unauthorized\"}")
            .await,
        Some(2.0)
    );
    assert_eq!(ledger.process.log().matches("WEIR_LEDGER_TOKEN").count(), 1);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_low_soft_limit_on_open_files_does_not_bound_the_fleet() {
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", r#"ulimit -Sn 32 && exec "$0" ledger --listen 0"#]);
    shell.arg(weir_e2e::tools::weir());
    let mut ledger = weir_e2e::Process::spawn(shell);
    let rest = ledger.until_it_says("ready on http://").await.unwrap();
    let address = rest.split(',').next().unwrap().parse().unwrap();
    let connections = join_all([address; 64].map(weir_e2e::Connection::http1)).await;
    for connection in &connections {
        assert_eq!(connection.send(&Call::get("/healthz")).await.status, 200);
    }
}

#[tokio::test]
async fn a_ledger_that_is_told_to_stop_answers_what_it_has_taken() {
    let mut ledger = Ledger::start("ledger.redb").await;
    let body = first_call(5, 1, &users("ann", 1));
    let mut stream = TcpStream::connect(ledger.address).await.unwrap();
    stream.write_all(head(body.len()).as_bytes()).await.unwrap();
    let mut reply = Vec::new();
    patiently("100 Continue", stream.read_buf(&mut reply))
        .await
        .unwrap();

    ledger.process.terminate();
    let is_closed = async || TcpStream::connect(ledger.address).await.is_err();
    eventually("the listener to close", is_closed).await;
    stream.write_all(&body).await.unwrap();
    patiently("the answer", stream.read_to_end(&mut reply))
        .await
        .unwrap();
    assert!(String::from_utf8_lossy(&reply).contains("200 OK"));
    assert!(ledger.process.until_it_exits().await.success());
}

/// The ledger asks for the body once it has taken the request.
fn head(length: usize) -> String {
    format!(
        "POST {PATH} HTTP/1.1\r\nhost: ledger\r\nauthorization: Bearer {}\r\nexpect: 100-continue\r\n\
         content-type: application/octet-stream\r\ncontent-length: {length}\r\n\r\n",
        Ledger::TOKEN
    )
}
