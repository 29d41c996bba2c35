//! Where jobs are kept. A store blocks, and has a thread of its own.

mod file;
mod valkey;

use weir_jobs_core::{Changes, Error, Index, Key, Result, Source};
use weir_policy::Span;

pub use self::file::File;
pub use self::valkey::{Connection, Valkey};

pub trait Store: Source + Send {
    /// Starts a transaction, and gives the time. While one that `writes` is open, no other does.
    fn begin(&mut self, writes: bool) -> Result<Span>;

    /// Ends a transaction that writes. After an error, either all of it is stored or none.
    fn commit(&mut self, changes: Changes) -> Result<()>;
}

fn failure(error: impl Into<anyhow::Error>) -> Error {
    Error(format!("{:#}", error.into()))
}

/// Stored names are made of these letters and numbers.
fn key_name(key: Key) -> (u8, u128) {
    match key {
        Key::Job(id) => (b'j', id),
        Key::Request(id) => (b'q', id),
        Key::Response(id) => (b'r', id),
        Key::Queue(id) => (b'u', id),
        Key::Totals => (b't', 0),
    }
}

fn index_name(index: Index) -> (u8, u128) {
    match index {
        Index::Waiting(id) => (b'W', id),
        Index::Due => (b'D', 0),
        Index::Timers => (b'T', 0),
        Index::Queues => (b'U', 0),
    }
}
