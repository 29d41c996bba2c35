//! One request, from its headers to its end.

use weir_core::{Admission, Decision, End, HeaderEdit, Refusal};

use crate::actions::Answer;
use crate::calls::{Body, Envoy, Map, StreamCalls};
use crate::flow::Flow;
use crate::plugin::Plugin;
use crate::request::{self, is_upgrade};

/// Envoy's response flags for an upstream that timed out, reset, closed or broke its protocol.
const UPSTREAM_FAULTS: u64 = 1 << 2 | 1 << 4 | 1 << 5 | 1 << 6 | 1 << 19 | 1 << 23;

pub struct Stream {
    /// Unique among its plugin's streams.
    id: u64,
    /// Whether it has ever been paused.
    has_inbox: bool,
    /// Whether it waits for the limiter's decision.
    is_held: bool,
    /// Whether a body was still to come when the request was held.
    has_upload: bool,
    /// Also `None` if an earlier filter replied, so that this one never saw the request.
    admission: Option<Admission>,
    is_complete: bool,
}

impl Stream {
    #[inline]
    pub fn new(id: u64) -> Self {
        Self {
            id,
            has_inbox: false,
            is_held: false,
            has_upload: false,
            admission: None,
            is_complete: false,
        }
    }

    #[inline]
    pub fn handle_request_headers<E: Envoy>(
        &mut self,
        plugin: &mut Plugin<E>,
        calls: &mut impl StreamCalls,
        is_last: bool,
    ) -> Flow {
        if plugin.serves_report {
            return plugin.report();
        }
        let now = plugin.now();
        let Plugin {
            worker,
            actions,
            edits,
            logged_keys,
            ..
        } = plugin;
        let (keys, decision) = {
            let request = request::read(calls, !is_last);
            let limiter = &worker.limiter;
            let keys = (!logged_keys.is_empty()).then(|| limiter.label(logged_keys, &request));
            limiter.forged_headers(&request, |name| edits.push(name, "", None));
            // What follows an upgrade's headers is sent only after the upstream has agreed.
            self.has_upload = !is_last && !is_upgrade(&request);
            (keys, worker.handle_request(now, self.id, &request, actions))
        };
        edits.apply(Map::RequestHeaders, calls);
        if let Some(keys) = keys {
            calls.set_logged("weir_keys", &keys);
        }
        match decision {
            Decision::Admit(admission) => self.admit(calls, admission),
            Decision::Refuse(refusal) => refuse(plugin, calls, &refusal),
            Decision::Hold => {
                self.is_held = true;
                self.pause(plugin, Flow::Hold)
            }
        }
    }

    /// A held request's body comes here only after its release, as it goes upstream.
    #[inline]
    pub fn handle_request_body<E: Envoy>(
        &mut self,
        plugin: &mut Plugin<E>,
        _: &mut impl StreamCalls,
        is_last: bool,
    ) -> Flow {
        if let Some(admission) = &mut self.admission
            && is_last
            && admission.times_upload()
        {
            admission.handle_upload(plugin.now(), true);
        }
        Flow::Continue
    }

    pub fn handle_request_trailers<E: Envoy>(
        &mut self,
        plugin: &mut Plugin<E>,
        calls: &mut impl StreamCalls,
    ) -> Flow {
        self.handle_request_body(plugin, calls, true)
    }

    /// Follows each [`Envoy::schedule`]. Here [`Flow::Continue`] resumes the request.
    pub fn handle_answer<E: Envoy>(
        &mut self,
        plugin: &mut Plugin<E>,
        calls: &mut impl StreamCalls,
    ) -> Flow {
        let inbox = plugin.actions.inboxes.get_mut(&self.id);
        match inbox.filter(|it| !it.is_empty()).map(|it| it.remove(0)) {
            Some(Answer::Release(admission)) => {
                self.is_held = false;
                self.admit(calls, admission)
            }
            Some(Answer::Refuse(refusal)) => {
                self.is_held = false;
                refuse(plugin, calls, &refusal)
            }
            Some(Answer::LedgerReply(_)) | None => Flow::Hold,
        }
    }

    #[inline]
    pub fn handle_response_headers<E: Envoy>(
        &mut self,
        plugin: &mut Plugin<E>,
        calls: &mut impl StreamCalls,
        is_last: bool,
    ) -> Flow {
        self.is_complete = is_last;
        let Some(admission) = &mut self.admission else {
            return Flow::Continue;
        };
        {
            let response = calls.headers(Map::ResponseHeaders);
            if admission.follows_response() {
                let now = plugin.now();
                (plugin.worker).handle_response(now, admission, &response, &mut plugin.actions);
            }
            (plugin.worker.limiter).response_headers(admission, &response, |name, value, edit| {
                plugin.edits.push(name, value, Some(edit));
            });
        }
        plugin.edits.apply(Map::ResponseHeaders, calls);
        Flow::Continue
    }

    /// It has no use for the plugin, which a host may have to lock.
    #[inline]
    pub fn handle_response_body(&mut self, calls: &mut impl StreamCalls, is_last: bool) -> Flow {
        self.is_complete = is_last;
        match &mut self.admission {
            Some(admission) if admission.reads_body() => {
                calls.read_body(Body::Response, 0, |bytes| admission.handle_body(bytes));
            }
            Some(admission) if admission.follows_response() => {
                admission.handle_body_length(calls.body_length(Body::Response) as u64);
            }
            _ => {}
        }
        Flow::Continue
    }

    pub fn handle_response_trailers(&mut self, calls: &mut impl StreamCalls) -> Flow {
        self.is_complete = true;
        if let Some(admission) = self.admission.as_mut().filter(|it| it.follows_response()) {
            admission.handle_trailers(&calls.headers(Map::ResponseTrailers));
        }
        Flow::Continue
    }

    /// Must come last, however the stream ends. Only attributes can still be read.
    #[inline]
    pub fn handle_end<E: Envoy>(&mut self, plugin: &mut Plugin<E>, calls: &mut impl StreamCalls) {
        if self.has_inbox {
            self.close_inbox(plugin);
        }
        let Some(admission) = self.admission.take() else {
            return;
        };
        let (now, end) = match admission.is_timed() {
            true => (plugin.now(), self.end(calls)),
            false => (plugin.clock.latest, End::Complete),
        };
        (plugin.worker).handle_end(now, admission, end, &mut plugin.actions, |_| ());
    }

    /// Every pause goes through here, so that answers can reach the stream.
    fn pause<E: Envoy>(&mut self, plugin: &mut Plugin<E>, flow: Flow) -> Flow {
        if !std::mem::replace(&mut self.has_inbox, true) {
            plugin.actions.inboxes.insert(self.id, Default::default());
        }
        flow
    }

    /// The stream may have ended between the limiter's decision and its own turn to hear of it.
    #[inline(never)]
    fn close_inbox<E: Envoy>(&mut self, plugin: &mut Plugin<E>) {
        let Plugin {
            worker,
            actions,
            clock,
            ..
        } = plugin;
        for answer in actions.inboxes.remove(&self.id).unwrap_or_default() {
            if let Answer::Release(unused) = answer {
                worker.handle_end(clock.now::<E>(), unused, End::HungUp, actions, |_| ());
            }
        }
        if self.is_held {
            worker.handle_cancel(clock.now::<E>(), self.id, actions);
        }
    }

    #[inline]
    fn admit(&mut self, calls: &mut impl StreamCalls, mut admission: Admission) -> Flow {
        if self.has_upload && admission.times_upload() {
            admission.start_upload();
        }
        if let Some(line) = admission.log() {
            calls.set_logged("weir", line);
        }
        for (name, value) in admission.request_headers() {
            calls.edit_header(
                Map::RequestHeaders,
                name,
                value.as_bytes(),
                HeaderEdit::Replace,
            );
        }
        let is_limited = admission.limits().next().is_some();
        self.admission = is_limited.then_some(admission);
        Flow::Continue
    }

    fn end(&self, calls: &impl StreamCalls) -> End {
        let has_fault = |flags| flags & UPSTREAM_FAULTS != 0;
        // A WebSocket's only way to end is for one side to close.
        if self.is_complete || calls.integer(&["response", "code"]) == Some(101) {
            End::Complete
        } else if calls.integer(&["response", "flags"]).is_some_and(has_fault) {
            End::Reset
        } else {
            End::HungUp
        }
    }
}

fn refuse<E: Envoy>(plugin: &Plugin<E>, calls: &mut impl StreamCalls, refusal: &Refusal) -> Flow {
    if let Some(line) = refusal.log() {
        calls.set_logged("weir", line);
    }
    plugin.worker.limiter.reply(refusal).into()
}
