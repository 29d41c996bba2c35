//! The PEM files for a store that speaks TLS.

use anyhow::Result;
use redis::{ClientTlsConfig, TlsCertificates};

use crate::Certificates;
use crate::tls::{read_certificates, read_key};

pub fn read(certificates: &Certificates) -> Result<TlsCertificates> {
    let client = certificates.client.as_ref().map(|(certificate, key)| {
        anyhow::Ok(ClientTlsConfig {
            client_cert: read_certificates(certificate)?,
            client_key: read_key(key)?,
        })
    });
    let authority = certificates.authority.as_deref();
    Ok(TlsCertificates {
        client_tls: client.transpose()?,
        root_cert: authority.map(read_certificates).transpose()?,
    })
}
