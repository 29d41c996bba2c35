//! Reads a cost out of a reply as it passes, in any of the framings that carry JSON.

#[cfg(test)]
mod tests;

use std::sync::Arc;

use weir_policy::{Amount, JsonTerm};

use super::documents::{Documents, Label};
use super::events::Events;
use super::frames::Frames;
use crate::fine::FineAmount;
use crate::json::{Paths, TermPath, Terms};
use crate::request::Headers;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    /// One document, or several in a row. The elements of a top-level array are documents too.
    Json,
    /// Server-sent events, each with a document as its data.
    EventStream,
    /// AWS's binary messages, each with a document as its payload.
    AwsEventStream,
}

pub(super) fn has_type(response: &impl Headers, wanted: &str) -> bool {
    let media_type = response
        .first("content-type")
        .and_then(|it| it.get(..wanted.len()));
    media_type.is_some_and(|it| it.eq_ignore_ascii_case(wanted.as_bytes()))
}

impl Framing {
    /// `None` for a compressed body, in which any match would be chance.
    pub(super) fn of(response: &impl Headers) -> Option<Self> {
        let mut codings = response.all("content-encoding");
        if codings.any(|coding| !coding.eq_ignore_ascii_case(b"identity")) {
            None
        } else if has_type(response, "text/event-stream") {
            Some(Self::EventStream)
        } else if has_type(response, "application/vnd.amazon.eventstream") {
            Some(Self::AwsEventStream)
        } else {
            Some(Self::Json)
        }
    }
}

/// Built once for each cost and shared by its replies.
#[derive(Debug)]
pub struct JsonPaths {
    tree: Arc<Paths<Label>>,
    times: Vec<f64>,
}

impl JsonPaths {
    pub fn new(terms: &[JsonTerm]) -> Self {
        Self::with_texts(terms, &[])
    }

    /// Also counts the tokens of the strings at the dotted paths of `texts`.
    pub(super) fn with_texts(terms: &[JsonTerm], texts: &[&str]) -> Self {
        let mut tree = Paths::default();
        TermPath::all(terms).for_each(|(path, term)| tree.add(path, Label::Term(term)));
        (texts.iter()).for_each(|path| tree.add(path.split('.'), Label::Text));
        Self {
            tree: Arc::new(tree),
            times: terms.iter().map(|term| term.times).collect(),
        }
    }
}

#[derive(Clone, Debug)]
enum Unframer {
    None,
    Events(Events),
    Frames(Frames),
}

#[derive(Clone, Debug)]
pub struct JsonScanner {
    paths: Arc<JsonPaths>,
    unframer: Unframer,
    documents: Documents,
}

impl JsonScanner {
    pub fn new(paths: Arc<JsonPaths>, framing: Framing) -> Self {
        Self {
            unframer: match framing {
                Framing::Json => Unframer::None,
                Framing::EventStream => Unframer::Events(Events::default()),
                Framing::AwsEventStream => Unframer::Frames(Frames::default()),
            },
            documents: Documents::new(paths.tree.clone()),
            paths,
        }
    }

    /// Takes the next piece of the body, which may be cut anywhere.
    pub fn feed(&mut self, bytes: &[u8]) {
        match &mut self.unframer {
            Unframer::None => self.documents.feed(bytes),
            Unframer::Events(events) => events.feed(bytes, &mut self.documents),
            Unframer::Frames(frames) => frames.feed(bytes, &mut self.documents),
        }
    }

    /// Whether the last event is OpenAI's `[DONE]`. Its clients hang up on reading that.
    pub fn is_done(&self) -> bool {
        matches!(&self.unframer, Unframer::Events(events) if events.is_done())
    }

    /// The sum of the terms so far, or `None` if none has seen a number of zero or more.
    pub fn total(&self) -> Option<Amount> {
        self.fine_total().map(FineAmount::rounded)
    }

    pub(super) fn fine_total(&self) -> Option<FineAmount> {
        let total = self.terms().total(self.paths.times.iter().copied());
        total.map(FineAmount::from_f64)
    }

    pub(super) fn terms(&self) -> &Terms {
        &self.documents.found.terms
    }

    pub(super) fn text_tokens(&self) -> u64 {
        self.documents.found.text.tokens()
    }
}
