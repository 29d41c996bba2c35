//! One stream's hooks, each under its worker's lock.

use weir_envoy::{Body, Flow, Plugin};

use crate::abi::Filter;
use crate::host::{Host, Worker};
use crate::stream_calls::Calls;

pub struct Stream<'a> {
    worker: &'a Worker,
    /// From the request's headers to the stream's end.
    inner: Option<weir_envoy::Stream>,
    has_scheduler: bool,
    /// For each body, whether the latest chunk was left in Envoy's buffer to be shown again.
    is_buffered: [bool; 2],
}

impl<'a> Stream<'a> {
    #[inline]
    pub fn new(worker: &'a Worker) -> Self {
        Self {
            worker,
            inner: None,
            has_scheduler: false,
            is_buffered: [false; 2],
        }
    }

    #[inline]
    pub fn handle_request_headers(&mut self, filter: &mut Filter, is_last: bool) -> Flow {
        let flow = self.worker.run(|task| {
            let inner = self
                .inner
                .insert(weir_envoy::Stream::new(task.0.envoy().next_stream_id()));
            let flow = inner.handle_request_headers(
                &mut task.0,
                &mut Calls::new(filter, [false; 2]),
                is_last,
            );
            #[cfg(debug_assertions)]
            panic_on_demand(filter);
            keep_reachable(&mut self.has_scheduler, inner, &mut task.0, filter, flow)
        });
        flow.unwrap_or(Flow::Continue)
    }

    pub fn handle_request_body(&mut self, filter: &mut Filter, is_last: bool) -> Flow {
        let flow = self.run(filter, |it, plugin, calls| {
            it.handle_request_body(plugin, calls, is_last)
        });
        self.note_chunk(Body::Request, flow)
    }

    pub fn handle_request_trailers(&mut self, filter: &mut Filter) -> Flow {
        self.run(filter, |it, plugin, calls| {
            it.handle_request_trailers(plugin, calls)
        })
    }

    pub fn handle_answer(&mut self, filter: &mut Filter) -> Flow {
        match self.inner {
            Some(_) => self.run(filter, |it, plugin, calls| it.handle_answer(plugin, calls)),
            None => Flow::Hold,
        }
    }

    #[inline]
    pub fn handle_response_headers(&mut self, filter: &mut Filter, is_last: bool) -> Flow {
        self.run(filter, |it, plugin, calls| {
            it.handle_response_headers(plugin, calls, is_last)
        })
    }

    #[inline]
    pub fn handle_response_body(&mut self, filter: &mut Filter, is_last: bool) -> Flow {
        let Some(inner) = &mut self.inner else {
            return Flow::Continue;
        };
        let flow = inner.handle_response_body(&mut Calls::new(filter, self.is_buffered), is_last);
        self.note_chunk(Body::Response, flow)
    }

    pub fn handle_response_trailers(&mut self, filter: &mut Filter) -> Flow {
        self.run(filter, |it, _, calls| it.handle_response_trailers(calls))
    }

    /// Envoy calls it for every stream, before the access log.
    #[inline]
    pub fn handle_end(&mut self, filter: &mut Filter) {
        if let Some(inner) = &mut self.inner {
            self.worker.run(|task| {
                if self.has_scheduler {
                    task.0.envoy().schedulers.remove(&inner.id());
                }
                inner.handle_end(&mut task.0, &mut Calls::new(filter, [false; 2]));
            });
            self.inner = None;
        }
    }

    #[inline]
    fn run(
        &mut self,
        filter: &mut Filter,
        hook: impl FnOnce(&mut weir_envoy::Stream, &mut Plugin<Host>, &mut Calls<'_>) -> Flow,
    ) -> Flow {
        let Some(inner) = &mut self.inner else {
            return Flow::Continue;
        };
        let flow = self.worker.run(|task| {
            let flow = hook(
                inner,
                &mut task.0,
                &mut Calls::new(filter, self.is_buffered),
            );
            keep_reachable(&mut self.has_scheduler, inner, &mut task.0, filter, flow)
        });
        flow.unwrap_or(Flow::Continue)
    }

    #[inline]
    fn note_chunk(&mut self, body: Body, flow: Flow) -> Flow {
        if let Some(is_buffered) = self.is_buffered.get_mut(body as usize) {
            *is_buffered = matches!(flow, Flow::Buffer);
        }
        flow
    }
}

/// Gives a paused stream its scheduler before the lock is released, and so before any answer.
#[inline]
fn keep_reachable(
    has_scheduler: &mut bool,
    stream: &weir_envoy::Stream,
    plugin: &mut Plugin<Host>,
    filter: &Filter,
    flow: Flow,
) -> Flow {
    if flow.is_paused() && !std::mem::replace(has_scheduler, true) {
        (plugin.envoy().schedulers).insert(stream.id(), filter.scheduler());
    }
    flow
}

/// No input is known to cause a panic, so a debug build has one for the tests.
#[cfg(debug_assertions)]
fn panic_on_demand(filter: &Filter) {
    use weir_core::Headers;
    let headers = filter.headers(crate::abi::MapType::RequestHeaders);
    assert!(headers.first("x-weir-test-panic").is_none());
}
