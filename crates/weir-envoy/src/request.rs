//! A stream's request as the core reads it.

use std::borrow::Cow;
use std::net::{IpAddr, SocketAddr};

use smallvec::SmallVec;
use weir_core::{Attribute, Body, Headers, Request};

use crate::calls::StreamCalls;

const PEER_IDENTITIES: [[&str; 2]; 4] = [
    ["connection", "uri_san_peer_certificate"],
    ["connection", "dns_san_peer_certificate"],
    ["connection", "subject_peer_certificate"],
    // An Istio waypoint has checked the certificate on an outer connection.
    ["filter_state", "io.istio.peer_principal"],
];

pub struct EnvoyRequest<'a, C, H> {
    calls: &'a C,
    headers: H,
    has_body: bool,
    body: Body<'a>,
}

#[inline]
pub fn read<'a, C: StreamCalls>(
    calls: &'a C,
    has_body: bool,
    body: Body<'a>,
) -> EnvoyRequest<'a, C, impl Headers> {
    EnvoyRequest {
        calls,
        headers: calls.request_headers(),
        has_body,
        body,
    }
}

impl<C, H: Headers> Headers for EnvoyRequest<'_, C, H> {
    #[inline]
    fn headers(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.headers.headers()
    }
}

impl<C: StreamCalls, H: Headers> Request for EnvoyRequest<'_, C, H> {
    fn address(&self) -> Option<IpAddr> {
        let address = self.calls.attribute(&["source", "address"])?;
        let address: SocketAddr = str::from_utf8(&address).ok()?.parse().ok()?;
        Some(address.ip())
    }

    fn has_body(&self) -> bool {
        self.has_body
    }

    fn body(&self) -> Body<'_> {
        self.body
    }

    fn attribute(&self, attribute: Attribute<'_>) -> Option<Cow<'_, [u8]>> {
        let calls = self.calls;
        match attribute {
            Attribute::Route => calls.attribute(&["xds", "route_name"]),
            Attribute::Peer => PEER_IDENTITIES
                .iter()
                .find_map(|path| calls.attribute(path).filter(|value| !value.is_empty())),
            Attribute::Claim(name) => calls.claim(name),
            Attribute::Path(path) => {
                let path: SmallVec<[&str; 6]> = path.iter().map(String::as_str).collect();
                match path.as_slice() {
                    ["source" | "destination", "port"]
                    | ["request", "size" | "total_size"]
                    | ["connection", "id"]
                    | ["xds", "listener_direction"] => {
                        Some(calls.integer(&path)?.to_string().into_bytes().into())
                    }
                    _ => calls.attribute(&path),
                }
            }
        }
    }
}
