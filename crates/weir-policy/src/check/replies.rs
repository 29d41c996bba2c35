//! `refusal`, at the top or on a limit.

use serde::de::IgnoredAny;
use weir_yaml::{Errors, Field, Place, Spanned, quote};

use crate::syntax::{self, BodyTemplate};
use crate::template::Language;
use crate::{Placeholders, RefusalBody, RefusalFormat, Template};

const LONGEST_BODY: usize = 64 * 1024;
/// Well under what proxies and clients accept.
const LONGEST_HEADERS: usize = 8 * 1024;
/// Envoy frames the reply.
const FRAMING: [&str; 7] = [
    "connection",
    "content-encoding",
    "content-length",
    "keep-alive",
    "te",
    "transfer-encoding",
    "upgrade",
];
const HOLD_URLS: [&str; 4] = ["location", "content-location", "link", "refresh"];

/// A block of headers alone keeps the body of `base`.
pub fn refusal(
    written: &Field<syntax::Refusal>,
    base: &RefusalFormat,
    errors: &mut Errors,
) -> Option<RefusalFormat> {
    let own = match written.get()? {
        syntax::Refusal::Own(own) => own,
        syntax::Refusal::Named(body) => {
            return Some(RefusalFormat {
                body: body.clone(),
                headers: Vec::new(),
            });
        }
    };
    if own.body.key.or(own.headers.key).is_none() {
        errors.at(own.place, "`refusal` needs `body` or `headers`");
    }
    let (mut headers, mut content_type, mut length) = (Vec::new(), None, 0);
    for (name, value) in own.headers.items() {
        let (place, name, value) = (name.place, name.0.as_str(), value.as_ref()?);
        length += name.len() + value.len();
        if FRAMING.contains(&name) || name.starts_with(':') {
            errors.at(place, format!("a refusal cannot set {}", quote(name)));
        } else if !value.bytes().all(|it| it == b' ' || it.is_ascii_graphic()) {
            errors.at(place, "a header's value is one line of printable ASCII");
        } else if name == "content-type" && own.body.key.is_some() {
            content_type = Some(value.as_str());
        } else {
            let language = match HOLD_URLS.contains(&name) {
                true => Language::Url,
                false => Language::Plain,
            };
            headers.extend(template(value, language, place, errors).map(|it| (name.into(), it)));
        }
    }
    if length > LONGEST_HEADERS {
        errors.at(own.place, "a refusal's own headers are at most 8 KiB");
    }
    let body = match &own.body.value {
        Some(written) => body(written, content_type, errors)?,
        None => base.body.clone(),
    };
    Some(RefusalFormat { body, headers })
}

fn body(
    written: &Spanned<BodyTemplate>,
    content_type: Option<&str>,
    errors: &mut Errors,
) -> Option<RefusalBody> {
    let (text, place) = (&written.text, written.place);
    if text.len() > LONGEST_BODY {
        errors.at(place, "a refusal's body is at most 64 KiB");
        return None;
    }
    let content_type = content_type.unwrap_or(match text.trim_start().bytes().next() {
        Some(b'{' | b'[') => "application/json",
        Some(b'<') => "text/html; charset=utf-8",
        _ => "text/plain; charset=utf-8",
    });
    let language = Language::of_media_type(content_type);
    if written.is_structured && language != Language::Json {
        let message = format!("this body is sent as JSON, not as {}", quote(content_type));
        errors.at(place, message).help("write the body as text");
    }
    let template = template(text, language, place, errors)?;
    let example = |is_known: bool| Placeholders {
        limit: is_known.then_some("limit"),
        detail: "Detail.",
        retry_after: is_known.then_some(1),
        status: 429,
    };
    let read = |is_known| serde_json::from_str::<IgnoredAny>(&template.render(&example(is_known)));
    if language == Language::Json
        && let Err(error) = read(true).and(read(false))
    {
        let error = errors.at(place, format!("this body is not JSON: {error}"));
        error.help("mend it, or give another `content-type` under `headers`");
    }
    Some(RefusalBody::Own {
        content_type: content_type.into(),
        template,
    })
}

fn template(text: &str, language: Language, place: Place, errors: &mut Errors) -> Option<Template> {
    let report = |name: &str| {
        let names = Vec::from_iter(Template::names().map(|name| format!("`${name}`")));
        let message = format!("unknown placeholder {}", quote(&format!("${name}")));
        let help = format!("write one of {}, or `$$` for a `$`", names.join(", "));
        errors.at(place, message).help(help);
    };
    Template::parse(text, language).map_err(report).ok()
}
