//! The adapter in a real browser, through the values that JavaScript would pass and get.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};
use tsify::{Ts, Tsify};
use wasm_bindgen::{JsCast, JsValue};
use wasm_bindgen_test::{wasm_bindgen_test, wasm_bindgen_test_configure};
use web_sys::{CanvasRenderingContext2d, HtmlCanvasElement};
use weir_core::{PlainRequest, PlainResponse};
use weir_web::{CallForm, Exchange, Flow, LiveProxy, Phase, Rehearsal};

wasm_bindgen_test_configure!(run_in_browser);

fn from_json<T: Tsify>(value: Value) -> Ts<T> {
    Ts::new_unchecked(js_sys::JSON::parse(&value.to_string()).unwrap())
}

fn to_json(value: impl Into<JsValue>) -> Value {
    serde_wasm_bindgen::from_value(value.into()).unwrap()
}

fn live_proxy(policy: &str) -> LiveProxy {
    LiveProxy::new(policy, 1_800_000_000.0, &[7; 16]).unwrap()
}

fn form(request: PlainRequest, response: PlainResponse) -> CallForm {
    let lines = |pairs: Vec<(String, String)>| {
        let lines = pairs
            .iter()
            .map(|(name, value)| format!("{name}: {value}\n"));
        lines.collect::<String>()
    };
    CallForm {
        method: request.method,
        path: request.path,
        ip: request.ip.map_or("192.0.2.1".into(), |ip| ip.to_string()),
        host: request.host,
        route: request.route.unwrap_or_default(),
        peer: request.peer.unwrap_or_default(),
        headers: lines(request.headers),
        claims: lines(request.claims),
        attributes: lines(request.attributes),
        request_body: request.body,
        status: response.status.to_string(),
        milliseconds: "0".into(),
        reply_headers: lines(response.headers),
        body: String::new(),
    }
}

fn plain() -> CallForm {
    form(PlainRequest::default(), PlainResponse::default())
}

fn send(proxy: &mut LiveProxy, at: f64, call: &CallForm) {
    proxy.send(at, call.into_ts().unwrap()).unwrap();
}

/// The latest state of each exchange that has changed.
fn advance(proxy: &mut LiveProxy, to: f64) -> Vec<Exchange> {
    let changed = proxy.advance(to).unwrap().to_rust().unwrap().changed;
    let latest: BTreeMap<_, _> = changed.into_iter().map(|it| (it.id, it)).collect();
    latest.into_values().collect()
}

#[wasm_bindgen_test]
fn the_recorded_sequence_gives_its_verdicts() {
    #[derive(Deserialize)]
    struct Step {
        request: PlainRequest,
        response: PlainResponse,
        expect: Value,
    }

    let policy = include_str!("../../weir-core/tests/recorded/policy.yaml");
    let steps = include_str!("../../weir-core/tests/recorded/sequence.json");
    let mut proxy = live_proxy(policy);
    let steps: Vec<Step> = serde_json::from_str(steps).unwrap();
    for (
        number,
        Step {
            request,
            response,
            expect,
        },
    ) in steps.into_iter().enumerate()
    {
        let at = number as f64 / 100.0;
        send(&mut proxy, at, &form(request, response));
        let reply = advance(&mut proxy, at).remove(0).reply.unwrap();
        let problem: Value = serde_json::from_str(&reply.body).unwrap_or_default();
        let quotas = reply.headers.iter().filter(|(name, _)| name == "ratelimit");
        let remaining = quotas.flat_map(|(_, list)| list.split(',')).map(|quota| {
            let (name, rest) = quota.trim().split_once(";r=").unwrap();
            (
                name.trim_matches('"'),
                rest.split(';').next().unwrap().parse::<u64>().unwrap(),
            )
        });
        let seen = json!({
            "status": reply.status,
            "violated": problem.get("violated-policies").unwrap_or(&json!([])),
            "remaining": BTreeMap::from_iter(remaining),
        });
        assert_eq!(seen, expect, "step {number}");
    }
}

#[wasm_bindgen_test]
fn a_seed_gives_the_same_outcome_as_it_does_natively() {
    assert_eq!(weir_sim::golden::run(), weir_sim::golden::EXPECTED);
}

#[wasm_bindgen_test]
fn waiters_get_their_turn_or_their_refusal_on_time_across_a_reload() {
    let policy = "limits: [{ name: one, concurrency: { limit: 1 }, queue: { wait: 3s } }]";
    let mut proxy = live_proxy(policy);
    let slow = CallForm {
        milliseconds: "2000".into(),
        ..plain()
    };
    send(&mut proxy, 0.0, &slow);
    send(&mut proxy, 0.0, &slow);
    proxy.reload(policy).unwrap();
    send(&mut proxy, 0.5, &slow);
    let phases = |exchanges: &[Exchange]| Vec::from_iter(exchanges.iter().map(|it| it.phase));
    assert_eq!(
        phases(&advance(&mut proxy, 1.0)),
        [Phase::InFlight, Phase::Held, Phase::Held]
    );

    let ended = advance(&mut proxy, 60.0);
    assert_eq!(
        phases(&ended),
        [Phase::Answered, Phase::Answered, Phase::Refused]
    );
    assert!((ended[1].waited - 2.0).abs() < 0.05, "{}", ended[1].waited);
}

#[wasm_bindgen_test]
fn a_fleet_limit_holds_without_a_ledger() {
    let mut proxy = live_proxy(
        "{ name: a, fleet: { cluster: ledger, on_failure: closed },
           limits: [{ name: day, fixed_window: { limit: 3, window: 1d } }] }",
    );
    for second in 0..5 {
        send(&mut proxy, second.into(), &plain());
    }
    let replies = advance(&mut proxy, 10.0)
        .into_iter()
        .map(|it| it.reply.unwrap().status);
    assert_eq!(Vec::from_iter(replies), [200, 200, 200, 429, 429]);
}

#[wasm_bindgen_test]
fn a_problem_is_placed_as_an_editor_counts() {
    let problems = weir_web::check_policy("# é🌊\r\nlimits: []\r\nnmae: a").unwrap();
    let problem = to_json(problems.into_iter().next().unwrap());
    assert_eq!(
        [&problem["from"], &problem["to"], &problem["line"]],
        [17, 21, 3]
    );
    assert!(
        problem["message"]
            .as_str()
            .unwrap()
            .ends_with("did you mean `name`?")
    );
}

#[wasm_bindgen_test]
fn a_request_is_drawn_where_it_can_be_picked() {
    let scenario =
        "{ duration: 26s, callers: [{ name: a, start: 10s, arrivals: { burst: { size: 1 } } }] }";
    let mut rehearsal = Rehearsal::new("limits: []", scenario, from_json(json!("a"))).unwrap();
    assert_eq!(to_json(rehearsal.advance(100_000).unwrap())["done"], true);
    let mut flow = Flow::new(&rehearsal.finish().unwrap(), false).unwrap();

    let others = [
        "ink", "muted", "line", "surface", "water", "retry", "held", "refused", "served",
    ];
    let mut palette = BTreeMap::from_iter(others.map(|name| (name, "white")));
    palette.extend([("first", "blue"), ("font", "sans-serif")]);
    let view = json!({ "width": 300, "full_flow": 1e9, "full_service": 1, "palette": palette });
    flow.set_view(from_json(view)).unwrap();

    let document = web_sys::window().unwrap().document().unwrap();
    let canvas: HtmlCanvasElement = document.create_element("canvas").unwrap().unchecked_into();
    let context: CanvasRenderingContext2d =
        canvas.get_context("2d").unwrap().unwrap().unchecked_into();
    let format = js_sys::Function::new_with_args("value", "return String(value)");
    let blue_pixel = |time| {
        flow.draw(&context, time, None, &format).unwrap();
        let pixels = context
            .get_image_data(0.0, 0.0, 300.0, 150.0)
            .unwrap()
            .data();
        let index = pixels
            .chunks(4)
            .position(|pixel| pixel == [0, 0, 255, 255])?;
        Some(((index % 300) as f64, (index / 300) as f64))
    };

    assert_eq!(blue_pixel(5.0), None);
    let (before, after) = (blue_pixel(9.5).unwrap(), blue_pixel(10.5).unwrap());
    assert!(
        before.0 < 150.0 && after.0 > 150.0,
        "it passes the gate when it is sent"
    );
    assert_eq!(flow.pick(9.5, before.0, before.1), Some(vec![0, 0]));
    assert_eq!(flow.pick(10.5, before.0, before.1), None);
}
