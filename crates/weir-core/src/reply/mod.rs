//! The one place where a decision becomes what the caller sees.

mod quota;
mod refusal;

pub use self::quota::HeaderEdit;
pub(crate) use self::quota::Replies;
pub use self::refusal::Reply;
