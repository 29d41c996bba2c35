//! Permits: never more than the limit at the upstream, and always given back.

use std::fs;

use serde_json::json;
use tempfile::NamedTempFile;
use wasmparser::{Parser, Payload, TypeRef};
use weir_e2e::{Call, Connection, Gate, Plan, Proxy, Script, Workers, eventually, tools};

use crate::support::{Occupants, Pending, extension, ms, passing, settled, with_status};

#[tokio::test]
async fn requests_pile_up_on_a_stalled_upstream_under_a_rate_but_not_under_a_bulkhead() {
    let proxy = Proxy::start(
        "
limits:
  - { name: rate, token_bucket: { rate: 200/s } }
  - { name: pool, match: { path: /bulkhead }, concurrency: { limit: 30 } }",
    )
    .await;
    let workers = proxy.workers().await;
    // The upstream has stalled, and every request is within the rate.
    let unguarded = Occupants::enter(&proxy, &workers, &Call::get("/"), 100).await;
    let call = Call::get("/bulkhead");
    let guarded = Occupants::enter(&proxy, &workers, &call, 30).await;
    assert_eq!(passing(&workers, &call, 70).await, 0);
    assert_eq!(proxy.upstream.take_peak(), 100 + 30);
    unguarded.leave().await;
    guarded.leave().await;
}

#[tokio::test]
async fn a_backlog_drains_without_ever_passing_the_limit() {
    let proxy = Proxy::start(
        "
keys: { user: { header: x-user } }
limits:
  - { name: pool, concurrency: { limit: 8 }, queue: { wait: 1m, size: 2000 } }
  - { name: user, per: [user], concurrency: { limit: 3 }, queue: { wait: 1m, size: 2000 } }",
    )
    .await;
    proxy.upstream.answer(|_| Script::ok().sleep(ms(2)));
    let workers = proxy.workers().await;
    for (users, most) in [(1, 3), (5, 8)] {
        let from = |n: usize| Call::get("/").header("x-user", (n % users).to_string());
        let replies = workers.send_all((0..600).map(from)).await;
        assert_eq!(with_status(200, &replies), 600);
        assert!((2..=most).contains(&proxy.upstream.take_peak()));
    }
    assert_eq!(settled(&proxy, "pool", 1200).await["budget"]["used"], 0.0);
}

const POOL_OF_TWO: &str = "limits: [{ name: pool, concurrency: { limit: 2 } }]";

async fn until_permits_used(proxy: &Proxy, count: f64) {
    let used = async || proxy.report().await["limits"][0]["budget"]["used"] == count;
    eventually(&format!("{count} permits in use"), used).await;
}

async fn assert_room_for(count: usize, proxy: &Proxy, workers: &Workers) {
    let occupants = Occupants::enter(proxy, workers, &Call::get("/"), count).await;
    assert_eq!(passing(workers, &Call::get("/"), 4).await, 0);
    occupants.leave().await;
}

#[tokio::test]
async fn a_permit_comes_back_once_however_its_request_ends() {
    let mut plan = Plan::new(POOL_OF_TWO).await;
    let denies = |path: &str| {
        let permission = json!({ "url_path": { "path": { "exact": path } } });
        let policy = json!({ "permissions": [permission], "principals": [{ "any": true }] });
        let rules = json!({ "rules": { "action": "DENY", "policies": { "deny": policy } } });
        extension(path, "filters.http.rbac.v3.RBAC", rules)
    };
    plan.add_filter_before_weir(denies("/denied-before"));
    plan.add_filter_after_weir(denies("/denied-after"));
    plan.add_route(json!({
        "match": { "path": "/timeout" },
        "route": { "cluster": "upstream", "timeout": "0.05s" },
    }));
    let proxy = plan.start().await;
    let workers = proxy.workers().await;
    // It stays throughout, so that a permit given back twice would show.
    let occupant = Occupants::enter(&proxy, &workers, &Call::get("/"), 1).await;
    let check = async || {
        proxy.upstream.until_in_flight(1).await;
        until_permits_used(&proxy, 1.0).await;
        assert_room_for(1, &proxy, &workers).await;
        until_permits_used(&proxy, 1.0).await;
    };
    let never = Script::ok().wait(&Gate::default());
    let scripted = |path, script| proxy.upstream.script(Call::get(path), script);

    for (call, status) in [
        (scripted("/", Script::ok().reset()), 503),
        (scripted("/timeout", never.clone()), 504),
        (Call::get("/denied-before"), 403),
        (Call::get("/denied-after"), 403),
    ] {
        assert_eq!(workers.nth(0).send(&call).await.status, status);
        check().await;
    }

    for connection in [
        workers.nth(0).clone(),
        Connection::http1(proxy.address).await,
    ] {
        let mut pending = Pending::default();
        pending.send(&connection, &scripted("/", never.clone()));
        proxy.upstream.until_in_flight(2).await;
        drop((pending, connection));
        check().await;
    }

    for upstream_breaks in [true, false] {
        let gate = Gate::default();
        let call = scripted("/", Script::ok().data("a stream").wait(&gate).reset());
        let stream = workers.nth(0).open(&call).await;
        assert_eq!(passing(&workers, &Call::get("/"), 4).await, 0);
        if upstream_breaks {
            gate.open();
            assert!(stream.finish().await.reset);
        } else {
            drop(stream);
        }
        check().await;
    }

    occupant.leave().await;
    until_permits_used(&proxy, 0.0).await;
    proxy.until_stat("pool", "in_flight", 0).await;
}

/// The built filter, with one callback overwritten by `unreachable`.
fn filter_that_traps_in(callback: &str) -> NamedTempFile {
    let mut module = fs::read(tools::filter()).unwrap();
    let (mut index, mut wanted, mut code) = (0, None, None);
    for payload in Parser::new(0).parse_all(&module) {
        match payload.unwrap() {
            Payload::ImportSection(imports) => {
                let types = imports.into_imports().map(|import| import.unwrap().ty);
                index = types.filter(|ty| matches!(ty, TypeRef::Func(_))).count() as u32;
            }
            Payload::ExportSection(exports) => {
                let export = exports.into_iter().flatten().find(|it| it.name == callback);
                wanted = export.map(|export| export.index);
            }
            Payload::CodeSectionEntry(body) => {
                code = code.or((wanted == Some(index)).then(|| body.range()));
                index += 1;
            }
            _ => {}
        }
    }
    // Zeros read as "no locals", then `unreachable`; the last byte is the function's `end`.
    let code = code.expect("the callback's code");
    module[code.start..code.end - 1].fill(0);
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, module).unwrap();
    file
}

#[tokio::test]
async fn a_dead_vms_permits_and_places_in_line_come_back() {
    let filter = filter_that_traps_in("proxy_on_response_trailers");
    let policy = "
limits: [{ name: pool, match: { path: / }, concurrency: { limit: 2 }, queue: { wait: 1m } }]";
    let plan = Plan::with(policy, |options| {
        options.filter = filter.path().display().to_string();
        // Only a VM can die alone.
        options.module_dir = None;
        options.upstream_http2 = true;
    });
    let mut proxy = plan.await.start().await;
    proxy.envoy.expect_crash();
    let workers = proxy.workers().await;
    let (doomed, survivor) = (workers.nth(0), workers.nth(1));

    let never = proxy
        .upstream
        .script(Call::get("/"), Script::ok().wait(&Gate::default()));
    let mut lost = Pending::default();
    (0..3).for_each(|_| lost.send(doomed, &never));
    proxy.until_stat("pool", "waiting", 1).await;
    let mut waiter = Pending::default();
    waiter.send(survivor, &Call::get("/"));
    proxy.until_stat("pool", "waiting", 2).await;

    let fatal = Script::ok().data("body").trailer("x-end", "1");
    let mut killer = Pending::default();
    killer.send(doomed, &proxy.upstream.script(Call::get("/fatal"), fatal));
    assert_eq!(waiter.next().await.status, 200);
    drop((lost, killer));
    proxy.upstream.until_in_flight(0).await;

    let has_new_vm = async || doomed.send(&Call::get("/free")).await.status == 200;
    eventually("a new VM", has_new_vm).await;
    let occupants = Occupants::enter(&proxy, &workers, &Call::get("/"), 2).await;
    proxy.until_stat("pool", "in_flight", 2).await;
    occupants.leave().await;
    proxy.until_stat("pool", "in_flight", 0).await;
    proxy.until_stat("pool", "waiting", 0).await;
    // The report's listener shares the VM, and any worker may take its connection.
    for _ in 0..20 {
        let is_served = async || Call::get("/").send(proxy.report_address).await.status == 200;
        eventually("the report", is_served).await;
    }
}
