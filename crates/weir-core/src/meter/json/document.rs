//! Follows the wanted paths through a run of JSON documents.

use std::sync::Arc;

use super::number::Number;
use super::paths::{JsonPaths, NodeId};
use super::search::split_at_either;

#[derive(Clone, Debug)]
pub(super) struct Documents {
    paths: Arc<JsonPaths>,
    /// The greatest number of each term. Usage only grows, and a later event may repeat a field as 0.
    seen: Vec<Option<f64>>,
    /// The innermost open object that lies on a path; `None` between documents.
    object: Option<NodeId>,
    state: State,
    /// Whether the last piece ended just after a backslash in a string.
    escaped: bool,
    /// A name as spelt so far, with its opening quote, when it is cut or has escapes.
    spelling: Vec<u8>,
    number: Number,
}

#[derive(Clone, Copy, Debug)]
enum State {
    /// Before a document, or before the next member of `object`.
    Between,
    Name,
    /// After a name; its node, if it is wanted.
    Value(Option<NodeId>),
    Number(NodeId),
    /// In a value that is not wanted, under this many of its brackets.
    Skip {
        depth: u64,
        in_string: bool,
    },
}

impl State {
    const SKIP_STRING: Self = Self::Skip {
        depth: 0,
        in_string: true,
    };
    const SKIP_BRACKETS: Self = Self::Skip {
        depth: 1,
        in_string: false,
    };
}

impl Documents {
    pub(super) fn new(paths: Arc<JsonPaths>) -> Self {
        Self {
            seen: vec![None; paths.times().len()],
            paths,
            object: None,
            state: State::Between,
            escaped: false,
            spelling: Vec::new(),
            number: Number::default(),
        }
    }

    /// The value of each term that has one.
    pub(super) fn terms(&self) -> impl Iterator<Item = f64> {
        let terms = self.seen.iter().zip(self.paths.times());
        terms.filter_map(|(number, times)| Some((*number)? * times))
    }

    /// Abandons the current document. Numbers already seen stay.
    pub(super) fn restart(&mut self) {
        self.object = None;
        self.state = State::Between;
        self.escaped = false;
    }

    pub(super) fn feed(&mut self, mut bytes: &[u8]) {
        let mut state = self.state;
        while !bytes.is_empty() {
            state = match state {
                State::Between => self.between(&mut bytes),
                State::Name => self.name(&mut bytes),
                State::Value(member) => self.value(member, &mut bytes),
                State::Number(member) => self.number(member, &mut bytes),
                State::Skip { depth, in_string } => self.skip(depth, in_string, &mut bytes),
            };
        }
        self.state = state;
    }

    /// Also passes over commas and over the rest of an unwanted number or literal.
    #[inline(always)]
    fn between(&mut self, bytes: &mut &[u8]) -> State {
        while let Some(&byte) = bytes.split_off_first() {
            match (byte, self.object) {
                (b'"', Some(object)) => return self.begin_name(object, bytes),
                (b'"', None) => return State::SKIP_STRING,
                (b'{', None) => self.object = Some(NodeId::ROOT),
                (b'}', Some(object)) => self.object = self.paths.parent(object),
                _ => {}
            }
        }
        State::Between
    }

    #[inline(always)]
    fn begin_name(&mut self, object: NodeId, bytes: &mut &[u8]) -> State {
        if let (name, [b'"', rest @ ..]) = split_at_either(bytes, b'"', b'\\') {
            *bytes = rest;
            return self.value(self.paths.member(object, name), bytes);
        }
        self.spelling.clear();
        self.spelling.push(b'"');
        State::Name
    }

    fn name(&mut self, bytes: &mut &[u8]) -> State {
        let piece = *bytes;
        let ended = self.pass_string(bytes);
        // A name that is too long loses its closing quote, and so matches nothing.
        let room = self.paths.longest_spelling() - self.spelling.len();
        let kept = room.min(piece.len() - bytes.len());
        self.spelling.extend(piece.iter().take(kept));
        if !ended {
            return State::Name;
        }
        let name = serde_json::from_slice::<String>(&self.spelling).ok();
        let wanted = self.object.zip(name);
        State::Value(wanted.and_then(|(object, name)| self.paths.member(object, name.as_bytes())))
    }

    #[inline(always)]
    fn value(&mut self, member: Option<NodeId>, bytes: &mut &[u8]) -> State {
        while let Some(&byte) = bytes.split_off_first() {
            return match (byte, member) {
                (b':' | b' ' | b'\t' | b'\r' | b'\n', _) => continue,
                (b'"', _) => self.skip(0, true, bytes),
                (b'{', Some(_)) => {
                    self.object = member;
                    State::Between
                }
                (b'{' | b'[', _) => State::SKIP_BRACKETS,
                (b'0'..=b'9', Some(member)) => {
                    self.number = Number::default();
                    self.number.push(byte);
                    State::Number(member)
                }
                _ => State::Between,
            };
        }
        State::Value(member)
    }

    /// A number counts only once something ends it, so a reply cut at `12` of `1234` gives none.
    fn number(&mut self, member: NodeId, bytes: &mut &[u8]) -> State {
        while let [byte, rest @ ..] = *bytes {
            if matches!(byte, b',' | b'}' | b' ' | b'\t' | b'\r' | b'\n') {
                self.record(member);
                return State::Between;
            }
            self.number.push(*byte);
            *bytes = rest;
        }
        State::Number(member)
    }

    fn record(&mut self, member: NodeId) {
        if self.number.is_complete() {
            let value = self.number.value();
            for &term in self.paths.terms_at(member) {
                if let Some(seen) = self.seen.get_mut(term) {
                    *seen = Some(seen.map_or(value, |seen| seen.max(value)));
                }
            }
        }
    }

    #[inline(always)]
    fn skip(&mut self, mut depth: u64, in_string: bool, bytes: &mut &[u8]) -> State {
        let mut in_string = in_string && !self.pass_string(bytes);
        while depth > 0 {
            match bytes.split_off_first() {
                Some(b'"') => in_string = !self.pass_string(bytes),
                Some(b'{' | b'[') => depth += 1,
                Some(b'}' | b']') => depth -= 1,
                Some(_) => {}
                None => break,
            }
        }
        if depth == 0 && !in_string {
            State::Between
        } else {
            State::Skip { depth, in_string }
        }
    }

    /// Moves past the closing quote and returns true, or uses up `bytes`.
    #[inline(always)]
    fn pass_string(&mut self, bytes: &mut &[u8]) -> bool {
        if self.escaped {
            self.escaped = bytes.split_off_first().is_none();
        }
        loop {
            match split_at_either(bytes, b'"', b'\\').1 {
                [b'"', rest @ ..] => {
                    *bytes = rest;
                    return true;
                }
                [_, _, rest @ ..] => *bytes = rest,
                end => {
                    self.escaped |= !end.is_empty();
                    *bytes = &[];
                    return false;
                }
            }
        }
    }
}
