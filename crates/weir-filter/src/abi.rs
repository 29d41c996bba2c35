//! The host calls of proxy-wasm 0.2.1 that the filter uses.
//!
//! The Rust SDK cannot tell the two ways to pause a request apart, copies what it passes, and panics
//! on a header that is not UTF-8.

use smallvec::SmallVec;

#[derive(Clone, Copy)]
#[repr(u32)]
pub enum MapType {
    RequestHeaders = 0,
    ResponseHeaders = 2,
    ResponseTrailers = 3,
    CallResponseHeaders = 6,
}

#[derive(Clone, Copy)]
#[repr(u32)]
pub enum BufferType {
    RequestBody = 0,
    ResponseBody = 1,
    CallResponseBody = 4,
    PluginConfiguration = 7,
}

const OK: u32 = 0;
/// The length that reaches the end of any buffer, and whose sum with a start does not overflow.
const ALL: usize = i32::MAX as usize;

type In = *const u8;
type Out = *mut *mut u8;

#[rustfmt::skip]
#[link(wasm_import_module = "env")]
unsafe extern "C" {
    fn proxy_log(level: u32, message: In, size: usize) -> u32;
    safe fn proxy_set_tick_period_milliseconds(period: u32) -> u32;
    safe fn proxy_set_effective_context(id: u32) -> u32;
    safe fn proxy_continue_stream(kind: u32) -> u32;
    safe fn proxy_increment_metric(id: u32, added: i64) -> u32;
    safe fn proxy_record_metric(id: u32, level: u64) -> u32;
    fn proxy_define_metric(kind: u32, name: In, size: usize, id: *mut u32) -> u32;
    fn proxy_get_header_map_pairs(map: MapType, data: Out, size: *mut usize) -> u32;
    fn proxy_add_header_map_value(map: MapType, name: In, name_size: usize, value: In, size: usize) -> u32;
    fn proxy_replace_header_map_value(map: MapType, name: In, name_size: usize, value: In, size: usize) -> u32;
    fn proxy_remove_header_map_value(map: MapType, name: In, size: usize) -> u32;
    fn proxy_get_buffer_bytes(buffer: BufferType, start: usize, most: usize, data: Out, size: *mut usize) -> u32;
    fn proxy_set_buffer_bytes(buffer: BufferType, start: usize, replaced: usize, data: In, size: usize) -> u32;
    fn proxy_get_property(path: In, path_size: usize, data: Out, size: *mut usize) -> u32;
    fn proxy_set_property(path: In, path_size: usize, value: In, size: usize) -> u32;
    fn proxy_get_shared_data(name: In, name_size: usize, data: Out, size: *mut usize, version: *mut u32) -> u32;
    fn proxy_set_shared_data(name: In, name_size: usize, value: In, size: usize, version: u32) -> u32;
    fn proxy_register_shared_queue(name: In, size: usize, id: *mut u32) -> u32;
    fn proxy_resolve_shared_queue(vm: In, vm_size: usize, name: In, size: usize, id: *mut u32) -> u32;
    fn proxy_enqueue_shared_queue(id: u32, value: In, size: usize) -> u32;
    fn proxy_dequeue_shared_queue(id: u32, data: Out, size: *mut usize) -> u32;
    fn proxy_send_local_response(status: u32, details: In, details_size: usize, body: In, body_size: usize, headers: In, headers_size: usize, grpc_status: i32) -> u32;
    fn proxy_http_call(cluster: In, cluster_size: usize, headers: In, headers_size: usize, body: In, body_size: usize, trailers: In, trailers_size: usize, timeout: u32, token: *mut u32) -> u32;
}

// SAFETY, for every call below: each pointer and length are those of one live slice, which the host
// only reads during the call, and each result goes to a local.

/// The host asks for the memory in which it returns bytes.
#[unsafe(no_mangle)]
extern "C" fn proxy_on_memory_allocate(size: usize) -> *mut u8 {
    Box::into_raw(Box::<[u8]>::new_uninit_slice(size)).cast()
}

#[inline]
fn bytes(call: impl FnOnce(Out, *mut usize) -> u32) -> Option<Vec<u8>> {
    let (mut data, mut size) = (std::ptr::null_mut(), 0);
    let is_filled = call(&raw mut data, &raw mut size) == OK && !data.is_null();
    // SAFETY: the host has filled `size` bytes that it got from `proxy_on_memory_allocate`.
    is_filled.then(|| unsafe { Vec::from_raw_parts(data, size, size) })
}

fn id(call: impl FnOnce(*mut u32) -> u32) -> Option<u32> {
    let mut id = 0;
    (call(&raw mut id) == OK).then_some(id)
}

pub fn log(level: u32, message: &str) {
    unsafe { proxy_log(level, message.as_ptr(), message.len()) };
}

/// A period of zero stops the timer.
pub fn set_tick_period(millis: u32) {
    proxy_set_tick_period_milliseconds(millis);
}

/// If it fails, the previous context stays in force.
pub fn set_effective_context(id: u32) -> bool {
    proxy_set_effective_context(id) == OK
}

pub fn resume_request() {
    proxy_continue_stream(0);
}

pub fn define_metric(is_gauge: bool, name: &str) -> Option<u32> {
    id(|id| unsafe { proxy_define_metric(is_gauge.into(), name.as_ptr(), name.len(), id) })
}

pub fn increment_metric(id: u32, added: i64) {
    proxy_increment_metric(id, added);
}

pub fn record_metric(id: u32, level: u64) {
    proxy_record_metric(id, level);
}

/// The map as the host serialises it; empty outside the map's phase.
pub fn header_map(map: MapType) -> Vec<u8> {
    bytes(|data, size| unsafe { proxy_get_header_map_pairs(map, data, size) }).unwrap_or_default()
}

pub fn add_header(map: MapType, name: &str, value: &[u8]) {
    unsafe {
        proxy_add_header_map_value(map, name.as_ptr(), name.len(), value.as_ptr(), value.len())
    };
}

pub fn replace_header(map: MapType, name: &str, value: &[u8]) {
    unsafe {
        proxy_replace_header_map_value(map, name.as_ptr(), name.len(), value.as_ptr(), value.len())
    };
}

pub fn remove_header(map: MapType, name: &str) {
    unsafe { proxy_remove_header_map_value(map, name.as_ptr(), name.len()) };
}

pub fn buffer(buffer: BufferType, start: usize) -> Vec<u8> {
    bytes(|data, size| unsafe { proxy_get_buffer_bytes(buffer, start, ALL, data, size) })
        .unwrap_or_default()
}

pub fn replace_buffer(buffer: BufferType, value: &[u8]) {
    unsafe { proxy_set_buffer_bytes(buffer, 0, ALL, value.as_ptr(), value.len()) };
}

pub fn property(parts: &[&str]) -> Option<Vec<u8>> {
    let mut path = SmallVec::<[u8; 64]>::new();
    for part in parts {
        path.extend_from_slice(part.as_bytes());
        path.push(0);
    }
    path.pop();
    bytes(|data, size| unsafe { proxy_get_property(path.as_ptr(), path.len(), data, size) })
}

pub fn set_property(name: &str, value: &str) {
    unsafe { proxy_set_property(name.as_ptr(), name.len(), value.as_ptr(), value.len()) };
}

/// The value and its version, which is 0 if there is none.
pub fn shared_data(name: &[u8]) -> (Vec<u8>, u32) {
    let mut version = 0;
    let value = bytes(|data, size| unsafe {
        proxy_get_shared_data(name.as_ptr(), name.len(), data, size, &raw mut version)
    });
    (value.unwrap_or_default(), version)
}

pub fn set_shared_data(name: &[u8], value: &[u8], version: u32) -> bool {
    OK == unsafe {
        proxy_set_shared_data(
            name.as_ptr(),
            name.len(),
            value.as_ptr(),
            value.len(),
            version,
        )
    }
}

pub fn register_queue(name: &str) -> Option<u32> {
    id(|id| unsafe { proxy_register_shared_queue(name.as_ptr(), name.len(), id) })
}

pub fn resolve_queue(name: &str) -> Option<u32> {
    // An empty `vm_id` means this VM's own.
    id(|id| unsafe { proxy_resolve_shared_queue(name.as_ptr(), 0, name.as_ptr(), name.len(), id) })
}

pub fn enqueue(queue: u32, value: &[u8]) {
    unsafe { proxy_enqueue_shared_queue(queue, value.as_ptr(), value.len()) };
}

pub fn dequeue(queue: u32) -> Option<Vec<u8>> {
    bytes(|data, size| unsafe { proxy_dequeue_shared_queue(queue, data, size) })
}

/// `headers` is a serialised map.
pub fn send_local_response(status: u16, headers: &[u8], body: &[u8]) {
    let (text, map) = (body.as_ptr(), headers.as_ptr());
    unsafe {
        proxy_send_local_response(
            status.into(),
            text,
            0,
            text,
            body.len(),
            map,
            headers.len(),
            -1,
        )
    };
}

/// Returns the call's token. `headers` is a serialised map.
pub fn http_call(cluster: &str, headers: &[u8], body: &[u8], timeout_millis: u32) -> Option<u32> {
    let no_trailers = [0; 4];
    id(|token| unsafe {
        proxy_http_call(
            cluster.as_ptr(),
            cluster.len(),
            headers.as_ptr(),
            headers.len(),
            body.as_ptr(),
            body.len(),
            no_trailers.as_ptr(),
            no_trailers.len(),
            timeout_millis,
            token,
        )
    })
}
