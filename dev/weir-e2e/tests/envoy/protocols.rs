//! The same limit over each protocol.

use rcgen::KeyPair;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::process::Command;
use weir_deploy::{FILTER, TRAFFIC_LISTENER};
use weir_e2e::{Call, Connection, Envoy, Gate, Plan, Proxy, Script, patiently};

use crate::support::certificates::Authority;
use crate::support::{Pending, extension, output, settled};

const POLICY: &str = "
costs: { bytes: { response_bytes: true } }
limits:
  - { name: rate, per: [ip, path], sliding_window: { limit: 1, window: 1h } }
  - { name: pool, concurrency: { limit: 1 }, queue: { wait: 1m } }
  - { name: bytes, cost: bytes, sliding_window: { limit: 1000, window: 1h } }";

async fn assert_one_passes(proxy: &Proxy, connection: &Connection, path: &str) {
    let call = proxy
        .upstream
        .script(Call::post(path, "ping"), Script::ok().data("pong"));
    let reply = connection.send(&call).await;
    assert_eq!((&*reply.text(), reply.remaining("rate")), ("pong", Some(0)));
    assert_eq!(connection.send(&call).await.status, 429);
}

#[tokio::test]
async fn http1_and_http2() {
    let proxy = Proxy::start(POLICY).await;
    assert_one_passes(&proxy, &Connection::http1(proxy.address).await, "/1").await;
    assert_one_passes(&proxy, &Connection::http2(proxy.address).await, "/2").await;
    assert_eq!(settled(&proxy, "bytes", 4).await["cost"]["total"], 8.0);
}

/// A second Envoy, without Weir, that passes requests on over HTTP/3.
async fn http3_client(proxy: &Proxy, authority: &Authority) -> Envoy {
    let plan = Plan::with(POLICY, |options| {
        (options.upstream, options.watched_dir) = (proxy.address.into(), None);
    });
    let mut plan = plan.await;
    plan.launch.workers = 1;
    let filters = plan.manager()["http_filters"].as_array_mut().unwrap();
    filters.retain(|filter| filter["name"] != FILTER);
    let resources = &mut plan.bootstrap["static_resources"];
    resources["listeners"].as_array_mut().unwrap().truncate(1);
    let cluster = &mut resources["clusters"][0];
    let options = "envoy.extensions.upstreams.http.v3.HttpProtocolOptions";
    cluster["typed_extension_protocol_options"][options]["explicit_http_config"] =
        json!({ "http3_protocol_options": {} });
    let tls = json!({ "sni": "localhost", "common_tls_context": authority.tls_context() });
    cluster["transport_socket"] = extension(
        "envoy.transport_sockets.quic",
        "transport_sockets.quic.v3.QuicUpstreamTransport",
        json!({ "upstream_tls_context": tls }),
    );
    Envoy::start(&plan.bootstrap, plan.launch).await
}

#[tokio::test]
async fn http3() {
    let (mut plan, authority) = (Plan::new(POLICY).await, Authority::new());
    plan.manager()["codec_type"] = "HTTP3".into();
    plan.listener()["address"]["socket_address"]["protocol"] = "UDP".into();
    plan.listener()["udp_listener_config"] = json!({ "quic_options": {} });
    // Envoy 1.36 serves HTTP/3 only with an RSA key, which rcgen cannot make.
    let key = output(Command::new("openssl").args(["genpkey", "-algorithm", "RSA"])).await;
    let mut tls = authority.tls_context_with(&KeyPair::from_pem(&key).unwrap());
    tls.as_object_mut().unwrap().remove("validation_context");
    plan.listener()["filter_chains"][0]["transport_socket"] = extension(
        "envoy.transport_sockets.quic",
        "transport_sockets.quic.v3.QuicDownstreamTransport",
        json!({ "downstream_tls_context": { "common_tls_context": tls } }),
    );
    let proxy = plan.start().await;
    let client = http3_client(&proxy, &authority).await;
    let connection = Connection::http2(client.listener(TRAFFIC_LISTENER).await).await;
    assert_one_passes(&proxy, &connection, "/3").await;
    assert!(
        proxy
            .access_log(2)
            .await
            .iter()
            .all(|line| line.contains("HTTP/3"))
    );

    // HTTP/3 ends a stream's callbacks in an order of its own.
    let mut abandoned = Pending::default();
    for path in ["/running", "/waiting"] {
        let never = Script::ok().wait(&Gate::default());
        abandoned.send(&connection, &proxy.upstream.script(Call::get(path), never));
    }
    proxy.until_stat("pool", "waiting", 1).await;
    drop(abandoned);
    assert_eq!(settled(&proxy, "pool", 4).await["budget"]["used"], 0.0);
    assert_one_passes(&proxy, &connection, "/after").await;
}

async fn read_head(socket: &mut TcpStream) -> String {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        head.push(patiently("a head", socket.read_u8()).await.unwrap().into());
    }
    head
}

#[tokio::test]
async fn a_websocket_holds_its_permit_for_as_long_as_it_is_open() {
    const UPGRADE: &str = "connection: upgrade\r\nupgrade: websocket\r\n\r\n";
    let server = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = server.local_addr().unwrap();
    let policy = "limits: [{ name: sockets, per: [ip], concurrency: { limit: 1 } }]";
    let plan = Plan::with(policy, |options| options.upstream = address.into()).await;
    let proxy = plan.start().await;
    let dial = async || {
        let mut socket = TcpStream::connect(proxy.address).await.unwrap();
        let request = format!("GET /chat HTTP/1.1\r\nhost: weir.test\r\n{UPGRADE}");
        socket.write_all(request.as_bytes()).await.unwrap();
        socket
    };

    for requests in [2, 4] {
        let mut client = dial().await;
        let (mut served, _) = patiently("the upgrade", server.accept()).await.unwrap();
        read_head(&mut served).await;
        let switch = format!("HTTP/1.1 101 Switching Protocols\r\n{UPGRADE}");
        served.write_all(switch.as_bytes()).await.unwrap();
        assert!(read_head(&mut client).await.starts_with("HTTP/1.1 101"));

        // An empty ping, masked, and its pong.
        let (ping, pong) = (*b"\x89\x80mask", *b"\x8a\x00");
        let (mut at_server, mut at_client) = ([0; 6], [0; 2]);
        client.write_all(&ping).await.unwrap();
        served.write_all(&pong).await.unwrap();
        patiently("the ping", served.read_exact(&mut at_server))
            .await
            .unwrap();
        patiently("the pong", client.read_exact(&mut at_client))
            .await
            .unwrap();
        assert_eq!((at_server, at_client), (ping, pong));

        assert!(
            read_head(&mut dial().await)
                .await
                .starts_with("HTTP/1.1 429")
        );
        drop(if requests == 2 { client } else { served });
        settled(&proxy, "sockets", requests).await;
    }
}
