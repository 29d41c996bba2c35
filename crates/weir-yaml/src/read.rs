//! From text to typed values.

use crate::parse::{Bounds, parse};
use crate::{Diagnostic, Errors, Node, Shape};

/// A value that can be read from a node.
pub trait FromYaml: Sized {
    /// Gives `None` only after reporting why.
    fn read(node: &Node, errors: &mut Errors) -> Option<Self>;

    fn shape() -> Shape;
}

/// Reads `text` as a `T` and hands it to `check`, which may report more. What `check` returns is
/// dropped if there is any error, so it can use a stand-in for a value that was bad.
/// `noun` says what the file is, for messages.
pub fn read<T: FromYaml, Checked>(
    text: &str,
    noun: &str,
    check: impl FnOnce(T, &mut Errors) -> Checked,
) -> Result<Checked, Vec<Diagnostic>> {
    read_within(Bounds::default(), text, noun, check)
}

/// Like [`read`], for a sort of file that has other bounds.
pub fn read_within<T: FromYaml, Checked>(
    bounds: Bounds,
    text: &str,
    noun: &str,
    check: impl FnOnce(T, &mut Errors) -> Checked,
) -> Result<Checked, Vec<Diagnostic>> {
    let mut errors = Errors::default();
    let checked = parse(bounds, text, noun, &mut errors)
        .and_then(|root| T::read(&root, &mut errors))
        .map(|document| check(document, &mut errors));
    match checked {
        Some(checked) if errors.is_empty() => Ok(checked),
        _ => Err(errors.locate(text)),
    }
}

/// The tree of a file, whatever it holds.
pub fn tree(text: &str, noun: &str) -> Result<Node, Vec<Diagnostic>> {
    let mut errors = Errors::default();
    let root = parse(Bounds::default(), text, noun, &mut errors).filter(|_| errors.is_empty());
    root.ok_or_else(|| errors.locate(text))
}
