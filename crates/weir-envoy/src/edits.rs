//! Changes to a header map that wait until it is no longer being read, since a host may read it in place.

use weir_core::HeaderEdit;

use crate::calls::{Map, StreamCalls};

/// Its memory is kept from one request to the next.
#[derive(Default)]
pub struct HeaderEdits {
    /// Each name, then its value.
    text: String,
    /// Their lengths. No edit means removal.
    edits: Vec<(usize, usize, Option<HeaderEdit>)>,
}

impl HeaderEdits {
    #[inline]
    pub fn push(&mut self, name: &str, value: &str, edit: Option<HeaderEdit>) {
        self.text.push_str(name);
        self.text.push_str(value);
        self.edits.push((name.len(), value.len(), edit));
    }

    #[inline]
    pub fn apply(&mut self, map: Map, calls: &mut impl StreamCalls) {
        let mut rest = self.text.as_str();
        for &(name_length, value_length, edit) in &self.edits {
            let (name, value);
            (name, rest) = rest.split_at_checked(name_length).unwrap_or_default();
            (value, rest) = rest.split_at_checked(value_length).unwrap_or_default();
            match edit {
                Some(edit) => calls.edit_header(map, name, value.as_bytes(), edit),
                None => calls.remove_header(map, name),
            }
        }
        self.text.clear();
        self.edits.clear();
    }
}
