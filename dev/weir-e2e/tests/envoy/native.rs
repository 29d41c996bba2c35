//! What only the native module can get wrong. Every other test runs on it under `WEIR_HOST=native`.

use std::cell::Cell;
use std::fs;
use std::os::unix::fs::symlink;

use serde_json::json;
use tempfile::TempDir;
use weir_deploy::{Jwt, MODULE_FILE};
use weir_e2e::{Call, Ledger, Plan, Upstream, eventually, tools};

use crate::mesh_exports::export;
use crate::support::tokens::{SECRET, key_set, token};
use crate::support::{Occupants, Pending, extension, named, passing, with_status};

#[tokio::test]
async fn a_panic_gives_its_request_500_and_costs_the_others_nothing() {
    let (dir, debug_build) = (TempDir::new().unwrap(), tools::debug_module());
    symlink(debug_build, dir.path().join(MODULE_FILE)).unwrap();
    let policy = "limits: [{ name: pool, concurrency: { limit: 2 }, queue: { wait: 1m } }]";
    let module_dir = Some(dir.path().display().to_string());
    let plan = Plan::with(policy, |options| options.module_dir = module_dir).await;
    let mut proxy = plan.start().await;
    proxy.envoy.expect_crash();
    let workers = proxy.workers().await;
    let (call, fatal) = (
        Call::get("/"),
        Call::get("/").header("x-weir-test-panic", "1"),
    );

    // These have their permits when they panic, and the next have their places in line.
    for worker in 0..8 {
        assert_eq!(workers.nth(worker).send(&fatal).await.status, 500);
    }
    let occupants = Occupants::enter(&proxy, &workers, &call, 2).await;
    let waiters = Pending::spread(&workers, &call, 8);
    proxy.until_stat("pool", "waiting", 8).await;
    assert_eq!(with_status(500, &workers.send_all(vec![fatal; 8]).await), 8);
    occupants.leave().await;
    assert_eq!(with_status(200, &waiters.replies().await), 8);
    proxy.until_stat("pool", "in_flight", 0).await;
    proxy.until_stat("pool", "waiting", 0).await;
}

/// Old configurations end on workers, with waiters, timers and calls to the ledger under way.
#[tokio::test]
async fn two_hundred_reloads_under_load_leak_nothing() {
    let policy = |generation: usize| {
        format!(
            "
name: shop
max_keys: 64
fleet: {{ cluster: ledger, timeout: 2s, on_failure: open }}
keys: {{ user: {{ header: x-user }} }}
limits:
  - {{ name: pool, scope: proxy, concurrency: {{ limit: 4 }}, queue: {{ wait: {}s }} }}
  - {{ name: quota, match: {{ path: /quota }}, per: user, fixed_window: {{ limit: 9, window: 1s }} }}",
            60 + generation
        )
    };
    let ledgers = [Ledger::start("ledger.redb").await];
    let upstream = Upstream::start().await;
    upstream.stop_recording();
    let mut plan = Plan::in_fleet(&policy(0), &ledgers, upstream.address()).await;
    plan.use_module();
    let proxy = plan.start().await;
    let workers = proxy.workers().await;

    let (is_done, sent) = (Cell::new(false), Cell::new(0));
    let load = async {
        while !is_done.get() {
            let call = |n: usize| {
                Call::get(if n < 2 { "/quota" } else { "/" })
                    .header("x-user", (sent.get() + n).to_string())
            };
            assert_eq!(
                with_status(200, &workers.send_all((0..16).map(call)).await),
                16
            );
            sent.set(sent.get() + 16);
        }
    };
    let reloads = async {
        let mut before = 0;
        for generation in 1..=240 {
            proxy.reload(&policy(generation)).await;
            if generation == 40 {
                before = proxy.envoy.heap_bytes().await;
            }
        }
        is_done.set(true);
        before
    };
    let before = tokio::join!(load, reloads).1;

    proxy
        .until_stat("pool", "admitted", sent.get() as u64)
        .await;
    proxy.until_stat("pool", "in_flight", 0).await;
    assert!(upstream.take_peak() <= 4);
    let grown = proxy.envoy.heap_bytes().await.saturating_sub(before);
    println!(
        "the heap grew by {grown} bytes over {} requests",
        sent.get()
    );
    assert!(grown < 200 * 4096);
}

#[tokio::test]
async fn attributes_read_the_same_on_both_hosts() {
    let attributes = [
        "source.address",
        "destination.address",
        "request.path",
        "request.url_path",
        "request.host",
        "request.scheme",
        "request.method",
        "request.referer",
        "request.useragent",
        "request.protocol",
        "request.query",
        "request.id",
        "request.headers.x-twice",
        "connection.mtls",
        "xds.route_name",
        r#"filter_state["a.b"]"#,
        r#"metadata.filter_metadata["a.b"].text"#,
        r#"metadata.filter_metadata["a.b"].number"#,
        r#"metadata.filter_metadata["a.b"].truth"#,
        r#"metadata.filter_metadata["envoy.filters.http.jwt_authn"].payload.plan.seats"#,
        "xds.route_metadata.filter_metadata.owner.team",
        "xds.cluster_metadata.filter_metadata.owner.team",
        "source.port",
        "destination.port",
        "connection.id",
    ];
    let names = Vec::from_iter((0..attributes.len()).map(|n| format!("k{n}")));
    let keys = (names.iter().zip(attributes)).map(|(name, attribute)| {
        (
            name.clone(),
            json!({ "attribute": attribute, "show": true }),
        )
    });
    let limit = |name| json!({ "name": name, "per": [name], "token_bucket": { "rate": "9/s" } });
    let policy = json!({
        "keys": serde_json::Map::from_iter(keys),
        "limits": Vec::from_iter(names.iter().map(limit)),
    });
    let policy = policy.to_string();
    let call = Call::get("/a?b=c")
        .header(
            "authorization",
            token(SECRET, &json!({ "plan": { "seats": 12 } })),
        )
        .header("referer", "r")
        .header("user-agent", "u")
        .header("x-request-id", "i")
        .header("x-twice", "1")
        .header("x-twice", "2");

    let mut logged = Vec::new();
    for module_dir in [None, Some(tools::module_dir())] {
        let file = key_set();
        let jwt = Jwt {
            jwks: file.path().display().to_string(),
            issuer: None,
            audiences: Vec::new(),
        };
        let plan = Plan::with(&policy, |options| {
            options.jwt = Some(jwt);
            (options.module_dir, options.log_keys) = (module_dir, true);
        });
        let mut plan = plan.await;
        plan.launch.workers = 1;
        plan.manager()["preserve_external_request_id"] = true.into();
        plan.manager()["generate_request_id"] = false.into();
        let owner = json!({ "filter_metadata": { "owner": { "team": "t" } } });
        plan.bootstrap["static_resources"]["clusters"][0]["metadata"] = owner.clone();
        plan.add_route(json!({ "name": "n", "match": { "prefix": "/" }, "route": { "cluster": "upstream" }, "metadata": owner }));
        let value = json!({ "text": "x", "number": 1.5, "truth": true });
        let metadata = json!({ "metadata": [{ "metadata_namespace": "a.b", "value": value }] });
        plan.add_filter_before_weir(extension(
            "metadata",
            "filters.http.set_metadata.v3.Config",
            metadata,
        ));
        let format = json!({ "text_format_source": { "inline_string": "s" } });
        let state =
            json!({ "object_key": "a.b", "factory_key": "envoy.string", "format_string": format });
        let state = json!({ "on_request_headers": [state] });
        plan.add_filter_before_weir(extension(
            "state",
            "filters.http.set_filter_state.v3.Config",
            state,
        ));
        let proxy = plan.start().await;
        assert_eq!(proxy.send(&call).await.status, 200);

        let line = proxy.access_log(1).await.remove(0);
        let label = line
            .split("keys=\"")
            .nth(1)
            .unwrap()
            .split('"')
            .next()
            .unwrap();
        let values = weir_core::read_label(label).map(|(name, value)| {
            let attribute = attributes[name[1..].parse::<usize>().unwrap()];
            assert_ne!(value, "-", "{attribute} is absent");
            // Each Envoy has ports and connections of its own.
            let varies = attribute.contains("address")
                || attribute.ends_with("port")
                || attribute == "connection.id";
            let digits = |letter: char| varies && letter.is_ascii_digit();
            (attribute, value.trim_end_matches(digits).to_owned())
        });
        logged.push(Vec::from_iter(values));
    }
    assert_eq!(logged[0].len(), attributes.len());
    assert_eq!(logged[0], logged[1]);
}

#[tokio::test]
async fn a_policy_that_reads_what_a_module_cannot_is_rejected() {
    let policy = |attribute| {
        format!(
            "
keys: {{ node: {{ attribute: {attribute} }} }}
limits: [{{ name: a, per: node, sliding_window: {{ limit: 1, window: 1h }} }}]"
        )
    };
    let mut plan = Plan::new(&policy("request.host")).await;
    plan.use_module();
    let proxy = plan.start().await;
    let unreadable = proxy
        .envoy
        .read("weir.json")
        .replace("request.host", "xds.node.id");
    (proxy.envoy).replace_file(&proxy.envoy.dir().join("weir.json"), &unreadable);
    let message = "the key `node` reads `xds.node.id`, which Envoy does not show a native module";
    eventually("a rejection", async || proxy.envoy.log().contains(message)).await;
    assert_eq!(passing(&proxy.workers().await, &Call::get("/"), 4).await, 1);
}

/// Envoy Gateway names the module by its path, passes the policy as JSON, and sets no `metrics_namespace`.
#[tokio::test]
async fn the_export_for_envoy_gateway_limits() {
    let files = TempDir::new().unwrap();
    let dir = files.path();
    let policy =
        "{ name: shop, limits: [{ name: all, sliding_window: { limit: 3, window: 1h } }] }";
    fs::write(dir.join("policy"), policy).unwrap();
    fs::write(
        dir.join("proxy"),
        "{ kind: EnvoyProxy, metadata: { name: edge } }",
    )
    .unwrap();
    let line = format!(
        "proxies policy proxy --native --module {}{MODULE_FILE}",
        tools::module_dir()
    );
    let settings = export(dir, &line).await[0]["spec"].take();
    let resources = export(
        dir,
        "gateway policy --native --gateway edge --proxies exported",
    )
    .await;
    let (name, after) = (
        "envoy.filters.http.dynamic_modules",
        "envoy.filters.http.rbac",
    );
    assert_eq!(
        settings["filterOrder"],
        json!([{ "name": name, "after": after }])
    );

    let filter = &resources[0]["spec"]["dynamicModule"][0];
    let allowed = named(
        &settings["dynamicModules"],
        "name",
        filter["name"].as_str().unwrap(),
    );
    let config = json!({
        "dynamic_module_config": { "module": { "local": { "filename": allowed["source"]["local"]["path"] } } },
        "filter_name": filter["filterName"],
        "filter_config": { "@type": "type.googleapis.com/google.protobuf.StringValue", "value": filter["config"].to_string() },
    });
    let mut plan = Plan::new("limits: []").await;
    plan.use_module();
    plan.add_filter_after_weir(extension(
        name,
        "filters.http.dynamic_modules.v3.DynamicModuleFilter",
        config,
    ));
    let proxy = plan.start().await;
    assert_eq!(passing(&proxy.workers().await, &Call::get("/"), 8).await, 3);
    let stat = "dynamicmodulescustom.weir.policy.shop.limit.all.refused";
    eventually(stat, async || proxy.envoy.stat(stat).await == 5).await;
}
