//! What `weir export` prints for a mesh, turned into Envoy's configuration as that mesh does it, with
//! the mesh's order of filters and its names.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::Command;
use weir_deploy::{DIGEST_KEY, FILTER, LEDGER_TOKEN};
use weir_e2e::{Call, Ledger, Operator, Plan, eventually, tools};

use crate::support::certificates::Authority;
use crate::support::{extension, named, output, statuses};

/// Its resources, which are also saved as `exported`.
pub async fn export(dir: &Path, line: &str) -> Value {
    let mut weir = Command::new(tools::weir());
    let yaml = output(weir.current_dir(dir).arg("export").args(line.split(' '))).await;
    fs::write(dir.join("exported"), &yaml).unwrap();
    Value::Array(serde_saphyr::from_multiple(&yaml).unwrap())
}

/// A proxy with no filters but the router, none of Weir's own settings, and a container's `env`.
async fn proxy_with(environment: &Value) -> Plan {
    let mut plan = Plan::with("limits: []", |options| options.module_dir = None).await;
    plan.launch.workers = 1;
    plan.bootstrap
        .as_object_mut()
        .unwrap()
        .remove("stats_config");
    let filters = plan.manager()["http_filters"].as_array_mut().unwrap();
    filters.drain(..filters.len() - 1);
    let secret = json!({ DIGEST_KEY: Ledger::DIGEST_KEY, LEDGER_TOKEN: Ledger::TOKEN });
    for variable in environment.as_array().unwrap() {
        let value = &secret[text(&variable["valueFrom"]["secretKeyRef"]["key"])];
        plan.launch
            .env
            .push((text(&variable["name"]).into(), text(value).into()));
    }
    plan
}

#[track_caller]
fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn wasm_filter(plan: &Plan, name: &str, vm_id: &str, policy: &Value, variables: Value) -> Value {
    let mut plugin = plan.deployment.plugin(FILTER);
    let vm = plugin["config"]["vm_config"].take();
    plugin["config"] = json!({
        "name": name,
        "configuration": { "@type": "type.googleapis.com/google.protobuf.StringValue", "value": policy.to_string() },
        "vm_config": {
            "vm_id": vm_id,
            "runtime": vm["runtime"],
            "code": vm["code"],
            "environment_variables": { "host_env_keys": variables },
        },
    });
    json!({ "name": name, "typed_config": plugin })
}

#[tokio::test]
async fn envoy_gateway_authorises_before_a_shared_limit_on_a_ledger_with_tls() {
    let policy = "
name: shop
fleet: { cluster: weir-ledger, on_failure: closed, timeout: 2s }
limits:
  - name: shared
    match: { route: { glob: 'httproute/shop/api/*' } }
    fixed_window: { limit: 3, window: 1mo }";
    let (files, authority) = (TempDir::new().unwrap(), Authority::new());
    let dir = files.path();
    fs::write(dir.join("policy"), policy).unwrap();
    fs::write(dir.join("ca"), authority.pem()).unwrap();
    fs::write(
        dir.join("proxy"),
        "{ kind: EnvoyProxy, metadata: { name: edge } }",
    )
    .unwrap();
    Authority::new().server("localhost").save(dir, "ledger");
    let ledger = Ledger::start_with("ledger.redb", |weir| {
        weir.envs(Operator::ENVIRONMENT)
            .arg("--tls-cert")
            .arg(dir.join("ledger.crt"));
        weir.arg("--tls-key").arg(dir.join("ledger.key"));
    });
    let ledger = ledger.await.unwrap();
    let to_ledger = format!(
        "--ledger https://localhost:{} --ledger-ca ca",
        ledger.address.port()
    );

    let settings = export(dir, "proxies policy proxy").await[0]["spec"].take();
    let line = format!("gateway policy --image w --gateway edge --proxies exported {to_ledger}");
    let resources = export(dir, &line).await;
    let container = &settings["provider"]["kubernetes"]["envoyDeployment"]["container"];
    let mut plan = proxy_with(&container["env"]).await;
    let patch = &named(&resources, "kind", "EnvoyPatchPolicy")["spec"]["jsonPatches"][0];
    plan.add_cluster(patch["operation"]["value"].clone());
    plan.add_route(json!({
        "name": "httproute/shop/api/rule/0/match/0/weir_test",
        "match": { "prefix": "/" },
        "route": { "cluster": "upstream" },
    }));
    let wasm = &named(&resources, "kind", "EnvoyExtensionPolicy")["spec"]["wasm"][0];
    let id = "envoyextensionpolicy/shop/weir-shop/wasm/0";
    let weir = wasm_filter(
        &plan,
        id,
        id,
        &wasm["config"],
        wasm["env"]["hostKeys"].clone(),
    );
    let member = json!({ "header": { "name": "x-member", "present_match": true } });
    let rules = json!({ "policies": { "members": { "permissions": [{ "any": true }], "principals": [member] } } });
    let rbac = extension(
        "envoy.filters.http.rbac",
        "filters.http.rbac.v3.RBAC",
        json!({ "rules": rules }),
    );
    let moved = json!([{ "name": "envoy.filters.http.wasm", "after": "envoy.filters.http.rbac" }]);
    let filters = if settings["filterOrder"] == moved {
        [rbac, weir]
    } else {
        [weir, rbac]
    };
    filters
        .into_iter()
        .for_each(|filter| plan.add_filter_after_weir(filter));
    let proxy = plan.start().await;

    let (stranger, member) = (Call::get("/"), Call::get("/").header("x-member", "1"));
    let blocks = async || {
        let mut weir = Command::new(tools::weir());
        weir.current_dir(dir)
            .envs(Operator::ENVIRONMENT)
            .args(["block", "policy"]);
        Operator::output(weir.args(to_ledger.split(' '))).await
    };
    // Neither the proxy nor a command trusts the ledger's first certificate.
    assert_eq!(proxy.send(&member).await.status, 503);
    assert!(blocks().await.unwrap_err().contains("certificate"));
    authority.server("localhost").save(dir, "ledger");
    eventually("the renewal", async || {
        proxy.send(&member).await.status == 200
    })
    .await;
    eventually("the catalog", async || blocks().await.is_ok()).await;

    let calls = [&stranger, &stranger, &stranger, &member, &member, &member];
    assert_eq!(
        statuses(&proxy, calls).await,
        [403, 403, 403, 200, 200, 429]
    );
}

#[tokio::test]
async fn a_waypoint_knows_its_peers_reaches_the_ledger_and_keeps_two_policies_apart() {
    let files = TempDir::new().unwrap();
    let (dir, ledger) = (files.path(), Ledger::start("ledger.redb").await);
    for (name, limit) in [("first", 2), ("second", 3)] {
        let policy = format!(
            "{{ name: {name}, fleet: {{ cluster: weir-ledger, on_failure: closed, timeout: 2s }},
               limits: [{{ name: peers, match: {{ route: default }}, per: peer, fixed_window: {{ limit: {limit}, window: 1mo }} }}] }}"
        );
        fs::write(dir.join(name), policy).unwrap();
    }
    let waypoint =
        "{ kind: Gateway, metadata: { name: east }, spec: { gatewayClassName: istio-waypoint } }";
    fs::write(dir.join("waypoint"), waypoint).unwrap();
    let prepared = export(dir, "proxies first waypoint").await;
    fs::rename(dir.join("exported"), dir.join("prepared")).unwrap();
    let options = &prepared[0]["spec"]["infrastructure"]["parametersRef"]["name"];
    assert_eq!(&prepared[1]["metadata"]["name"], options);
    let patch: Value = serde_saphyr::from_str(text(&prepared[1]["data"]["deployment"])).unwrap();
    let containers = &patch["spec"]["template"]["spec"]["containers"];
    let mut plan = proxy_with(&named(containers, "name", "istio-proxy")["env"]).await;

    // The listener that ends the tunnel hands on the name in the caller's certificate.
    let principal = json!({
        "object_key": "io.istio.peer_principal",
        "factory_key": "envoy.string",
        "format_string": { "text_format_source": { "inline_string": "spiffe://cluster.local/ns/shop/sa/%REQ(X-ACCOUNT)%" } },
    });
    let state = json!({ "on_request_headers": [principal] });
    plan.add_filter_after_weir(extension(
        "connect_authority",
        "filters.http.set_filter_state.v3.Config",
        state,
    ));
    let mut service = Value::Null;
    for name in ["first", "second"] {
        let line = format!(
            "istio {name} --image w --waypoint east --proxies prepared --ledger weir-ledger.shop.svc.cluster.local:9903"
        );
        let resources = export(dir, &line).await;
        let plugin = named(&resources, "kind", "WasmPlugin");
        let id = format!("shop.{}", text(&plugin["metadata"]["name"]));
        let variables = plugin["spec"]["vmConfig"]["env"].as_array().unwrap().iter();
        let variables = variables.map(|variable| variable["name"].clone()).collect();
        plan.add_filter_after_weir(wasm_filter(
            &plan,
            &id,
            "",
            &plugin["spec"]["pluginConfig"],
            variables,
        ));
        let annotations = &named(&resources, "kind", "EnvoyFilter")["metadata"]["annotations"];
        service = annotations["envoyfilter.istio.io/referenced-services"].clone();
    }
    // A waypoint has a cluster only for a Service that is referred to.
    let name = format!("outbound|9903||{}", text(&service));
    let address = json!({ "socket_address": { "address": "127.0.0.1", "port_value": ledger.address.port() } });
    let endpoints = json!([{ "lb_endpoints": [{ "endpoint": { "address": address } }] }]);
    plan.add_cluster(json!({ "name": name, "load_assignment": { "cluster_name": name, "endpoints": endpoints } }));
    let proxy = plan.start().await;

    let [ada, bob] = ["ada", "bob"].map(|account| Call::get("/").header("x-account", account));
    assert_eq!(
        statuses(&proxy, [&ada, &ada, &ada, &bob]).await,
        [200, 200, 429, 200]
    );
}
