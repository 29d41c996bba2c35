//! The fields of a query or of a URL-encoded form.

use std::borrow::Cow;

use percent_encoding::percent_decode;
use weir_policy::lowercase;

use super::fault::BodyFault;

/// Each takes far longer to compare than to send.
const MOST_FIELDS: usize = 100_000;

pub(crate) fn name_and_value(pair: &[u8]) -> (&[u8], &[u8]) {
    let mut halves = pair.splitn(2, |&byte| byte == b'=');
    (
        halves.next().unwrap_or_default(),
        halves.next().unwrap_or_default(),
    )
}

pub(crate) fn form_decoded(text: &[u8]) -> Cow<'_, [u8]> {
    if !text.contains(&b'+') {
        return percent_decode(text).into();
    }
    let spaced: Vec<u8> = text
        .iter()
        .map(|&byte| if byte == b'+' { b' ' } else { byte })
        .collect();
    percent_decode(&spaced).collect()
}

/// A wanted field's name.
#[derive(Debug)]
pub(super) struct FieldName {
    exact: Vec<u8>,
    loose: Vec<u8>,
}

/// A name as the most forgiving servers see it, but for case: they ignore leading spaces and brackets, and
/// all that follows a zero, and PHP turns a space or a dot into `_`.
fn loosely(name: &[u8]) -> Vec<u8> {
    let name = name.split(|&byte| byte == 0).next().unwrap_or_default();
    let mut name = name.trim_ascii().to_vec();
    name.drain(..name.iter().take_while(|byte| b"[]".contains(byte)).count());
    name.retain(|&byte| byte != b']');
    for byte in name.iter_mut().filter(|byte| b" .[".contains(byte)) {
        *byte = b'_';
    }
    name
}

impl FieldName {
    pub fn new(name: &str) -> Self {
        Self {
            exact: name.into(),
            loose: lowercase(&loosely(name.as_bytes())),
        }
    }

    /// Whether `name` is this one. It is a fault if only some servers would say so.
    pub fn is(&self, name: &[u8]) -> Result<bool, BodyFault> {
        if name == self.exact {
            return Ok(true);
        }
        let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-".contains(byte);
        let is_alike = match name.iter().all(is_plain) {
            true => name.eq_ignore_ascii_case(&self.loose),
            false => {
                // `name[]` and `name[0]` make a list of it.
                let list = memchr::memrchr(b'[', name).and_then(|at| name.get(..at));
                [name].into_iter().chain(list).map(loosely).any(|name| {
                    name.len() <= 4 * self.loose.len() && lowercase(&name) == self.loose
                })
            }
        };
        if is_alike {
            Err(BodyFault::Name)
        } else {
            Ok(false)
        }
    }
}

fn split(text: &[u8], separator: u8) -> impl Iterator<Item = &[u8]> {
    let ends = memchr::memchr_iter(separator, text).chain([text.len()]);
    ends.scan(0, |start, end| {
        text.get(std::mem::replace(start, end + 1)..end)
    })
}

/// Shows `found` each value of the field.
pub(super) fn read_form(
    form: &[u8],
    wanted: &FieldName,
    mut found: impl FnMut(&[u8]),
) -> Result<(), BodyFault> {
    if memchr::memchr2_iter(b'&', b';', form).count() >= MOST_FIELDS {
        return Err(BodyFault::Form);
    }
    for pair in split(form, b'&').filter(|pair| !pair.is_empty()) {
        let (name, value) = name_and_value(pair);
        let is_wanted = wanted.is(&form_decoded(name))?;
        // Older servers also end a field at a semicolon.
        if memchr::memchr(b';', pair).is_some() {
            for piece in split(pair, b';') {
                if wanted.is(&form_decoded(name_and_value(piece).0))? {
                    return Err(BodyFault::Form);
                }
            }
        }
        if is_wanted {
            found(&form_decoded(value));
        }
    }
    Ok(())
}
