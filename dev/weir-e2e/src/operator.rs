//! A ledger's operator: its token, its HTTP calls and its commands.

use std::net::SocketAddr;
use std::process::Stdio;

use serde_json::Value;
use tempfile::NamedTempFile;
use tokio::process::Command;
use weir_deploy::DIGEST_KEY;

use crate::{Call, Ledger, Reply, eventually, patiently, tools};

pub struct Operator {
    pub ledger: SocketAddr,
    name: String,
    policy: NamedTempFile,
}

impl Operator {
    pub const TOKEN: &str = "the-operator's-token";
    /// What a ledger needs to serve one.
    pub const ENVIRONMENT: [(&str, &str); 2] = [
        ("WEIR_ADMIN_TOKEN", Self::TOKEN),
        (DIGEST_KEY, Ledger::DIGEST_KEY),
    ];

    /// Returns once a proxy has told the ledger of the policy.
    pub async fn of(ledger: SocketAddr, policy: &str) -> Self {
        let name = weir_policy::parse_in_fleet(policy, "ledger")
            .expect("a policy")
            .name;
        let operator = Self {
            ledger,
            name: name.expect("a name"),
            policy: NamedTempFile::new().expect("a file"),
        };
        std::fs::write(&operator.policy, policy).expect("a written policy");
        eventually("the catalog", async || {
            operator.get("blocks").await.status == 200
        })
        .await;
        operator
    }

    /// A call that lacks the token. A body makes it a POST.
    pub fn call(&self, resource: &str, body: Option<&Value>) -> Call {
        let path = format!("/v1/policies/{}/{resource}", self.name);
        body.map_or_else(
            || Call::get(&path),
            |body| Call::post(&path, body.to_string()),
        )
    }

    pub async fn send(&self, call: Call) -> Reply {
        let call = call.header("authorization", format!("Bearer {}", Self::TOKEN));
        call.send(self.ledger).await
    }

    pub async fn get(&self, resource: &str) -> Reply {
        self.send(self.call(resource, None)).await
    }

    pub async fn post(&self, resource: &str, body: Value) -> Reply {
        self.send(self.call(resource, Some(&body))).await
    }

    /// `weir`, with the words of `line` and the policy after the first.
    pub fn command(&self, line: &str) -> Command {
        let (mut words, mut command) = (line.split(' '), Command::new(tools::weir()));
        command
            .args(words.next())
            .arg(self.policy.path())
            .args(words);
        command.arg(format!("--ledger={}", self.ledger));
        command
            .envs(Self::ENVIRONMENT)
            .stdin(Stdio::null())
            .kill_on_drop(true);
        command
    }

    /// Its output, or else its message.
    pub async fn output(command: &mut Command) -> Result<String, String> {
        let output = patiently("weir", command.output()).await.expect("a run");
        let text = |bytes| String::from_utf8(bytes).expect("text");
        match output.status.success() {
            true => Ok(text(output.stdout)),
            false => Err(text(output.stderr)),
        }
    }

    pub async fn run(&self, line: &str) -> String {
        let output = Self::output(&mut self.command(line)).await;
        output.unwrap_or_else(|message| panic!("weir {line}: {message}"))
    }

    pub async fn rows(&self, line: &str) -> Vec<Value> {
        serde_json::from_str(&self.run(&format!("{line} --json")).await).expect("a list")
    }
}
