//! What a deployment needs to know besides the policy.

use std::net::{Ipv4Addr, SocketAddr};

use crate::{Endpoint, FiltersBefore};

/// The system's certificate authorities in Debian, and so in Envoy's images.
pub(crate) const SYSTEM_CA: &str = "/etc/ssl/certs/ca-certificates.crt";

/// The cluster of the ledger that [`Options::own_ledger`] gives a policy.
pub const OWN_LEDGER_CLUSTER: &str = "weir-ledger";

#[derive(Clone, Debug)]
pub struct Options {
    /// Any of the three addresses may have port 0.
    pub listen: SocketAddr,
    pub admin: SocketAddr,
    pub report: SocketAddr,
    pub tls: Option<Tls>,
    /// A listener without TLS that takes only the jobs that a ledger sends. Needs a ledger.
    pub jobs_listen: Option<SocketAddr>,
    pub upstream: Endpoint,
    /// A PEM file of the authorities that may vouch for an upstream with TLS.
    pub upstream_ca: String,
    /// Whether every request goes upstream over HTTP/2. gRPC always does.
    pub upstream_http2: bool,
    /// Used only by a policy that has a `fleet` block.
    pub ledgers: Vec<Endpoint>,
    pub ledger_ca: String,
    /// Whether a policy without that block gets a ledger all the same.
    pub own_ledger: bool,
    /// How many proxies in front of this one add to `X-Forwarded-For`.
    pub trusted_hops: u32,
    /// Where Envoy finds `weir_filter.wasm`.
    pub filter: String,
    /// Where it finds `libweir.so`, which then takes the Wasm filter's place.
    pub module_dir: Option<String>,
    /// A file; standard output if `None`.
    pub access_log: Option<String>,
    /// Whether every line of the access log names its request's keys, so that it can be replayed.
    pub log_keys: bool,
    pub jwt: Option<Jwt>,
    pub filters_before: FiltersBefore,
    /// Where Envoy watches the files of `Deployment::watched_files`. If `None`, the policy is in
    /// the bootstrap itself.
    pub watched_dir: Option<String>,
}

impl Default for Options {
    fn default() -> Self {
        let loopback = |port| SocketAddr::from((Ipv4Addr::LOCALHOST, port));
        Self {
            listen: loopback(10_000),
            admin: loopback(9901),
            report: loopback(9902),
            upstream: loopback(8080).into(),
            tls: None,
            jobs_listen: None,
            upstream_ca: SYSTEM_CA.to_owned(),
            upstream_http2: false,
            ledger_ca: SYSTEM_CA.to_owned(),
            ledgers: vec![loopback(9903).into()],
            own_ledger: false,
            trusted_hops: 0,
            filter: "weir_filter.wasm".to_owned(),
            module_dir: None,
            access_log: None,
            log_keys: true,
            jwt: None,
            filters_before: FiltersBefore::default(),
            watched_dir: None,
        }
    }
}

/// How Envoy verifies bearer tokens, whose claims `jwt` keys read.
#[derive(Clone, Debug)]
pub struct Jwt {
    /// A file that holds a JSON Web Key Set.
    pub jwks: String,
    pub issuer: Option<String>,
    pub audiences: Vec<String>,
}

/// PEM files for a listener.
#[derive(Clone, Debug)]
pub struct Tls {
    pub certificate: String,
    pub key: String,
    /// If set, a caller must present a certificate that one of these authorities signed.
    pub client_ca: Option<String>,
}
