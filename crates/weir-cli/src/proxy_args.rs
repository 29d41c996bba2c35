//! Flags that `weir run` and `weir export envoy` share.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Error, Result, ensure};
use weir_deploy::{Deployment, Endpoint, FiltersBefore, Jwt, MAX_TRUSTED_HOPS, Options, Tls};

use crate::input::Source;

#[derive(clap::Args)]
pub struct ProxyArgs {
    /// Where callers connect; a port alone means loopback
    #[arg(long, value_name = "ADDR", value_parser = address, default_value_t = Options::default().listen)]
    pub listen: SocketAddr,
    /// Load Weir as a native module, which costs less CPU than Wasm; needs Linux and Envoy 1.40
    #[arg(long)]
    native: bool,
    /// Serve callers TLS with this PEM certificate
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The key of --tls-cert
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Demand a caller's certificate, signed by an authority in this PEM file, for the key `peer`
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    client_ca: Option<PathBuf>,
    /// Also take a ledger's jobs here, without TLS, for its --jobs-proxy
    #[arg(long, value_name = "ADDR", value_parser = address, requires = "tls_cert")]
    jobs_listen: Option<SocketAddr>,
    /// Trust an https:// upstream by the authorities in this PEM file [default: the system's]
    #[arg(long, value_name = "FILE")]
    upstream_ca: Option<PathBuf>,
    /// Put the Envoy HTTP filters in this file ahead of Weir; repeat it for several
    #[arg(long, value_name = "FILE")]
    filter_before: Vec<PathBuf>,
    /// Envoy's admin interface, with /stats/prometheus [default: 127.0.0.1:9901]
    #[arg(long, value_name = "ADDR", value_parser = address)]
    pub admin: Option<SocketAddr>,
    /// Where `weir top` reads from [default: 127.0.0.1:9902]
    #[arg(long, value_name = "ADDR", value_parser = address)]
    pub report: Option<SocketAddr>,
    /// A ledger of the policy's `fleet`, as HOST:PORT or https://HOST:PORT; repeat it for several [default: 127.0.0.1:9903]
    #[arg(long, value_name = "SERVER")]
    pub ledger: Vec<Endpoint>,
    /// Trust https:// ledgers by the authorities in this PEM file [default: the system's]
    #[arg(long, value_name = "FILE")]
    ledger_ca: Option<PathBuf>,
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
    pub fn options(&self, upstream: Endpoint) -> Result<Options> {
        let default = Options::default();
        let has_tls_ledger = self.ledger.iter().any(|ledger| ledger.is_tls);
        let upstream_ca = authorities("upstream", upstream.is_tls, self.upstream_ca.as_deref())?;
        let ledger_ca = authorities("ledger", has_tls_ledger, self.ledger_ca.as_deref())?;
        Ok(Options {
            tls: self.tls()?,
            module_dir: self.native.then(|| ".".to_owned()),
            jobs_listen: self.jobs_listen,
            upstream_ca: upstream_ca.unwrap_or(default.upstream_ca.clone()),
            ledger_ca: ledger_ca.unwrap_or(default.ledger_ca.clone()),
            filters_before: self.filters_before()?,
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
        })
    }

    fn tls(&self) -> Result<Option<Tls>> {
        let Some((certificate, key)) = self.tls_cert.as_ref().zip(self.tls_key.as_ref()) else {
            return Ok(None);
        };
        Ok(Some(Tls {
            certificate: absolute(certificate)?,
            key: absolute(key)?,
            client_ca: self.client_ca.as_deref().map(absolute).transpose()?,
        }))
    }

    fn filters_before(&self) -> Result<FiltersBefore> {
        let mut filters = FiltersBefore::default();
        for path in &self.filter_before {
            let added = filters.add(&Source::read(path)?.text).map_err(Error::msg);
            added.with_context(|| format!("cannot use {}", path.display()))?;
        }
        Ok(filters)
    }
}

/// The file that the server of `--{flag}` is verified against, if it has TLS and one is known.
fn authorities(flag: &str, is_tls: bool, given: Option<&Path>) -> Result<Option<String>> {
    ensure!(
        is_tls || given.is_none(),
        "--{flag}-ca needs --{flag} https://HOST[:PORT]; without that, nothing is encrypted"
    );
    let system = is_tls.then(|| openssl_probe::probe().cert_file).flatten();
    given.or(system.as_deref()).map(absolute).transpose()
}

/// Envoy may run in another directory.
fn absolute(path: &Path) -> Result<String> {
    Ok(path::absolute(path)?.display().to_string())
}

/// Otherwise each proxy would grant the whole limit, while it seemed to share it.
pub fn ensure_ledgers_are_used(ledgers: &[Endpoint], cluster: Option<&str>) -> Result<()> {
    ensure!(
        ledgers.is_empty() || cluster.is_some(),
        "--ledger needs a policy with a `name` and `fleet: {{ cluster: weir-ledger }}`"
    );
    Ok(())
}

pub fn ensure_host_reads_keys(deployment: &Deployment) -> Result<()> {
    match deployment.options.module_dir {
        Some(_) => weir_envoy::native::check(&deployment.policy).map_err(Error::msg),
        None => Ok(()),
    }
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
