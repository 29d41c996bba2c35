//! One request, from its headers to its end.

use std::cell::RefCell;
use std::rc::Rc;

use proxy_wasm::hostcalls;
use proxy_wasm::traits::{Context, HttpContext};
use proxy_wasm::types::{Action, MapType};
use weir_core::{Admission, Decision, End, HeaderEdit, Headers};

use crate::attributes::{HostRequest, integer};
use crate::headers::{self, Lazy};
use crate::host::{prepare_upstream, send_refusal};
use crate::plugin::Plugin;

/// Envoy's response flags for an upstream that timed out, reset, closed or broke its protocol.
const UPSTREAM_FAULTS: u64 = 1 << 2 | 1 << 4 | 1 << 5 | 1 << 6 | 1 << 19 | 1 << 23;

pub struct Stream {
    id: u32,
    plugin: Rc<RefCell<Plugin>>,
    is_held: bool,
    /// Whether a body was still to come when the request was held.
    has_upload: bool,
    /// Also `None` if an earlier filter replied, so that this one never saw the request.
    admission: Option<Admission>,
    is_complete: bool,
}

impl Stream {
    pub fn new(id: u32, plugin: Rc<RefCell<Plugin>>) -> Self {
        Self {
            id,
            plugin,
            is_held: false,
            has_upload: false,
            admission: None,
            is_complete: false,
        }
    }

    fn collect_release(&mut self) {
        if self.is_held {
            self.admission = self.plugin.borrow_mut().envoy.released.remove(&self.id);
            self.is_held = self.admission.is_none();
            if let Some(admission) = self.admission.as_mut().filter(|_| self.has_upload) {
                admission.start_upload();
            }
        }
    }

    /// A held request's body comes here only after its release, as it goes upstream.
    fn handle_upload(&mut self, is_last: bool) -> Action {
        self.collect_release();
        if let Some(admission) = self
            .admission
            .as_mut()
            .filter(|it| is_last && it.times_upload())
        {
            admission.handle_upload(self.plugin.borrow_mut().clock.now(), true);
        }
        Action::Continue
    }

    fn end(&self) -> End {
        // A WebSocket's only way to end is for one side to close.
        if self.is_complete || integer(&["response", "code"]) == Some(101) {
            End::Complete
        } else if integer(&["response", "flags"]).is_some_and(|flags| flags & UPSTREAM_FAULTS != 0)
        {
            End::Reset
        } else {
            End::HungUp
        }
    }
}

fn is_upgrade(request: &impl Headers) -> bool {
    request.first("upgrade").is_some() || request.first(":method") == Some(b"CONNECT")
}

impl Context for Stream {}

/// Envoy deletes a stream as soon as it is done, so ending it here saves a call into the VM.
impl Drop for Stream {
    fn drop(&mut self) {
        self.collect_release();
        if self.admission.is_none() && !self.is_held {
            return;
        }
        let Plugin {
            worker,
            envoy,
            clock,
            ..
        } = &mut *self.plugin.borrow_mut();
        let is_timed = self.admission.as_ref().is_none_or(Admission::is_timed);
        let now = if is_timed { clock.now() } else { clock.latest };
        match self.admission.take() {
            Some(admission) => worker.handle_end(now, admission, self.end(), envoy, |_| ()),
            None => worker.handle_cancel(now, self.id.into(), envoy),
        }
    }
}

impl HttpContext for Stream {
    fn on_http_request_headers(&mut self, _: usize, is_end: bool) -> Action {
        let plugin = &mut *self.plugin.borrow_mut();
        let header_map = headers::fetch(MapType::HttpRequestHeaders);
        let now = plugin.clock.now();
        let request = HostRequest::new(&header_map, !is_end);
        plugin.log_keys(&request);
        plugin.worker.limiter.forged_headers(&request, |name| {
            let _ = hostcalls::set_map_value(MapType::HttpRequestHeaders, name, None);
        });
        // What follows an upgrade's headers is sent only after the upstream has agreed.
        let has_upload = || !is_end && !is_upgrade(&request);
        let Plugin { worker, envoy, .. } = plugin;
        match worker.handle_request(now, self.id.into(), &request, envoy) {
            Decision::Admit(mut admission) => {
                if admission.times_upload() && has_upload() {
                    admission.start_upload();
                }
                prepare_upstream(&admission);
                let is_limited = admission.limits().next().is_some();
                self.admission = is_limited.then_some(admission);
                return Action::Continue;
            }
            Decision::Hold => (self.is_held, self.has_upload) = (true, has_upload()),
            Decision::Refuse(refusal) => send_refusal(&refusal, &worker.limiter),
        }
        Action::Pause
    }

    fn on_http_request_body(&mut self, _: usize, is_last: bool) -> Action {
        self.handle_upload(is_last)
    }

    fn on_http_request_trailers(&mut self, _: usize) -> Action {
        self.handle_upload(true)
    }

    fn on_http_response_headers(&mut self, _: usize, is_last: bool) -> Action {
        self.collect_release();
        self.is_complete = is_last;
        let Some(admission) = &mut self.admission else {
            return Action::Continue;
        };
        let Plugin {
            worker,
            envoy,
            clock,
            ..
        } = &mut *self.plugin.borrow_mut();
        let response = Lazy::new(MapType::HttpResponseHeaders);
        if admission.follows_response() {
            worker.handle_response(clock.now(), admission, &response, envoy);
        }
        worker
            .limiter
            .response_headers(admission, &response, |name, value, edit| {
                let _ = match edit {
                    HeaderEdit::Add => {
                        hostcalls::add_map_value(MapType::HttpResponseHeaders, name, value)
                    }
                    HeaderEdit::Replace => {
                        hostcalls::set_map_value(MapType::HttpResponseHeaders, name, Some(value))
                    }
                };
            });
        Action::Continue
    }

    fn on_http_response_body(&mut self, length: usize, is_last: bool) -> Action {
        self.is_complete = is_last;
        let reads_body = length > 0 && self.admission.as_ref().is_some_and(Admission::reads_body);
        let bytes = reads_body
            .then(|| self.get_http_response_body(0, length))
            .flatten();
        match (&mut self.admission, bytes) {
            (Some(admission), Some(bytes)) => admission.handle_body(&bytes),
            (Some(admission), None) => admission.handle_body_length(length as u64),
            (None, _) => {}
        }
        Action::Continue
    }

    fn on_http_response_trailers(&mut self, _: usize) -> Action {
        self.is_complete = true;
        if let Some(admission) = self.admission.as_mut().filter(|it| it.follows_response()) {
            admission.handle_trailers(&Lazy::new(MapType::HttpResponseTrailers));
        }
        Action::Continue
    }
}
