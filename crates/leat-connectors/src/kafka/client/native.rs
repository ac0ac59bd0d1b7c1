//! Ownership of librdkafka's objects, for the calls that the `rdkafka` crate lacks or slows down.
#![expect(unsafe_code, reason = "these are calls into a C library")]

use std::ffi::{CStr, CString, c_char};

use leat_core::text::quoted;
use leat_core::{Error, Result};
use rdkafka::bindings as sys;
use rdkafka::consumer::Consumer;

use super::Client;

/// An object that is destroyed when this is dropped, which must be before its client is.
pub struct Owned<T> {
    pub ptr: *mut T,
    destroy: unsafe extern "C" fn(*mut T),
}

// SAFETY: librdkafka's objects belong to no thread.
unsafe impl<T> Send for Owned<T> {}

impl<T> Owned<T> {
    /// `None` for a null pointer.
    ///
    /// # Safety
    /// `destroy` must free `ptr`, and nothing else may.
    pub unsafe fn new(ptr: *mut T, destroy: unsafe extern "C" fn(*mut T)) -> Option<Self> {
        (!ptr.is_null()).then(|| Self { ptr, destroy })
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: as promised to `new`.
        unsafe { (self.destroy)(self.ptr) }
    }
}

impl Client {
    pub(super) fn ptr(&self) -> *mut sys::rd_kafka_t {
        self.consumer.client().native_ptr()
    }

    pub(super) fn new_queue(&self) -> Owned<sys::rd_kafka_queue_t> {
        // SAFETY: the client is alive, and the new queue is the caller's to destroy.
        unsafe { Owned::new(sys::rd_kafka_queue_new(self.ptr()), sys::rd_kafka_queue_destroy) }
            .expect("librdkafka aborts rather than fail to allocate")
    }
}

pub fn c_string(text: &str) -> Result<CString> {
    CString::new(text).map_err(|_| Error::invalid(format!("{} holds a NUL character", quoted(text))))
}

/// A copy of a C string; empty for a null pointer.
///
/// # Safety
/// `text` must be null or a valid C string.
pub unsafe fn string(text: *const c_char) -> String {
    // SAFETY: as promised.
    if text.is_null() { String::new() } else { unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned() }
}

/// `None` for a null pointer.
///
/// # Safety
/// `items` must be null, or point to `len` items that stay as they are for `'a`.
pub unsafe fn slice<'a, T>(items: *const T, len: usize) -> Option<&'a [T]> {
    // SAFETY: as promised.
    (!items.is_null()).then(|| unsafe { std::slice::from_raw_parts(items, len) })
}

/// The array that `get` returns, whose length it stores.
///
/// # Safety
/// As for [`slice`].
pub unsafe fn array<'a, T>(get: impl FnOnce(*mut usize) -> *mut T) -> &'a [T] {
    let mut len = 0;
    let items = get(&raw mut len);
    // SAFETY: as promised.
    unsafe { slice(items, len) }.unwrap_or_default()
}
