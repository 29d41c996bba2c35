//! The calls of the stream whose context is in force.

use std::borrow::Cow;
use std::cell::OnceCell;

use weir_core::{HeaderEdit, Headers};
use weir_envoy::metadata::{JWT_FILTER, Tree, claim, text_at};
use weir_envoy::{Body, Map, StreamCalls};

use crate::abi::{self, BufferType, MapType};
use crate::headers::{Lazy, Parsed};
use crate::metadata::{self, Value};

#[derive(Default)]
pub struct Calls {
    /// As Envoy passed it to a body's callback.
    pub body_length: usize,
    request_headers: OnceCell<Vec<u8>>,
    metadata: OnceCell<Box<Value>>,
}

impl Calls {
    /// Envoy lends a request's headers only until they have gone upstream.
    pub fn restore_request_headers(&mut self, kept: Vec<u8>) {
        self.request_headers = kept.into();
    }

    pub fn keep_request_headers(&mut self) -> Vec<u8> {
        (self.request_headers.take()).unwrap_or_else(|| abi::header_map(MapType::RequestHeaders))
    }

    fn metadata(&self) -> &Value {
        (self.metadata).get_or_init(|| metadata::fetch(&["metadata"]).into())
    }
}

impl StreamCalls for Calls {
    fn request_headers(&self) -> impl Headers {
        let fetch = || abi::header_map(MapType::RequestHeaders);
        Parsed::new(self.request_headers.get_or_init(fetch))
    }

    fn headers(&self, map: Map) -> impl Headers {
        Lazy::new(map_type(map))
    }

    fn edit_header(&mut self, map: Map, name: &str, value: &[u8], edit: HeaderEdit) {
        self.request_headers.take();
        match edit {
            HeaderEdit::Add => abi::add_header(map_type(map), name, value),
            HeaderEdit::Replace => abi::replace_header(map_type(map), name, value),
        }
    }

    fn remove_header(&mut self, map: Map, name: &str) {
        self.request_headers.take();
        abi::remove_header(map_type(map), name);
    }

    fn body_length(&self, _: Body) -> usize {
        self.body_length
    }

    fn read_body(&self, body: Body, start: usize, mut read: impl FnMut(&[u8])) {
        let bytes = abi::buffer(buffer_type(body), start);
        if !bytes.is_empty() {
            read(&bytes);
        }
    }

    fn replace_body(&mut self, body: Body, bytes: &[u8]) {
        self.body_length = bytes.len();
        abi::replace_buffer(buffer_type(body), bytes);
    }

    fn attribute(&self, path: &[&str]) -> Option<Cow<'_, [u8]>> {
        let value = match path {
            ["metadata", "filter_metadata", inner @ ..] => {
                text_at(self.metadata(), inner.iter().copied())
            }
            ["xds", owner, "filter_metadata", inner @ ..] => {
                text_at(&metadata::fetch(&["xds", owner]), inner.iter().copied())
            }
            ["connection", "mtls"] => Some((abi::property(path)? == [1]).to_string().into()),
            _ => abi::property(path),
        };
        value.map(Cow::Owned)
    }

    fn integer(&self, path: &[&str]) -> Option<u64> {
        Some(u64::from_le_bytes(abi::property(path)?.try_into().ok()?))
    }

    fn claim(&self, name: &str) -> Option<Cow<'_, [u8]>> {
        claim(self.metadata().member(JWT_FILTER)?, name).map(Cow::Owned)
    }

    fn set_logged(&mut self, name: &str, value: &str) {
        abi::set_property(name, value);
    }
}

fn map_type(map: Map) -> MapType {
    match map {
        Map::RequestHeaders => MapType::RequestHeaders,
        Map::ResponseHeaders => MapType::ResponseHeaders,
        Map::ResponseTrailers => MapType::ResponseTrailers,
    }
}

fn buffer_type(body: Body) -> BufferType {
    match body {
        Body::Request => BufferType::RequestBody,
        Body::Response => BufferType::ResponseBody,
    }
}
