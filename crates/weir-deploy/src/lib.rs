//! Configuration that runs a policy in Envoy, Istio or Envoy Gateway. Nothing here does IO, so `weir run`, `weir export`,
//! the playground and the tests all use the same configuration.

mod access_log;
mod deployment;
mod envoy;
mod forwarded;
mod json;
mod ledger;
mod mesh;
mod needs;
mod options;
mod plugin;
mod proto;
mod upstream;
mod yaml;

pub use deployment::Deployment;
pub use envoy::{REPORT_LISTENER, TRAFFIC_LISTENER};
pub use forwarded::MAX_TRUSTED_HOPS;
pub use mesh::{GatewayTarget, IstioTarget, Mesh};
pub use needs::Need;
pub use options::{Endpoint, Jwt, OWN_LEDGER_CLUSTER, Options};
pub use plugin::{DIGEST_KEY, FILTER, LEDGER_TOKEN, REPORT_FILTER};
