//! How `refusal` and `cors` are written.

use weir_yaml::{Errors, FromYaml, Named, Node, OneOrMany, Shape, Value, choice, record, to_json};

use super::request::{Fault, HeaderName, fault, read_text};
use crate::template::split_name;
use crate::{OriginPattern, RefusalBody};

record! {
    /// A refusal in your own words. `$limit`, `$detail`, `$retry_after` and `$status` are filled in.
    pub struct OwnRefusal {
        /// Text, or a mapping or list that is sent as JSON. Default: the body that it would have had.
        optional body: BodyTemplate,
        /// Headers to add, or to replace Weir's own with.
        optional headers: Named<HeaderName, String>,
    }

    /// Lets pages of other origins read Weir's own replies.
    pub struct Cors {
        /// Such as `https://app.example.com`, `https://*.example.com` or `*`.
        required origins: OneOrMany<OriginPattern>,
    }
}

choice!(RefusalBody, "format", {
    "problem" => RefusalBody::Problem, "`application/problem+json`.";
    "openai" => RefusalBody::OpenAi, "An error as OpenAI's API words it.";
    "anthropic" => RefusalBody::Anthropic, "An error as Anthropic's API words it.";
});

pub enum Refusal {
    Named(RefusalBody),
    Own(Box<OwnRefusal>),
}

impl FromYaml for Refusal {
    fn read(node: &Node, errors: &mut Errors) -> Option<Self> {
        match node.value {
            Value::Map(_) => OwnRefusal::read(node, errors).map(|own| Self::Own(own.into())),
            _ => RefusalBody::read(node, errors).map(Self::Named),
        }
    }

    fn shape() -> Shape {
        Shape::AnyOf(vec![RefusalBody::shape(), OwnRefusal::shape()])
    }
}

pub struct BodyTemplate {
    pub text: String,
    /// Whether it was written as a mapping or a list.
    pub is_structured: bool,
}

impl FromYaml for BodyTemplate {
    fn read(node: &Node, errors: &mut Errors) -> Option<Self> {
        let (text, is_structured) = match node.value {
            Value::Map(_) | Value::List(_) => (to_json(node, is_placeholder), true),
            _ => (errors.scalar("text or a mapping", node)?.to_owned(), false),
        };
        Some(Self {
            text,
            is_structured,
        })
    }

    fn shape() -> Shape {
        Shape::AnyOf(vec![Shape::Text, Shape::Collection])
    }
}

/// A value that is only a placeholder is left unquoted, so that a number stays one.
fn is_placeholder(text: &str) -> bool {
    let name = text.strip_prefix('$').and_then(split_name);
    name.is_some_and(|(_, rest)| rest.is_empty())
}

impl FromYaml for OriginPattern {
    fn read(node: &Node, errors: &mut Errors) -> Option<Self> {
        read_text(node, errors, origin)
    }

    fn shape() -> Shape {
        Shape::Text
    }
}

fn origin(text: &str) -> Result<OriginPattern, Fault> {
    if text == "*" {
        return Ok(OriginPattern::Any);
    }
    let text = text.strip_suffix('/').unwrap_or(text).to_ascii_lowercase();
    let is_of = |part: &str, others: &[u8]| {
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || others.contains(&byte);
        !part.is_empty() && part.bytes().all(allowed)
    };
    let Some((scheme, host)) = text.split_once("://").filter(|it| is_of(it.0, b"+-.")) else {
        return fault(
            "is not an origin",
            "start with the scheme, as in `https://app.example.com`",
        );
    };
    let host = match scheme {
        "http" => host.strip_suffix(":80"),
        "https" => host.strip_suffix(":443"),
        _ => None,
    }
    .unwrap_or(host);
    match host.strip_prefix("*.") {
        None if is_of(host, b"-_.:[]") => Ok(OriginPattern::Exact(format!("{scheme}://{host}"))),
        Some(parent) if is_of(parent, b"-_.:") => Ok(OriginPattern::Subdomains(
            format!("{scheme}://"),
            format!(".{parent}"),
        )),
        _ => fault(
            "is not an origin",
            "write a scheme, an ASCII host and perhaps a port, with no path; a wildcard goes only \
             at the start of the host",
        ),
    }
}
