//! A tree that remembers where each value stands in the text.

use std::rc::Rc;

/// A range of bytes in the text. The default stands for the whole file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Place {
    pub start: usize,
    pub end: usize,
}

#[derive(Clone, Debug)]
pub struct Node {
    pub value: Value,
    /// For a collection in block style, its first entry's first word.
    pub place: Place,
}

#[derive(Clone, Debug)]
pub enum Value {
    Null,
    /// Whoever reads it decides its type, so `no` and `1.10` stay as they were written.
    Scalar {
        text: Rc<str>,
        quoted: bool,
    },
    List(Rc<[Node]>),
    /// Keys are distinct scalars.
    Map(Rc<[(Node, Node)]>),
}

impl Node {
    pub fn text(&self) -> Option<&str> {
        match &self.value {
            Value::Scalar { text, .. } => Some(text),
            _ => None,
        }
    }
}
