//! TLS in front of a scripted upstream.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

use super::certificates::Identity;

/// Speaks only TLS 1.3, and lasts as long as the test.
pub struct Https {
    pub port: u16,
    acceptor: Arc<Mutex<TlsAcceptor>>,
    /// The SNI of each connection that got through its handshake.
    pub names: Arc<Mutex<Vec<Option<String>>>>,
}

impl Https {
    pub async fn start(identity: &Identity, upstream: SocketAddr) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let https = Self {
            port: listener.local_addr().unwrap().port(),
            acceptor: Arc::new(Mutex::new(acceptor(identity))),
            names: Arc::default(),
        };
        let (acceptor, names) = (https.acceptor.clone(), https.names.clone());
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (handshake, names) = (acceptor.lock().unwrap().accept(stream), names.clone());
                tokio::spawn(async move {
                    let mut stream = handshake.await?;
                    let name = stream.get_ref().1.server_name().map(String::from);
                    names.lock().unwrap().push(name);
                    let mut upstream = TcpStream::connect(upstream).await?;
                    tokio::io::copy_bidirectional(&mut stream, &mut upstream).await
                });
            }
        });
        https
    }

    pub fn url(&self) -> String {
        format!("https://localhost:{}", self.port)
    }

    pub fn present(&self, identity: &Identity) {
        *self.acceptor.lock().unwrap() = acceptor(identity);
    }
}

fn acceptor(identity: &Identity) -> TlsAcceptor {
    let certificate = CertificateDer::from_pem_slice(identity.certificate.as_bytes()).unwrap();
    let key = PrivateKeyDer::from_pem_slice(identity.key.as_bytes()).unwrap();
    #[expect(deprecated, reason = "ring also serves the ledger")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config = ServerConfig::builder_with_provider(provider);
    let config = config
        .with_protocol_versions(&[&rustls::version::TLS13])
        .unwrap();
    let config = config
        .with_no_client_auth()
        .with_single_cert(vec![certificate], key);
    Arc::new(config.unwrap()).into()
}
