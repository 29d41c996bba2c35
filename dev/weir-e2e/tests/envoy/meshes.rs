//! Configuration in the form that Istio and Envoy Gateway deliver: JSON from a protobuf `Struct`,
//! with its members sorted and its numbers as floats, and no say over the `vm_id`.

use serde_json::{Value, json};
use weir_deploy::FILTER;
use weir_e2e::{Call, Plan, tools};

use crate::support::{Occupants, Pending, passing, with_status};

fn plugin(plan: &Plan, name: &str, vm_id: &str, prefix: &str, limit: f64) -> Value {
    let policy = json!({
        "max_keys": 1000.0,
        "limits": [
            {
                "name": "rate",
                "match": { "prefix": prefix },
                "per": ["ip"],
                "status": 429.0,
                "count": { "status": [200.0] },
                "sliding_window": { "limit": limit, "window": "1h" },
            },
            {
                "name": "pool",
                "match": { "prefix": "/pool" },
                "concurrency": { "limit": 1.0 },
                "queue": { "size": 100.0, "wait": "1m" },
            },
        ],
    });
    let mut plugin = plan.deployment.plugin(FILTER);
    if tools::is_native() {
        plugin["filter_name"] = name.into();
        plugin["filter_config"] =
            json!({ "@type": "type.googleapis.com/google.protobuf.Struct", "value": policy });
    } else {
        let config = &mut plugin["config"];
        config["name"] = name.into();
        config["root_id"] = "".into();
        config["vm_config"]["vm_id"] = vm_id.into();
        config["configuration"]["value"] = policy.to_string().into();
    }
    json!({ "name": name, "typed_config": plugin })
}

#[tokio::test]
async fn unnamed_policies_keep_their_own_budgets_whether_or_not_they_share_a_vm() {
    let mut plan = Plan::new("limits: []").await;
    let plugins = [
        ("extensions.istio.io/wasmplugin/shop.first", "", "/a", 2),
        ("extensions.istio.io/wasmplugin/shop.second", "", "/b", 3),
        (
            "envoyextensionpolicy/shop/limits/wasm/0",
            "envoyextensionpolicy/shop/limits/wasm/0",
            "/c",
            4,
        ),
    ];
    for (name, vm_id, prefix, limit) in plugins {
        let plugin = plugin(&plan, name, vm_id, prefix, limit.into());
        plan.add_filter_before_weir(plugin);
    }
    let proxy = plan.start().await;
    let workers = proxy.workers().await;
    for (_, _, prefix, limit) in plugins {
        assert_eq!(passing(&workers, &Call::get(prefix), 8).await as u32, limit);
    }
    proxy.until_stat("rate", "admitted", 9).await;
    assert_eq!(proxy.envoy.stats("limit.rate.admitted").await.len(), 3);

    // A waiter that one plugin lets go runs the next one's callbacks in the same VM.
    let occupant = Occupants::enter(&proxy, &workers, &Call::get("/pool"), 1).await;
    let waiters = Pending::spread(&workers, &Call::get("/pool"), 40);
    proxy.until_stat("pool", "waiting", 40).await;
    occupant.leave().await;
    assert_eq!(with_status(200, &waiters.replies().await), 40);
}
