//! A language model's reply, read once for all the costs that charge its tokens.

use std::sync::{Arc, LazyLock};

use super::scanner::{Framing, JsonPaths, JsonScanner, has_type};
use super::usage_filter::UsageFilter;
use crate::llm::{Quote, STREAMED_TEXT, Usage, Work, reported_usage, usage_terms};
use crate::request::Headers;
use crate::response;

static PATHS: LazyLock<Arc<JsonPaths>> =
    LazyLock::new(|| Arc::new(JsonPaths::with_texts(&usage_terms(), &STREAMED_TEXT)));

#[derive(Debug)]
pub(super) struct LlmReply {
    quote: Quote,
    pub scanner: Option<JsonScanner>,
    pub filter: Option<UsageFilter>,
    is_error: bool,
}

pub(super) enum Tokens {
    Reported(Usage),
    Estimated(Usage),
    /// The model may have done all that it was allowed to.
    Unknown,
}

impl LlmReply {
    pub fn new(quote: Quote) -> Self {
        Self {
            quote,
            scanner: None,
            filter: None,
            is_error: false,
        }
    }

    pub fn hide_usage(&mut self) {
        self.quote.hides_usage = true;
    }

    pub fn is_read(&self) -> bool {
        self.quote.work != Work::Session
    }

    pub fn start(&mut self, response: &impl Headers) {
        self.is_error = response::status(response) >= 300;
        let Some(framing) = Framing::of(response).filter(|_| self.is_read()) else {
            self.quote.is_stream = false;
            return;
        };
        self.quote.is_stream |=
            framing != Framing::Json || has_type(response, "application/x-ndjson");
        self.scanner = Some(JsonScanner::new(PATHS.clone(), framing));
        if self.quote.hides_usage && framing == Framing::EventStream {
            self.filter = Some(UsageFilter::default());
        }
    }

    pub fn tokens(&self, is_whole: bool) -> Tokens {
        let quote = &self.quote;
        let reported = (self.scanner.as_ref()).and_then(|it| reported_usage(it.terms()));
        let written = self.scanner.as_ref().map_or(0, JsonScanner::text_tokens);
        let mut usage = reported.unwrap_or_default();
        // Some servers report zeros until the end.
        let has_output = usage.output > 0 || (is_whole && written == 0 && usage.tokens() > 0);
        // Gemini's count is of the output so far, and an unstreamed reply comes when all is done.
        let stops_with_caller = quote.is_stream && !quote.is_background;
        if has_output || (reported.is_none() && self.is_error) {
            return Tokens::Reported(usage);
        } else if !(stops_with_caller || (is_whole && written > 0)) {
            return match reported {
                Some(usage) if is_whole && !quote.is_background => Tokens::Reported(usage),
                _ => Tokens::Unknown,
            };
        }
        if usage.all_input() == 0 {
            usage.input = quote.input;
        }
        usage.output = written;
        Tokens::Estimated(usage)
    }
}
