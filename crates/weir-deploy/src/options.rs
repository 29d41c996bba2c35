//! What a deployment needs to know besides the policy.

use std::fmt;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::str::FromStr;

/// The cluster of the ledger that [`Options::own_ledger`] gives a policy.
pub const OWN_LEDGER_CLUSTER: &str = "weir-ledger";

#[derive(Clone, Debug)]
pub struct Options {
    /// Any of the three addresses may have port 0.
    pub listen: SocketAddr,
    pub admin: SocketAddr,
    pub report: SocketAddr,
    pub upstream: Endpoint,
    /// Whether every request goes upstream over HTTP/2. gRPC always does.
    pub upstream_http2: bool,
    /// Used only by a policy that has a `fleet` block.
    pub ledgers: Vec<Endpoint>,
    /// Whether a policy without that block gets a ledger all the same.
    pub own_ledger: bool,
    /// How many proxies in front of this one add to `X-Forwarded-For`.
    pub trusted_hops: u32,
    /// Where Envoy finds `weir_filter.wasm`.
    pub filter: String,
    /// A file; standard output if `None`.
    pub access_log: Option<String>,
    /// Whether every line of the access log names its request's keys, so that it can be replayed.
    pub log_keys: bool,
    pub jwt: Option<Jwt>,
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
            upstream_http2: false,
            ledgers: vec![loopback(9903).into()],
            own_ledger: false,
            trusted_hops: 0,
            filter: "weir_filter.wasm".to_owned(),
            access_log: None,
            log_keys: true,
            jwt: None,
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

/// `HOST:PORT`, where the host is a name or an address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    pub host: String,
    pub port: u16,
}

impl From<SocketAddr> for Endpoint {
    fn from(address: SocketAddr) -> Self {
        Self {
            host: address.ip().to_string(),
            port: address.port(),
        }
    }
}

impl FromStr for Endpoint {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.contains('/') {
            return Err("write HOST:PORT, with no scheme or path");
        }
        let (host, port) = text
            .rsplit_once(':')
            .ok_or("write HOST:PORT, such as 127.0.0.1:8080")?;
        let port = port
            .parse()
            .ok()
            .filter(|port| *port != 0)
            .ok_or("a port is from 1 to 65535")?;
        if let Ok(address) = text.parse::<SocketAddr>() {
            return Ok(address.into());
        }
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
        if host.is_empty() || !host.bytes().all(allowed) {
            return Err("the host is a name, an IPv4 address or an IPv6 address in brackets");
        }
        Ok(Self {
            host: host.to_owned(),
            port,
        })
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.host.parse::<Ipv6Addr>() {
            Ok(address) => write!(f, "[{address}]:{}", self.port),
            Err(_) => write!(f, "{}:{}", self.host, self.port),
        }
    }
}
