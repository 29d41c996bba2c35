//! Envoy's types and callbacks as it declares them.

use std::ffi::c_void;
use std::marker::PhantomData;

pub type Pointer = *mut c_void;

/// Borrowed bytes. Envoy may give a null pointer for none.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Buffer<'a>(*const u8, usize, PhantomData<&'a [u8]>);

impl<'a> Buffer<'a> {
    pub const NULL: Self = Self(std::ptr::null(), 0, PhantomData);

    #[inline]
    pub fn bytes(self) -> &'a [u8] {
        // SAFETY: it was made from a slice, or by Envoy with a lifetime that this module chose.
        unsafe { slice(self.0, self.1) }
    }
}

impl<'a, T: AsRef<[u8]> + ?Sized> From<&'a T> for Buffer<'a> {
    #[inline]
    fn from(bytes: &'a T) -> Self {
        Self(bytes.as_ref().as_ptr(), bytes.as_ref().len(), PhantomData)
    }
}

/// A name and a value.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Header<'a>(pub Buffer<'a>, pub Buffer<'a>);

/// # Safety
/// Unless `count` is 0, the items must be valid and unchanged for `'a`.
#[inline]
pub unsafe fn slice<'a, T>(start: *const T, count: usize) -> &'a [T] {
    match count {
        0 => &[],
        _ => unsafe { std::slice::from_raw_parts(start, count) },
    }
}

#[derive(Clone, Copy)]
#[repr(u32)]
pub enum MapType {
    RequestHeaders = 0,
    ResponseHeaders = 2,
    ResponseTrailers = 3,
}

#[derive(Clone, Copy)]
#[repr(u32)]
pub enum BodyType {
    ReceivedRequest,
    BufferedRequest,
    ReceivedResponse,
    BufferedResponse,
}

/// Of a call that defines a stat or starts a call-out, and of the call-out itself.
pub const SUCCESS: u32 = 0;

// Envoy's distroless image has no libgcc_s, so the unwinder is linked in.
#[link(name = "gcc_eh", kind = "static", modifiers = "-bundle")]
unsafe extern "C" {}

macro_rules! callbacks {
    ($(fn $name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        unsafe extern "C" {$(
            #[link_name = concat!("envoy_dynamic_module_callback_", stringify!($name))]
            pub fn $name($(_: $argument),*) $(-> $result)?;
        )*}
    };
}

callbacks! {
    fn log(u32, Buffer);
    fn get_concurrency() -> u32;

    fn http_filter_config_define_counter(Pointer, Buffer, *const Buffer, usize, &mut usize) -> u32;
    fn http_filter_config_define_gauge(Pointer, Buffer, *const Buffer, usize, &mut usize) -> u32;
    fn http_filter_config_increment_counter(Pointer, usize, *const Buffer, usize, u64) -> u32;
    fn http_filter_config_set_gauge(Pointer, usize, *const Buffer, usize, u64) -> u32;
    fn http_filter_config_http_callout(Pointer, &mut u64, Buffer, *const Header, usize, Buffer, u64) -> u32;
    fn http_filter_config_scheduler_new(Pointer) -> Pointer;
    fn http_filter_config_scheduler_commit(Pointer, u64);
    fn http_filter_config_scheduler_delete(Pointer);

    fn http_filter_get_worker_index(Pointer) -> u32;
    fn http_filter_scheduler_new(Pointer) -> Pointer;
    fn http_filter_scheduler_commit(Pointer, u64);
    fn http_filter_scheduler_delete(Pointer);
    fn http_filter_continue_decoding(Pointer);
    fn http_send_response(Pointer, u32, *const Header, usize, Buffer, Buffer);

    fn http_get_headers_size(Pointer, MapType) -> usize;
    fn http_get_headers(Pointer, MapType, *mut Header) -> bool;
    fn http_add_header(Pointer, MapType, Buffer, Buffer) -> bool;
    fn http_set_header(Pointer, MapType, Buffer, Buffer) -> bool;

    fn http_get_body_size(Pointer, BodyType) -> usize;
    fn http_get_body_chunks_size(Pointer, BodyType) -> usize;
    fn http_get_body_chunks(Pointer, BodyType, *mut Buffer) -> bool;
    fn http_append_body(Pointer, BodyType, Buffer) -> bool;
    fn http_drain_body(Pointer, BodyType, usize) -> bool;

    fn http_filter_get_attribute_string(Pointer, u32, &mut Buffer) -> bool;
    fn http_filter_get_attribute_int(Pointer, u32, &mut u64) -> bool;
    fn http_filter_get_attribute_bool(Pointer, u32, &mut bool) -> bool;
    fn http_get_metadata_keys_count(Pointer, u32, Buffer) -> usize;
    fn http_get_metadata_string(Pointer, u32, Buffer, Buffer, &mut Buffer) -> bool;
    fn http_get_metadata_number(Pointer, u32, Buffer, Buffer, &mut f64) -> bool;
    fn http_get_metadata_bool(Pointer, u32, Buffer, Buffer, &mut bool) -> bool;
    fn http_get_filter_state_bytes(Pointer, Buffer, &mut Buffer) -> bool;
    fn http_get_filter_state_typed(Pointer, Buffer, &mut Buffer) -> bool;
    fn http_set_filter_state_bytes(Pointer, Buffer, Buffer) -> bool;
}
