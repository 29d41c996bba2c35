//! The calls of one configuration.

use std::ptr::{null, null_mut};
use std::sync::{PoisonError, RwLock};

use super::raw::{self, Header, Pointer, SUCCESS};

/// The number of workers. Call it on the main thread.
pub fn concurrency() -> usize {
    // SAFETY: it takes nothing.
    unsafe { raw::get_concurrency() as usize }
}

/// Null once Envoy has begun to destroy the configuration, and then its calls do nothing.
pub struct ConfigHandle(RwLock<Pointer>);

// SAFETY: the lock keeps the configuration alive during a call, and Envoy's stats are atomic.
unsafe impl Send for ConfigHandle {}
unsafe impl Sync for ConfigHandle {}

// SAFETY, for each call: `with` lends a live configuration, and Envoy copies what it is given.
impl ConfigHandle {
    /// # Safety
    /// [`Self::close`] must be called before the configuration is freed.
    pub unsafe fn new(config: Pointer) -> Self {
        Self(RwLock::new(config))
    }

    pub fn close(&self) {
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = null_mut();
    }

    fn with<R>(&self, call: impl FnOnce(Pointer) -> Option<R>) -> Option<R> {
        let config = self.0.read().unwrap_or_else(PoisonError::into_inner);
        (!config.is_null()).then(|| call(*config))?
    }

    /// It fails once the configuration has been made.
    pub fn define_stat(&self, name: &str, is_gauge: bool) -> Option<usize> {
        let define = match is_gauge {
            true => raw::http_filter_config_define_gauge,
            false => raw::http_filter_config_define_counter,
        };
        let mut id = 0;
        self.with(|it| {
            (unsafe { define(it, name.into(), null(), 0, &mut id) } == SUCCESS).then_some(id)
        })
    }

    pub fn add_to_counter(&self, id: usize, added: u64) {
        self.with(|it| {
            Some(unsafe { raw::http_filter_config_increment_counter(it, id, null(), 0, added) })
        });
    }

    pub fn set_gauge(&self, id: usize, level: u64) {
        self.with(|it| {
            Some(unsafe { raw::http_filter_config_set_gauge(it, id, null(), 0, level) })
        });
    }

    /// Returns the call-out's id. Call it on the main thread.
    pub fn call(&self, cluster: &str, headers: &[Header], body: &[u8], millis: u64) -> Option<u64> {
        let (mut id, start, count) = (0, headers.as_ptr(), headers.len());
        let call = raw::http_filter_config_http_callout;
        self.with(|it| {
            let status = unsafe {
                call(
                    it,
                    &mut id,
                    cluster.into(),
                    start,
                    count,
                    body.into(),
                    millis,
                )
            };
            (status == SUCCESS).then_some(id)
        })
    }

    pub fn scheduler(&self) -> Option<ConfigScheduler> {
        self.with(|it| {
            Some(ConfigScheduler(unsafe {
                raw::http_filter_config_scheduler_new(it)
            }))
        })
    }
}

/// Has the main thread run the configuration's `scheduled` hook.
pub struct ConfigScheduler(Pointer);

// SAFETY: it is made for other threads, and refers to its configuration weakly.
unsafe impl Send for ConfigScheduler {}
unsafe impl Sync for ConfigScheduler {}

impl ConfigScheduler {
    /// This holds the configuration for a moment, and so may destroy it. Hold no lock meanwhile.
    pub fn commit(&self) {
        // SAFETY: it has not been deleted.
        unsafe { raw::http_filter_config_scheduler_commit(self.0, 0) }
    }
}

impl Drop for ConfigScheduler {
    fn drop(&mut self) {
        // SAFETY: nothing else owns it.
        unsafe { raw::http_filter_config_scheduler_delete(self.0) }
    }
}
