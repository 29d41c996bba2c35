//! The least that any Wasm rate limiter must do: read a header and the clock, read and swap one
//! shared entry, and add two headers to the reply. It limits nothing. The benchmarks use it to tell
//! the cost of Weir from the cost of running Wasm at all.

use std::time::UNIX_EPOCH;

use proxy_wasm::traits::{Context, HttpContext};
use proxy_wasm::types::Action;

proxy_wasm::main! {{
    proxy_wasm::set_http_context(|_, _| Box::new(Floor));
}}

struct Floor;

impl Context for Floor {}

impl HttpContext for Floor {
    fn on_http_request_headers(&mut self, _: usize, _: bool) -> Action {
        let key = self.get_http_request_header("x-key").unwrap_or_default();
        let now = self.get_current_time().duration_since(UNIX_EPOCH);
        let state = now.unwrap_or_default().as_micros().to_le_bytes();
        let (_, version) = self.get_shared_data(&key);
        // A lost race costs the same as a won one.
        let _ = self.set_shared_data(&key, Some(&state), version);
        Action::Continue
    }

    fn on_http_response_headers(&mut self, _: usize, _: bool) -> Action {
        self.add_http_response_header("ratelimit", "\"limit-0\";r=999999;t=1");
        self.add_http_response_header("ratelimit-policy", "\"limit-0\";q=1000000;w=1");
        Action::Continue
    }
}
