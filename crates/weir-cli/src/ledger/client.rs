//! Calls to a ledger, as its operator.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use ureq::http::Response;
use ureq::{Agent, Body};
use weir_deploy::{ADMIN_TOKEN, Endpoint};
use weir_ledger::admin::api::{Call, Problem};

use super::secret;

#[derive(clap::Args)]
pub struct LedgerArgs {
    /// The ledger: HOST:PORT, or https://HOST:PORT
    #[arg(long, value_name = "SERVER", default_value = "127.0.0.1:9903")]
    ledger: Endpoint,
    /// Trust an https:// ledger by the authorities in this PEM file [default: the system's]
    #[arg(long, value_name = "FILE")]
    ledger_ca: Option<PathBuf>,
}

pub struct Client {
    agent: Agent,
    ledger: String,
    base: String,
    authorization: String,
}

/// The ledger may or may not have done what was asked.
#[derive(Debug)]
pub struct Unanswered(String);

impl std::fmt::Display for Unanswered {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "no answer from the ledger at {}", self.0)
    }
}

impl LedgerArgs {
    /// For the calls whose paths start with `prefix`.
    pub fn client(&self, prefix: &str) -> Result<Client> {
        let ledger = &self.ledger;
        ensure!(
            ledger.is_tls || self.ledger_ca.is_none(),
            "--ledger-ca needs --ledger https://HOST:PORT"
        );
        let token =
            secret(ADMIN_TOKEN)?.with_context(|| format!("set {ADMIN_TOKEN} to the ledger's"))?;
        let mut config = Agent::config_builder()
            .proxy(None)
            .max_redirects(0)
            .http_status_as_error(false)
            .timeout_connect(Some(Duration::from_secs(5)))
            .timeout_recv_response(Some(Duration::from_secs(30)));
        if ledger.is_tls {
            config = config.tls_config(weir_ledger::tls::client(self.ledger_ca.as_deref())?);
        }
        Ok(Client {
            agent: config.build().into(),
            ledger: ledger.to_string(),
            base: ledger.url() + prefix,
            authorization: format!("Bearer {}", token.trim()),
        })
    }
}

impl Client {
    pub fn get(&self, resource: &str, query: &[(&str, &str)]) -> Result<Response<Body>> {
        let request = self.agent.get(format!("{}{resource}", self.base));
        let request = request.header("authorization", &self.authorization);
        self.check(request.query_pairs(query.iter().copied()).call())
    }

    pub fn post(
        &self,
        resource: &str,
        call: &Call,
        idempotency_key: Option<&str>,
    ) -> Result<String> {
        self.send(resource, &serde_json::to_vec(call)?, idempotency_key)
    }

    pub fn send(
        &self,
        resource: &str,
        json: &[u8],
        idempotency_key: Option<&str>,
    ) -> Result<String> {
        let mut request = self.agent.post(format!("{}{resource}", self.base));
        if let Some(key) = idempotency_key {
            request = request.header("idempotency-key", key);
        }
        let request = request.header("authorization", &self.authorization);
        let sent = request.content_type("application/json").send(json);
        Ok(self.check(sent)?.body_mut().read_to_string()?)
    }

    fn check(&self, sent: Result<Response<Body>, ureq::Error>) -> Result<Response<Body>> {
        let mut response = sent.context(Unanswered(self.ledger.clone()))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let body = response.body_mut().read_to_vec().unwrap_or_default();
        match serde_json::from_slice(&body) {
            Ok(Problem {
                status: 503,
                detail,
            }) => Err(anyhow::anyhow!(detail).context(Unanswered(self.ledger.clone()))),
            Ok(Problem { detail, .. }) => bail!(detail),
            Err(_) => bail!(
                "{} answered {status}, so it is not a ledger of this release",
                self.ledger
            ),
        }
    }
}
