//! A certificate authority that lasts for one test.

use std::fs;
use std::path::Path;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, SanType};
use serde_json::{Value, json};

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

/// Both in PEM.
pub struct Identity {
    pub certificate: String,
    pub key: String,
}

impl Identity {
    /// Renames `NAME.key` and then `NAME.crt` into place, as a renewal does.
    pub fn save(&self, dir: &Path, name: &str) {
        for (extension, pem) in [("key", &self.key), ("crt", &self.certificate)] {
            fs::write(dir.join("draft"), pem).unwrap();
            fs::rename(dir.join("draft"), dir.join(name).with_extension(extension)).unwrap();
        }
    }
}

impl Authority {
    pub fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    pub fn issue(&self, common_name: &str, names: Vec<SanType>) -> Identity {
        self.certify(&KeyPair::generate().unwrap(), common_name, names)
    }

    /// For a server of this name.
    pub fn server(&self, name: &str) -> Identity {
        self.issue(name, vec![SanType::DnsName(name.try_into().unwrap())])
    }

    fn certify(&self, key: &KeyPair, common_name: &str, names: Vec<SanType>) -> Identity {
        let mut params = CertificateParams::default();
        params
            .distinguished_name
            .push(DnType::CommonName, common_name);
        params.subject_alt_names = names;
        Identity {
            certificate: params.signed_by(key, &self.0).unwrap().pem(),
            key: key.serialize_pem(),
        }
    }

    /// Envoy's `common_tls_context` for either end of a loopback connection.
    pub fn tls_context(&self) -> Value {
        self.tls_context_with(&KeyPair::generate().unwrap())
    }

    pub fn tls_context_with(&self, key: &KeyPair) -> Value {
        let names = vec![
            SanType::DnsName("localhost".try_into().unwrap()),
            SanType::IpAddress([127, 0, 0, 1].into()),
        ];
        let Identity { certificate, key } = self.certify(key, "localhost", names);
        json!({
            "tls_certificates": [{
                "certificate_chain": { "inline_string": certificate },
                "private_key": { "inline_string": key },
            }],
            "validation_context": { "trusted_ca": { "inline_string": self.pem() } },
        })
    }
}
