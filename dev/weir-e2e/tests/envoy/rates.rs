//! Budgets are exact across workers, and several limits decide together.

use std::iter::repeat_n;
use std::time::Instant;

use tokio::time::sleep;
use weir_e2e::{Call, Proxy};

use crate::support::{ms, passing, settled, statuses, with_status};

#[tokio::test]
async fn a_burst_on_a_new_key_admits_exactly_the_limit() {
    let proxy = Proxy::start(
        "
keys: { user: { header: x-user } }
limits:
  - { name: bucket, match: { path: /bucket }, per: [user], token_bucket: { rate: 1/h, burst: 100 } }
  - { name: sliding, match: { path: /sliding }, per: [user], sliding_window: { limit: 100, window: 1h } }
  - name: fixed
    match: { path: /fixed }
    per: [user]
    scope: proxy
    fixed_window: { limit: 100, window: 1000d }",
    )
    .await;
    let workers = proxy.workers().await;
    for path in ["/bucket", "/sliding", "/fixed"] {
        let call = Call::get(path).header("x-user", "new");
        assert_eq!(passing(&workers, &call, 1000).await, 100, "{path}");
        assert_eq!(proxy.upstream.take_seen().len(), 100, "{path}");
    }
}

#[tokio::test]
async fn racing_refusals_spend_nothing_of_the_limits_that_agreed() {
    let proxy = Proxy::start(
        "
keys: { user: { header: x-user } }
limits:
  - { name: site, match: { path: /busy }, sliding_window: { limit: 150, window: 1h } }
  - { name: user, per: [user], sliding_window: { limit: 50, window: 1h } }",
    )
    .await;
    let workers = proxy.workers().await;
    let from = |path, user: usize| Call::get(path).header("x-user", user.to_string());
    let replies = workers
        .send_all((0..1000).map(|n| from("/busy", n % 5)))
        .await;
    assert_eq!(with_status(200, &replies), 150);

    let mut left = 0;
    for user in 0..5 {
        left += passing(&workers, &from("/quiet", user), 60).await;
    }
    assert_eq!(left, 5 * 50 - 150);
}

#[tokio::test]
async fn a_caller_over_two_limits_is_told_the_longer_wait_and_then_passes() {
    let proxy = Proxy::start(
        "
limits:
  - { name: short, token_bucket: { rate: 1/s, burst: 1 } }
  - { name: long, sliding_window: { limit: 1, window: 3s } }",
    )
    .await;
    let workers = proxy.workers().await;
    let began = Instant::now();
    let replies = workers.send_all(repeat_n(Call::get("/"), 2)).await;
    let refusal = replies.iter().find(|reply| reply.status == 429).unwrap();
    let wait = ms(refusal.number("retry-after-ms"));
    assert!(began.elapsed() + wait >= ms(3000), "{wait:?}");
    assert!(wait <= ms(3000 + 3000 / 16 + 1), "{wait:?}");

    sleep(wait).await;
    assert_eq!(proxy.send(&Call::get("/")).await.status, 200);
}

#[tokio::test]
async fn exceptions_overrides_and_shadows_apply() {
    let proxy = Proxy::start(
        "
exempt: { path: /healthz }
keys: { user: { header: x-user }, plan: { header: x-plan } }
limits:
  - name: user
    except: { method: OPTIONS }
    per: [user]
    sliding_window: { limit: 4, window: 1h }
    overrides:
      - { match: { keys: { plan: gold } }, sliding_window: { limit: 10, window: 1h } }
      - { match: { keys: { plan: staff } }, unlimited: true }
      - { match: { path: /export }, cost: 1.5 }
  - { name: trial, match: { path: /trial }, shadow: true, sliding_window: { limit: 1, window: 1h } }",
    )
    .await;
    let workers = proxy.workers().await;
    let from = |user, path| Call::get(path).header("x-user", user);
    let on_plan = |plan| from("a", "/").header("x-plan", plan);
    assert_eq!(passing(&workers, &from("a", "/"), 20).await, 4);
    assert_eq!(passing(&workers, &on_plan("gold"), 20).await, 6);
    assert_eq!(passing(&workers, &on_plan("staff"), 20).await, 20);
    assert_eq!(passing(&workers, &from("b", "/export"), 20).await, 2);

    let preflight = Call::new("OPTIONS", "/").header("x-user", "a");
    let calls = [preflight, from("a", "/healthz"), from("a", "/HEALTHZ")];
    assert_eq!(statuses(&proxy, &calls).await, [200, 200, 429]);

    let replies = workers.send_all(repeat_n(from("c", "/trial"), 3)).await;
    assert_eq!(with_status(200, &replies), 3);
    assert!(replies.iter().all(|it| it.remaining("trial").is_none()));
    assert_eq!(settled(&proxy, "trial", 3).await["would_refuse"], 2);
}
