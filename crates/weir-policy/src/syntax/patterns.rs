//! Paths and values in a match: plain, `{ exact: … }`, `{ glob: … }` or `{ digest: … }`. A plain one
//! with a `*` is an error, since it could mean either.

use std::collections::HashSet;

use weir_yaml::{Errors, FromYaml, Node, Shape, Value, record};

use super::request::{Fault, fault, is_token, read_text};
use crate::{Digest, Glob, PathPattern, Segment, TextPattern};

record! {
    /// Text to compare, by exactly one of these fields.
    struct Pattern {
        /// `*` stands for any characters. In a path it stays within a segment, and `**` stands for
        /// any number of segments. `\` makes the next character literal.
        optional glob: Text,
        /// Every character is literal.
        optional exact: Text,
    }

    /// A secret value, named without stating it.
    struct Secret {
        /// What `weir digest` prints for the value, or what logs show after the `#`.
        required digest: Digest,
    }
}

/// A node that is read once it is known how.
struct Text(Node);

impl FromYaml for Text {
    fn read(node: &Node, errors: &mut Errors) -> Option<Self> {
        String::read(node, errors).map(|_| Self(node.clone()))
    }

    fn shape() -> Shape {
        Shape::Text
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Plain,
    Exact,
    Glob,
}

/// How the text was written, and its node.
fn read_form(node: &Node, errors: &mut Errors) -> Option<(Form, Node)> {
    let Value::Map(_) = node.value else {
        return Some((Form::Plain, Text::read(node, errors)?.0));
    };
    let Pattern { glob, exact, place } = Pattern::read(node, errors)?;
    match (glob.key, exact.key) {
        (Some(_), None) => Some((Form::Glob, glob.value?.value.0)),
        (None, Some(_)) => Some((Form::Exact, exact.value?.value.0)),
        _ => {
            errors.at(place, "expected exactly one of `glob` and `exact`");
            None
        }
    }
}

fn text_or_pattern() -> Shape {
    Shape::AnyOf(vec![Shape::Text, Pattern::shape()])
}

/// The help for a plain text that holds a `*`.
fn glob_or_exact(text: &str) -> String {
    let text = if text.len() <= 64 { text } else { "…" };
    format!(
        "write `{{ glob: {text:?} }}` for a wildcard, or `{{ exact: {text:?} }}` for a literal `*`"
    )
}

/// Gives a `literal` if it holds no wildcard.
fn glob<T>(text: &str, literal: fn(String) -> T, glob: fn(Glob) -> T) -> Result<T, Fault> {
    let (mut parts, mut part) = (Vec::new(), String::new());
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        match character {
            '*' => parts.push(std::mem::take(&mut part)),
            '\\' => match characters.next() {
                Some(escaped) => part.push(escaped),
                None => return fault("ends in a backslash", r"write `\\` for a literal one"),
            },
            // Other globs give these a meaning, so taking them literally would hide a slip.
            '?' | '[' | '{' => {
                let help = format!(
                    r"the only wildcard is `*`; write a list for alternatives, or `\{character}` for the character"
                );
                return fault("is not a glob", help);
            }
            _ => part.push(character),
        }
    }
    let mut parts = parts.into_iter();
    Ok(match parts.next() {
        None => literal(part),
        Some(start) => glob(Glob {
            start,
            middle: parts.filter(|part| !part.is_empty()).collect(),
            end: part,
        }),
    })
}

/// A model's name, or a glob of names.
pub struct ModelName(pub TextPattern);

impl FromYaml for ModelName {
    fn read(node: &Node, errors: &mut Errors) -> Option<Self> {
        let read = |text: &str| glob(text, TextPattern::Exact, TextPattern::Glob);
        read_text(node, errors, read).map(Self)
    }

    fn shape() -> Shape {
        Shape::Text
    }
}

pub fn path_glob(text: &str) -> Option<PathPattern> {
    path(text, Form::Glob).ok()
}

/// What a key's value may be. Any of the patterns will do.
pub struct KeyValue(pub Vec<TextPattern>);

/// The same for a route's name, which is no secret.
pub struct RouteName(pub Vec<TextPattern>);

/// The texts that a value under a match's `keys` stands for. A bare `2.0` is either a version or a 2
/// that went through protobuf, so it stands for both.
pub fn key_spellings(node: &Node) -> impl Iterator<Item = &str> {
    let whole = match &node.value {
        Value::Scalar {
            text,
            quoted: false,
        } => text.strip_suffix(".0"),
        _ => None,
    };
    let whole = whole.filter(|whole| whole.parse::<i64>().is_ok());
    node.text().into_iter().chain(whole)
}

impl FromYaml for Digest {
    fn read(node: &Node, errors: &mut Errors) -> Option<Self> {
        let digest = Self::read_hex(errors.scalar("a digest", node)?);
        if digest.is_none() {
            // The text is not quoted, since it may be the secret itself.
            let error = errors.at(node.place, "this is not a digest");
            error.help("write the 16 hexadecimal digits that `weir digest` prints, or the 12 that logs show");
        }
        digest
    }

    fn shape() -> Shape {
        Shape::Text
    }
}

impl FromYaml for KeyValue {
    fn read(node: &Node, errors: &mut Errors) -> Option<Self> {
        let names_digest = |(field, _): &(Node, Node)| field.text() == Some("digest");
        match &node.value {
            Value::Map(entries) if entries.iter().any(names_digest) => {
                let digest = *Secret::read(node, errors)?.digest.get()?;
                Some(Self(vec![TextPattern::Digest(digest)]))
            }
            _ => RouteName::read(node, errors).map(|name| Self(name.0)),
        }
    }

    fn shape() -> Shape {
        Shape::AnyOf(vec![Shape::Text, Pattern::shape(), Secret::shape()])
    }
}

impl FromYaml for RouteName {
    fn read(node: &Node, errors: &mut Errors) -> Option<Self> {
        let (form, node) = read_form(node, errors)?;
        let patterns = match form {
            Form::Glob => vec![read_text(&node, errors, |text| {
                glob(text, TextPattern::Exact, TextPattern::Glob)
            })?],
            Form::Plain if node.text()?.contains('*') => read_text(&node, errors, |text| {
                fault(
                    "holds a `*`, which is no wildcard here",
                    glob_or_exact(text),
                )
            })?,
            Form::Plain | Form::Exact => key_spellings(&node)
                .map(|text| TextPattern::Exact(text.to_owned()))
                .collect(),
        };
        Some(Self(patterns))
    }

    fn shape() -> Shape {
        text_or_pattern()
    }
}

pub struct Path(pub PathPattern);

impl FromYaml for Path {
    fn read(node: &Node, errors: &mut Errors) -> Option<Self> {
        let (form, node) = read_form(node, errors)?;
        read_text(&node, errors, |text| path(text, form)).map(Self)
    }

    fn shape() -> Shape {
        text_or_pattern()
    }
}

/// One literal path.
pub struct UsagePath(pub PathPattern);

impl FromYaml for UsagePath {
    fn read(node: &Node, errors: &mut Errors) -> Option<Self> {
        let read = |text: &str| match text.contains(['*', '{', '}']) {
            true => fault("is not one path", "write a plain path, such as `/v1/usage`"),
            false => path(text, Form::Exact),
        };
        read_text(node, errors, read).map(Self)
    }

    fn shape() -> Shape {
        Shape::Text
    }
}

/// Without a trailing empty segment.
pub struct Prefix(pub PathPattern);

impl FromYaml for Prefix {
    fn read(node: &Node, errors: &mut Errors) -> Option<Self> {
        let mut prefix = read_text(node, errors, |text| {
            if text.contains('*') {
                let help = "a prefix already covers all that is under it; for a wildcard, use \
                            `path: { glob: … }`";
                return fault("would never match a path", help);
            }
            path(text, Form::Plain)
        })?;
        (prefix.segments).pop_if(|last| matches!(last, Segment::Literal(text) if text.is_empty()));
        Some(Self(prefix))
    }

    fn shape() -> Shape {
        Shape::Text
    }
}

fn path(text: &str, form: Form) -> Result<PathPattern, Fault> {
    let never = |help: &str| fault("would never match a path", help);
    let Some(rest) = text.strip_prefix('/') else {
        return never("start it with `/`");
    };
    if text.contains(['?', '#']) {
        return never("a path is matched without its query; use a key with `query`");
    }
    if form == Form::Plain && text.contains('*') {
        let choices = glob_or_exact(text);
        return never(&format!(
            "use `prefix` for all that is under a path; or {choices}"
        ));
    }
    if form != Form::Exact && text.contains("/:") {
        return never("write `{name}` for one segment, or `{ exact: … }` for a literal colon");
    }
    if text.contains(|character: char| character.is_whitespace() || character.is_control()) {
        return never("write a space as `%20`, and several paths as a list");
    }
    if text.contains("//") || rest.split('/').any(|segment| matches!(segment, "." | "..")) {
        return never("paths are normalised first, so none holds `//`, `.` or `..`");
    }
    let mut seen = HashSet::new();
    let segments = rest.split('/').map(|text| match segment(text, form)? {
        Segment::Param(_) if !seen.insert(text) => fault("repeats a `{name}`", "rename one"),
        Segment::AnyDepth if !seen.insert(text) => fault(
            "repeats `**`",
            "a path may hold one; write several paths as a list",
        ),
        segment => Ok(segment),
    });
    Ok(PathPattern {
        segments: segments.collect::<Result<_, _>>()?,
    })
}

fn segment(text: &str, form: Form) -> Result<Segment, Fault> {
    let param = (text
        .strip_prefix('{')
        .and_then(|rest| rest.strip_suffix('}')))
    .filter(|name| is_token(name) && !name.contains(['.', '+', '*']));
    match (form, param) {
        (Form::Exact, _) => Ok(Segment::Literal(text.to_owned())),
        (_, Some(name)) => Ok(Segment::Param(name.to_owned())),
        (Form::Plain, None) if text.contains(['{', '}']) => fault(
            "is not a path template",
            "`{name}` stands for one whole segment",
        ),
        (Form::Plain, None) => Ok(Segment::Literal(text.to_owned())),
        (Form::Glob, None) if text == "**" => Ok(Segment::AnyDepth),
        (Form::Glob, None) if text.contains("**") => fault(
            "is not a glob",
            "`**` stands for whole segments, as in `/**/*.css`",
        ),
        (Form::Glob, None) => glob(text, Segment::Literal, Segment::Glob),
    }
}
