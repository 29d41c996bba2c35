//! What requests to a language model reserve, and what each provider's replies are charged.

use base64::Engine;
use serde_json::{Value, json};
use weir_core::{End, PlainRequest};
use weir_policy::Amount;

use crate::rig::{Open, Proxy, get, response, with};

const POLICY: &str = "
costs:
  tokens: { llm: true }
  usd:
    llm:
      prices:
        '*-mini': { input: 1, output: 1 }
        default: { input: 5, cached_input: 0.5, cache_write: 6.25, output: 25 }
        small-1-mini: { input: 2, output: 2 }
        'small-*': { input: 0.15, cached_input: 0.075, output: 0.6 }
limits:
  - { name: tokens, cost: tokens, fixed_window: { limit: 1000000000, window: 1h } }
  - { name: usd, cost: usd, fixed_window: { limit: 1000, window: 1h } }";

const CHAT: &str = "/v1/chat/completions";
const JSON: &str = "application/json";
const EVENTS: &str = "text/event-stream";
const FRAMES: &str = "application/vnd.amazon.eventstream";

fn post(path: &str, body: Value) -> PlainRequest {
    PlainRequest {
        method: "POST".into(),
        body: body.to_string(),
        ..get(path)
    }
}

fn events(events: &[Value]) -> Vec<u8> {
    String::from_iter(events.iter().map(|it| format!("data: {it}\n\n"))).into()
}

/// With lengths and checksums that hold quotes and brackets.
fn frames(payloads: &[Value]) -> Vec<u8> {
    let frame = |payload: &Value| {
        let (headers, payload) = ([b'"'; 0x7b], payload.to_string());
        let lengths = [16 + headers.len() + payload.len(), headers.len()];
        let lengths = lengths.map(|it| (it as u32).to_be_bytes()).concat();
        [
            &lengths[..],
            b"{\"[\\",
            &headers,
            payload.as_bytes(),
            b"\"{{[",
        ]
        .concat()
    };
    payloads.iter().flat_map(frame).collect()
}

/// In tokens, and in millionths of a dollar.
fn settle(
    proxy: &mut Proxy,
    mut open: Open,
    reply: Option<(u16, &str, &[u8])>,
    end: End,
) -> (u64, u64) {
    if let Some((status, content_type, body)) = reply {
        proxy.respond(
            &mut open,
            &response(status, &[("content-type", content_type)]),
        );
        body.chunks(7)
            .for_each(|piece| open.admission.handle_body(piece));
    }
    let now = proxy.now();
    let settled = proxy
        .worker(open.worker)
        .handle_end(now, open.admission, end);
    let costs: Vec<_> = settled.limits().map(|it| it.cost).collect();
    (
        costs.first().map_or(0, |it| it.whole_units()),
        costs.get(1).map_or(0, |it| it.0),
    )
}

fn charged(request: &PlainRequest, content_type: &str, body: &[u8], end: End) -> (u64, u64) {
    let mut proxy = Proxy::with_workers(POLICY, 1);
    let open = proxy.open(request).unwrap();
    settle(&mut proxy, open, Some((200, content_type, body)), end)
}

fn reserved(request: &PlainRequest) -> [Amount; 2] {
    let open = Proxy::with_workers(POLICY, 1).open(request).unwrap();
    let costs: Vec<_> = open.admission.limits().map(|it| it.cost).collect();
    [costs[0], costs[1]]
}

#[test]
fn every_providers_usage_is_read() {
    let text = |value: Value| value.to_string().into_bytes();
    let chat = json!({ "prompt_tokens": 100, "completion_tokens": 10, "prompt_tokens_details": { "cached_tokens": 40 } });
    let mut both = chat.clone();
    both["cache_read_input_tokens"] = json!(40);
    let responses = json!({ "input_tokens": 100, "output_tokens": 10, "input_tokens_details": { "cached_tokens": 40 } });
    let anthropic = |output| json!({ "input_tokens": 60, "cache_read_input_tokens": 40, "output_tokens": output });
    let gemini = |output| {
        json!({ "usageMetadata": {
            "promptTokenCount": 100, "cachedContentTokenCount": 40, "candidatesTokenCount": output, "thoughtsTokenCount": 3,
        } })
    };
    let bedrock =
        json!({ "usage": { "inputTokens": 60, "cacheReadInputTokens": 40, "outputTokens": 10 } });
    let anthropic_events = [
        json!({ "message": { "content": [], "usage": anthropic(1) } }),
        json!({ "delta": { "text": "Hello" } }),
        json!({ "usage": { "input_tokens": 0, "output_tokens": 10 } }),
    ];
    let wrapped = anthropic_events.each_ref().map(|event| {
        json!({ "bytes": base64::engine::general_purpose::STANDARD.encode(event.to_string()), "p": "abc" })
    });
    let request = post(CHAT, json!({}));
    for (content_type, body) in [
        (JSON, text(json!({ "usage": chat }))),
        (JSON, text(json!({ "usage": both }))),
        (
            EVENTS,
            events(&[
                json!({ "usage": null }),
                json!({ "choices": [], "usage": chat }),
            ]),
        ),
        (JSON, text(json!({ "usage": responses }))),
        (
            EVENTS,
            events(&[
                json!({ "delta": "Hello" }),
                json!({ "response": { "usage": responses } }),
            ]),
        ),
        (JSON, text(json!({ "usage": anthropic(10) }))),
        (EVENTS, events(&anthropic_events)),
        (JSON, text(json!([gemini(2), gemini(7)]))),
        (EVENTS, events(&[gemini(2), gemini(7)])),
        (JSON, text(bedrock.clone())),
        (
            FRAMES,
            frames(&[
                json!({ "delta": { "text": "x".repeat(70_000) } }),
                bedrock.clone(),
            ]),
        ),
        (FRAMES, frames(&wrapped)),
    ] {
        let shown = String::from_utf8_lossy(&body[..body.len().min(300)]);
        assert_eq!(
            charged(&request, content_type, &body, End::Complete),
            (110, 570),
            "{shown}"
        );
    }
    let ollama =
        b"{\"response\":\"Hi\"}\n{\"done\":true,\"prompt_eval_count\":100,\"eval_count\":10}\n";
    assert_eq!(
        charged(&request, "application/x-ndjson", ollama, End::Complete),
        (110, 750)
    );
    let embedding = br#"{"usage":{"prompt_tokens":8,"total_tokens":8}}"#;
    assert_eq!(charged(&request, JSON, embedding, End::Complete), (8, 40));
    let written =
        br#"{"usage":{"input_tokens":1,"cache_creation_input_tokens":100,"output_tokens":1}}"#;
    assert_eq!(charged(&request, JSON, written, End::Complete), (102, 655));
}

#[test]
fn every_iteration_is_charged_once_however_often_it_is_reported() {
    let usage = json!({ "usage": { "input_tokens": 23_000, "output_tokens": 1_000, "iterations": [
        { "type": "compaction", "input_tokens": 180_000, "output_tokens": 3_500 },
        { "type": "message", "input_tokens": 23_000, "output_tokens": 1_000 },
    ] } });
    let body = events(&[usage.clone(), usage]);
    assert_eq!(
        charged(
            &post("/v1/messages", json!({})),
            EVENTS,
            &body,
            End::Complete
        )
        .0,
        207_500
    );
}

#[test]
fn a_request_reserves_its_input_and_the_most_output_that_it_allows() {
    let words = "the cat sat on the mat ".repeat(5_000);
    let picture = json!({ "type": "image_url", "image_url": { "url": "A".repeat(500_000) } });
    for (path, body, tokens) in [
        (CHAT, json!({ "max_tokens": 700, "n": 3 }), 2_100),
        (
            CHAT,
            json!({ "max_tokens": 1, "max_completion_tokens": "900" }),
            900,
        ),
        (CHAT, json!({}), 1_000),
        (CHAT, json!({ "max_tokens": 0 }), 1_000),
        (
            CHAT,
            json!({ "max_tokens": 1, "messages": [{ "content": [{ "text": words }, picture] }] }),
            31_000,
        ),
        (
            "/v1/responses",
            json!({ "max_output_tokens": 50, "input": words }),
            30_050,
        ),
        ("/v1/embeddings", json!({ "input": [words] }), 30_000),
        (
            "/v1beta/models/a:generateContent",
            json!({ "generationConfig": { "maxOutputTokens": 70 } }),
            70,
        ),
        (
            "/model/a/converse",
            json!({ "inferenceConfig": { "maxTokens": 80 } }),
            80,
        ),
        (
            "/api/chat",
            json!({ "options": { "num_predict": -1 } }),
            1_000,
        ),
    ] {
        let got = reserved(&post(path, body))[0].as_f64();
        assert!(
            (got / f64::from(tokens) - 1.0).abs() < 0.03,
            "{path}: {got} for {tokens}"
        );
    }
}

#[test]
fn the_price_is_that_of_the_closest_name_and_of_the_dearest_model_named() {
    for (path, model, dollars) in [
        (CHAT, "small-2", 0.6),
        (CHAT, "small-2-mini", 0.6),
        (CHAT, "small-1-mini", 2.0),
        (CHAT, "big-mini", 1.0),
        (CHAT, "", 25.0),
        ("/v1beta/models/big-mini:generateContent", "", 1.0),
        ("/model/small-v1:0/converse", "", 0.6),
        ("/openai/deployments/big/chat/completions", "small-2", 25.0),
        ("/v1/chat/completions?model=small-2", "", 25.0),
    ] {
        let request = post(path, json!({ "model": model, "max_tokens": 1_000_000 }));
        assert_eq!(reserved(&request)[1].as_f64(), dollars, "{path} {model}");
    }
}

#[test]
fn a_budget_is_passed_by_at_most_one_request() {
    let policy = "costs: { tokens: { llm: true } }
limits: [{ name: a, cost: tokens, token_bucket: { rate: 1/h, burst: 20000 } }]";
    for (most, admitted) in [(100_000, 1), (6_000, 3), (1_000, 20)] {
        let mut proxy = Proxy::new(policy);
        let request = post(CHAT, json!({ "max_tokens": most }));
        let open: Vec<_> = (0..20).filter_map(|_| proxy.open(&request).ok()).collect();
        assert_eq!(open.len(), admitted, "{most}");
    }
}

#[test]
fn what_providers_do_not_bill_is_free_even_on_a_spent_budget() {
    let usage = br#"{"usage":{"input_tokens":5000,"output_tokens":5000}}"#;
    for kind in [
        "token_bucket: { rate: 1/h, burst: 100 }",
        "sliding_window: { limit: 100, window: 1h }",
        "fixed_window: { limit: 100, window: 1h }",
    ] {
        let policy =
            format!("costs: {{ t: {{ llm: true }} }}\nlimits: [{{ name: a, cost: t, {kind} }}]");
        let mut proxy = Proxy::new(&policy);
        let mut cost = |request: &PlainRequest, status, body: &[u8]| {
            let open = proxy.open(request).ok()?;
            Some(settle(&mut proxy, open, Some((status, JSON, body)), End::Complete).0)
        };
        let create = post("/v1/responses", json!({}));
        assert_eq!(cost(&create, 500, b"{}"), Some(0));
        assert_eq!(cost(&create, 200, usage), Some(10_000));
        assert_eq!(cost(&create, 200, usage), None);
        assert_eq!(
            cost(&get("/v1/responses/r1"), 200, usage),
            Some(0),
            "{kind}"
        );
        for path in [
            "/v1/messages/count_tokens",
            "/v1beta/models/a:countTokens",
            "/v1/responses/r1/cancel",
        ] {
            assert_eq!(
                cost(&post(path, json!({})), 200, br#"{"input_tokens":9}"#),
                Some(0),
                "{path}"
            );
        }
        assert_eq!(
            cost(&post("/v1/responses/r1/cancel", json!({})), 200, usage),
            Some(0)
        );
        for path in [
            "/v1/responses?/messages/count_tokens",
            "/v1/responses;/messages/count_tokens",
            "/v1/responses/files",
            "/v1/chat/completions/a/messages/count_tokens",
        ] {
            assert_eq!(cost(&post(path, json!({})), 200, usage), None, "{path}");
        }
    }
}

#[test]
fn without_usage_a_stream_is_estimated_and_anything_else_costs_its_reservation() {
    let ask = |path, extra: Value| {
        let mut body = json!({ "max_tokens": 9_000, "input": "one two three four ".repeat(50) });
        body.as_object_mut()
            .unwrap()
            .extend(extra.as_object().unwrap().clone());
        post(path, body)
    };
    let stream = ask(CHAT, json!({ "stream": true }));
    let repeated = |event: Value| vec![event; 300];
    let chat = events(&repeated(
        json!({ "choices": [{ "delta": { "content": " word" } }] }),
    ));
    let start = json!({ "message": { "usage": { "input_tokens": 1_200, "output_tokens": 1 } } });
    let anthropic = events(
        &[
            vec![start],
            repeated(json!({ "delta": { "text": " two words" } })),
        ]
        .concat(),
    );
    let bedrock = frames(&repeated(json!({ "delta": { "text": "漢" } })));
    let background = ask("/v1/responses", json!({ "background": true }));
    let both = ask(
        "/v1/responses",
        json!({ "background": true, "stream": true }),
    );
    let socket = with(get("/v1/realtime"), "upgrade", "websocket");
    for (request, content_type, body, end, tokens) in [
        (&stream, EVENTS, &chat[..], End::HungUp, 500),
        (&stream, EVENTS, &chat, End::Complete, 500),
        (&stream, EVENTS, b"", End::HungUp, 200),
        (&stream, EVENTS, &anthropic, End::HungUp, 1_800),
        (
            &ask("/model/a/converse-stream", json!({})),
            FRAMES,
            &bedrock,
            End::Reset,
            500,
        ),
        (
            &ask(CHAT, json!({})),
            JSON,
            br#"{"choices":[{"message":{"content":"a"#,
            End::HungUp,
            9_200,
        ),
        (
            &background,
            JSON,
            br#"{"status":"queued","usage":null}"#,
            End::Complete,
            9_200,
        ),
        (&both, EVENTS, &chat, End::HungUp, 9_200),
        (&socket, JSON, b"", End::Complete, 1_000),
    ] {
        let got = charged(request, content_type, body, end).0;
        assert!(got.abs_diff(tokens) <= 5, "{got} for {tokens}");
    }
}

#[test]
fn the_caller_gets_the_stream_that_it_would_have_had() {
    let chunk = r#"data: {"choices":[{"delta":{"content":"\"usage\":null"}}]"#;
    let usage = r#""usage":{"prompt_tokens":1,"completion_tokens":2}"#;
    let long = format!("data: {{\"choices\":[],\"a\":\"{}\"}}", "x".repeat(70_000));
    let kept = format!(": hello\n\ndata: {{\"choices\":[]}}\n\n{long}\n\n{chunk},{usage}}}\n\n");
    let sent = format!(
        "{kept}{chunk}, \"usage\": null}}\n\ndata: {{\"choices\":[],{usage}}}\n\ndata: [DONE]"
    );
    let expected = format!("{kept}{chunk}}}\n\ndata: [DONE]");
    for (end, size) in [("\n", 1), ("\r\n", 1), ("\r", 5), ("\r\n", 1 << 20)] {
        for asks in [false, true] {
            let options = json!({ "stream": true, "stream_options": { "include_usage": asks } });
            let mut proxy = Proxy::with_workers(POLICY, 1);
            let mut open = proxy.open(&post(CHAT, options)).unwrap();
            proxy.respond(&mut open, &response(200, &[("content-type", EVENTS)]));
            let (sent, mut got) = (sent.replace('\n', end), Vec::new());
            (sent.as_bytes().chunks(size))
                .for_each(|it| open.admission.edit_body(it, false, &mut got));
            open.admission.edit_body(b"", true, &mut got);
            let expected = if asks {
                sent
            } else {
                expected.replace('\n', end)
            };
            assert!(got == expected.as_bytes(), "{end:?} {size} {asks}");
        }
    }
}

/// Two callers take turns, so that one's fractions could fall to the other. `WEIR_REQUESTS` sets how
/// many each makes.
#[test]
fn fractions_of_a_millionth_add_up_exactly() {
    let count: u64 = std::env::var("WEIR_REQUESTS").map_or(1_000, |it| it.parse().unwrap());
    for cost in [
        "llm: { prices: { default: { input: 0.15, cached_input: 0.075, output: 0.6 } } }",
        "estimate: 0.001, response_json: [{ any: usage.completion_tokens, times: 0.000000825 }]",
    ] {
        let policy = format!(
            "keys: {{ user: {{ header: x-user }} }}\ncosts: {{ usd: {{ {cost} }} }}
limits: [{{ name: a, per: [user], cost: usd, fixed_window: {{ limit: 10, window: 1h }} }}]"
        );
        let mut proxy = Proxy::with_workers(&policy, 1);
        let body = br#"{"usage":{"prompt_tokens":2,"completion_tokens":1,"prompt_tokens_details":{"cached_tokens":1}}}"#;
        let callers = ["a", "b"].map(|name| with(post(CHAT, json!({})), "x-user", name));
        for request in callers.iter().cycle().take(2 * count as usize) {
            let open = proxy.open(request).unwrap();
            settle(&mut proxy, open, Some((200, JSON, body)), End::Complete);
        }
        for request in &callers {
            let left = Amount::units(10) - Amount(count * 825 / 1_000);
            assert_eq!(proxy.remaining(request), left.as_f64(), "{cost}");
        }
    }
}
