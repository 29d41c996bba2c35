//! What a reply's JSON documents have said so far.

use std::sync::Arc;

use crate::json::{Paths, Scanner, TermPath, Terms, Visitor};
use crate::llm::TokenCounter;

#[derive(Clone, Copy, Debug)]
pub(super) enum Label {
    Term(TermPath),
    Text,
}

#[derive(Clone, Debug)]
pub(super) struct Documents {
    paths: Arc<Paths<Label>>,
    scanner: Scanner,
    pub found: Found,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Found {
    pub terms: Terms,
    pub text: TokenCounter,
}

impl Documents {
    pub fn new(paths: Arc<Paths<Label>>) -> Self {
        Self {
            paths,
            scanner: Scanner::default(),
            found: Found::default(),
        }
    }

    /// Abandons the current document. Numbers already seen stay.
    pub fn restart(&mut self) {
        self.scanner.restart();
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        self.scanner.feed(&self.paths, bytes, &mut self.found);
    }
}

impl Visitor<Label> for Found {
    #[inline]
    fn document(&mut self) {
        self.terms.begin_document();
    }

    fn number(&mut self, labels: &[Label], value: f64) {
        for label in labels {
            if let Label::Term(path) = label {
                self.terms.record(*path, value);
            }
        }
    }

    fn text(&mut self, labels: &[Label], piece: &[u8], is_last: bool) {
        if let [Label::Text] = labels {
            self.text.feed(piece);
            if is_last {
                self.text.end_string();
            }
        }
    }
}
