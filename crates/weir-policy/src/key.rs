//! The values that tell callers apart.

/// An index into a policy's keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct KeyId(pub usize);

#[derive(Clone, Debug, PartialEq)]
pub struct Key {
    pub name: String,
    pub source: KeySource,
    /// Whether logs and reports may hold its values. True for built-in keys.
    pub show: bool,
    pub normalisation: Normalisation,
}

/// Which different values of a key are one caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Normalisation {
    None,
    /// Those that differ only in the case of their scheme, or in the spaces after it.
    Credentials,
    /// IPv6 addresses that have this many leading bits in common.
    Ipv6Prefix(u8),
}

#[derive(Clone, Debug, PartialEq)]
pub enum KeySource {
    Ip,
    Method,
    Host,
    Path,
    Route,
    Peer,
    /// Lower case.
    Header(String),
    Query(String),
    Cookie(String),
    PathParam(String),
    Jwt(String),
    /// The segments of an Envoy attribute's path.
    Attribute(Vec<String>),
}

impl KeySource {
    /// Whether its value differs between one caller's requests to one host.
    pub fn is_about_request(&self) -> bool {
        matches!(
            self,
            Self::Method | Self::Path | Self::Route | Self::PathParam(_)
        )
    }

    /// Whether every policy has this key without declaring it.
    pub fn is_built_in(&self) -> bool {
        matches!(
            self,
            Self::Ip | Self::Method | Self::Host | Self::Path | Self::Route | Self::Peer
        )
    }
}
