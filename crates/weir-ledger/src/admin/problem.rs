//! Why an admin call failed.

use weir_ledger_core::RecordError;

use super::api::Problem;
use crate::metrics::Rejection;

pub type Result<T> = std::result::Result<T, Problem>;

impl Problem {
    pub(crate) fn new(status: u16, detail: impl Into<String>) -> Self {
        let detail = detail.into();
        Self { status, detail }
    }

    pub(crate) fn invalid(detail: impl Into<String>) -> Self {
        Self::new(400, detail)
    }

    /// Of a name that is not among those that there are.
    pub(crate) fn unknown<'a>(
        what: &str,
        name: &str,
        known: impl Iterator<Item = &'a str>,
    ) -> Self {
        let mut known: Vec<_> = known.collect();
        known.sort_unstable();
        known.dedup();
        known.truncate(20);
        let known = if known.is_empty() {
            "none".into()
        } else {
            known.join(", ")
        };
        Self::new(
            404,
            format!("there is no {what} {name:?}; the policy that runs has {known}"),
        )
    }
}

impl From<Rejection> for Problem {
    fn from(rejection: Rejection) -> Self {
        Self::new(503, rejection.cause())
    }
}

impl From<RecordError> for Problem {
    fn from(error: RecordError) -> Self {
        Self::new(500, format!("a record cannot be read: {error}"))
    }
}
