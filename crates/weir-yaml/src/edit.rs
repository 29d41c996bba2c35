//! Changes one value in a file, and leaves its layout and comments as they are.
//!
//! A path joins field names with dots. An entry of a list goes by its `name`, or by its place
//! counted from 0: `limits.api.token_bucket.rate`, `faults.0.pool`.

use crate::{Node, Place, Value, tree};

/// Every scalar in the file, with its path, in the order of the text.
pub fn scalars(text: &str) -> Vec<(String, String)> {
    let mut found = Vec::new();
    if let Ok(root) = tree(text, "file") {
        collect(&root, "", &mut found);
    }
    found
}

fn collect(node: &Node, path: &str, found: &mut Vec<(String, String)>) {
    if let Some(text) = node.text() {
        found.push((path.to_owned(), text.to_owned()));
    }
    for (name, child) in children(node) {
        let dot = if path.is_empty() { "" } else { "." };
        collect(child, &format!("{path}{dot}{name}"), found);
    }
}

fn children(node: &Node) -> Vec<(String, &Node)> {
    match &node.value {
        Value::Map(entries) => (entries.iter())
            .map(|(key, value)| (key.text().unwrap_or_default().to_owned(), value))
            .collect(),
        Value::List(items) => (items.iter().enumerate())
            .map(|(index, item)| {
                let name = entry(item, "name").and_then(|(_, name)| name.text());
                // A name that is a number would be taken for a place.
                let name = name.filter(|name| name.parse::<usize>().is_err());
                (name.map_or(index.to_string(), String::from), item)
            })
            .collect(),
        _ => Vec::new(),
    }
}

fn entries(node: &Node) -> &[(Node, Node)] {
    match &node.value {
        Value::Map(entries) => entries,
        _ => &[],
    }
}

fn entry<'a>(map: &'a Node, name: &str) -> Option<&'a (Node, Node)> {
    entries(map).iter().find(|it| it.0.text() == Some(name))
}

/// The deepest node on the path, and the part of the path that is left.
fn descend<'a, 'p>(node: &'a Node, path: &'p str) -> (&'a Node, &'p str) {
    let after = |name: &str| match path.strip_prefix(name)? {
        "" => Some(""),
        rest => rest.strip_prefix('.'),
    };
    let is_list = matches!(node.value, Value::List(_));
    for (index, (name, child)) in children(node).into_iter().enumerate() {
        let by_place = || after(&index.to_string()).filter(|_| is_list);
        match after(&name).or_else(by_place) {
            Some("") => return (child, ""),
            Some(rest) => return descend(child, rest),
            None => {}
        }
    }
    (node, path)
}

/// The node at `path`, if the text is YAML and has one.
pub fn get(text: &str, path: &str) -> Option<Node> {
    match descend(&tree(text, "file").ok()?, path) {
        (node, "") => Some(node.clone()),
        _ => None,
    }
}

/// Replaces a scalar, or adds it with the fields that lead to it. `value` must need no quotes.
pub fn set(text: &str, path: &str, value: &str) -> Option<String> {
    let root = tree(text, "file").ok()?;
    let edited = match descend(&root, path) {
        (node, "") => {
            let (old, written) = (node.text()?, slice(text, node.place)?);
            // Quotes stay, so that JSON is still JSON.
            let new = match written.starts_with(['"', '\'']) {
                true => written.replacen(old, value, 1),
                false => value.to_owned(),
            };
            splice(text, node.place.start, node.place.end, &new)
        }
        (map, missing) => {
            let mut names = missing.rsplit('.');
            let innermost = format!("{}: {value}", names.next()?);
            let field = names.fold(innermost, |inner, name| format!("{name}: {{ {inner} }}"));
            insert(text, map, &field)?
        }
    };
    (get(&edited, path)?.text() == Some(value)).then_some(edited)
}

fn insert(text: &str, map: &Node, field: &str) -> Option<String> {
    if !matches!(map.value, Value::Map(_)) {
        return None;
    }
    let start = map.place.start;
    if slice(text, map.place)?.starts_with('{') {
        return Some(match entries(map).is_empty() {
            true => splice(text, start, map.place.end, &format!("{{ {field} }}")),
            false => splice(text, start + 1, start + 1, &format!(" {field},")),
        });
    }
    let indent = " ".repeat(start - line_start(text, start));
    let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let on_one_line = entries(map)
        .iter()
        .take_while(|it| is_on_one_line(text, it));
    Some(match on_one_line.last() {
        Some((_, value)) => {
            let end = line_end(text, value.place.end);
            splice(text, end, end, &format!("{newline}{indent}{field}"))
        }
        None => splice(text, start, start, &format!("{field}{newline}{indent}")),
    })
}

/// Takes out a field that is written on one line. Text without the field is returned as it is.
pub fn remove(text: &str, path: &str) -> Option<String> {
    let root = tree(text, "file").ok()?;
    let (parent, name) = path.rsplit_once('.').unwrap_or(("", path));
    let found = match descend(&root, parent) {
        (map, "") => entry(map, name).map(|field| (map, field)),
        _ => None,
    };
    let Some((map, field)) = found else {
        return Some(text.to_owned());
    };
    if !is_on_one_line(text, field) {
        return None;
    }
    let (start, end) = (field.0.place.start, field.1.place.end);
    let edited = if slice(text, map.place)?.starts_with('{') {
        let before = text[..start].trim_end();
        match text[end..].trim_start().strip_prefix(',') {
            Some(after) => format!("{before}{after}"),
            None => format!("{}{}", before.trim_end_matches(','), &text[end..]),
        }
    } else {
        let next_line = text[end..].find('\n').map_or(text.len(), |at| end + at + 1);
        splice(text, line_start(text, start), next_line, "")
    };
    // The line may have held more, such as the dash of a list.
    let others = |text| {
        let mut all = scalars(text);
        all.retain(|(other, _)| !other.split('.').any(|part| part == name));
        all
    };
    (others(&edited) == others(text)).then_some(edited)
}

fn is_on_one_line(text: &str, (key, value): &(Node, Node)) -> bool {
    let (start, end) = (key.place.start, value.place.end);
    text.get(start..end).is_some_and(|it| !it.contains('\n'))
}

fn slice(text: &str, place: Place) -> Option<&str> {
    text.get(place.start..place.end)
}

fn splice(text: &str, start: usize, end: usize, new: &str) -> String {
    [&text[..start], new, &text[end..]].concat()
}

fn line_start(text: &str, at: usize) -> usize {
    let bom = text.len() - text.trim_start_matches('\u{feff}').len();
    text[..at].rfind('\n').map_or(bom.min(at), |end| end + 1)
}

fn line_end(text: &str, at: usize) -> usize {
    let rest = text[at..].find(['\r', '\n']);
    rest.map_or(text.len(), |length| at + length)
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str =
        "a: 1 # one\r\nlist:\r\n  - name: x\r\n    rate:  3.5/s\r\n  - { n: \"2\" }\r\n";

    #[test]
    fn one_value_changes_and_the_rest_stays() {
        let set = |path, value| set(TEXT, path, value);
        assert_eq!(set("list.x.rate", "4/s"), Some(TEXT.replace("3.5", "4")));
        assert_eq!(set("list.0.rate", "4/s"), Some(TEXT.replace("3.5", "4")));
        assert_eq!(set("list.1.n", "7"), Some(TEXT.replace('2', "7")));
        assert_eq!(set("list", "7"), None);
        assert_eq!(set("a.b", "7"), None);
        assert_eq!(scalars(TEXT)[2], ("list.x.rate".into(), "3.5/s".into()));
    }

    #[test]
    fn a_field_that_is_added_can_be_taken_out_again() {
        for (path, field, written) in [
            ("b.c", "b", "# one\r\nb: { c: 9 }\r\nlist"),
            ("list.x.b", "list.x.b", "3.5/s\r\n    b: 9\r\n"),
            ("list.1.b", "list.1.b", "{ b: 9, n:"),
        ] {
            let added = set(TEXT, path, "9").unwrap();
            assert!(added.contains(written), "{added}");
            assert_eq!(remove(&added, field).unwrap(), TEXT);
        }
        assert_eq!(remove(TEXT, "list"), None);
        assert_eq!(remove("- a: 1\n- a: 2\n  b: 3", "1.a"), None);
    }
}
