//! The `ip` key behind a trusted proxy.

use weir_e2e::{Call, Plan, Proxy};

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

const ONCE: &str = "limits: [{ name: ip, per: [ip], sliding_window: { limit: 1, window: 1h } }]";

/// Each way to write a client's address is that client, behind `hops` proxies.
async fn assert_clients_are_told_apart(proxy: &Proxy, hops: u32) {
    let from = |client: &[u8]| {
        let later = ", 10.0.0.1:443".repeat(hops as usize - 1);
        Call::get("/").header("x-forwarded-for", [client, later.as_bytes()].concat())
    };
    for (written, bare) in [
        (&b"198.51.100.7:50007"[..], "198.51.100.7"),
        (b"203.0.113.1:1, 198.51.100.8:80", "198.51.100.8"),
        (b"\xff\xfe,198.51.100.9:80", "198.51.100.9"),
        (b"[::ffff:198.51.100.10]:80", "198.51.100.10"),
        (b"[2001:db8:1::1]:443", "2001:db8:1::2"),
        (b"[2001:db8:2::1]", "2001:db8:2::2"),
        (b"2001:db8:3::1:50007", "2001:db8:3::2"),
        (b"64:ff9b::203.0.113.7", "203.0.113.7"),
        (b"[64:ff9b::203.0.113.8]:443", "203.0.113.8"),
    ] {
        let calls = [from(written), from(bare.as_bytes())];
        assert_eq!(
            statuses(proxy, &calls).await,
            [200, 429],
            "{bare} behind {hops}"
        );
    }
    let unknown = [Call::get("/"), from(b"unknown")];
    assert_eq!(statuses(proxy, &unknown).await, [200, 429]);
}

#[tokio::test]
async fn a_forwarded_address_may_have_a_port_or_brackets() {
    for hops in [1, 2, weir_deploy::MAX_TRUSTED_HOPS] {
        let plan = Plan::with(ONCE, |options| options.trusted_hops = hops).await;
        assert_clients_are_told_apart(&plan.start().await, hops).await;
    }
}

#[tokio::test]
async fn a_forwarded_port_earns_no_trust() {
    let proxy = Proxy::start(ONCE).await;
    let calls =
        ["192.0.2.1:1", "192.0.2.2:1"].map(|it| Call::get("/").header("x-forwarded-for", it));
    assert_eq!(statuses(&proxy, &calls).await, [200, 429]);
}
