//! Text to a tree, within bounds on its size and depth.

use std::collections::{HashMap, HashSet};

use granit_parser::{ErrorKind, Event, Parser, ScanError, StructureStyle};

use crate::{Errors, Node, Place, Value, quote};

pub const MAX_BYTES: usize = 4 << 20;
const MAX_DEPTH: usize = 32;

/// The most that a file may hold, also after its aliases are expanded.
#[derive(Clone, Copy)]
pub struct Bounds {
    pub bytes: usize,
    /// Keys and values.
    pub values: usize,
}

impl Default for Bounds {
    fn default() -> Self {
        Self {
            bytes: MAX_BYTES,
            values: 250_000,
        }
    }
}

/// How much of each limit a subtree takes, which an alias to it takes again.
#[derive(Clone, Copy, Default)]
struct Size {
    bytes: usize,
    values: usize,
    depth: usize,
}

/// A collection whose end has not been seen.
struct Open {
    children: Vec<Node>,
    place: Place,
    flow: bool,
    anchor: usize,
    before: Size,
    deepest_child: usize,
}

#[derive(Default)]
struct Builder {
    bounds: Bounds,
    open: Vec<Open>,
    anchors: HashMap<usize, (Node, Size)>,
    total: Size,
    root: Option<Node>,
}

pub(crate) fn parse(bounds: Bounds, text: &str, noun: &str, errors: &mut Errors) -> Option<Node> {
    if text.len() > bounds.bytes {
        errors.at(
            Place::default(),
            format!("the {noun} is larger than {} MiB", bounds.bytes >> 20),
        );
        return None;
    }
    if text.contains('\0') {
        let error = errors.at(Place::default(), format!("the {noun} is not text"));
        error.help("it holds NUL bytes; save it as UTF-8");
        return None;
    }
    let mut builder = Builder {
        bounds,
        ..Builder::default()
    };
    for event in Parser::new_from_str(text) {
        let (event, span) = event
            .map_err(|error| report_syntax(&error, text, errors))
            .ok()?;
        let range = span.byte_range().unwrap_or_default();
        builder.take(
            event,
            Place {
                start: range.start,
                end: range.end,
            },
            errors,
        )?;
    }
    if builder.root.is_none() {
        errors.at(Place::default(), format!("the {noun} is empty"));
    }
    builder.root
}

fn report_syntax(error: &ScanError, text: &str, errors: &mut Errors) {
    let start = error.marker().byte_offset().unwrap_or_default();
    let place = Place {
        start,
        end: start + 1,
    };
    if matches!(error.kind(), ErrorKind::RecursionLimitExceeded) {
        return report_depth(place, errors);
    }
    let fault = error.info().replace(char::is_control, "?");
    let diagnostic = errors.at(place, format!("invalid YAML: {fault}"));
    let line = text
        .lines()
        .nth(error.marker().line().saturating_sub(1))
        .unwrap_or_default();
    if line.contains('\u{a0}') {
        diagnostic.help("this line holds a no-break space; type an ordinary one");
    } else if line.contains('*') {
        diagnostic.help("put quotes round a value that starts with `*`");
    } else if line.contains("/{") {
        diagnostic.help("inside `{ }` or `[ ]`, put quotes round a path that holds `{name}`");
    }
}

fn report_depth(place: Place, errors: &mut Errors) {
    errors.at(
        place,
        format!("values are nested more than {MAX_DEPTH} deep"),
    );
}

impl Builder {
    /// `None` means that reading cannot go on.
    fn take(&mut self, event: Event<'_>, place: Place, errors: &mut Errors) -> Option<()> {
        if let Some(tag) = event.tag().filter(|tag| !tag.is_yaml_core_schema()) {
            errors.at(
                place,
                format!("the tag {} has no meaning here", quote(&tag.original())),
            );
        }
        let tagged_text = event
            .tag()
            .is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
        match event {
            Event::Scalar {
                value,
                style,
                anchor_id,
                ..
            } => {
                let size = Size {
                    bytes: value.len(),
                    values: 1,
                    depth: 0,
                };
                self.grow(size, place, errors)?;
                let quoted = !style.is_plain() || tagged_text;
                let value = match &*value {
                    "" | "~" | "null" | "Null" | "NULL" if !quoted => Value::Null,
                    text => Value::Scalar {
                        text: text.into(),
                        quoted,
                    },
                };
                self.finish(Node { value, place }, anchor_id, size, errors)
            }
            Event::Alias { anchor_id, .. } => {
                let Some((node, size)) = self.anchors.get(&anchor_id).cloned() else {
                    errors.at(place, "an alias cannot stand inside its own anchor");
                    return None;
                };
                self.grow(size, place, errors)?;
                self.finish(Node { place, ..node }, 0, size, errors)
            }
            Event::SequenceStart {
                style, anchor_id, ..
            }
            | Event::MappingStart {
                style, anchor_id, ..
            } => {
                let before = self.total;
                self.grow(
                    Size {
                        bytes: 0,
                        values: 1,
                        depth: 1,
                    },
                    place,
                    errors,
                )?;
                self.open.push(Open {
                    children: Vec::new(),
                    place,
                    flow: style == StructureStyle::Flow,
                    anchor: anchor_id,
                    before,
                    deepest_child: 0,
                });
                Some(())
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let open = self.open.pop()?;
                let place = match open.children.first() {
                    Some(first) if !open.flow => first.place,
                    _ => Place {
                        end: place.end,
                        ..open.place
                    },
                };
                let value = match event {
                    Event::SequenceEnd { .. } => Value::List(open.children.into()),
                    _ => Value::Map(entries(open.children, errors).into()),
                };
                let size = Size {
                    bytes: self.total.bytes - open.before.bytes,
                    values: self.total.values - open.before.values,
                    depth: open.deepest_child + 1,
                };
                self.finish(Node { value, place }, open.anchor, size, errors)
            }
            _ => Some(()),
        }
    }

    fn grow(&mut self, size: Size, place: Place, errors: &mut Errors) -> Option<()> {
        self.total.bytes += size.bytes;
        self.total.values += size.values;
        if self.open.len() + size.depth > MAX_DEPTH {
            report_depth(place, errors);
            return None;
        }
        let Bounds { bytes, values } = self.bounds;
        if self.total.bytes > bytes || self.total.values > values {
            let most = format!("{values} values or {} MiB", bytes >> 20);
            errors.at(
                place,
                format!("with its aliases expanded, the file holds more than {most}"),
            );
            return None;
        }
        Some(())
    }

    fn finish(&mut self, node: Node, anchor: usize, size: Size, errors: &mut Errors) -> Option<()> {
        if anchor != 0 {
            self.anchors.insert(anchor, (node.clone(), size));
        }
        match self.open.last_mut() {
            Some(parent) => {
                parent.deepest_child = parent.deepest_child.max(size.depth);
                parent.children.push(node);
            }
            // A stray `---` makes an empty document, which hides nothing.
            None if matches!(node.value, Value::Null) => {}
            None if self.root.is_some() => {
                errors
                    .at(node.place, "a second document starts here")
                    .help("a file holds one");
                return None;
            }
            None => self.root = Some(node),
        }
        Some(())
    }
}

/// Pairs keys with values, and applies YAML's merge key.
fn entries(children: Vec<Node>, errors: &mut Errors) -> Vec<(Node, Node)> {
    let mut entries = Vec::with_capacity(children.len() / 2);
    let mut merged = Vec::new();
    let mut seen = HashSet::new();
    let mut children = children.into_iter();
    while let (Some(key), Some(mut value)) = (children.next(), children.next()) {
        if value.place.start == value.place.end {
            value.place = key.place;
        }
        match &key.value {
            Value::Scalar { text, .. } if !seen.insert(text.clone()) => {
                let error = errors.at(key.place, format!("{} is given twice", quote(text)));
                error.help("remove one, or start a new list entry with `- `");
            }
            Value::Scalar {
                text,
                quoted: false,
            } if &**text == "<<" => match &value.value {
                Value::List(sources) => merged.extend(sources.iter().cloned()),
                _ => merged.push(value),
            },
            Value::Scalar { .. } => entries.push((key, value)),
            _ => _ = errors.expected("a name", &key),
        }
    }
    for source in merged {
        let Value::Map(inherited) = &source.value else {
            errors.expected("a mapping to merge", &source);
            continue;
        };
        let is_new =
            |(key, _): &&(Node, Node)| key.text().is_some_and(|key| seen.insert(key.into()));
        entries.extend(inherited.iter().filter(is_new).cloned());
    }
    entries
}
