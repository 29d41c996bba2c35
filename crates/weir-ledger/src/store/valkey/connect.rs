//! One kind of connection over a single server, Sentinel or Cluster.

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use redis::aio::MultiplexedConnection;
use redis::cluster::ClusterClient;
use redis::cluster_async::ClusterConnection;
use redis::io::tcp::TcpSettings;
use redis::sentinel::{SentinelClient, SentinelClientBuilder, SentinelServerType};
use redis::{
    AsyncConnectionConfig, Client, Cmd, ConnectionInfo, FromRedisValue, RedisError,
    TlsCertificates, TlsMode,
};

use super::address::{Address, Topology};
use super::certificates;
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
        let certificates = address
            .tls
            .then(|| certificates::read(&options.certificates));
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
        Ok(connector?)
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
        let mut connection = connection?;
        if !connection.is_cluster() {
            // INFO itself may be denied.
            let info = connection.ask::<String>(&redis::cmd("INFO")).await;
            let info = info.unwrap_or_default();
            // A node of a cluster would take some keys and not others.
            for mode in ["cluster", "sentinel"] {
                ensure!(
                    !info.contains(&format!("_mode:{mode}")),
                    "this server runs in {mode} mode; write redis+{mode}://"
                );
            }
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
        Ok(reply?)
    }

    /// Asks about all the `keys` in one command. While a slot moves to another
    /// node, a cluster takes only one key in a command, and then there is a reply for each.
    pub async fn ask_about<K, T: FromRedisValue>(
        &mut self,
        keys: &[K],
        command: impl Fn(&[K]) -> Cmd,
    ) -> Result<Vec<T>> {
        let is_moving = |error: &anyhow::Error| {
            let code = error.downcast_ref().and_then(RedisError::code);
            matches!(code, Some("TRYAGAIN" | "ASK" | "MOVED"))
        };
        let cluster = match (self.ask(&command(keys)).await, self) {
            (Err(error), Self::Cluster(cluster)) if is_moving(&error) => cluster,
            (reply, _) => return Ok(vec![reply?]),
        };
        let mut asks = Vec::new();
        for key in keys.chunks(1) {
            // When the client is redirected, it lets other commands come between its own ASKING and this.
            let (mut cluster, mut pair) = (cluster.clone(), redis::pipe());
            pair.cmd("ASKING").ignore().add_command(command(key));
            asks.push(async move { pair.query_async::<(T,)>(&mut cluster).await });
        }
        Ok(try_join_all(asks)
            .await?
            .into_iter()
            .map(|it| it.0)
            .collect())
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

fn no_delay() -> TcpSettings {
    TcpSettings::default().set_nodelay(true)
}
