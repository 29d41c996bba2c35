//! What each of the providers' paths does. A gateway may put any prefix before them.

use weir_policy::{PathPattern, path_glob};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Work {
    /// OpenAI's chat, whose stream has no usage unless it is asked for.
    Chat,
    Generation,
    /// It has input and no output.
    Embedding,
    /// Any other POST. Its body is not read, but its reply is.
    Unknown,
    /// A WebSocket.
    Session,
}

const ENDPOINTS: [(Work, &[&str]); 3] = [
    (Work::Chat, &["/**/completions"]),
    (
        Work::Generation,
        &[
            // OpenAI, Anthropic.
            "/**/responses",
            "/**/responses/compact",
            "/**/messages",
            // Gemini, and Anthropic on Vertex.
            "/**/*:generateContent",
            "/**/*:streamGenerateContent",
            "/**/*:rawPredict",
            "/**/*:streamRawPredict",
            // Bedrock.
            "/**/converse",
            "/**/converse-stream",
            "/**/invoke",
            "/**/invoke-with-response-stream",
            // Ollama.
            "/**/api/chat",
            "/**/api/generate",
        ],
    ),
    (
        Work::Embedding,
        &[
            "/**/embeddings",
            "/**/*:embedContent",
            "/**/*:batchEmbedContents",
            "/**/api/embed",
        ],
    ),
];

/// The POSTs that providers do not bill.
const FREE: [&str; 13] = [
    "/**/responses/input_tokens",
    "/**/responses/{id}/cancel",
    "/**/batches/{id}/cancel",
    "/**/moderations",
    "/**/files",
    "/**/threads/{id}/messages",
    "/**/messages/count_tokens",
    "/**/*:countTokens",
    "/**/count-tokens:rawPredict",
    "/**/count-tokens",
    "/**/api/show",
    "/**/tokenize",
    "/**/detokenize",
];

/// Paths that name the model, whatever the body says: Azure's, Google's and Bedrock's.
const NAMING: [&str; 5] = [
    "/**/deployments/{model}/chat/completions",
    "/**/deployments/{model}/*",
    "/**/models/{model}",
    "/**/model/{model}/*",
    "/**/engines/{model}/*",
];

#[derive(Debug, Default)]
pub(crate) struct Endpoints {
    pub billed: Vec<(PathPattern, Work)>,
    pub free: Vec<PathPattern>,
    /// Each has a `{model}`.
    pub naming: Vec<PathPattern>,
}

impl Endpoints {
    pub fn new() -> Self {
        let billed = ENDPOINTS.into_iter().flat_map(|(work, paths)| {
            (paths.iter()).filter_map(move |path| Some((path_glob(path)?, work)))
        });
        Self {
            billed: billed.collect(),
            free: FREE.into_iter().filter_map(path_glob).collect(),
            naming: NAMING.into_iter().filter_map(path_glob).collect(),
        }
    }
}

#[test]
fn every_path_is_a_glob() {
    let paths = ENDPOINTS
        .iter()
        .flat_map(|it| it.1)
        .chain(&FREE)
        .chain(&NAMING);
    paths.for_each(|path| assert!(path_glob(path).is_some(), "{path}"));
}
