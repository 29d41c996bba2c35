//! One kind of connection over a single server, Sentinel or Cluster.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use redis::aio::MultiplexedConnection;
use redis::cluster::ClusterClient;
use redis::cluster_async::ClusterConnection;
use redis::io::tcp::TcpSettings;
use redis::sentinel::{SentinelClient, SentinelClientBuilder, SentinelServerType};
use redis::{
    AsyncConnectionConfig, Client, ClientTlsConfig, Cmd, ConnectionInfo, FromRedisValue,
    RedisError, TlsCertificates, TlsMode,
};

use super::address::{Address, Topology};
use crate::{Certificates, StoreOptions};

pub enum Connector {
    Single(Client),
    Sentinel(SentinelClient),
    Cluster(ClusterClient),
}

#[derive(Clone)]
pub enum Connection {
    Server(MultiplexedConnection),
    Cluster(ClusterConnection),
}

impl Connector {
    pub fn new(address: &Address, options: &StoreOptions) -> Result<Self> {
        ensure!(
            address.tls || options.certificates == Certificates::default(),
            "certificates need TLS: start the store's URL with rediss"
        );
        let certificates = address.tls.then(|| read(&options.certificates));
        let certificates = certificates.transpose()?;
        let complete = |node: &ConnectionInfo| {
            let mut settings = node.redis_settings().clone();
            if let (None, Some(password)) = (settings.password(), &options.password) {
                settings = settings.set_password(password);
            }
            let node = node.clone().set_redis_settings(settings);
            node.set_tcp_settings(no_delay())
        };
        let mut nodes: Vec<_> = address.nodes.iter().map(complete).collect();
        let connector = match (&address.topology, certificates) {
            (Topology::Single, None) => Client::open(nodes.remove(0)).map(Self::Single),
            (Topology::Single, Some(certificates)) => {
                Client::build_with_tls(nodes.remove(0), certificates).map(Self::Single)
            }
            (Topology::Cluster, certificates) => {
                // Enough to follow a redirection or two. Beyond that, the proxy asks again.
                let mut builder = ClusterClient::builder(nodes)
                    .retries(3)
                    .min_retry_wait(10)
                    .max_retry_wait(50)
                    .tcp_settings(no_delay());
                if let Some(certificates) = certificates {
                    builder = builder.certs(certificates);
                }
                builder.build().map(Self::Cluster)
            }
            (Topology::Sentinel { primary }, certificates) => {
                let password = options.sentinel_password.as_deref();
                sentinel(&nodes, primary, password, certificates).map(Self::Sentinel)
            }
        };
        connector.map_err(explain)
    }

    pub async fn connect(&mut self) -> Result<Connection> {
        // The caller bounds a whole commit.
        let config = AsyncConnectionConfig::new().set_response_timeout(None);
        let connection = match self {
            Self::Single(client) => client
                .get_multiplexed_async_connection_with_config(&config)
                .await
                .map(Connection::Server),
            Self::Sentinel(client) => client
                .get_async_connection_with_config(&config)
                .await
                .map(Connection::Server),
            Self::Cluster(client) => client.get_async_connection().await.map(Connection::Cluster),
        };
        let mut connection = connection.map_err(explain)?;
        if !connection.is_cluster() {
            // A node of a cluster would take some keys and not others. INFO itself may be denied.
            let info = connection.ask(redis::cmd("INFO").arg("cluster")).await;
            ensure!(
                !info.is_ok_and(|info: String| info.contains("cluster_enabled:1")),
                "this server is part of a cluster; write redis+cluster://"
            );
        }
        Ok(connection)
    }
}

impl Connection {
    pub fn is_cluster(&self) -> bool {
        matches!(self, Self::Cluster(_))
    }

    pub async fn ask<T: FromRedisValue>(&mut self, command: &Cmd) -> Result<T> {
        let reply = match self {
            Self::Server(connection) => command.query_async(connection).await,
            Self::Cluster(connection) => command.query_async(connection).await,
        };
        reply.map_err(explain)
    }
}

/// The credentials in `sentinels` are those of the primary.
fn sentinel(
    sentinels: &[ConnectionInfo],
    primary: &str,
    sentinel_password: Option<&str>,
    certificates: Option<TlsCertificates>,
) -> Result<SentinelClient, RedisError> {
    let addresses = sentinels.iter().map(|node| node.addr().clone());
    let settings = sentinels[0].redis_settings();
    let mut builder = SentinelClientBuilder::new(addresses, primary, SentinelServerType::Master)?
        .set_client_to_redis_db(settings.db())
        .set_client_to_redis_tcp_settings(no_delay());
    if let Some(username) = settings.username() {
        builder = builder.set_client_to_redis_username(username);
    }
    if let Some(password) = settings.password() {
        builder = builder.set_client_to_redis_password(password);
    }
    if let Some(password) = sentinel_password {
        builder = builder.set_client_to_sentinel_password(password);
    }
    if let Some(certificates) = certificates {
        builder = builder
            .set_client_to_redis_tls_mode(TlsMode::Secure)
            .set_client_to_redis_certificates(certificates.clone())
            .set_client_to_sentinel_tls_mode(TlsMode::Secure)
            .set_client_to_sentinel_certificates(certificates);
    }
    builder.build()
}

fn read(certificates: &Certificates) -> Result<TlsCertificates> {
    let read =
        |path: &PathBuf| fs::read(path).with_context(|| format!("cannot read {}", path.display()));
    let client = certificates.client.as_ref().map(|(certificate, key)| {
        anyhow::Ok(ClientTlsConfig {
            client_cert: read(certificate)?,
            client_key: read(key)?,
        })
    });
    Ok(TlsCertificates {
        client_tls: client.transpose()?,
        root_cert: certificates.authority.as_ref().map(read).transpose()?,
    })
}

fn no_delay() -> TcpSettings {
    TcpSettings::default().set_nodelay(true)
}

/// Flattened, since the error's text already includes its source.
fn explain(error: RedisError) -> anyhow::Error {
    match error.code() {
        Some("NOAUTH") => anyhow!("the store wants a password; set WEIR_STORE_PASSWORD"),
        Some("WRONGPASS") => anyhow!("the store refuses this user or password"),
        _ => anyhow!("{error}"),
    }
}
