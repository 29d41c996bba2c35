//! Collects diagnostics while a file is read.

use crate::{Diagnostic, Node, Place, Value};

/// More than anyone reads. Past it, no time is spent on suggestions.
const MOST: usize = 100;
const LONGEST_QUOTE: usize = 64;
const LONGEST_LIST: usize = 30;

#[derive(Debug, Default)]
pub struct Errors {
    /// In the order of the text.
    kept: Vec<Diagnostic>,
    dropped: usize,
    scratch: Diagnostic,
}

impl Errors {
    pub fn is_empty(&self) -> bool {
        self.kept.is_empty()
    }

    pub fn at(&mut self, place: Place, message: impl Into<String>) -> &mut Diagnostic {
        if self.kept.len() == MOST {
            self.dropped += 1;
            return &mut self.scratch;
        }
        let (Place { start, end }, message) = (place, message.into());
        let position = self.kept.partition_point(|error| error.start <= start);
        self.kept.insert_mut(
            position,
            Diagnostic {
                message,
                start,
                end,
                ..Diagnostic::default()
            },
        )
    }

    /// Reports that `node` is not the `wanted` sort of value, such as "a list".
    pub fn expected(&mut self, wanted: &str, node: &Node) -> &mut Diagnostic {
        let found = match &node.value {
            Value::Null => "nothing".to_owned(),
            Value::Scalar { text, .. } => quote(text),
            Value::List(_) => "a list".to_owned(),
            Value::Map(_) => "a mapping".to_owned(),
        };
        self.at(node.place, format!("expected {wanted}, found {found}"))
    }

    /// The text of `node`, or a report that it is not the `wanted` sort of value.
    pub fn scalar<'a>(&mut self, wanted: &str, node: &'a Node) -> Option<&'a str> {
        let text = node.text();
        if text.is_none() {
            self.expected(wanted, node);
        }
        text
    }

    /// Reports that `name` is no known `noun`, and gives the name that was probably meant.
    pub fn unknown<'a>(
        &mut self,
        place: Place,
        noun: &str,
        name: &str,
        known: impl Iterator<Item = &'a str> + Clone,
    ) -> Option<&'a str> {
        let meant = (self.kept.len() < MOST)
            .then(|| nearest(name, known.clone()))
            .flatten();
        let error = self.at(place, format!("unknown {noun} {}", quote(name)));
        error.nearest = meant.map(str::to_owned);
        let names: Vec<_> = known.take(LONGEST_LIST + 1).map(quote).collect();
        if meant.is_none() && (1..=LONGEST_LIST).contains(&names.len()) {
            error.help(format!("expected one of {}", names.join(", ")));
        }
        meant
    }

    /// Fills in lines and columns.
    pub(crate) fn locate(mut self, text: &str) -> Vec<Diagnostic> {
        // An alias repeats the errors of its anchor.
        self.kept.dedup();
        let (mut line, mut column) = (1, 1);
        let mut characters = text.char_indices().peekable();
        for error in &mut self.kept {
            error.start = text.floor_char_boundary(error.start);
            error.end = text.ceil_char_boundary(error.end).max(error.start);
            while let Some((at, character)) = characters.next_if(|(at, _)| *at < error.start) {
                match character {
                    '\r' if text[at..].starts_with("\r\n") => {}
                    '\n' | '\r' => (line, column) = (line + 1, 1),
                    '\u{feff}' => {}
                    _ => column += 1,
                }
            }
            (error.line, error.column) = (line, column);
        }
        if self.dropped > 0 {
            let message = format!("{} more errors are not shown", self.dropped);
            self.kept.push(Diagnostic {
                message,
                line: 1,
                column: 1,
                ..Diagnostic::default()
            });
        }
        self.kept
    }
}

/// The known name that `name` is most likely a slip for.
pub fn nearest<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    if name.len() > LONGEST_QUOTE {
        return None;
    }
    let name = name.to_ascii_lowercase();
    let tolerance = name.chars().count().div_ceil(3);
    known
        .filter_map(|candidate| {
            let lower = candidate.to_ascii_lowercase();
            let distance = strsim::osa_distance(&name, &lower);
            let abbreviates = name.len() >= 4 && lower.contains(&name);
            (distance <= tolerance || abbreviates).then_some((distance, candidate))
        })
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}

/// A person's text, made short and safe for a message.
pub fn quote(text: &str) -> String {
    let mut quoted = String::from('`');
    for (index, character) in text.chars().enumerate() {
        match character {
            _ if index == LONGEST_QUOTE => {
                quoted.push('…');
                break;
            }
            '"' | '\'' | '\\' => quoted.push(character),
            _ => quoted.extend(character.escape_debug()),
        }
    }
    quoted + "`"
}
