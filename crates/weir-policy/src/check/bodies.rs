//! The bounds on request bodies that are held.

use weir_yaml::Errors;

use crate::{Span, syntax};

const DEFAULT_MAX_BODY: u32 = 8 << 20;
const DEFAULT_MEMORY: u32 = 64 << 20;
/// A module's memory is at most 4 GiB, and a body is copied as it leaves.
const LARGEST_BODY: u32 = 256 << 20;
pub const DEFAULT_TIMEOUT: Span = Span::secs(30);

/// `max_body` and `body_memory`.
pub fn sizes(written: &syntax::Policy, errors: &mut Errors) -> (u32, u32) {
    let max_body = written.max_body.get().map_or(DEFAULT_MAX_BODY, |it| it.0);
    if let Some(given) = (written.max_body.value.as_ref()).filter(|_| max_body > LARGEST_BODY) {
        errors.at(given.place, "`max_body` is at most 256MiB");
    }
    let least = max_body.saturating_mul(2);
    let Some(memory) = &written.body_memory.value else {
        return (max_body, DEFAULT_MEMORY.max(least));
    };
    if memory.0 < least {
        let error = errors.at(memory.place, "`body_memory` is less than twice `max_body`");
        error.help("raise it, or lower `max_body`, whose default is 8MiB");
    }
    (max_body, memory.0)
}
