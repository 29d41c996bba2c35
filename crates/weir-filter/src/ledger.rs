//! Calls to the ledger. They are made from the root context, which outlives any stream.

use std::time::Duration;

use proxy_wasm::hostcalls;
use proxy_wasm::types::{BufferType, MapType};
use rustc_hash::FxHashMap;
use weir_core::Headers;
use weir_core::wire::{MAX_BODY, PATH};
use weir_policy::Fleet;

use crate::headers::Lazy;
use crate::system;

pub struct Ledger {
    cluster: String,
    timeout: Duration,
    authorization: Option<String>,
    /// The core's id for each of the host's tokens.
    calls: FxHashMap<u32, u64>,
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
        }
    }

    /// Says whether an answer, or word of a failure, will come.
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
        token.map(|token| self.calls.insert(token, id)).is_ok()
    }

    /// The id of the call that has ended, and its answer or why there is none.
    pub fn answer(
        &mut self,
        token: u32,
        header_count: usize,
        length: usize,
    ) -> Option<(u64, Result<Vec<u8>, String>)> {
        let id = self.calls.remove(&token)?;
        let headers = Lazy::new(MapType::HttpCallResponseHeaders);
        // A call that was reset has no header map to read.
        let answer = match (header_count > 0)
            .then(|| headers.first(":status"))
            .flatten()
        {
            None => Err("no answer".into()),
            Some(b"200") if length <= MAX_BODY => {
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
        Some((id, answer))
    }
}
