//! Takes out of a chat's stream what Weir's own `include_usage` has added: a last chunk with no
//! choices, which breaks callers that do not expect it, and `"usage": null` in all the others.

use std::ops::Range;
use std::sync::LazyLock;

use crate::json::{Paths, find_spans, split_at_either};

/// A longer line is no chunk of usage, and passes as it comes.
const LONGEST_LINE: usize = 64 << 10;

#[derive(Clone, Copy)]
enum Member {
    Usage,
    Choice,
}

static MEMBERS: LazyLock<Paths<Member>> = LazyLock::new(|| {
    let mut paths = Paths::default();
    paths.add(["usage"], Member::Usage);
    paths.add(["choices", "*"], Member::Choice);
    paths
});

#[derive(Debug, Default)]
pub(super) struct UsageFilter {
    /// The start of a line whose end has yet to come.
    line: Vec<u8>,
    is_too_long: bool,
    /// Whether some of the current event has been passed on.
    is_in_event: bool,
    /// Whether all of it has been dropped, so that the blank line after it must go too.
    has_dropped: bool,
    /// Set if the last byte was a CR: whether that was passed on, as an LF after it then is.
    after_cr: Option<bool>,
}

impl UsageFilter {
    pub fn feed(&mut self, mut bytes: &[u8], is_last: bool, out: &mut Vec<u8>) {
        while !bytes.is_empty() {
            if let (Some(was_passed), [b'\n', rest @ ..]) = (self.after_cr.take(), bytes) {
                out.extend(was_passed.then_some(b'\n'));
                bytes = rest;
                continue;
            }
            let text;
            (text, bytes) = split_at_either(bytes, b'\n', b'\r');
            self.is_too_long |= self.line.len() + text.len() > LONGEST_LINE;
            self.line.extend_from_slice(text);
            if self.is_too_long {
                out.append(&mut self.line);
            }
            if let Some(&end) = bytes.split_off_first() {
                let is_passed = self.end_line(out);
                out.extend(is_passed.then_some(end));
                self.after_cr = (end == b'\r').then_some(is_passed);
            }
        }
        if is_last {
            self.end_line(out);
        }
    }

    /// Says whether the line is passed on.
    fn end_line(&mut self, out: &mut Vec<u8>) -> bool {
        if !std::mem::take(&mut self.is_too_long) && self.line.is_empty() {
            self.is_in_event = false;
            return !std::mem::take(&mut self.has_dropped);
        }
        let added = added_part(&self.line).unwrap_or_default();
        let is_passed = added.is_empty() || added.len() < self.line.len();
        self.line.drain(added);
        out.append(&mut self.line);
        self.is_in_event |= is_passed;
        self.has_dropped = !self.is_in_event;
        is_passed
    }
}

fn added_part(line: &[u8]) -> Option<Range<usize>> {
    let data = line.strip_prefix(b"data:")?;
    let (mut usage, mut has_choice) = (None, false);
    let found = |member: &Member, span| match member {
        Member::Usage => usage = Some(span),
        Member::Choice => has_choice = true,
    };
    find_spans(&MEMBERS, data, found).ok()?;
    let (usage, offset) = (usage?, line.len() - data.len());
    if data.get(usage.clone())? != b"null" {
        // Some servers put usage into their last choice's chunk, asked or not.
        return (!has_choice).then_some(0..line.len());
    }
    let before = line
        .get(..offset + usage.start)?
        .trim_ascii_end()
        .strip_suffix(b":")?;
    let before = before.trim_ascii_end().strip_suffix(b"\"usage\"")?;
    Some(before.trim_ascii_end().strip_suffix(b",")?.len()..offset + usage.end)
}
