//! One request, from its headers to its end.

mod upload;

use weir_core::{Admission, Body as Sent, Decision, End, HeaderEdit, Refusal, is_upgrade};

use self::upload::{Upload, stated_length};
use crate::actions::Answer;
use crate::calls::{Body, Envoy, Map, StreamCalls};
use crate::flow::Flow;
use crate::plugin::Plugin;
use crate::request;

/// The name of the costs in the access log.
const COSTS: &str = "weir_costs";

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
    upload: Option<Box<Upload>>,
    /// The start of what the access log is told of its costs.
    stated_costs: String,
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
            upload: None,
            stated_costs: String::new(),
        }
    }

    pub fn id(&self) -> u64 {
        self.id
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
        if !is_last && plugin.worker.limiter.reads_request_bodies() {
            return self.await_body(plugin, calls);
        }
        let body = if is_last { Sent::Absent } else { Sent::Pending };
        self.decide_on_headers(plugin, calls, is_last, body)
    }

    #[inline]
    fn decide_on_headers<E: Envoy>(
        &mut self,
        plugin: &mut Plugin<E>,
        calls: &mut impl StreamCalls,
        is_last: bool,
        body: Sent<'_>,
    ) -> Flow {
        self.has_upload = !is_last;
        match self.decide(plugin, calls, !is_last, body) {
            Decision::Refuse(refusal) if self.has_upload && plugin.holds_headers => {
                let length = stated_length(&calls.request_headers());
                self.refuse_upload(plugin, calls, refusal, length, Flow::Buffer)
            }
            decision => self.follow(plugin, calls, decision),
        }
    }

    #[inline]
    fn decide<E: Envoy>(
        &mut self,
        plugin: &mut Plugin<E>,
        calls: &mut impl StreamCalls,
        has_body: bool,
        body: Sent<'_>,
    ) -> Decision {
        let now = plugin.now();
        let Plugin {
            worker,
            actions,
            edits,
            logged_keys,
            ..
        } = plugin;
        let (keys, decision) = {
            let request = request::read(calls, has_body, body);
            let limiter = &worker.limiter;
            let keys = (!logged_keys.is_empty()).then(|| limiter.label(logged_keys, &request));
            self.stated_costs = limiter.stated_costs(&request);
            limiter.forged_headers(&request, |name| edits.push(name, "", None));
            self.has_upload = self.has_upload && !is_upgrade(&request);
            (keys, worker.handle_request(now, self.id, &request, actions))
        };
        edits.apply(Map::RequestHeaders, calls);
        if let Some(keys) = keys {
            calls.set_logged("weir_keys", &keys);
        }
        if !self.stated_costs.is_empty() {
            calls.set_logged(COSTS, &self.stated_costs);
        }
        decision
    }

    #[inline]
    fn follow<E: Envoy>(
        &mut self,
        plugin: &mut Plugin<E>,
        calls: &mut impl StreamCalls,
        decision: Decision,
    ) -> Flow {
        match decision {
            Decision::Admit(admission) => self.admit(calls, admission),
            Decision::Refuse(refusal) => reply_to(plugin, calls, refusal),
            Decision::Hold => {
                self.is_held = true;
                self.pause(plugin, Flow::Hold)
            }
        }
    }

    /// Unless the policy reads it, a body is never copied, and that of a held request comes here only
    /// after its release.
    #[inline]
    pub fn handle_request_body<E: Envoy>(
        &mut self,
        plugin: &mut Plugin<E>,
        calls: &mut impl StreamCalls,
        is_last: bool,
    ) -> Flow {
        match self.upload.take() {
            Some(upload) => self.handle_chunk(plugin, calls, upload, is_last),
            None => self.pass_chunk(plugin, is_last),
        }
    }

    pub fn handle_request_trailers<E: Envoy>(
        &mut self,
        plugin: &mut Plugin<E>,
        calls: &mut impl StreamCalls,
    ) -> Flow {
        match self.upload.take() {
            Some(upload) => self.cut_upload(plugin, calls, *upload, None),
            None => self.pass_chunk(plugin, true),
        }
    }

    #[inline]
    fn pass_chunk<E: Envoy>(&mut self, plugin: &mut Plugin<E>, is_last: bool) -> Flow {
        self.has_upload &= !is_last;
        if let Some(admission) = &mut self.admission
            && is_last
            && admission.times_upload()
        {
            admission.handle_upload(plugin.now(), true);
        }
        if self.is_held {
            Flow::Hold
        } else {
            Flow::Continue
        }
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
                plugin.worker.limiter.end_body(self.id);
                self.admit(calls, admission)
            }
            Some(Answer::Refuse(refusal)) => {
                self.is_held = false;
                match self.upload.take() {
                    Some(upload) => self.cut_upload(plugin, calls, *upload, Some(refusal)),
                    None => reply_to(plugin, calls, refusal),
                }
            }
            None => Flow::Hold,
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
        if self.upload.is_some()
            && let Some(reply) = self.handle_early_response(plugin, calls)
        {
            return reply;
        }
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
        if admission.edits_body() {
            plugin.edits.push("content-length", "", None);
        }
        plugin.edits.apply(Map::ResponseHeaders, calls);
        self.log_costs(calls);
        Flow::Continue
    }

    /// It has no use for the plugin, which a host may have to lock.
    #[inline]
    pub fn handle_response_body(&mut self, calls: &mut impl StreamCalls, is_last: bool) -> Flow {
        self.is_complete = is_last;
        match &mut self.admission {
            Some(admission) if admission.edits_body() => {
                let mut edited = Vec::with_capacity(calls.body_length(Body::Response));
                calls.read_body(Body::Response, 0, |bytes| {
                    admission.handle_body(bytes);
                    admission.edit_body(bytes, false, &mut edited);
                });
                admission.edit_body(b"", is_last, &mut edited);
                calls.replace_body(Body::Response, &edited);
                self.log_costs(calls);
            }
            Some(admission) if admission.reads_body() => {
                calls.read_body(Body::Response, 0, |bytes| admission.handle_body(bytes));
                self.log_costs(calls);
            }
            Some(admission) if admission.follows_response() => {
                admission.handle_body_length(calls.body_length(Body::Response) as u64);
                if is_last {
                    self.log_costs(calls);
                }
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
        self.log_costs(calls);
        Flow::Continue
    }

    /// Envoy may write its log before it says that the stream has ended, so the log is kept up to date.
    #[inline]
    fn log_costs(&mut self, calls: &mut impl StreamCalls) {
        if let Some(admission) = &mut self.admission
            && let Some(line) = admission.log_costs(&self.stated_costs, self.is_complete)
        {
            calls.set_logged(COSTS, &line);
        }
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
        worker.limiter.end_body(self.id);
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
        for (name, value) in admission.restored_headers() {
            match value {
                Some(value) => calls.edit_header(
                    Map::RequestHeaders,
                    name,
                    value.as_bytes(),
                    HeaderEdit::Replace,
                ),
                None => calls.remove_header(Map::RequestHeaders, name),
            }
        }
        let is_limited = admission.limits().next().is_some();
        self.admission = is_limited.then_some(admission);
        self.log_costs(calls);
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

fn reply_to<E: Envoy>(
    plugin: &Plugin<E>,
    calls: &mut impl StreamCalls,
    mut refusal: Refusal,
) -> Flow {
    if let Some(line) = refusal.log() {
        calls.set_logged("weir", line);
    }
    match plugin.worker.limiter.take_job_reply(&mut refusal) {
        Some(reply) => reply.into(),
        None => plugin.worker.limiter.reply(&refusal).into(),
    }
}
