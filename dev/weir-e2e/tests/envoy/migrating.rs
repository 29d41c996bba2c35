//! The translations in the guide to migrating admit what the other limiter does.

use std::fs;
use std::net::{SocketAddr, TcpStream};
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;
use weir_deploy::FILTER;
use weir_e2e::{Call, Plan, Process, eventually, tools};

use crate::support::extension;

/// The page's policy that has a limit of this name.
fn policy(limit: &str) -> &'static str {
    let mut blocks = include_str!("../../../../docs/migrate.md").split("```");
    let block = blocks.find(|block| block.contains(&format!("- name: {limit}\n")));
    block.unwrap().strip_prefix("yaml").unwrap()
}

/// Of 12 requests to the inner path, and then of 12 to another.
async fn admitted(address: SocketAddr, inner: &str) -> [usize; 2] {
    let mut admitted = [0; 2];
    for (count, path) in admitted.iter_mut().zip([inner, "/other"]) {
        for _ in 0..12 {
            *count += usize::from(Call::get(path).send(address).await.status == 200);
        }
    }
    admitted
}

fn local_ratelimit(tokens: u32) -> Value {
    let always = json!({ "default_value": { "numerator": 100 } });
    let fields = json!({
        "stat_prefix": "peer",
        "token_bucket": { "max_tokens": tokens, "tokens_per_fill": tokens, "fill_interval": "3600s" },
        "filter_enabled": always,
        "filter_enforced": always,
    });
    extension(
        "peer",
        "filters.http.local_ratelimit.v3.LocalRateLimit",
        fields,
    )
}

#[tokio::test]
async fn an_inner_limit_replaces_the_outer_one_as_in_envoy_and_nginx() {
    let mut plan = Plan::new(policy("listener")).await;
    plan.launch.workers = 1;
    plan.add_route(json!({
        "name": "search",
        "match": { "prefix": "/search" },
        "route": { "cluster": "upstream" },
        "typed_per_filter_config": { "peer": local_ratelimit(10)["typed_config"] },
    }));
    let mut peer = plan.listener().clone();
    peer["name"] = "peer".into();
    let filters = &mut peer["filter_chains"][0]["filters"][0]["typed_config"]["http_filters"];
    let mut filters = filters.as_array_mut().unwrap().iter_mut();
    *filters.find(|filter| filter["name"] == FILTER).unwrap() = local_ratelimit(3);
    plan.bootstrap["static_resources"]["listeners"]
        .as_array_mut()
        .unwrap()
        .push(peer);
    let proxy = plan.start().await;
    for address in [proxy.envoy.listener("peer").await, proxy.address] {
        assert_eq!(admitted(address, "/search").await, [10, 3]);
    }

    let (dir, upstream) = (TempDir::new().unwrap(), proxy.upstream.address());
    let address = SocketAddr::from(([127, 0, 0, 1], tools::free_port()));
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|it| format!("{it}_temp_path tmp;"));
    let config = format!(
        "daemon off; master_process off; user root; pid nginx.pid; events {{}}
         http {{
           access_log off; {}
           limit_req_zone $binary_remote_addr zone=server:1m rate=1r/m;
           limit_req_zone $binary_remote_addr zone=upload:1m rate=1r/m;
           server {{
             listen {address};
             limit_req zone=server burst=2 nodelay;
             location / {{ proxy_pass http://{upstream}; }}
             location /upload/ {{ limit_req zone=upload burst=9 nodelay; proxy_pass http://{upstream}; }}
           }}
         }}",
        temporary.concat()
    );
    fs::write(dir.path().join("nginx.conf"), config).unwrap();
    let mut nginx = Command::new(tools::web_server("nginx"));
    nginx.args(["-p", ".", "-e", "stderr", "-c", "nginx.conf"]);
    let _nginx = Process::spawn_in(nginx, dir);
    eventually("nginx", async || TcpStream::connect(address).is_ok()).await;
    proxy.reload(policy("upload")).await;
    for address in [address, proxy.address] {
        assert_eq!(admitted(address, "/upload/a").await, [10, 3]);
    }
}
