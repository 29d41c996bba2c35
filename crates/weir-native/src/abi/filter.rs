//! The calls of one stream.

use std::cell::{Cell, OnceCell, UnsafeCell};
use std::mem::MaybeUninit;

use smallvec::{SmallVec, smallvec};
use weir_core::Headers;

use super::raw::{self, BodyType, Buffer, Header, MapType, Pointer};

/// A stream, during one of its hooks. What Envoy lends lasts until something is changed, which takes `&mut`.
pub struct Filter(Pointer);

// SAFETY, for each call: the stream is alive and on this thread, Envoy copies what it is given, and
// each result has the room that Envoy asked for.
impl Filter {
    /// # Safety
    /// It must not outlive the hook that was given `filter`.
    #[inline]
    pub unsafe fn new(filter: Pointer) -> Self {
        Self(filter)
    }

    #[inline]
    pub fn worker_index(&self) -> usize {
        unsafe { raw::http_filter_get_worker_index(self.0) as usize }
    }

    pub fn scheduler(&self) -> Scheduler {
        Scheduler(unsafe { raw::http_filter_scheduler_new(self.0) })
    }

    /// Runs the stream's other hooks, perhaps to its end, before it returns.
    pub(super) fn resume_request(self) {
        unsafe { raw::http_filter_continue_decoding(self.0) }
    }

    /// So may this.
    pub(super) fn reply(self, status: u16, headers: &[Header], body: &[u8]) {
        let (start, count) = (headers.as_ptr(), headers.len());
        unsafe {
            raw::http_send_response(
                self.0,
                status.into(),
                start,
                count,
                body.into(),
                "weir".into(),
            )
        }
    }

    #[inline]
    pub fn headers(&self, map: MapType) -> HeaderMap<'_> {
        HeaderMap {
            filter: self,
            map,
            fetched: Cell::new(None),
            few: UnsafeCell::new(MaybeUninit::uninit()),
            many: OnceCell::new(),
        }
    }

    #[inline]
    pub fn add_header(&mut self, map: MapType, name: &str, value: &[u8]) {
        unsafe { raw::http_add_header(self.0, map, name.into(), value.into()) };
    }

    /// Removes the header if there is no value.
    #[inline]
    pub fn set_header(&mut self, map: MapType, name: &str, value: Option<&[u8]>) {
        let value = value.map_or(Buffer::NULL, Buffer::from);
        unsafe { raw::http_set_header(self.0, map, name.into(), value) };
    }

    pub fn body_length(&self, body: BodyType) -> usize {
        unsafe { raw::http_get_body_size(self.0, body) }
    }

    pub fn body(&self, body: BodyType) -> impl Iterator<Item = &[u8]> {
        let count = unsafe { raw::http_get_body_chunks_size(self.0, body) };
        let mut chunks: SmallVec<[Buffer; 8]> = smallvec![Buffer::NULL; count];
        unsafe { raw::http_get_body_chunks(self.0, body, chunks.as_mut_ptr()) };
        chunks.into_iter().map(Buffer::bytes)
    }

    pub fn clear_body(&mut self, body: BodyType) {
        unsafe { raw::http_drain_body(self.0, body, usize::MAX) };
    }

    /// False if there is no such body at present.
    pub fn append_body(&mut self, body: BodyType, bytes: &[u8]) -> bool {
        unsafe { raw::http_append_body(self.0, body, bytes.into()) }
    }

    pub fn text(&self, attribute: u32) -> Option<&[u8]> {
        text(|it| unsafe { raw::http_filter_get_attribute_string(self.0, attribute, it) })
    }

    pub fn integer(&self, attribute: u32) -> Option<u64> {
        value(0, |it| unsafe {
            raw::http_filter_get_attribute_int(self.0, attribute, it)
        })
    }

    pub fn truth(&self, attribute: u32) -> Option<bool> {
        value(false, |it| unsafe {
            raw::http_filter_get_attribute_bool(self.0, attribute, it)
        })
    }

    pub fn has_metadata(&self, source: u32, filter: &str) -> bool {
        unsafe { raw::http_get_metadata_keys_count(self.0, source, filter.into()) > 0 }
    }

    pub fn metadata_text(&self, source: u32, filter: &str, key: &str) -> Option<&[u8]> {
        text(|it| unsafe {
            raw::http_get_metadata_string(self.0, source, filter.into(), key.into(), it)
        })
    }

    pub fn metadata_number(&self, source: u32, filter: &str, key: &str) -> Option<f64> {
        value(0.0, |it| unsafe {
            raw::http_get_metadata_number(self.0, source, filter.into(), key.into(), it)
        })
    }

    pub fn metadata_truth(&self, source: u32, filter: &str, key: &str) -> Option<bool> {
        value(false, |it| unsafe {
            raw::http_get_metadata_bool(self.0, source, filter.into(), key.into(), it)
        })
    }

    /// An object that is plain text.
    pub fn filter_state(&self, key: &str) -> Option<&[u8]> {
        text(|it| unsafe { raw::http_get_filter_state_bytes(self.0, key.into(), it) })
    }

    /// Any object that can write itself out. Envoy keeps the text only until the next such call.
    pub fn typed_filter_state(&self, key: &str) -> Option<Vec<u8>> {
        text(|it| unsafe { raw::http_get_filter_state_typed(self.0, key.into(), it) })
            .map(Vec::from)
    }

    pub fn set_filter_state(&mut self, key: &[u8], value: &str) {
        unsafe { raw::http_set_filter_state_bytes(self.0, key.into(), value.into()) };
    }
}

fn value<T>(mut value: T, get: impl FnOnce(&mut T) -> bool) -> Option<T> {
    get(&mut value).then_some(value)
}

fn text<'a>(get: impl FnOnce(&mut Buffer<'a>) -> bool) -> Option<&'a [u8]> {
    value(Buffer::NULL, get).map(Buffer::bytes)
}

const FEW: usize = 48;

/// Headers that are read in place. Their list is fetched on first use, mostly with no allocation.
pub struct HeaderMap<'a> {
    filter: &'a Filter,
    map: MapType,
    /// How many of `few` are filled.
    fetched: Cell<Option<usize>>,
    few: UnsafeCell<MaybeUninit<[Header<'a>; FEW]>>,
    many: OnceCell<Vec<Header<'a>>>,
}

impl<'a> HeaderMap<'a> {
    #[inline(never)]
    fn fetch(&self) -> &[Header<'a>] {
        let (filter, map) = (self.filter.0, self.map);
        // SAFETY: Envoy writes `count` headers or none. `few` is written before anything borrows it.
        unsafe {
            let count = raw::http_get_headers_size(filter, map);
            if count > FEW {
                return self.many.get_or_init(|| {
                    let mut many = vec![Header(Buffer::NULL, Buffer::NULL); count];
                    raw::http_get_headers(filter, map, many.as_mut_ptr());
                    many
                });
            }
            let is_filled = raw::http_get_headers(filter, map, self.few.get().cast());
            let count = if is_filled { count } else { 0 };
            self.fetched.set(Some(count));
            raw::slice(self.few.get().cast(), count)
        }
    }
}

impl Headers for HeaderMap<'_> {
    #[inline]
    fn headers(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let headers = match self.fetched.get() {
            // SAFETY: so many are filled, and are not written again.
            Some(count) => unsafe { raw::slice(self.few.get().cast(), count) },
            None => self.fetch(),
        };
        headers
            .iter()
            .map(|header| (header.0.bytes(), header.1.bytes()))
    }
}

/// Has a stream's own thread run its `scheduled` hook, if the stream still exists by then.
pub struct Scheduler(Pointer);

// SAFETY: it is made for other threads, and refers to its stream weakly.
unsafe impl Send for Scheduler {}

impl Scheduler {
    /// This holds the stream for a moment. Drop the scheduler before the stream ends, so that no other
    /// thread can be the last to let go of it.
    pub fn commit(&self) {
        // SAFETY: it has not been deleted.
        unsafe { raw::http_filter_scheduler_commit(self.0, 0) }
    }
}

impl Drop for Scheduler {
    fn drop(&mut self) {
        // SAFETY: nothing else owns it.
        unsafe { raw::http_filter_scheduler_delete(self.0) }
    }
}
