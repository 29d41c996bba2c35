//! How much doubt a match may leave.

/// A mistake in matching must never let a caller round a limit, so a match that applies a limit
/// takes any spelling of a path, and one that lifts a limit takes only the plain one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reading {
    /// Some server would take the request for one that fits.
    Generous,
    /// Any spelling, provided that no server would take it for a path that does not fit.
    Unambiguous,
    /// It fits as it was sent, and however a server reads it.
    Strict,
}
