//! Configuration that runs a policy in Envoy, Istio or Envoy Gateway. Nothing here does IO, so `weir run`, `weir export`,
//! the playground and the tests all use the same configuration.

mod access_log;
mod deployment;
mod endpoint;
mod envoy;
mod filters;
mod forwarded;
mod json;
mod kubernetes;
mod ledger;
mod mesh;
mod native;
mod needs;
mod options;
mod plugin;
mod proto;
mod systemd;
mod tls;
mod upstream;
mod yaml;

pub use access_log::LOG_FILTER;
pub use deployment::Deployment;
pub use endpoint::Endpoint;
pub use envoy::{JOBS_LISTENER, REPORT_LISTENER, TRAFFIC_LISTENER};
pub use filters::FiltersBefore;
pub use forwarded::MAX_TRUSTED_HOPS;
pub use kubernetes::{KubernetesLedger, SECRET};
pub use mesh::{Gateway, Istio, IstioTarget, MODULE_PATH, Mesh, Proxies, Route};
pub use native::MODULE_FILE;
pub use needs::Need;
pub use options::{Jwt, OWN_LEDGER_CLUSTER, Options, Tls};
pub use plugin::{ADMIN_TOKEN, DIGEST_KEY, FILTER, LEDGER_TOKEN, REPORT_FILTER, WATCHED_FILTERS};
pub use systemd::SystemdLedger;
