//! Configuration that runs a policy in Envoy, Istio or Envoy Gateway. Nothing here does IO, so `weir run`, `weir export`,
//! the playground and the tests all use the same configuration.

mod access_log;
mod envoy;
mod json;
mod ledger;
mod mesh;
mod needs;
mod options;
mod plugin;
mod upstream;
mod yaml;

use weir_policy::{Diagnostic, Policy};

pub use envoy::{REPORT_LISTENER, TRAFFIC_LISTENER};
pub use mesh::{GatewayTarget, IstioTarget, Mesh};
pub use needs::Need;
pub use options::{Endpoint, Jwt, Options};
pub use plugin::{DIGEST_KEY, FILTER, LEDGER_TOKEN, REPORT_FILTER};

/// A checked policy with its text, which is what the filter is given.
#[derive(Clone, Debug)]
pub struct Deployment {
    pub policy: Policy,
    pub options: Options,
    text: String,
}

impl Deployment {
    pub fn new(text: &str, options: Options) -> Result<Self, Vec<Diagnostic>> {
        let policy = weir_policy::parse(text)?;
        // Either would force the exported text into one long quoted line.
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        Ok(Self {
            policy,
            options,
            text,
        })
    }
}
