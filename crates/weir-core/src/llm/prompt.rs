//! What a request to a model says of its cost, under each provider's names.

use std::ops::Range;

use super::tokens::estimate_tokens;
use crate::json::stated_number;

#[derive(Clone, Copy, Debug)]
pub(crate) enum PromptField {
    Model,
    MaxOutput,
    /// How many answers it asks for.
    Choices,
    Stream,
    Background,
    StreamOptions,
    IncludeUsage,
    Input,
    Message,
    /// A part of the input whose length says nothing of its tokens.
    Media,
}

use PromptField::{
    Background, Choices, IncludeUsage, Input, MaxOutput, Media, Message, Model, Stream,
    StreamOptions,
};

const FIELDS: [(PromptField, &[&str]); 10] = [
    (Model, &["model"]),
    (
        MaxOutput,
        &[
            "max_tokens",
            "max_completion_tokens",
            "max_output_tokens",
            "generationConfig.maxOutputTokens",
            "generation_config.max_output_tokens",
            "inferenceConfig.maxTokens",
            "max_gen_len",
            "options.num_predict",
        ],
    ),
    (
        Choices,
        &[
            "n",
            "best_of",
            "generationConfig.candidateCount",
            "generation_config.candidate_count",
        ],
    ),
    (Stream, &["stream"]),
    (Background, &["background"]),
    (StreamOptions, &["stream_options"]),
    (IncludeUsage, &["stream_options.include_usage"]),
    (
        Input,
        &[
            "messages",
            "input",
            "prompt",
            "system",
            "instructions",
            "tools",
            "functions",
            "response_format",
            "contents",
            "content",
            "requests",
            "systemInstruction",
            "system_instruction",
            "toolConfig",
            "inputText",
        ],
    ),
    (
        Message,
        &["messages.*.role", "input.*.role", "contents.*.role"],
    ),
    (
        Media,
        &[
            "messages.*.content.*.image_url",
            "messages.*.content.*.input_audio",
            "messages.*.content.*.file",
            "messages.*.content.*.source",
            "messages.*.content.*.content.*.source",
            "messages.*.content.*.image",
            "messages.*.content.*.document",
            "messages.*.content.*.video",
            "messages.*.images.*",
            "input.*.content.*.image_url",
            "input.*.content.*.file_data",
            "input.*.output.image_url",
            "input.*.encrypted_content",
            "contents.*.parts.*.inlineData",
            "contents.*.parts.*.inline_data",
        ],
    ),
];

/// About what a picture costs.
const TOKENS_PER_MEDIUM: u64 = 1_000;
/// How many more tokens a message's JSON has than a model's own framing of it.
const FRAMING_PER_MESSAGE: u64 = 3;

impl PromptField {
    pub fn all() -> impl Iterator<Item = (&'static str, Self)> {
        (FIELDS.into_iter()).flat_map(|(field, paths)| paths.iter().map(move |path| (*path, field)))
    }
}

/// Replaces some bytes of a body.
#[derive(Clone, Debug)]
pub(crate) struct Edit(Range<usize>, &'static str);

impl Edit {
    pub fn apply(&self, body: &mut Vec<u8>) {
        body.reserve_exact(self.1.len());
        body.splice(self.0.clone(), self.1.bytes());
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Prompt {
    pub model: Vec<u8>,
    pub input: u64,
    pub max_output: Option<u64>,
    pub is_stream: bool,
    pub is_background: bool,
    /// What makes a chat's stream end with its usage, if it would not.
    pub usage_edit: Option<Edit>,
}

#[derive(Default)]
pub(crate) struct PromptReader<'a> {
    pub model: Option<&'a [u8]>,
    /// Whether `model` was given twice, with different values.
    pub has_two_models: bool,
    max_output: Option<u64>,
    choices: u64,
    is_background: bool,
    /// Where its `true` ends.
    stream: Option<usize>,
    stream_options: Option<Range<usize>>,
    include_usage: Option<Range<usize>>,
    texts: Vec<&'a [u8]>,
    /// Those of the input that is being read.
    media: Vec<Range<usize>>,
    media_count: u64,
    messages: u64,
}

impl<'a> PromptReader<'a> {
    /// Of a repeated field, the dearest value counts.
    pub fn read(&mut self, field: PromptField, body: &'a [u8], span: Range<usize>) {
        let text = |span: Range<usize>| body.get(span).unwrap_or_default();
        let value = text(span.clone());
        match field {
            Model => self.has_two_models |= self.model.replace(value).is_some_and(|it| it != value),
            MaxOutput => self.max_output = self.max_output.max(count(value)),
            Choices => self.choices = self.choices.max(count(value).unwrap_or_default()),
            Stream => self.stream = (value == b"true").then_some(span.end),
            Background => self.is_background |= !matches!(value, b"false" | b"null"),
            StreamOptions => {
                self.include_usage.take_if(|it| it.start < span.start);
                self.stream_options = Some(span);
            }
            IncludeUsage => self.include_usage = Some(span),
            Message => self.messages += 1,
            Media if value == b"null" => {}
            Media => {
                self.media_count += 1;
                // A short one is left among the text, so that the list stays short.
                self.media.extend(Some(span).filter(|it| it.len() > 256));
            }
            Input => {
                let mut start = span.start;
                for medium in self.media.drain(..) {
                    self.texts.push(text(start..medium.start));
                    start = medium.end;
                }
                self.texts.push(text(start..span.end));
            }
        }
    }

    /// Leaves `model` for the caller to unescape.
    pub fn finish(self, body: &[u8]) -> Prompt {
        let text = estimate_tokens(&self.texts);
        let framing = (self.messages * FRAMING_PER_MESSAGE).min(text / 2);
        Prompt {
            model: Vec::new(),
            input: text - framing + self.media_count * TOKENS_PER_MEDIUM,
            max_output: (self.max_output).map(|most| most.saturating_mul(self.choices.max(1))),
            is_stream: self.stream.is_some(),
            is_background: self.is_background,
            usage_edit: self.usage_edit(body),
        }
    }

    fn usage_edit(&self, body: &[u8]) -> Option<Edit> {
        let after_stream = self.stream?;
        if let Some(span) = self.include_usage.clone() {
            return matches!(body.get(span.clone())?, b"false" | b"null")
                .then_some(Edit(span, "true"));
        }
        let Some(span) = self.stream_options.clone() else {
            let options = r#","stream_options":{"include_usage":true}"#;
            return Some(Edit(after_stream..after_stream, options));
        };
        match body.get(span.clone())? {
            [b'{', rest @ ..] if rest.trim_ascii() != b"}" => Some(Edit(
                span.start..span.start + 1,
                r#"{"include_usage":true,"#,
            )),
            [b'{', ..] | b"null" => Some(Edit(span, r#"{"include_usage":true}"#)),
            _ => None,
        }
    }
}

/// To some servers, 0 or -1 means no maximum.
fn count(value: &[u8]) -> Option<u64> {
    stated_number(value)
        .map(|number| number as u64)
        .filter(|count| *count > 0)
}
