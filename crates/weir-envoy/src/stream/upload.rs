//! A request whose body comes before its verdict: because the policy reads it, or because the caller
//! will not listen until it has sent it.
//!
//! Each chunk is taken out of Envoy's hands, and the whole is put back in place of the last. Envoy
//! then buffers nothing until the end, so none of its own limits applies.

use weir_core::{
    Body as Sent, BodyFault, BodyNeed, BodyReading, Decision, HeaderEdit, Headers, Instant, Reason,
    Refusal,
};
use weir_policy::Span;

use super::{Stream, reply_to};
use crate::calls::{Body, Envoy, Map, StreamCalls};
use crate::flow::Flow;
use crate::plugin::Plugin;
use crate::request;

/// How long a refusal waits for the next chunk of an upload, and for how many bytes in all.
const DRAIN_PAUSE: Span = Span::millis(500);
const LONGEST_DRAIN: u64 = 256 << 20;

pub(super) enum Upload {
    Held(Held),
    /// Its chunks are dropped, and the last one gets this reply.
    Drained {
        reply: Flow,
        until: Instant,
    },
    /// The upstream has answered without it, so it must never get it.
    Dropped,
}

pub(super) struct Held {
    need: BodyNeed,
    /// By its `content-length`.
    left: Option<u64>,
    has_emptied_chunk: bool,
    is_behind_headers: bool,
}

pub(super) fn stated_length(request: &impl Headers) -> Option<u64> {
    str::from_utf8(request.first("content-length")?)
        .ok()?
        .parse()
        .ok()
}

impl Stream {
    /// Whether its headers have gone upstream ahead of its verdict. The host must still show them,
    /// as they were.
    #[inline]
    pub fn needs_kept_headers(&self) -> bool {
        matches!(self.upload.as_deref(), Some(Upload::Held(held)) if held.is_behind_headers)
    }

    /// Takes the headers under a policy that reads bodies.
    #[inline(never)]
    pub(super) fn await_body<E: Envoy>(
        &mut self,
        plugin: &mut Plugin<E>,
        calls: &mut impl StreamCalls,
    ) -> Flow {
        let now = plugin.now();
        let Plugin {
            worker,
            actions,
            edits,
            ..
        } = plugin;
        let held = {
            let request = request::read(calls, true, Sent::Pending);
            if weir_core::is_upgrade(&request) {
                // A server that declines the upgrade would read what follows as a body.
                let has_body = stated_length(&request) > Some(0)
                    || !matches!(request.first(":method"), Some(b"GET" | b"CONNECT"));
                Err(if has_body {
                    Sent::Skipped(BodyFault::Framing)
                } else {
                    Sent::Absent
                })
            } else if let Some(need) = worker.limiter.body_need(&request) {
                let started = worker.limiter.start_body(now, self.id, &request, need);
                started.map_err(Sent::Skipped).map(|()| {
                    if !plugin.holds_headers {
                        worker
                            .limiter
                            .forged_headers(&request, |name| edits.push(name, "", None));
                        worker.limiter.early_headers(&request, |name, value| {
                            edits.push(
                                name,
                                value.unwrap_or_default(),
                                value.map(|_| HeaderEdit::Replace),
                            );
                        });
                    }
                    Held {
                        need,
                        left: stated_length(&request),
                        has_emptied_chunk: false,
                        is_behind_headers: !plugin.holds_headers,
                    }
                })
            } else {
                Err(Sent::Pending)
            }
        };
        match held {
            Ok(held) => self.upload = Some(Box::new(Upload::Held(held))),
            Err(body) => return self.decide_on_headers(plugin, calls, false, body),
        }
        edits.apply(Map::RequestHeaders, calls);
        worker.run_actions(now, actions);
        let flow = if plugin.holds_headers {
            Flow::Buffer
        } else {
            Flow::Continue
        };
        self.pause(plugin, flow)
    }

    #[inline(never)]
    pub(super) fn handle_chunk<E: Envoy>(
        &mut self,
        plugin: &mut Plugin<E>,
        calls: &mut impl StreamCalls,
        mut upload: Box<Upload>,
        is_last: bool,
    ) -> Flow {
        let now = plugin.now();
        match &mut *upload {
            Upload::Held(held) => {
                let length = calls.body_length(Body::Request);
                held.left = held.left.map(|left| left.saturating_sub(length as u64));
                // The length tells the last chunk even if trailers follow it.
                let is_whole = is_last || held.left == Some(0);
                let (limiter, mut pushed, mut kept) = (&mut plugin.worker.limiter, Ok(()), 0);
                calls.read_body(Body::Request, 0, |bytes| {
                    pushed = pushed.and_then(|()| limiter.push_body(now, self.id, bytes));
                    kept += if pushed.is_ok() { bytes.len() } else { 0 };
                });
                // Another body may have had to give way.
                plugin.worker.run_actions(now, &mut plugin.actions);
                if is_whole || pushed.is_err() {
                    self.has_upload = !is_whole;
                    return self.finish_body(
                        plugin,
                        calls,
                        held,
                        pushed.map_err(|fault| (fault, kept)),
                    );
                }
                held.has_emptied_chunk = true;
            }
            Upload::Drained { reply, until } if is_last || now.monotonic > *until => {
                return std::mem::replace(reply, Flow::Hold);
            }
            Upload::Drained { .. } => plugin.worker.limiter.await_chunk(now, self.id, DRAIN_PAUSE),
            Upload::Dropped => {}
        }
        self.upload = Some(upload);
        calls.replace_body(Body::Request, b"");
        Flow::Hold
    }

    /// A failure comes with how much of the current chunk was kept before it.
    fn finish_body<E: Envoy>(
        &mut self,
        plugin: &mut Plugin<E>,
        calls: &mut impl StreamCalls,
        held: &Held,
        pushed: Result<(), (BodyFault, usize)>,
    ) -> Flow {
        let (mut bytes, reading) = (Vec::new(), BodyReading::default());
        if pushed.is_ok() || held.need == BodyNeed::Optional {
            bytes = plugin.worker.limiter.take_body(self.id);
        }
        let body = match pushed {
            Ok(()) => Sent::Whole(&bytes, Some(&reading)),
            Err((fault, kept)) => {
                calls.read_body(Body::Request, kept, |rest| bytes.extend_from_slice(rest));
                Sent::Skipped(fault)
            }
        };
        let decision = self.decide(plugin, calls, true, body);
        if let Decision::Refuse(refusal) = decision {
            calls.replace_body(Body::Request, b"");
            return self.refuse_upload(plugin, calls, refusal, held.left, Flow::Hold);
        }
        let is_edited = reading.edit(&mut bytes);
        if is_edited || held.has_emptied_chunk {
            calls.replace_body(Body::Request, &bytes);
        }
        if is_edited && held.left.is_some() && plugin.holds_headers {
            let length = bytes.len().to_string();
            calls.edit_header(
                Map::RequestHeaders,
                "content-length",
                length.as_bytes(),
                HeaderEdit::Replace,
            );
        }
        if !matches!(decision, Decision::Hold) {
            plugin.worker.limiter.end_body(self.id);
        }
        self.follow(plugin, calls, decision)
    }

    /// Many HTTP/1 clients read nothing until they have sent all, and see only a reset if the
    /// connection closes first. `reading` is what makes Envoy show the next chunk.
    pub(super) fn refuse_upload<E: Envoy>(
        &mut self,
        plugin: &mut Plugin<E>,
        calls: &mut impl StreamCalls,
        refusal: Refusal,
        left: Option<u64>,
        reading: Flow,
    ) -> Flow {
        plugin.worker.limiter.end_body(self.id);
        let reason = refusal.reason;
        let reply = reply_to(plugin, calls, refusal);
        let is_http_1 = || {
            (calls.attribute(&["request", "protocol"])).is_some_and(|it| it.starts_with(b"HTTP/1"))
        };
        let is_drained = self.has_upload
            && left <= Some(LONGEST_DRAIN)
            && reason != Reason::Body(BodyFault::TooSlow)
            && is_http_1();
        if !is_drained {
            return reply;
        }
        let now = plugin.now();
        let until = now.monotonic + plugin.worker.limiter.policy().body_timeout;
        plugin.worker.limiter.await_chunk(now, self.id, DRAIN_PAUSE);
        plugin.worker.run_actions(now, &mut plugin.actions);
        self.upload = Some(Box::new(Upload::Drained { reply, until }));
        self.pause(plugin, reading)
    }

    /// The body was too slow or had to give way; or, with no refusal, trailers have come, and there is
    /// no chunk left to put it back into.
    pub(super) fn cut_upload<E: Envoy>(
        &mut self,
        plugin: &mut Plugin<E>,
        calls: &mut impl StreamCalls,
        upload: Upload,
        refusal: Option<Refusal>,
    ) -> Flow {
        match (upload, refusal) {
            (Upload::Held(held), Some(refusal)) => {
                self.refuse_upload(plugin, calls, refusal, held.left, Flow::Hold)
            }
            (Upload::Held(_), None) => {
                reply_to(plugin, calls, Refusal::of_body(BodyFault::Framing, false))
            }
            (Upload::Drained { reply, .. }, _) => reply,
            (Upload::Dropped, _) => {
                self.upload = Some(Box::new(Upload::Dropped));
                Flow::Hold
            }
        }
    }

    /// Headers that went ahead of their body may be all that the upstream needs. Such a request is
    /// decided as one with no body, or withholding the body would be a way round every limit.
    #[inline(never)]
    pub(super) fn handle_early_response<E: Envoy>(
        &mut self,
        plugin: &mut Plugin<E>,
        calls: &mut impl StreamCalls,
    ) -> Option<Flow> {
        let upload = self.upload.replace(Box::new(Upload::Dropped))?;
        plugin.worker.limiter.end_body(self.id);
        let (Upload::Held(_), false) = (*upload, plugin.holds_headers) else {
            return None;
        };
        self.has_upload = false;
        match self.decide(plugin, calls, false, Sent::Absent) {
            Decision::Admit(admission) => self.admission = Some(admission),
            Decision::Refuse(refusal) => return Some(reply_to(plugin, calls, refusal)),
            Decision::Hold => {
                let now = plugin.now();
                plugin
                    .worker
                    .handle_cancel(now, self.id, &mut plugin.actions);
                return Some(reply_to(
                    plugin,
                    calls,
                    Refusal::of_body(BodyFault::TooSlow, false),
                ));
            }
        }
        None
    }
}
