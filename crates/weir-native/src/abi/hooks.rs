//! What Envoy calls.

use std::panic::{AssertUnwindSafe, catch_unwind};

use weir_envoy::{CallReply, Flow, LocalReply};

use super::filter::Filter;
pub use super::raw::Pointer;
use super::raw::{self, Buffer, Header, SUCCESS};

/// `None` after a panic, which the panic hook has logged.
#[inline]
pub fn guard<R>(hook: impl FnOnce() -> R) -> Option<R> {
    catch_unwind(AssertUnwindSafe(hook)).ok()
}

/// Runs a stream's hook, and sends its reply, or 500 after a panic. Returns how to go on otherwise.
///
/// # Safety
/// The pointers must be those that Envoy gave the hook.
#[inline]
pub unsafe fn in_stream<S>(
    filter: Pointer,
    stream: *mut S,
    hook: impl FnOnce(&mut S, &mut Filter) -> Flow,
) -> Flow {
    let mut filter = unsafe { Filter::new(filter) };
    // The borrow ends before the reply, which may free the stream.
    match guard(|| hook(unsafe { &mut *stream }, &mut filter)) {
        Some(Flow::Reply(reply)) => send(filter, &reply),
        Some(flow) => return flow,
        None => filter.reply(500, &[], b""),
    }
    Flow::Hold
}

/// # Safety
/// As for [`in_stream`].
pub unsafe fn answer<S>(
    filter: Pointer,
    stream: *mut S,
    hook: impl FnOnce(&mut S, &mut Filter) -> Flow,
) {
    if let Flow::Continue = unsafe { in_stream(filter, stream, hook) } {
        unsafe { Filter::new(filter) }.resume_request();
    }
}

#[inline(never)]
fn send(filter: Filter, reply: &LocalReply) {
    let headers = reply.headers.iter();
    let headers = headers.map(|(name, value)| Header(name.as_bytes().into(), value.into()));
    filter.reply(reply.status, &Vec::from_iter(headers), &reply.body);
}

/// # Safety
/// Each list must be a start and a count that Envoy gave the hook.
pub unsafe fn call_reply(
    result: u32,
    headers: (*const Header, usize),
    chunks: (*const Buffer, usize),
) -> Option<CallReply> {
    let (headers, chunks) = unsafe {
        (
            raw::slice(headers.0, headers.1),
            raw::slice(chunks.0, chunks.1),
        )
    };
    let headers = Vec::from_iter(headers.iter().map(|it| (it.0.bytes(), it.1.bytes())));
    let body = || Vec::from_iter(chunks.iter().map(|it| it.bytes())).concat();
    CallReply::new(&headers, body).filter(|_| result == SUCCESS)
}

/// Exports the hooks, which call the methods of these two types.
///
/// SAFETY, for each hook: Envoy passes back the pointers that `config_new` and `new` returned, until
/// it destroys them. It keeps a configuration while it has streams, and a stream on one thread.
macro_rules! export_hooks {
    ($config:ty, $stream:ty) => {
        #[allow(unsafe_code)]
        const _: () = {
            use std::sync::Arc;

            use weir_envoy::Phase;
            use $crate::abi::hooks::{Pointer, answer, call_reply, guard, hooks, in_stream};
            use $crate::abi::{Buffer, ConfigHandle, Filter, Header};

            #[unsafe(no_mangle)]
            extern "C" fn envoy_dynamic_module_on_program_init() -> *const std::ffi::c_char {
                c"v0.2.0".as_ptr()
            }

            hooks! {
                fn config_new(envoy: Pointer, name: Buffer, text: Buffer) -> *const $config {
                    let config = guard(|| <$config>::new(ConfigHandle::new(envoy), name.bytes(), text.bytes()));
                    config.flatten().map_or(std::ptr::null(), |it| Arc::into_raw(it.into()))
                }
                fn config_destroy(config: *const $config) {
                    if !config.is_null() {
                        let config = Arc::from_raw(config);
                        guard(move || config.retire());
                    }
                }
                fn config_scheduled(_: Pointer, config: &$config, _: u64) {
                    guard(|| config.make_calls());
                }
                fn config_http_callout_done(
                    _: Pointer, config: *const $config, id: u64, result: u32,
                    headers: *const Header, header_count: usize, chunks: *const Buffer, chunk_count: usize
                ) {
                    // Another thread may be waiting for this call to end, to destroy the configuration.
                    Arc::increment_strong_count(config);
                    let config = Arc::from_raw(config);
                    guard(move || config.handle_call_reply(id, call_reply(result, (headers, header_count), (chunks, chunk_count))));
                }

                fn new(config: &'static $config, filter: Pointer) -> Box<$stream> {
                    Box::new(config.stream(Filter::new(filter).worker_index()))
                }
                fn request_headers(filter: Pointer, stream: *mut $stream, is_last: bool) -> u32 {
                    in_stream(filter, stream, |it, filter| it.handle_request_headers(filter, is_last)).status(Phase::Headers)
                }
                fn request_body(filter: Pointer, stream: *mut $stream, is_last: bool) -> u32 {
                    in_stream(filter, stream, |it, filter| it.handle_request_body(filter, is_last)).status(Phase::Body)
                }
                fn request_trailers(filter: Pointer, stream: *mut $stream) -> u32 {
                    in_stream(filter, stream, <$stream>::handle_request_trailers).status(Phase::Trailers)
                }
                fn scheduled(filter: Pointer, stream: *mut $stream, _: u64) {
                    answer(filter, stream, <$stream>::handle_answer);
                }
                fn response_headers(filter: Pointer, stream: *mut $stream, is_last: bool) -> u32 {
                    in_stream(filter, stream, |it, filter| it.handle_response_headers(filter, is_last)).status(Phase::Headers)
                }
                fn response_body(filter: Pointer, stream: *mut $stream, is_last: bool) -> u32 {
                    in_stream(filter, stream, |it, filter| it.handle_response_body(filter, is_last)).status(Phase::Body)
                }
                fn response_trailers(filter: Pointer, stream: *mut $stream) -> u32 {
                    in_stream(filter, stream, <$stream>::handle_response_trailers).status(Phase::Trailers)
                }
                fn stream_complete(filter: Pointer, stream: &mut $stream) {
                    guard(|| stream.handle_end(&mut Filter::new(filter)));
                }
                fn destroy(stream: Option<Box<$stream>>) {
                    guard(|| drop(stream));
                }

                // Envoy demands these, though they follow calls that Weir never makes.
                fn http_callout_done() {}
                fn http_stream_headers() {}
                fn http_stream_data() {}
                fn http_stream_trailers() {}
                fn http_stream_complete() {}
                fn http_stream_reset() {}
                fn downstream_above_write_buffer_high_watermark() {}
                fn downstream_below_write_buffer_low_watermark() {}
            }
        };
    };
}

macro_rules! hooks {
    ($(fn $name:ident($($argument:tt: $type:ty),*) $(-> $result:ty)? $body:block)*) => {$(
        #[unsafe(export_name = concat!("envoy_dynamic_module_on_http_filter_", stringify!($name)))]
        #[allow(unused_unsafe)]
        unsafe extern "C" fn $name($($argument: $type),*) $(-> $result)? {
            unsafe { $body }
        }
    )*};
}

pub(crate) use {export_hooks, hooks};
