//! Flags that `weir run` and `weir export envoy` share.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::{Result, ensure};
use weir_deploy::{Endpoint, Jwt, MAX_TRUSTED_HOPS, Options};

#[derive(clap::Args)]
pub struct ProxyArgs {
    /// Where callers connect; a port alone means loopback
    #[arg(long, value_name = "ADDR", value_parser = address, default_value_t = Options::default().listen)]
    pub listen: SocketAddr,
    /// Envoy's admin interface, with /stats/prometheus [default: 127.0.0.1:9901]
    #[arg(long, value_name = "ADDR", value_parser = address)]
    pub admin: Option<SocketAddr>,
    /// Where `weir top` reads from [default: 127.0.0.1:9902]
    #[arg(long, value_name = "ADDR", value_parser = address)]
    pub report: Option<SocketAddr>,
    /// A ledger of the policy's `fleet`; repeat it for several [default: 127.0.0.1:9903]
    #[arg(long, value_name = "HOST:PORT")]
    pub ledger: Vec<Endpoint>,
    /// How many proxies in front of this one add to X-Forwarded-For
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = clap::value_parser!(u32).range(..=i64::from(MAX_TRUSTED_HOPS)))]
    trusted_hops: u32,
    /// Send all requests upstream over HTTP/2; gRPC always is
    #[arg(long)]
    upstream_http2: bool,
    /// Write the access log here, not to standard output
    #[arg(long, value_name = "FILE")]
    access_log: Option<String>,
    /// Verify bearer tokens with this JSON Web Key Set, for `jwt` keys
    #[arg(long, value_name = "FILE")]
    jwks: Option<String>,
    /// The `iss` that a token must have
    #[arg(long, value_name = "ISSUER", requires = "jwks")]
    jwt_issuer: Option<String>,
    /// An `aud` that a token may have; repeat it for several
    #[arg(long, value_name = "AUDIENCE", requires = "jwks")]
    jwt_audience: Vec<String>,
}

impl ProxyArgs {
    pub fn options(&self, upstream: Endpoint) -> Options {
        let default = Options::default();
        Options {
            listen: self.listen,
            admin: self.admin.unwrap_or(default.admin),
            report: self.report.unwrap_or(default.report),
            upstream,
            upstream_http2: self.upstream_http2,
            ledgers: match &self.ledger[..] {
                [] => default.ledgers.clone(),
                given => given.to_vec(),
            },
            trusted_hops: self.trusted_hops,
            access_log: self.access_log.clone(),
            jwt: self.jwks.clone().map(|jwks| Jwt {
                jwks,
                issuer: self.jwt_issuer.clone(),
                audiences: self.jwt_audience.clone(),
            }),
            ..default
        }
    }
}

/// Otherwise each proxy would grant the whole limit, while it seemed to share it.
pub fn ensure_ledgers_are_used(ledgers: &[Endpoint], cluster: Option<&str>) -> Result<()> {
    ensure!(
        ledgers.is_empty() || cluster.is_some(),
        "--ledger needs a policy with a `name` and `fleet: {{ cluster: weir-ledger }}`"
    );
    Ok(())
}

/// An address to listen on: `IP:PORT`, or a port on loopback.
pub fn address(text: &str) -> Result<SocketAddr, &'static str> {
    match text
        .strip_prefix("localhost:")
        .unwrap_or(text)
        .parse::<u16>()
    {
        Ok(port) => Ok((Ipv4Addr::LOCALHOST, port).into()),
        Err(_) => text
            .parse()
            .map_err(|_| "write a port or IP:PORT, such as 8080 or 0.0.0.0:8080"),
    }
}
