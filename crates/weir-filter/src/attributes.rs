//! Envoy's attributes as text. Single values come with no type, so that the number 42 is eight raw
//! bytes like any eight-letter word; metadata is therefore fetched whole, as typed protobuf.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};

use prost::Message;
use prost_types::value::Kind;
use prost_types::{Struct, Value};
use proxy_wasm::hostcalls;
use weir_core::{Attribute, Headers, Request};

use crate::headers::Parsed;

const JWT_FILTER: &str = "envoy.filters.http.jwt_authn";
const PEER_IDENTITIES: [&str; 3] = [
    "uri_san_peer_certificate",
    "dns_san_peer_certificate",
    "subject_peer_certificate",
];

/// `envoy.config.core.v3.Metadata`.
#[derive(Message)]
struct Metadata {
    #[prost(btree_map = "string, message", tag = "1")]
    filter_metadata: BTreeMap<String, Struct>,
}

pub fn property(path: &[&str]) -> Option<Vec<u8>> {
    hostcalls::get_property(path.to_vec()).ok().flatten()
}

pub fn integer(path: &[&str]) -> Option<u64> {
    Some(u64::from_le_bytes(property(path)?.try_into().ok()?))
}

fn metadata(path: &[&str]) -> Metadata {
    Metadata::decode(&*property(path).unwrap_or_default()).unwrap_or_default()
}

pub struct HostRequest<'a> {
    headers: Parsed<'a>,
    has_body: bool,
    metadata: OnceCell<Metadata>,
}

impl<'a> HostRequest<'a> {
    pub fn new(header_map: &'a [u8], has_body: bool) -> Self {
        Self {
            headers: Parsed::new(header_map),
            has_body,
            metadata: OnceCell::new(),
        }
    }

    fn metadata(&self) -> &Metadata {
        self.metadata.get_or_init(|| metadata(&["metadata"]))
    }

    fn claim(&self, name: &str) -> Option<Vec<u8>> {
        // `payload_in_metadata` names the payload, and every deployment names it differently.
        let tokens = &self.metadata().filter_metadata.get(JWT_FILTER)?.fields;
        tokens
            .get("payload")
            .into_iter()
            .chain(tokens.values())
            .find_map(|payload| {
                let claims = fields(payload)?;
                text(
                    claims
                        .fields
                        .get(name)
                        .or_else(|| descend(claims, name.split('.')))?,
                )
            })
    }

    fn at_path(&self, path: &[&str]) -> Option<Vec<u8>> {
        let in_metadata = |metadata: &Metadata, inner: &[&str]| {
            let (filter, members) = inner.split_first()?;
            text(descend(
                metadata.filter_metadata.get(*filter)?,
                members.iter().copied(),
            )?)
        };
        match path {
            ["metadata", "filter_metadata", inner @ ..] => in_metadata(self.metadata(), inner),
            ["xds", owner, "filter_metadata", inner @ ..] => {
                in_metadata(&metadata(&["xds", owner]), inner)
            }
            ["source" | "destination", "port"]
            | ["request", "size" | "total_size"]
            | ["connection", "id"]
            | ["xds", "listener_direction"] => Some(integer(path)?.to_string().into()),
            ["connection", "mtls"] => Some((property(path)? == [1]).to_string().into()),
            _ => property(path),
        }
    }
}

impl Headers for HostRequest<'_> {
    fn headers(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.headers.headers()
    }
}

impl Request for HostRequest<'_> {
    fn address(&self) -> Option<IpAddr> {
        let address = property(&["source", "address"])?;
        str::from_utf8(&address)
            .ok()?
            .parse()
            .ok()
            .as_ref()
            .map(SocketAddr::ip)
    }

    fn has_body(&self) -> bool {
        self.has_body
    }

    fn attribute(&self, attribute: Attribute<'_>) -> Option<Cow<'_, [u8]>> {
        let value = match attribute {
            Attribute::Route => property(&["xds", "route_name"]),
            Attribute::Peer => PEER_IDENTITIES
                .iter()
                .find_map(|name| property(&["connection", name]).filter(|value| !value.is_empty())),
            Attribute::Claim(name) => self.claim(name),
            Attribute::Path(path) => {
                self.at_path(&path.iter().map(String::as_str).collect::<Vec<_>>())
            }
        };
        value.map(Cow::Owned)
    }
}

fn fields(value: &Value) -> Option<&Struct> {
    match &value.kind {
        Some(Kind::StructValue(fields)) => Some(fields),
        _ => None,
    }
}

fn descend<'a, 'b>(
    top: &'a Struct,
    mut members: impl Iterator<Item = &'b str>,
) -> Option<&'a Value> {
    let first = top.fields.get(members.next()?)?;
    members.try_fold(first, |value, member| fields(value)?.fields.get(member))
}

fn text(value: &Value) -> Option<Vec<u8>> {
    Some(match value.kind.as_ref()? {
        Kind::StringValue(string) => string.clone().into(),
        Kind::NumberValue(number) => number.to_string().into(),
        Kind::BoolValue(truth) => truth.to_string().into(),
        Kind::ListValue(list) => list
            .values
            .iter()
            .filter_map(text)
            .collect::<Vec<_>>()
            .join(&b','),
        Kind::NullValue(_) | Kind::StructValue(_) => return None,
    })
}
