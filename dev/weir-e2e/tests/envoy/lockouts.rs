//! Lock-outs through `weir run`, in one Envoy and across two.

use futures_util::future::join_all;
use weir_e2e::{Call, Connection, Ledger, Operator, Run, Script, Upstream, eventually, tools};

const POLICY: &str = "
name: login
fleet: { cluster: ledger, timeout: 2s, on_failure: closed }
keys: { user: { header: x-user, show: true } }
limits:
  - { name: login, per: [user], lockout: { after: 5, window: 15m, for: [10m, 1h], success: 2xx } }
";

#[tokio::test]
async fn guesses_spread_over_proxies_are_counted_together_until_a_reset() {
    let upstream = Upstream::start().await;
    let ledger = Ledger::start_with("ledger.redb", |weir| _ = weir.envs(Operator::ENVIRONMENT));
    let ledger = ledger.await.unwrap();
    let start = || Run::in_fleet(POLICY, &ledger, upstream.address(), &[]);
    let proxies = <[Run; 2]>::from(tokio::join!(start(), start()));
    let operator = Operator::of(ledger.address, POLICY).await;
    let login = Call::post("/login", "").header("x-user", "ann");
    let guess = upstream.script(login.clone(), Script::status(401));

    for (turn, call) in [&guess, &guess, &guess, &guess, &login]
        .into_iter()
        .enumerate()
    {
        assert_ne!(proxies[turn % 2].send(call).await.status, 429);
    }
    eventually("the success", async || {
        let row = &operator.rows("usage user=ann").await[0];
        row["used"] == 0 && row["held"] == 0
    })
    .await;
    let replies = join_all((0..40).map(|turn| proxies[turn % 2].send(&guess))).await;
    assert_eq!(replies.iter().filter(|it| it.status == 401).count(), 5);
    for proxy in &proxies {
        eventually("the lock-out", async || {
            let refused = proxy.send(&login).await;
            assert_eq!(refused.status, 429);
            (500..=600).contains(&refused.number("retry-after"))
        })
        .await;
    }
    let row = &operator.rows("usage --limit login").await[0];
    assert!(
        row["caller"] == "user:ann" && row["remaining"] == 0,
        "{row}"
    );
    let mut grant = operator.command("grant user=ann --limit login --amount 1");
    let complaint = Operator::output(&mut grant).await.unwrap_err();
    assert!(complaint.contains("no quota to grant"), "{complaint}");

    operator.run("reset user=ann --limit login").await;
    for proxy in &proxies {
        eventually("the reset", async || proxy.send(&login).await.status == 200).await;
    }
}

#[tokio::test]
async fn the_login_example_protects_accounts_and_limits_addresses() {
    let upstream = Upstream::start().await;
    let policy = std::fs::read_to_string(tools::checkout().join("envoy/login.yaml")).unwrap();
    let run = Run::start(&policy, upstream.address(), |weir| {
        _ = weir.arg("--workers=2")
    })
    .await;
    let form = |user: &str| {
        Call::post("/login", format!("username={user}&password=a"))
            .header("content-type", "application/x-www-form-urlencoded")
    };
    let json = Call::post("/login", r#"{"password": "a", "username": "ANN"}"#)
        .header("content-type", "application/json");
    let wrong = |call| upstream.script(call, Script::status(401));
    let from = async |host: u8, call: Call| {
        let connection = Connection::http1_from([127, 0, 0, host].into(), run.address).await;
        connection.send(&call).await
    };
    for _ in 0..8 {
        assert_eq!(run.send(&form("ann")).await.status, 200);
    }

    let guesses = [form("ann"), json].into_iter().cycle().map(wrong);
    let replies = join_all((2..42).zip(guesses).map(|(host, call)| from(host, call))).await;
    let with = |status| replies.iter().filter(|it| it.status == status).count();
    assert_eq!((with(401), with(429)), (5, 35));
    assert!(replies.iter().all(|it| it.header("ratelimit").is_none()));
    let locked = run.send(&form("Ann")).await;
    assert!(
        (30..=60).contains(&locked.number("retry-after")),
        "{locked:?}"
    );
    assert_eq!(run.send(&form("bob")).await.status, 200);

    for user in 0..21 {
        let reply = from(99, wrong(form(&format!("user-{user}")))).await;
        assert_eq!(reply.status, if user < 20 { 401 } else { 429 });
    }
    for status in [200, 200, 200, 429] {
        assert_eq!(
            run.send(&Call::post("/password-reset", "")).await.status,
            status
        );
    }
}
