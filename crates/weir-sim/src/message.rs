//! A group's requests and replies, as the limiter reads them. Each is filled in place, so that an
//! attempt allocates nothing.

use std::borrow::Cow;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;
use weir_core::{Attribute, Body, Headers, Request};
use weir_policy::Amount;

use crate::callers::RequestInfo;
use crate::outcome::Reply;
use crate::retry::Marker;
use crate::scenario::{Group, ResponseForm};
use crate::template::{Placeholders, Template};

/// Named values, of which only those with placeholders are written again.
#[derive(Clone, Debug, Default)]
struct Fields {
    pairs: Vec<(String, String)>,
    varying: Vec<(usize, Template)>,
}

impl Fields {
    fn new(form: impl IntoIterator<Item = (String, Template)>) -> Self {
        let mut fields = Self::default();
        for (index, (name, template)) in form.into_iter().enumerate() {
            let mut value = String::new();
            template.fill(Placeholders::default(), &mut value);
            fields.pairs.push((name, value));
            if !template.is_constant() {
                fields.varying.push((index, template));
            }
        }
        fields
    }

    fn fill(&mut self, placeholders: Placeholders) {
        for (index, template) in &self.varying {
            template.fill(placeholders, &mut self.pairs[*index].1);
        }
    }

    fn find(&self, is_wanted: impl Fn(&str) -> bool) -> Option<&[u8]> {
        self.pairs
            .iter()
            .find(|(name, _)| is_wanted(name))
            .map(|(_, value)| value.as_bytes())
    }
}

/// The request of one attempt.
#[derive(Clone, Debug)]
pub struct Message {
    headers: Fields,
    /// Its route, peer and body.
    parts: Fields,
    claims: Fields,
    attributes: Fields,
    addresses: IpNet,
    caller: u32,
    /// Whether any field has a placeholder.
    varies: bool,
    /// The attempt counter is the last header. It is hidden on a first try if the client omits it then.
    marker: Option<Marker>,
    hidden: usize,
}

impl Message {
    pub fn new(group: &Group) -> Self {
        let (form, quirks) = (group.request.clone(), group.retry.quirks);
        let grpc = quirks.grpc.then_some(("content-type", "application/grpc"));
        let added = grpc
            .into_iter()
            .chain(quirks.marker.map(|marker| (marker.header, "")));
        let added = added.map(|(name, value)| (name.to_owned(), Template::new(value)));
        let parts = [
            ("route", form.route),
            ("peer", form.peer),
            ("body", form.body),
        ];
        let parts = parts
            .into_iter()
            .filter_map(|(name, text)| Some((name.into(), text?)));
        let mut message = Self {
            varies: false,
            headers: Fields::new(form.headers.into_iter().chain(added)),
            parts: Fields::new(parts),
            claims: Fields::new(form.claims),
            attributes: Fields::new(form.attributes),
            addresses: group.addresses,
            caller: 1,
            marker: quirks.marker,
            hidden: 0,
        };
        message.varies = message.fields().iter().any(|it| !it.varying.is_empty());
        message
    }

    fn fields(&mut self) -> [&mut Fields; 4] {
        [
            &mut self.headers,
            &mut self.parts,
            &mut self.claims,
            &mut self.attributes,
        ]
    }

    /// `attempt` counts from 1.
    pub fn fill(&mut self, info: &RequestInfo, attempt: u32) {
        self.caller = info.caller;
        if self.varies {
            for fields in self.fields() {
                fields.fill(info.placeholders());
            }
        }
        if let (Some(marker), Some((_, value))) = (self.marker, self.headers.pairs.last_mut()) {
            marker.prefix.clone_into(value);
            value.push_str(itoa::Buffer::new().format(marker.first + attempt - 1));
            self.hidden = usize::from(attempt == 1 && !marker.on_first_try);
        }
    }

    /// Only for a copy that is not filled in again.
    pub(crate) fn add_header(&mut self, name: &str, value: String) {
        self.headers.pairs.insert(3, (name.into(), value));
    }

    /// Fills it in as the first try of the first caller, at a cost of 1.
    pub(crate) fn fill_as_first(&mut self) {
        self.fill(
            &RequestInfo {
                group: 0,
                number: 0,
                caller: 1,
                cost: Amount::ONE,
                seed: 0,
            },
            1,
        );
    }

    /// Such as `GET /search`.
    pub(crate) fn line(&self) -> String {
        format!("{} {}", self.headers.pairs[0].1, self.headers.pairs[2].1)
    }
}

impl Headers for Message {
    fn headers(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let shown = &self.headers.pairs[..self.headers.pairs.len() - self.hidden];
        shown
            .iter()
            .map(|(name, value)| (name.as_bytes(), value.as_bytes()))
    }
}

impl Request for Message {
    /// Callers take the block's addresses in turn, or its /64s if it has several.
    fn address(&self) -> Option<IpAddr> {
        let index = self.caller - 1;
        Some(match self.addresses {
            IpNet::V4(block) => {
                let host = block.addr().to_bits().wrapping_add(index) & block.hostmask().to_bits();
                Ipv4Addr::from_bits(block.network().to_bits() | host).into()
            }
            IpNet::V6(block) => {
                let offset = u128::from(index) << if block.prefix_len() < 64 { 64 } else { 0 };
                let host = block.addr().to_bits().wrapping_add(offset) & block.hostmask().to_bits();
                Ipv6Addr::from_bits(block.network().to_bits() | host).into()
            }
        })
    }

    fn body(&self) -> Body<'_> {
        let body = self.parts.find(|name| name == "body");
        body.map_or(Body::Absent, |body| Body::Whole(body, None))
    }

    fn attribute(&self, attribute: Attribute<'_>) -> Option<Cow<'_, [u8]>> {
        match attribute {
            Attribute::Route => self.parts.find(|name| name == "route"),
            Attribute::Peer => self.parts.find(|name| name == "peer"),
            Attribute::Claim(claim) => self.claims.find(|name| name == claim),
            Attribute::Path(path) => self.attributes.find(|name| {
                name.split('.')
                    .eq(path.iter().flat_map(|part| part.split('.')))
            }),
        }
        .map(Cow::Borrowed)
    }
}

/// A reply from the upstream, or one that a proxy makes in its place.
#[derive(Clone, Debug)]
pub(crate) struct Response {
    status: u16,
    /// With `:status` first.
    headers: Fields,
    body: Fields,
}

impl Response {
    pub fn new(form: &ResponseForm) -> Self {
        let status = (
            ":status".to_owned(),
            Template::new(&form.status.to_string()),
        );
        Self {
            status: form.status,
            headers: Fields::new([status].into_iter().chain(form.headers.iter().cloned())),
            body: Fields::new(form.body.clone().map(|body| (String::new(), body))),
        }
    }

    /// With `is_aws`, it states the time as an AWS service would too.
    pub fn bare(status: u16, retry_after_seconds: Option<u64>, is_aws: bool) -> Self {
        let header = |name: &str, value: u64| (name.to_owned(), Template::new(&value.to_string()));
        let headers = retry_after_seconds.into_iter().flat_map(|seconds| {
            let aws = is_aws.then(|| header("x-amz-retry-after", seconds * 1000));
            [header("retry-after", seconds)].into_iter().chain(aws)
        });
        Self::new(&ResponseForm {
            status,
            headers: headers.collect(),
            body: None,
        })
    }

    pub fn fill(&mut self, placeholders: Placeholders) {
        self.headers.fill(placeholders);
        self.body.fill(placeholders);
    }

    pub fn to_reply(&self) -> Reply {
        Reply {
            status: self.status,
            headers: self.headers.pairs[1..].to_vec(),
            body: self.body().to_owned(),
        }
    }

    pub fn body(&self) -> &str {
        self.body
            .pairs
            .as_slice()
            .first()
            .map_or("", |(_, body)| body)
    }
}

impl Headers for Response {
    fn headers(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.headers.pairs.headers()
    }
}
