//! Deferred responses. One Envoy serves all the checks on each kind of store.

use std::net::Ipv4Addr;
use std::process::Command;

use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;
use weir_e2e::jobs::{JOB_KEY, JobRig, POLICY, STATE, backlog, kills};
use weir_e2e::{
    Call, Connection, Gate, Ledger, Run, Script, StoreKind, Upstream, eventually, tools,
};

use crate::support::certificates::Authority;
use crate::support::tokens::{SECRET, key_set, token};
use crate::support::{Pending, ms, named, output};

const MORE_LIMITS: &str = "
  - name: reports
    match: { method: POST, path: /reports }
    per: user
    concurrency: { limit: 1 }
    defer: { size: 3 }
  - name: by-address
    match: { method: POST, path: /reports }
    per: ip
    scope: proxy
    fixed_window: { limit: 1000, window: 1mo }
  - name: brief
    match: { path: /brief }
    concurrency: { limit: 1 }
    defer: { when: always, wait: 1s, fair: user }
";

const CREDENTIAL: &str = "Bearer an-unmistakable-credential";
const BODY: &str = "an unmistakable body";
const RESPONSE: &str = "an unmistakable response";

#[tokio::test]
async fn jobs_on_a_file() {
    on_store(StoreKind::File).await;
}

#[tokio::test]
async fn jobs_on_valkey_with_two_ledgers() {
    on_store(StoreKind::Valkey).await;
}

async fn on_store(store: StoreKind) {
    let mut rig = JobRig::start(store, &[POLICY, MORE_LIMITS].concat(), 1).await;
    a_caller_leaves_reads_and_cancels_jobs(&rig).await;
    // What does not depend on the store is checked only once.
    let is_thorough = !rig.valkey.is_empty();
    if is_thorough {
        jobs_without_a_response_say_why(&rig).await;
    }

    rig.upstream.take_seen();
    rig.upstream.take_peak();
    let it = backlog(&rig, 12, ms(50)).await;
    assert_eq!(
        [it.runs, it.distinct, it.answered, it.peak],
        [120, 120, 120, 10]
    );
    assert!(it.longest_gap <= 40, "{it:?}");

    let it = kills(&mut rig, 2 + usize::from(is_thorough), 3, 7).await;
    assert!(it.done > 0 && (it.lost, it.ran_twice) == (0, 0), "{it:?}");

    // Without a ledger, a request that would have been deferred is refused.
    rig.ledgers.iter_mut().for_each(|it| it.process.kill());
    let refused = rig
        .send(&Call::post("/bulk", "").header("x-user", "ann"))
        .await;
    assert_eq!((refused.status, refused.header("location")), (503, None));
    assert!(refused.number("retry-after") > 0);
}

fn report(user: &str, body: &str) -> Call {
    let call = Call::post("/reports", body.to_owned()).header("x-user", user);
    call.header("authorization", CREDENTIAL)
}

fn asking(call: Call) -> Call {
    call.header("prefer", "respond-async, return=minimal")
}

async fn a_caller_leaves_reads_and_cancels_jobs(rig: &JobRig) {
    let (gate, mut first) = (Gate::default(), Pending::default());
    let shut = gate.clone();
    rig.upstream.answer(move |_| {
        let script = Script::status(201)
            .header("set-cookie", "a=1")
            .header("set-cookie", "b=2");
        (script.header("content-type", "application/pdf").wait(&shut))
            .data([RESPONSE.as_bytes(), b"\xff\0"].concat())
    });
    // Under the limit, asking changes nothing. Over it, only a caller who asks gets a job.
    first.send(
        &Connection::http1(rig.addresses[0]).await,
        &asking(report("ann", "first")),
    );
    rig.upstream.until_in_flight(1).await;
    assert_eq!(rig.send(&report("ann", BODY)).await.status, 429);
    let keyed = asking(report("ann", BODY)).header("idempotency-key", "k-1");
    let elsewhere =
        Connection::http1_from(Ipv4Addr::new(127, 0, 0, 9).into(), rig.addresses[0]).await;
    let accepted = elsewhere.send(&keyed).await;
    assert_eq!(accepted.status, 202, "{}", accepted.text());
    assert_eq!(accepted.header("preference-applied"), Some("respond-async"));
    assert!(accepted.number("retry-after") >= 1);
    let job = accepted.header("location").unwrap();

    assert_eq!(rig.submit(&keyed).await, job);
    let other_body = asking(report("ann", "other")).header("idempotency-key", "k-1");
    assert_eq!(rig.send(&other_body).await.status, 422);
    let large = "x".repeat(3 << 19);
    let cancelled = rig.submit(&asking(report("ann", "cancelled"))).await;
    let last = rig.submit(&asking(report("ann", &large))).await;
    assert_eq!(rig.send(&asking(report("ann", "full"))).await.status, 429);
    let too_large = asking(report("ann", &"x".repeat((2 << 20) + 1)));
    assert_eq!(
        Connection::http2(rig.addresses[0])
            .await
            .send(&too_large)
            .await
            .status,
        413
    );
    let polled = rig.poll("ann", &last).await;
    assert_eq!((polled.status, &polled.json()["place"]), (202, &json!(3)));

    let guessed = format!("/_weir/jobs/{}", "A".repeat(32));
    for (user, location) in [
        ("bob", job),
        ("", job),
        ("ann", &guessed),
        ("ann", "/_weir/jobs/1"),
    ] {
        for method in ["GET", "DELETE"] {
            let call = Call::new(method, location).header("x-user", user);
            assert_eq!(
                rig.send(&call).await.status,
                404,
                "{method} {location} as {user}"
            );
        }
    }
    assert_eq!(
        rig.send(&Call::new("DELETE", &cancelled).header("x-user", "ann"))
            .await
            .status,
        204
    );
    assert_eq!(rig.poll("ann", &cancelled).await.status, 410);
    eventually("the report's count", async || {
        let jobs =
            named(&rig.proxies[0].report().await["limits"], "name", "reports")["jobs"].clone();
        (&jobs["deferred"], &jobs["stored"]["waiting"]) == (&json!(4), &json!(2))
    })
    .await;
    assert_nothing_is_readable(rig).await;

    gate.open();
    assert_eq!(first.next().await.status, 201);
    let done = rig.outcome("ann", job).await;
    assert_eq!((done.status, done.header(STATE)), (201, Some("done")));
    assert_eq!(done.body, [RESPONSE.as_bytes(), b"\xff\0"].concat());
    assert_eq!(done.header("content-type"), Some("application/pdf"));
    assert_eq!(done.headers.get_all("set-cookie").iter().count(), 2);
    // It was charged once, when it ran, to the address that it came from.
    assert_eq!(done.remaining("by-address"), Some(999));
    assert_eq!(
        rig.outcome("ann", &last).await.remaining("by-address"),
        Some(998)
    );
    // The key gives the same job even when the limit has room, and that costs nothing.
    assert_eq!(rig.submit(&keyed).await, job);
    assert_eq!(
        rig.send(&report("ann", "plain"))
            .await
            .remaining("by-address"),
        Some(997)
    );
    assert_nothing_is_readable(rig).await;

    let seen = rig.upstream.take_seen();
    let bodies = Vec::from_iter(seen.iter().map(|it| &it.body));
    assert!(bodies == ["first", BODY, &large, "plain"]);
    let headers = [
        "authorization",
        "x-forwarded-for",
        "prefer",
        "host",
        "weir-job-ticket",
    ];
    let expected = [
        Some(CREDENTIAL),
        Some("127.0.0.9"),
        Some("return=minimal"),
        Some("weir.test"),
        None,
    ];
    assert_eq!(headers.map(|name| seen[1].header(name)), expected);
}

async fn assert_nothing_is_readable(rig: &JobRig) {
    let file = match rig.valkey.first() {
        None => rig.ledgers[0].process.dir().join("ledger.redb.jobs"),
        Some(valkey) => {
            valkey.ask("CONFIG SET rdbcompression no\r\nSAVE").await;
            valkey.process.dir().join("dump.rdb")
        }
    };
    let stored = String::from_utf8_lossy(&std::fs::read(file).unwrap()).into_owned();
    assert!(stored.contains("reports"), "the jobs are not in this file");
    for secret in [
        CREDENTIAL,
        BODY,
        RESPONSE,
        "xxxxxxxxxxxx",
        "127.0.0.9",
        JOB_KEY,
    ] {
        assert!(!stored.contains(secret), "{secret}");
    }
}

async fn jobs_without_a_response_say_why(rig: &JobRig) {
    let brief = |script| {
        rig.upstream
            .script(Call::get("/brief").header("x-user", "ann"), script)
    };
    let gate = Gate::default();
    let huge = rig
        .submit(&brief(
            Script::ok().wait(&gate).data(vec![0; (8 << 20) + 1]),
        ))
        .await;
    rig.upstream.until_in_flight(1).await;
    let late = rig.submit(&brief(Script::ok())).await;
    let expired = rig.outcome("ann", &late).await;
    assert_eq!(
        (expired.status, expired.header(STATE)),
        (504, Some("expired"))
    );
    assert_eq!(
        rig.send(&Call::new("DELETE", &huge).header("x-user", "ann"))
            .await
            .status,
        409
    );
    gate.open();
    let too_large = rig.outcome("ann", &huge).await;
    assert_eq!(
        (too_large.status, too_large.header(STATE)),
        (502, Some("too_large"))
    );

    let largest = Call::get("/bulk").header("x-user", "ann");
    let largest = rig
        .submit(
            &rig.upstream
                .script(largest, Script::ok().data(vec![1; 8 << 20])),
        )
        .await;
    assert_eq!(rig.outcome("ann", &largest).await.body.len(), 8 << 20);
}

/// The ledger is given the test's own listener as its proxy, so that the test holds the ticket.
#[tokio::test]
async fn a_ticket_works_once_and_cannot_be_altered() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let flag = format!("--jobs-proxy={}", listener.local_addr().unwrap());
    let without_key = Ledger::start_with("ledger.redb", |weir| _ = weir.arg(&flag)).await;
    assert!(without_key.err().unwrap().contains("needs WEIR_JOB_KEY"));
    let ledger = Ledger::start_with("ledger.redb", |weir| {
        _ = weir.arg(&flag).env("WEIR_JOB_KEY", JOB_KEY)
    });
    let (ledger, upstream) = (ledger.await.unwrap(), Upstream::start().await);
    let run = Run::in_fleet(POLICY, &ledger, upstream.address(), &[]).await;

    let call = Call::post("/bulk", BODY)
        .host("another.test")
        .header("x-user", "ann");
    assert_eq!(run.send(&call).await.status, 202);
    let (mut sent, mut text) = (listener.accept().await.unwrap().0, Vec::new());
    while !text.ends_with(BODY.as_bytes()) {
        assert!(sent.read_buf(&mut text).await.unwrap() > 0);
    }
    let text = String::from_utf8(text).unwrap();
    let ticket = text
        .lines()
        .find_map(|it| it.strip_prefix("weir-job-ticket: "))
        .unwrap();
    let with = async |ticket: &str| {
        run.send(&call.clone().header("weir-job-ticket", ticket))
            .await
            .status
    };

    let other = if &ticket[10..11] == "A" { "B" } else { "A" };
    for altered in ["made-up", &[&ticket[..10], other, &ticket[11..]].concat()] {
        assert_eq!(with(altered).await, 403);
    }
    assert!(upstream.take_seen().is_empty());
    assert_eq!([with(ticket).await, with(ticket).await], [200, 503]);
    assert_eq!(upstream.take_seen().len(), 1);
    sent.shutdown().await.unwrap();
}

#[tokio::test]
async fn weir_run_defers_with_only_a_store_and_tokens_are_checked_again() {
    let policy = "
keys: { account: { jwt: sub, show: true } }
limits:
  - { name: reports, per: account, concurrency: { limit: 1 }, defer: { when: over_limit } }
";
    let (upstream, gate, keys) = (Upstream::start().await, Gate::default(), key_set());
    let shut = gate.clone();
    upstream.answer(move |seen| Script::ok().wait(&shut).data(seen.body.clone()));
    let ledger = format!("--ledger=127.0.0.1:{}", tools::free_port());
    let mut run = Run::start(policy, upstream.address(), |weir| {
        weir.args(["--store=weir.redb", "--workers=2", &ledger, "--jwks"]);
        weir.arg(keys.path()).env("WEIR_ADMIN_TOKEN", "admin");
    })
    .await;
    let signed = |call: Call, claims: Value| call.header("authorization", token(SECRET, &claims));
    let ann = |call| signed(call, json!({ "sub": "ann" }));
    let mut first = Pending::default();
    first.send(
        &Connection::http1(run.address).await,
        &ann(Call::post("/", "first")),
    );
    upstream.until_in_flight(1).await;

    // Envoy allows a minute for clocks that differ.
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let expiring = signed(
        Call::post("/", "expiring"),
        json!({ "sub": "ann", "exp": now - 57 }),
    );
    let mut jobs = Vec::new();
    for call in [ann(Call::post("/", "kept")), expiring.clone()] {
        jobs.push(run.send(&call).await.header("location").unwrap().to_owned());
    }
    let mut usage = Command::new(tools::weir());
    usage
        .arg("usage")
        .arg(run.policy_file())
        .args(["account=ann", &ledger]);
    let usage = String::from_utf8(
        usage
            .env("WEIR_ADMIN_TOKEN", "admin")
            .output()
            .unwrap()
            .stdout,
    )
    .unwrap();
    let last_row = Vec::from_iter(usage.lines().last().unwrap().split_whitespace());
    assert_eq!(
        last_row,
        ["account:ann", "reports", "2", "0", "0", "0"],
        "{usage}"
    );

    // No job starts once it is stopping. The one that waits in the proxy may still be counted.
    run.process.terminate();
    eventually("the stop", async || {
        run.process.log().contains("Stopping: finishing")
    })
    .await;
    gate.open();
    assert!(run.process.until_it_exits().await.success());
    assert_eq!(upstream.take_seen().len(), 1);
    tokio::time::sleep(ms(1000
        * (now + 5)
            .saturating_sub(std::time::UNIX_EPOCH.elapsed().unwrap().as_secs())))
    .await;
    run.restart().await;
    for (job, status, state) in [(&jobs[0], 200, "done"), (&jobs[1], 401, "refused")] {
        let poll = ann(Call::get(job));
        eventually("the job", async || {
            run.send(&poll).await.header(STATE) == Some(state)
        })
        .await;
        assert_eq!(run.send(&poll).await.status, status);
    }
    assert_eq!(
        Vec::from_iter(upstream.take_seen().iter().map(|it| &it.body)),
        ["kept"]
    );
}

#[tokio::test]
async fn a_job_keeps_its_callers_certificate_and_its_listener_takes_nothing_else() {
    let policy = "
jobs_path: /v1/jobs
limits: [{ name: each, per: peer, concurrency: { limit: 1 }, defer: { when: always } }]
";
    let (authority, files) = (Authority::new(), tempfile::tempdir().unwrap());
    let (dir, upstream) = (files.path(), Upstream::start().await);
    std::fs::write(dir.join("ca"), authority.pem()).unwrap();
    for name in ["localhost", "ada", "bob"] {
        authority.server(name).save(dir, name);
    }
    let jobs_port = tools::free_port();
    let run = Run::start(policy, upstream.address(), |weir| {
        weir.args([
            "--store=weir.redb",
            "--workers=1",
            &format!("--jobs-listen={jobs_port}"),
        ]);
        for (flag, file) in [
            ("--tls-cert", "localhost.crt"),
            ("--tls-key", "localhost.key"),
            ("--client-ca", "ca"),
        ] {
            weir.arg(flag).arg(dir.join(file));
        }
    })
    .await;
    let get = async |name: &str, path: &str| {
        let flags = format!("-s -w %{{http_code}} --cacert ca --cert {name}.crt --key {name}.key");
        let mut curl = tokio::process::Command::new("curl");
        curl.current_dir(dir).args(flags.split(' '));
        output(curl.arg(format!("https://localhost:{}{path}", run.address.port()))).await
    };
    let accepted: Value =
        serde_json::from_str(get("ada", "/").await.strip_suffix("202").unwrap()).unwrap();
    let location = accepted["location"].as_str().unwrap();
    assert!(location.starts_with("/v1/jobs/"));
    eventually("the job", async || get("ada", location).await == "200").await;
    assert!(get("bob", location).await.ends_with("404"));

    for call in [
        Call::get("/"),
        Call::get("/").header("weir-job-ticket", "made-up"),
    ] {
        assert_eq!(
            call.send((Ipv4Addr::LOCALHOST, jobs_port).into())
                .await
                .status,
            403
        );
    }
    let seen = upstream.take_seen();
    assert_eq!(
        (seen.len(), seen[0].header("x-forwarded-proto")),
        (1, Some("https"))
    );
}
