//! What can go wrong with one value.

use crate::Decimal;
use crate::format::Unreadable;

/// How a file writes what can be written in two ways. A value with only one reading settles it.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Conventions {
    pub decimal: Option<Decimal>,
    pub is_day_first: Option<bool>,
}

pub enum Fault {
    Unreadable(Unreadable),
    /// It has two readings, and a later row may show which is meant.
    Ambiguous(Question),
    /// Only a flag can settle it.
    Unanswerable(String),
}

pub struct Question {
    /// With the flag that answers it.
    pub text: String,
    /// For a number, the point or comma that is in doubt.
    pub separator: Option<u8>,
}

impl From<String> for Fault {
    fn from(reason: String) -> Self {
        Self::Unreadable(reason.into())
    }
}
