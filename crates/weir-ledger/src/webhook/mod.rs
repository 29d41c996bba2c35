//! Posting the notices of `notify`.

mod delivery;
mod message;

pub(crate) use self::delivery::Webhook;
pub use self::message::WebhookOptions;
