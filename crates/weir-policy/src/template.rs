//! Text with placeholders such as `$detail`, each escaped for where it stands.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// All but RFC 3986's unreserved characters.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

/// What a refusal's placeholders stand for.
#[derive(Clone, Copy, Debug)]
pub struct Placeholders<'a> {
    /// Absent if no limit refused, as when the request is malformed.
    pub limit: Option<&'a str>,
    pub detail: &'a str,
    /// In seconds; absent if no retry can help.
    pub retry_after: Option<u64>,
    pub status: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Placeholder {
    Limit,
    Detail,
    RetryAfter,
    Status,
}

const PLACEHOLDERS: [(&str, Placeholder); 4] = [
    ("limit", Placeholder::Limit),
    ("detail", Placeholder::Detail),
    ("retry_after", Placeholder::RetryAfter),
    ("status", Placeholder::Status),
];

/// The language that a template is written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Language {
    Plain,
    Json,
    Markup,
    Url,
}

#[derive(Clone, Debug, PartialEq)]
enum Piece {
    Text(String),
    Value {
        placeholder: Placeholder,
        /// Whether it stands inside a JSON string.
        is_quoted: bool,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Template {
    language: Language,
    pieces: Vec<Piece>,
}

impl Language {
    pub fn of_media_type(content_type: &str) -> Self {
        let media_type = content_type.split(';').next().unwrap_or_default();
        let media_type = media_type.trim().to_ascii_lowercase();
        match media_type.rsplit(['/', '+']).next() {
            Some("json") => Self::Json,
            Some("html" | "xml") => Self::Markup,
            Some("x-www-form-urlencoded") => Self::Url,
            _ => Self::Plain,
        }
    }
}

impl Template {
    pub(crate) fn names() -> impl Iterator<Item = &'static str> + Clone {
        PLACEHOLDERS.iter().map(|known| known.0)
    }

    /// Fails with a name that is no placeholder's.
    pub(crate) fn parse(mut text: &str, language: Language) -> Result<Self, &str> {
        let (mut pieces, mut is_quoted) = (Vec::new(), false);
        while let Some((before, after)) = text.split_once('$') {
            is_quoted ^= count_quotes(before) % 2 == 1;
            pieces.push(Piece::Text(before.into()));
            let Some((name, rest)) = split_name(after) else {
                pieces.push(Piece::Text("$".into()));
                text = after.strip_prefix('$').unwrap_or(after);
                continue;
            };
            let known = PLACEHOLDERS.iter().find(|known| known.0 == name);
            pieces.push(Piece::Value {
                placeholder: known.ok_or(name)?.1,
                is_quoted,
            });
            text = rest;
        }
        pieces.push(Piece::Text(text.into()));
        Ok(Self { language, pieces })
    }

    pub fn render(&self, values: &Placeholders<'_>) -> String {
        let mut text = String::new();
        for piece in &self.pieces {
            match *piece {
                Piece::Text(ref literal) => text.push_str(literal),
                Piece::Value {
                    placeholder,
                    is_quoted,
                } => text.push_str(&self.escape(placeholder, is_quoted, values)),
            }
        }
        text
    }

    fn escape(
        &self,
        placeholder: Placeholder,
        is_quoted: bool,
        values: &Placeholders<'_>,
    ) -> String {
        let (value, is_number) = match placeholder {
            Placeholder::Limit => (values.limit.map(str::to_owned), false),
            Placeholder::Detail => (Some(values.detail.to_owned()), false),
            Placeholder::RetryAfter => (values.retry_after.map(|it| it.to_string()), true),
            Placeholder::Status => (Some(values.status.to_string()), true),
        };
        match (self.language, value) {
            (Language::Json, None) if !is_quoted => "null".into(),
            (_, None) => String::new(),
            (_, Some(number)) if is_number => number,
            (Language::Plain, Some(text)) => text,
            (Language::Url, Some(text)) => utf8_percent_encode(&text, RESERVED).to_string(),
            (Language::Markup, Some(text)) => ['&', '<', '>', '"', '\'']
                .into_iter()
                .fold(text, |text, special| {
                    text.replace(special, &format!("&#{};", u32::from(special)))
                }),
            (Language::Json, Some(text)) => {
                let string = json_string(&text);
                match is_quoted {
                    true => string[1..string.len() - 1].into(),
                    false => string,
                }
            }
        }
    }
}

fn json_string(text: &str) -> String {
    serde_json::to_string(text).unwrap_or_else(|_| "\"\"".into())
}

/// The placeholder's name that follows a `$`, and the text after it.
pub(crate) fn split_name(text: &str) -> Option<(&str, &str)> {
    if let Some(braced) = text.strip_prefix('{') {
        return braced.split_once('}');
    }
    let ends = |it: char| !it.is_ascii_alphanumeric() && it != '_';
    text.starts_with(|it: char| it.is_ascii_alphabetic())
        .then(|| text.split_at(text.find(ends).unwrap_or(text.len())))
}

/// Those that open or close a JSON string.
fn count_quotes(text: &str) -> usize {
    let (mut bytes, mut count) = (text.bytes(), 0);
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => count += 1,
            _ => {}
        }
    }
    count
}
