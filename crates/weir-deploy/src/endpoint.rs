//! The address of a server that Envoy or a command connects to.

use std::fmt;
use std::net::{Ipv6Addr, SocketAddr};
use std::str::FromStr;

/// `HOST:PORT` or `https://HOST[:PORT]`, where the host is a name or an address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    pub host: String,
    pub port: u16,
    pub is_tls: bool,
}

impl Endpoint {
    /// As a `Host` header has it.
    pub fn authority(&self) -> String {
        let host = match self.host.parse::<Ipv6Addr>() {
            Ok(address) => format!("[{address}]"),
            Err(_) => self.host.clone(),
        };
        match (self.is_tls, self.port) {
            (true, 443) => host,
            (_, port) => format!("{host}:{port}"),
        }
    }

    pub fn url(&self) -> String {
        let scheme = if self.is_tls { "https" } else { "http" };
        format!("{scheme}://{}", self.authority())
    }
}

impl From<SocketAddr> for Endpoint {
    fn from(address: SocketAddr) -> Self {
        Self {
            host: address.ip().to_string(),
            port: address.port(),
            is_tls: false,
        }
    }
}

impl FromStr for Endpoint {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.to_ascii_lowercase();
        let (is_tls, usual_port, authority) = match text.split_once("://") {
            Some(("https", rest)) => (true, Some("443"), rest.trim_end_matches('/')),
            Some(("http", rest)) => (false, Some("80"), rest.trim_end_matches('/')),
            Some(_) => return Err("the scheme is http or https"),
            None => (false, None, &*text),
        };
        if authority.contains(['/', '?', '#']) {
            return Err("leave out the path; each request keeps its own");
        }
        let with_port = authority.rsplit_once(':');
        let (host, port) = (with_port.filter(|_| !authority.ends_with(']')))
            .or(usual_port.map(|port| (authority, port)))
            .ok_or("write HOST:PORT or https://HOST, such as 127.0.0.1:8080")?;
        let port = port.parse().ok().filter(|port| *port != 0);
        let port = port.ok_or("a port is from 1 to 65535")?;
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
        let host = match format!("{host}:{port}").parse::<SocketAddr>() {
            Ok(address) => address.ip().to_string(),
            Err(_) if !host.is_empty() && host.bytes().all(allowed) => host.to_owned(),
            Err(_) => {
                return Err("the host is a name, an IPv4 address or an IPv6 address in brackets");
            }
        };
        Ok(Self { host, port, is_tls })
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.is_tls {
            true => self.url().fmt(f),
            false => self.authority().fmt(f),
        }
    }
}
