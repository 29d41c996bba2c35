//! What several test modules need.

pub mod certificates;
pub mod https;
pub mod tokens;

use std::iter::repeat_n;
use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::process::Command;
use tokio::task::JoinSet;
use weir_e2e::{
    Call, Connection, Gate, Proxy, Reply, Script, Workers, eventually, patiently, tools,
};

pub const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub fn with_status(status: u16, replies: &[Reply]) -> usize {
    replies.iter().filter(|it| it.status == status).count()
}

/// Sends the call `times` at once over all workers, and says how many got 200.
pub async fn passing(workers: &Workers, call: &Call, times: usize) -> usize {
    let replies = workers.send_all(repeat_n(call.clone(), times)).await;
    let passed = with_status(200, &replies);
    let is_refusal = |reply: &&Reply| reply.header("x-envoy-ratelimited").is_some();
    assert_eq!(passed + replies.iter().filter(is_refusal).count(), times);
    passed
}

/// Sends the calls one after another.
pub async fn statuses(proxy: &Proxy, calls: impl IntoIterator<Item = &Call>) -> Vec<u16> {
    let mut statuses = Vec::new();
    for call in calls {
        statuses.push(proxy.send(call).await.status);
    }
    statuses
}

/// Requests whose replies are collected later. Dropping them hangs up.
#[derive(Default)]
pub struct Pending(JoinSet<hyper::Result<Reply>>);

impl Pending {
    pub fn send(&mut self, connection: &Connection, call: &Call) {
        let (connection, call) = (connection.clone(), call.clone());
        self.0.spawn(async move {
            Ok(patiently("a reply", connection.try_open(&call))
                .await?
                .finish()
                .await)
        });
    }

    pub fn spread(workers: &Workers, call: &Call, times: usize) -> Self {
        let mut pending = Self::default();
        (0..times).for_each(|n| pending.send(workers.nth(n), call));
        pending
    }

    /// The next to end.
    pub async fn next(&mut self) -> Reply {
        self.0
            .join_next()
            .await
            .expect("a request")
            .unwrap()
            .unwrap()
    }

    pub async fn replies(self) -> Vec<Reply> {
        self.0
            .join_all()
            .await
            .into_iter()
            .map(Result::unwrap)
            .collect()
    }
}

/// Requests that stay at the upstream until they are let go.
pub struct Occupants {
    gate: Gate,
    pending: Pending,
}

impl Occupants {
    pub async fn enter(proxy: &Proxy, workers: &Workers, call: &Call, count: usize) -> Self {
        let (gate, before) = (Gate::default(), proxy.upstream.in_flight());
        let call = proxy
            .upstream
            .script(call.clone(), Script::ok().wait(&gate));
        let pending = Pending::spread(workers, &call, count);
        proxy.upstream.until_in_flight(before + count).await;
        Self { gate, pending }
    }

    pub async fn leave(self) {
        self.gate.open();
        let replies = self.pending.replies().await;
        assert_eq!(with_status(200, &replies), replies.len());
    }
}

/// The member of a list whose `field` has this value.
#[track_caller]
pub fn named<'a>(list: &'a Value, field: &str, name: &str) -> &'a Value {
    let mut members = list.as_array().into_iter().flatten();
    let found = members.find(|member| member[field] == name);
    found.unwrap_or_else(|| panic!("no {field} is {name}: {list:#}"))
}

/// A limit's part of the report, once every worker has told of this many requests and their ends.
pub async fn settled(proxy: &Proxy, limit: &str, requests: usize) -> Value {
    let mut part = Value::Null;
    eventually(&format!("{requests} requests to {limit}"), async || {
        part = named(&proxy.report().await["limits"], "name", limit).clone();
        let count = |field: &str| part[field].as_u64().unwrap();
        assert!(count("requests") <= requests as u64, "{part:#}");
        let waiting = part["queue"]["waiting"].as_u64().unwrap_or(0);
        (count("requests"), count("in_flight"), waiting) == (requests as u64, 0, 0)
    })
    .await;
    part
}

/// An entry of `http_filters`, or another extension.
pub fn extension(name: &str, message: &str, mut fields: Value) -> Value {
    fields["@type"] = format!("type.googleapis.com/envoy.extensions.{message}").into();
    json!({ "name": name, "typed_config": fields })
}

/// Runs a program to success and returns its standard output. It gets no proxy settings.
pub async fn output(command: &mut Command) -> String {
    let command = command.env_clear().kill_on_drop(true);
    command.envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    let output = patiently("a program", command.output()).await.unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?} failed: {errors}");
    String::from_utf8(output.stdout).unwrap()
}

/// One of the scripts in `clients/`, aimed at the proxy.
pub fn python_client(script: &str, proxy: &Proxy) -> Command {
    let clients = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/envoy/clients");
    let mut python = Command::new(tools::python());
    python
        .arg(clients.join(script))
        .arg(proxy.address.to_string());
    python
}
