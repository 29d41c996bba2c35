//! The one place where a decision becomes what the caller sees.

mod cors;
mod job;
mod providers;
mod quota;
mod refusal;
mod usage;

pub(crate) use self::job::about_job;
pub use self::quota::HeaderEdit;
pub(crate) use self::quota::Replies;
pub use self::refusal::Reply;
pub(crate) use self::usage::{FORWARDED, UsageRow, forwarded, passes_for_forwarded, usage_body};
