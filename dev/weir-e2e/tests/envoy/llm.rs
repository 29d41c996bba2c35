//! `envoy/llm-gateway.yaml` under `weir run`, between real SDKs and a model that writes all it may.

use std::collections::BTreeMap;
use std::fs;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::process::Command;
use weir_e2e::{Call, Gate, Run, Script, Seen, Upstream, eventually, patiently, tools};

const POLICY: &str = include_str!("../../../../envoy/llm-gateway.yaml");
/// The tokens in the SDKs' prompt.
const INPUT: u64 = 400;

fn stream(events: impl IntoIterator<Item = Value>) -> Script {
    let event = |data: Value| match data["type"].as_str() {
        Some(name) => format!("event: {name}\ndata: {data}\n\n"),
        None => format!("data: {data}\n\n"),
    };
    events
        .into_iter()
        .map(event)
        .fold(Script::event_stream(), Script::data)
}

fn chat(request: &Value) -> Script {
    let most = request["max_tokens"].as_u64().unwrap() as usize;
    let usage = json!({ "prompt_tokens": INPUT, "completion_tokens": most });
    if request["stream"] != true {
        let reply = Script::ok()
            .header("content-type", "application/json")
            .sleep(Duration::from_millis(500));
        return reply.data(json!({ "choices": [], "usage": usage }).to_string());
    }
    let tells = request["stream_options"]["include_usage"] == true;
    let chunk = |words: usize| {
        let mut chunk = json!({ "choices": [{ "delta": { "content": " word".repeat(words) } }] });
        if tells {
            chunk["usage"] = Value::Null;
        }
        chunk
    };
    if request["user"] == "stalls" {
        return stream(vec![chunk(1); 300]).wait(&Gate::default());
    }
    let last = tells.then(|| json!({ "choices": [], "usage": usage }));
    stream(vec![chunk(most / 50); 50].into_iter().chain(last)).data("data: [DONE]\n\n")
}

fn model(seen: &Seen) -> Script {
    let request: Value = serde_json::from_slice(&seen.body).unwrap_or_default();
    let finished = json!({ "id": "done", "usage": { "input_tokens": 36, "output_tokens": 87 } });
    let queued = json!({ "id": "queued", "status": "queued", "usage": null });
    Script::json(match seen.path.as_str() {
        "/v1/chat/completions" => return chat(&request),
        "/v1/messages" if request["stream"] == true => {
            let usage = json!({ "input_tokens": INPUT, "output_tokens": 1 });
            let start = json!({ "type": "message_start", "message": { "usage": usage } });
            let delta =
                json!({ "type": "content_block_delta", "delta": { "text": " a few words" } });
            return stream([vec![start], vec![delta; 300]].concat()).wait(&Gate::default());
        }
        "/v1/messages" => json!({ "content": [{ "type": "text", "text": "Hi" }], "usage": {
            "input_tokens": 23_000, "output_tokens": 1_000, "iterations": [
                { "type": "compaction", "input_tokens": 180_000, "output_tokens": 3_500 },
                { "type": "message", "input_tokens": 23_000, "output_tokens": 1_000 },
            ],
        } }),
        "/v1/messages/count_tokens" | "/v1/responses/input_tokens" => {
            json!({ "input_tokens": INPUT })
        }
        "/v1/models" => json!({ "data": [{ "id": "large" }] }),
        "/v1/embeddings" => {
            json!({ "data": [{ "embedding": [0.5] }], "usage": { "prompt_tokens": 3 } })
        }
        "/v1/responses" if request["background"] == true => queued,
        "/v1/responses/queued" => queued,
        _ => finished,
    })
}

/// Its length and its checksums vary with the padding, as Bedrock's do.
fn bedrock_stream(random: &mut fastrand::Rng) -> Script {
    let mut frame = |mut payload: Value| {
        payload["p"] = "a".repeat(random.usize(..200)).into();
        let (headers, payload) = (b"\x0b:event-type\x07\x00\x08metadata", payload.to_string());
        let prelude = [16 + headers.len() + payload.len(), headers.len()].map(|it| it as u32);
        let [total, length, first, last] =
            [prelude[0], prelude[1], random.u32(..), random.u32(..)].map(u32::to_be_bytes);
        [
            &total,
            &length,
            &first,
            &headers[..],
            payload.as_bytes(),
            &last,
        ]
        .concat()
    };
    let mut script = Script::ok().header("content-type", "application/vnd.amazon.eventstream");
    for _ in 0..30 {
        script = script.data(frame(json!({ "delta": { "text": "word" } })));
    }
    script.data(frame(
        json!({ "usage": { "inputTokens": 11, "outputTokens": 6 } }),
    ))
}

fn field<'a>(line: &'a str, name: &str) -> Option<&'a str> {
    line.split_once(&format!("{name}:"))?
        .1
        .split([',', '"'])
        .next()
}

/// Each team's logged tokens and dollars, once the log has this many lines.
async fn logged(run: &Run, lines: usize) -> BTreeMap<String, (f64, f64)> {
    let read = || fs::read_to_string(run.process.dir().join("access.log")).unwrap_or_default();
    eventually("the access log", async || read().lines().count() >= lines).await;
    let mut teams = BTreeMap::<_, (f64, f64)>::new();
    for line in read()
        .lines()
        .filter(|line| !line.contains("verdict=refused"))
    {
        let number = |name| field(line, name).expect(line).parse::<f64>().unwrap();
        let sums = teams
            .entry(field(line, "team").unwrap().to_owned())
            .or_default();
        *sums = (sums.0 + number("tokens"), sums.1 + number("usd"));
    }
    teams
}

#[tokio::test]
async fn the_gateway_charges_what_the_model_did() {
    let upstream = Upstream::start().await;
    upstream.answer(model);
    let run = Run::start(POLICY, upstream.address(), |weir| {
        _ = weir.arg("--workers=2")
    })
    .await;
    let script = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/envoy/clients/llm_calls.py"
    );
    let python = Command::new(tools::python())
        .arg(script)
        .arg(run.address.to_string())
        .output();
    let output = python.await.unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );

    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..20 {
        let call = Call::post("/model/large/converse-stream", "{}").header("x-team", "bedrock");
        run.send(&upstream.script(call, bedrock_stream(&mut random)))
            .await;
    }
    for options in ["null", "{ }", r#"{"a":1}"#, r#"{"include_usage":false}"#] {
        let body = format!(r#"{{"stream_options":{options},"max_tokens":50,"stream":true}}"#);
        let reply = run
            .send(&Call::post("/v1/chat/completions", body).header("x-team", "options"))
            .await;
        assert!(!reply.text().contains("usage"), "{}", reply.text());
    }

    let teams = logged(&run, 63).await;
    for (team, tokens, error) in [
        ("parallel", INPUT + 100_000, 0.0),
        ("short", INPUT + 150, 0.0),
        ("long", INPUT + 100_000, 0.0),
        ("asked", INPUT + 150, 0.0),
        ("options", 4 * (INPUT + 50), 0.0),
        ("cancelled", INPUT + 300, 0.25),
        ("cancelled-claude", INPUT + 900, 0.25),
        ("fetching", 123, 0.0),
        ("background", 700, 0.0),
        ("iterations", 207_500, 0.0),
        ("embedding", 3, 0.0),
        ("bedrock", 20 * 17, 0.0),
    ] {
        let logged = teams[team].0;
        assert!(
            (logged / tokens as f64 - 1.0).abs() <= error,
            "{team}: {logged}"
        );
    }
    // What is logged is what the budgets were charged.
    eventually("the charges", async || {
        let report = run.report().await;
        let callers = report["limits"][1]["callers"].as_array().unwrap();
        let agrees = |caller: &Value| {
            let team = field(caller["caller"].as_str().unwrap(), "team").unwrap();
            (caller["budget"]["used"].as_f64()).is_some_and(|it| (it - teams[team].1).abs() < 2e-6)
        };
        callers.len() >= 8 && callers.iter().all(agrees)
    })
    .await;
    assert_eq!(teams["embedding"].1, 0.000_000_45);

    let mut replay = Command::new(tools::weir());
    replay
        .current_dir(run.process.dir())
        .args(["replay", "policy.yaml", "access.log", "--json"]);
    let output = replay.output().await.unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let replayed: Value = serde_json::from_slice(&output.stdout).unwrap();
    // As when it was logged: 19 of the parallel calls and one more, and none of the free ones.
    assert_eq!(
        [&replayed["attempts"], &replayed["admitted"]],
        [63, 43],
        "{replayed}"
    );
    let tokens: f64 = teams.values().map(|it| it.0).sum();
    assert_eq!(replayed["limits"][0]["cost"], tokens, "{replayed}");
}

async fn read_head(stream: &mut TcpStream) -> String {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.push(patiently("a head", stream.read_u8()).await.unwrap());
    }
    String::from_utf8(head).unwrap()
}

#[tokio::test]
async fn a_realtime_session_connects_and_costs_its_reservation() {
    const UPGRADE: &str = "connection: upgrade\r\nupgrade: websocket\r\n\r\n";
    let server = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let policy = POLICY.replace("cost: usd", "cost: usd\n    count: { status: 2xx }");
    let run = Run::start(&policy, server.local_addr().unwrap(), |weir| {
        _ = weir.arg("--workers=1")
    })
    .await;
    let mut client = TcpStream::connect(run.address).await.unwrap();
    let request =
        format!("GET /v1/realtime?model=small HTTP/1.1\r\nhost: a\r\nx-team: t\r\n{UPGRADE}");
    client.write_all(request.as_bytes()).await.unwrap();
    let (mut served, _) = patiently("the upgrade", server.accept()).await.unwrap();
    read_head(&mut served).await;
    served
        .write_all(format!("HTTP/1.1 101 Switching Protocols\r\n{UPGRADE}").as_bytes())
        .await
        .unwrap();
    let head = read_head(&mut client).await;
    assert!(
        head.starts_with("HTTP/1.1 101") && head.contains("q=200000"),
        "{head}"
    );
    client.write_all(b"\x89\x80mask").await.unwrap();
    assert_eq!(patiently("the ping", served.read_u8()).await.unwrap(), 0x89);
    drop((client, served));

    assert_eq!(logged(&run, 1).await["t"], (1_000.0, 0.000_6));
    eventually("the charge", async || {
        let report = run.report().await;
        report["limits"][1]["callers"][0]["cost"]["total"] == 0.000_6
    })
    .await;
}
