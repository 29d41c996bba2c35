//! Calls to the ledger.

use weir_core::jobs;
use weir_core::wire::{MAX_BODY, PATH, VERSION};
use weir_policy::{Fleet, Span};

use crate::calls::{Call, CallReply, Envoy, LogLevel};

pub struct Ledger {
    cluster: String,
    timeout: Span,
    authorization: Option<String>,
    /// Why the last call failed, so that an outage is logged once.
    last_error: Option<String>,
}

pub struct LedgerCall {
    pub path: &'static str,
    pub body: Vec<u8>,
    /// The default is the fleet's.
    pub timeout: Option<Span>,
    /// Whether repeating it does no harm, so that Envoy may try another ledger.
    pub is_repeatable: bool,
}

impl LedgerCall {
    pub fn about_jobs(body: Vec<u8>) -> Self {
        Self {
            path: jobs::wire::PATH,
            body,
            timeout: Some(jobs::wire::TIMEOUT),
            is_repeatable: true,
        }
    }

    pub fn for_leases(body: Vec<u8>) -> Self {
        Self {
            path: PATH,
            body,
            timeout: None,
            is_repeatable: true,
        }
    }
}

impl Ledger {
    pub fn new(fleet: &Fleet, token: Option<&[u8]>) -> Self {
        Self {
            cluster: fleet.cluster.clone(),
            timeout: fleet.timeout,
            authorization: token
                .map(|token| format!("Bearer {}", String::from_utf8_lossy(token.trim_ascii()))),
            last_error: None,
        }
    }

    /// Returns false if the call could not be made.
    pub fn call<E: Envoy>(&mut self, envoy: &mut E, id: u64, call: LedgerCall) -> bool {
        let mut headers = vec![
            (":method", "POST"),
            (":path", call.path),
            (":authority", "weir-ledger"),
            ("content-type", "application/octet-stream"),
        ];
        if call.is_repeatable {
            headers.push(("x-envoy-retry-on", "5xx,reset,connect-failure"));
        }
        if let Some(value) = &self.authorization {
            headers.push(("authorization", value));
        }
        let call = Call {
            cluster: &self.cluster,
            headers: &headers,
            body: call.body,
            timeout: call.timeout.unwrap_or(self.timeout),
        };
        let is_made = envoy.call(id, call);
        if !is_made {
            self.log_unmade_call::<E>();
        }
        is_made
    }

    pub fn log_unmade_call<E: Envoy>(&mut self) {
        self.log_error::<E>(Some("its cluster is unknown or has no healthy host".into()));
    }

    /// The body of the reply to a call for leases, unless the call failed.
    pub fn read_leases<E: Envoy>(&mut self, reply: Option<CallReply>) -> Option<Vec<u8>> {
        let answer = match reply.map(|reply| (reply.status, reply.body)) {
            None => Err("no answer".into()),
            // With 400, the ledger could not read the call. The core cannot read that answer either.
            Some((200 | 400, body)) if body.len() <= MAX_BODY => Ok(body),
            Some((401 | 403, _)) => Err("it does not accept WEIR_LEDGER_TOKEN".into()),
            Some((status, _)) => Err(format!("status {status}")),
        };
        self.log_error::<E>(match &answer {
            Ok(body) if body.first() == Some(&VERSION) => None,
            Ok(_) => Some(format!(
                "it does not speak version {VERSION} of the format, as this filter does; run the same release in both"
            )),
            Err(cause) => Some(cause.clone()),
        });
        answer.ok()
    }

    /// The calls for leases already log an outage or a wrong token.
    pub fn read_about_jobs(&self, reply: Option<CallReply>) -> Option<Vec<u8>> {
        let reply = reply.filter(|reply| reply.status == 200)?;
        Some(reply.body).filter(|body| body.len() <= jobs::wire::MAX_ANSWER)
    }

    fn log_error<E: Envoy>(&mut self, error: Option<String>) {
        if let Some(cause) = error.as_ref().filter(|_| error != self.last_error) {
            let message = format!("weir: a call to the ledger failed: {cause}");
            E::log(LogLevel::Warn, &message);
        }
        self.last_error = error;
    }
}
