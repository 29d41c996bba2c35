//! Takes the data out of server-sent events.

use super::documents::Documents;
use crate::json::split_at_either;

#[derive(Clone, Debug)]
pub(super) struct Events {
    line: Line,
    /// Whether the last line ended with CR, so that an LF now belongs to it.
    after_cr: bool,
    has_data: bool,
    /// How much of `[DONE]` the last event's data still lacks; `None` if it is something else.
    done_marker: Option<&'static [u8]>,
}

#[derive(Clone, Copy, Debug)]
enum Line {
    /// At the start of the stream, with this much of a byte order mark still to come.
    Mark(&'static [u8]),
    /// At the start of a line, with this much of `data:` still to come.
    Field(&'static [u8]),
    Data,
    Other,
}

const MARK: &[u8] = "\u{feff}".as_bytes();
const DATA: &[u8] = b"data:";
const DONE: &[u8] = b"[DONE]";

impl Default for Events {
    fn default() -> Self {
        Self {
            line: Line::Mark(MARK),
            after_cr: false,
            has_data: false,
            done_marker: None,
        }
    }
}

impl Events {
    pub(super) fn is_done(&self) -> bool {
        matches!(self.done_marker, Some([]))
    }

    pub(super) fn feed(&mut self, mut bytes: &[u8], documents: &mut Documents) {
        while !bytes.is_empty() {
            let (text, rest) = split_at_either(bytes, b'\n', b'\r');
            bytes = rest;
            if !text.is_empty() {
                self.after_cr = false;
                self.read(text, documents);
            }
            if let Some(&end) = bytes.split_off_first() {
                if !(self.after_cr && end == b'\n') {
                    self.end_line(documents);
                }
                self.after_cr = end == b'\r';
            }
        }
    }

    fn read(&mut self, mut text: &[u8], documents: &mut Documents) {
        loop {
            self.line = match (self.line, text) {
                (Line::Field([]), _) => {
                    self.done_marker = (!self.has_data).then_some(DONE);
                    if std::mem::replace(&mut self.has_data, true) {
                        documents.feed(b"\n");
                    }
                    Line::Data
                }
                (Line::Other, _) | (_, []) => return,
                (Line::Data, _) => {
                    self.done_marker = self
                        .done_marker
                        .and_then(|rest| rest.strip_prefix(text.trim_ascii()));
                    return documents.feed(text);
                }
                (Line::Mark([next, mark @ ..]), [byte, rest @ ..]) if byte == next => {
                    text = rest;
                    Line::Mark(mark)
                }
                (Line::Mark(_), _) => Line::Field(DATA),
                (Line::Field([next, field @ ..]), [byte, rest @ ..]) if byte == next => {
                    text = rest;
                    Line::Field(field)
                }
                (Line::Field(_), _) => Line::Other,
            };
        }
    }

    fn end_line(&mut self, documents: &mut Documents) {
        let is_blank = matches!(self.line, Line::Field(field) if field.len() == DATA.len());
        if is_blank {
            self.has_data = false;
            documents.restart();
        }
        self.line = Line::Field(DATA);
    }
}
