//! The attributes that Envoy lets a dynamic module read. They are here so that `weir` can refuse a
//! policy that needs another, before Envoy does.

use weir_policy::{KeySource, Policy};

use crate::metadata::JWT_FILTER;

/// A module cannot read nested metadata, so a filter ahead of it copies [`JWT_FILTER`]'s here, as JSON.
pub const TOKENS_STATE: &str = "weir.tokens";

pub const DYNAMIC_METADATA: u32 = 0;

/// The numbers are those of Envoy's ABI.
pub enum Source<'a> {
    Text(u32),
    Integer(u32),
    Truth(u32),
    Header(&'a str),
    FilterState(&'a str),
    /// Whose metadata, a filter's name, and a key.
    Metadata(u32, &'a str, &'a str),
    /// Members in [`TOKENS_STATE`].
    Tokens(&'a [&'a str]),
}

impl<'a> Source<'a> {
    #[inline(always)]
    pub fn of(path: &'a [&'a str]) -> Option<Self> {
        use Source::{Header, Integer, Metadata, Text};
        Some(match *path {
            ["source", "address"] => Text(24),
            ["source", "port"] => Integer(25),
            ["destination", "address"] => Text(26),
            ["destination", "port"] => Integer(27),
            ["request", "path"] => Text(0),
            ["request", "url_path"] => Text(1),
            ["request", "host"] => Text(2),
            ["request", "scheme"] => Text(3),
            ["request", "method"] => Text(4),
            ["request", "referer"] => Text(6),
            ["request", "useragent"] => Text(7),
            ["request", "protocol"] => Text(10),
            ["request", "query"] => Text(11),
            ["request", "id"] => Header("x-request-id"),
            ["request", "headers", name] => Header(name),
            ["response", "code"] => Integer(15),
            ["response", "flags"] => Integer(17),
            ["connection", "id"] => Integer(28),
            ["connection", "mtls"] => Self::Truth(29),
            ["connection", "requested_server_name"] => Text(30),
            ["connection", "tls_version"] => Text(31),
            ["connection", "subject_local_certificate"] => Text(32),
            ["connection", "subject_peer_certificate"] => Text(33),
            ["connection", "dns_san_local_certificate"] => Text(34),
            ["connection", "dns_san_peer_certificate"] => Text(35),
            ["connection", "uri_san_local_certificate"] => Text(36),
            ["connection", "uri_san_peer_certificate"] => Text(37),
            ["connection", "sha256_peer_certificate_digest"] => Text(38),
            ["xds", "route_name"] => Text(61),
            ["filter_state", key] => Self::FilterState(key),
            ["metadata", "filter_metadata", JWT_FILTER, ref members @ ..] => Self::Tokens(members),
            ["metadata", "filter_metadata", filter, key] => Metadata(DYNAMIC_METADATA, filter, key),
            ["xds", "route_metadata", "filter_metadata", filter, key] => Metadata(1, filter, key),
            ["xds", "cluster_metadata", "filter_metadata", filter, key] => Metadata(2, filter, key),
            _ => return None,
        })
    }
}

/// Fails if a key would be absent from every request, so that all callers would share one budget.
pub fn check(policy: &Policy) -> Result<(), String> {
    let used = policy.keys_used().into_iter();
    for key in used.filter_map(|id| policy.keys.get(id.0)) {
        if let KeySource::Attribute(path) = &key.source
            && Source::of(&Vec::from_iter(path.iter().map(String::as_str))).is_none()
        {
            return Err(format!(
                "the key `{}` reads `{}`, which Envoy does not show a native module; use the Wasm filter",
                key.name,
                path.join(".")
            ));
        }
    }
    Ok(())
}
