//! Kubernetes resources that load the filter into Istio's or Envoy Gateway's proxies. Where what is
//! asked for would be unsafe to apply, the answer is an error that gives the remedy.

mod gateway;
mod istio;
mod proxies;
mod resources;

pub use gateway::{Gateway, Route};
pub use istio::{Istio, IstioTarget};
pub use proxies::{MODULE_PATH, Proxies};
pub use resources::Mesh;
