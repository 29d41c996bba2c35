//! What a request to a language model is for, and at which prices.

use weir_policy::{Llm, TokenPrices};

use super::glob::text_fits;
use super::pairs::query_values;
use super::path::Path;
use super::{Facts, Reading};
use crate::llm::{Prompt, Quote, Work};
use crate::request::{Request, is_upgrade};

/// In segments.
const LONGEST_PREFIX: usize = 12;

impl<R: Request> Facts<'_, R> {
    /// `None` if providers do not bill it. Any usage in its reply has then been charged before.
    fn work(&self) -> Option<Work> {
        let billed = || self.billed(self.path());
        if is_upgrade(self.request) {
            Some(Work::Session)
        } else if matches!(self.method(), b"GET" | b"HEAD" | b"DELETE" | b"OPTIONS") {
            // Some servers take any method for a POST.
            self.request.has_body().then(billed)?
        } else if self.is_free_post() {
            None
        } else {
            billed().or(Some(Work::Unknown))
        }
    }

    fn billed(&self, path: &Path<'_>) -> Option<Work> {
        let mut billed = self.reader.endpoints.billed.iter();
        Some(billed.find(|it| path.is(&it.0, Reading::Generous))?.1)
    }

    /// What comes before a free path must not be a billed one, for a server that routes by prefix.
    fn is_free_post(&self) -> bool {
        let mut free = self.reader.endpoints.free.iter();
        free.find(|it| self.path().is(it, Reading::Strict))
            .is_some_and(|free| {
                let path = self.path().as_key();
                let mut ends = memchr::memrchr_iter(b'/', &path).skip(free.segments.len() - 2);
                let is_billed = |end| self.billed(&Path::of(&path[..end])).is_some();
                !ends.by_ref().take(LONGEST_PREFIX).any(is_billed) && ends.next().is_none()
            })
    }

    /// `None` if it is free.
    pub fn quote(&self, llm: &Llm) -> Option<Quote> {
        let (work, none) = (self.work()?, Prompt::default());
        let content = match work {
            Work::Chat | Work::Generation | Work::Embedding => self.content(),
            _ => None,
        };
        let prompt = content.map_or(&none, |content| &content.prompt);
        let hides_usage = work == Work::Chat && llm.asks_usage && prompt.usage_edit.is_some();
        // Google and Bedrock say so in the path.
        let last = self.path().as_key();
        let last = last
            .rsplit(|byte| b"/:".contains(byte))
            .next()
            .unwrap_or_default();
        Some(Quote {
            work,
            prices: self.prices(llm, work, &prompt.model),
            input: prompt.input,
            max_output: if work == Work::Embedding {
                Some(0)
            } else {
                prompt.max_output
            },
            is_stream: prompt.is_stream
                || (work == Work::Generation
                    && (last.starts_with(b"stream") || last.ends_with(b"stream"))),
            is_background: prompt.is_background,
            hides_usage,
        })
    }

    /// Of the models that the request names, the dearest.
    fn prices(&self, llm: &Llm, work: Work, in_body: &[u8]) -> TokenPrices {
        if llm.prices.is_empty() {
            return llm.default;
        }
        let of = |model: &[u8]| {
            let fitting = llm
                .prices
                .iter()
                .find(|it| text_fits(model, &it.0, self.secret));
            fitting.map_or(llm.default, |it| it.1)
        };
        let path = self.path();
        let in_path = self.reader.endpoints.naming.iter().filter_map(|pattern| {
            let name = path.parameter(pattern, false, "model")?;
            // Google's method follows a colon, as does the version in Bedrock's names.
            let method = memchr::memrchr(b':', name)
                .filter(|at| name.get(at + 1).is_some_and(u8::is_ascii_alphabetic));
            name.get(..method.unwrap_or(name.len()))
        });
        let query = if work == Work::Session {
            path.query
        } else {
            b""
        };
        let named = in_path
            .chain(Some(in_body).filter(|name| !name.is_empty()))
            .map(of);
        (named.chain(query_values(query, "model").map(|name| of(&name))))
            .max_by_key(|prices| (prices.output, prices.input))
            .unwrap_or(llm.default)
    }
}
