//! How fast the filter reads request bodies, and what slow uploads make it hold.

use std::time::Duration;

use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use weir_e2e::{Call, Connection, Proxy};

use crate::contender::Contender::{self, Bare, Weir};
use crate::cores::{self, Side};
use crate::policies::{PLENTY, charging};
use crate::table::Table;

const SIZE: usize = 1_000_000;
const REQUESTS: usize = 50;
const PATH: &str = "/v1/chat/completions";
const UPLOADS: usize = 1_000;

/// A key from the body, and an `llm` cost.
fn reading() -> Contender {
    let mut policy = charging(json!({ "llm": true }));
    policy["keys"] = json!({ "model": { "json": "model" } });
    policy["limits"][0]["per"] = json!(["model"]);
    policy["limits"][0]["token_bucket"] =
        json!({ "rate": format!("{PLENTY}/ms"), "burst": PLENTY });
    Weir(policy)
}

async fn start(contender: &Contender) -> Proxy {
    let proxy = contender.start(1, |_| {}).await;
    proxy.upstream.stop_recording();
    cores::pin(proxy.envoy.pid(), Side::Proxy { workers: 1 });
    proxy
}

pub async fn run(rounds: usize) {
    speed(rounds).await;
    slow_uploads().await;
}

async fn speed(rounds: usize) {
    let columns = [
        "1 MB request",
        "Bare Envoy",
        "Not read",
        "Read",
        "Holding and scanning alone",
    ];
    let mut table = Table::new(
        "Reading a request's body, in MB per second of CPU",
        &columns,
    );
    let fill = |piece: &str| piece.repeat(SIZE / piece.len());
    let prose = r#"Some prose, with a \"quote\" and a line break now and then.\n"#;
    let message = format!(r#"{{"role":"user","content":"{prose}"}},"#);
    let record =
        r#"{"id":1234,"name":"item","tags":["a","b"],"price":{"amount":1.5,"unit":"EUR"}},"#;
    // The key comes last, and a value that is wanted twice gets 400.
    let bodies = [
        (
            "One long prompt",
            format!(r#"{{"prompt":"{}","model":"a"}}"#, fill(prose)),
        ),
        (
            "Short messages",
            format!(r#"{{"messages":[{}0],"model":"a"}}"#, fill(&message)),
        ),
        (
            "Dense JSON",
            format!(r#"{{"data":[{}0],"model":"a"}}"#, fill(record)),
        ),
    ];
    let unread = Weir(charging(json!({ "response_header": "x-cost" })));
    let proxies = [
        start(&Bare).await,
        start(&unread).await,
        start(&reading()).await,
    ];
    for (name, body) in bodies {
        let post = |body: String| Call::post(PATH, body).header("content-type", "application/json");
        let doubled = post(body.replacen('{', r#"{"model":"b","#, 1));
        assert_eq!(
            proxies[2].send(&doubled).await.status,
            400,
            "{name} was not read"
        );
        let (length, call) = (body.len() as f64, post(body));
        let mut micros = [const { Vec::new() }; 3];
        for _ in 0..=rounds {
            for (proxy, micros) in proxies.iter().zip(&mut micros) {
                micros.push(micros_each(proxy, &call).await);
            }
        }
        let [bare, unread, read] = micros.map(|mut micros| {
            // The first round warms up.
            micros.swap_remove(0);
            micros.sort_by(f64::total_cmp);
            micros[micros.len() / 2]
        });
        let speeds = [bare, unread, read, read - bare].map(|it| format!("{:.0}", length / it));
        table.row([name.to_string()].into_iter().chain(speeds));
    }
    table.print();
}

async fn micros_each(proxy: &Proxy, call: &Call) -> f64 {
    let connection = Connection::http1(proxy.address).await;
    let before = cores::cpu_time(proxy.envoy.pid());
    for _ in 0..REQUESTS {
        assert_eq!(connection.send(call).await.status, 200);
    }
    (cores::cpu_time(proxy.envoy.pid()) - before).as_secs_f64() * 1e6 / REQUESTS as f64
}

/// Each states 8 MB, sends 1 MB of it over five seconds, and stalls.
async fn slow_uploads() {
    let proxy = start(&reading()).await;
    let small = Call::post(PATH, r#"{"model":"a"}"#);
    proxy.send(&small).await;
    let (address, baseline) = (proxy.address, proxy.envoy.resident_bytes());
    let mut uploads = JoinSet::new();
    for _ in 0..UPLOADS {
        let mut stream = TcpStream::connect(address).await.expect("a connection");
        uploads.spawn(async move {
            let head =
                format!("POST {PATH} HTTP/1.1\r\nhost: a\r\ncontent-length: 8000000\r\n\r\n");
            let _ = stream.write_all(head.as_bytes()).await;
            for _ in 0..50 {
                tokio::time::sleep(Duration::from_millis(100)).await;
                let _ = stream.write_all(&[b' '; SIZE / 50]).await;
            }
            let mut line = [0; 12];
            stream.read_exact(&mut line).await.ok().map(|_| line)
        });
    }
    let (mut peak, mut statuses, mut tried, mut served) = (0, Vec::new(), 0, 0);
    while !uploads.is_empty() {
        tokio::time::sleep(Duration::from_millis(100)).await;
        peak = peak.max(proxy.envoy.resident_bytes());
        tried += 1;
        served += usize::from(proxy.send(&small).await.status == 200);
        statuses.extend(std::iter::from_fn(|| uploads.try_join_next()).flatten());
    }
    let with = |status: &[u8]| {
        statuses
            .iter()
            .flatten()
            .filter(|it| it.ends_with(status))
            .count()
    };
    let columns = [
        "Uploads",
        "Envoy's growth",
        "503",
        "408",
        "Short requests served",
    ];
    let mut table = Table::new(
        "Slow uploads on one worker, with 64 MiB of `body_memory`",
        &columns,
    );
    table.row([
        UPLOADS.to_string(),
        format!(
            "{:.0} MiB",
            peak.saturating_sub(baseline) as f64 / f64::from(1 << 20)
        ),
        with(b"503").to_string(),
        with(b"408").to_string(),
        format!("{served} of {tried}"),
    ]);
    table.print();
}
