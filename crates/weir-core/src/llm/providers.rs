//! Where each provider reports usage, as terms like those of `response_json`.

use weir_policy::JsonTerm;

use super::usage::Usage;
use crate::json::Terms;

#[derive(Clone, Copy)]
enum Count {
    Input,
    /// Cached input that `Input` includes.
    CachedWithin,
    /// Cached input that it leaves out.
    CachedApart,
    CacheWrite,
    Output,
}

use Count::{CacheWrite, CachedApart, CachedWithin, Input, Output};

/// Each count is the greatest number at any of its paths.
type Provider = &'static [(Count, &'static [&'static str])];

/// Chat, completions and embeddings. Many other servers copy them.
const OPENAI_CHAT: Provider = &[
    (Input, &["usage.prompt_tokens"]),
    (
        CachedWithin,
        &[
            "usage.prompt_tokens_details.cached_tokens",
            "usage.prompt_cache_hit_tokens",
        ],
    ),
    (Output, &["usage.completion_tokens"]),
];

const OPENAI_RESPONSES: Provider = &[
    (
        Input,
        &["usage.input_tokens", "response.usage.input_tokens"],
    ),
    (
        CachedWithin,
        &[
            "usage.input_tokens_details.cached_tokens",
            "response.usage.input_tokens_details.cached_tokens",
        ],
    ),
    (
        Output,
        &["usage.output_tokens", "response.usage.output_tokens"],
    ),
];

/// `iterations` has every step, of which the other fields leave out compaction. The output in
/// `message.usage` is only that of a stream's first token.
const ANTHROPIC: Provider = &[
    (
        Input,
        &[
            "usage.input_tokens",
            "message.usage.input_tokens",
            "usage.iterations.*.input_tokens",
        ],
    ),
    (
        CachedApart,
        &[
            "usage.cache_read_input_tokens",
            "message.usage.cache_read_input_tokens",
            "usage.iterations.*.cache_read_input_tokens",
        ],
    ),
    (
        CacheWrite,
        &[
            "usage.cache_creation_input_tokens",
            "message.usage.cache_creation_input_tokens",
            "usage.iterations.*.cache_creation_input_tokens",
        ],
    ),
    (
        Output,
        &["usage.output_tokens", "usage.iterations.*.output_tokens"],
    ),
];

const GEMINI: Provider = &[
    (Input, &["usageMetadata.promptTokenCount"]),
    (Input, &["usageMetadata.toolUsePromptTokenCount"]),
    (CachedWithin, &["usageMetadata.cachedContentTokenCount"]),
    (Output, &["usageMetadata.candidatesTokenCount"]),
    (Output, &["usageMetadata.thoughtsTokenCount"]),
];

/// Converse, and the last event of an invoked model's stream.
const BEDROCK: Provider = &[
    (
        Input,
        &[
            "usage.inputTokens",
            "amazon-bedrock-invocationMetrics.inputTokenCount",
        ],
    ),
    (
        CachedApart,
        &[
            "usage.cacheReadInputTokens",
            "amazon-bedrock-invocationMetrics.cacheReadInputTokenCount",
        ],
    ),
    (
        CacheWrite,
        &[
            "usage.cacheWriteInputTokens",
            "amazon-bedrock-invocationMetrics.cacheWriteInputTokenCount",
        ],
    ),
    (
        Output,
        &[
            "usage.outputTokens",
            "amazon-bedrock-invocationMetrics.outputTokenCount",
        ],
    ),
];

/// Llama and Titan, invoked on Bedrock.
const BEDROCK_INVOKED: Provider = &[
    (Input, &["prompt_token_count", "inputTextTokenCount"]),
    (Output, &["generation_token_count", "results.*.tokenCount"]),
];

const OLLAMA: Provider = &[(Input, &["prompt_eval_count"]), (Output, &["eval_count"])];

const PROVIDERS: [Provider; 7] = [
    OPENAI_CHAT,
    OPENAI_RESPONSES,
    ANTHROPIC,
    GEMINI,
    BEDROCK,
    BEDROCK_INVOKED,
    OLLAMA,
];

/// The strings that a model has written, by which a stream without usage is estimated.
pub(crate) const STREAMED_TEXT: [&str; 22] = [
    // OpenAI.
    "choices.*.delta.content",
    "choices.*.delta.reasoning",
    "choices.*.delta.reasoning_content",
    "choices.*.delta.refusal",
    "choices.*.delta.tool_calls.*.function.arguments",
    "choices.*.text",
    "delta",
    // Anthropic and Bedrock.
    "delta.text",
    "delta.thinking",
    "delta.partial_json",
    "delta.toolUse.input",
    "delta.reasoningContent.text",
    "contentBlockDelta.delta.text",
    "generation",
    "outputText",
    "completion",
    // Gemini.
    "candidates.*.content.parts.*.text",
    // Ollama.
    "message.content",
    "message.thinking",
    "response",
    "thinking",
    // A reply that is not streamed, from a server that reports no usage.
    "choices.*.message.content",
];

pub(crate) fn usage_terms() -> Vec<JsonTerm> {
    let split = |path: &&str| path.split('.').map(String::from).collect();
    let term = |(_, paths): &(Count, &[&str])| JsonTerm {
        any: paths.iter().map(split).collect(),
        times: 1.0,
    };
    PROVIDERS.into_iter().flatten().map(term).collect()
}

/// Providers share some names, and a gateway may give two providers' fields at once. So each is read
/// apart, and the first that accounts for the most tokens is taken.
pub(crate) fn reported_usage(terms: &Terms) -> Option<Usage> {
    let (mut best, mut term) = (None::<Usage>, 0);
    for provider in PROVIDERS {
        let (mut usage, mut within) = (None::<Usage>, 0);
        for (count, _) in provider {
            term += 1;
            let Some(tokens) = terms.get(term - 1).map(|tokens| tokens as u64) else {
                continue;
            };
            let usage = usage.get_or_insert_default();
            let sum = match count {
                Input => &mut usage.input,
                CachedWithin => &mut within,
                CachedApart => &mut usage.cached_input,
                CacheWrite => &mut usage.cache_write,
                Output => &mut usage.output,
            };
            *sum = sum.saturating_add(tokens);
        }
        if let Some(usage) = &mut usage {
            let within = within.min(usage.input);
            usage.input -= within;
            usage.cached_input = usage.cached_input.saturating_add(within);
        }
        if usage.map(Usage::tokens) > best.map(Usage::tokens) {
            best = usage;
        }
    }
    best
}
