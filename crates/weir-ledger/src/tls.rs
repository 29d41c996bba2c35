//! PEM files, and TLS for the ledger's listener and its clients.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio_rustls::TlsAcceptor;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use crate::log::log;

/// The files of a certificate are read again at most this often.
const RENEWAL_CHECK: Duration = Duration::from_secs(1);

/// PEM files.
#[derive(Clone, Debug)]
pub struct Identity {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

impl Identity {
    pub fn read(&self) -> Result<CertifiedKey> {
        let key = PrivateKeyDer::from_pem_slice(&read_key(&self.key)?)?;
        let read =
            CertifiedKey::from_der(certificates(&self.certificate)?, key, &default_provider());
        let (certificate, key) = (self.certificate.display(), self.key.display());
        read.map_err(|error| match error {
            rustls::Error::InconsistentKeys(_) => anyhow!("{key} is not the key of {certificate}"),
            error => anyhow!("cannot use {certificate} and {key}: {error}"),
        })
    }

    pub(crate) fn acceptor(self) -> Result<TlsAcceptor> {
        let current = Mutex::new(Reading {
            certificate: Arc::new(self.read()?),
            at: Instant::now(),
            has_failed: false,
        });
        let config = rustls::ServerConfig::builder_with_provider(Arc::new(default_provider()))
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(Renewing {
                files: self,
                current,
            }));
        Ok(Arc::new(config).into())
    }
}

/// Presents what its files now hold, so that a renewal needs no restart.
#[derive(Debug)]
struct Renewing {
    files: Identity,
    current: Mutex<Reading>,
}

#[derive(Debug)]
struct Reading {
    certificate: Arc<CertifiedKey>,
    at: Instant,
    has_failed: bool,
}

impl ResolvesServerCert for Renewing {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let mut current = self.current.lock().unwrap_or_else(PoisonError::into_inner);
        if current.at.elapsed() >= RENEWAL_CHECK {
            let read = self.files.read();
            let had_failed = std::mem::replace(&mut current.has_failed, read.is_err());
            current.at = Instant::now();
            match read {
                Ok(certificate) => current.certificate = Arc::new(certificate),
                Err(_) if had_failed => {}
                Err(error) => log(format_args!(
                    "error: {error:#}; the previous certificate stays"
                )),
            }
        }
        Some(Arc::clone(&current.certificate))
    }
}

/// Trusts the authorities in a PEM file, or else the system's.
pub fn client(authorities: Option<&Path>) -> Result<TlsConfig> {
    let trusted = match authorities {
        Some(path) => certificates(path)?,
        None => rustls_native_certs::load_native_certs().certs,
    };
    let roots = trusted
        .iter()
        .map(|der| Certificate::from_der(der).to_owned());
    let config = TlsConfig::builder()
        .root_certs(RootCerts::from(roots))
        .unversioned_rustls_crypto_provider(Arc::new(default_provider()));
    Ok(config.build())
}

#[expect(deprecated, reason = "ring also serves the store's TLS")]
fn default_provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let text = read_certificates(path)?;
    let all: Result<_, _> = CertificateDer::pem_slice_iter(&text).collect();
    all.with_context(|| format!("{} holds a damaged certificate", path.display()))
}

pub fn read_certificates(path: &Path) -> Result<Vec<u8>> {
    read_pem::<CertificateDer<'_>>(path, "certificate")
}

pub(crate) fn read_key(path: &Path) -> Result<Vec<u8>> {
    read_pem::<PrivateKeyDer<'_>>(path, "unencrypted private key")
}

/// Checked here, since a file without certificates would otherwise mean that nobody is trusted.
fn read_pem<Content: PemObject>(path: &Path, what: &str) -> Result<Vec<u8>> {
    let name = path.display();
    let bytes = fs::read(path).with_context(|| format!("cannot read {name}"))?;
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    ensure!(
        Content::from_pem_slice(text).is_ok(),
        "{name} holds no {what} in PEM form"
    );
    Ok(text.to_vec())
}
