//! The sequence that the core also replays natively and in a browser.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use weir_e2e::{Call, Proxy, Script};

const POLICY: &str = include_str!("../../../../crates/weir-core/tests/recorded/policy.yaml");
const SEQUENCE: &str = include_str!("../../../../crates/weir-core/tests/recorded/sequence.json");

fn headers(message: &Value) -> Vec<(String, String)> {
    serde_json::from_value(message["headers"].clone()).unwrap()
}

#[tokio::test]
async fn envoy_gives_the_recorded_verdicts() {
    let proxy = Proxy::start(POLICY).await;
    let workers = proxy.workers().await;
    let limits = proxy.report().await["limits"].take();
    let steps: Vec<Value> = serde_json::from_str(SEQUENCE).unwrap();
    assert!(!steps.is_empty());

    for (index, step) in steps.iter().enumerate() {
        let (request, response) = (&step["request"], &step["response"]);
        let text = |field: &str| request[field].as_str().unwrap();
        let call = Call::new(text("method"), text("path")).host(text("host"));
        let call = headers(request)
            .iter()
            .fold(call, |call, it| call.header(&it.0, &it.1));
        let script = Script::status(response["status"].as_u64().unwrap() as u16);
        let script = headers(response)
            .iter()
            .fold(script, |script, it| script.header(&it.0, &it.1));
        let reply = workers
            .nth(index)
            .send(&proxy.upstream.script(call, script))
            .await;

        let names = limits
            .as_array()
            .unwrap()
            .iter()
            .flat_map(|it| it["name"].as_str());
        let remaining: BTreeMap<_, _> = names
            .filter_map(|name| Some((name, reply.remaining(name)?)))
            .collect();
        let violated = match reply.header("x-envoy-ratelimited") {
            Some(_) => reply.json()["violated-policies"].take(),
            None => json!([]),
        };
        let found = json!({ "status": reply.status, "violated": violated, "remaining": remaining });
        assert_eq!(found, step["expect"], "step {index}: {request}");
    }
}
