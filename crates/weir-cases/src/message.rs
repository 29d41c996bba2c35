//! A step's request, and the upstream's reply to it.

use std::net::{IpAddr, Ipv4Addr};

use weir_core::{Headers, PlainRequest, PlainResponse};
use weir_policy::Span;
use weir_yaml::{
    Errors, Field, FromYaml, Named, Node, OneOrMany, Shape, Spanned, Value, Whole, quote, record,
};

use crate::values::{Body, Text};

/// Where a request comes from and goes to, unless it says otherwise.
pub const CALLER: IpAddr = IpAddr::V4(Ipv4Addr::new(192, 0, 2, 1));
pub const HOST: &str = "example.com";

type Status = Whole<200, 599>;
type Pairs = Vec<(String, String)>;

record! {
    /// A request as its caller sends it. In any value, `$n` is its number in the step, from 1.
    struct Request {
        /// Default `GET`.
        optional method: String,
        /// With its query. Default `/`.
        optional path: String,
        /// Default `example.com`.
        optional host: String,
        /// The caller's address. Default 192.0.2.1.
        optional ip: String,
        /// A list sends the header several times.
        optional headers: Named<String, OneOrMany<Text>>,
        /// Text, or a mapping or list that is sent as JSON.
        optional body: Body,
        /// The claims of a verified token.
        optional claims: Named<String, OneOrMany<Text>>,
        /// The name of the Envoy route.
        optional route: String,
        /// The caller's mTLS identity.
        optional peer: String,
        /// Envoy attributes, each named as a policy names it.
        optional attributes: Named<String, OneOrMany<Text>>,
    }

    /// How the upstream answers a request that reaches it.
    struct Response {
        /// Default 200.
        optional status: Status,
        /// A list sends the header several times.
        optional headers: Named<String, OneOrMany<Text>>,
        /// Text, or a mapping or list that is sent as JSON.
        optional body: Body,
        /// How long the request is in flight. Default `0s`.
        optional after: Span,
        /// Whether the caller leaves at that time, and sees no reply. Default false.
        optional hang_up: bool,
    }
}

/// What each of a step's requests is made from.
#[derive(Clone)]
pub struct RequestForm {
    request: PlainRequest,
    ip: Option<Spanned<String>>,
}

impl RequestForm {
    /// The address must have passed [`Self::check_address`].
    pub fn numbered(&self, number: u32) -> PlainRequest {
        let (mut request, number) = (self.request.clone(), number.to_string());
        let PlainRequest {
            host,
            path,
            body,
            route,
            peer,
            headers,
            claims,
            attributes,
            ..
        } = &mut request;
        let pairs = [headers, claims, attributes].into_iter().flatten();
        let texts = [host, path, body].into_iter().chain(route).chain(peer);
        for text in texts
            .chain(pairs.map(|pair| &mut pair.1))
            .filter(|text| text.contains('$'))
        {
            *text = fill(text, &number);
        }
        request.ip = (self.ip.as_ref()).map_or(Some(CALLER), |ip| fill(ip, &number).parse().ok());
        let body = std::mem::take(&mut request.body);
        add_body(&mut request, body);
        request
    }

    pub fn check_address(&self, times: u32, errors: &mut Errors) {
        if let Some(ip) = &self.ip {
            let last = fill(ip, &times.to_string());
            if last.parse::<IpAddr>().is_err() {
                errors.at(ip.place, format!("{} is not an IP address", quote(&last)));
            }
        }
    }
}

/// Replaces `$n`, but not the start of a longer name.
fn fill(text: &str, number: &str) -> String {
    let mut parts = text.split("$n");
    let mut filled = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let is_longer = part.starts_with(|it: char| it.is_ascii_alphanumeric() || it == '_');
        filled.extend([if is_longer { "$n" } else { number }, part]);
    }
    filled
}

/// Also adds the headers that a client would send with it, unless the request has them.
pub fn add_body(request: &mut PlainRequest, body: String) {
    let content_type = match body.trim_start().starts_with(['{', '[']) {
        true => "application/json",
        false => "application/x-www-form-urlencoded",
    };
    for (name, value) in [
        ("content-type", content_type.into()),
        ("content-length", body.len().to_string()),
    ] {
        if !body.is_empty() && request.first(name).is_none() {
            request.headers.push((name.into(), value));
        }
    }
    request.body = body;
}

impl FromYaml for RequestForm {
    fn read(node: &Node, errors: &mut Errors) -> Option<Self> {
        let mut request = PlainRequest {
            host: HOST.into(),
            ..PlainRequest::default()
        };
        let (mut ip, mut place) = (None, node.place);
        if let Value::Map(_) = node.value {
            let written = Request::read(node, errors)?;
            place = written.path.value.as_ref().map_or(place, |path| path.place);
            let text = |field: Field<String>| field.value.map(|it| it.value);
            let mut headers = headers(written.headers);
            let host = headers.extract_if(.., |header| header.0 == "host").last();
            let dotted = |(name, value): (String, String)| {
                (
                    weir_policy::attribute_path(&name).map_or(name, |it| it.join(".")),
                    value,
                )
            };
            ip = written.ip.value;
            request = PlainRequest {
                method: text(written.method).unwrap_or(request.method),
                path: text(written.path).unwrap_or(request.path),
                host: host
                    .map(|it| it.1)
                    .or(text(written.host))
                    .unwrap_or(request.host),
                ip: None,
                route: text(written.route),
                peer: text(written.peer),
                headers,
                claims: pairs(written.claims),
                attributes: pairs(written.attributes).into_iter().map(dotted).collect(),
                body: written
                    .body
                    .value
                    .map(|body| body.value.0)
                    .unwrap_or_default(),
            };
        } else {
            let line = errors.scalar("a request such as `GET /`", node)?;
            let (method, path) = line.split_once(' ').unwrap_or(("GET", line));
            (request.method, request.path) = (method.into(), path.trim().into());
        }
        if !request.path.starts_with('/') {
            errors.at(place, "a path starts with `/`");
        }
        request.method.make_ascii_uppercase();
        Some(Self { request, ip })
    }

    fn shape() -> Shape {
        Shape::AnyOf(vec![Shape::Text, Request::shape()])
    }
}

#[derive(Clone, Default)]
pub struct ResponseForm {
    pub head: PlainResponse,
    pub body: String,
    pub after: Span,
    pub hangs_up: bool,
}

impl FromYaml for ResponseForm {
    fn read(node: &Node, errors: &mut Errors) -> Option<Self> {
        let mut form = Self::default();
        if node.text().is_some() {
            form.head.status = Status::read(node, errors)?.0 as u16;
            return Some(form);
        }
        let written = Response::read(node, errors)?;
        form.head.status = written.status.get().map_or(200, |status| status.0 as u16);
        (form.after, form.hangs_up) = (written.after.or(Span::ZERO), written.hang_up.or(false));
        form.head.headers = headers(written.headers);
        form.body = written
            .body
            .value
            .map(|body| body.value.0)
            .unwrap_or_default();
        if !form.body.is_empty() && form.head.first("content-type").is_none() {
            form.head
                .headers
                .push(("content-type".into(), "application/json".into()));
        }
        Some(form)
    }

    fn shape() -> Shape {
        Shape::AnyOf(vec![Status::shape(), Response::shape()])
    }
}

fn pairs(field: Field<Named<String, OneOrMany<Text>>>) -> Pairs {
    let entries = field.value.into_iter().flat_map(|named| named.value.0);
    let pairs = entries.flat_map(|(name, values)| {
        let values = values.into_iter().flat_map(|values| values.0);
        values.map(move |value| (name.value.clone(), value.0))
    });
    pairs.collect()
}

fn headers(field: Field<Named<String, OneOrMany<Text>>>) -> Pairs {
    let normal = |(name, value): (String, String)| (name.to_ascii_lowercase(), value.trim().into());
    pairs(field).into_iter().map(normal).collect()
}
