//! `redis[s][+cluster|+sentinel]://[USER:PASSWORD@]HOST[:PORT][,HOST[:PORT]…][/PRIMARY][/DATABASE]`.
//!
//! No error quotes the URL, since a mistyped one could have its password anywhere.

use std::fmt;

use anyhow::{Context, Result, bail, ensure};
use redis::{ConnectionInfo, IntoConnectionInfo};

#[derive(Debug, PartialEq)]
pub enum Topology {
    Single,
    Cluster,
    Sentinel { primary: String },
}

pub struct Address {
    pub topology: Topology,
    pub tls: bool,
    /// At least one. Each has the credentials and the database.
    pub nodes: Vec<ConnectionInfo>,
}

impl Address {
    pub fn parse(url: &str) -> Result<Self> {
        let (scheme, rest) = url.split_once("://").context("the store is not a URL")?;
        let (protocol, topology) = scheme.split_once('+').unwrap_or((scheme, ""));
        let (credentials, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
        ensure!(
            !rest.contains(['?', '#']),
            "the store's URL takes no options after ? or #"
        );
        let (hosts, path) = rest.split_once('/').unwrap_or((rest, ""));
        let tls = matches!(protocol, "rediss" | "valkeys");
        let (topology, database, default_port) = match topology {
            _ if !tls && !matches!(protocol, "redis" | "valkey") => bail!(UNKNOWN_SCHEME),
            "" => (Topology::Single, path, 6379),
            "cluster" => (Topology::Cluster, path, 6379),
            "sentinel" => {
                let (primary, database) = path.split_once('/').unwrap_or((path, ""));
                ensure!(
                    !primary.is_empty(),
                    "name the primary that the sentinels track_health: redis+sentinel://HOST:PORT/NAME"
                );
                let primary = primary.to_owned();
                (Topology::Sentinel { primary }, database, 26379)
            }
            _ => bail!(UNKNOWN_SCHEME),
        };
        ensure!(
            topology != Topology::Single || !hosts.contains(','),
            "several hosts need redis+cluster:// or redis+sentinel://"
        );
        ensure!(
            !credentials.contains(['/', '?', '#']),
            "percent-encode the store's password, or put it in WEIR_STORE_PASSWORD"
        );
        let node = |host: &str| {
            let has_port = host.contains(':') && !host.ends_with(']');
            let port = if has_port {
                ""
            } else {
                &format!(":{default_port}")
            };
            format!("{protocol}://{credentials}@{host}{port}/{database}").into_connection_info()
        };
        let nodes = hosts.split(',').map(node).collect::<Result<_, _>>();
        Ok(Self {
            topology,
            tls,
            nodes: nodes
                .ok()
                .context("the store's URL has a bad host, port or database")?,
        })
    }
}

const UNKNOWN_SCHEME: &str = "a store's URL starts with redis://, redis+cluster:// or redis+sentinel://; for TLS, write rediss";

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let nodes = Vec::from_iter(self.nodes.iter().map(|node| node.addr().to_string()));
        let nodes = nodes.join(", ");
        match &self.topology {
            Topology::Single => write!(f, "the server at {nodes}"),
            Topology::Cluster => write!(f, "the cluster at {nodes}"),
            Topology::Sentinel { primary } => {
                write!(f, "the primary {primary:?} of the sentinels at {nodes}")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_topology_is_read_and_shown_without_its_password() {
        for (url, shown, database) in [
            ("redis://me:p%40ss@store", "the server at store:6379", 0),
            ("valkeys://me:p@ss@store:7/3", "the server at store:7", 3),
            (
                "redis+cluster://me:p@ss@a:1,b",
                "the cluster at a:1, b:6379",
                0,
            ),
            (
                "rediss+sentinel://me:p@ss@a,b:2/main/4",
                "the primary \"main\" of the sentinels at a:26379, b:2",
                4,
            ),
        ] {
            let address = Address::parse(url).unwrap();
            assert_eq!(address.to_string(), shown);
            assert_eq!(address.tls, database > 0);
            for settings in address.nodes.iter().map(ConnectionInfo::redis_settings) {
                let read = (settings.username(), settings.password(), settings.db());
                assert_eq!(read, (Some("me"), Some("p@ss"), database), "{url}");
            }
        }
        assert!(Address::parse("redis+cluster://[::1],[::1]:2").is_ok());
    }

    #[test]
    fn a_bad_url_is_explained_without_its_password() {
        for (url, advice) in [
            ("http://:hunter2@a", "starts with redis://"),
            ("redis+ring://:hunter2@a", "starts with redis://"),
            ("redis://:hunter2@a,b", "several hosts"),
            ("redis+sentinel://:hunter2@a", "name the primary"),
            ("redis://:hunter2/x@a", "percent-encode"),
            ("redis://a?password=hunter2", "no options"),
            ("redis://me:hunter2", "bad host"),
            ("redis://:hunter2@", "bad host"),
            ("redis://:hunter2@a/first", "database"),
        ] {
            let error = format!("{:#}", Address::parse(url).err().expect(url));
            assert!(error.contains(advice), "{url}: {error}");
            assert!(!error.contains("hunter2"), "{error}");
        }
    }
}
