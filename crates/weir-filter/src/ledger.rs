//! Calls to the ledger. They are made from the root context, which outlives any stream.

use std::time::Duration;

use proxy_wasm::hostcalls;
use proxy_wasm::types::{BufferType, LogLevel, MapType};
use rustc_hash::FxHashMap;
use weir_core::Headers;
use weir_core::wire::{MAX_BODY, PATH, VERSION};
use weir_policy::Fleet;

use crate::headers::Lazy;
use crate::system;

pub struct Ledger {
    cluster: String,
    timeout: Duration,
    authorization: Option<String>,
    /// The core's id for each of the host's tokens.
    calls: FxHashMap<u32, u64>,
    /// Why the last call failed, so that an outage is logged once.
    last_error: Option<String>,
}

impl Ledger {
    pub fn new(fleet: &Fleet) -> Self {
        let token = system::variable("WEIR_LEDGER_TOKEN");
        Self {
            cluster: fleet.cluster.clone(),
            timeout: Duration::from_micros(fleet.timeout.0),
            authorization: token
                .map(|token| format!("Bearer {}", String::from_utf8_lossy(token.trim_ascii()))),
            calls: FxHashMap::default(),
            last_error: None,
        }
    }

    /// Returns false if the call could not be made. Otherwise Envoy calls back, even if it fails.
    pub fn call(&mut self, id: u64, body: &[u8]) -> bool {
        let mut headers = vec![
            (":method", "POST"),
            (":path", PATH),
            (":authority", "weir-ledger"),
            ("content-type", "application/octet-stream"),
            // Repeating a call does no harm, and another ledger may be up.
            ("x-envoy-retry-on", "5xx,reset,connect-failure"),
        ];
        headers.extend(
            self.authorization
                .as_deref()
                .map(|value| ("authorization", value)),
        );
        let token =
            hostcalls::dispatch_http_call(&self.cluster, headers, Some(body), vec![], self.timeout);
        match token {
            Ok(token) => drop(self.calls.insert(token, id)),
            Err(_) => self.log_error(Some("its cluster is unknown or has no healthy host".into())),
        }
        token.is_ok()
    }

    /// The id of the call that has ended, and its answer unless it failed.
    pub fn answer(
        &mut self,
        token: u32,
        header_count: usize,
        length: usize,
    ) -> Option<(u64, Option<Vec<u8>>)> {
        let id = self.calls.remove(&token)?;
        let headers = Lazy::new(MapType::HttpCallResponseHeaders);
        // A call that was reset has no header map to read.
        let answer = match (header_count > 0)
            .then(|| headers.first(":status"))
            .flatten()
        {
            None => Err("no answer".into()),
            // With 400, the ledger could not read the call. The core cannot read that answer either.
            Some(b"200" | b"400") if length <= MAX_BODY => {
                Ok(
                    hostcalls::get_buffer(BufferType::HttpCallResponseBody, 0, length)
                        .ok()
                        .flatten()
                        .unwrap_or_default(),
                )
            }
            Some(b"401" | b"403") => Err("it does not accept WEIR_LEDGER_TOKEN".into()),
            Some(status) => Err(format!("status {}", status.escape_ascii())),
        };
        self.log_error(match &answer {
            Ok(body) if body.first() == Some(&VERSION) => None,
            Ok(_) => Some(format!(
                "it does not speak version {VERSION} of the format, as this filter does; run the same release in both"
            )),
            Err(cause) => Some(cause.clone()),
        });
        Some((id, answer.ok()))
    }

    fn log_error(&mut self, error: Option<String>) {
        if let Some(cause) = error.as_ref().filter(|_| error != self.last_error) {
            let message = format!("weir: a call to the ledger failed: {cause}");
            let _ = hostcalls::log(LogLevel::Warn, &message);
        }
        self.last_error = error;
    }
}
