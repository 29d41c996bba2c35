//! The calls into Envoy that a host provides. None of them calls back before it returns.

use std::borrow::Cow;

use weir_core::store::CellStore;
use weir_core::{HeaderEdit, Headers, Instant, StatKind};
use weir_policy::Span;

/// The calls of one configuration on one worker.
pub trait Envoy {
    type Cells: CellStore;

    /// The most held requests that can be answered after one event.
    const ANSWERS_PER_CALL: Option<usize>;

    fn monotonic_time() -> Instant;

    /// The time since the Unix epoch.
    fn wall_time() -> Span;

    fn log(level: LogLevel, message: &str);

    /// Returns the id under which the stat is recorded.
    fn define_stat(&mut self, name: StatName<'_>, kind: StatKind) -> Option<u32>;

    fn add_to_counter(&mut self, id: u32, added: u64);

    fn set_gauge(&mut self, id: u32, level: u64);

    /// Returns false if the call could not be made. Otherwise
    /// [`Plugin::handle_call_reply`](crate::Plugin::handle_call_reply) follows, even if it fails.
    fn call(&mut self, id: u64, call: Call<'_>) -> bool;

    /// From now on, wakes sent to this mailbox are for this plugin.
    fn listen(&mut self, mailbox: u32);

    /// Has the mailbox's plugin, which may be this one, handle a wake.
    fn wake(&mut self, mailbox: u32, line: u64);

    /// Replaces the timer for the plugin's tick. `None` stops it.
    fn set_timer(&mut self, after: Option<Span>);

    /// Has a paused stream [handle one answer](crate::Stream::handle_answer), unless it ends first.
    fn schedule(&mut self, stream: u64);
}

/// The calls of one stream, during one of its callbacks.
pub trait StreamCalls {
    /// For many searches. They can be read until the request goes upstream.
    fn request_headers(&self) -> impl Headers;

    /// Fetched only if it is read. A map is empty outside its own phase.
    fn headers(&self, map: Map) -> impl Headers;

    fn edit_header(&mut self, map: Map, name: &str, value: &[u8], edit: HeaderEdit);

    fn remove_header(&mut self, map: Map, name: &str);

    /// The latest chunk, after whatever [`Flow::Buffer`](crate::Flow::Buffer) kept of earlier ones.
    /// Call it only in that body's callback.
    fn body_length(&self, body: Body) -> usize;

    /// Shows `read` those bytes from `start` on, in order. After the callback they can be read or
    /// replaced only if it returned `Buffer`.
    fn read_body(&self, body: Body, start: usize, read: impl FnMut(&[u8]));

    /// Replaces all of those bytes. `content-length` is left as it is.
    fn replace_body(&mut self, body: Body, bytes: &[u8]);

    /// One of Envoy's attributes, or a value in metadata, as text.
    fn attribute(&self, path: &[&str]) -> Option<Cow<'_, [u8]>>;

    /// An attribute that is a whole number.
    fn integer(&self, path: &[&str]) -> Option<u64>;

    /// A claim of the token that Envoy has verified, as text.
    fn claim(&self, name: &str) -> Option<Cow<'_, [u8]>>;

    /// Leaves a value for the access log, as `%FILTER_STATE(wasm.NAME:PLAIN)%`.
    fn set_logged(&mut self, name: &str, value: &str);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Map {
    RequestHeaders,
    ResponseHeaders,
    ResponseTrailers,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Body {
    Request,
    Response,
}

/// With Envoy's numbers.
#[derive(Clone, Copy, Debug)]
pub enum LogLevel {
    Warn = 3,
    Error = 4,
}

#[derive(Clone, Copy, Debug)]
pub struct StatName<'a> {
    pub policy: &'a str,
    pub limit: &'a str,
    pub name: &'static str,
}

/// The name in Envoy, from which `stats_tags` take the labels.
impl std::fmt::Display for StatName<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        // A plugin's name, which stands in for a policy's, may hold dots; they would break the labels.
        let is_plain = |letter: char| letter.is_ascii_alphanumeric() || letter == '-';
        let policy = self.policy.replace(|letter| !is_plain(letter), "_");
        write!(
            out,
            "weir.policy.{policy}.limit.{}.{}",
            self.limit, self.name
        )
    }
}

/// An HTTP call.
pub struct Call<'a> {
    pub cluster: &'a str,
    pub headers: &'a [(&'a str, &'a str)],
    pub body: Vec<u8>,
    pub timeout: Span,
}

#[derive(Debug)]
pub struct CallReply {
    pub status: u16,
    pub body: Vec<u8>,
}

impl CallReply {
    /// `None` if there is no status, as after a reset.
    pub fn new(headers: &impl Headers, body: impl FnOnce() -> Vec<u8>) -> Option<Self> {
        let status = str::from_utf8(headers.first(":status")?).ok()?;
        Some(Self {
            status: status.parse().ok()?,
            body: body(),
        })
    }
}
