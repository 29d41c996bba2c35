//! The `ip` key behind a trusted proxy.

use weir_e2e::{Call, Plan};

use crate::support::statuses;

#[tokio::test]
async fn one_network_or_one_host_is_one_caller() {
    let policy = "
exempt: { ip: 198.51.100.0/24 }
limits: [{ name: ip, per: [ip], sliding_window: { limit: 1, window: 1h } }]";
    let plan = Plan::with(policy, |options| options.trusted_hops = 1).await;
    let proxy = plan.start().await;
    let from = |address: &str| Call::get("/").header("x-forwarded-for", address);

    let network: Vec<_> = (1..=100)
        .map(|n| from(&format!("2001:db8:0:1:{n:x}::{n}")))
        .collect();
    let found = statuses(&proxy, &network).await;
    assert_eq!((found[0], &found[1..]), (200, &[429; 99][..]));

    for (address, status) in [
        ("2001:db8:0:2::1", 200),
        ("192.0.2.1", 200),
        ("::ffff:192.0.2.1", 429),
        ("198.51.100.7, 192.0.2.1", 429),
        ("::ffff:192.0.2.9", 200),
        ("198.51.100.7", 200),
        ("::ffff:198.51.100.7", 200),
    ] {
        assert_eq!(proxy.send(&from(address)).await.status, status, "{address}");
    }

    // Each comes on a new connection, and so from another port.
    let direct = Call::get("/");
    assert_eq!(statuses(&proxy, [&direct, &direct]).await, [200, 429]);
}
