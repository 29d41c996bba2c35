//! Reads a cost out of a JSON or event-stream reply as it passes.
//!
//! A reply may be far larger than the filter's memory and must not be held back, so this is no
//! parser: it follows the few members that lead to a cost and only counts brackets elsewhere. It
//! does not validate, and its memory depends on the policy alone.

mod document;
mod events;
mod number;
mod paths;
mod search;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use weir_policy::Amount;

use document::Documents;
use events::Events;
pub use paths::JsonPaths;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    /// One document, or several in a row. The elements of a top-level array are documents too.
    Json,
    /// Server-sent events, each with a document as its data.
    EventStream,
}

#[derive(Clone, Debug)]
pub struct JsonScanner {
    events: Option<Events>,
    documents: Documents,
}

impl JsonScanner {
    pub fn new(paths: Arc<JsonPaths>, framing: Framing) -> Self {
        Self {
            events: (framing == Framing::EventStream).then(Events::default),
            documents: Documents::new(paths),
        }
    }

    /// Takes the next piece of the body, which may be cut anywhere.
    pub fn feed(&mut self, bytes: &[u8]) {
        match &mut self.events {
            Some(events) => events.feed(bytes, &mut self.documents),
            None => self.documents.feed(bytes),
        }
    }

    /// Whether the last event is OpenAI's `[DONE]`. Its clients hang up on reading that.
    pub fn is_done(&self) -> bool {
        self.events.as_ref().is_some_and(Events::is_done)
    }

    /// The sum of the terms so far, or `None` if none has seen a number of zero or more.
    pub fn total(&self) -> Option<Amount> {
        let sum = self.documents.terms().reduce(|sum, term| sum + term)?;
        Amount::from_f64(sum)
    }
}
