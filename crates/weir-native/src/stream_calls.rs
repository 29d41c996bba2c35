//! A stream's calls in this ABI.

use std::borrow::Cow;
use std::cell::{OnceCell, RefCell};
use std::hash::BuildHasher;
use std::sync::Once;

use rustc_hash::{FxBuildHasher, FxHashMap};
use serde_json::Value;
use smallvec::SmallVec;
use weir_core::{HeaderEdit, Headers};
use weir_envoy::metadata::{self, JWT_FILTER};
use weir_envoy::native::{DYNAMIC_METADATA, Source, TOKENS_STATE};
use weir_envoy::{Body, LogLevel, Map, StreamCalls};

use crate::abi::{self, BodyType, Filter, MapType};

pub struct Calls<'a> {
    filter: &'a mut Filter,
    is_buffered: [bool; 2],
    tokens: OnceCell<Option<Box<Value>>>,
}

impl<'a> Calls<'a> {
    #[inline]
    pub fn new(filter: &'a mut Filter, is_buffered: [bool; 2]) -> Self {
        Self {
            filter,
            is_buffered,
            tokens: OnceCell::new(),
        }
    }

    /// Envoy's buffer, and the latest chunk; and whether the first is part of what is shown.
    fn parts(&self, body: Body) -> (BodyType, BodyType, bool) {
        let [request, response] = self.is_buffered;
        match body {
            Body::Request => (
                BodyType::BufferedRequest,
                BodyType::ReceivedRequest,
                request,
            ),
            Body::Response => (
                BodyType::BufferedResponse,
                BodyType::ReceivedResponse,
                response,
            ),
        }
    }

    fn shown(&self, body: Body) -> impl Iterator<Item = BodyType> + use<> {
        let (buffered, received, is_buffered) = self.parts(body);
        is_buffered
            .then_some(buffered)
            .into_iter()
            .chain([received])
    }

    fn tokens(&self) -> Option<&Value> {
        let read = || {
            let text = self.filter.filter_state(TOKENS_STATE);
            if text.is_none() && self.filter.has_metadata(DYNAMIC_METADATA, JWT_FILTER) {
                static LOGGED: Once = Once::new();
                let message = format!(
                    "weir: `jwt` keys are absent: the native module needs a filter that copies verified tokens to the filter state `{TOKENS_STATE}`"
                );
                LOGGED.call_once(|| abi::log(LogLevel::Error as u32, &message));
            }
            serde_json::from_slice(text?).ok()
        };
        self.tokens.get_or_init(read).as_deref()
    }

    /// Envoy logs an error when it is asked for the wrong type, so the last one that was found goes first.
    fn metadata(&self, source: u32, filter: &str, key: &str) -> Option<Vec<u8>> {
        thread_local!(static TYPES: RefCell<FxHashMap<u64, u8>> = RefCell::default());
        let read = |kind| match kind {
            0 => self
                .filter
                .metadata_text(source, filter, key)
                .map(Vec::from),
            1 => Some(
                self.filter
                    .metadata_number(source, filter, key)?
                    .to_string()
                    .into(),
            ),
            _ => Some(
                self.filter
                    .metadata_truth(source, filter, key)?
                    .to_string()
                    .into(),
            ),
        };
        TYPES.with_borrow_mut(|types| {
            let last = types
                .entry(FxBuildHasher.hash_one((source, filter, key)))
                .or_default();
            let mut kinds = (0..3).map(|step| (*last + step) % 3);
            let (kind, text) = kinds.find_map(|kind| Some((kind, read(kind)?)))?;
            *last = kind;
            Some(text)
        })
    }
}

impl StreamCalls for Calls<'_> {
    #[inline]
    fn request_headers(&self) -> impl Headers {
        self.filter.headers(MapType::RequestHeaders)
    }

    #[inline]
    fn headers(&self, map: Map) -> impl Headers {
        self.filter.headers(map_type(map))
    }

    #[inline]
    fn edit_header(&mut self, map: Map, name: &str, value: &[u8], edit: HeaderEdit) {
        match edit {
            HeaderEdit::Add => self.filter.add_header(map_type(map), name, value),
            HeaderEdit::Replace => self.filter.set_header(map_type(map), name, Some(value)),
        }
    }

    fn remove_header(&mut self, map: Map, name: &str) {
        self.filter.set_header(map_type(map), name, None);
    }

    fn body_length(&self, body: Body) -> usize {
        self.shown(body)
            .map(|part| self.filter.body_length(part))
            .sum()
    }

    fn read_body(&self, body: Body, mut start: usize, mut read: impl FnMut(&[u8])) {
        for chunk in self.shown(body).flat_map(|part| self.filter.body(part)) {
            if let Some(rest @ [_, ..]) = chunk.get(start..) {
                read(rest);
            }
            start = start.saturating_sub(chunk.len());
        }
    }

    fn replace_body(&mut self, body: Body, bytes: &[u8]) {
        self.shown(body)
            .for_each(|part| self.filter.clear_body(part));
        let (buffered, received, _) = self.parts(body);
        if !self.filter.append_body(received, bytes) {
            self.filter.append_body(buffered, bytes);
        }
    }

    #[inline]
    fn attribute(&self, path: &[&str]) -> Option<Cow<'_, [u8]>> {
        let filter = &*self.filter;
        Some(Cow::Owned(match Source::of(path)? {
            Source::Text(id) => return filter.text(id).map(Cow::Borrowed),
            Source::Integer(id) => filter.integer(id)?.to_string().into(),
            Source::Truth(id) => (filter.truth(id) == Some(true)).to_string().into(),
            Source::Header(name) => {
                let (headers, name) = (self.request_headers(), name.to_ascii_lowercase());
                let values = Vec::from_iter(headers.all(&name));
                (!values.is_empty()).then(|| values.join(&b','))?
            }
            Source::FilterState(key) => filter.typed_filter_state(key)?,
            Source::Metadata(source, filter, key) => self.metadata(source, filter, key)?,
            Source::Tokens(members) => metadata::text_at(self.tokens()?, members.iter().copied())?,
        }))
    }

    #[inline]
    fn integer(&self, path: &[&str]) -> Option<u64> {
        match Source::of(path)? {
            Source::Integer(id) => self.filter.integer(id),
            _ => None,
        }
    }

    fn claim(&self, name: &str) -> Option<Cow<'_, [u8]>> {
        metadata::claim(self.tokens()?, name).map(Cow::Owned)
    }

    /// Under the names that Envoy gives a Wasm filter's values, so that one log format serves both hosts.
    fn set_logged(&mut self, name: &str, value: &str) {
        let mut key = SmallVec::<[u8; 32]>::from_slice(b"wasm.");
        key.extend_from_slice(name.as_bytes());
        self.filter.set_filter_state(&key, value);
    }
}

#[inline]
fn map_type(map: Map) -> MapType {
    match map {
        Map::RequestHeaders => MapType::RequestHeaders,
        Map::ResponseHeaders => MapType::ResponseHeaders,
        Map::ResponseTrailers => MapType::ResponseTrailers,
    }
}
