//! How the callers of each side of a comparison retry. It is all in the scenario's text, so a menu
//! that shows it reads the text, and one that changes it writes the text.

use serde::{Deserialize, Serialize};
use weir_yaml::{Value, edit};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
#[serde(rename_all = "snake_case")]
pub enum Side {
    #[default]
    A,
    B,
}

const FIELDS: [&str; 2] = ["side_a", "side_b"];

/// The name of each side's behaviour; `None` if its groups differ, or have blocks of their own.
pub fn read_retries(text: &str) -> [Option<String>; 2] {
    let shared = shared_retry(text);
    FIELDS.map(|side| {
        let own = edit::get(text, &format!("{side}.retry"));
        let own = own.as_ref().and_then(|node| node.text().map(String::from));
        own.or_else(|| shared.clone())
    })
}

/// Makes each side retry as named. `None` leaves it to the groups.
pub fn write_retries(text: &str, sides: [Option<&str>; 2]) -> Option<String> {
    let (mut text, mut shared) = (text.to_owned(), shared_retry(text));
    // Groups that agree lose nothing by following side A.
    if let (Some(old), [Some(new), Some(_)]) = (&shared, sides)
        && old != new
    {
        for group in 0..groups(&text) {
            text = edit::set(&text, &format!("callers.{group}.retry"), new)?;
        }
        shared = Some(new.to_owned());
    }
    for (side, wanted) in FIELDS.into_iter().zip(sides) {
        let path = format!("{side}.retry");
        text = match wanted.filter(|name| Some(*name) != shared.as_deref()) {
            Some(name) => edit::set(&text, &path, name)?,
            None => edit::remove(&text, side).or_else(|| edit::remove(&text, &path))?,
        };
    }
    Some(text)
}

/// Whether the groups have no one named behaviour in common.
pub fn has_mixed_retries(text: &str) -> bool {
    shared_retry(text).is_none()
}

fn groups(text: &str) -> usize {
    match edit::get(text, "callers").map(|node| node.value) {
        Some(Value::List(groups)) => groups.len(),
        _ => 0,
    }
}

fn shared_retry(text: &str) -> Option<String> {
    let Value::List(groups) = edit::get(text, "callers")?.value else {
        return None;
    };
    let mut names = groups.iter().map(|group| {
        let Value::Map(fields) = &group.value else {
            return None;
        };
        let retry = fields.iter().find(|(key, _)| key.text() == Some("retry"));
        retry.map_or(Some("none"), |(_, retry)| retry.text())
    });
    let first = names.next()??;
    names.all(|name| name == Some(first)).then(|| first.into())
}
