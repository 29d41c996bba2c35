//! What a request says of the program that sent it, as far as that shapes Weir's own reply.

use weir_policy::{Cors, Policy};

use crate::matching::is_preflight;
use crate::request::Request;

#[derive(Clone, Debug)]
pub(crate) struct Client {
    pub is_aws_sdk: bool,
    /// The value of `Access-Control-Allow-Origin`, for a page that may read the reply.
    pub allowed_origin: Option<String>,
    pub preflight: Option<Preflight>,
}

/// What a browser asks leave to send.
#[derive(Clone, Debug)]
pub(crate) struct Preflight {
    pub method: String,
    pub headers: Option<String>,
}

impl Client {
    /// `None` if it needs nothing special.
    pub fn of(policy: &Policy, request: &impl Request) -> Option<Box<Self>> {
        let is_aws_sdk = request.first("amz-sdk-request").is_some();
        let allowed_origin = policy.cors.as_ref().and_then(|cors| allow(cors, request));
        (is_aws_sdk || allowed_origin.is_some()).then(|| {
            Box::new(Self {
                is_aws_sdk,
                preflight: allowed_origin.and_then(|_| Preflight::of(request)),
                allowed_origin: allowed_origin.map(str::to_owned),
            })
        })
    }
}

impl Preflight {
    fn of(request: &impl Request) -> Option<Self> {
        let asked = |name| printable(request, name).map(str::to_owned);
        Some(Self {
            method: asked("access-control-request-method").filter(|_| is_preflight(request))?,
            headers: asked("access-control-request-headers"),
        })
    }
}

fn allow<'a>(cors: &Cors, request: &'a impl Request) -> Option<&'a str> {
    cors.allow(printable(request, "origin")?)
}

/// Only such a value is safe to send back in a header.
fn printable<'a>(request: &'a impl Request, name: &str) -> Option<&'a str> {
    let is_printable = |value: &&[u8]| value.iter().all(|it| *it == b' ' || it.is_ascii_graphic());
    str::from_utf8(request.first(name).filter(is_printable)?).ok()
}
