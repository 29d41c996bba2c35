//! Costs read from JSON and event-stream bodies as they pass.

use bytes::Bytes;
use futures_util::future::join_all;
use serde_json::json;
use weir_e2e::{Call, Connection, Gate, OpenReply, Plan, Proxy, Script};

use crate::support::{extension, named, output, python_client, settled};

const POLICY: &str = "
keys: { case: { query: case, show: true } }
costs:
  tokens:
    estimate: 500
    learn: false
    response_json: [{ any: [usage.input_tokens, message.usage.input_tokens] }, usage.output_tokens]
limits: [{ name: tokens, per: [case], cost: tokens, sliding_window: { limit: 1e6, window: 1h } }]";

const START: &str = "data: {\"message\":{\"usage\":{\"input_tokens\":25}}}\r\n\r\n";
const TEXT: &str =
    "event: text\ndata: {\"text\":\"\\\"usage\\\":{\\\"output_tokens\\\":9} é\"}\n\n";
const END: &str = "data: {\"usage\":{\"output_tokens\":117}}\n\ndata: [DONE]\n\n";

async fn read_exactly(reply: &mut OpenReply, expected: &[u8]) {
    let mut found = Vec::new();
    while found.len() < expected.len() {
        found.extend_from_slice(&reply.chunk().await.unwrap());
    }
    assert_eq!(found, expected);
}

#[tokio::test]
async fn a_stream_cut_at_any_byte_passes_unheld_and_is_charged_once() {
    let proxy = Proxy::start(POLICY).await;
    let workers = proxy.workers().await;
    let body = Bytes::from([START, TEXT, END].concat());
    let send_cut_at = async |cut: usize| {
        let (head, tail, gate) = (body.slice(..cut), body.slice(cut..), Gate::default());
        let script = Script::event_stream().data(head.clone()).wait(&gate);
        let call = proxy
            .upstream
            .script(Call::get("/"), script.data(tail.clone()));
        let mut reply = workers.nth(cut).open(&call).await;
        // The rest is not sent until the caller has all of the first piece.
        read_exactly(&mut reply, &head).await;
        gate.open();
        assert_eq!(reply.finish().await.body, tail);
    };
    let streams = join_all((1..body.len()).map(send_cut_at)).await.len();

    let report = settled(&proxy, "tokens", streams).await;
    assert_eq!(report["cost"]["max"], 142.0);
    assert_eq!(report["budget"]["used"], 142.0 * streams as f64);
}

#[tokio::test]
async fn a_reply_with_no_usable_cost_is_never_free() {
    let proxy = Proxy::start(POLICY).await;
    let case = |name: &str| Call::get(&format!("/?case={name}")).header("accept-encoding", "gzip");
    let usage = |value: &str| Script::json(format!(r#"{{"usage":{{"output_tokens":{value}}}}}"#));
    let cases = [
        ("plain", usage("12"), 12.0),
        ("absent", Script::json("{}"), 500.0),
        ("empty", Script::status(204), 500.0),
        ("negative", usage("-12"), 500.0),
        ("text", usage("\"12\""), 500.0),
        ("huge", usage("1e400"), 1e12),
        (
            "compressed",
            usage("12").header("content-encoding", "br"),
            500.0,
        ),
        ("unanswered", Script::ok().reset(), 500.0),
    ];
    for (name, script, _) in cases.clone() {
        proxy.exchange(&case(name), script).await;
    }
    let seen = proxy.upstream.take_seen();
    assert_eq!(seen[0].header("accept-encoding"), Some("identity"));

    let connection = Connection::http2(proxy.address).await;
    for name in ["broken", "hung-up"] {
        let gate = Gate::default();
        let script = Script::event_stream().data(START).wait(&gate).reset();
        let mut reply = connection
            .open(&proxy.upstream.script(case(name), script))
            .await;
        read_exactly(&mut reply, START.as_bytes()).await;
        if name == "broken" {
            gate.open();
            assert!(reply.finish().await.reset);
        }
    }

    let report = settled(&proxy, "tokens", cases.len() + 2).await;
    let charges = cases.map(|(name, _, cost)| (name, cost));
    for (name, cost) in charges
        .into_iter()
        .chain([("broken", 500.0), ("hung-up", 500.0)])
    {
        let caller = named(&report["callers"], "caller", &format!("case:{name}"));
        assert_eq!(caller["budget"]["used"], cost, "{name}");
    }
    assert_eq!(report["cost"]["missing"], 6);
    assert_eq!(proxy.send(&case("huge")).await.status, 429);
}

#[tokio::test]
async fn the_openai_sdk_hangs_up_at_the_last_event_and_pays_only_what_it_used() {
    let proxy = Proxy::start(POLICY).await;
    let left_open = Script::event_stream()
        .data(START)
        .data(END)
        .wait(&Gate::default());
    proxy.upstream.answer(move |_| left_open.clone());
    output(&mut python_client("stream_with_openai.py", &proxy)).await;
    assert_eq!(settled(&proxy, "tokens", 1).await["budget"]["used"], 142.0);
}

#[tokio::test]
async fn a_compressor_ahead_of_weir_still_compresses_a_scanned_reply() {
    let mut plan = Plan::new(POLICY).await;
    let gzip = extension("gzip", "compression.gzip.compressor.v3.Gzip", json!({}));
    let config = json!({ "compressor_library": gzip });
    plan.add_filter_before_weir(extension(
        "compressor",
        "filters.http.compressor.v3.Compressor",
        config,
    ));
    let proxy = plan.start().await;
    let body = json!({ "text": "word ".repeat(100), "usage": { "output_tokens": 12 } });
    let call = Call::get("/").header("accept-encoding", "gzip");
    let reply = proxy.exchange(&call, Script::json(body)).await;
    assert_eq!(reply.header("content-encoding"), Some("gzip"));
    assert_eq!(settled(&proxy, "tokens", 1).await["budget"]["used"], 12.0);
}

#[tokio::test]
async fn a_huge_reply_does_not_grow_the_filter() {
    let mut plan = Plan::new(POLICY).await;
    plan.launch.workers = 1;
    let proxy = plan.start().await;
    let megabyte = |unit: &str| Bytes::from(unit.repeat(1_000_000 / unit.len() + 1));
    let repeat = |script: Script, unit: &str, megabytes| {
        std::iter::repeat_n(megabyte(unit), megabytes).fold(script, Script::data)
    };
    let json = |string_megabytes, dense_megabytes| {
        let script = repeat(Script::json(r#"{"text":""#), "words ", string_megabytes);
        let script = repeat(
            script.data(r#"","hits":["#),
            r#"{"id":1,"t":["a"]},"#,
            dense_megabytes,
        );
        script.data(r#"0],"usage":{"output_tokens":117}}"#)
    };
    let events = |megabytes| repeat(Script::event_stream(), TEXT, megabytes).data(END);
    let download = async |script| {
        let call = proxy.upstream.script(Call::get("/"), script);
        let mut reply = Connection::http1(proxy.address).await.open(&call).await;
        while reply.chunk().await.is_some() {}
        assert!(!reply.head.reset);
    };

    // Lets Envoy's buffers and V8's compiled code reach their working size.
    download(json(1, 10)).await;
    download(events(10)).await;
    let before = proxy.envoy.resident_bytes();
    download(json(10, 90)).await;
    download(events(100)).await;
    // A VM's memory never shrinks, so anything that it had held would still show.
    let grown = proxy.envoy.resident_bytes().saturating_sub(before);
    println!("Envoy grew by {grown} bytes");
    assert!(grown < 8_000_000);
    assert_eq!(
        settled(&proxy, "tokens", 4).await["cost"]["total"],
        4.0 * 117.0
    );
}
