//! A lock-out across two Envoys, and an operator who lifts it.

use futures_util::future::join_all;
use weir_e2e::{Call, Ledger, Operator, Run, Script, Upstream, eventually};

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
