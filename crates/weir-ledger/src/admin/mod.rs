//! An operator's calls: reading, changing and exporting callers' quotas.

pub mod api;
mod audit;
pub mod backup;
mod callers;
mod changes;
mod jobs;
mod policy;
mod problem;
mod routes;
mod rows;
mod usage;

use std::path::PathBuf;

pub(crate) use self::audit::AuditLog;
pub use self::routes::PREFIX;
pub(crate) use self::routes::{Admin, OPENAPI, answer};

#[derive(Default)]
pub struct Options {
    /// Without it, none of the calls is served.
    pub token: Option<String>,
    /// The proxies', for calls that name a caller by its value.
    pub digest_key: Option<String>,
    pub audit_log: Option<PathBuf>,
}
