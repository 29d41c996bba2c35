//! Taking a request as a job, to run it later.

use crate::{KeyId, Span};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Defer {
    pub when: DeferWhen,
    /// How long a job may wait to start.
    pub wait: Span,
    /// How long its outcome is kept.
    pub keep: Span,
    /// The most jobs that wait for one budget, or for one value of `fair` in it.
    pub size: u32,
    pub fair: Option<KeyId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeferWhen {
    /// Over the limit, if the request sends `Prefer: respond-async`.
    Asked,
    OverLimit,
    Always,
}
