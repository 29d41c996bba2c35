//! The fields of `envoy.service.ratelimit.v3` that the benchmark uses.

#[derive(prost::Message)]
pub struct Question {
    #[prost(string, tag = "1")]
    pub domain: String,
    #[prost(message, repeated, tag = "2")]
    pub descriptors: Vec<Descriptor>,
}

#[derive(prost::Message)]
pub struct Descriptor {
    #[prost(message, repeated, tag = "1")]
    pub entries: Vec<Pair>,
}

/// A descriptor's entry or a header: the two have the same fields.
#[derive(prost::Message)]
pub struct Pair {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(string, tag = "2")]
    pub value: String,
}

#[derive(prost::Message)]
pub struct Verdict {
    #[prost(int32, tag = "1")]
    pub overall_code: i32,
    #[prost(message, repeated, tag = "3")]
    pub response_headers_to_add: Vec<Pair>,
}

pub const OK: i32 = 1;
pub const OVER_LIMIT: i32 = 2;
