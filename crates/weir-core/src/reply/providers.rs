//! Errors as the APIs of LLM providers word them, so that their SDKs show the message.

use serde::Serialize;

use crate::reason::Reason;

#[derive(Serialize)]
struct OpenAi<'a> {
    error: OpenAiError<'a>,
}

#[derive(Serialize)]
struct OpenAiError<'a> {
    message: &'a str,
    r#type: &'a str,
    param: (),
    code: &'a str,
}

#[derive(Serialize)]
struct Anthropic<'a> {
    r#type: &'a str,
    error: AnthropicError<'a>,
}

#[derive(Serialize)]
struct AnthropicError<'a> {
    r#type: &'a str,
    message: &'a str,
}

pub(super) fn openai(status: u16, reason: Reason, message: &str) -> String {
    let (r#type, code) = match status {
        429 => ("rate_limit_error", "rate_limit_exceeded"),
        402 => ("insufficient_quota", "insufficient_quota"),
        500.. => ("server_error", reason.name()),
        _ => ("invalid_request_error", reason.name()),
    };
    let error = OpenAiError {
        message,
        r#type,
        param: (),
        code,
    };
    json_line(&OpenAi { error })
}

pub(super) fn anthropic(status: u16, message: &str) -> String {
    let r#type = match status {
        401 => "authentication_error",
        402 => "billing_error",
        403 => "permission_error",
        404 => "not_found_error",
        413 => "request_too_large",
        429 => "rate_limit_error",
        503 | 529 => "overloaded_error",
        500.. => "api_error",
        _ => "invalid_request_error",
    };
    json_line(&Anthropic {
        r#type: "error",
        error: AnthropicError { r#type, message },
    })
}

pub(super) fn json_line(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default() + "\n"
}
