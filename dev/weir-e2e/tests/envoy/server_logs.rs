//! The same requests, logged by real nginx, Caddy, Traefik and HAProxy, replay alike with no flags.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::process::Command;
use std::time::{Duration, SystemTime};

use futures_util::future::join_all;
use serde_json::{Value, json};
use tempfile::TempDir;
use weir_e2e::{Call, Connection, Gate, Process, Script, Upstream, eventually, tools};

use crate::support::output;

const POLICY: &str = "
exempt: { path: /ready }
costs: { seconds: { duration: true } }
limits:
  - { name: caller, match: { path: /a }, per: ip, sliding_window: { limit: 4, window: 1h } }
  - name: login
    match: { method: POST, path: /login }
    per: ip
    count: { status: 401 }
    sliding_window: { limit: 2, window: 1h }
  - { name: pool, match: { path: /slow }, concurrency: { limit: 2 } }
  - { name: time, match: { path: /slow }, cost: seconds, sliding_window: { limit: 1000000000, window: 1h } }";

/// Longer than the error in a time of whole seconds, twice over.
const SLOW: Duration = Duration::from_millis(2_500);

fn now_ms() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64
}

struct Server {
    process: Process,
    /// When the first requests were sent, when all had reached the upstream, and when they ended.
    slow: [u64; 3],
}

impl Server {
    /// In `config` and `args`, LISTEN and UPSTREAM stand for addresses.
    async fn with_traffic(program: &str, args: &str, (file, config): (&str, &str)) -> Self {
        let (upstream, dir) = (Upstream::start().await, TempDir::new().unwrap());
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, tools::free_port()));
        let filled = |text: &str| {
            text.replace("LISTEN", &address.to_string())
                .replace("UPSTREAM", &upstream.address().to_string())
        };
        fs::write(dir.path().join(file), filled(config)).unwrap();
        fs::write(dir.path().join("policy.yaml"), POLICY).unwrap();
        let mut command = Command::new(tools::web_server(program));
        command
            .args(filled(args).split_whitespace())
            .env_clear()
            .env("TZ", "UTC")
            .env("HOME", dir.path());
        let mut process = Process::spawn_in(command, dir);
        eventually(program, async || TcpStream::connect(address).is_ok()).await;
        eventually("a route", async || {
            Call::get("/ready").send(address).await.status == 200
        })
        .await;

        let send = async |host: u8, call: Call| {
            let connection = Connection::http1_from([127, 0, 0, host].into(), address).await;
            connection
                .send(
                    &call
                        .host("127.0.0.1")
                        .header("x-api-key", format!("key-{host}")),
                )
                .await
                .status
        };
        let (gate, sent) = (Gate::default(), now_ms());
        let slow = [4, 5, 6].map(|host| {
            send(
                host,
                upstream.script(Call::get("/slow"), Script::ok().wait(&gate)),
            )
        });
        let (_, arrived) = tokio::join!(join_all(slow), async {
            upstream.until_in_flight(3).await;
            let arrived = now_ms();
            tokio::time::sleep(SLOW).await;
            gate.open();
            arrived
        });
        let slow = [sent, arrived, now_ms()];
        for host in [2, 2, 2, 2, 2, 2, 2, 3] {
            assert_eq!(send(host, Call::get("/a?page=1")).await, 200);
        }
        for status in [200, 401, 401, 401, 401] {
            assert_eq!(
                send(
                    3,
                    upstream.script(Call::post("/login", "x"), Script::status(status))
                )
                .await,
                status
            );
        }
        // Each server writes a line a moment after its reply.
        let has_all = |log: String| log.matches("/login").count() == 5;
        let logs = ["log", "access.log"].map(|name| process.dir().join(name));
        eventually("the log", async || {
            logs.iter()
                .any(|log| fs::read_to_string(log).is_ok_and(has_all))
        })
        .await;
        process.stop();
        Self { process, slow }
    }

    async fn replay(&self, policy: &str, log: &str) -> Value {
        let mut replay = tokio::process::Command::new(tools::weir());
        replay
            .current_dir(self.process.dir())
            .args(["replay", policy, log, "--json"]);
        serde_json::from_str(&output(&mut replay).await).unwrap()
    }

    async fn assert_replays(&self, log: &str, producer: &str, has_durations: bool) {
        let report = self.replay("policy.yaml", log).await;
        let totals = [
            &report["producers"][0],
            &report["skipped"],
            &report["damaged"],
        ];
        assert_eq!(
            totals,
            [&json!(producer), &json!(0), &json!(0)],
            "{report:#}"
        );
        let [caller, login, pool, time] = [0, 1, 2, 3].map(|index| &report["limits"][index]);
        for (limit, name, refused) in [(caller, "ip:127.0.0.2", 3), (login, "ip:127.0.0.3", 2)] {
            assert_eq!(limit["refused"], refused, "{report:#}");
            assert_eq!(limit["most_refused"][0]["caller"], name);
        }
        assert_eq!(report["caveat"].is_null(), has_durations);
        if has_durations {
            assert_eq!([&pool["refused"], &pool["callers"]], [1, 3], "{report:#}");
            let [sent, arrived, ended] = self.slow;
            let each = (time["cost"].as_f64().unwrap() * 1e3 / 2.0) as u64;
            assert!(
                (SLOW.as_millis() as u64 - 10..=ended - sent + 1_000).contains(&each),
                "{each} ms"
            );
            let timeline = &report["timeline"];
            let step = pool["timeline"]
                .as_array()
                .unwrap()
                .iter()
                .position(|it| it == 1)
                .unwrap();
            let refused_at = timeline["start_ms"].as_u64().unwrap()
                + step as u64 * timeline["step_ms"].as_u64().unwrap();
            assert!(
                (sent - 2_000..=arrived + 1_000).contains(&refused_at),
                "{refused_at} for {sent}"
            );
        }
    }

    async fn assert_finds_the_api_key(&self, log: &str) {
        let policy = "keys: { key: { header: x-api-key, show: true } }
limits: [{ name: a, match: { path: /a }, per: key, sliding_window: { limit: 4, window: 1h } }]";
        fs::write(self.process.dir().join("keys.yaml"), policy).unwrap();
        let report = self.replay("keys.yaml", log).await;
        assert_eq!(
            report["limits"][0]["most_refused"][0]["caller"],
            "key:key-2"
        );
    }
}

#[tokio::test]
async fn nginx() {
    let config = r#"
        daemon off; master_process off; user root; pid nginx.pid; error_log stderr info;
        events {}
        http {
            client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
            uwsgi_temp_path temp; scgi_temp_path temp;
            log_format ingress '$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent '
                '"$http_referer" "$http_user_agent" $request_length $request_time [shop-80] [] $upstream_addr '
                '$upstream_response_length $upstream_response_time $upstream_status $request_id';
            log_format json escape=json '{"msec":$msec,"remote_addr":"$remote_addr","request":"$request",'
                '"status":$status,"request_time":$request_time,"http_x_api_key":"$http_x_api_key"}';
            access_log ingress.log ingress;
            access_log json.log json;
            access_log access.log;
            server { listen LISTEN; location / { proxy_pass http://UPSTREAM; } }
        }"#;
    let server = Server::with_traffic(
        "nginx",
        "-e stderr -p . -c nginx.conf",
        ("nginx.conf", config),
    )
    .await;
    server
        .assert_replays("access.log", "Apache or nginx", false)
        .await;
    server
        .assert_replays("ingress.log", "ingress-nginx", true)
        .await;
    server.assert_replays("json.log", "nginx", true).await;
    server.assert_finds_the_api_key("json.log").await;
}

#[tokio::test]
async fn caddy_among_its_other_lines() {
    let config = "{\nadmin off\nauto_https off\n}\nhttp://LISTEN {\nbind 127.0.0.1\nlog\nreverse_proxy UPSTREAM\n}\n";
    let server =
        Server::with_traffic("caddy", "run --config Caddyfile", ("Caddyfile", config)).await;
    server.assert_replays("log", "Caddy", true).await;
    server.assert_finds_the_api_key("log").await;
}

async fn traefik(format: &str) -> Server {
    let routes = "http:
  routers: { shop: { rule: 'PathPrefix(`/`)', service: shop } }
  services: { shop: { loadBalancer: { servers: [{ url: 'http://UPSTREAM' }] } } }";
    let args = format!(
        "--global.checknewversion=false --global.sendanonymoususage=false --entrypoints.web.address=LISTEN \
         --providers.file.filename=routes.yaml --log.level=info --log.format={format} \
         --accesslog.format={format} --accesslog.fields.headers.defaultmode=keep"
    );
    Server::with_traffic("traefik", &args, ("routes.yaml", routes)).await
}

#[tokio::test]
async fn traefik_in_json() {
    let server = traefik("json").await;
    server.assert_replays("log", "Traefik", true).await;
    server.assert_finds_the_api_key("log").await;
}

#[tokio::test]
async fn traefik_in_text() {
    traefik("common")
        .await
        .assert_replays("log", "Traefik", true)
        .await;
}

#[tokio::test]
async fn haproxy_bare_and_through_syslog() {
    let config = |format| {
        format!(
            "global\n log stdout format {format} daemon\ndefaults\n mode http\n log global\n option httplog\n \
             timeout connect 1m\n timeout client 5m\n timeout server 5m\n\
             listen shop\n bind LISTEN\n capture request header x-api-key len 20\n server one UPSTREAM\n"
        )
    };
    let replays = ["raw", "rfc3164", "rfc5424"].map(async |format| {
        let server = Server::with_traffic(
            "haproxy",
            "-db -f haproxy.cfg",
            ("haproxy.cfg", &config(format)),
        )
        .await;
        server.assert_replays("log", "HAProxy", true).await;
    });
    join_all(replays).await;
}
