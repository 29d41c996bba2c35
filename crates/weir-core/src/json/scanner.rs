//! Follows the wanted paths through a run of JSON documents, which may be cut anywhere. The
//! elements of a top-level array are documents too.

use super::number::Number;
use super::paths::{NodeId, Paths};
use super::search::split_at_either;

/// Is shown the values at the wanted paths, with those paths' labels. `left` is how many bytes of
/// the current piece follow.
#[allow(unused_variables)]
pub(crate) trait Visitor<Label> {
    /// Whether to look for [flaws](Flaw). Such a visitor gets no `number` or `text`.
    const IS_STRICT: bool = false;

    fn document(&mut self) {}
    fn begin(&mut self, labels: &[Label], left: usize) {}
    fn end(&mut self, labels: &[Label], left: usize) {}
    /// Only one of zero or more.
    fn number(&mut self, labels: &[Label], value: f64) {}
    /// A piece of a string, still escaped.
    fn text(&mut self, labels: &[Label], piece: &[u8], is_last: bool) {}
}

/// Why a server might find other values in a text than the scanner does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flaw {
    /// It is cut short, or has what only a lenient parser reads: comments, other quotes, bare names.
    Malformed,
    /// A name differs from a wanted one only in case.
    Case,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Scanner {
    /// The innermost open object or array that lies on a path; `None` between documents.
    container: Option<NodeId>,
    /// Its elements' node, if it is an array.
    element: Option<NodeId>,
    state: State,
    /// Whether the last piece ended just after a backslash in a string.
    escaped: bool,
    /// A name as spelt so far, with its opening quote, when it is cut or has escapes.
    spelling: Vec<u8>,
    number: Option<Number>,
    flaw: Option<Flaw>,
}

/// A state's node is that of the current value, if it is wanted.
#[derive(Clone, Copy, Debug, Default)]
enum State {
    /// Before a document, or before the next member or element of `container`.
    #[default]
    Between,
    Name,
    Value(Option<NodeId>),
    /// In a number or a literal.
    Word(Option<NodeId>),
    Text(Option<NodeId>),
    /// In an object or array that has nothing wanted inside, under this many brackets.
    Skip {
        node: Option<NodeId>,
        depth: u64,
        in_string: bool,
    },
}

/// What one call works with.
struct Pass<'a, Label, V> {
    scanner: &'a mut Scanner,
    paths: &'a Paths<Label>,
    visitor: &'a mut V,
    bytes: &'a [u8],
}

impl Scanner {
    /// Abandons the current document.
    pub fn restart(&mut self) {
        (self.container, self.element) = (None, None);
        (self.state, self.escaped) = (State::Between, false);
    }

    /// What is wrong with all that a strict visitor has been through.
    pub fn flaw(&self) -> Option<Flaw> {
        let is_whole = self.container.is_none() && matches!(self.state, State::Between);
        self.flaw.or((!is_whole).then_some(Flaw::Malformed))
    }

    pub fn feed<Label>(
        &mut self,
        paths: &Paths<Label>,
        bytes: &[u8],
        visitor: &mut impl Visitor<Label>,
    ) {
        let mut state = self.state;
        let mut pass = Pass {
            scanner: self,
            paths,
            visitor,
            bytes,
        };
        while !pass.bytes.is_empty() {
            state = match state {
                State::Between => pass.between(),
                State::Name => pass.name(),
                State::Value(node) => pass.value(node),
                State::Word(node) => pass.word(node),
                State::Text(node) => pass.text(node),
                State::Skip {
                    node,
                    depth,
                    in_string,
                } => pass.skip(node, depth, in_string),
            };
        }
        self.state = state;
    }
}

/// Of a number, of `true`, or of the `NaN` that some writers allow themselves.
fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'-' | b'.')
}

impl<Label, V: Visitor<Label>> Pass<'_, Label, V> {
    #[inline(always)]
    fn note(&mut self, flaw: Flaw) {
        if V::IS_STRICT {
            self.scanner.flaw = Some(flaw);
        }
    }

    #[inline(always)]
    fn end(&mut self, node: Option<NodeId>) -> State {
        if let Some(node) = node {
            self.visitor.end(self.paths.labels(node), self.bytes.len());
        }
        State::Between
    }

    #[inline(always)]
    fn between(&mut self) -> State {
        while let [byte, rest @ ..] = self.bytes {
            let Scanner {
                container, element, ..
            } = *self.scanner;
            if element.is_some() && !matches!(byte, b',' | b']' | b' ' | b'\t' | b'\r' | b'\n') {
                return self.value(element);
            }
            self.bytes = rest;
            match (byte, container, element) {
                (b',' | b' ' | b'\t' | b'\r' | b'\n', ..) | (b'[' | b']', None, _) => {}
                (b'"', Some(object), _) => return self.begin_name(object),
                (b'"', None, _) => return State::Text(None),
                (b'{', None, _) => {
                    self.scanner.container = Some(NodeId::ROOT);
                    self.visitor.document();
                }
                (b'}', Some(closed), None) | (b']', Some(closed), Some(_)) => {
                    self.end(container);
                    let parent = self.paths.parent(closed);
                    let element = parent.and_then(|parent| self.paths.element(parent));
                    self.scanner.container = parent;
                    self.scanner.element = element.filter(|element| *element == closed);
                }
                (&byte, None, _) if is_word(byte) => {}
                _ => self.note(Flaw::Malformed),
            }
        }
        State::Between
    }

    #[inline(always)]
    fn member(&mut self, object: NodeId, name: &[u8]) -> Option<NodeId> {
        let member = self.paths.member(object, name);
        if V::IS_STRICT && member.is_none() && self.paths.has_in_any_case(object, name) {
            self.note(Flaw::Case);
        }
        member
    }

    #[inline(always)]
    fn begin_name(&mut self, object: NodeId) -> State {
        if let (name, [b'"', rest @ ..]) = split_at_either(self.bytes, b'"', b'\\') {
            self.bytes = rest;
            let member = self.member(object, name);
            return self.value(member);
        }
        self.scanner.spelling.clear();
        self.scanner.spelling.push(b'"');
        State::Name
    }

    #[inline(always)]
    fn name(&mut self) -> State {
        let piece = self.bytes;
        let ended = self.pass_string();
        // A name that is too long loses its closing quote, and so matches nothing.
        let spelling = &mut self.scanner.spelling;
        let room = self.paths.longest_spelling() - spelling.len();
        spelling.extend(piece.iter().take(room.min(piece.len() - self.bytes.len())));
        if !ended {
            return State::Name;
        }
        let name = serde_json::from_slice::<String>(spelling).ok();
        let wanted = self.scanner.container.zip(name);
        State::Value(wanted.and_then(|(object, name)| self.member(object, name.as_bytes())))
    }

    #[inline(always)]
    fn value(&mut self, node: Option<NodeId>) -> State {
        while let Some(&byte) = self.bytes.split_off_first() {
            if matches!(byte, b':' | b' ' | b'\t' | b'\r' | b'\n') {
                continue;
            }
            if let Some(node) = node {
                (self.visitor).begin(self.paths.labels(node), self.bytes.len() + 1);
            }
            let element = |node| self.paths.element(node);
            (self.scanner.container, self.scanner.element) = match (byte, node) {
                (b'"', _) => return self.text(node),
                (b'{', Some(object)) if self.paths.has_members(object) => (node, None),
                (b'[', Some(array)) if element(array).is_some() => (node, element(array)),
                (b'{' | b'[', _) => {
                    return State::Skip {
                        node,
                        depth: 1,
                        in_string: false,
                    };
                }
                _ => return self.begin_word(node, byte),
            };
            return State::Between;
        }
        State::Value(node)
    }

    #[inline(always)]
    fn begin_word(&mut self, node: Option<NodeId>, first: u8) -> State {
        if !is_word(first) {
            self.note(Flaw::Malformed);
        }
        if node.is_some() && !V::IS_STRICT && first.is_ascii_digit() {
            self.scanner.number.insert(Number::default()).push(first);
        } else {
            self.scanner.number = None;
        }
        State::Word(node)
    }

    /// A number counts only once something ends it, so a reply cut at `12` of `1234` gives none.
    #[inline(always)]
    fn word(&mut self, node: Option<NodeId>) -> State {
        while let [byte, rest @ ..] = self.bytes {
            if !is_word(*byte) {
                let number = self.scanner.number.filter(Number::is_complete);
                if let Some((node, number)) = node.zip(number) {
                    self.visitor.number(self.paths.labels(node), number.value());
                }
                return self.end(node);
            }
            if let Some(number) = &mut self.scanner.number {
                number.push(*byte);
            }
            self.bytes = rest;
        }
        State::Word(node)
    }

    #[inline(always)]
    fn text(&mut self, node: Option<NodeId>) -> State {
        let piece = self.bytes;
        let ended = self.pass_string();
        if let Some(node) = node.filter(|_| !V::IS_STRICT) {
            let length = piece.len() - self.bytes.len() - usize::from(ended);
            let piece = piece.get(..length).unwrap_or_default();
            self.visitor.text(self.paths.labels(node), piece, ended);
        }
        if ended {
            self.end(node)
        } else {
            State::Text(node)
        }
    }

    #[inline(always)]
    fn skip(&mut self, node: Option<NodeId>, mut depth: u64, in_string: bool) -> State {
        let mut in_string = in_string && !self.pass_string();
        while depth > 0 {
            match self.bytes.split_off_first() {
                Some(b'"') => in_string = !self.pass_string(),
                Some(b'{' | b'[') => depth += 1,
                Some(b'}' | b']') => depth -= 1,
                // To a lenient parser, these could hide a quote or a bracket.
                Some(b'/' | b'#' | b'\'' | b'`' | b'\\' | 0) if V::IS_STRICT => {
                    self.note(Flaw::Malformed);
                }
                Some(_) => {}
                None => {
                    return State::Skip {
                        node,
                        depth,
                        in_string,
                    };
                }
            }
        }
        self.end(node)
    }

    /// Moves past the closing quote and returns true, or uses up the piece.
    #[inline(always)]
    fn pass_string(&mut self) -> bool {
        if self.scanner.escaped {
            self.scanner.escaped = self.bytes.split_off_first().is_none();
        }
        loop {
            match split_at_either(self.bytes, b'"', b'\\').1 {
                [b'"', rest @ ..] => {
                    self.bytes = rest;
                    return true;
                }
                [_, _, rest @ ..] => self.bytes = rest,
                end => {
                    self.scanner.escaped |= !end.is_empty();
                    self.bytes = &[];
                    return false;
                }
            }
        }
    }
}
