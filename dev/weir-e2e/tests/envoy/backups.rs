//! `weir ledger backup` and `restore`, and the ledger while a cluster's slots move.

use std::cell::Cell;
use std::fs;
use std::path::Path;

use tempfile::TempDir;
use tokio::process::Command;
use weir_e2e::jobs::{JOB_KEY, POLICY, STATE};
use weir_e2e::ledger_client::{LedgerClient, users};
use weir_e2e::{Call, Ledger, Operator, Plan, Script, Upstream, Valkey, eventually, tools};

const LIMIT: usize = 6;

async fn ledger(store: &str) -> Ledger {
    let started = Ledger::start_with(store, |weir| _ = weir.envs(Operator::ENVIRONMENT));
    started.await.unwrap()
}

async fn weir_ledger(ledger: &Ledger, dir: &Path, line: &str) -> Result<String, String> {
    let mut weir = Command::new(tools::weir());
    weir.current_dir(dir)
        .envs(Operator::ENVIRONMENT)
        .arg("ledger");
    weir.args(line.split(' '))
        .arg(format!("--ledger={}", ledger.address));
    Operator::output(&mut weir).await
}

/// A cluster whose user `weir` has the permissions that the docs list, and its URL.
async fn restricted_cluster() -> (Vec<Valkey>, String) {
    let page = include_str!("../../../../docs/ledger.md");
    let acl = page
        .split('`')
        .find(|code| code.starts_with("~weir:*"))
        .unwrap();
    let nodes = Valkey::cluster(&format!("user weir on >hunter2 {acl}")).await;
    let url = format!("redis+cluster://weir:hunter2@127.0.0.1:{}", nodes[0].port);
    (nodes, url)
}

#[tokio::test]
async fn a_backup_taken_under_load_restores_every_count_into_another_kind_of_store() {
    let (dir, (_nodes, url)) = (TempDir::new().unwrap(), restricted_cluster().await);
    let dir = dir.path();
    let (file, cluster) = (ledger("ledger.redb").await, ledger(&url).await);
    // More than one page of them, with one to three requests each.
    let callers = users("caller", 1200);
    let mut proxy = LedgerClient::new(&file, LIMIT, 1);
    for count in [1200, 800, 400] {
        assert_eq!(proxy.admits(&callers[..count]).await, count);
    }

    let last = ledger("ledger.redb").await;
    for (seed, from, to) in [(2, &file, &cluster), (3, &cluster, &last)] {
        let (is_done, mut load) = (Cell::new(false), LedgerClient::new(from, LIMIT, seed));
        let loading = async {
            let mut rounds = 0;
            while !is_done.get() {
                rounds += 1;
                assert_eq!(
                    load.admits(&users(&format!("{seed}-{rounds}"), 10)).await,
                    10
                );
            }
            rounds
        };
        let backing_up = async {
            weir_ledger(from, dir, "backup copy").await.unwrap();
            is_done.set(true);
        };
        assert!(tokio::join!(loading, backing_up).0 > 0);
        weir_ledger(to, dir, "restore copy").await.unwrap();
    }
    let left = async |ledger, seed| {
        let mut proxy = LedgerClient::new(ledger, LIMIT, seed);
        let mut left = Vec::new();
        for group in callers.chunks(400) {
            left.push(proxy.drain(group).await);
        }
        left
    };
    let original = left(&file, 4).await;
    assert!(original[0] > 0 && original[0] < original[2], "{original:?}");
    assert_eq!(left(&last, 5).await, original);

    // What has been counted since is overwritten only on request, and never from a damaged file.
    let whole = fs::read(dir.join("copy")).unwrap();
    fs::write(dir.join("cut"), &whole[..whole.len() - 9]).unwrap();
    fs::write(dir.join("text"), "limits: []").unwrap();
    for (line, says) in [
        ("restore copy", "--replace"),
        ("restore cut --replace", "not a whole backup"),
        ("restore text --replace", "not a whole backup"),
    ] {
        let message = weir_ledger(&last, dir, line).await.unwrap_err();
        assert!(
            message.contains(says) && message.contains("nothing was restored"),
            "{message}"
        );
    }
    assert_eq!(left(&last, 6).await, [0; 3]);
    weir_ledger(&last, dir, "restore copy --replace")
        .await
        .unwrap();
    assert_eq!(
        LedgerClient::new(&last, LIMIT, 7)
            .drain(&callers[..400])
            .await,
        original[0]
    );

    // A backup that fails leaves the one before it.
    let without_token = Ledger::start("ledger.redb").await;
    weir_ledger(&without_token, dir, "backup copy")
        .await
        .unwrap_err();
    assert_eq!(fs::read(dir.join("copy")).unwrap(), whole);
}

#[tokio::test]
async fn the_documented_permissions_suffice_while_slots_migrate() {
    let (nodes, url) = restricted_cluster().await;
    let ledger = ledger(&url).await;
    let mut ids = Vec::new();
    for node in &nodes {
        ids.push(
            node.ask("CLUSTER MYID")
                .await
                .lines()
                .nth(1)
                .unwrap()
                .to_owned(),
        );
    }
    for shard in 0..64 {
        let slot = nodes[0].ask(&format!("CLUSTER KEYSLOT {{{shard}}}")).await;
        let slot: usize = slot.lines().next().unwrap()[1..].parse().unwrap();
        let from = usize::from(slot > 5460) + usize::from(slot > 10_922);
        let to = (from + 1) % 3;
        for (node, state, other) in [(to, "IMPORTING", from), (from, "MIGRATING", to)] {
            let command = format!("CLUSTER SETSLOT {slot} {state} {}", ids[other]);
            assert!(nodes[node].ask(&command).await.starts_with("+OK"));
        }
    }
    let mut proxy = LedgerClient::new(&ledger, 2, 1);
    assert_eq!(proxy.drain(&users("caller", 200)).await, 400);
    let (dir, file) = (TempDir::new().unwrap(), self::ledger("ledger.redb").await);
    weir_ledger(&ledger, dir.path(), "backup copy")
        .await
        .unwrap();
    weir_ledger(&file, dir.path(), "restore copy")
        .await
        .unwrap();
    assert_eq!(
        LedgerClient::new(&file, 2, 2)
            .drain(&users("caller", 201))
            .await,
        2
    );
}

#[tokio::test]
async fn jobs_outlive_the_loss_of_their_store_only_on_request() {
    let (dir, upstream, port) = (
        TempDir::new().unwrap(),
        Upstream::start().await,
        tools::free_port(),
    );
    upstream.answer(|seen| Script::ok().data(seen.body.clone()));
    // Until the proxy is restarted on that port, no job can be sent.
    let ledger = Ledger::start_with("ledger.redb", |weir| {
        weir.envs(Operator::ENVIRONMENT)
            .env("WEIR_JOB_KEY", JOB_KEY);
        weir.arg(format!("--jobs-proxy=127.0.0.1:{port}"));
    });
    let mut ledgers = [ledger.await.unwrap()];
    let start_proxy = async |ledgers: &[Ledger], port: u16| {
        let mut plan = Plan::in_fleet(POLICY, ledgers, upstream.address()).await;
        plan.listener()["address"]["socket_address"]["port_value"] = port.into();
        plan.launch.workers = 1;
        plan.start().await
    };
    let (proxy, mut locations) = (start_proxy(&ledgers, 0).await, Vec::new());
    for number in 0..3 {
        let reply = proxy
            .send(&Call::post("/bulk", number.to_string()).header("x-user", "ann"))
            .await;
        locations.push(reply.header("location").unwrap().to_owned());
    }
    weir_ledger(&ledgers[0], dir.path(), "backup copy")
        .await
        .unwrap();
    drop(proxy);
    ledgers[0].process.kill();
    for file in ["ledger.redb", "ledger.redb.jobs"] {
        fs::remove_file(ledgers[0].process.dir().join(file)).unwrap();
    }
    ledgers[0].restart().await;

    weir_ledger(&ledgers[0], dir.path(), "restore copy")
        .await
        .unwrap();
    let proxy = start_proxy(&ledgers, port).await;
    let poll = async |location: &str| {
        proxy
            .send(&Call::get(location).header("x-user", "ann"))
            .await
    };
    assert_eq!(poll(&locations[0]).await.status, 404);
    for _ in 0..2 {
        weir_ledger(&ledgers[0], dir.path(), "restore copy --replace --jobs")
            .await
            .unwrap();
        for (number, location) in locations.iter().enumerate() {
            eventually("a job", async || {
                !matches!(
                    poll(location).await.header(STATE),
                    Some("waiting" | "running")
                )
            })
            .await;
            assert_eq!(poll(location).await.text(), number.to_string());
        }
    }
    assert_eq!(upstream.take_seen().len(), 3);
}
