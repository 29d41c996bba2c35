//! The APIs of language models: what a request may cost, and what its reply says that it did.

mod endpoints;
mod prompt;
mod providers;
mod tokens;
mod usage;

pub(crate) use self::endpoints::{Endpoints, Work};
pub(crate) use self::prompt::{Prompt, PromptField, PromptReader};
pub(crate) use self::providers::{STREAMED_TEXT, reported_usage, usage_terms};
pub(crate) use self::tokens::TokenCounter;
pub(crate) use self::usage::{Quote, Usage};
